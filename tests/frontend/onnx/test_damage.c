/* No file, however damaged, may crash the importer or trip an internal check. */
#include <sys/mman.h>
#include <unistd.h>

#include <dimguard/dimguard.h>

#include "base/file.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

static const float elements[] = {1, -2, 3, -4, -5, -6, -7, 8};

static file_bytes whole_model(void)
{
    return file_map(scratch(), TESTS_FOLDER "/frontend/onnx/mixed.onnx");
}

/* Loads the bytes, and runs them eagerly if they still are a model of the same inputs and outputs.
 */
static dg_status load_and_run(file_bytes bytes, dg_tensor **outputs)
{
    CATCH(frame)
        raise_again();
    dg_model *model = NULL;
    int file = memfd_create("model", 0); /* Thousands of files on a disk would take seconds. */
    assert_int_equal(write(file, bytes.data, bytes.size), bytes.size);
    dg_status status = dg_model_load_onnx(arena_format(scratch(), "/dev/fd/%d", file), &model);
    close(file);
    if (status != DG_OK)
        return status;
    const dg_model_info *info = dg_model_get_info(model);
    dg_tensor *x = dg_tensor_new(DG_FLOAT32, 3, (int64_t[]){1, 2, 4}, elements);
    status = info->input_count == 1 && info->output_count == 2
                 ? dg_model_run_eager(model, &x, outputs)
                 : DG_ERROR_INPUT;
    dg_model_free(model);
    return status;
}

static dg_status status_of(file_bytes bytes)
{
    dg_tensor *outputs[2];
    assert_ok(dg_scope_begin());
    dg_status status = load_and_run(bytes, outputs);
    if (status == DG_ERROR_INTERNAL)
        fail_msg("%s", dg_last_error()->message);
    dg_scope_end();
    return status;
}

TEST(the_whole_file_runs_and_its_outputs_outlive_it)
{
    dg_tensor *outputs[2];
    assert_ok(dg_scope_begin());
    assert_ok(load_and_run(whole_model(), outputs));
    float top[2];
    int64_t places[2];
    assert_ok(dg_read(outputs[0], top, sizeof top));
    assert_ok(dg_read(outputs[1], places, sizeof places));
    assert_memory_equal(top, ((float[]){16, 3}), sizeof top);
    assert_memory_equal(places, ((int64_t[]){4, 2}), sizeof places);
    assert_ok(dg_scope_end());
}

TEST(a_small_file_may_be_rewritten_once_it_is_loaded)
{
    const char *path = temporary_file("model.onnx", whole_model().data, whole_model().size);
    dg_model *model = NULL;
    assert_ok(dg_model_load_onnx(path, &model));
    assert_int_equal(truncate(path, 0), 0);
    dg_tensor *outputs[2];
    dg_tensor *x = dg_tensor_new(DG_FLOAT32, 3, (int64_t[]){1, 2, 4}, elements);
    assert_ok(dg_model_run_eager(model, &x, outputs));
    assert_memory_equal(dg_data(outputs[0]), ((float[]){16, 3}), 2 * sizeof(float));
    dg_model_free(model);
}

TEST(a_cut_file_is_refused)
{
    file_bytes whole = whole_model();
    for (size_t size = 0; size < whole.size; size++) {
        dg_status status = status_of((file_bytes){whole.data, size});
        /* Cut just before its function, the file is whole and calls an op that it lacks. */
        assert_true(status == DG_ERROR_DAMAGED || status == DG_ERROR_UNSUPPORTED);
    }
}

TEST(changed_bytes_give_a_result_or_an_error)
{
    file_bytes whole = whole_model();
    rng random = {1};
    int refused = 0;
    for (int trial = 0; trial < 3000; trial++) {
        unsigned char *bytes = arena_copy(scratch(), whole.data, whole.size);
        int64_t place = rng_between(&random, 0, (int64_t)whole.size - 1);
        bytes[place] = (unsigned char)(trial % 2 ? rng_between(&random, 0, 255)
                                                 : bytes[place] + rng_between(&random, -2, 2));
        refused += status_of((file_bytes){bytes, whole.size}) != DG_OK;
    }
    assert_in_range(refused, 1500, 2900);
}

TEST(a_missing_file_is_unreadable)
{
    dg_model *model = NULL;
    assert_status(dg_model_load_onnx(TESTS_FOLDER "/missing.onnx", &model), DG_ERROR_UNREADABLE);
    assert_null(model);
    assert_status(dg_model_load_onnx(NULL, &model), DG_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_file_runs_and_its_outputs_outlive_it),
        cmocka_unit_test(a_small_file_may_be_rewritten_once_it_is_loaded),
        cmocka_unit_test(a_cut_file_is_refused),
        cmocka_unit_test(changed_bytes_give_a_result_or_an_error),
        cmocka_unit_test(a_missing_file_is_unreadable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
