/* Replaying a stream under each policy. */
#include <dimguard/replay.h>

#include "base/cancel.h"
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/options.h"
#include "frontend/tensor/tensor.h"
#include "jit/compile/compile.h"
#include "jit/lifecycle.h"
#include "tools/checked_api.h"
#include "tools/replay/stepper.h"
#include "tools/replay/stream.h"
#include "tools/replay/suggest.h"
#include "tools/replay/timing.h"

#define DISPATCH_SAMPLES 16

static const struct {
    const char *name;
    dg_policy policy;
} compared_policies[] = {
    {"static", DG_POLICY_STATIC}, {"auto", DG_POLICY_AUTO}, {"dynamic", DG_POLICY_DYNAMIC}};

typedef struct replayer {
    arena *results;
    dg_model *model;
    dg_options declared;
    dg_replay_options options;
    const dg_stream *stream;
    feeder inputs;
    bool uses_session;
} replayer;

/* Returns false if the call fails, and leaves the error in dg_last_error. */
static bool replay_call(const replayer *state, dg_function *function, stepper *steps, int call,
                        dg_timed_call *out)
{
    CATCH(frame)
        return false;
    scope_begin_for_frame();
    dg_tensor **outputs = ARENA_ARRAY(scratch(), dg_tensor *, state->inputs.model->output_count);
    dg_tensor **inputs = feeder_inputs(&state->inputs, call);
    *out = steps ? stepper_time_call(steps, state->results, inputs)
                 : time_call(state->results, function, inputs, outputs);
    return true;
}

static void report_progress(const replayer *state, const dg_replay_run *run)
{
    if (state->options.on_progress)
        state->options.on_progress(run->policy, run->call_count, state->stream->call_count,
                                   state->options.user);
}

static void replay_calls(const replayer *state, dg_function *function, dg_replay_run *run)
{
    CATCH(frame)
        raise_again();
    stepper *steps = state->uses_session ? stepper_new(function) : NULL;
    int count = state->stream->call_count;
    dg_timed_call *timed = ARENA_ARRAY(state->results, dg_timed_call, count);
    const dg_timed_call **calls = ARENA_ARRAY(state->results, const dg_timed_call *, count);
    run->calls = calls;
    report_progress(state, run);
    for (int call = 0; call < count; call++) {
        if (!replay_call(state, function, steps, call, &timed[call])) {
            cancel_point();
            dg_error error = stream_error(state->stream, call);
            run->error = error_keep(state->results, &error);
            return;
        }
        calls[run->call_count++] = &timed[call];
        feeder_count_positions(&state->inputs, call, run);
        report_progress(state, run);
    }
}

static double mean_dispatch(const replayer *state, dg_function *function, int call_count)
{
    CATCH(frame)
        raise_again();
    scope_begin_for_frame();
    int samples = int_min(call_count, DISPATCH_SAMPLES);
    double mean = 0;
    for (int64_t i = 0; i < samples; i++) {
        dg_tensor **inputs = feeder_inputs(&state->inputs, (int)(i * call_count / samples));
        mean += time_dispatch(function, inputs) / samples;
    }
    return mean;
}

static void summarize_latency(dg_replay_run *run)
{
    double *seconds = ARENA_ARRAY(scratch(), double, run->call_count);
    for (int call = 0; call < run->call_count; call++) {
        seconds[call] = run->calls[call]->seconds;
        run->total_seconds += seconds[call];
        run->compile_seconds += run->calls[call]->compile_seconds;
    }
    run->p50_seconds = percentile(seconds, run->call_count, 50);
    run->p90_seconds = percentile(seconds, run->call_count, 90);
    run->p99_seconds = percentile(seconds, run->call_count, 99);
    run->max_seconds = percentile(seconds, run->call_count, 100);
}

static void summarize_shapes(const replayer *state, dg_replay_run *run)
{
    call_groups groups = stream_groups(state->stream, run->call_count);
    const dg_shape_time **shapes = ARENA_ARRAY(state->results, const dg_shape_time *, groups.count);
    for (int i = 0; i < groups.count; i++) {
        const int_vec *calls = &groups.items[i].calls;
        double *seconds = ARENA_ARRAY(scratch(), double, calls->count);
        for (int k = 0; k < calls->count; k++) {
            const dg_timed_call *call = run->calls[calls->items[k]];
            seconds[k] = call->seconds - call->compile_seconds;
        }
        dg_shape_time timed = {stream_call(state->stream, calls->items[0]).sizes, calls->count,
                               median(seconds, calls->count)};
        shapes[i] = ARENA_COPY(state->results, dg_shape_time, &timed, 1);
    }
    run->shapes = shapes;
    run->shape_count = groups.count;
}

static dg_replay_run *replay_run(const replayer *state, const char *policy, dg_function *function)
{
    dg_replay_run *run = ARENA_NEW(state->results, dg_replay_run);
    run->policy = policy;
    peak_memory_reset();
    replay_calls(state, function, run);
    run->peak_bytes = peak_memory();
    run->skipped_places = function_stats(function).skipped_places;
    run->dispatch_seconds = mean_dispatch(state, function, run->call_count);
    run->compiles = function_stats(function).compiles;
    summarize_latency(run);
    summarize_shapes(state, run);
    return run;
}

static const dg_replay_run *replay_undeclared(const replayer *state, int index)
{
    CATCH(frame)
        raise_again();
    dg_options options = state->declared;
    options.dim_count = options.assumption_count = 0;
    options.cover = options.no_recompile = options.profile = false;
    options.ignore_marks = true;
    options.dump_dir = options.cache_dir = NULL;
    options.cache = false;
    options.specialize_after = 0;
    options.policy = compared_policies[index].policy;
    return replay_run(state, compared_policies[index].name,
                      function_open(scratch(), state->model, &options));
}

/* Runs the proof first, so that a long comparison does not end in an error that could have been
 * reported at its start. */
static void expect_provable(const replayer *state, dg_function *function)
{
    CATCH(frame)
        raise_again();
    scope_begin_for_frame();
    (void)compile_count_variants(function, feeder_inputs(&state->inputs, 0));
}

static void expect_admitted(const replayer *state, dg_function *function)
{
    if (state->declared.out_of_range == DG_OUT_OF_RANGE_RECOMPILE)
        return;
    int refused = stream_first_refused(state->stream, function);
    if (refused < 0)
        return;
    dg_error error = stream_error(state->stream, refused);
    proven_proposal better = suggest_declarations(state->model, &state->declared, &state->inputs);
    error.fix = better.words.items;
    error.fix_count = better.words.count;
    raise_described(&error);
}

static void replay_all(const replayer *state, dg_replay *replay)
{
    replay->run_count = 1 + (state->options.compare ? COUNT_OF(compared_policies) : 0);
    const dg_replay_run **runs =
        ARENA_ARRAY(state->results, const dg_replay_run *, replay->run_count);
    replay->runs = runs;
    if (state->options.compare)
        expect_provable(state, replay->function);
    for (int i = 1; i < replay->run_count; i++)
        runs[i] = replay_undeclared(state, i - 1);

    /* The declared function runs last, since it stays alive and would count towards the other runs'
     * memory. */
    dg_replay_run *declared = replay_run(state, "declared", replay->function);
    if (declared->error)
        raise_described(declared->error);
    if (state->declared.profile)
        expect_ok(dg_function_profile(replay->function, &declared->profile));
    runs[0] = declared;
}

dg_status dg_replay_stream(dg_model *model, const dg_options *declared, const dg_stream *stream,
                           const dg_replay_options *options, const dg_replay **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(model);
    EXPECT_NOT_NULL(stream);
    EXPECT_NOT_NULL(out);
    replayer state = {.results = scope_arena(), .model = model, .stream = stream};
    options_read(&state.declared, sizeof state.declared, declared, "dg_options");
    state.declared.size = sizeof state.declared;
    options_read(&state.options, sizeof state.options, options, "dg_replay_options");
    if (!state.options.mask)
        state.options.mask = state.declared.padding;
    state.inputs = feeder_new(model, stream, &state.options);

    if (state.options.compare && state.inputs.model->is_artifact)
        raise_error(
            DG_ERROR_UNSUPPORTED,
            "comparing policies needs the model, since an artifact cannot be compiled again");

    dg_replay *replay = ARENA_NEW(state.results, dg_replay);
    replay->stream = stream;
    replay->uses_session = state.uses_session =
        stream->is_decoding && !state.options.make_inputs && stepper_supports(state.inputs.model);
    replay->function = function_open(state.results, model, &state.declared);
    expect_admitted(&state, replay->function);
    replay_all(&state, replay);

    proven_proposal best = suggest_declarations(model, &state.declared, &state.inputs);
    cancel_point();
    replay->suggestion = copy_strings(state.results, best.words.items, best.words.count);
    replay->suggestion_count = best.words.count;
    replay->suggestion_variants = best.variants;
    *out = replay;
    return DG_OK;
}

static bool prepare_call(const feeder *inputs, dg_function *function, int call)
{
    CATCH(frame)
        return false;
    scope_begin_for_frame();
    expect_ok(dg_prepare(function, feeder_inputs(inputs, call)));
    return true;
}

dg_status dg_prepare_stream(dg_function *function, const dg_stream *stream)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(function);
    EXPECT_NOT_NULL(stream);
    const dg_replay_options generated = {.size = sizeof generated};
    feeder inputs = feeder_new(dg_function_model(function), stream, &generated);
    call_groups groups = stream_groups(stream, stream->call_count);
    for (int i = 0; i < groups.count; i++)
        if (!prepare_call(&inputs, function, groups.items[i].first)) {
            dg_error error = stream_error(stream, groups.items[i].first);
            raise_described(&error);
        }
    return DG_OK;
}
