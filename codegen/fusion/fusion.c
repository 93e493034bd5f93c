#include "codegen/fusion/fusion.h"

#include <math.h>

#include "codegen/fusion/position.h"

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

/* For a value that cannot itself be stored where it is needed. */
static fused_node *add_copy(fused_graph *fused, fused_node *source)
{
    fused_node *copy = add_node(fused, source->ir, IR_COPY, 1);
    copy->is_derived = true;
    copy->operands[0] = source;
    return copy;
}

/* The source of a chain of reshapes that are not stored. */
static fused_node *beneath_reshapes(fused_node *node)
{
    while (node->op == IR_RESHAPE && node->storage == STORAGE_NONE)
        node = node->operands[0];
    return node;
}

/* Makes a windowed product read its windows' source, which must then be stored. */
static void read_through_windows(fused_graph *fused, fused_node *node, fused_node *const *imported)
{
    node->operands[0] = beneath_reshapes(imported[node->windows->parts.source->id]);
    node->operands[0]->is_pinned = true;
    node->shares_right = true;
    if (node->op == IR_CONVOLUTION && node->ir->operands[1]->origin == IR_FROM_CONSTANTS)
        node->weights = ARENA_COPY(fused->arena, fused_weights,
                                   &(fused_weights){.source = node->ir->operands[1]}, 1);
}

/* A long reduction to one value stores a total for each chunk, and then reduces those. The chunks
 * follow from the sizes alone, so the result does not depend on the number of threads. */
static fused_node *split_into_chunks(fused_graph *fused, fused_node *totals)
{
    const dg_shape *source = &totals->operands[0]->shape;
    sym count = shape_numel(source);
    if (!sym_is(shape_numel(&totals->shape), 1) ||
        sym_range_of(count).max <= MAX_UNSPLIT_ROW_LENGTH)
        return totals;
    totals->is_partial = totals->is_derived = true;
    totals->dtype = fused_total_dtype(totals, count);
    totals->shape.sizes[shape_previous_axis(source, source->rank)] =
        sym_ceil_div(count, sym_const(CHUNK_ELEMENTS));
    fused_node *node = add_node(fused, totals->ir, IR_REDUCE, 1);
    node->operands[0] = totals;
    return node;
}

static fused_node *import_node(fused_graph *fused, const ir_node *ir, fused_node *const *imported)
{
    bool returns_operand = ir->op == IR_CHECK_INDEX || ir->op == IR_BIND;
    fused_node *node =
        add_node(fused, ir, returns_operand ? IR_RESHAPE : ir->op, ir->operand_count);
    for (int i = 0; i < ir->operand_count; i++)
        node->operands[i] = imported[ir->operands[i]->id];
    if (ir->op == IR_INPUT || ir->op == IR_CONSTANT || ir->op == IR_RESULT || ir->op == IR_APPEND)
        node->storage = STORAGE_GIVEN;
    if (fused_is_row_result(node)) {
        node->storage = STORAGE_WORKSPACE;
        VEC_PUSH(fused->arena, &node->operands[0]->results, node);
    }
    if (fused_updates_base(node) &&
        (node->operands[0]->op == IR_APPEND || node->operands[0]->storage == STORAGE_APPENDED))
        node->storage = STORAGE_APPENDED;
    node->windows = fused->target->convolves ? windowed_product_of(fused->arena, ir) : NULL;
    if (node->windows)
        read_through_windows(fused, node, imported);
    if (fused_is_product(node))
        return add_copy(fused, node);
    bool is_split = ir->op == IR_REDUCE && !fused->target->splits_long_rows;
    return is_split ? split_into_chunks(fused, node) : node;
}

static bool has_data_dependent_size(const ir_node *node)
{
    const ir_graph *graph = node->graph;
    /* In the body of a loop over batch rows, the loop supplies every symbol in advance. */
    for (int axis = 0; graph->hidden_parameters == 0 && axis < node->shape.rank; axis++)
        if (sym_newest_unbacked(node->shape.sizes[axis]))
            return true;
    return false;
}

/* Picks the node that is stored in that output. A reshape needs no kernel if its source is written
 * straight to the output, but the output's sizes must be known by then. */
static fused_node *claim_output(fused_graph *fused, fused_node *node, int output)
{
    if (node->op == IR_APPEND || node->storage == STORAGE_APPENDED)
        return node;
    if (!has_data_dependent_size(node->ir))
        node = beneath_reshapes(node);
    if (fused_is_row_result(node) ? node->storage == STORAGE_OUTPUT
                                  : node->storage != STORAGE_NONE || fused_is_effect(node))
        node = add_copy(fused, node);
    node->storage = STORAGE_OUTPUT;
    node->output = output;
    return node;
}

fused_graph *fuse_graph(arena *owner, const ir_graph *graph, const codegen_target *target)
{
    fused_graph *fused = ARENA_NEW(owner, fused_graph);
    fused->arena = owner;
    fused->graph = graph;
    fused->target = target;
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
    fusion_find_tied_weights(fused);
    fusion_group_stages(fused);
    fusion_find_aliases(fused);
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

double fused_number(const fused_node *node)
{
    const void *constant = fused_scalar(node);
    return constant ? element_load_float(node->dtype, constant) : NAN;
}

typedef struct location_list {
    arena *owner;
    map seen; /* Nodes, by address. */
    map named;
    string_vec locations;
} location_list;

static void list_locations(location_list *list, const fused_node *node)
{
    void **seen = map_at_pointer(list->owner, &list->seen, node);
    if (*seen)
        return;
    *seen = list;
    for (int i = 0; i < fused_read_count(node); i++) {
        const fused_node *operand = node->operands[i];
        if (operand->is_live && (operand->storage == STORAGE_NONE || fused_is_product(operand)))
            list_locations(list, operand);
    }
    if (!node->ir->where || node->free_cost > 0)
        return;
    void **named = map_at_string(list->owner, &list->named, node->ir->where);
    if (!*named)
        VEC_PUSH(list->owner, &list->locations, node->ir->where);
    *named = list;
}

string_vec fused_kernel_locations(arena *owner, const fused_kernel *kernel)
{
    location_list list = {.owner = owner};
    for (int i = 0; i < kernel->stages.count; i++)
        list_locations(&list, kernel->stages.items[i]->node);
    return list.locations;
}
