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
    int input = padding_find_input(proven->signature, mask);
    for (int id = 0; id < proven->paths.count; id++) {
        padding_proof found = batch_prove_padding(proven->paths.items[id]->graph, input);
        expect_tokens(&found.labels, proven->paths.items[id], mask);
        batch_fault leak = found.leak;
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
        batch_fault mixer = batch_prove_rows(&labels);
        rows =
            (dg_rows_info){arena_strdup(owner, count->name), !mixer.node,
                           rows.run_in_groups || memories[id].runs_in_groups,
                           mixer.node ? arena_strdup(owner, mixer.node->where) : NULL, mixer.why};
    }
    return rows.dim ? ARENA_COPY(owner, dg_rows_info, &rows, 1) : NULL;
}

static void add_once(arena *owner, string_vec *list, map *seen, const char *sentence)
{
    if (map_add_string(scratch(), seen, sentence))
        VEC_PUSH(owner, list, arena_strdup(owner, sentence));
}

/* A path's guards have symbols of their own, with the same names as its graph's. */
static bool tests_length(const guard *predicate, const batch_labels *labels)
{
    sym_symbol_vec used = {0};
    sym_collect(scratch(), predicate->condition, &used);
    for (int i = 0; predicate->kind == SYM_GUARD && i < used.count; i++) {
        const sym_symbol *own = sym_find_symbol(labels->graph->env, used.items[i]->name);
        if (own && sym_uses(labels->new_positions, own))
            return true;
    }
    return false;
}

static void list_assumptions(arena *owner, const padding_proof *found, const path *taken,
                             string_vec *list, map *seen)
{
    add_once(owner, list, seen, "its mask holds only 0 and 1, and marks a real place");
    if (!sym_same(found->labels.length, found->labels.new_positions))
        add_once(owner, list, seen, "its cache is empty");
    if (found->needs_prefix)
        add_once(owner, list, seen, "its padding comes last");
    for (int i = 0; i < found->picks.count; i++) {
        const char *where = found->picks.items[i].node->where;
        add_once(owner, list, seen,
                 arena_format(scratch(), "the place that %s reads is %s", where ? where : "a node",
                              found->picks.items[i].is_last ? "its last real one" : "real"));
    }
    for (int i = 0; i < found->forward_indices.count; i++) {
        const char *where = found->forward_indices.items[i]->where;
        add_once(owner, list, seen,
                 arena_format(scratch(), "no index that %s reads at a real place is negative",
                              where ? where : "a node"));
    }
    /* Each path is proven alone, and another may give another answer. */
    for (int i = 0; i < taken->predicates.count; i++) {
        const guard *predicate = &taken->predicates.items[i];
        if (tests_length(predicate, &found->labels))
            add_once(owner, list, seen,
                     arena_format(scratch(), "its padding does not decide the branch at %s",
                                  predicate->where ? predicate->where : "a node"));
    }
    int bounded = found->bounded_inputs.count;
    if (bounded > 0)
        add_once(owner, list, seen,
                 arena_format(scratch(), "no element of %s%s is further from 0 than %g",
                              taken->input_names[found->bounded_inputs.items[0]],
                              bounded > 1 ? " or of the scores' other float inputs" : "",
                              found->input_bound));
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
        const padding_proof *found = &declared;
        if (mask)
            declared =
                batch_prove_padding(taken->graph, padding_find_input(proven->signature, mask));
        else
            found = batch_find_padding(taken->graph, false);
        if (!found)
            found = batch_find_padding(taken->graph, true);
        if (!found)
            return NULL;
        info.input = arena_strdup(owner, taken->input_names[found->labels.mask]);
        info.padding_value = found->padding;
        info.needs_declaring |= found->as_if_declared;
        info.is_skipped &= memories[id].skips_padding;
        list_assumptions(owner, found, taken, &assumptions, &seen);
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
