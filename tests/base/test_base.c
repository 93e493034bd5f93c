#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/map.h"
#include "base/text.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

static void note_release(void *log)
{
    text_format(log, "%zu", ((text *)log)->length);
}

static void raises_with_a_resource(text *log)
{
    CATCH(frame)
        raise_again();
    frame.where = "inner";
    arena_defer(scratch(), note_release, log);
    arena_defer(scratch(), note_release, log);
    raise_error(DG_ERROR_LIMIT, "%d too many", 3);
}

TEST(unwinding_releases_what_arenas_hold)
{
    text log = {.owner = scratch()};
    assert_raises(DG_ERROR_LIMIT, raises_with_a_resource(&log));
    assert_string_equal(text_string(&log), "01");
    assert_string_equal(dg_last_error()->message, "3 too many");
    assert_string_equal(dg_last_error()->where, "inner");
    assert_raises(DG_ERROR_MEMORY, arena_alloc(scratch(), SIZE_MAX / 2, 4));
}

TEST(a_map_keeps_its_values_as_it_grows)
{
    map table = {0};
    static char values[5000];
    for (int i = 0; i < COUNT_OF(values); i++)
        *map_at(scratch(), &table, &i, sizeof i) = &values[i];
    for (int i = 0; i <= COUNT_OF(values); i++)
        assert_ptr_equal(map_get(&table, &i, sizeof i), i < COUNT_OF(values) ? &values[i] : NULL);
}

TEST(division_is_pythons_and_never_traps)
{
    static const int64_t cases[][4] = {{7, 2, 3, 1},    {-7, 2, -4, 1},
                                       {7, -2, -4, -1}, {-7, -2, 3, -1},
                                       {7, 0, 0, 7},    {INT64_MIN, -1, INT64_MIN, 0}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(int_floor_div(cases[i][0], cases[i][1]), cases[i][2]);
        assert_int_equal(int_floor_mod(cases[i][0], cases[i][1]), cases[i][3]);
    }
}

static uint16_t half_bits(dg_dtype dtype, double value)
{
    uint16_t bits = 0;
    element_store_float(dtype, &bits, value);
    return bits;
}

TEST(halves_round_trip_and_round_to_even)
{
    for (dg_dtype dtype = DG_FLOAT16; dtype <= DG_BFLOAT16; dtype++) {
        for (uint32_t pattern = 0; pattern < 0xffff; pattern++) {
            uint16_t bits[] = {(uint16_t)pattern, (uint16_t)(pattern + 1)};
            double value = element_load_float(dtype, &bits[0]);
            double next = element_load_float(dtype, &bits[1]);
            if (!isnan(value))
                assert_int_equal(half_bits(dtype, value), pattern);
            if (isfinite(value) && isfinite(next))
                assert_int_equal(half_bits(dtype, (value + next) / 2), bits[pattern % 2]);
        }
    }
    assert_int_equal(half_bits(DG_FLOAT16, 1), 0x3c00);
    assert_int_equal(half_bits(DG_FLOAT16, 65520), 0x7c00);
    assert_int_equal(half_bits(DG_BFLOAT16, -2), 0xc000);
}

TEST(floats_become_integers_by_truncating_and_saturating)
{
    static const struct {
        dg_dtype dtype;
        double from;
        int64_t to;
    } cases[] = {{DG_INT8, -2.9, -2}, {DG_INT8, 300, 127},         {DG_UINT8, -5, 0},
                 {DG_INT32, NAN, 0},  {DG_INT64, 1e30, INT64_MAX}, {DG_UINT64, 1e30, -1},
                 {DG_BOOL, 0.25, 1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int64_t place = 0;
        element_convert(cases[i].dtype, &place, DG_FLOAT64, &cases[i].from);
        assert_int_equal(element_load_int(cases[i].dtype, &place), cases[i].to);
    }
}

/* proc(5): the top bit of a page's entry says that it is present. */
static bool is_resident(const void *address)
{
    uint64_t entry = 0;
    int pages = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    off_t place = (off_t)((uintptr_t)address / (size_t)getpagesize() * sizeof entry);
    assert_int_equal(pread(pages, &entry, sizeof entry, place), sizeof entry);
    close(pages);
    return entry >> 63;
}

TEST(only_a_mapped_file_is_paged_out)
{
    const size_t size = 1 << 18;
    unsigned char *own = memset(ARENA_ARRAY(scratch(), char, size), 7, size);
    file_bytes file = file_map(arena_new_child(scratch()), temporary_file("sevens", own, size));
    assert_memory_equal(file.data, own, size);
    file_page_out(scratch(), (file_bytes){own, size});
    file_page_out(scratch(), (file_bytes){file.data + 1, size / 2});
    assert_false(is_resident(file.data + size / 4));
    assert_true(is_resident(own + size / 4));
    assert_memory_equal(file.data, own, size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unwinding_releases_what_arenas_hold),
        cmocka_unit_test(only_a_mapped_file_is_paged_out),
        cmocka_unit_test(a_map_keeps_its_values_as_it_grows),
        cmocka_unit_test(division_is_pythons_and_never_traps),
        cmocka_unit_test(halves_round_trip_and_round_to_even),
        cmocka_unit_test(floats_become_integers_by_truncating_and_saturating),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
