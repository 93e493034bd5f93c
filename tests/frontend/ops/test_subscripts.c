/* Python's x[...] with tensors among the indices, and its replacement. The tables cover the rest.
 */
#include <dimguard/dimguard.h>

#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

#define GET(x, ...) dg_getitem(x, DG_INDICES(__VA_ARGS__))
#define SET(x, values, ...) dg_index_put(x, DG_INDICES(__VA_ARGS__), values, false)
#define ADD(x, values, ...) dg_index_put(x, DG_INDICES(__VA_ARGS__), values, true)

static dg_tensor *pair(int64_t first, int64_t second)
{
    return dg_tensor_new(DG_INT64, 1, (int64_t[]){2}, (int64_t[]){first, second});
}

TEST(indices_stay_in_place_only_beside_each_other)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(2, 3, 2);
    assert_gives(GET(x, DG_ELLIPSIS, DG_BY(pair(2, 0)), DG_BY(pair(-1, 0))),
                 "float32[2,2]=5,0,11,6");
    assert_gives(GET(x, DG_BY(pair(1, 0)), DG_WHOLE_AXIS, DG_BY(pair(0, 1))),
                 "float32[2,3]=6,8,10,1,3,5");
    /* An integer is applied first, and so keeps nothing apart. */
    assert_gives(GET(x, DG_AT(1), DG_WHOLE_AXIS, DG_BY(pair(1, 0))), "float32[3,2]=7,6,9,8,11,10");
    assert_ok(dg_scope_end());
}

TEST(a_mask_stands_for_as_many_axes_as_it_has)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(2, 2, 2);
    dg_tensor *mask = dg_gt(COUNTING(2, 2), dg_integer(1));
    assert_gives(GET(x, DG_BY(mask), DG_AT(1)), "float32[2]=5,7");
    assert_gives(GET(x, DG_ELLIPSIS, DG_BY(dg_to(mask, DG_UINT8))), "float32[2,2]=2,3,6,7");
    assert_gives(GET(COUNTING(2), DG_BY(dg_bool(true))), "float32[1,2]=0,1");
    assert_gives(GET(COUNTING(2), DG_BY(dg_bool(false))), "float32[0,2]=");
    assert_ok(dg_scope_end());
}

TEST(an_integer_tensor_without_axes_gives_a_view)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(3, 2);
    dg_tensor *row = GET(x, DG_BY(dg_select(pair(0, -1), 0, 1)));
    assert_gives(row, "float32[2]=4,5");
    assert_true(dg_shares_storage(row, x));
    assert_false(dg_shares_storage(GET(x, DG_BY(pair(0, 1))), x));
    assert_ok(dg_scope_end());
}

TEST(index_put_gives_a_changed_copy)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(2, 3);
    assert_gives(SET(x, dg_integer(9), DG_AT(-1), DG_NEW_AXIS, DG_SLICE(0, DG_END, 2)),
                 "float32[2,3]=0,1,2,9,4,9");
    assert_gives(ADD(x, pair(10, 20), DG_WHOLE_AXIS, DG_AT(1)), "float32[2,3]=0,11,2,3,24,5");
    assert_gives(SET(x, pair(7, 8), DG_AT(0), DG_BY(pair(2, 2))), "float32[2,3]=0,1,8,3,4,5");
    assert_gives(ADD(x, pair(7, 8), DG_AT(0), DG_BY(pair(2, 2))), "float32[2,3]=0,1,17,3,4,5");
    assert_gives(SET(x, pair(7, 8), DG_BY(dg_gt(x, dg_integer(3)))), "float32[2,3]=0,1,2,3,7,8");
    assert_gives(SET(x, COUNTING(1, 1, 3), DG_AT(1)), "float32[2,3]=0,1,2,0,1,2");
    assert_gives(x, "float32[2,3]=0,1,2,3,4,5");
    assert_ok(dg_scope_end());
}

TEST(index_put_has_an_in_place_form)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(2, 3);
    dg_value indices[] = {dg_box_tensor(NULL), dg_box_tensor(pair(0, -1))};
    dg_op_call(dg_op_find("aten::index_put_"), dg_box_tensor(x), dg_box_list(indices, 2),
               dg_box_float(9));
    assert_gives(x, "float32[2,3]=9,1,9,9,4,9");
    assert_ok(dg_scope_end());
}

TEST(index_put_is_functional_on_inference_tensors)
{
    assert_ok(dg_scope_begin());
    assert_ok(dg_inference_mode_begin(true));
    dg_tensor *x = COUNTING(3);
    assert_ok(dg_mode_end());
    dg_tensor *y = SET(x, dg_integer(9), DG_AT(1));
    assert_gives(y, "float32[3]=0,9,2");
    assert_false(dg_is_inference(y));
    assert_status(dg_tensor_status(SET(x, pair(7, 8), DG_SLICE(0, 2, 1))),
                  DG_ERROR_INFERENCE_MIXED);
    assert_status(dg_tensor_status(GET(x, DG_AT(1))), DG_ERROR_NEEDS_INFERENCE_MODE);
    assert_status(dg_scope_end(), DG_ERROR_INFERENCE_MIXED);
}

/* Every kind of index, and the gradient through them. */
static void subscripting(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    dg_tensor *x = dg_set_requires_grad(dg_detach(inputs[0]), true);
    dg_tensor *y = SET(x, dg_float(0.5), DG_BY(dg_gt(x, dg_integer(9))));
    y = ADD(y, GET(x, DG_SLICE(1, DG_END, 2), DG_AT(0), DG_NEW_AXIS), DG_SLICE(1, DG_END, 2),
            DG_BY(pair(2, -1)));
    y = GET(y, DG_BY(dg_gt(GET(x, DG_ELLIPSIS, DG_AT(-1)), dg_integer(2))), DG_SLICE(-2, 99, 1));
    outputs[0] = dg_detach(y);
    outputs[1] = dg_gradients(y, outputs[0], DG_TENSORS(x)).items[0];
}

TEST(subscripts_compile_once_for_every_size)
{
    assert_ok(dg_scope_begin());
    dg_model *model = NULL;
    dg_function *function = NULL;
    assert_ok(dg_model_new(subscripting, 1, 2, NULL, &model));
    assert_ok(dg_compile(model, NULL, &function));
    for (int rows = 0; rows <= 5; rows++) {
        dg_tensor *x = dg_clone(COUNTING(rows, 3));
        dg_tensor *got[2];
        dg_tensor *wanted[2];
        assert_ok(dg_mark_dynamic(x, 0, 0, 64));
        assert_ok(dg_call(function, &x, got));
        assert_ok(dg_model_run_eager(model, &x, wanted));
        assert_gives(got[0], spell_tensor(wanted[0]));
        assert_gives(got[1], spell_tensor(wanted[1]));
    }
    assert_null(dg_function_variant(function, 1));
    dg_function_free(function);
    dg_model_free(model);
    assert_ok(dg_scope_end());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(indices_stay_in_place_only_beside_each_other),
        cmocka_unit_test(a_mask_stands_for_as_many_axes_as_it_has),
        cmocka_unit_test(an_integer_tensor_without_axes_gives_a_view),
        cmocka_unit_test(index_put_gives_a_changed_copy),
        cmocka_unit_test(index_put_has_an_in_place_form),
        cmocka_unit_test(index_put_is_functional_on_inference_tensors),
        cmocka_unit_test(subscripts_compile_once_for_every_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
