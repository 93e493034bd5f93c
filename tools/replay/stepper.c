#include "tools/replay/stepper.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "frontend/tensor/tensor.h"
#include "runtime/session/session.h"
#include "tools/checked_api.h"
#include "tools/replay/timing.h"

struct stepper {
    dg_function *function;
    const dg_model_info *model;
    const int *pairs;
    dg_session *session; /* NULL before the first call. */
    dg_buffer *outputs;
};

static const int *pairs_of(const dg_model_info *model)
{
    return rt_kv_cache_pairs(&(rt_session_model){model->input_count, model->inputs,
                                                 model->output_count, .outputs = model->outputs});
}

bool stepper_supports(const dg_model_info *model)
{
    const int *pairs = pairs_of(model);
    for (int i = 0; i < model->input_count; i++)
        if (pairs[i] >= 0)
            return true;
    return false;
}

static void release(void *context)
{
    stepper *steps = context;
    dg_session_free(steps->session);
    for (int i = 0; i < steps->model->output_count; i++)
        dg_buffer_release(&steps->outputs[i]);
}

stepper *stepper_new(dg_function *function)
{
    const dg_model_info *model = dg_model_get_info(dg_function_model(function));
    stepper *steps = ARENA_NEW(scratch(), stepper);
    *steps = (stepper){function, model, pairs_of(model),
                       .outputs = ARENA_ARRAY(scratch(), dg_buffer, model->output_count)};
    arena_defer(scratch(), release, steps);
    return steps;
}

static bool session_matches_inputs(const stepper *steps, dg_tensor *const *inputs)
{
    for (int i = 0; steps->session && i < steps->model->input_count; i++) {
        const rt_state *state = steps->session->by_input[i];
        if (state && memcmp(state->now.tensor.sizes, inputs[i]->plain.sizes,
                            sizeof(int64_t) * (size_t)inputs[i]->plain.rank) != 0)
            return false;
    }
    return steps->session != NULL;
}

dg_timed_call stepper_time_call(stepper *steps, arena *owner, dg_tensor *const *inputs)
{
    int count = steps->model->input_count;
    const char **names = ARENA_ARRAY(scratch(), const char *, count);
    dg_buffer *states = ARENA_ARRAY(scratch(), dg_buffer, count);
    dg_buffer *others = ARENA_ARRAY(scratch(), dg_buffer, count);
    dg_session_options options = {sizeof options, .initial_names = names, .initial_values = states};
    for (int i = 0; i < count; i++) {
        dg_buffer buffer = rt_tensor_as_contiguous_buffer(&inputs[i]->plain);
        if (steps->pairs[i] < 0) {
            others[i - options.initial_count] = buffer;
        } else {
            names[options.initial_count] = steps->model->inputs[i]->name;
            states[options.initial_count++] = buffer;
        }
    }
    if (!session_matches_inputs(steps, inputs)) {
        dg_session_free(steps->session);
        steps->session = NULL;
        expect_ok(dg_function_session(steps->function, &options, &steps->session));
    }
    double start = clock_seconds();
    dg_status status = dg_session_run(steps->session, others, steps->outputs);
    return timed_call_since(owner, start, status);
}
