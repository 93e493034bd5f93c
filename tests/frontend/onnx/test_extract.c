/* Parts of a file's model, and what a model says of its file. */
#include <dimguard/dimguard.h>

#include "tests/support/testing.h"

static dg_model *load_mixed(void)
{
    dg_model *model = NULL;
    assert_ok(dg_model_load_onnx(TESTS_FOLDER "/frontend/onnx/mixed.onnx", &model));
    return model;
}

TEST(a_part_has_only_the_nodes_that_it_needs_and_outlives_the_whole)
{
    dg_model *whole = load_mixed();
    dg_tensor *x =
        dg_tensor_new(DG_FLOAT32, 3, (int64_t[]){1, 2, 4}, (float[]){1, -2, 3, -4, -5, -6, -7, 8});
    dg_tensor *both[2];
    assert_ok(dg_model_run_eager(whole, &x, both));
    dg_model *part = NULL;
    assert_ok(dg_model_extract(whole, (const char *[]){"places"}, 1, NULL, 0, &part));
    assert_int_equal(dg_model_get_info(whole)->node_count, 9);
    dg_model_free(whole);

    const dg_model_info *info = dg_model_get_info(part);
    assert_int_equal(info->node_count, 6);
    assert_int_equal(info->output_count, 1);
    assert_string_equal(info->outputs[0]->name, "places");
    assert_string_equal(info->inputs[0]->written_dims[0], "n");
    assert_string_equal(info->metadata->graph_name, "mixed");
    assert_false(info->metadata->has_version);
    dg_tensor *places = NULL;
    assert_ok(dg_model_run_eager(part, &x, &places));
    int64_t found[2];
    int64_t expected[2];
    assert_ok(dg_read(places, found, sizeof found));
    assert_ok(dg_read(both[1], expected, sizeof expected));
    assert_memory_equal(found, expected, sizeof found);
    dg_model_free(part);
}

TEST(only_outputs_and_overridable_initialisers_may_be_named)
{
    dg_model *whole = load_mixed();
    dg_model *part = whole;
    const char *const *y = (const char *[]){"y"};
    assert_status(dg_model_extract(whole, (const char *[]){"top"}, 1, NULL, 0, &part),
                  DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "no output 'top'");
    assert_null(part);
    assert_status(dg_model_extract(whole, y, 1, (const char *[]){"w"}, 1, &part),
                  DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "no overridable initialiser 'w'");
    assert_status(dg_model_extract(whole, y, 0, NULL, 0, &part), DG_ERROR_ARGUMENT);
    assert_status(dg_model_extract(whole, y, 1, NULL, 1, &part), DG_ERROR_ARGUMENT);
    assert_status(dg_model_extract(whole, (const char *[]){NULL}, 1, NULL, 0, &part),
                  DG_ERROR_ARGUMENT);
    assert_status(dg_model_extract(NULL, y, 1, NULL, 0, &part), DG_ERROR_ARGUMENT);
    dg_model_free(whole);
}

static dg_tensor *negate(dg_tensor *x)
{
    return dg_neg(x);
}

TEST(a_model_in_c_has_neither_parts_nor_metadata)
{
    dg_model *model = NULL;
    dg_model *part = NULL;
    assert_ok(dg_model_new_unary(negate, &model));
    assert_null(dg_model_get_info(model)->metadata);
    assert_status(dg_model_extract(model, (const char *[]){"y0"}, 1, NULL, 0, &part),
                  DG_ERROR_ARGUMENT);
    dg_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_has_only_the_nodes_that_it_needs_and_outlives_the_whole),
        cmocka_unit_test(only_outputs_and_overridable_initialisers_may_be_named),
        cmocka_unit_test(a_model_in_c_has_neither_parts_nor_metadata),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
