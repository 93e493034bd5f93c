/* The public API on the mock driver: failures, memory, graphs and DLPack. */
#include <stdlib.h>
#include <unistd.h>

#include <dimguard/dimguard.h>

#include "frontend/tensor_api/dlpack.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/memory.h"
#include "runtime/device.h"
#include "tests/codegen/harness.h"
#include "tests/gpu/gpu.h"

#define SIDE 8
#define LAYERS 5

/* Multiplies by 2 * identity, again and again. */
static void body(dg_tensor *const *inputs, dg_tensor **outputs, void *weights)
{
    outputs[0] = inputs[0];
    for (int i = 0; i < LAYERS; i++)
        outputs[0] = dg_matmul(outputs[0], weights);
}

static void free_function(void *function)
{
    dg_function_free(function);
}

static dg_function *doubler(dg_options options)
{
    float twice[SIDE][SIDE] = {0};
    for (int i = 0; i < SIDE; i++)
        twice[i][i] = 2;
    dg_tensor *weights = dg_freeze(dg_tensor_new(DG_FLOAT32, 2, VALUES(SIDE, SIDE), twice));
    dg_model *model = NULL;
    dg_function *function = NULL;
    options.size = sizeof options;
    assert_ok(dg_model_new(body, 1, 1, weights, &model));
    assert_ok(dg_compile(model, &options, &function));
    dg_model_free(model);
    arena_defer(scratch(), free_function, function);
    return function;
}

static const float counting[2 * SIDE] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};

static dg_tensor *rows_of(int64_t rows)
{
    return dg_tensor_new(DG_FLOAT32, 2, VALUES(rows, SIDE), counting);
}

/* Returns the GPU that the output was on. */
static int expect_doubled(dg_function *function, dg_tensor *input, int rows)
{
    assert_ok(dg_scope_begin());
    dg_tensor *output = NULL;
    float got[2 * SIDE];
    assert_ok(dg_call(function, &input, &output));
    assert_ok(dg_read(output, got, sizeof(float) * SIDE * (size_t)rows));
    for (int i = 0; i < rows * SIDE; i++)
        assert_true(got[i] == counting[i] * (1 << LAYERS));
    int gpu = dg_gpu_of(output);
    assert_ok(dg_scope_end());
    return gpu;
}

static void expect_refusal(dg_function *function, const char *message)
{
    dg_tensor *output = NULL;
    assert_status(dg_call(function, (dg_tensor *[]){rows_of(2)}, &output), DG_ERROR_DEVICE);
    assert_contains(dg_last_error()->message, message);
}

/* It comes first, since a driver that has loaded stays. */
TEST(an_unfit_driver_or_gpu_is_an_error_only_when_code_runs)
{
    dg_function *function = doubler((dg_options){.target = "cuda:sm_90"});
    mock_gpu fit = mock;
    mock.is_installed = false;
    assert_ok(dg_prepare(function, (dg_tensor *[]){rows_of(2)}));
    expect_refusal(function, "no CUDA driver is installed");
    mock = fit;
    mock.version = 11040;
    expect_refusal(function, "supports CUDA 11.4, and 11.8 is needed");
    mock = fit;
    mock.device_count = 0;
    expect_refusal(function, "finds no GPU");
    mock = fit;
    mock.architecture = 75;
    expect_refusal(function, "it is sm_75, and sm_80 is needed");
    mock.architecture = 86;
    expect_refusal(function, "compiled for sm_90, and cuda:0 is only sm_86");
    expect_refusal(doubler((dg_options){.device = "cuda:3"}), "there is no cuda:3");
    assert_int_equal(expect_doubled(doubler((dg_options){0}), rows_of(2), 2), -1);
}

TEST(running_out_of_memory_anywhere_leaves_the_function_usable)
{
    size_t plenty = mock.free_bytes;
    for (size_t bytes = 0; bytes < 400; bytes += 48) {
        dg_function *function = doubler((dg_options){0});
        cuda_trim();
        mock.free_bytes = bytes;
        expect_refusal(function, "cuda:0 is out of memory");
        mock.free_bytes = plenty;
        (void)expect_doubled(function, rows_of(2), 2);
    }
}

TEST(a_large_spare_is_freed_while_small_calls_go_on)
{
    (void)expect_doubled(doubler((dg_options){0}), rows_of(2), 2);
    cuda_trim();
    size_t before = mock.free_bytes;
    size_t large = 4 << 20;
    rt_buffer *small = cuda_allocate(RT_FIRST_GPU, 64);
    rt_buffer_release(cuda_allocate(RT_FIRST_GPU, large));
    rt_buffer_release(small);
    assert_int_equal(mock.free_bytes, before - large - 64);
    for (int call = 0; call < 6000 && mock.free_bytes <= before - large; call++) {
        rt_buffer_release(cuda_allocate(RT_FIRST_GPU, 64));
        usleep(10000);
    }
    assert_int_equal(mock.free_bytes, before - 64);
}

static void outer_product(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_mul(dg_unsqueeze(inputs[0], 1), inputs[0]);
}

TEST(spares_follow_the_peak_and_go_with_the_function)
{
    enum {
        LONGEST = 200
    };
    size_t before = mock.free_bytes;
    dg_model *model = NULL;
    dg_function *function = NULL;
    assert_ok(dg_model_new(outer_product, 1, 1, NULL, &model));
    assert_ok(dg_compile(model, &(dg_options){sizeof(dg_options), .policy = DG_POLICY_DYNAMIC},
                         &function));
    dg_model_free(model);
    dg_tensor *last = NULL;
    for (int length = 10; length <= LONGEST; length += 5) {
        assert_ok(dg_scope_begin());
        dg_tensor *x = dg_to_device(dg_ones(DG_SHAPE(length), DG_FLOAT32), "cuda");
        dg_tensor *y = NULL;
        assert_ok(dg_call(function, &x, &y));
        last = length == LONGEST ? dg_keep(y) : NULL;
        assert_ok(dg_scope_end());
        assert_in_range(before - mock.free_bytes, 1, sizeof(float) * LONGEST * LONGEST * 7 / 2);
    }
    dg_function_free(function);
    dg_release(last);
    assert_int_equal(mock.free_bytes, before);
}

TEST(variants_share_weights_and_a_repeated_call_becomes_a_graph)
{
    assert_int_equal(mock.blocks_held, 0);
    assert_int_equal(mock.modules_held, 0);
    dg_function *function = doubler((dg_options){.policy = DG_POLICY_STATIC});
    (void)expect_doubled(function, rows_of(1), 1);
    mock.uploaded_bytes = 0;
    mock.graph_launches = 0;
    for (int i = 0; i < 5; i++)
        (void)expect_doubled(function, rows_of(2), 2);
    assert_int_equal(mock.uploaded_bytes, 5 * sizeof counting);
    assert_in_range(mock.graph_launches, 3, 4);
}

TEST(dlpack_passes_gpu_tensors_without_copies)
{
    assert_ok(dg_scope_begin());
    dg_function *function = doubler((dg_options){0});
    (void)expect_doubled(function, rows_of(2), 2);
    dg_tensor *uploaded = dg_to_device(rows_of(2), "cuda");
    dlpack_managed *managed = dg_to_dlpack(uploaded);
    assert_int_equal(managed->tensor.device_type, DLPACK_CUDA);
    dg_tensor *shared = dg_from_dlpack(managed);
    assert_ptr_equal(dg_data(shared), dg_data(uploaded));
    mock.uploaded_bytes = 0;
    assert_int_equal(expect_doubled(function, shared, 2), 0);
    assert_int_equal(mock.uploaded_bytes, 0);

    dg_tensor *output = NULL;
    assert_status(dg_call(doubler((dg_options){.device = "cpu"}), &shared, &output),
                  DG_ERROR_DEVICE);
    assert_status(dg_tensor_status(dg_sin(shared)), DG_ERROR_DEVICE);
    managed = dg_to_dlpack(uploaded);
    managed->tensor.lanes = 2;
    assert_status(dg_tensor_status(dg_from_dlpack(managed)), DG_ERROR_DTYPE);
    assert_status(dg_scope_end(), DG_ERROR_DEVICE);
}

TEST(memory_that_another_library_gave_back_is_reused_only_after_its_reads)
{
    dg_function *function = doubler((dg_options){0});
    (void)expect_doubled(function, rows_of(2), 2);
    assert_ok(dg_scope_begin());
    dlpack_managed *managed = dg_to_dlpack(dg_to_device(rows_of(2), "cuda"));
    assert_ok(dg_scope_end());
    void *address = managed->tensor.data;
    float seen = 0;
    cuda_enter(1);
    assert_int_equal(cuda.cuMemcpyDtoHAsync_v2(&seen, address, sizeof seen, MOCK_SIDE_STREAM),
                     CUDA_OK);
    managed->deleter(managed);
    assert_ptr_equal(dg_data(dg_to_device(dg_neg(rows_of(2)), "cuda")), address);
    assert_int_equal(cuda.cuStreamSynchronize(MOCK_SIDE_STREAM), CUDA_OK);
    assert_true(seen == counting[0]);
}

TEST(a_call_follows_the_work_on_the_stream_that_it_is_given)
{
    dg_function *function = doubler((dg_options){0});
    dg_tensor *x = dg_to_device(dg_neg(rows_of(2)), "cuda");
    cuda_enter(1);
    assert_int_equal(cuda.cuMemcpyHtoDAsync_v2(dg_data(x), counting,
                                               sizeof(float) * (size_t)dg_numel(x).value,
                                               MOCK_SIDE_STREAM),
                     CUDA_OK);
    assert_int_equal(dg_use_gpu_stream(MOCK_SIDE_STREAM), CUDA_THREAD_STREAM);
    (void)expect_doubled(function, x, 2);
    assert_int_equal(dg_use_gpu_stream(CUDA_THREAD_STREAM), MOCK_SIDE_STREAM);
}

TEST(a_kernel_that_reads_out_of_bounds_fails_the_call)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(sym_const(9)));
    graph_test_output(test, ir_unary(IR_NEG, x));
    graph_test_compile(test);
    rt_buffer *one_short = rt_buffer_defer(scratch(), cuda_allocate_uncached(1, 8 * sizeof(float)));
    rt_tensor output;
    rt_call call = {.inputs = (const void *[]){one_short->data}, .outputs = &output, .device = 1};
    assert_raises(DG_ERROR_DEVICE, rt_program_run(test->compiled.program, &call));
    assert_contains(dg_last_error()->message, "out of bounds");
}

TEST(blocks_with_much_scratch_take_turns)
{
    enum {
        TASKS = 5,
        COUNT = TASKS * RT_GPU_THREADS * 4
    };
    graph_test *test = graph_test_new(NULL);
    graph_test_output(test,
                      ir_unary(IR_NOT, ir_input(test->graph, DG_UINT8, SIZES(sym_const(COUNT)))));
    graph_test_compile(test);
    uint8_t bytes[COUNT] = {0};
    void *data = rt_buffer_defer(scratch(), cuda_allocate_uncached(1, COUNT))->data;
    cuda_upload(1, data, bytes, COUNT);
    cuda_run *run =
        cuda_run_begin(cuda_program_new(scratch(), rt_program_host(test->compiled.program), test),
                       &(rt_call){.device = 1});
    const int64_t *operands = VALUES((intptr_t)cuda_run_resource(run, 0), TASKS,
                                     RT_GPU_SCRATCH_BYTES / 2, (intptr_t)data, (intptr_t)data);
    cuda_run_launch(run, operands, 5);
    cuda_run_finish(run);
    cuda_download(1, bytes, data, COUNT);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(bytes[i], UINT8_MAX);
}

TEST(an_artifact_runs_on_the_gpu_and_refuses_the_cpu)
{
    char path[] = "/tmp/dimguard-gpu-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    dg_function *function = doubler((dg_options){.target = "cuda:sm_80"});
    assert_ok(dg_prepare(function, (dg_tensor *[]){rows_of(2)}));
    assert_ok(dg_function_save(function, path));
    dg_model *model = NULL;
    assert_ok(dg_model_load(path, &model));
    assert_int_equal(unlink(path), 0);
    assert_ok(dg_compile(model, NULL, &function));
    (void)expect_doubled(function, rows_of(2), 2);
    dg_function_free(function);
    assert_ok(dg_compile(model, &(dg_options){sizeof(dg_options), .device = "cpu"}, &function));
    expect_refusal(function, "compiled for a GPU");
    dg_function_free(function);
    dg_model_free(model);
}

TEST(an_artifact_of_the_first_release_runs)
{
    dg_model *model = NULL;
    dg_function *function = NULL;
    assert_ok(dg_model_load(TESTS_FOLDER "/compatibility/1.0/c-sm_80.dimguard", &model));
    assert_ok(dg_compile(model, NULL, &function));
    arena_defer(scratch(), free_function, function);
    dg_model_free(model);
    dg_tensor *parts[] = {dg_tensor_new(DG_INT8, 1, VALUES(2), (int8_t[]){3, -4}),
                          dg_tensor_new(DG_FLOAT32, 0, NULL, (float[]){0.5F})};
    dg_tensor *inputs[] = {dg_tensor_new(DG_FLOAT32, 2, VALUES(3, 2), counting),
                           dg_composite((const char *[]){"values", "scale"}, parts, 2),
                           dg_integer(1)};
    dg_tensor *sums = NULL;
    float got[2];
    assert_ok(dg_call(function, inputs, &sums));
    assert_ok(dg_read(sums, got, sizeof got));
    assert_true(got[0] == 9 + 1.5F + 100 && got[1] == 12 - 2 + 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unfit_driver_or_gpu_is_an_error_only_when_code_runs),
        cmocka_unit_test(running_out_of_memory_anywhere_leaves_the_function_usable),
        cmocka_unit_test(a_large_spare_is_freed_while_small_calls_go_on),
        cmocka_unit_test(spares_follow_the_peak_and_go_with_the_function),
        cmocka_unit_test(variants_share_weights_and_a_repeated_call_becomes_a_graph),
        cmocka_unit_test(dlpack_passes_gpu_tensors_without_copies),
        cmocka_unit_test(memory_that_another_library_gave_back_is_reused_only_after_its_reads),
        cmocka_unit_test(a_call_follows_the_work_on_the_stream_that_it_is_given),
        cmocka_unit_test(a_kernel_that_reads_out_of_bounds_fails_the_call),
        cmocka_unit_test(blocks_with_much_scratch_take_turns),
        cmocka_unit_test(an_artifact_runs_on_the_gpu_and_refuses_the_cpu),
        cmocka_unit_test(an_artifact_of_the_first_release_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
