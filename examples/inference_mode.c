/* Serves a step that updates its cache in place, in inference mode, and shows what that mode
 * refuses afterwards. */
#include <inttypes.h>
#include <stdio.h>

#include <dimguard/dimguard.h>

/* Writes the input row to the cache at its position, and returns the mean of the rows so far. */
static void step(dg_tensor *const *inputs, dg_tensor **outputs, void *cache)
{
    dg_int position = dg_item(inputs[1]);
    dg_copy_(dg_select(cache, 0, position), inputs[0]);
    outputs[0] = dg_mean(dg_narrow(cache, 0, 0, dg_int_add(position, 1)), DG_AXES(0), false);
}

static int fail(void)
{
    (void)fprintf(stderr, "%s\n", dg_last_error()->message);
    return 1;
}

int main(void)
{
    dg_tensor *cache = dg_zeros(DG_SHAPE(8, 1), DG_FLOAT32);
    /* The second input is an integer, whose value is a dim. Its bounds fit the cache's rows. */
    const char *const dims[] = {"x1=0:7"};
    dg_options options = {.size = sizeof options, .dims = dims, .dim_count = 1};
    dg_model *model = NULL;
    dg_function *function = NULL;
    if (dg_model_new(step, 2, 1, cache, &model) || dg_compile(model, &options, &function) ||
        dg_inference_mode_begin(true))
        return fail();

    dg_tensor *mean = NULL;
    for (int position = 0; position < 8; position++) {
        dg_tensor *inputs[] = {dg_full(DG_SHAPE(1), dg_float(position), DG_FLOAT32),
                               dg_integer(position)};
        if (dg_call(function, inputs, &mean))
            return fail();
    }
    float value = 0;
    int64_t version = 0;
    dg_stats stats = {.size = sizeof stats};
    if (dg_mode_end() || dg_function_stats(function, &stats) ||
        dg_read(mean, &value, sizeof value) || dg_version_counter(cache, &version))
        return fail();
    printf("the mean is %g after %" PRId64 " writes and %d compile\n", value, version,
           stats.compiles);
    printf("changing it now: %s\n", dg_status_name(dg_tensor_status(dg_zero_(mean))));
    dg_function_free(function);
    dg_model_free(model);
    return 0;
}
