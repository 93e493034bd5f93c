#include "ir/assertions/witness.h"

#include <inttypes.h>

#include "base/text.h"
#include "ir/internal.h"

/* Up to so many inputs are tried in every grouping, and more only one against the rest. */
#define MOST_GROUPED 4
#define LARGE 1000000

typedef VEC(ir_pattern) pattern_vec;

static void add_constant(pattern_vec *patterns, int64_t value)
{
    for (int i = 0; i < patterns->count; i++) {
        if (patterns->items[i].first == value)
            return;
    }
    VEC_PUSH(scratch(), patterns, (ir_pattern){.first = value});
}

/* The plainest come first, since the first that fails is the one that is shown. */
static pattern_vec patterns_for(const ir_sources *sources, const int64_t *dims)
{
    static const int64_t plain[] = {1, 2, 0, -1, LARGE, -LARGE};
    pattern_vec patterns = {0};
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++)
        add_constant(&patterns, plain[i]);
    for (int i = 0; i < sources->compared.count; i++)
        add_constant(&patterns, sources->compared.items[i]);
    for (int i = 0; i < sources->scaling.count && i < MOST_GROUPED; i++)
        add_constant(&patterns, dims[sources->scaling.items[i]->id] - 1);
    VEC_PUSH(scratch(), &patterns, (ir_pattern){.step = 1});
    VEC_PUSH(scratch(), &patterns, (ir_pattern){.step = -1});
    VEC_PUSH(scratch(), &patterns, (ir_pattern){.alternates = true});
    return patterns;
}

static bool is_constant(const ir_pattern *pattern)
{
    return pattern->step == 0 && !pattern->alternates;
}

/* Whether it is a full mask, or tokens of which none is the one that they are compared with. */
static bool has_no_padding(const ir_witness_search *search, int input, const ir_pattern *pattern)
{
    const ir_sources *sources = search->sources;
    dg_dtype dtype = search->graph->inputs.items[input]->dtype;
    ir_role role = sources->roles[input];
    if (!is_constant(pattern) || (role != ROLE_SUMMED && role != ROLE_COUNTED))
        return false;
    if (role == ROLE_SUMMED || dtype == DG_BOOL)
        return pattern->first == 1;
    return !dtype_is_float(dtype) && sources->compared.count > 0 && pattern->first > 0 &&
           pattern->first <= 2 && pattern->first != sources->compared.items[0];
}

static const char *pattern_text(dg_dtype dtype, const ir_pattern *pattern)
{
    if (pattern->alternates)
        return "0, 1, 0, 1 and so on";
    if (pattern->step != 0)
        return pattern->step > 0 ? "0, 1, 2 and so on" : "0, -1, -2 and so on";
    if (dtype == DG_BOOL)
        return pattern->first ? "all true" : "all false";
    int64_t stored = 0;
    element_convert(dtype, &stored, DG_INT64, &pattern->first);
    return arena_format(scratch(), "all %.15g", element_load_float(dtype, &stored));
}

static const char *describe(const ir_witness_search *search, const ir_pattern *inputs)
{
    text out = {.owner = scratch()};
    bool is_unpadded = false;
    for (int i = 0; i < search->graph->inputs.count; i++) {
        if (search->sources->roles[i] == ROLE_NONE)
            continue;
        is_unpadded = is_unpadded || has_no_padding(search, i, &inputs[i]);
        text_separate(&out, "; ");
        text_format(&out, "%s %s", search->input_names[i],
                    pattern_text(search->graph->inputs.items[i]->dtype, &inputs[i]));
    }
    if (out.length == 0)
        return NULL;
    return arena_format(scratch(), is_unpadded ? "with no padding (%s)" : "with %s",
                        text_string(&out));
}

/* Group 0 is all of the varied inputs. In each other, some hold a plain 0 or 1 instead. */
static int group_count(int varied)
{
    return varied <= MOST_GROUPED ? (1 << varied) - (varied > 0) : varied + 1;
}

static bool is_set_apart(int group, int place, int varied)
{
    return varied <= MOST_GROUPED ? group >> place & 1 : group == place + 1;
}

ir_outcome ir_find_witness(const ir_witness_search *search, const int64_t *dims, const char **data)
{
    ir_pattern *inputs = ARENA_ARRAY(scratch(), ir_pattern, search->graph->inputs.count);
    int_vec varied = {0};
    for (int i = 0; i < search->graph->inputs.count; i++) {
        ir_role role = search->sources->roles[i];
        if (search->is_ordinary && role >= ROLE_ADDED &&
            search->graph->inputs.items[i]->dtype != DG_BOOL)
            inputs[i].first = ir_ordinary_value(role);
        else if (role != ROLE_NONE)
            VEC_PUSH(scratch(), &varied, i);
    }
    pattern_vec patterns = patterns_for(search->sources, dims);
    int pattern_count = varied.count > 0 ? patterns.count : 1;
    for (int mix = 1; mix < 2 * group_count(varied.count); mix++) {
        for (int k = 0; k < pattern_count; k++) {
            for (int place = 0; place < varied.count; place++)
                inputs[varied.items[place]] = is_set_apart(mix / 2, place, varied.count)
                                                  ? (ir_pattern){.first = mix % 2}
                                                  : patterns.items[k];
            ir_outcome outcome =
                ir_assertion_evaluate(search->graph, search->subject, dims, inputs, search->work);
            if (outcome == OUTCOME_FAILS)
                *data = describe(search, inputs);
            if (outcome != OUTCOME_PASSES)
                return outcome;
        }
    }
    return OUTCOME_PASSES;
}
