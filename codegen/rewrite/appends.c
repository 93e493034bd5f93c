/* Finds the outputs that are an input with something appended or written in, as a decoder's KV
 * caches are. Only the changed part is then computed, directly into memory that a session can
 * keep. */
#include "base/error.h"
#include "base/limits.h"
#include "codegen/rewrite/rewrite.h"
#include "ir/axes.h"

/* An input and the output that extends it, in the old graph. */
typedef struct candidate {
    const ir_node *input;
    const ir_node *result;
    int output;
    int axis;

    /* Optional nodes between the input and a scatter: a select that keeps the input below `limit`,
     * and then a pad at the end. */
    const ir_node *select;
    const ir_node *limit;
    const ir_node *pad;

    ir_node *memory;  /* The IR_APPEND in the new graph, once it has been made. */
    ir_node *written; /* That memory after the writes so far. */
} candidate;

typedef struct rewriter {
    ir_graph *graph;
    ir_node **nodes; /* The three arrays are by the old node's id. */
    int *uses;
    candidate **candidates; /* Of an input, or of a result. */
    map extremes;
    map upper_bounds;
} rewriter;

static const ir_node *beneath_view(const ir_node *node)
{
    return node->op == IR_VIEW ? node->operands[0] : node;
}

/* The source axis that this axis of the view covers entirely and in order; or -1. */
static int source_axis(const ir_node *view, int axis)
{
    if (view->op != IR_VIEW)
        return axis;
    int from = view->view->axes[axis];
    for (int other = 0; other < view->shape.rank; other++)
        if (other != axis && view->view->axes[other] == from)
            return -1;
    return from >= 0 && sym_is(view->view->steps[axis], 1) && sym_is(view->view->starts[from], 0)
               ? from
               : -1;
}

/* If the condition is `position along the axis < limit`, the limit. Otherwise NULL. */
static const ir_node *find_limit(const ir_node *condition, int axis)
{
    axis = source_axis(condition, axis);
    condition = beneath_view(condition);
    if (axis < 0 || condition->op != IR_LT || source_axis(condition->operands[0], axis) != 0 ||
        beneath_view(condition->operands[0])->op != IR_IOTA)
        return NULL;
    return condition->operands[1];
}

static bool pads_only_end(const ir_node *pad, int axis)
{
    for (int other_axis = 0; other_axis < pad->shape.rank; other_axis++)
        if (!sym_is(pad->pad_before[other_axis], 0) ||
            (other_axis != axis &&
             !sym_same(pad->shape.sizes[other_axis], pad->operands[0]->shape.sizes[other_axis])))
            return false;
    return true;
}

/* The node that the scatter updates, or NULL. The scatter must write whole slices, and be the only
 * user of what it overwrites. */
static const ir_node *beneath_scatter(const rewriter *out, candidate *pair)
{
    const ir_node *scatter = pair->result;
    const ir_node *base = scatter->operands[0];
    if (scatter->combine != IR_SELECT || scatter->axis == scatter->shape.rank - 1 ||
        !node_is_broadcast_along(scatter->operands[1], scatter->axis + 1, scatter->shape.rank))
        return NULL;
    if (base->op == IR_PAD && out->uses[base->id] == 1 && pads_only_end(base, pair->axis)) {
        pair->pad = base;
        base = base->operands[0];
    }
    if (base->op == IR_SELECT && out->uses[base->id] == 1) {
        pair->select = base;
        pair->limit = find_limit(base->operands[0], pair->axis);
        base = pair->limit ? base->operands[1] : base;
    }
    return out->uses[base->id] == 1 ? base : NULL;
}

/* The concat's first operand if the concat can append to it in place, or NULL. */
static const ir_node *beneath_concat(const rewriter *out, const candidate *pair)
{
    const ir_node *first = pair->result->operands[0];
    bool has_data_dependent_size = false;
    for (int axis = 0; axis < first->shape.rank; axis++)
        has_data_dependent_size =
            has_data_dependent_size || sym_newest_unbacked(pair->result->shape.sizes[axis]);
    /* An earlier reader would need the memory before its size is known. */
    if (has_data_dependent_size && out->uses[first->id] > 1)
        return NULL;
    return sym_is_const(first->shape.sizes[pair->axis]) ? NULL : first;
}

/* Only floats qualify: guards may read an integer input's elements, which must stay contiguous. */
static bool find_candidate(rewriter *out, const ir_node *result, int output)
{
    candidate pair = {result, result, output, .axis = result->op == IR_INPUT ? 0 : result->axis};
    if (result->op == IR_SCATTER)
        pair.input = beneath_scatter(out, &pair);
    if (result->op == IR_CONCAT)
        pair.input = beneath_concat(out, &pair);
    if (!pair.input || pair.input->op != IR_INPUT || !dtype_is_float(result->dtype) ||
        result->shape.rank == 0 || shape_is_empty(&result->shape) ||
        out->candidates[pair.input->id])
        return false;
    out->candidates[pair.input->id] = out->candidates[result->id] =
        ARENA_COPY(scratch(), candidate, &pair, 1);
    return true;
}

/* -1 if the length has none. */
static int64_t upper_bound(rewriter *out, sym length)
{
    void **known = map_at(scratch(), &out->upper_bounds, &length, sizeof length);
    if (!*known)
        *known = ARENA_COPY(scratch(), int64_t, (int64_t[]){sym_upper_bound(length)}, 1);
    return *(const int64_t *)*known == INT64_MAX ? -1 : *(const int64_t *)*known;
}

static ir_node *leading_slice(ir_node *memory, const dg_shape *sizes)
{
    ir_view_map mapping = ir_identity_map(sizes->rank);
    return ir_view(memory, sizes, &mapping);
}

/* Adds the IR_APPEND, in which the positions from `first` to `end` may be written. From here on,
 * the input is read from that memory. */
static void open_memory(rewriter *out, candidate *pair, sym first, sym end)
{
    const dg_shape *sizes = &pair->result->shape;
    ir_append append = {
        {RT_GROWS, pair->input->input, pair->output, .axis = pair->axis}, *sizes, first, end};
    sym length = sizes->sizes[pair->axis];
    if (sym_same(length, pair->input->shape.sizes[pair->axis]))
        append.attributes.kind = pair->result == pair->input ? RT_UNCHANGED : RT_OVERWRITES;
    append.attributes.max_length =
        append.attributes.kind == RT_GROWS ? upper_bound(out, length) : -1;
    ir_node draft = {.op = IR_APPEND,
                     .dtype = pair->result->dtype,
                     .shape = *sizes,
                     .operand_count = 1,
                     .axis = pair->axis};
    for (int axis = 0; axis < sizes->rank; axis++) {
        sym size = sym_simplify(sizes->sizes[axis]);
        append.attributes.fixed_sizes[axis] = sym_is_const(size) ? size.value : -1;
    }
    draft.shape.sizes[pair->axis] = sym_new_unbacked(out->graph->env, (sym_range){0, LIMIT_BYTES});
    draft.append = ARENA_COPY(out->graph->arena, ir_append, &append, 1);
    pair->written = pair->memory = ir_copy(out->graph, &draft, &out->nodes[pair->input->id]);
    out->nodes[pair->input->id] = leading_slice(pair->memory, &pair->input->shape);
}

static void open_for_concat(rewriter *out, candidate *pair)
{
    if (!pair->memory)
        open_memory(out, pair, pair->input->shape.sizes[pair->axis],
                    pair->result->shape.sizes[pair->axis]);
}

static void overwrite(candidate *pair, ir_node *values, sym start)
{
    ir_node draft = {.op = IR_OVERWRITE,
                     .dtype = values->dtype,
                     .shape = pair->memory->shape,
                     .operand_count = 2,
                     .axis = pair->axis};
    draft.start = start;
    pair->written = ir_copy(values->graph, &draft, (ir_node *[]){pair->written, values});
}

/* The minimum or maximum of some integers, bound once for all the layers that share them. */
static sym extreme_of(rewriter *out, const ir_node *old, ir_op combine)
{
    ir_node *values = out->nodes[beneath_view(old)->id];
    ir_node *extreme = ir_reduce(combine, values, (1U << values->shape.rank) - 1);
    int64_t key[] = {extreme->id};
    void **known = map_at(scratch(), &out->extremes, key, sizeof key);
    if (!*known) {
        *known = ARENA_COPY(scratch(), sym,
                            (sym[]){ir_bind(extreme, (sym_range){INT64_MIN, INT64_MAX})}, 1);
        out->graph->nodes.items[out->graph->nodes.count - 1]->bind.is_hidden = true;
    }
    return *(const sym *)*known;
}

static void write_scatter(rewriter *out, candidate *pair)
{
    const ir_node *positions = pair->result->operands[1];
    sym past = pair->input->shape.sizes[pair->axis];
    sym end = pair->result->shape.sizes[pair->axis];
    sym kept = past;
    if (pair->limit)
        kept = sym_min(sym_max(extreme_of(out, pair->limit, IR_MIN), sym_const(0)), past);
    sym first = sym_min(sym_max(extreme_of(out, positions, IR_MIN), sym_const(0)), kept);
    if (!pair->select && !pair->pad)
        end = sym_offset(sym_max(sym_min(extreme_of(out, positions, IR_MAX), sym_offset(end, -1)),
                                 sym_const(-1)),
                         1);
    open_memory(out, pair, first, end);
    if (pair->select)
        out->nodes[pair->select->id] = ir_copy_over(out->graph, pair->select, out->nodes);
    if (pair->pad)
        out->nodes[pair->pad->id] = ir_copy_over(out->graph, pair->pad, out->nodes);
    if (pair->select || pair->pad)
        overwrite(pair,
                  ir_slice(out->nodes[pair->result->operands[0]->id], pair->axis, kept,
                           sym_sub(end, kept), sym_const(1)),
                  kept);
    pair->written = ir_scatter(pair->written, out->nodes[positions->id],
                               out->nodes[pair->result->operands[2]->id], pair->axis, IR_SELECT);
}

static void write_concat(rewriter *out, candidate *pair)
{
    open_for_concat(out, pair);
    sym start = pair->input->shape.sizes[pair->axis];
    for (int i = 1; i < pair->result->operand_count; i++) {
        ir_node *part = out->nodes[pair->result->operands[i]->id];
        overwrite(pair, part, start);
        start = sym_add(start, part->shape.sizes[pair->axis]);
    }
}

static ir_node *rewritten(rewriter *out, const ir_node *old)
{
    for (int i = 0; i < old->operand_count; i++) {
        candidate *pair = out->candidates[old->operands[i]->id];
        if (pair && pair->result->op != IR_SCATTER)
            open_for_concat(out, pair);
    }
    candidate *pair = out->candidates[old->id];
    if (!pair || old->op == IR_INPUT)
        return ir_copy_over(out->graph, old, out->nodes);
    (old->op == IR_SCATTER ? write_scatter : write_concat)(out, pair);
    return leading_slice(pair->written, &old->shape);
}

static int *count_uses(const ir_graph *graph)
{
    int *uses = ARENA_ARRAY(scratch(), int, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++)
        for (int i = 0; i < graph->nodes.items[id]->operand_count; i++)
            uses[graph->nodes.items[id]->operands[i]->id]++;
    for (int i = 0; i < graph->outputs.count; i++)
        uses[graph->outputs.items[i]->id]++;
    return uses;
}

const ir_graph *rewrite_appends(const ir_graph *graph)
{
    int count = graph->nodes.count;
    rewriter out = {ir_graph_like(scratch(), graph), ARENA_ARRAY(scratch(), ir_node *, count),
                    count_uses(graph), .candidates = ARENA_ARRAY(scratch(), candidate *, count)};
    bool has_any = false;
    /* Only one output can keep an input's memory. Prefer one that changes it, and then the later
     * one. */
    for (int is_input = 0; is_input <= 1; is_input++)
        for (int i = graph->outputs.count - 1; i >= 0; i--)
            if ((graph->outputs.items[i]->op == IR_INPUT) == is_input)
                has_any |= find_candidate(&out, graph->outputs.items[i], i);
    if (!has_any)
        return graph;
    CATCH(frame)
        raise_again();
    for (int id = 0; id < count; id++) {
        frame.where = graph->nodes.items[id]->where;
        out.nodes[id] = rewritten(&out, graph->nodes.items[id]);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const ir_node *old = graph->outputs.items[i];
        candidate *pair = out.candidates[old->id];
        bool is_kept = pair && pair->output == i;
        frame.where = old->where;
        if (is_kept)
            open_for_concat(&out, pair);
        VEC_PUSH(out.graph->arena, &out.graph->outputs,
                 is_kept ? pair->written : out.nodes[old->id]);
    }
    trim_to_wanted_positions(out.graph);
    ir_graph_prune(out.graph);
    return out.graph;
}
