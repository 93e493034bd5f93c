/* Proves that padding cannot reach an output. Real positions are unaffected if, in each node that
 * reads along the positions, the padded terms leave the result unchanged. */
#include <math.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include "ir/axes.h"
#include "ir/batch/batch.h"
#include "ir/batch/length.h"
#include "ir/batch/values.h"
#include "ir/facts/facts.h"

#define MAX_MASK_TRIALS 8
#define MAX_MASK_STEPS 6

/* Settings for bounding attention's scores. Each is tried if those before it fail. */
typedef struct effort {
    double input_bound;
    bool uses_norms;
} effort;

static const effort efforts[] = {{INFINITY, false}, {0x1p13, false}, {0x1p6, false}, {0x1p3, true}};

typedef struct prover {
    padding_proof *proof;
    masked_values values;
    batch_fault *leaks; /* This and the next two arrays are indexed by node id. */
    /* The node is computed only from the mask and inputs without positions, and is shared or
     * auxiliary, so it holds no data from padded tokens. */
    bool *is_mask_derived;
    bool *ignores_padding; /* The node spans positions, and no padded one affects a real one. */
    map repeats;
    bool term_is_masked; /* The mask was applied to the current node's leaking term. */
} prover;

static const node_labels *labels_of(const prover *p, const ir_node *node)
{
    return labels_at(&p->proof->labels, node);
}

/* A bit for each of the operand's position axes on which the node has that effect. */
static unsigned positions_with_effect(const ir_node *node, int operand, const label_set *set,
                                      subaxis_effect effect)
{
    unsigned bits = 0;
    subaxis unused;
    for (int i = 0; i < set->position_count; i++)
        bits |= (unsigned)(subaxis_forward(node, operand, set->positions[i], &unused) == effect)
                << i;
    return bits;
}

/* Whether some real position is at least as extreme as any padded one in this maximum or minimum.
 * `combined` has a bit for each reduced position axis. */
static bool is_dominated_by_real_position(prover *p, const ir_node *node, const label_set *set,
                                          unsigned combined, number_range padded)
{
    if (node->op != IR_REDUCE || combined == 3)
        return false;
    int along = combined == 2;
    position_query others = {.count = set->position_count - 1,
                             .positions = {set->positions[!along]}};
    double reached = masked_extreme(&p->values, node, &others, set->positions[along]);
    return node->combine == IR_MAX ? padded.max <= reached : padded.min >= reached;
}

/* Whether the mask is applied at most `steps` ops before the node, with no matmul between. */
static bool has_mask_before(const prover *p, const ir_node *node, int steps)
{
    const node_labels *labels_here = labels_of(p, node);
    if (labels_here->is_shared || p->is_mask_derived[node->id])
        return !labels_here->is_shared;
    for (int i = 0; steps > 0 && node->op != IR_MATMUL && i < node->operand_count; i++)
        if (has_mask_before(p, node->operands[i], steps - 1))
            return true;
    return false;
}

/* Whether each term at a padded position leaves a reduction, a scan or a matmul's sum unchanged.
 * The positions that stay in the result are real. */
static bool ignores_padding(prover *p, const ir_node *node, int operand, const label_set *set,
                            unsigned combined)
{
    ir_op combine = node->op == IR_MATMUL ? IR_ADD : node->combine;
    number_range all = range_of_dtype(node->dtype);
    double identity = combine == IR_MAX ? all.min : (combine == IR_MIN ? all.max : 0);
    for (unsigned padded = combined; padded; padded = (padded - 1) & combined) {
        position_query at = position_query_of(set, padded);
        number_range term = masked_range(&p->values, node->operands[operand], &at);
        if (!range_is(term, combine == IR_MUL ? 1 : identity) &&
            !((combine == IR_MAX || combine == IR_MIN) &&
              is_dominated_by_real_position(p, node, set, combined, term))) {
            p->term_is_masked |= has_mask_before(p, node->operands[operand], MAX_MASK_STEPS);
            return false;
        }
    }
    return true;
}

static bool either_factor_is_zero(prover *p, const ir_node *matmul)
{
    for (int i = 0; i < 2; i++) {
        const label_set *set = &labels_of(p, matmul->operands[i])->set;
        const label_set *other = &labels_of(p, matmul->operands[1 - i])->set;
        unsigned combined = positions_with_effect(matmul, i, set, SUBAXIS_COMBINED);
        unsigned other_combined = positions_with_effect(matmul, 1 - i, other, SUBAXIS_COMBINED);
        label_set covered = *set;
        bool covers = combined != 0;
        for (int k = 0; k < other->position_count; k++)
            if (other_combined >> k & 1)
                covers &= label_set_add_positions(
                    &covered, subaxis_in_other_factor(matmul, 1 - i, other->positions[k]));
        if (covers && covered.position_count == set->position_count &&
            ignores_padding(p, matmul, i, set, combined))
            return true;
    }
    return false;
}

static const char *explain_extreme(prover *p, const ir_node *node, const label_set *set,
                                   unsigned combined)
{
    if (labels_of(p, node)->mixes_rows)
        return "takes one range over the whole batch, padding included. If that is for dynamic "
               "quantisation, the option `row_scales` (--row-scales) gives each token its own";
    if (node->combine == IR_MIN || !p->term_is_masked)
        return node->combine == IR_MIN ? "takes a minimum over the padding too"
                                       : "takes a maximum or a softmax over the padding too";
    position_query padded = position_query_of(set, combined);
    position_query real = position_query_of(set, 0);
    return arena_format(scratch(),
                        "takes a maximum or a softmax in which the mask may not hide the padding: "
                        "by the weights, a padded place may have %.3g and a real one %.3g",
                        masked_range(&p->values, node->operands[0], &padded).max,
                        masked_range(&p->values, node->operands[0], &real).min);
}

static dg_shape without_repeats(prover *p, const ir_node *index)
{
    dg_shape sizes = index->shape;
    for (int axis = 0; axis < sizes.rank; axis++)
        if (subaxis_repeats(&p->repeats, index, subaxis_whole(&sizes, axis)))
            sizes.sizes[axis] = sym_min(sizes.sizes[axis], sym_const(1));
    return sizes;
}

/* Whether an index has an element for each position, as that of a roll has. */
static bool index_spans_length(const prover *p, const ir_node *index, const dg_shape *sizes)
{
    const batch_labels *labels = &p->proof->labels;
    const sym_symbol *length = sym_as_symbol(labels->new_positions);
    const label_set *set = &labels_of(p, index)->set;
    for (int axis = 0; axis < sizes->rank; axis++) {
        sym size = sym_simplify(sizes->sizes[axis]);
        bool is_rows = set->has_rows && set->rows.axis == axis;
        if (!is_rows && sym_range_of(size).max > 1 &&
            (length ? sym_uses(size, length) : sym_same(size, labels->length)))
            return true;
    }
    return false;
}

static const char *check_pick(prover *p, const ir_node *node, subaxis from)
{
    picked_position pick = {.node = node, .from = from};
    if (node->op == IR_GATHER) {
        const node_labels *index = labels_of(p, node->operands[1]);
        if (index->set.position_count > 0 || !(index->is_shared || index->is_auxiliary))
            return "reads places that the data chooses, which may be padding";
        pick.index_sizes = without_repeats(p, node->operands[1]);
        if (index_spans_length(p, node->operands[1], &pick.index_sizes))
            return "reads other places than its own, which may be padding";
    }
    VEC_PUSH(scratch(), &p->proof->picks, pick);
    return NULL;
}

/* Why the node lets padding through, or NULL. */
static const char *check_span(prover *p, const ir_node *node)
{
    /* Integer positions may be computed from the mask in any way. A float result could depend on
     * the padded length, so float sums are still checked. */
    bool is_from_mask = p->is_mask_derived[node->id];
    if (labels_of(p, node)->mixes_positions) {
        if (node->op == IR_CALL || node->op == IR_REGION)
            return "is a custom op, a loop or a branch, which may read any place";
        return is_from_mask ? NULL : "reads other places than its own, which may be padding";
    }
    if (node->op == IR_MATMUL)
        return either_factor_is_zero(p, node) ? NULL : "sums products over the padding too";
    const label_set *set = &labels_of(p, node->operands[0])->set;
    unsigned picked = positions_with_effect(node, 0, set, SUBAXIS_PICKED);
    for (int i = 0; i < set->position_count && !is_from_mask; i++) {
        const char *why = picked >> i & 1 ? check_pick(p, node, set->positions[i]) : NULL;
        if (why)
            return why;
    }
    unsigned scanned = positions_with_effect(node, 0, set, SUBAXIS_SCANNED);
    if (scanned && !is_from_mask && !ignores_padding(p, node, 0, set, scanned))
        p->proof->needs_prefix = true;
    unsigned combined = positions_with_effect(node, 0, set, SUBAXIS_COMBINED);
    bool is_extreme = node->combine == IR_MAX || node->combine == IR_MIN;
    if (!combined || (is_from_mask && (is_extreme || !dtype_is_float(node->dtype))) ||
        ignores_padding(p, node, 0, set, combined))
        return NULL;
    return is_extreme ? explain_extreme(p, node, set, combined) : "reduces over the padding too";
}

/* Whether the node is a minimum over a select that gives padded positions a value that no real one
 * exceeds. An argmax of the mask is one. */
static bool fills_with_upper_bound(prover *p, const ir_node *node, const label_set *set)
{
    const ir_node *select = node->operands[0];
    if (node->combine != IR_MIN || select->op != IR_SELECT || node->dtype != DG_INT64 ||
        set->position_count != 1 || !sym_same(set->positions[0].extent, p->proof->labels.length))
        return false;
    position_query real = position_query_of(set, 0);
    position_query padded = position_query_of(set, 1);
    return range_is(masked_range(&p->values, select->operands[0], &real), 1) &&
           range_is(masked_range(&p->values, select->operands[0], &padded), 0) &&
           sym_prove(
               sym_le(ir_bounds(select->operands[1]).max, ir_bounds(select->operands[2]).min));
}

/* For a node that passed check_span. That lets mask-derived nodes read padded positions, so they
 * are tested again here. */
static bool reads_only_real_positions(prover *p, const ir_node *node)
{
    if (node->op == IR_MATMUL || !p->is_mask_derived[node->id])
        return true;
    if (node->op != IR_REDUCE || labels_of(p, node)->mixes_positions)
        return false;
    const label_set *set = &labels_of(p, node->operands[0])->set;
    return ignores_padding(p, node, 0, set,
                           positions_with_effect(node, 0, set, SUBAXIS_COMBINED)) ||
           fills_with_upper_bound(p, node, set);
}

static void check_node(prover *p, const ir_node *node)
{
    const node_labels *labels_here = labels_of(p, node);
    batch_fault *leak = &p->leaks[node->id];
    bool is_mask_derived = node->op != IR_INPUT || labels_here->set.position_count == 0 ||
                           node->input == p->proof->labels.mask;
    for (int i = 0; i < node->operand_count; i++) {
        const ir_node *operand = node->operands[i];
        is_mask_derived &= p->is_mask_derived[operand->id];
        if (p->leaks[operand->id].node &&
            (!leak->node || p->leaks[operand->id].node->id < leak->node->id))
            *leak = p->leaks[operand->id];
    }
    p->is_mask_derived[node->id] =
        is_mask_derived && (labels_here->is_shared || labels_here->is_auxiliary);
    if (leak->node)
        return;
    p->term_is_masked = false;
    const char *why = labels_here->spans_positions ? check_span(p, node) : NULL;
    if (why)
        *leak = (batch_fault){node, why, .may_be_bounded = p->term_is_masked};
    else if (labels_here->spans_positions)
        p->ignores_padding[node->id] = reads_only_real_positions(p, node);
}

static batch_fault check_output(prover *p, const ir_node *output)
{
    const node_labels *labels_here = labels_of(p, output);
    if (p->leaks[output->id].node || labels_here->is_auxiliary || p->proof->as_if_declared)
        return p->leaks[output->id];
    for (unsigned padded = 1; padded < 1U << labels_here->set.position_count; padded++) {
        position_query at = position_query_of(&labels_here->set, padded);
        if (!range_is(masked_range(&p->values, output, &at), 0))
            return (batch_fault){output,
                                 .why = "is an output, and has values at the padded places"};
    }
    return (batch_fault){0};
}

static padding_proof prove_with_effort(const padding_proof *claim, effort tried)
{
    const ir_graph *graph = claim->labels.graph;
    padding_proof proof = *claim;
    proof.input_bound = tried.input_bound;
    prover p = {&proof,
                {&claim->labels, claim->padding, tried.input_bound, tried.uses_norms,
                 .was_bounded = ARENA_ARRAY(scratch(), bool, graph->inputs.count)},
                ARENA_ARRAY(scratch(), batch_fault, graph->nodes.count),
                .is_mask_derived = ARENA_ARRAY(scratch(), bool, graph->nodes.count),
                .ignores_padding = ARENA_ARRAY(scratch(), bool, graph->nodes.count)};
    for (int id = 0; id < graph->nodes.count && !proof.leak.node; id++) {
        check_node(&p, graph->nodes.items[id]);
        if (graph->nodes.items[id]->op == IR_BIND)
            proof.leak = p.leaks[id];
    }
    for (int i = 0; i < graph->outputs.count && !proof.leak.node; i++)
        proof.leak = check_output(&p, graph->outputs.items[i]);
    if (!proof.leak.node)
        proof.leak = (batch_fault){length_find_leak(&proof, &p.values, p.ignores_padding),
                                   .why = "depends on the padded length"};
    proof.needs_prefix |= p.values.needs_prefix;
    for (int i = 0; i < graph->inputs.count; i++)
        if (p.values.was_bounded[i])
            VEC_PUSH(scratch(), &proof.bounded_inputs, i);
    return proof;
}

static padding_proof prove_claim(const padding_proof *claim)
{
    padding_proof proof = prove_with_effort(claim, efforts[0]);
    for (int i = 1; i < COUNT_OF(efforts) && proof.leak.node && proof.leak.may_be_bounded; i++)
        if (proof.bounded_inputs.count > 0 || efforts[i].uses_norms)
            proof = prove_with_effort(claim, efforts[i]);
    if (isinf(proof.input_bound))
        proof.bounded_inputs.count = 0;
    return proof;
}

padding_proof batch_prove_padding(const ir_graph *graph, int mask)
{
    return prove_claim(&(padding_proof){labels_of_mask(graph, mask), .padding = 0});
}

/* A quick test of whether the proof could hold and would save work. It avoids reading the weights
 * of most graphs. */
static bool is_promising(const batch_labels *labels)
{
    const ir_graph *graph = labels->graph;
    bool has_work = false;
    bool *reads_mask = ARENA_ARRAY(scratch(), bool, graph->nodes.count);
    reads_mask[graph->inputs.items[labels->mask]->id] = true;
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->operand_count; i++)
            reads_mask[id] |=
                reads_mask[node->operands[i]->id] && !(node->op == IR_GATHER && i == 1);
        has_work |= node->op == IR_MATMUL && labels->nodes[id].set.position_count > 0;
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const ir_node *output = graph->outputs.items[i];
        const node_labels *labels_here = labels_at(labels, output);
        if (!labels_here->is_auxiliary && !labels_here->is_shared && !reads_mask[output->id])
            return false;
    }
    return has_work && labels_have_tokens(labels);
}

const padding_proof *batch_find_padding(const ir_graph *graph, bool as_if_declared)
{
    /* Try integer and bool inputs first, since a float input may be a weight. */
    int trials = 0;
    for (int iteration = 0; iteration < 2 * graph->inputs.count && trials < MAX_MASK_TRIALS;
         iteration++) {
        const ir_node *input = graph->inputs.items[iteration % graph->inputs.count];
        if (input->shape.rank != 2 ||
            dtype_is_float(input->dtype) != (iteration >= graph->inputs.count) ||
            sym_range_of(sym_simplify(input->shape.sizes[1])).max < 2)
            continue;
        trials++;
        batch_labels labels = labels_of_mask(graph, input->input);
        for (int padding = 0; padding <= !as_if_declared && is_promising(&labels); padding++) {
            padding_proof proof = prove_claim(
                &(padding_proof){labels, .padding = padding, .as_if_declared = as_if_declared});
            if (!proof.leak.node)
                return ARENA_COPY(scratch(), padding_proof, &proof, 1);
        }
    }
    return NULL;
}
