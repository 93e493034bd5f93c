/* Copies each node to its level, and finds its operands at theirs. */
#include "base/cancel.h"
#include "base/error.h"
#include "codegen/rewrite/row_groups/packer.h"

/* Limits the recursion of value_at. */
#define MAX_DEPTH 256

/* Masks are copied for each layer. Many more copies mean that real work is being repeated. */
#define MAX_COPIES_PER_NODE 16

typedef struct packer {
    const row_packing *plan;
    const batch_labels *labels;
    ir_node **whole; /* In the outermost graph, by the old node's id. */
    row_loop groups;
    sym row_symbols[RT_GROUP_SYMBOLS];
    map in_groups;
    int depth;
    int64_t copies_left;
} packer;

/* The old node's value at that level, cut along the subaxes of `set`. */
static ir_node *value_at(packer *out, level at, const ir_node *old, const label_set *set);

static _Noreturn void give_up(void)
{
    raise_error(DG_ERROR_LIMIT, "the graph cannot be split into rows");
}

static level group_level(packer *out, level_kind kind)
{
    return (level){out->labels, kind, &out->groups, &out->in_groups};
}

static const label_set *label_set_of(const packer *out, const ir_node *old)
{
    return &labels_at(out->labels, old)->set;
}

static ir_node *captured_whole(packer *out, level at, const ir_node *old)
{
    ir_node *value = row_loop_capture(&out->groups, out->whole[old->id]);
    return at.kind == LEVEL_ROW ? row_loop_capture(at.loop, value) : value;
}

/* Computes the node in a loop over single batch rows. At LEVEL_GROUP the result is padded again. */
static ir_node *compute_row_by_row(packer *out, level at, const ir_node *old, const label_set *set)
{
    row_loop loop = row_loop_begin(out->groups.body, out->row_symbols,
                                   captured_whole(out, at, out->plan->needed));
    level row = {out->labels, LEVEL_ROW, &loop, &(map){0}};
    split_shape split = level_split(row, old, set);
    ir_node *factored = ir_reshape(value_at(out, row, old, set), &split.sizes);
    const sym *group = out->groups.symbols;
    int axis = set->has_rows ? split.axes[0] : -1;
    sym length = level_rows(at);
    if (at.kind == LEVEL_PACKED) {
        axis = split.axes[set->has_rows];
        length = group[RT_GROUP_POSITIONS];
    } else {
        factored = with_all_positions(row, factored, &split, set);
    }
    VEC_PUSH(loop.body->arena, &loop.body->outputs, with_axis_first(factored, axis));
    sym integers[RT_ROWS_INTEGERS] = {group[RT_GROUP_FIRST_ROW], group[RT_GROUP_ROWS], sym_const(0),
                                      out->labels->new_positions};
    loop.body->loop_rows = group[RT_GROUP_ROWS];
    return with_axis_back(row_loop_end(&loop, integers, length, out->plan->is_for_gpu)[0], axis,
                          split);
}

/* Copies the node's op to that level. NULL if one of the subaxes cannot be followed to the
 * operands. */
static ir_node *compute_at_level(packer *out, level at, const ir_node *old, const label_set *set)
{
    label_set *sets = ARENA_ARRAY(scratch(), label_set, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        if (!row_groups_operand_set(out->labels, old, i, set, &sets[i]))
            return NULL;
    if (out->copies_left-- == 0)
        give_up();
    ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = value_at(out, at, old->operands[i], &sets[i]);
    const node_labels *labelled = labels_at(out->labels, old);
    if (old->op == IR_CHECK_INDEX && (labelled->is_shared || labelled->is_auxiliary))
        return operands[0]; /* The outermost level has checked it. */
    split_shape split = level_split(at, old, set);
    dg_shape sizes = subaxis_join(&split);
    CATCH(frame)
        raise_again();
    frame.where = old->where;
    if (labelled->spans_positions && (old->op == IR_VIEW || old->op == IR_GATHER))
        return picked_in_row(at, old, &sizes, operands);
    return subaxis_copy_resized(at.loop->body, old, &sizes, operands);
}

/* Weights must stay constants in the body, so that they are packed at compile time. */
static bool is_copied_whole(level at, const ir_node *old)
{
    if (old->op == IR_INPUT || old->op == IR_MATMUL || old->op == IR_CONVOLUTION)
        return false;
    if (old->operand_count == 0 || row_groups_is_cheap(old))
        return true;
    return shape_is_fixed(&old->shape) && at.kind != LEVEL_ROW;
}

static ir_node *shared_value(packer *out, level at, const ir_node *old, const label_set *set)
{
    bool mixes = labels_at(out->labels, old)->mixes_rows;
    if (!set->has_rows && set->position_count == 0)
        return is_copied_whole(at, old) && !mixes ? compute_at_level(out, at, old, set)
                                                  : captured_whole(out, at, old);
    /* What the model repeats for each row would grow with the batch if it were stored whole. */
    bool is_repeated = set->has_rows && old->operand_count > 0 && old->origin != IR_FROM_CONSTANTS;
    ir_node *value = (row_groups_is_cheap(old) || is_repeated) && !mixes
                         ? compute_at_level(out, at, old, set)
                         : NULL;
    return value ? value : part_of_whole(at, value_at(out, at, old, &(label_set){0}), old, set);
}

static ir_node *row_value(packer *out, level at, const ir_node *old, const label_set *set)
{
    level_kind kind = out->plan->levels[old->id];
    /* A mask costs less to compute in each row's body than to pack and unpack. */
    bool is_auxiliary = labels_at(out->labels, old)->is_auxiliary && row_groups_is_cheap(old);
    bool is_view = old->op == IR_VIEW || old->op == IR_RESHAPE;
    ir_node *value =
        kind == LEVEL_ROW || is_view || is_auxiliary ? compute_at_level(out, at, old, set) : NULL;
    if (value)
        return value;
    if (kind == LEVEL_ROW && set->position_count == label_set_of(out, old)->position_count)
        give_up();
    level from = kind == LEVEL_ROW ? at : group_level(out, kind);
    value = value_at(out, from, old, label_set_of(out, old));
    return part_of_row(at, from, kind == LEVEL_ROW ? value : row_loop_capture(at.loop, value), old,
                       set);
}

static ir_node *find_value(packer *out, level at, const ir_node *old, const label_set *set)
{
    level_kind kind = out->plan->levels[old->id];
    if (at.kind == LEVEL_PACKED && kind != LEVEL_PACKED &&
        !row_groups_is_uniform(out->labels, old, set))
        return compute_row_by_row(out, at, old, set);
    if (labels_at(out->labels, old)->is_shared)
        return shared_value(out, at, old, set);
    if (kind == LEVEL_BATCH)
        return part_of_whole(at, captured_whole(out, at, old), old, set);
    if (at.kind == LEVEL_ROW)
        return row_value(out, at, old, set);
    if (kind != at.kind)
        return compute_row_by_row(out, at, old, set);
    ir_node *value = compute_at_level(out, at, old, set);
    if (!value)
        give_up();
    return value;
}

static ir_node *value_at(packer *out, level at, const ir_node *old, const label_set *set)
{
    subaxis list[MAX_SUBAXES];
    int count = label_set_list(set, list);
    sym key[2 + 4 * MAX_SUBAXES] = {sym_const(old->id),
                                    sym_const(2 * (int64_t)at.kind + set->has_rows)};
    for (int i = 0; i < count; i++)
        subaxis_write_key(list[i], &key[2 + 4 * i]);
    void **known = map_at(scratch(), at.known, key, (size_t)(2 + 4 * count) * sizeof *key);
    if (!*known) {
        if (out->depth++ == MAX_DEPTH)
            give_up();
        *known = find_value(out, at, old, set);
        out->depth--;
    }
    return *known;
}

static bool stays_whole(const packer *out, const ir_node *old)
{
    const node_labels *labelled = labels_at(out->labels, old);
    return labelled->is_shared || labelled->is_auxiliary || old->op == IR_INPUT;
}

/* Copies every node to the outermost graph. Those that no level reads are pruned later. */
static void copy_whole_nodes(packer *out, ir_graph *top)
{
    const ir_node_vec *nodes = &out->labels->graph->nodes;
    CATCH(frame)
        raise_again();
    for (int id = 0; id < nodes->count; id++) {
        ir_node draft = *nodes->items[id];
        draft.is_optional |= !stays_whole(out, &draft); /* A group checks its own indices. */
        frame.where = draft.where;
        out->whole[id] = ir_copy_over(top, &draft, out->whole);
    }
}

/* Copies in graph order, so that the recursion never goes back further than one layer. */
static void fill_groups(packer *out)
{
    const ir_node_vec *nodes = &out->labels->graph->nodes;
    for (int id = 0; id < nodes->count; id++) {
        level_kind kind = out->plan->levels[id];
        const ir_node *old = nodes->items[id];
        cancel_point();
        if ((kind == LEVEL_GROUP || kind == LEVEL_PACKED) && !stays_whole(out, old))
            (void)value_at(out, group_level(out, kind), old, label_set_of(out, old));
    }
}

/* An output has all its positions, so only its rows are split out. */
static split_shape split_by_rows(packer *out, const ir_node *old)
{
    label_set rows = *label_set_of(out, old);
    rows.position_count = 0;
    return level_split(group_level(out, LEVEL_GROUP), old, &rows);
}

static void gather_outputs(packer *out, ir_graph *top, sym length)
{
    const ir_node_vec *outputs = &out->labels->graph->outputs;
    int count = outputs->count - (out->plan->needed != NULL);
    ir_graph *body = out->groups.body;
    for (int i = 0; i < count; i++) {
        const ir_node *old = outputs->items[i];
        if (stays_whole(out, old))
            continue;
        split_shape split = split_by_rows(out, old);
        ir_node *value = value_at(out, group_level(out, LEVEL_GROUP), old, label_set_of(out, old));
        VEC_PUSH(body->arena, &body->outputs,
                 with_axis_first(ir_reshape(value, &split.sizes), split.axes[0]));
    }
    sym integers[RT_ROWS_INTEGERS] = {sym_const(0), out->labels->rows, out->plan->budget, length};
    ir_node **results =
        row_loop_end(&out->groups, integers, out->labels->rows, out->plan->is_for_gpu);
    for (int i = 0; i < count; i++) {
        const ir_node *old = outputs->items[i];
        ir_node *value = out->whole[old->id];
        if (!stays_whole(out, old)) {
            split_shape split = split_by_rows(out, old);
            value = ir_reshape(with_axis_back(*results++, split.axes[0], split), &old->shape);
        }
        VEC_PUSH(top->arena, &top->outputs, value);
    }
}

ir_graph *row_groups_pack(arena *owner, const row_packing *plan)
{
    const batch_labels *labels = plan->labels;
    const ir_graph *graph = labels->graph;
    packer out = {plan, labels, ARENA_ARRAY(scratch(), ir_node *, graph->nodes.count),
                  .copies_left = (int64_t)MAX_COPIES_PER_NODE * graph->nodes.count};
    ir_graph *top = ir_graph_like(owner, graph);
    copy_whole_nodes(&out, top);
    sym length = plan->needed ? labels->new_positions : sym_const(1);
    sym symbols[RT_GROUP_SYMBOLS];
    row_loop_new_symbols(graph->env, labels->rows, length, symbols);
    if (plan->needed)
        row_loop_new_symbols(graph->env, sym_const(1), length, out.row_symbols);
    out.groups = row_loop_begin(top, symbols, plan->needed ? out.whole[plan->needed->id] : NULL);
    fill_groups(&out);
    gather_outputs(&out, top, length);
    ir_graph_prune(top);
    return top;
}
