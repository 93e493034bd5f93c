#include "jit/compile/batches.h"

#include "base/error.h"
#include "ir/batch/batch.h"
#include "jit/tracing/padding.h"

/* Checks that the mask's axes can be matched to the other inputs'. Otherwise the padding proof
 * could be vacuous, or be about the wrong axes. */
static void expect_tokens(const batch_labels *labels, const path *taken, const char *mask)
{
    if (labels->ambiguous_input) {
        const char *name = taken->input_names[labels->ambiguous_input->input];
        raise_at(
            name, DG_ERROR_DECLARATION,
            "%s has an axis of the size %s, as the padding mask %s has, and the model does not "
            "show whether that axis is padded; give the mask's length bounds, so that it varies",
            name, sym_text(labels->length), mask);
    }
    if (labels_have_tokens(labels) || labels->graph->inputs.count == 1 ||
        sym_is(labels->new_positions, 1) || sym_is(labels->new_positions, 0))
        return;
    raise_at(mask, DG_ERROR_DECLARATION,
             "the padding mask %s has the sizes [%s, %s], and no other input has both", mask,
             sym_text(labels->rows), sym_text(labels->length));
}

void batches_expect_no_leak(const proof *proven, const char *mask)
{
    if (!mask)
        return;
    int input = padding_find_input(proven->signature, mask);
    for (int id = 0; id < proven->paths.count; id++) {
        padding_proof padding = batch_prove_padding(proven->paths.items[id]->graph, input);
        expect_tokens(&padding.labels, proven->paths.items[id], mask);
        batch_fault leak = padding.leak;
        if (leak.node)
            raise_at(leak.node->where, DG_ERROR_CONSTRAINT_VIOLATION,
                     "the padding under %s can reach a wanted output: this node %s", mask,
                     leak.why);
    }
}

static const dg_rows_info *describe_rows(arena *owner, const proof *proven,
                                         const codegen_memory *memories)
{
    dg_rows_info rows = {.are_independent = true};
    for (int id = 0; id < proven->paths.count && rows.are_independent; id++) {
        const ir_graph *graph = proven->paths.items[id]->graph;
        int input = labels_first_batched_input(graph);
        if (input < 0)
            continue;
        batch_labels labels = labels_of_rows(graph, input);
        const sym_symbol *count = sym_as_symbol(labels.rows);
        if (!count)
            continue;
        batch_fault mixing = batch_prove_rows(&labels);
        rows = (dg_rows_info){arena_strdup(owner, count->name), !mixing.node,
                              rows.run_in_groups || memories[id].runs_in_groups,
                              mixing.node ? arena_strdup(owner, mixing.node->where) : NULL,
                              mixing.why};
    }
    return rows.dim ? ARENA_COPY(owner, dg_rows_info, &rows, 1) : NULL;
}

static void add_once(arena *owner, string_vec *list, map *seen, const char *sentence)
{
    if (map_add_string(scratch(), seen, sentence))
        VEC_PUSH(owner, list, arena_strdup(owner, sentence));
}

/* Whether the predicate is a guard on the number of new positions. A path's guards and its graph
 * have separate symbols, which match by name. */
static bool tests_length(const guard *predicate, const batch_labels *labels)
{
    sym_symbol_vec used = {0};
    sym_collect(scratch(), predicate->condition, &used);
    for (int i = 0; predicate->kind == SYM_GUARD && i < used.count; i++) {
        const sym_symbol *in_graph = sym_find_symbol(labels->graph->env, used.items[i]->name);
        if (in_graph && sym_uses(labels->new_positions, in_graph))
            return true;
    }
    return false;
}

static void add_assumptions(arena *owner, const padding_proof *padding, const path *taken,
                            string_vec *list, map *seen)
{
    add_once(owner, list, seen, "its mask holds only 0 and 1, and marks a real place");
    if (!sym_same(padding->labels.length, padding->labels.new_positions))
        add_once(owner, list, seen, "its cache is empty");
    if (padding->needs_prefix)
        add_once(owner, list, seen, "its padding comes last");
    for (int i = 0; i < padding->picks.count; i++) {
        const char *where = padding->picks.items[i].node->where;
        add_once(owner, list, seen,
                 arena_format(scratch(), "the place that %s reads is %s", where ? where : "a node",
                              padding->picks.items[i].is_last ? "its last real one" : "real"));
    }
    for (int i = 0; i < padding->wrapping_selects.count; i++) {
        const char *where = padding->wrapping_selects.items[i]->where;
        add_once(owner, list, seen,
                 arena_format(scratch(), "no index that %s reads at a real place is negative",
                              where ? where : "a node"));
    }
    /* Each path is proven alone, and another may give another answer. */
    for (int i = 0; i < taken->predicates.count; i++) {
        const guard *predicate = &taken->predicates.items[i];
        if (tests_length(predicate, &padding->labels))
            add_once(owner, list, seen,
                     arena_format(scratch(), "its padding does not decide the branch at %s",
                                  predicate->where ? predicate->where : "a node"));
    }
    int bounded = padding->bounded_inputs.count;
    if (bounded > 0)
        add_once(owner, list, seen,
                 arena_format(scratch(), "no element of %s%s is further from 0 than %g",
                              taken->input_names[padding->bounded_inputs.items[0]],
                              bounded > 1 ? " or of the scores' other float inputs" : "",
                              padding->input_bound));
}

static const dg_padding_info *describe_padding(arena *owner, const proof *proven, const char *mask,
                                               const codegen_memory *memories)
{
    dg_padding_info info = {.is_skipped = true};
    string_vec assumptions = {0};
    map seen = {0};
    for (int id = 0; id < proven->paths.count; id++) {
        const path *taken = proven->paths.items[id];
        padding_proof declared;
        const padding_proof *padding = &declared;
        if (mask)
            declared =
                batch_prove_padding(taken->graph, padding_find_input(proven->signature, mask));
        else
            padding = batch_find_padding(taken->graph, false);
        if (!padding)
            padding = batch_find_padding(taken->graph, true);
        if (!padding)
            return NULL;
        info.input = arena_strdup(owner, taken->input_names[padding->labels.mask]);
        info.padding_value = padding->padding;
        info.needs_declaring |= padding->as_if_declared;
        info.is_skipped &= memories[id].skips_padding;
        add_assumptions(owner, padding, taken, &assumptions, &seen);
    }
    info.assumption_count = assumptions.count;
    info.assumptions = assumptions.items;
    return ARENA_COPY(owner, dg_padding_info, &info, 1);
}

void batches_describe(arena *owner, const proof *proven, const char *mask,
                      const codegen_memory *memories, dg_proof *out)
{
    out->rows = describe_rows(owner, proven, memories);
    out->padding = describe_padding(owner, proven, mask, memories);
}
