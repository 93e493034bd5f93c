/* Emits the code for one element of a node, or a vector of them, from the stored values. */
#include <string.h>

#include "base/error.h"
#include "codegen/loop/primitive.h"
#include "codegen/lower/lanes.h"

#define MAX_PART_START_TERMS 3
#define MAX_UNROLLED_TERMS 7

typedef struct known_element {
    loop_value *value;
    const loop_block *scope; /* Outside it, other lanes may be active. */
} known_element;

static known_element *find_element(lowering *lower, const fused_node *node, const position *pos)
{
    sym key[1 + DG_MAX_RANK] = {sym_const(node->id)};
    memcpy(key + 1, pos->at, sizeof(sym) * (size_t)node->shape.rank);
    void **slot =
        map_at(lower->arena, &lower->elements, key, sizeof(sym) * (size_t)(1 + node->shape.rank));
    if (!*slot)
        *slot = ARENA_NEW(lower->arena, known_element);
    return *slot;
}

static loop_value *compute_elementwise(lowering *lower, const fused_node *node, const position *pos)
{
    loop_function *fn = lower->fn;
    loop_value *cheaper = lower_strength_reduce(lower, node, pos);
    if (cheaper)
        return cheaper;
    loop_value *a = lower_element(lower, node->operands[0], pos);
    if (node->operand_count == 1)
        return node->op == IR_CAST || node->op == IR_COPY ? primitive_cast(fn, a, node->dtype)
                                                          : primitive_unary(fn, node->op, a);
    loop_value *b = lower_element(lower, node->operands[1], pos);
    if (node->op == IR_SELECT)
        return loop_select(fn, a, b, lower_element(lower, node->operands[2], pos));
    return primitive_binary(fn, node->op, a, b);
}

static loop_value *compute_ints(lowering *lower, const fused_node *node, const position *pos)
{
    loop_function *fn = lower->fn;
    sym offset = position_flatten(pos, &node->shape, 0, node->shape.rank);
    int64_t count = shape_numel(&node->shape).value;
    loop_value *index = lower_integer(lower, offset);
    loop_value *value = lower_scalar(lower, node->ir->ints[0]);
    for (int64_t i = 1; i < count; i++)
        value = loop_select(fn, loop_with_int(fn, LOOP_EQ, index, i),
                            lower_scalar(lower, node->ir->ints[i]), value);
    return value;
}

/* Opens a block that runs for the active lanes where the condition holds, and only if there are
 * any. Returns the mask to restore. */
static loop_value *branch_begin(lowering *lower, loop_value *condition)
{
    loop_function *fn = lower->fn;
    loop_value *outer_mask = lower->mask;
    if (condition->lanes > 1)
        condition = lower->mask =
            lower->mask ? loop_binary(fn, LOOP_AND, lower->mask, condition) : condition;
    loop_if(fn, loop_any(fn, condition));
    return outer_mask;
}

static void branch_end(lowering *lower, loop_value *outer_mask)
{
    loop_end(lower->fn);
    lower->mask = outer_mask;
}

static void set_active_lanes(lowering *lower, loop_value *variable, loop_value *value)
{
    if (lower->mask)
        value = loop_select(lower->fn, lower->mask, value, loop_get(lower->fn, variable));
    loop_set(lower->fn, variable, value);
}

/* The offset at which a part of a concat starts. The host computes one with many terms, since LLVM
 * is slow on many addresses that share long sums. */
static sym lower_part_start(lowering *lower, sym border, sym length)
{
    if (sym_is_const(border) || border.expr->term_count <= MAX_PART_START_TERMS)
        return border;
    sym unit = sym_const(sym_known_divisor(border)); /* Kept visible, to prove lanes aligned. */
    loop_value *units = lower_scalar(lower, sym_div(border, unit));
    return sym_mul(unit, lower_bind(lower, "border", units, sym_offset(sym_div(length, unit), 1)));
}

/* Finds the part by bisection. `start` is where the first of these parts begins. */
static void compute_concat_part(lowering *lower, const fused_node *node, const position *pos,
                                loop_value *result, int first, int end, sym start)
{
    int axis = node->ir->axis;
    if (end - first == 1) {
        position inside = *pos;
        inside.at[axis] = sym_sub(pos->at[axis], start);
        set_active_lanes(lower, result, lower_element(lower, node->operands[first], &inside));
        return;
    }
    int middle = (first + end) / 2;
    sym border = sym_const(0);
    for (int i = 0; i < middle; i++)
        border = sym_add(border, node->operands[i]->shape.sizes[axis]);
    border = lower_part_start(lower, border, node->shape.sizes[axis]);
    loop_value *is_past = lower_condition(lower, sym_ge(pos->at[axis], border));
    loop_value *outer_mask = branch_begin(lower, primitive_unary(lower->fn, IR_NOT, is_past));
    compute_concat_part(lower, node, pos, result, first, middle, start);
    branch_end(lower, outer_mask);
    (void)branch_begin(lower, is_past);
    compute_concat_part(lower, node, pos, result, middle, end, border);
    branch_end(lower, outer_mask);
}

static loop_value *compute_concat(lowering *lower, const fused_node *node, const position *pos)
{
    loop_function *fn = lower->fn;
    loop_value *result =
        loop_variable(fn, loop_splat(fn, loop_int(fn, node->dtype, 0), lower->lanes));
    compute_concat_part(lower, node, pos, result, 0, node->operand_count, sym_const(0));
    return loop_get(fn, result);
}

/* Whether the position in a pad's source is in range, for each lane. */
static loop_value *is_in_source(lowering *lower, const fused_node *pad, const position *inside)
{
    loop_function *fn = lower->fn;
    loop_value *holds = loop_int(fn, DG_BOOL, 1);
    for (int axis = 0; axis < pad->shape.rank; axis++) {
        if (!fused_pads_axis(pad, axis))
            continue;
        sym size = pad->operands[0]->shape.sizes[axis];
        loop_value *from = lower_condition(lower, sym_ge(inside->at[axis], sym_const(0)));
        loop_value *to = lower_condition(lower, sym_lt(inside->at[axis], size));
        holds = loop_binary(fn, LOOP_AND, holds, loop_binary(fn, LOOP_AND, from, to));
    }
    return holds;
}

/* A scalar test that every lane is in the source, or NULL if there is no cheap one. */
static loop_value *all_are_in_source(lowering *lower, const fused_node *pad, const position *inside)
{
    loop_function *fn = lower->fn;
    loop_value *holds = loop_int(fn, DG_BOOL, 1);
    bool lanes_differ = false;
    for (int axis = 0; axis < pad->shape.rank; axis++) {
        if (!fused_pads_axis(pad, axis))
            continue;
        lane_pattern pattern = lane_pattern_of(lower, inside->at[axis]);
        if (!lane_pattern_is_uniform(pattern) && !(pattern.is_linear && sym_is(pattern.stride, 1)))
            return NULL;
        lanes_differ |= !lane_pattern_is_uniform(pattern);
        loop_value *first = lower_scalar(lower, inside->at[axis]);
        loop_value *end =
            loop_with_int(fn, LOOP_ADD, first, lane_pattern_is_uniform(pattern) ? 1 : lower->lanes);
        loop_value *size = lower_scalar(lower, pad->operands[0]->shape.sizes[axis]);
        holds = loop_binary(fn, LOOP_AND, holds,
                            loop_binary(fn, LOOP_AND,
                                        loop_binary(fn, LOOP_LE, loop_index(fn, 0), first),
                                        loop_binary(fn, LOOP_LE, end, size)));
    }
    return lanes_differ ? holds : NULL;
}

static loop_value *compute_pad(lowering *lower, const fused_node *node, const position *pos)
{
    loop_function *fn = lower->fn;
    const fused_node *source = node->operands[0];
    position inside = *pos;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (fused_pads_axis(node, axis))
            inside.at[axis] = sym_sub(pos->at[axis], sym_simplify(node->ir->pad_before[axis]));
    loop_value *fill = lower_element(lower, node->operands[1], &inside);
    loop_value *result = loop_variable(fn, loop_splat(fn, fill, lower->lanes));
    /* Most vectors are far from the border, and an array's are then plain loads. */
    loop_value *is_interior =
        fused_is_array(source) && !lower->mask && !lower->target->gpu_architecture
            ? all_are_in_source(lower, node, &inside)
            : NULL;
    if (is_interior) {
        loop_if(fn, is_interior);
        set_active_lanes(lower, result, lower_element(lower, source, &inside));
        loop_end(fn);
        loop_if(fn, primitive_unary(fn, IR_NOT, is_interior));
    }
    loop_value *is_inside = is_in_source(lower, node, &inside);
    loop_value *outer_mask = branch_begin(lower, is_inside);
    set_active_lanes(lower, result, lower_element(lower, source, &inside));
    branch_end(lower, outer_mask);
    if (is_interior)
        loop_end(fn);
    return loop_get(fn, result);
}

static loop_value *compute_gather(lowering *lower, const fused_node *node, const position *pos)
{
    const fused_node *source = node->operands[0];
    int axis = node->ir->axis;
    position picked = *pos;
    picked.at[axis] = lower_bind(lower, "picked", lower_element(lower, node->operands[1], pos),
                                 source->shape.sizes[axis]);
    return lower_element(lower, source, &picked);
}

/* An overwrite's stage runs only over the part that is written. */
static loop_value *compute_overwrite(lowering *lower, const fused_node *node, const position *pos)
{
    position inside = *pos;
    inside.at[node->ir->axis] = sym_sub(pos->at[node->ir->axis], sym_simplify(node->ir->start));
    return lower_element(lower, node->operands[1], &inside);
}

/* The last axis of a window whose terms are too cheap to pay for a loop, or -1. */
static int unrolled_axis(const lowering *lower, const fused_node *node, const dg_shape *window)
{
    const fused_node *source = node->operands[0];
    bool is_cheap =
        fused_is_view(source) || (source->op == IR_MUL && fused_is_view(source->operands[0]) &&
                                  fused_is_view(source->operands[1]));
    int axis = shape_previous_axis(window, window->rank);
    return is_cheap && lower->lanes > 1 && !lower->mask && axis >= 0 &&
                   sym_is_const(window->sizes[axis]) &&
                   window->sizes[axis].value <= MAX_UNROLLED_TERMS
               ? axis
               : -1;
}

/* Each lane reduces its own elements, one after the other. */
static loop_value *compute_reduce(lowering *lower, const fused_node *node, const position *pos)
{
    const fused_node *source = node->operands[0];
    dg_shape window = fused_window(node);
    accumulator total = accumulator_new(
        lower, node->ir->combine, fused_total_dtype(node, shape_numel(&window)), lower->lanes);
    int unrolled = unrolled_axis(lower, node, &window);
    position inside = *pos;
    for (int axis = 0; axis < window.rank; axis++)
        if (fused_reduces_axis(node, axis) && axis != unrolled)
            inside.at[axis] = lower_loop(lower, "reduced", window.sizes[axis]);
    for (int64_t term = 0; term < (unrolled < 0 ? 1 : window.sizes[unrolled].value); term++) {
        if (unrolled >= 0)
            inside.at[unrolled] = sym_const(term);
        accumulator_add(lower, &total, lower_element(lower, source, &inside), NULL);
    }
    for (int axis = 0; axis < window.rank; axis++)
        if (axis != unrolled)
            lower_loop_end(lower, window.sizes[axis]);
    return loop_convert(lower->fn, loop_get(lower->fn, total.variable), node->dtype);
}

static loop_value *compute(lowering *lower, const fused_node *node, const position *pos)
{
    if (fused_is_view(node)) {
        if (shape_is_empty(&node->operands[0]->shape))
            return loop_int(lower->fn, node->dtype, 0);
        position in_source = position_in_source(node, pos);
        return lower_element(lower, node->operands[0], &in_source);
    }
    switch (node->op) {
    case IR_INTS:
        return compute_ints(lower, node, pos);
    case IR_IOTA:
        return loop_convert(lower->fn, lower_integer(lower, pos->at[0]), DG_INT64);
    case IR_CONCAT:
        return compute_concat(lower, node, pos);
    case IR_PAD:
        return compute_pad(lower, node, pos);
    case IR_GATHER:
        return compute_gather(lower, node, pos);
    case IR_REDUCE:
        return compute_reduce(lower, node, pos);
    case IR_OVERWRITE:
        return compute_overwrite(lower, node, pos);
    case IR_SCATTER:
        return lower_element(lower, node->operands[0], pos);
    default:
        ENSURE(ir_is_elementwise(node->op));
        return compute_elementwise(lower, node, pos);
    }
}

static loop_value *read_stored(lowering *lower, const fused_node *node, const position *pos)
{
    if (node->storage == STORAGE_LOCAL && map_get_pointer(&lower->in_registers, node))
        return map_get_pointer(&lower->in_registers, node);
    if (node->storage == STORAGE_LOCAL && map_get_pointer(&lower->inlined, node))
        return compute(lower, node, pos);
    if (node->tied_product)
        return lower_tied_weight(lower, node, pos);
    const void *constant = node->op == IR_CONSTANT ? fused_scalar(node) : NULL;
    if (constant && !dtype_is_float(node->dtype))
        return loop_int(lower->fn, node->dtype, element_load_int(node->dtype, constant));
    memory_ref stored = lower_locate(lower, node, pos);
    if (constant)
        return loop_load_invariant(lower->fn, stored.base, node->dtype);
    if (lower->prefetched_row)
        lower_prefetch_later_row(lower, stored, node->dtype);
    return lower_load(lower, stored.base, node->dtype, stored.offset);
}

loop_value *lower_element(lowering *lower, const fused_node *node, const position *pos)
{
    if (shape_is_empty(&node->shape)) /* This code never runs. */
        return loop_int(lower->fn, node->dtype, 0);
    known_element *known = find_element(lower, node, pos);
    if (!known->value || known->scope->closed) {
        loop_value *value = node->storage == STORAGE_NONE ? compute(lower, node, pos)
                                                          : read_stored(lower, node, pos);
        *known = (known_element){value, lower->fn->current};
    }
    return known->value;
}

void lower_provide(lowering *lower, const fused_node *node, const position *pos, loop_value *value)
{
    *find_element(lower, node, pos) = (known_element){value, lower->fn->current};
}

void lower_hold(lowering *lower, const fused_node *node, loop_value *value)
{
    *map_at_pointer(lower->arena, &lower->in_registers, node) = value;
}

void lower_inline(lowering *lower, const fused_node *node)
{
    (void)map_add_pointer(lower->arena, &lower->inlined, node);
}

void lower_forget_elements(lowering *lower)
{
    lower->elements = (map){0};
}

loop_value *lower_compute(lowering *lower, const fused_node *node, const position *pos)
{
    const known_element *known = find_element(lower, node, pos);
    return known->value && !known->scope->closed ? known->value : compute(lower, node, pos);
}

void lower_produce(lowering *lower, const fused_node *node, const position *pos)
{
    loop_value *value = lower_compute(lower, node, pos);
    memory_ref stored = lower_locate(lower, node, pos);
    lower_store(lower, stored.base, stored.offset, value);
    lower_provide(lower, node, pos, value);
}
