#include "ir/facts/subaxis.h"

#include "base/error.h"
#include "ir/axes.h"
#include "ir/facts/rules.h"

#define MAX_REPEAT_STEPS 200

static sym size_of(const dg_shape *sizes, int axis)
{
    return sym_simplify(sizes->sizes[axis]);
}

/* Whether the division is exact, judged syntactically. */
static bool divides(sym divisor, sym a, sym *quotient)
{
    if (sym_is(divisor, 0))
        return false;
    *quotient = sym_same(a, divisor) ? sym_const(1) : sym_div_positive(a, divisor);
    return sym_same(sym_mul(*quotient, divisor), a);
}

subaxis subaxis_whole(const dg_shape *sizes, int axis)
{
    return (subaxis){axis, true, sym_const(1), size_of(sizes, axis), sym_const(0)};
}

bool subaxis_lies_in(const dg_shape *sizes, subaxis part)
{
    sym unused;
    return part.is_whole ||
           (sizes->rank + 2 <= DG_MAX_RANK &&
            divides(sym_mul(part.inner, part.extent), size_of(sizes, part.axis), &unused));
}

bool subaxis_disjoint(subaxis a, subaxis b)
{
    sym unused;
    return a.axis != b.axis || divides(sym_mul(a.inner, a.extent), b.inner, &unused) ||
           divides(sym_mul(b.inner, b.extent), a.inner, &unused);
}

/* Finds the subaxis in the reshaped sizes `to`. A reshape keeps the stride that a subaxis has in
 * row-major order. */
static bool map_through_reshape(const dg_shape *from, subaxis part, const dg_shape *to,
                                subaxis *out)
{
    sym stride = part.inner;
    for (int axis = part.axis + 1; axis < from->rank; axis++)
        stride = sym_mul(stride, size_of(from, axis));
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        sym size = size_of(to, axis);
        sym outer;
        if (divides(sym_mul(stride, part.extent), size, &outer)) {
            *out = (subaxis){axis, sym_same(size, part.extent), stride, part.extent, part.offset};
            return true;
        }
        if (!divides(size, stride, &stride))
            return false;
    }
    return false;
}

static bool keeps_whole_axis(const ir_node *view, int axis)
{
    int source = view->view->axes[axis];
    return sym_is(view->view->starts[source], 0) &&
           sym_same(size_of(&view->shape, axis), size_of(&view->operands[0]->shape, source));
}

int axis_of_view(const ir_node *node, int operand, int axis)
{
    int result_axis = AXIS_PICKED;
    for (int view_axis = 0; view_axis < node->shape.rank; view_axis++) {
        if (node->view->axes[view_axis] != axis || sym_is(node->shape.sizes[view_axis], 1))
            continue;
        if (result_axis != AXIS_PICKED)
            return AXIS_MIXED;
        result_axis = view_axis;
    }
    if (result_axis == AXIS_PICKED)
        return result_axis;
    /* A broadcast's step is 0 only where the source axis has size 1. */
    sym step = sym_simplify(node->view->steps[result_axis]);
    sym size = size_of(&node->operands[operand]->shape, axis);
    bool is_unit = sym_is(step, 1) || (keeps_whole_axis(node, result_axis) &&
                                       sym_same(step, sym_ne(size, sym_const(1))));
    return is_unit ? result_axis : AXIS_MIXED;
}

int axis_of_elementwise(const ir_node *node, int operand, int axis)
{
    (void)node;
    (void)operand;
    return axis;
}

int axis_of_ordered(const ir_node *node, int operand, int axis)
{
    (void)operand;
    if (axis != node->axis)
        return axis;
    return node->op == IR_SCAN ? AXIS_SCANNED : AXIS_MIXED;
}

int axis_of_pad(const ir_node *node, int operand, int axis)
{
    return sym_same(size_of(&node->shape, axis), size_of(&node->operands[operand]->shape, axis))
               ? axis
               : AXIS_MIXED;
}

int axis_of_gather(const ir_node *node, int operand, int axis)
{
    return operand == 0 && axis == node->axis ? AXIS_PICKED : axis;
}

int axis_of_reduction(const ir_node *node, int operand, int axis)
{
    (void)operand;
    return node->axes >> axis & 1 ? AXIS_COMBINED : axis;
}

int axis_of_matmul(const ir_node *node, int operand, int axis)
{
    return axis == node->shape.rank - 1 - operand ? AXIS_COMBINED : axis;
}

int axis_of_convolution(const ir_node *node, int operand, int axis)
{
    return operand == 0 && axis < node->shape.rank - 1 ? axis : AXIS_MIXED;
}

subaxis_effect subaxis_forward(const ir_node *node, int operand, subaxis from, subaxis *out)
{
    if (node->op == IR_RESHAPE)
        return map_through_reshape(&node->operands[0]->shape, from, &node->shape, out)
                   ? SUBAXIS_KEPT
                   : SUBAXIS_MIXED;
    axis_rule rule = ir_transfer_rules[node->op].axis;
    int axis = rule ? rule(node, operand, from.axis) : AXIS_MIXED;
    *out = from;
    if (axis == AXIS_COMBINED)
        return SUBAXIS_COMBINED;
    if (axis == AXIS_SCANNED)
        return from.is_whole ? SUBAXIS_SCANNED : SUBAXIS_MIXED;
    if (axis < 0)
        return axis == AXIS_PICKED && from.is_whole ? SUBAXIS_PICKED : SUBAXIS_MIXED;
    out->axis = axis;
    if (node->op != IR_VIEW || keeps_whole_axis(node, axis))
        return SUBAXIS_KEPT;
    out->extent = size_of(&node->shape, axis);
    out->offset = sym_simplify(sym_add(from.offset, node->view->starts[from.axis]));
    return from.is_whole ? SUBAXIS_KEPT : SUBAXIS_MIXED;
}

static subaxis_source backward_through_view(const ir_node *view, subaxis at, subaxis *out)
{
    int source = view->view->axes[at.axis];
    if (source < 0)
        return SUBAXIS_ABSENT;
    if (axis_of_view(view, 0, source) != at.axis)
        return SUBAXIS_UNKNOWN;
    out->axis = source;
    if (keeps_whole_axis(view, at.axis))
        return SUBAXIS_SAME;
    out->extent = size_of(&view->operands[0]->shape, source);
    out->offset = sym_simplify(sym_sub(at.offset, view->view->starts[source]));
    return at.is_whole ? SUBAXIS_SAME : SUBAXIS_UNKNOWN;
}

subaxis_source subaxis_backward(const ir_node *node, int operand, subaxis at, subaxis *out)
{
    const dg_shape *source = &node->operands[operand]->shape;
    *out = at;
    if (node->op == IR_RESHAPE)
        return map_through_reshape(&node->shape, at, source, out) ? SUBAXIS_SAME : SUBAXIS_UNKNOWN;
    if (node->op == IR_VIEW)
        return backward_through_view(node, at, out);
    axis_rule rule = ir_transfer_rules[node->op].axis;
    if (!rule)
        return SUBAXIS_UNKNOWN;
    if (node->op == IR_CONVOLUTION && operand == 1)
        return at.axis < node->shape.rank - 1 ? SUBAXIS_ABSENT : SUBAXIS_UNKNOWN;
    if (node->op == IR_PAD && operand == 1)
        return SUBAXIS_ABSENT;
    int axis = rule(node, operand, at.axis);
    if (axis == AXIS_PICKED || (axis == AXIS_COMBINED && node->op == IR_MATMUL))
        return SUBAXIS_ABSENT;
    return axis == at.axis ? SUBAXIS_SAME : SUBAXIS_UNKNOWN;
}

static bool repeats_within(map *known, const ir_node *node, subaxis along, int steps)
{
    if (sym_is(along.extent, 1))
        return true;
    if (node->operand_count == 0 || steps == 0)
        return false;
    sym key[5] = {sym_const(node->id)};
    subaxis_write_key(along, &key[1]);
    void **answer = map_at(scratch(), known, key, sizeof key);
    if (!*answer) {
        bool repeats = true;
        for (int i = 0; i < node->operand_count && repeats; i++) {
            subaxis inner;
            subaxis_source source = subaxis_backward(node, i, along, &inner);
            repeats = source == SUBAXIS_ABSENT ||
                      (source == SUBAXIS_SAME &&
                       repeats_within(known, node->operands[i], inner, steps - 1));
        }
        *answer = ARENA_COPY(scratch(), bool, &repeats, 1);
    }
    return *(const bool *)*answer;
}

bool subaxis_repeats(map *known, const ir_node *node, subaxis along)
{
    return repeats_within(known, node, along, MAX_REPEAT_STEPS);
}

subaxis subaxis_in_other_factor(const ir_node *matmul, int operand, subaxis contracted)
{
    contracted.axis = matmul->shape.rank - 2 + operand;
    return contracted;
}

static void add_factor(split_shape *split, int origin, sym size)
{
    shape_append(&split->sizes, size);
    split->origins[split->sizes.rank - 1] = origin;
}

/* The outermost subaxis of `axis` whose span divides `elements`; or -1. */
static int outermost_within(const subaxis *parts, int count, int axis, sym elements)
{
    int found = -1;
    sym unused;
    for (int i = 0; i < count; i++) {
        sym span = sym_mul(parts[i].inner, parts[i].extent);
        if (parts[i].axis == axis && divides(span, elements, &unused) &&
            (found < 0 || !divides(span, parts[found].inner, &unused)))
            found = i;
    }
    return found;
}

static void split_axis(split_shape *split, const subaxis *parts, int count, int axis, sym rest)
{
    for (int i = 0; i < count; i++) {
        if (parts[i].axis == axis && parts[i].is_whole) {
            split->axes[i] = split->sizes.rank;
            add_factor(split, axis, parts[i].extent);
            return;
        }
    }
    int first = split->sizes.rank;
    for (int i = 0; (i = outermost_within(parts, count, axis, rest)) >= 0; rest = parts[i].inner) {
        sym outer = sym_div_positive(rest, sym_mul(parts[i].inner, parts[i].extent));
        if (!sym_is(outer, 1))
            add_factor(split, axis, outer);
        split->axes[i] = split->sizes.rank;
        add_factor(split, axis, parts[i].extent);
    }
    if (split->sizes.rank == first || !sym_is(rest, 1))
        add_factor(split, axis, rest);
}

split_shape subaxis_split(const dg_shape *sizes, const subaxis *parts, int count)
{
    split_shape split = {.axes = {-1, -1, -1}, .original_rank = sizes->rank};
    for (int axis = 0; axis < sizes->rank; axis++)
        split_axis(&split, parts, count, axis, size_of(sizes, axis));
    for (int i = 0; i < count; i++)
        if (split.axes[i] < 0)
            raise_error(DG_ERROR_LIMIT, "the sizes %s cannot be factored", shape_text(sizes));
    return split;
}

dg_shape subaxis_join(const split_shape *split)
{
    dg_shape sizes = {.rank = split->original_rank};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.sizes[axis] = sym_const(1);
    for (int axis = 0; axis < split->sizes.rank; axis++) {
        sym *size = &sizes.sizes[split->origins[axis]];
        *size = sym_mul(*size, split->sizes.sizes[axis]);
    }
    return sizes;
}

ir_node *subaxis_copy_resized(ir_graph *graph, const ir_node *node, const dg_shape *sizes,
                              ir_node **operands)
{
    if (node->op == IR_RESHAPE)
        return ir_reshape(operands[0], sizes);
    if (node->op == IR_VIEW) {
        ir_view_map mapping = *node->view;
        for (int axis = 0; axis < sizes->rank; axis++)
            if (mapping.axes[axis] >= 0 && axis_of_view(node, 0, mapping.axes[axis]) == axis)
                mapping.steps[axis] = sym_const(1);
        return ir_view(operands[0], sizes, &mapping);
    }
    ir_node draft = *node;
    draft.shape = *sizes;
    return ir_copy(graph, &draft, operands);
}
