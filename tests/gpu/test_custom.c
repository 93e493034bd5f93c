/* Kernels for cuda. */
#include "runtime/cuda/driver.h"
#include "tests/frontend/custom/kit.h"
#include "tests/gpu/gpu.h"

#define MAX_ELEMENTS 64

/* On the thread's stream, as custom.h asks. Returns how many there are. */
static int64_t download(float *to, const dg_kernel_arg *from)
{
    if (from->sizes[0] > 0)
        assert_int_equal(cuda.cuMemcpyDtoHAsync_v2(to, from->data,
                                                   sizeof *to * (size_t)from->sizes[0],
                                                   CUDA_THREAD_STREAM),
                         CUDA_OK);
    assert_int_equal(cuda.cuStreamSynchronize(CUDA_THREAD_STREAM), CUDA_OK);
    return from->sizes[0];
}

/* It does not wait. */
static dg_status upload(void *to, const float *from, int64_t count)
{
    return count == 0 || cuda.cuMemcpyHtoDAsync_v2(to, from, sizeof *from * (size_t)count,
                                                   CUDA_THREAD_STREAM) == CUDA_OK
               ? DG_OK
               : DG_ERROR_DEVICE;
}

static KERNEL(positive)
{
    assert_int_equal(dg_op_gpu(context), 0);
    float x[MAX_ELEMENTS] = {0};
    int64_t kept = 0;
    for (int64_t i = 0, length = download(x, &args[0]); i < length; i++)
        if (x[i] > 0)
            x[kept++] = x[i];
    return upload(dg_op_result(context, DG_FLOAT32, 1, &kept), x, kept);
}

static KERNEL(accumulate)
{
    float total[MAX_ELEMENTS] = {0};
    float x[MAX_ELEMENTS] = {0};
    int64_t length = download(total, &args[0]);
    for (int64_t i = 0, end = download(x, &args[1]); i < end; i++)
        total[i] += x[i];
    return upload(args[0].data, total, length);
}

static dg_op *gpu_op(dg_fake_fn rule, dg_kernel_fn kernel, dg_op_options options)
{
    options.kernel = kernel;
    return op_with(rule, &options);
}

static void filter_and_accumulate(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    dg_op *const *ops = user;
    dg_tensor *kept = apply(ops[0], dg_neg(inputs[0]));
    dg_tensor *total = dg_mul(kept, kept);
    dg_op_call(ops[1], dg_box_tensor(total), dg_box_tensor(kept));
    outputs[0] = dg_add(total, kept);
}

TEST(a_compiled_function_calls_the_kernel_for_its_device)
{
    dg_op *ops[] = {
        gpu_op(up_to_all, positive, *OP(DEVICES("cuda"))),
        gpu_op(no_results, accumulate,
               *OP(DEVICES("cuda"), .schema = ACCUMULATE_SCHEMA, MUTATES("total"))),
    };
    assert_ok(dg_op_register_kernel(ops[0], "cpu", positive_kernel, NULL));
    assert_ok(dg_op_register_kernel(ops[1], "cpu", accumulate_kernel, NULL));
    subject compiled = compile_model(model_of(filter_and_accumulate, 1, ops),
                                     OPTIONS(.device = "cuda", .policy = DG_POLICY_DYNAMIC));
    for (int repeat = 0; repeat < 4; repeat++)
        assert_ok(call(compiled, floats(-1, 2, -3 - (float)repeat)));
    assert_ok(call(compiled, sample(40)));
    assert_int_equal(compiles(compiled), 1);
}

TEST(an_eager_call_goes_to_the_device_of_its_tensors)
{
    dg_op *filter = gpu_op(up_to_all, positive, *OP(DEVICES("cuda")));
    dg_op *add = gpu_op(no_results, accumulate,
                        *OP(DEVICES("cuda"), .schema = ACCUMULATE_SCHEMA, MUTATES("total")));
    dg_value x = dg_box_tensor(dg_to_device(floats(1, -2, 3), "cuda"));
    dg_tensor *kept = apply(filter, x.tensor);
    assert_int_equal(dg_gpu_of(kept), 0);
    assert_floats(kept, 1, 3);
    assert_ok(dg_opcheck(filter, &x, 1));
    assert_floats(dg_op_call(add, x, x).items[0], 2, -4, 6);
    assert_poison(apply(filter, floats(1)), DG_ERROR_NO_KERNEL, "no kernel for cpu");
}

/* Another library's write on the legacy stream, which the emulator runs only once it must. */
static struct {
    float source;
    float seen;
} pending;

static KERNEL(looks_at_the_write)
{
    pending.seen = pending.source;
    return positive(context, args, count, user);
}

TEST(a_kernel_that_comes_first_waits_for_work_on_the_legacy_stream)
{
    dg_op *op = gpu_op(up_to_all, looks_at_the_write, *OP(DEVICES("cuda")));
    subject compiled = compile_applying(op, OPTIONS(.device = "cuda"));
    dg_tensor *x = dg_to_device(floats(7), "cuda");
    dg_tensor *y = NULL;
    assert_ok(dg_call(compiled.function, &x, &y));
    cuda_enter(1);
    assert_int_equal(
        cuda.cuMemcpyDtoHAsync_v2(&pending.source, dg_data(x), sizeof(float), CUDA_LEGACY_STREAM),
        CUDA_OK);
    assert_ok(dg_call(compiled.function, &x, &y));
    assert_true(pending.seen == 7);
}

TEST(a_gpu_never_falls_back_to_the_cpu_kernel)
{
    dg_op *op = op_with(up_to_all, OP(positive_kernel));
    assert_poison(apply(op, dg_to_device(floats(1), "cuda")), DG_ERROR_NO_KERNEL, "for cuda");
    assert_fails(call(compile_applying(op, OPTIONS(.device = "cuda")), floats(1)),
                 DG_ERROR_NO_KERNEL, "for cuda");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compiled_function_calls_the_kernel_for_its_device),
        cmocka_unit_test(an_eager_call_goes_to_the_device_of_its_tensors),
        cmocka_unit_test(a_kernel_that_comes_first_waits_for_work_on_the_legacy_stream),
        cmocka_unit_test(a_gpu_never_falls_back_to_the_cpu_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
