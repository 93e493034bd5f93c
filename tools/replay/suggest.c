#include "tools/replay/suggest.h"

#include <string.h>

#include "base/error.h"
#include "jit/compile.h"
#include "jit/function.h"
#include "tools/checked_api.h"
#include "tools/replay/stream.h"

#define MOST_LISTED_SIZES 64

typedef enum form {
    FORM_RANGE,
    FORM_STEP,
    FORM_SET,
} form;

typedef struct search {
    dg_model *model;
    const dg_options *declared;
    const feeder *inputs;
    suggestion found;
} search;

static declaration in_form(declaration seen, form wanted)
{
    if (seen.size_count == 1 || (wanted == FORM_SET && seen.size_count <= MOST_LISTED_SIZES))
        return seen;
    declaration range = declaration_of_range(seen.min, seen.max,
                                             wanted == FORM_RANGE ? 1 : declaration_step(&seen));
    range.name = seen.name;
    return range;
}

static string_vec candidate(const search *state, form wanted, int assumption_count)
{
    const dg_stream *stream = state->inputs->stream;
    declarations list = {0};
    for (int id = 0; id < stream->dim_count; id++)
        VEC_PUSH(scratch(), &list.dims, in_form(stream_dim_sizes(stream, id), wanted));
    for (int i = 0; i < assumption_count; i++)
        VEC_PUSH(scratch(), &list.assumptions, state->declared->assumptions[i]);
    return declarations_words(&list);
}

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

/* The variants that the declarations need; 0 if they refuse a call or cannot be proven. */
static int count_variants(const search *state, const string_vec *words)
{
    CATCH(frame) {
        if (error_status() == DG_ERROR_MEMORY || error_status() == DG_ERROR_INTERNAL ||
            error_status() == DG_ERROR_CANCELLED)
            raise_again();
        return 0;
    }
    scope_begin_for_frame();
    dg_options options = options_for(state, words);
    dg_function *function = function_new(scratch(), state->model, &options);
    if (stream_first_refused(state->inputs->stream, function) >= 0)
        return 0;
    return compile_count_variants(function, feeder_inputs(state->inputs, 0));
}

static bool attempt(search *state, string_vec words)
{
    state->found = (suggestion){words, count_variants(state, &words)};
    return state->found.variants > 0;
}

static string_vec latest_fix(void)
{
    const dg_error *error = error_keep(scratch(), dg_last_error());
    string_vec words = {0};
    for (int i = 0; i < error->fix_count; i++)
        VEC_PUSH(scratch(), &words, error->fix[i]);
    return words;
}

static bool attempt_with_fixes(search *state, string_vec words)
{
    if (attempt(state, words))
        return true;
    string_vec fix = latest_fix();
    if (fix.count && attempt(state, fix))
        return true;
    VEC_PUSH(scratch(), &words, "--cover");
    return attempt(state, words);
}

suggestion suggest_declarations(dg_model *model, const dg_options *declared, const feeder *inputs)
{
    if (inputs->model->is_artifact)
        return (suggestion){0};
    search state = {.model = model, .declared = declared, .inputs = inputs};
    for (form wanted = FORM_RANGE; wanted <= FORM_SET; wanted++) {
        int assumed = declared->assumption_count;
        if (attempt_with_fixes(&state, candidate(&state, wanted, assumed)) ||
            (assumed && attempt_with_fixes(&state, candidate(&state, wanted, 0))))
            return state.found;
    }
    return (suggestion){0};
}
