/* Frozen tensors, and the weights that are packed from them. */
#include "tests/jit/harness.h"

#define SIDE 40

/* Each weight is an op on a view, so that the views are part of what is packed. */
static void times_each_weight(dg_tensor *const *inputs, dg_tensor **outputs, void *frozen)
{
    dg_tensor *views[] = {
        dg_select(frozen, 0, 0),
        dg_select(frozen, 0, 1),
        dg_t(dg_select(frozen, 0, 0)),
        dg_flip(dg_select(frozen, 0, 0), DG_AXES(0)),
    };
    dg_tensor *products[2 * COUNT_OF(views)];
    for (int i = 0; i < COUNT_OF(products); i++) {
        dg_tensor *weight = i % 2 ? dg_neg(views[i / 2]) : dg_abs(views[i / 2]);
        products[i] = dg_matmul(dg_add(inputs[0], dg_integer(i)), weight);
    }
    *outputs = dg_cat(((dg_tensors){COUNT_OF(products), products}), 0);
}

TEST(weights_that_differ_only_in_an_op_or_a_view_stay_apart)
{
    const dg_dtype dtypes[] = {DG_FLOAT32, DG_FLOAT64, DG_INT16};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        dg_tensor *frozen = dg_freeze(dg_to(sample(2, SIDE, SIDE), dtypes[i]));
        subject f = compile_model(model_of(times_each_weight, 1, frozen), NULL);
        assert_ok(call(f, dg_to(sample(3, SIDE), dtypes[i])));
    }
}

static void times_weight(dg_tensor *const *inputs, dg_tensor **outputs, void *weight)
{
    *outputs = dg_add(dg_matmul(inputs[0], weight), dg_select(weight, 0, 1));
}

TEST(the_callers_own_memory_can_be_frozen)
{
    void *data = dg_data(sample(SIDE, SIDE));
    dg_tensor *weight =
        dg_freeze(dg_tensor_wrap(DG_FLOAT32, 2, (int64_t[]){SIDE, SIDE}, NULL, data));
    assert_ok(call(compile_model(model_of(times_weight, 1, weight), NULL), sample(2, SIDE)));
}

static void times_parts(dg_tensor *const *inputs, dg_tensor **outputs, void *weight)
{
    *outputs = dg_matmul(inputs[0], dg_mul(dg_part(weight, "values"), dg_part(weight, "scales")));
}

TEST(freezing_a_composite_freezes_its_parts)
{
    dg_tensor *parts[] = {sample(4, 3), sample(3)};
    dg_tensor *weight = dg_freeze(dg_composite(WORDS("values", "scales"), parts, 2));
    assert_ok(call(compile_model(model_of(times_parts, 1, weight), NULL), sample(2, 4)));
    for (int i = 0; i < COUNT_OF(parts); i++)
        assert_status(dg_tensor_status(dg_zero_(parts[i])), DG_ERROR_FROZEN);
}

static void projected(dg_tensor *const *inputs, dg_tensor **outputs, void *weight)
{
    outputs[0] = dg_matmul(inputs[0], weight);
}

/* Packed weights show by their age: they keep the data that the tensor had then. */
TEST(functions_share_what_one_has_packed)
{
    float *data = ARENA_ARRAY(scratch(), float, (size_t)SIDE *SIDE);
    data[0] = 1;
    dg_tensor *weight =
        dg_freeze(dg_tensor_wrap(DG_FLOAT32, 2, (int64_t[]){SIDE, SIDE}, NULL, data));
    dg_model *model = model_of(projected, 1, weight);
    dg_tensor *x = sample(3, SIDE);
    dg_function *first = NULL;
    dg_tensor *before = NULL;
    assert_ok(dg_compile(model, NULL, &first));
    assert_ok(dg_call(first, &x, &before));
    subject second = compile_model(model, NULL);
    assert_ok(dg_function_share_packing(second.function, first));
    assert_status(dg_function_share_packing(first, NULL), DG_ERROR_ARGUMENT);
    dg_function_free(first);

    data[0] = 2;
    dg_tensor *after = NULL;
    assert_ok(dg_call(second.function, &x, &after));
    assert_true(tensors_agree(after, before));
    assert_ok(dg_refresh(second.function));
    assert_ok(call(second, x));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_that_differ_only_in_an_op_or_a_view_stay_apart),
        cmocka_unit_test(the_callers_own_memory_can_be_frozen),
        cmocka_unit_test(freezing_a_composite_freezes_its_parts),
        cmocka_unit_test(functions_share_what_one_has_packed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
