/* Kernels for cuda. The mock's memory is the host's, so a host loop stands in for a launch. */
#include "tests/frontend/custom/kit.h"
#include "tests/gpu/emulator.h"

static KERNEL(gpu_only)
{
    if (dg_op_gpu(context) != 0 || !mock_owns((uintptr_t)args[0].data, 1))
        return dg_op_fail(context, DG_ERROR_DEVICE, "it is not on the GPU");
    return (*(const dg_kernel_fn *)user)(context, args, count, NULL);
}

static dg_op *gpu_op(dg_fake_fn rule, const dg_kernel_fn *kernel, dg_op_options options)
{
    if (gpu_is_hardware())
        skip();
    options.kernel = gpu_only;
    options.user = (void *)kernel;
    return op_with(rule, &options);
}

static const dg_kernel_fn positive = positive_kernel;
static const dg_kernel_fn accumulate = accumulate_kernel;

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
        gpu_op(up_to_all, &positive, *OP(DEVICES("cuda"))),
        gpu_op(no_results, &accumulate,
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
    dg_op *filter = gpu_op(up_to_all, &positive, *OP(DEVICES("cuda")));
    dg_op *add = gpu_op(no_results, &accumulate,
                        *OP(DEVICES("cuda"), .schema = ACCUMULATE_SCHEMA, MUTATES("total")));
    dg_value x = dg_box_tensor(dg_to_device(floats(1, -2, 3), "cuda"));
    dg_tensor *kept = apply(filter, x.tensor);
    assert_int_equal(dg_gpu_of(kept), 0);
    assert_floats(kept, 1, 3);
    assert_ok(dg_opcheck(filter, &x, 1));
    assert_floats(dg_op_call(add, x, x).items[0], 2, -4, 6);
    assert_poison(apply(filter, floats(1)), DG_ERROR_NO_KERNEL, "no kernel for cpu");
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
        cmocka_unit_test(a_gpu_never_falls_back_to_the_cpu_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
