#include "base/dtype.h"
#include "base/text.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"
#include "tools/io/array.h"
#include "tools/io/npy.h"

static file_bytes npy_bytes(const char *dict, const void *elements, size_t size)
{
    text out = {.owner = scratch()};
    text_add_bytes(&out, "\x93NUMPY\1\0", 8);
    text_add_bytes(&out, (char[]){(char)strlen(dict), 0}, 2);
    text_add(&out, dict);
    text_add_bytes(&out, elements, size);
    return (file_bytes){(const unsigned char *)out.chars, out.length};
}

TEST(reads_big_endian_fortran_order_from_python_2)
{
    const unsigned char columns[] = {0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0};
    const char *dict = "{\"shape\": (2L, 3L), \"fortran_order\": True, \"descr\": \">i2\"}";
    rt_tensor array = npy_read(scratch(), npy_bytes(dict, columns, sizeof columns), "a.npy");
    assert_int_equal(array.dtype, DG_INT16);
    assert_memory_equal(array.sizes, ((int64_t[]){2, 3}), 2 * sizeof(int64_t));
    assert_memory_equal(array.data, ((int16_t[]){1, 2, 3, 4, 5, 256}), sizeof columns);
}

TEST(any_byte_but_zero_is_true)
{
    const char *dict = "{'descr': '|b1', 'fortran_order': False, 'shape': (3,), }";
    rt_tensor array = npy_read(scratch(), npy_bytes(dict, "\0\1\xff", 3), "a.npy");
    assert_memory_equal(array.data, "\0\1\1", 3);
}

TEST(every_dtype_and_rank_survives_writing_and_reading)
{
    const char *path = temporary_file("a.npy", "", 0);
    const int64_t sizes[] = {3, 1, 2, 0};
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        for (int rank = 0; rank <= COUNT_OF(sizes); rank++) {
            rt_tensor array = rt_tensor_allocate((dg_dtype)dtype, rank, sizes);
            rt_buffer_defer(scratch(), array.buffer);
            for (int64_t i = 0; i < rt_tensor_numel(&array); i++)
                element_store_float(dtype, (char *)array.data + i * dg_dtype_size(dtype),
                                    (double)i);
            npy_write(path, &array);
            rt_tensor back = npy_read(scratch(), file_map(scratch(), path), path);
            assert_int_equal(back.dtype, dtype == DG_BFLOAT16 ? DG_FLOAT32 : dtype);
            assert_int_equal(back.rank, rank);
            assert_memory_equal(back.sizes, array.sizes, sizeof back.sizes);
            back = array_convert(scratch(), &back, (dg_dtype)dtype);
            assert_memory_equal(back.data, array.data, array.buffer->bytes);
        }
}

TEST(refuses_what_is_not_a_plain_array)
{
    const struct {
        const char *descr;
        const char *shape;
        dg_status kind;
        const char *cause;
    } cases[] = {
        {"'|O'", "(1,)", DG_ERROR_UNSUPPORTED, "pickled"},
        {"'<c8'", "(1,)", DG_ERROR_UNSUPPORTED, "'<c8'"},
        {"[('a', '<i8')]", "(1,)", DG_ERROR_UNSUPPORTED, "records"},
        {"'<i8'", "(2,)", DG_ERROR_DAMAGED, "cut short; its shape needs 16 bytes and it has 8"},
        {"'<i4'", "(1,)", DG_ERROR_DAMAGED, "needs 4 bytes and it has 8"},
        {"'<i8'", "(-1,)", DG_ERROR_DAMAGED, "malformed"},
        {"'<i8'", "(4294967296, 4294967296)", DG_ERROR_DAMAGED, "impossibly large"},
        {"'<i8'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)", DG_ERROR_LIMIT, "more than 16 axes"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *dict =
            arena_format(scratch(), "{'descr': %s, 'fortran_order': False, 'shape': %s}",
                         cases[i].descr, cases[i].shape);
        assert_raises(cases[i].kind, npy_read(scratch(), npy_bytes(dict, "12345678", 8), "a.npy"));
        assert_contains(dg_last_error()->message, cases[i].cause);
    }
}

TEST(a_file_cut_anywhere_is_damaged)
{
    const char *dict = "{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }";
    file_bytes whole = npy_bytes(dict, "12345678", 8);
    for (size_t size = 0; size < whole.size; size++) {
        file_bytes cut = {arena_copy(scratch(), whole.data, size), size};
        assert_raises(DG_ERROR_DAMAGED, npy_read(scratch(), cut, "a.npy"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_big_endian_fortran_order_from_python_2),
        cmocka_unit_test(any_byte_but_zero_is_true),
        cmocka_unit_test(every_dtype_and_rank_survives_writing_and_reading),
        cmocka_unit_test(refuses_what_is_not_a_plain_array),
        cmocka_unit_test(a_file_cut_anywhere_is_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
