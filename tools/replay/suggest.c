#include "tools/replay/suggest.h"

#include <string.h>

#include "base/error.h"
#include "jit/compile/compile.h"
#include "jit/lifecycle.h"
#include "tools/checked_api.h"
#include "tools/replay/stream.h"

typedef struct search {
    dg_model *model;
    const dg_options *declared;
    const feeder *inputs;
} search;

static dg_options options_for(const search *state, const string_vec *words)
{
    dg_options options = {.size = sizeof options, .max_variants = state->declared->max_variants};
    const char **dims = ARENA_ARRAY(scratch(), const char *, words->count);
    const char **assumptions = ARENA_ARRAY(scratch(), const char *, words->count);
    for (int i = 0; i < words->count; i++) {
        if (strcmp(words->items[i], "--cover") == 0)
            options.cover = true;
        else if (strcmp(words->items[i], "--dim") == 0)
            dims[options.dim_count++] = words->items[++i];
        else
            assumptions[options.assumption_count++] = words->items[++i];
    }
    options.dims = dims;
    options.assumptions = assumptions;
    options.validate = state->declared->validate;
    return options;
}

/* A proposal_prover: counts the variants that the proposed declarations need. Returns 0 if they
 * cannot be proven or exclude a call of the stream. */
static int count_variants(const string_vec *words, void *context)
{
    const search *state = context;
    CATCH(frame) {
        if (must_propagate_error(error_status()))
            raise_again();
        return 0;
    }
    scope_begin_for_frame();
    dg_options options = options_for(state, words);
    dg_function *function = function_open(scratch(), state->model, &options);
    if (stream_first_refused(state->inputs->stream, function) >= 0)
        return 0;
    return compile_count_variants(function, feeder_inputs(state->inputs, 0));
}

proven_proposal suggest_declarations(dg_model *model, const dg_options *declared,
                                     const feeder *inputs)
{
    if (inputs->model->is_artifact)
        return (proven_proposal){0};
    declarations seen = {0};
    for (int id = 0; id < inputs->stream->dim_count; id++)
        VEC_PUSH(scratch(), &seen.dims, stream_dim_sizes(inputs->stream, id));
    for (int i = 0; i < declared->assumption_count; i++)
        VEC_PUSH(scratch(), &seen.assumptions, declared->assumptions[i]);
    return suggest_for_observed(&seen, count_variants, &(search){model, declared, inputs});
}
