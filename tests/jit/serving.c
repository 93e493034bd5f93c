#include "tests/jit/serving.h"

#include <math.h>
#include <unistd.h>

#define WIDTH 64

static void body(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    service *served = user;
    served->traces += dg_is_fake(inputs[0]);
    while (served->holds_traces)
        usleep(200);
    dg_tensor *hidden = dg_matmul(inputs[0], served->weight);
    dg_int rest = dg_int_mod(dg_size(hidden, 0), 3);
    if (dg_int_eq(rest, 0))
        outputs[0] = dg_relu(hidden);
    else
        outputs[0] = dg_int_eq(rest, 1) ? dg_neg(hidden) : dg_abs(hidden);
}

service *service_new(const dg_options *options)
{
    service *served = ARENA_NEW(scratch(), service);
    served->weight = dg_freeze(sample(WIDTH, WIDTH));
    served->model = model_of(body, 1, served);
    assert_ok(
        dg_model_describe_input(served->model, 0, "x", DG_FLOAT32, "rows, " DG_QUOTE_(WIDTH)));
    for (int size = 0; size < SERVED_SIZES; size++) {
        served->inputs[size] = sample(1 + 40 * size, WIDTH);
        assert_ok(dg_model_run_eager(served->model, &served->inputs[size], &served->answers[size]));
    }
    served->function = compile_model(served->model, options).function;
    return served;
}

bool service_is_right(const service *served, int size, const float *data)
{
    const float *wanted = dg_data(served->answers[size]);
    bool is_right = true;
    for (int64_t i = 0, count = dg_numel(served->answers[size]).value; i < count; i++)
        is_right = is_right && fabsf(data[i] - wanted[i]) <= 1e-4F * (1 + fabsf(wanted[i]));
    return is_right;
}

bool service_answers(service *served, int size)
{
    dg_tensor *output = NULL;
    bool is_right = dg_scope_begin() == DG_OK &&
                    dg_call(served->function, &served->inputs[size], &output) == DG_OK &&
                    dg_int_eq(dg_numel(output), dg_numel(served->answers[size])) &&
                    service_is_right(served, size, dg_data(output));
    return dg_scope_end() == DG_OK && is_right;
}

void service_await_traces(const service *served, int count)
{
    while (served->traces < count)
        usleep(200);
}
