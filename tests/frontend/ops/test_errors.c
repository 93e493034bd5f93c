/* What ops refuse, and how poison travels. */
#include <dimguard/dimguard.h>

#include "tests/support/testing.h"

#define FLOATS(...) dg_ones(DG_SHAPE(__VA_ARGS__), DG_FLOAT32)
#define INTS(...) dg_ones(DG_SHAPE(__VA_ARGS__), DG_INT64)

#define assert_refused(tensor, kind, said)                                                         \
    do {                                                                                           \
        assert_ok(dg_scope_begin());                                                               \
        assert_status(dg_tensor_status(tensor), kind);                                             \
        assert_contains(dg_last_error()->message, said);                                           \
        assert_contains(dg_last_error()->where, "test_errors.c:");                                 \
        assert_status(dg_scope_end(), kind);                                                       \
    } while (0)

TEST(sizes_that_do_not_fit)
{
    const dg_status kind = DG_ERROR_SHAPE;
    assert_refused(dg_add(FLOATS(2, 3), FLOATS(2)), kind, "3 and 2 must be equal or one of them 1");
    assert_refused(dg_matmul(FLOATS(2, 3), FLOATS(4, 2)), kind, "inner sizes 3 and 4");
    assert_refused(dg_reshape(FLOATS(6), DG_SHAPE(-1, 4)), kind, "6, must be a multiple of 4");
    assert_refused(dg_reshape(FLOATS(0), DG_SHAPE(-1, 0)), kind, "must not be 0");
    assert_refused(dg_view(dg_transpose(FLOATS(2, 3), 0, 1), DG_SHAPE(6)), kind, "use reshape");
    assert_refused(dg_cat(DG_TENSORS(FLOATS(2, 3), FLOATS(2, 4)), 0), kind, "equal along axis 1");
    assert_refused(dg_topk(FLOATS(2), 3, 0, true).indices, kind, "must have that many elements");
    assert_refused(dg_amax(FLOATS(2, 0), DG_AXES(1), false), kind, "amax needs an element");
    assert_refused(dg_sum(FLOATS(2, 3), DG_AXES(1, -1), false), kind, "axis 1 is listed twice");
    assert_refused(dg_pad(FLOATS(2), DG_SHAPE(-2, -1), 0), kind, "must not cut more");
    assert_refused(dg_zeros(DG_SHAPE(-2), DG_INT8), kind, "-2 must not be negative");
    assert_refused(dg_arange(0, 4, 0), kind, "must not be 0");
    assert_refused(dg_split(FLOATS(4), 0, 0).items[0], kind, "must be positive");
    assert_refused(dg_max_pool1d(FLOATS(1, 1, 2), 3, 1, 0), kind, "a window of 3 must fit");
    assert_refused(dg_conv1d(FLOATS(1, 3, 8), FLOATS(4, 2, 3), NULL, 1, 0, 1, 1), kind,
                   "must have 2 channels");
    assert_refused(dg_layer_norm(FLOATS(2, 3), FLOATS(2), NULL, 1e-5), kind, "the last sizes");
}

TEST(dtypes_that_do_not_fit)
{
    const dg_status kind = DG_ERROR_DTYPE;
    assert_refused(dg_softmax(INTS(3), 0), kind, "softmax needs a tensor of a float type");
    assert_refused(dg_matmul(FLOATS(2), INTS(2)), kind, "not float32 and int64");
    assert_refused(dg_where(FLOATS(2), FLOATS(2), FLOATS(2)), kind, "a condition of bool");
    assert_refused(dg_embedding(FLOATS(2, 2), FLOATS(2)), kind, "an index of an integer type");
    assert_refused(dg_add(INTS(2), dg_ones(DG_SHAPE(2), DG_UINT64)), kind, "no dtype holds both");
}

TEST(indices_outside_their_table)
{
    assert_refused(dg_embedding(FLOATS(1, 4), INTS(3)), DG_ERROR_INDEX, "1");
    assert_refused(dg_gather(FLOATS(4), 0, dg_neg(INTS(2))), DG_ERROR_INDEX, "-1");
    assert_refused(dg_scatter(FLOATS(1), 0, INTS(1), FLOATS(1)), DG_ERROR_INDEX, "1");
}

TEST(calls_that_are_wrong)
{
    const dg_status kind = DG_ERROR_ARGUMENT;
    assert_refused(dg_sin(NULL), kind, "NULL");
    assert_refused(dg_cat(((dg_tensors){0, NULL}), 0), kind, "empty");
    assert_refused(dg_to(FLOATS(2), (dg_dtype)99), kind, "99 is not a dtype");
    assert_refused(dg_pad(FLOATS(2), DG_SHAPE(1), 0), kind, "before and after");
    assert_refused(dg_reshape(FLOATS(2), ((dg_shape){.rank = 17})), kind, "not 17");
}

TEST(subscripts_that_are_wrong)
{
    const dg_status kind = DG_ERROR_SHAPE;
    assert_refused(dg_getitem(FLOATS(2), DG_INDICES(DG_AT(0), DG_AT(0))), kind,
                   "more indices than [2] has axes");
    assert_refused(dg_getitem(FLOATS(2), DG_INDICES(DG_BY(dg_ones(DG_SHAPE(3), DG_BOOL)))), kind,
                   "the mask must be [2], not [3]");
    assert_refused(dg_getitem(FLOATS(2, 2), DG_INDICES(DG_BY(INTS(2)), DG_BY(INTS(3)))), kind,
                   "2 and 3 must be equal");
    assert_refused(dg_index_put(FLOATS(2), DG_INDICES(DG_BY(INTS(2))), FLOATS(3), false), kind,
                   "to broadcast [3] to [2]");
    assert_refused(dg_getitem(FLOATS(2), DG_INDICES(DG_ELLIPSIS, DG_ELLIPSIS)), DG_ERROR_ARGUMENT,
                   "only one ellipsis");
    assert_refused(dg_getitem(FLOATS(2), DG_INDICES(DG_BY(NULL))), DG_ERROR_ARGUMENT, "NULL");
    assert_refused(dg_getitem(FLOATS(2), DG_INDICES(DG_BY(FLOATS(1)))), DG_ERROR_DTYPE,
                   "an index of an integer type");
    assert_refused(dg_getitem(FLOATS(1), DG_INDICES(DG_BY(INTS(2)))), DG_ERROR_INDEX, "1");
    assert_refused(dg_getitem(FLOATS(1), DG_INDICES(DG_BY(dg_integer(-2)))), DG_ERROR_INDEX, "-2");
}

TEST(losses_that_are_wrong)
{
    assert_refused(dg_cross_entropy(FLOATS(2, 1), INTS(2), DG_REDUCTION_MEAN), DG_ERROR_INDEX, "1");
    assert_refused(dg_cross_entropy(FLOATS(2, 3), INTS(3), DG_REDUCTION_MEAN), DG_ERROR_SHAPE,
                   "the target must be [2], not [3]");
    assert_refused(dg_mse_loss(FLOATS(2), FLOATS(2), (dg_reduction)3), DG_ERROR_ARGUMENT,
                   "3 is not a reduction");
}

#define PRIMITIVE(name, ...) dg_op_call(dg_op_find("prims::" name), __VA_ARGS__).items[0]

TEST(primitives_neither_broadcast_nor_promote)
{
    assert_refused(PRIMITIVE("add", dg_box_tensor(FLOATS(2)), dg_box_tensor(FLOATS(1))),
                   DG_ERROR_SHAPE, "must be [2], not [1]");
    assert_refused(PRIMITIVE("add", dg_box_tensor(FLOATS(2)), dg_box_tensor(INTS(2))),
                   DG_ERROR_DTYPE, "does not promote int64 to float32");
    assert_refused(PRIMITIVE("mul", dg_box_tensor(INTS(2)), dg_box_float(0.5)), DG_ERROR_DTYPE,
                   "does not promote int64 to float32");
    assert_refused(PRIMITIVE("sqrt", dg_box_tensor(INTS(2))), DG_ERROR_DTYPE, "a float type");
    assert_refused(
        PRIMITIVE("matmul", dg_box_tensor(FLOATS(2, 3, 3)), dg_box_tensor(FLOATS(1, 3, 3))),
        DG_ERROR_SHAPE, "must be [2, 3, 3]");
}

TEST(sizes_beyond_the_limits)
{
    int64_t huge = (int64_t)1 << 40;
    assert_refused(dg_zeros(DG_SHAPE(huge, huge), DG_INT8), DG_ERROR_OVERFLOW, "64");
    dg_shape most = {.rank = DG_MAX_RANK};
    assert_refused(dg_unsqueeze(dg_zeros(most, DG_INT8), 0), DG_ERROR_LIMIT, "16");
}

TEST(poison_keeps_the_first_error)
{
    assert_ok(dg_scope_begin());
    dg_tensor *bad = dg_add_at("first", FLOATS(2), FLOATS(3));
    dg_tensors pieces = dg_split(dg_sort(dg_sin(bad), 0, false).values, 1, 0);
    assert_int_equal(pieces.count, 1);
    assert_status(dg_tensor_status(dg_cat(pieces, 7)), DG_ERROR_SHAPE);
    assert_string_equal(dg_last_error()->where, "first");
    dg_int overflown = dg_int_mul(INT64_MAX, 2);
    assert_status(dg_tensor_status(dg_zeros(DG_SHAPE(overflown), DG_INT8)), DG_ERROR_OVERFLOW);
    assert_status(dg_scope_end(), DG_ERROR_SHAPE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_that_do_not_fit),
        cmocka_unit_test(dtypes_that_do_not_fit),
        cmocka_unit_test(indices_outside_their_table),
        cmocka_unit_test(calls_that_are_wrong),
        cmocka_unit_test(subscripts_that_are_wrong),
        cmocka_unit_test(losses_that_are_wrong),
        cmocka_unit_test(primitives_neither_broadcast_nor_promote),
        cmocka_unit_test(sizes_beyond_the_limits),
        cmocka_unit_test(poison_keeps_the_first_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
