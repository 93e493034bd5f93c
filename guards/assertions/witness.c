#include "guards/assertions/witness.h"

#include "base/text.h"
#include "ir/internal.h"

/* Whether the pattern is a full mask, or tokens that all differ from the padding token. */
static bool has_no_padding(const witness_search *search, int input, const data_pattern *pattern)
{
    const assertion_sources *sources = search->sources;
    dg_dtype dtype = search->graph->inputs.items[input]->dtype;
    input_role role = sources->roles[input];
    if (pattern->kind != PATTERN_CONSTANT || (role != ROLE_SUMMED && role != ROLE_COUNTED))
        return false;
    if (role == ROLE_SUMMED || dtype == DG_BOOL)
        return pattern->first == !sources->is_inverted[input];
    return !dtype_is_float(dtype) && sources->compared.count > 0 && pattern->first > 0 &&
           pattern->first <= 2 && pattern->first != sources->compared.items[0];
}

static const char *describe_inputs(const witness_search *search, const data_pattern *inputs)
{
    text out = {.owner = scratch()};
    bool is_unpadded = false;
    for (int i = 0; i < search->graph->inputs.count; i++) {
        if (search->sources->roles[i] == ROLE_NONE)
            continue;
        is_unpadded = is_unpadded || has_no_padding(search, i, &inputs[i]);
        text_separate(&out, "; ");
        text_format(&out, "%s %s", search->input_names[i],
                    pattern_text(&inputs[i], search->graph->inputs.items[i]->dtype));
    }
    if (out.length == 0)
        return NULL;
    return arena_format(scratch(), is_unpadded ? "with no padding (%s)" : "with %s",
                        text_string(&out));
}

/* Whether every mask holds only 0s and 1s. A trial with other values would show nothing. */
static bool masks_are_binary(const ir_graph *graph, const assertion_sources *sources,
                             const data_pattern *inputs)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const data_pattern *pattern = &inputs[i];
        if (sources->is_summed[i] &&
            (pattern->kind == PATTERN_RAMP || (pattern->first | pattern->rest) >> 1 != 0))
            return false;
    }
    return true;
}

static bool fails_earlier(const witness_search *search, const int64_t *dims,
                          const data_pattern *inputs)
{
    for (int i = 0; i < search->earlier.count; i++) {
        if (assertion_evaluate(search->graph, &search->earlier.items[i], dims, inputs,
                               search->work) == OUTCOME_FAILS)
            return true;
    }
    return false;
}

trial_outcome find_witness(const witness_search *search, const int64_t *dims, const char **data)
{
    data_pattern *inputs = ARENA_ARRAY(scratch(), data_pattern, search->graph->inputs.count);
    int_vec varied = {0};
    for (int i = 0; i < search->graph->inputs.count; i++) {
        input_role role = search->sources->roles[i];
        if (search->assumes_typical_inputs && role >= ROLE_BLENDED &&
            search->graph->inputs.items[i]->dtype != DG_BOOL)
            inputs[i].first = typical_value(search->sources, i);
        else if (role != ROLE_NONE)
            VEC_PUSH(scratch(), &varied, i);
    }
    pattern_iterator iterator = pattern_iterator_new(search->sources, varied, dims);
    trial_outcome otherwise = OUTCOME_PASSES;
    while (pattern_iterator_next(&iterator, inputs)) {
        if (!masks_are_binary(search->graph, search->sources, inputs))
            continue;
        trial_outcome outcome =
            assertion_evaluate(search->graph, search->tested, dims, inputs, search->work);
        if (outcome == OUTCOME_FAILS && fails_earlier(search, dims, inputs)) {
            otherwise = OUTCOME_UNKNOWN;
            continue;
        }
        if (outcome == OUTCOME_FAILS)
            *data = describe_inputs(search, inputs);
        if (outcome != OUTCOME_PASSES)
            return outcome;
    }
    return otherwise;
}

int find_passing_data(const ir_graph *graph, const assertion_vec *assertions,
                      const assertion_sources *sources, const int64_t *dims, int64_t *work)
{
    data_pattern *inputs = ARENA_ARRAY(scratch(), data_pattern, graph->inputs.count);
    int_vec varied = {0};
    for (int i = 0; i < graph->inputs.count; i++) {
        if (sources->roles[i] != ROLE_NONE)
            VEC_PUSH(scratch(), &varied, i);
    }
    int furthest = 0;
    pattern_iterator iterator = pattern_iterator_new(sources, varied, dims);
    while (furthest < assertions->count && pattern_iterator_next(&iterator, inputs)) {
        int passed = 0;
        while (masks_are_binary(graph, sources, inputs) && passed < assertions->count &&
               assertion_evaluate(graph, &assertions->items[passed], dims, inputs, work) !=
                   OUTCOME_FAILS)
            passed++;
        furthest = passed > furthest ? passed : furthest;
    }
    return furthest;
}
