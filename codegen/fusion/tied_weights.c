/* Stores a table only once if it is both gathered from and multiplied by, as tied embeddings are:
 * the gather reads the product's packed weights. */
#include "codegen/fusion/position.h"

/* Locates the weights in the constant under their views and widening cast. */
static stored_numbers locate_plain_weights(const fused_weights *weights)
{
    const ir_node *source = weights->source;
    position places[3] = {0}; /* The first element, and a step from it along each axis. */
    for (int axis = 0; axis < source->shape.rank; axis++) {
        places[0].at[axis] = sym_const(weights->start[axis]);
        places[1].at[axis] = sym_const(weights->start[axis] + weights->depth_step[axis]);
        places[2].at[axis] = sym_const(weights->start[axis] + weights->column_step[axis]);
    }
    if (source->op == IR_CAST && source->dtype == DG_FLOAT32 &&
        dtype_is_half(source->operands[0]->dtype))
        source = source->operands[0];
    const ir_node *view = source->op == IR_VIEW ? source : NULL;
    source = view ? view->operands[0] : source;
    int64_t flat[3];
    for (int i = 0; i < 3; i++) {
        if (view)
            places[i] =
                position_through(view->view, view->shape.rank, source->shape.rank, &places[i]);
        flat[i] = position_flatten(&places[i], &source->shape, 0, source->shape.rank).value;
    }
    return (stored_numbers){source, flat[0], flat[1] - flat[0], .column_step = flat[2] - flat[0]};
}

tied_part fused_tied_part(const fused_node *product, const ir_node *constant)
{
    const fused_weights *weights = product->weights;
    const block_quantization *blocks = &weights->blocks;
    const dg_shape *right = &product->operands[1]->shape;
    int64_t depth = right->sizes[right->rank - 2].value;
    int64_t columns = right->sizes[right->rank - 1].value;
    for (int part = PART_CODES; part <= (blocks->bits ? PART_SCALES : PART_CODES); part++) {
        stored_numbers numbers =
            blocks->bits ? weights->parts[part] : locate_plain_weights(weights);
        if (numbers.source->op != IR_CONSTANT || numbers.source->dtype != constant->dtype ||
            numbers.source->constant.data != constant->constant.data || numbers.start != 0)
            continue;
        int64_t length = part == PART_SCALES ? (depth + blocks->size - 1) / blocks->size : depth;
        int64_t in_a_byte = numbers.field_bits ? 8 / numbers.field_bits : 1;
        bool by_column = (numbers.depth_step == 1 || length == 1) && numbers.column_step == length;
        bool by_depth = numbers.depth_step == columns && numbers.column_step == 1 && in_a_byte == 1;
        if ((by_column || by_depth) && length % in_a_byte == 0 &&
            sym_is(shape_numel(&constant->shape), length / in_a_byte * columns))
            return (tied_part){part, length / in_a_byte, !by_column};
    }
    return (tied_part){.part = -1};
}

static void note_tied_product(arena *owner, map *products, const ir_node *source,
                              fused_node *product)
{
    if (source && source->op == IR_CONSTANT)
        *map_at_pointer(owner, products, source->constant.data) = product;
}

void fusion_find_tied_weights(fused_graph *fused)
{
    map products = {0}; /* By the address of a constant's data. */
    for (int i = 0; i < fused->nodes.count; i++) {
        fused_node *node = fused->nodes.items[i];
        if (!node->is_live || !node->weights || node->windows)
            continue;
        const fused_weights *weights = node->weights;
        note_tied_product(
            fused->arena, &products,
            weights->blocks.bits ? weights->source : locate_plain_weights(weights).source, node);
        note_tied_product(fused->arena, &products, weights->parts[PART_SCALES].source, node);
    }
    for (int i = 0; i < fused->nodes.count; i++) {
        fused_node *node = fused->nodes.items[i];
        if (node->op != IR_CONSTANT || !node->is_live || node->is_read_whole || node->is_pinned ||
            fused_scalar(node))
            continue;
        const fused_node *product = map_get_pointer(&products, node->ir->constant.data);
        if (product && fused_tied_part(product, node->ir).part >= 0)
            node->tied_product = product;
    }
}
