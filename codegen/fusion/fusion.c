#include "codegen/fusion/fusion.h"

#include "base/integer.h"
#include "codegen/fusion/position.h"
#include "codegen/rewrite/windows.h"
#include "ir/build.h"

/* Enough for the window of a depthwise convolution. */
#define MOST_THIN_DEPTH 49

#define MOST_CONCAT_PARTS 16

#define SHORTEST_SPLIT_ROW 32

static fused_node *add_node(fused_graph *fused, const ir_node *ir, ir_op op, int operand_count)
{
    fused_node *node = ARENA_NEW(fused->arena, fused_node);
    *node = (fused_node){.id = fused->nodes.count,
                         .ir = ir,
                         .op = op,
                         .dtype = ir->dtype,
                         .shape.rank = ir->shape.rank,
                         .operand_count = operand_count,
                         .operands = ARENA_ARRAY(fused->arena, fused_node *, operand_count)};
    for (int axis = 0; axis < ir->shape.rank; axis++)
        node->shape.sizes[axis] = sym_simplify(ir->shape.sizes[axis]);
    VEC_PUSH(fused->arena, &fused->nodes, node);
    return node;
}

/* A cast that changes nothing, for a value that cannot itself be stored where it is needed. */
static fused_node *add_copy(fused_graph *fused, fused_node *source)
{
    fused_node *copy = add_node(fused, source->ir, IR_CAST, 1);
    copy->is_derived = true;
    copy->operands[0] = source;
    return copy;
}

/* A node that stands for no one node of the graph. The draft holds its attributes. */
static fused_node *add_derived(fused_graph *fused, ir_node draft, fused_node *const *operands,
                               int count)
{
    fused_node *node =
        add_node(fused, ARENA_COPY(fused->arena, ir_node, &draft, 1), draft.op, count);
    node->is_derived = true;
    for (int i = 0; i < count; i++)
        node->operands[i] = operands[i];
    return node;
}

/* Which operand of a matmul is a vector that would leave most of a register tile empty, or -1. */
static int thin_operand(const ir_node *product)
{
    const sym *left = product->operands[0]->shape.sizes + product->shape.rank - 2;
    if (sym_is(sym_simplify(product->shape.sizes[product->shape.rank - 1]), 1))
        return 1;
    bool is_short_row =
        sym_is(sym_simplify(left[0]), 1) && sym_range_of(left[1]).max <= MOST_THIN_DEPTH;
    /* With one right operand, the rows of all batches make one matrix, however few each has. */
    bool shares_right = node_repeats_along(product->operands[1], 0, product->shape.rank - 2);
    return is_short_row && !shares_right ? 0 : -1;
}

/* Spells the matmul as a sum over the other operand, times the vector turned and broadcast. */
static fused_node *add_thin_product(fused_graph *fused, const ir_node *product, int thin,
                                    fused_node *const *imported)
{
    const ir_node *matrix = product->operands[1 - thin];
    int depth_axis = product->shape.rank - 2 + thin;
    int other_axis = product->shape.rank - 1 - thin;
    ir_view_map *turned = ARENA_NEW(fused->arena, ir_view_map);
    *turned = ir_identity_map(product->shape.rank);
    turned->axes[depth_axis] = other_axis;
    turned->axes[other_axis] = -1;
    ir_node draft = {
        .op = IR_VIEW, .dtype = product->dtype, .shape = matrix->shape, .where = product->where};
    draft.view = turned;
    fused_node *vector = add_derived(fused, draft, &imported[product->operands[thin]->id], 1);
    draft.op = IR_MUL;
    fused_node *terms =
        add_derived(fused, draft, (fused_node *[]){imported[matrix->id], vector}, 2);
    draft.op = IR_REDUCE;
    draft.combine = IR_ADD;
    draft.axes = 1U << depth_axis;
    draft.shape.sizes[depth_axis] = sym_const(1);
    return add_derived(fused, draft, &terms, 1);
}

/* Joins many parts in stored groups, and those in turn. */
static fused_node *add_nested_concat(fused_graph *fused, const ir_node *concat,
                                     fused_node *const *imported, int first, int end)
{
    if (end - first == 1)
        return imported[concat->operands[first]->id];
    int group = 1;
    while ((int64_t)group * MOST_CONCAT_PARTS < end - first)
        group *= MOST_CONCAT_PARTS;
    ir_node draft = *concat;
    sym *length = &draft.shape.sizes[concat->axis];
    *length = sym_const(0);
    fused_node *parts[MOST_CONCAT_PARTS];
    int count = 0;
    for (int next = first; next < end; next += group, count++) {
        parts[count] =
            add_nested_concat(fused, concat, imported, next, (int)int_min(next + group, end));
        *length = sym_add(*length, parts[count]->shape.sizes[concat->axis]);
    }
    return add_derived(fused, draft, parts, count);
}

/* What a chain of reshapes that are not stored leads to. */
static fused_node *beneath_reshapes(fused_node *node)
{
    while (node->op == IR_RESHAPE && node->storage == STORAGE_NONE)
        node = node->operands[0];
    return node;
}

static fused_node *add_convolution(fused_graph *fused, const ir_node *ir,
                                   fused_node *const *imported)
{
    fused_node *node = add_node(fused, ir, IR_CONVOLUTION, ir->operand_count);
    node->operands[0] = beneath_reshapes(imported[windows_in_memory(ir->operands[0]).source->id]);
    node->operands[0]->is_pinned = true;
    if (ir->op == IR_CONVOLUTION)
        node->operands[1] = imported[ir->operands[1]->id];
    if (ir->op == IR_CONVOLUTION && ir->operands[1]->origin == IR_FROM_CONSTANTS)
        node->weights =
            ARENA_COPY(fused->arena, fused_weights, &(fused_weights){.source = ir->operands[1]}, 1);
    return add_copy(fused, node);
}

/* The last axes, if a reduction takes long rows of them and also an axis before one that it keeps,
 * as for the statistics of a channel. Otherwise 0. */
static uint32_t separable_rows(const ir_node *reduction)
{
    const shape *source = &reduction->operands[0]->shape;
    int first = shape_previous_axis(&reduction->shape, source->rank) + 1;
    uint32_t rows = reduction->axes >> first << first;
    bool is_long = sym_range_of(shape_span(source, first, source->rank)).max >= SHORTEST_SPLIT_ROW;
    return rows != reduction->axes && is_long && reduction->origin != IR_FROM_CONSTANTS ? rows : 0;
}

/* Reduces the rows, and then their results. */
static fused_node *add_split_reduction(fused_graph *fused, const ir_node *reduction,
                                       fused_node *source)
{
    ir_node draft = *reduction;
    draft.axes = separable_rows(reduction);
    for (int axis = 0; axis < draft.shape.rank; axis++)
        if (!(draft.axes >> axis & 1))
            draft.shape.sizes[axis] = source->shape.sizes[axis];
    fused_node *rows = add_derived(fused, draft, &source, 1);
    return add_derived(fused, *reduction, &rows, 1);
}

static fused_node *import_node(fused_graph *fused, const ir_node *ir, fused_node *const *imported)
{
    if (ir->op == IR_MATMUL && thin_operand(ir) >= 0)
        return add_thin_product(fused, ir, thin_operand(ir), imported);
    if (ir->op == IR_CONVOLUTION || (!fused->reads_in_place && pools_channels(ir)))
        return add_convolution(fused, ir, imported);
    if (ir->op == IR_REDUCE && separable_rows(ir))
        return add_split_reduction(fused, ir, imported[ir->operands[0]->id]);
    if (ir->op == IR_CONCAT && ir->operand_count > MOST_CONCAT_PARTS)
        return add_nested_concat(fused, ir, imported, 0, ir->operand_count);
    bool returns_operand = ir->op == IR_CHECK_INDEX || ir->op == IR_BIND;
    fused_node *node =
        add_node(fused, ir, returns_operand ? IR_RESHAPE : ir->op, ir->operand_count);
    for (int i = 0; i < ir->operand_count; i++)
        node->operands[i] = imported[ir->operands[i]->id];
    if (ir->op == IR_INPUT || ir->op == IR_CONSTANT || ir->op == IR_RESULT)
        node->storage = STORAGE_GIVEN;
    return ir->op == IR_MATMUL ? add_copy(fused, node) : node;
}

static bool waits_for_data(const shape *sizes)
{
    for (int axis = 0; axis < sizes->rank; axis++)
        if (sym_newest_unbacked(sizes->sizes[axis]))
            return true;
    return false;
}

/* A reshape needs no kernel if its source goes straight to the output. But the output's sizes must
 * be known by then. */
static fused_node *claim_output(fused_graph *fused, fused_node *node, int output)
{
    if (!waits_for_data(&node->ir->shape))
        node = beneath_reshapes(node);
    if (node->storage != STORAGE_NONE || fused_is_effect(node))
        node = add_copy(fused, node);
    node->storage = STORAGE_OUTPUT;
    node->output = output;
    return node;
}

fused_graph *fuse_graph(arena *owner, const ir_graph *graph, bool reads_in_place)
{
    fused_graph *fused = ARENA_NEW(owner, fused_graph);
    fused->arena = owner;
    fused->graph = graph;
    fused->reads_in_place = reads_in_place;
    fused_node **imported = ARENA_ARRAY(owner, fused_node *, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        imported[i] = import_node(fused, graph->nodes.items[i], imported);
    fused->outputs = ARENA_ARRAY(owner, fused_node *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++)
        fused->outputs[i] = claim_output(fused, imported[graph->outputs.items[i]->id], i);

    fusion_choose_storage(fused);
    for (int i = 0; i < fused->nodes.count; i++)
        if (fused->nodes.items[i]->is_live)
            fusion_describe_access(fused->nodes.items[i]);
    fusion_group_stages(fused);
    return fused;
}

fused_node *fused_effect_source(const fused_node *effect, int operand)
{
    fused_node *value = effect->operands[operand];
    return shape_is_empty(&value->shape) ? NULL : beneath_reshapes(value);
}

const void *fused_scalar(const fused_node *node)
{
    while (fused_is_view(node))
        node = node->operands[0];
    bool is_scalar = node->op == IR_CONSTANT && sym_is(shape_numel(&node->shape), 1);
    return is_scalar ? node->ir->constant.data : NULL;
}

typedef struct place_list {
    arena *owner;
    map seen; /* Nodes, by address. */
    map named;
    string_vec places;
} place_list;

static void list_places(place_list *list, const fused_node *node)
{
    void **seen = map_at_pointer(list->owner, &list->seen, node);
    if (*seen)
        return;
    *seen = list;
    for (int i = 0; i < fused_read_count(node); i++) {
        const fused_node *operand = node->operands[i];
        if (operand->is_live && (operand->storage == STORAGE_NONE || fused_is_product(operand)))
            list_places(list, operand);
    }
    if (!node->ir->where || node->free_cost > 0)
        return;
    void **named = map_at_string(list->owner, &list->named, node->ir->where);
    if (!*named)
        VEC_PUSH(list->owner, &list->places, node->ir->where);
    *named = list;
}

string_vec fused_kernel_places(arena *owner, const fused_kernel *kernel)
{
    place_list list = {.owner = owner};
    for (int i = 0; i < kernel->stages.count; i++)
        list_places(&list, kernel->stages.items[i]->node);
    return list.places;
}
