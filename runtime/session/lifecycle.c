/* Making, forking and freeing a session, and pairing its inputs with its outputs. */
#include <string.h>

#include "base/error.h"
#include "base/map.h"
#include "base/options.h"
#include "runtime/session/session.h"

#define NO_OUTPUT (-1)
#define NO_STATE (-2)

/* The rest of the name after `prefix` and any "_key_values"; NULL if it does not start with
 * `prefix`. */
static const char *after_prefix(const char *name, const char *prefix)
{
    static const char optional[] = "_key_values";
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return NULL;
    name += strlen(prefix);
    return strncmp(name, optional, strlen(optional)) == 0 ? name + strlen(optional) : name;
}

int *rt_kv_cache_pairs(const rt_session_model *model)
{
    map outputs = {0};
    for (int i = 0; i < model->output_count; i++) {
        const char *rest = after_prefix(model->outputs[i]->name, "present");
        if (rest)
            *map_at_string(scratch(), &outputs, rest) = ARENA_COPY(scratch(), int, &i, 1);
    }
    int *pairs = ARENA_ARRAY(scratch(), int, model->input_count);
    for (int i = 0; i < model->input_count; i++) {
        const char *rest = after_prefix(model->inputs[i]->name, "past");
        const int *output = rest ? map_get_string(&outputs, rest) : NULL;
        pairs[i] = output ? *output : NO_OUTPUT;
    }
    return pairs;
}

rt_append_vec rt_variant_selector_appends(const rt_variant_selector *selector)
{
    rt_append_vec appends = {0};
    for (int i = 0; selector && i < selector->routes.count; i++) {
        const rt_host_program *host = rt_program_host(selector->routes.items[i].program);
        for (int k = 0; k < host->append_count; k++)
            VEC_PUSH(scratch(), &appends, host->appends[k]);
    }
    return appends;
}

static int find_port(const dg_tensor_info *const *ports, int count, const char *name,
                     const char *kind)
{
    EXPECT_NOT_NULL(name);
    for (int i = 0; i < count; i++)
        if (strcmp(ports[i]->name, name) == 0)
            return i;
    raise_at(name, DG_ERROR_ARGUMENT, "the model has no %s '%s'", kind, name);
}

/* For each input: the output that gives its next value, NO_OUTPUT for a state that only has an
 * initial value, or NO_STATE for an ordinary input. */
static int *choose_pairs(const rt_session_model *model, const dg_session_options *options,
                         const int *usual)
{
    int *pairs = ARENA_ARRAY(scratch(), int, model->input_count);
    for (int i = 0; i < model->input_count; i++)
        pairs[i] = options->state_count == 0 && usual[i] >= 0 ? usual[i] : NO_STATE;
    for (int i = 0; i < options->state_count; i++) {
        EXPECT_NOT_NULL(options->state_inputs);
        EXPECT_NOT_NULL(options->state_outputs);
        const char *name = options->state_inputs[i];
        int input = find_port(model->inputs, model->input_count, name, "input");
        if (pairs[input] != NO_STATE)
            raise_at(name, DG_ERROR_ARGUMENT, "the input '%s' is paired twice", name);
        pairs[input] =
            find_port(model->outputs, model->output_count, options->state_outputs[i], "output");
    }
    for (int64_t i = 0; i < options->initial_count; i++) {
        EXPECT_NOT_NULL(options->initial_names);
        EXPECT_NOT_NULL(options->initial_values);
        int input =
            find_port(model->inputs, model->input_count, options->initial_names[i], "input");
        pairs[input] = pairs[input] == NO_STATE ? NO_OUTPUT : pairs[input];
    }
    return pairs;
}

static void release_states(void *context)
{
    dg_session *session = context;
    for (int i = 0; i < session->info.state_count; i++) {
        rt_state_clear(&session->states[i]);
        rt_state_value_clear(&session->roles[i].initial);
    }
    dg_buffer_release(&session->untrimmed);
}

static void add_state(dg_session *session, const dg_tensor_info **described, int input, int output)
{
    const rt_session_model *model = &session->model;
    int number = session->info.state_count++;
    described[number] = model->inputs[input];
    session->roles[number] = (state_role){input, output, .growing_axis = -1, .batch_axis = -1};
    session->by_input[input] = &session->states[number];
    if (output == NO_OUTPUT)
        return;
    const char *name = model->outputs[output]->name;
    if (session->by_output[output])
        raise_at(name, DG_ERROR_ARGUMENT, "the output '%s' is paired twice", name);
    session->by_output[output] = &session->states[number];
}

/* A session without values, in a child of the scratch arena. */
static dg_session *allocate_session(const rt_session_model *model, const int *pairs)
{
    arena *owner = arena_new_child(scratch());
    int inputs = model->input_count;
    int outputs = model->output_count;
    dg_session *session = ARENA_NEW(owner, dg_session);
    *session = (dg_session){owner,
                            *model,
                            .batch = -1,
                            .roles = ARENA_ARRAY(owner, state_role, inputs),
                            .states = ARENA_ARRAY(owner, rt_state, inputs),
                            .by_input = ARENA_ARRAY(owner, rt_state *, inputs),
                            .by_output = ARENA_ARRAY(owner, rt_state *, outputs),
                            .inputs = ARENA_ARRAY(owner, dg_buffer, inputs),
                            .outputs = ARENA_ARRAY(owner, dg_buffer, outputs)};
    arena_defer(owner, release_states, session);
    dg_session_info *info = &session->info;
    const dg_tensor_info **states = ARENA_ARRAY(owner, const dg_tensor_info *, inputs);
    const dg_tensor_info **step_inputs = ARENA_ARRAY(owner, const dg_tensor_info *, inputs);
    const dg_tensor_info **step_outputs = ARENA_ARRAY(owner, const dg_tensor_info *, outputs);
    *info = (dg_session_info){.inputs = step_inputs, .outputs = step_outputs, .states = states};
    for (int i = 0; i < inputs; i++) {
        if (pairs[i] == NO_STATE)
            step_inputs[info->input_count++] = model->inputs[i];
        else
            add_state(session, states, i, pairs[i]);
    }
    for (int i = 0; i < outputs; i++)
        if (!session->by_output[i])
            step_outputs[info->output_count++] = model->outputs[i];
    return session;
}

static void expect_dtype_and_rank(const dg_tensor_info *input, const rt_tensor *value)
{
    if (input->has_dtype && input->dtype != value->dtype)
        raise_at(input->name, DG_ERROR_DTYPE, "the input '%s' must be %s, but is %s", input->name,
                 dg_dtype_name(input->dtype), dg_dtype_name((dg_dtype)value->dtype));
    if (input->rank >= 0 && input->rank != value->rank)
        raise_at(input->name, DG_ERROR_SHAPE,
                 "the input '%s' must have rank %d, but has the sizes %s", input->name, input->rank,
                 rt_sizes_text(value->sizes, (int)value->rank));
}

static void set_initial_value(dg_session *session, const char *name, const dg_buffer *value)
{
    int number = find_port(session->info.states, session->info.state_count, name, "input");
    rt_state_value *initial = &session->roles[number].initial;
    if (initial->tensor.buffer)
        raise_at(name, DG_ERROR_ARGUMENT, "the input '%s' is given twice", name);
    rt_tensor source;
    rt_tensor_init_over(&source, value->dtype, value->rank, value->sizes, value->strides,
                        value->data);
    expect_dtype_and_rank(session->info.states[number], &source);
    initial->tensor = rt_tensor_allocate(value->dtype, value->rank, value->sizes);
    rt_tensor_copy(&initial->tensor, &source);
}

dg_session *rt_session_new(const rt_session_model *model, const dg_session_options *options)
{
    dg_session_options given;
    options_read(&given, sizeof given, options, "dg_session_options");
    if (given.state_count < 0 || given.initial_count < 0)
        raise_error(DG_ERROR_ARGUMENT, "a count in the options is negative");
    const int *usual = rt_kv_cache_pairs(model);
    dg_session *session = allocate_session(model, choose_pairs(model, &given, usual));
    if (session->info.state_count == 0)
        raise_error(
            DG_ERROR_ARGUMENT,
            "no input and output of the model are named like past_key_values.X and present.X, "
            "so say which ones are its state");
    for (int64_t i = 0; i < given.initial_count; i++)
        set_initial_value(session, given.initial_names[i], &given.initial_values[i]);
    for (int i = 0; i < session->info.state_count; i++) {
        state_role *role = &session->roles[i];
        const dg_tensor_info *input = session->info.states[i];
        role->has_usual_name = role->output >= 0 && usual[role->input] == role->output;
        role->is_cross_attention =
            role->has_usual_name && input->rank >= 4 &&
            (strstr(input->name, ".encoder.") || strstr(input->name, "_cross"));
        if (!role->initial.tensor.buffer && (!input->has_dtype || input->rank < 0))
            raise_at(
                input->name, DG_ERROR_ARGUMENT,
                "the model does not give the dtype and sizes of '%s', so give its initial value",
                input->name);
    }
    session_infer_axes_from_names(session);
    session_restart(session);
    arena_undefer(scratch(), session->arena);
    return session;
}

static void session_release(void *session)
{
    atomic_store(&((dg_session *)session)->is_busy, false);
}

dg_session *session_acquire(dg_session *session)
{
    EXPECT_NOT_NULL(session);
    if (atomic_exchange(&session->is_busy, true))
        raise_error(DG_ERROR_ARGUMENT,
                    "another call is using the session; give each thread its own");
    arena_defer(scratch(), session_release, session);
    return session;
}

dg_status dg_session_fork(dg_session *session, dg_session **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    const rt_session_model *model = &session_acquire(session)->model;
    int *pairs = ARENA_ARRAY(scratch(), int, model->input_count);
    for (int i = 0; i < model->input_count; i++)
        pairs[i] = session->by_input[i]
                       ? session->roles[session->by_input[i] - session->states].output
                       : NO_STATE;
    dg_session *fork = allocate_session(model, pairs);
    fork->has_stepped = session->has_stepped;
    fork->has_grown_unevenly = session->has_grown_unevenly;
    fork->batch = session->batch;
    for (int i = 0; i < session->info.state_count; i++) {
        fork->roles[i] = session->roles[i];
        fork->roles[i].initial = rt_state_value_share(&session->roles[i].initial);
        fork->states[i].now = rt_state_value_share(&session->states[i].now);
    }
    arena_undefer(scratch(), fork->arena);
    *out = fork;
    return DG_OK;
}

const dg_session_info *dg_session_get_info(const dg_session *session)
{
    return session ? &session->info : NULL;
}

void dg_session_free(dg_session *session)
{
    if (session)
        arena_free(session->arena);
}
