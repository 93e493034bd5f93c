#include "guards/suggest/observed.h"

#include "base/error.h"

#define MAX_LISTED_SIZES 64

typedef enum form {
    FORM_RANGE,
    FORM_STEP,
    FORM_SET,
} form;

typedef struct search {
    const declarations *seen;
    proposal_prover prove;
    void *context;
    proven_proposal latest;
} search;

static declaration in_form(declaration seen, form wanted)
{
    if (seen.size_count == 1 || (wanted == FORM_SET && seen.size_count <= MAX_LISTED_SIZES))
        return seen;
    declaration range = declaration_of_range(seen.min, seen.max,
                                             wanted == FORM_RANGE ? 1 : declaration_step(&seen));
    range.name = seen.name;
    return range;
}

static string_vec candidate(const search *state, form wanted, bool keeps_assumptions)
{
    declarations list = {0};
    for (int id = 0; id < state->seen->dims.count; id++)
        VEC_PUSH(scratch(), &list.dims, in_form(state->seen->dims.items[id], wanted));
    if (keeps_assumptions)
        list.assumptions = state->seen->assumptions;
    return declarations_to_arguments(&list);
}

static bool attempt(search *state, string_vec words)
{
    state->latest = (proven_proposal){words, state->prove(&words, state->context)};
    return state->latest.variants > 0;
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

proven_proposal suggest_for_observed(const declarations *seen, proposal_prover prove, void *context)
{
    search state = {seen, prove, .context = context};
    bool has_assumptions = seen->assumptions.count > 0;
    for (form wanted = FORM_RANGE; wanted <= FORM_SET; wanted++) {
        if (attempt_with_fixes(&state, candidate(&state, wanted, true)) ||
            (has_assumptions && attempt_with_fixes(&state, candidate(&state, wanted, false))))
            return state.latest;
    }
    return (proven_proposal){0};
}
