#include "ir/batch/values.h"

#include <math.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "base/limits.h"
#include "ir/axes.h"
#include "ir/elements.h"

#define MAX_DEPTH 300

static position_query query_of_operand(const masked_values *values, const ir_node *node,
                                       int operand, const position_query *at)
{
    position_query inner = {.position = at->position};
    const node_labels *labels_here = labels_at(values->labels, node);
    for (int i = 0; i < at->count && !labels_here->mixes_rows && !labels_here->mixes_positions; i++)
        if (subaxis_backward(node, operand, at->positions[i], &inner.positions[inner.count]) ==
            SUBAXIS_SAME)
            inner.is_padded[inner.count++] = at->is_padded[i];
    inner.is_diagonal = at->is_diagonal && inner.count > 0;
    return inner;
}

static number_range operand_range(masked_values *values, const ir_node *node, int operand,
                                  const position_query *at)
{
    position_query inner = query_of_operand(values, node, operand, at);
    return masked_range(values, node->operands[operand], &inner);
}

static number_range input_range(masked_values *values, const ir_node *input,
                                const position_query *at)
{
    if (input->input == values->labels->mask) {
        for (int i = 0; i < at->count; i++)
            if (at->positions[i].axis == 1 && at->positions[i].is_whole &&
                sym_is(at->positions[i].offset, 0))
                return range_at(at->is_padded[i] ? values->padding : 1 - values->padding);
        return (number_range){0, 1, false};
    }
    if (!dtype_is_float(input->dtype))
        return range_of_dtype(input->dtype);
    values->was_bounded[input->input] = true;
    return (number_range){-values->input_bound, values->input_bound, isinf(values->input_bound)};
}

/* A causal mask may be a constant matrix, so a diagonal query reads only the diagonal. */
static number_range constant_range(const ir_node *node, const position_query *at)
{
    int64_t count = shape_numel(&node->shape).value;
    const subaxis *parts = at->positions;
    if (at->is_diagonal && at->count == 2 && sym_same(parts[0].offset, parts[1].offset) &&
        parts[0].extent.value * parts[1].extent.value == count) {
        int64_t columns = parts[parts[0].axis < parts[1].axis].extent.value;
        if (parts[0].axis != parts[1].axis)
            return range_of_elements(node->dtype, node->constant.data,
                                     int_min(columns, count / columns), columns + 1);
    }
    return range_of_elements(node->dtype, node->constant.data, count, 1);
}

static number_range range_of_size(sym size)
{
    sym_range limits = sym_range_of(size);
    number_range range = {(double)limits.min, (double)limits.max, false};
    return fmax(-range.min, range.max) < 0x1p53 ? range : range_of_dtype(DG_INT64);
}

static void any_index(const ir_node *node, sym *index)
{
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (!sym_is(node->shape.sizes[axis], 1))
            index[axis] = sym_new_index(node->graph->env, "i", node->shape.sizes[axis]);
}

/* A comparison of positions, such as `key <= query`, is decided where the two are equal. */
static bool decide_on_diagonal(const ir_node *node, const position_query *at, number_range *out)
{
    if (!at->is_diagonal || !ir_is_comparison(node->op) || node->origin > IR_FROM_SIZES)
        return false;
    sym index[DG_MAX_RANK] = {0};
    any_index(node, index);
    for (int i = 0; i < at->count; i++)
        if (at->positions[i].is_whole)
            index[at->positions[i].axis] = sym_sub(at->position, at->positions[i].offset);
    sym value;
    if (!ir_element(node, index, &(ir_element_rules){0}, &value))
        return false;
    *out = range_of_size(sym_simplify(value));
    return true;
}

/* Whether each element is the number of real positions in its own row. */
static bool counts_real_positions(masked_values *values, const ir_node *node)
{
    while ((node->op == IR_VIEW || node->op == IR_RESHAPE ||
            (node->op == IR_CAST && (node->dtype == DG_INT32 || node->dtype == DG_INT64))) &&
           !labels_at(values->labels, node)->mixes_rows)
        node = node->operands[0];
    if (node->op != IR_REDUCE || node->combine != IR_ADD || dtype_is_float(node->dtype) ||
        dg_dtype_size(node->dtype) < sizeof(int32_t) || labels_at(values->labels, node)->mixes_rows)
        return false;
    const label_set *set = &labels_at(values->labels, node->operands[0])->set;
    subaxis along = set->positions[0];
    if (set->position_count != 1 || !along.is_whole || node->axes != 1U << along.axis ||
        !sym_same(along.extent, values->labels->length))
        return false;
    position_query real = {.count = 1, .positions = {along}};
    position_query padded = {.count = 1, .positions = {along}, .is_padded = {true}};
    return range_is(masked_range(values, node->operands[0], &real), 1) &&
           range_is(masked_range(values, node->operands[0], &padded), 0);
}

/* `position < sum(mask)` equals the mask if the padding comes last. Fused attention receives its
 * mask in this way, as a length. */
static bool decide_by_count(masked_values *values, const ir_node *node, const position_query *at,
                            number_range *out)
{
    int side = node->op == IR_LE;
    if ((node->op != IR_LT && node->op != IR_LE) || at->count == 0 ||
        node->operands[side]->origin > IR_FROM_SIZES ||
        !counts_real_positions(values, node->operands[!side]))
        return false;
    sym index[DG_MAX_RANK] = {0};
    any_index(node, index);
    sym position;
    if (!ir_element(node->operands[side], index, &(ir_element_rules){0}, &position))
        return false;
    for (int i = 0; i < at->count; i++) {
        subaxis along = at->positions[i];
        if (along.is_whole && sym_same(position, sym_add(index[along.axis], along.offset))) {
            *out = range_at(at->is_padded[i] == (node->op == IR_LE));
            values->needs_prefix = true;
            return true;
        }
    }
    return false;
}

static bool is_cheap_to_bound(const masked_values *values, const ir_node *node)
{
    const node_labels *labels_here = labels_at(values->labels, node);
    return labels_here->is_auxiliary && !labels_here->is_shared;
}

/* Whether that operand alone decides the result, whatever the other is, up to NaN. */
static bool absorbs(const ir_node *node, int operand, number_range a)
{
    if (node->op == IR_MUL || (node->op == IR_DIV && operand == 0))
        return range_is(a, 0);
    return (node->op == IR_ADD || (node->op == IR_SUB && operand == 0)) && range_is(a, -INFINITY);
}

/* Bounds the cheaper operand first, since it may decide the result alone. */
static number_range binary_range(masked_values *values, const ir_node *node,
                                 const position_query *at)
{
    int first = is_cheap_to_bound(values, node->operands[1]);
    number_range of[2];
    for (int iteration = 0; iteration < 2; iteration++) {
        int i = first ^ iteration;
        of[i] = operand_range(values, node, i, at);
        bool is_last = iteration == 1 && node->op != IR_DIV;
        if (!is_last && absorbs(node, i, of[i]) && !is_cheap_to_bound(values, node))
            return (number_range){of[i].min, of[i].max, dtype_is_float(node->dtype)};
    }
    return range_of_elementwise(node, of[0], of[1]);
}

static number_range select_range(masked_values *values, const ir_node *node,
                                 const position_query *at)
{
    number_range condition = operand_range(values, node, 0, at);
    if (condition.min == condition.max)
        return operand_range(values, node, condition.max == 1 ? 1 : 2, at);
    return range_union(operand_range(values, node, 1, at), operand_range(values, node, 2, at));
}

static double max_terms(sym count)
{
    return (double)int_min(sym_range_of(count).max, LIMIT_BYTES);
}

static position_query with_real_position(const position_query *at, subaxis along)
{
    position_query wider = *at;
    wider.positions[wider.count] = along;
    wider.is_padded[wider.count++] = false;
    wider.is_diagonal = false;
    return wider;
}

/* A symbolic position within the subaxis. Equal ranges get the same symbol, so that layers share
 * cached results. */
static sym any_position_of(masked_values *values, subaxis part)
{
    sym key[] = {part.offset, part.extent};
    void **known = map_at(scratch(), &values->diagonals, key, sizeof key);
    if (!*known) {
        sym index = sym_new_index(values->labels->graph->env, "place", part.extent);
        *known = ARENA_COPY(scratch(), sym, (sym[]){sym_add(part.offset, index)}, 1);
    }
    return *(const sym *)*known;
}

/* Attention's mask may hide other keys from a real query, but not the key at the query's own
 * position. So the bound is taken on the diagonal. */
double masked_extreme(masked_values *values, const ir_node *reduction, const position_query *at,
                      subaxis along)
{
    double sign = reduction->combine == IR_MAX ? 1 : -1;
    if (at->count == MAX_POSITION_AXES || !sym_same(along.extent, values->labels->length))
        return -sign * INFINITY;
    position_query real = with_real_position(at, along);
    if (at->count == 1 && !at->is_padded[0]) {
        real.is_diagonal = true;
        real.position = any_position_of(values, at->positions[0]);
    }
    number_range range = masked_range(values, reduction->operands[0], &real);
    return sign > 0 ? range.min : range.max;
}

/* The number of terms in a reduction or a scan. */
static sym count_terms(const ir_node *node)
{
    sym count = sym_const(1);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->op == IR_SCAN ? axis == node->axis : node->axes >> axis & 1)
            count = sym_mul(count, node->operands[0]->shape.sizes[axis]);
    return sym_simplify(count);
}

static number_range extreme_range(masked_values *values, const ir_node *node,
                                  const position_query *at)
{
    const ir_node *source = node->operands[0];
    position_query inner = query_of_operand(values, node, 0, at);
    number_range all = masked_range(values, source, &inner);
    sym count = count_terms(node);
    bool may_be_empty = sym_range_of(count).min < 1;
    const label_set *set = &labels_at(values->labels, source)->set;
    for (int i = 0; i < set->position_count; i++) {
        subaxis along = set->positions[i];
        if (!(node->axes >> along.axis & 1) || !sym_same(count, along.extent))
            continue;
        double reached = masked_extreme(values, node, &inner, along);
        if (node->combine == IR_MAX)
            all.min = isinf(reached) ? all.min : fmax(all.min, reached);
        else
            all.max = isinf(reached) ? all.max : fmin(all.max, reached);
        may_be_empty &= !sym_same(along.extent, values->labels->length);
    }
    return may_be_empty ? range_of_dtype(node->dtype) : all;
}

static number_range reduction_range(masked_values *values, const ir_node *node,
                                    const position_query *at)
{
    if (node->op == IR_REDUCE && (node->combine == IR_MIN || node->combine == IR_MAX))
        return extreme_range(values, node, at);
    if (node->combine != IR_ADD)
        return range_of_dtype(node->dtype);
    return range_of_sum(node->dtype, operand_range(values, node, 0, at),
                        max_terms(count_terms(node)));
}

static number_range contraction_range(masked_values *values, const ir_node *node,
                                      const position_query *at)
{
    bool multiplies_activations =
        node->op == IR_MATMUL && !labels_at(values->labels, node->operands[1])->is_shared;
    double max = values->uses_norms && multiplies_activations && dtype_is_float(node->dtype)
                     ? bound_by_norms(values, node)
                     : INFINITY;
    if (max < 1e30)
        return (number_range){-max, max, true};
    const dg_shape *left = &node->operands[0]->shape;
    number_range term = range_of_product(node->dtype, operand_range(values, node, 0, at),
                                         operand_range(values, node, 1, at));
    return range_of_sum(node->dtype, term,
                        max_terms(shape_product(left, node->shape.rank - 1, left->rank)));
}

static number_range range_of_parts(masked_values *values, const ir_node *node,
                                   const position_query *at)
{
    number_range all = operand_range(values, node, 0, at);
    for (int i = 1; i < node->operand_count; i++)
        all = range_union(all, operand_range(values, node, i, at));
    return all;
}

static number_range find_range(masked_values *values, const ir_node *node, const position_query *at)
{
    number_range range = range_of_dtype(node->dtype);
    switch (node->op) {
    case IR_INPUT:
        return input_range(values, node, at);
    case IR_CONSTANT:
        return constant_range(node, at);
    case IR_INTS:
        return sym_is(shape_numel(&node->shape), 1) ? range_of_size(node->ints[0]) : range;
    case IR_IOTA:
        return (number_range){0, max_terms(node->shape.sizes[0]), false};
    case IR_VIEW:
    case IR_RESHAPE:
    case IR_GATHER:
    case IR_CHECK_INDEX:
        return operand_range(values, node, 0, at);
    case IR_CONCAT:
    case IR_PAD:
        return range_of_parts(values, node, at);
    case IR_REDUCE:
    case IR_SCAN:
        return reduction_range(values, node, at);
    case IR_MATMUL:
    case IR_CONVOLUTION:
        return contraction_range(values, node, at);
    case IR_SELECT:
        return select_range(values, node, at);
    default:
        break;
    }
    if (!ir_is_elementwise(node->op) || decide_on_diagonal(node, at, &range) ||
        decide_by_count(values, node, at, &range))
        return range;
    if (!ir_is_binary(node->op))
        return range_of_elementwise(node, operand_range(values, node, 0, at), range);
    if (!range_from_relation(node, &range))
        return binary_range(values, node, at);
    /* A softmax is bounded by relations everywhere, but only intervals show where it is 0. */
    if (range.min < 0 && range.max > 0)
        return range;
    number_range plain = binary_range(values, node, at);
    return (number_range){fmin(fmax(plain.min, range.min), range.max),
                          fmax(fmin(plain.max, range.max), range.min), plain.may_be_nan};
}

number_range masked_range(masked_values *values, const ir_node *node, const position_query *at)
{
    if (values->depth == MAX_DEPTH)
        return range_of_dtype(node->dtype);
    int64_t flags = at->is_diagonal;
    sym key[2 + 4 * MAX_POSITION_AXES] = {0};
    for (int i = 0; i < at->count; i++) {
        subaxis_write_key(at->positions[i], &key[2 + 4 * i]);
        flags |= at->is_padded[i] << (1 + i);
    }
    key[0] = sym_const((int64_t)node->id << (1 + MAX_POSITION_AXES) | flags);
    key[1] = at->is_diagonal ? at->position : sym_const(0);
    void **known =
        map_at(scratch(), &values->ranges, key, (size_t)(2 + 4 * at->count) * sizeof *key);
    if (!*known) {
        values->depth++;
        number_range range = find_range(values, node, at);
        values->depth--;
        *known = ARENA_COPY(scratch(), number_range, &range, 1);
    }
    return *(const number_range *)*known;
}
