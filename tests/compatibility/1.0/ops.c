/* A library for `dimguard --ops`. Its op multiplies x, but for the elements at the places `skip`.
 */
#include <dimguard/dimguard.h>

static dg_status scale(dg_op_context *call, const dg_kernel_arg *args, int count, void *user)
{
    (void)count, (void)user;
    const float *x = args[0].data;
    float *out = dg_op_result(call, DG_FLOAT32, args[0].rank, args[0].sizes);
    if (!out)
        return DG_ERROR_MEMORY;
    for (int64_t i = 0; i < args[0].count; i++)
        out[i] = x[i] * (float)args[1].real;
    for (int64_t i = 0; i < args[2].count; i++)
        out[args[2].items[i].integer] = x[args[2].items[i].integer];
    return DG_OK;
}

static dg_status same_sizes(dg_op_context *call, const dg_value *args, int count, void *user)
{
    (void)count, (void)user;
    return dg_op_return(call, dg_clone(args[0].tensor));
}

DG_API dg_status dg_register_ops(void);

dg_status dg_register_ops(void)
{
    dg_op_options options = {
        .size = sizeof options,
        .kernel = scale,
        .schema = "(Tensor x, float by=2.5, int[] skip=[], *, Tensor(a!)? log=None, "
                  "str mode=\"plain\") -> Tensor",
        .mutates_args = (const char *[]){"log"},
        .mutates_count = 1,
    };
    dg_status status = dg_op_define("released::scale", &options, NULL);
    return status ? status
                  : dg_op_register_fake_by_name("released::scale", same_sizes, NULL, false);
}
