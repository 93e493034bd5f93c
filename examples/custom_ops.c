/* A custom op whose result's size depends on the data, inside a function that compiles once.
 * Built as a shared library, this file also serves `dimguard --ops`. */
#include <stdio.h>

#include <dimguard/dimguard.h>

/* The kernel returns the elements of x that are above the limit. */
static dg_status above_kernel(dg_op_context *call, const dg_kernel_arg *args, int count, void *user)
{
    (void)count, (void)user;
    if (args[0].dtype != DG_FLOAT32)
        return dg_op_fail(call, DG_ERROR_DTYPE, "x must be float32");
    const float *x = args[0].data;
    double limit = args[1].real;
    int64_t kept = 0;
    for (int64_t i = 0; i < args[0].count; i++)
        kept += x[i] > limit;
    float *out = dg_op_result(call, DG_FLOAT32, 1, &kept);
    for (int64_t i = 0; out && i < args[0].count; i++) {
        if (x[i] > limit)
            *out++ = x[i];
    }
    return DG_OK;
}

/* The fake rule tells the tracer the result's shape: a vector no longer than x. */
static dg_status above_fake(dg_op_context *call, const dg_value *args, int count, void *user)
{
    (void)count, (void)user;
    dg_int kept = dg_op_unbacked_size(call, DG_INT(0), dg_numel(args[0].tensor));
    return dg_op_return(call, dg_zeros(DG_SHAPE(kept), DG_FLOAT32));
}

/* `dimguard --ops` looks for a function of this name. */
DG_API dg_status dg_register_ops(void);

dg_status dg_register_ops(void)
{
    dg_op_options options = {.size = sizeof options,
                             .kernel = above_kernel,
                             .schema = "(Tensor x, float limit=0) -> Tensor"};
    dg_op *op = NULL;
    dg_status status = dg_op_define("example::above", &options, &op);
    return status ? status : dg_op_register_fake(op, above_fake, NULL, false);
}

static dg_tensor *sum_of_large_squares(dg_tensor *x)
{
    dg_tensors large = dg_op_call(dg_op_find("example::above"), dg_box_tensor(dg_mul(x, x)),
                                  dg_keyword("limit", dg_box_float(5)));
    return dg_sum(large.items[0], DG_ALL_AXES, false);
}

static dg_status run(dg_function *function)
{
    const float numbers[] = {1, -3, 2, 4, -5};
    for (int64_t length = 1; length <= 5; length += 2) {
        dg_tensor *x = dg_tensor_new(DG_FLOAT32, 1, &length, numbers);
        dg_value sample = dg_box_tensor(x);
        dg_tensor *y = NULL;
        float sum = 0;
        if (dg_opcheck(dg_op_find("example::above"), &sample, 1) || dg_call(function, &x, &y) ||
            dg_read(y, &sum, sizeof sum))
            return dg_last_error()->kind;
        printf("%d numbers: %g\n", (int)length, sum);
    }
    dg_stats stats = {.size = sizeof stats};
    dg_status status = dg_function_stats(function, &stats);
    printf("compiles: %d\n", stats.compiles);
    return status;
}

int main(void)
{
    const char *bounds = "x0[0]=1:1000"; /* Axis 0 of the first input. */
    dg_options options = {.size = sizeof options, .dims = &bounds, .dim_count = 1};
    dg_model *model = NULL;
    dg_function *function = NULL;
    bool failed = dg_register_ops() || dg_model_new_unary(sum_of_large_squares, &model) ||
                  dg_compile(model, &options, &function) || run(function);
    if (failed)
        (void)fprintf(stderr, "error: %s\n", dg_last_error()->message);
    dg_function_free(function);
    dg_model_free(model);
    return failed;
}
