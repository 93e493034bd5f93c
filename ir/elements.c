/* Follows one element back through the primitives that move data. */
#include "ir/elements.h"

#include <float.h>
#include <string.h>

#include "base/integer.h"
#include "ir/exact.h"
#include "ir/internal.h"

#define MAX_STEPS 200000
#define MAX_DEPTH 400
/* A table here is an IR_CONSTANT or IR_INTS. Read at a symbolic position, it becomes a line plus a
 * correction term for each entry that breaks the arithmetic progression. This limits those
 * terms. */
#define MAX_TABLE_LENGTH 1024

typedef struct search {
    const ir_element_rules *rules;
    map cache; /* By node and index. */
    int steps;
    int depth;
} search;

static bool element(search *s, const ir_node *node, const sym *index, exact *out);

static sym flat_position(const dg_shape *sizes, const sym *index)
{
    sym position = sym_const(0);
    for (int axis = 0; axis < sizes->rank; axis++)
        position = sym_add(sym_mul(position, sizes->sizes[axis]), index[axis]);
    return sym_simplify(position);
}

static void unflatten(const dg_shape *sizes, sym position, sym *index)
{
    for (int axis = sizes->rank - 1; axis >= 0; axis--) {
        index[axis] = axis ? sym_mod_positive(position, sizes->sizes[axis]) : position;
        position = sym_div_positive(position, sizes->sizes[axis]);
    }
}

static bool table_entry(const ir_node *node, int64_t position, exact *out)
{
    if (node->op == IR_INTS) {
        *out = exact_integer(node->ints[position]);
        return true;
    }
    return exact_load(node->dtype, element_at(node->dtype, node->constant.data, position), out);
}

/* The least common denominator of the entries, or 0 if some entry is not an exact fraction. */
static int64_t table_denominator(const ir_node *node)
{
    int64_t denominator = 1;
    for (int64_t i = 0, count = shape_numel(&node->shape).value; i < count; i++) {
        exact entry;
        if (!table_entry(node, i, &entry) || entry.formula)
            return 0;
        denominator = int_max(denominator, entry.denominator);
    }
    return denominator;
}

static bool table_element(const ir_node *node, sym position, exact *out)
{
    int64_t count = shape_numel(&node->shape).value;
    if (count == 0 || (sym_is_const(position) && (position.value < 0 || position.value >= count))) {
        *out = exact_integer(sym_const(0)); /* Reached only in the untaken arm of a select. */
        return true;
    }
    if (sym_is_const(position) || count == 1)
        return table_entry(node, count == 1 ? 0 : position.value, out);
    int64_t denominator = dtype_is_float(node->dtype) ? table_denominator(node) : 1;
    if (denominator == 0)
        return false;
    sym slope = sym_const(0);
    sym corrections = sym_const(0);
    sym previous = sym_const(0);
    for (int64_t i = 0; i < count; i++) {
        exact entry;
        if (!table_entry(node, i, &entry) || sym_weight(corrections) > 4 * MAX_TABLE_LENGTH)
            return false;
        sym numerator = sym_scale(entry.numerator, denominator / entry.denominator);
        sym change = sym_sub(numerator, previous);
        if (i == 1)
            slope = change;
        if (!sym_same(change, slope)) {
            sym reached = i ? sym_ge(position, sym_const(i)) : sym_const(1);
            corrections = sym_add(corrections, sym_mul(reached, sym_sub(change, slope)));
        }
        previous = numerator;
    }
    *out = (exact){sym_add(sym_mul(slope, position), corrections), denominator, false, NULL};
    return true;
}

/* The axes whose size is not 1, in order. Returns their count. */
static int non_unit_axes(const dg_shape *sizes, int *axes)
{
    int count = 0;
    for (int axis = 0; axis < sizes->rank; axis++)
        if (!sym_is(sizes->sizes[axis], 1))
            axes[count++] = axis;
    return count;
}

/* Maps an index through a reshape. Leading and trailing axes that are unchanged keep their index,
 * so it contains no division that would have to cancel. */
static void reshaped_index(const dg_shape *from, const dg_shape *to, const sym *index, sym *source)
{
    int old[DG_MAX_RANK];
    int new[DG_MAX_RANK];
    int old_end = non_unit_axes(from, old);
    int new_end = non_unit_axes(to, new);
    int first = 0;
    for (; first < int_min(old_end, new_end) &&
           sym_same(from->sizes[old[first]], to->sizes[new[first]]);
         first++)
        source[old[first]] = index[new[first]];
    while (first < int_min(old_end, new_end) &&
           sym_same(from->sizes[old[old_end - 1]], to->sizes[new[new_end - 1]]))
        source[old[--old_end]] = index[new[--new_end]];
    sym position = sym_const(0);
    for (int i = first; i < new_end; i++)
        position = sym_add(sym_mul(position, to->sizes[new[i]]), index[new[i]]);
    position = sym_simplify(position);
    for (int i = old_end - 1; i >= first; i--) {
        source[old[i]] = i > first ? sym_mod_positive(position, from->sizes[old[i]]) : position;
        position = sym_div_positive(position, from->sizes[old[i]]);
    }
}

void ir_source_index(const ir_node *node, const sym *index, sym source[DG_MAX_RANK])
{
    if (node->op == IR_RESHAPE) {
        memset(source, 0, DG_MAX_RANK * sizeof *source);
        reshaped_index(&node->operands[0]->shape, &node->shape, index, source);
        return;
    }
    memcpy(source, node->view->starts, DG_MAX_RANK * sizeof *source);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int from = node->view->axes[axis];
        if (from >= 0)
            source[from] = sym_add(source[from], sym_mul(index[axis], node->view->steps[axis]));
    }
}

/* Makes `*out` the node's element where the condition holds, and keeps it elsewhere. */
static bool override(search *s, sym condition, const ir_node *node, const sym *index, exact *out)
{
    exact value;
    return sym_is(condition, 0) ||
           (element(s, node, index, &value) && exact_select(condition, value, *out, out));
}

static bool concat_element(search *s, const ir_node *node, const sym *index, exact *out)
{
    dg_shape inner = shape_of(node->shape.rank, index);
    sym *along = &inner.sizes[node->axis];
    *out = exact_integer(sym_const(0));
    for (int i = 0; i < node->operand_count; i++) {
        sym size = node->operands[i]->shape.sizes[node->axis];
        sym inside = sym_and(i ? sym_ge(*along, sym_const(0)) : sym_const(1),
                             i + 1 < node->operand_count ? sym_lt(*along, size) : sym_const(1));
        if (!override(s, inside, node->operands[i], inner.sizes, out))
            return false;
        *along = sym_sub(*along, size);
    }
    return true;
}

static bool pad_element(search *s, const ir_node *node, const sym *index, exact *out)
{
    sym inner[DG_MAX_RANK] = {0};
    sym inside = sym_const(1);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        inner[axis] = sym_sub(index[axis], node->pad_before[axis]);
        inside =
            sym_and(inside, sym_and(sym_ge(inner[axis], sym_const(0)),
                                    sym_lt(inner[axis], node->operands[0]->shape.sizes[axis])));
    }
    return element(s, node->operands[1], inner, out) &&
           override(s, inside, node->operands[0], inner, out);
}

static bool gather_element(search *s, const ir_node *node, const sym *index, exact *out)
{
    dg_shape source = shape_of(node->shape.rank, index);
    exact position;
    if (!element(s, node->operands[1], index, &position) || position.formula)
        return false;
    source.sizes[node->axis] = position.numerator;
    return element(s, node->operands[0], source.sizes, out);
}

static bool scatter_element(search *s, const ir_node *node, const sym *index, exact *out)
{
    sym count = node->operands[1]->shape.sizes[node->axis];
    if (node->combine != IR_SELECT || !sym_is_const(count) || count.value > SMALL_TENSOR ||
        !element(s, node->operands[0], index, out))
        return false;
    dg_shape update = shape_of(node->shape.rank, index);
    for (int64_t i = 0; i < count.value; i++) {
        update.sizes[node->axis] = sym_const(i);
        exact position;
        if (!element(s, node->operands[1], update.sizes, &position) || position.formula ||
            !override(s, sym_eq(position.numerator, index[node->axis]), node->operands[2],
                      update.sizes, out))
            return false;
    }
    return true;
}

/* Whether every partial sum of `count` copies of the element is an integer exact in float32. */
static bool sums_exactly(exact element, sym count)
{
    sym_range total = sym_range_of(sym_mul(element.numerator, count));
    return element.denominator == 1 && !element.is_rounded && total.min >= -(1 << FLT_MANT_DIG) &&
           total.max <= 1 << FLT_MANT_DIG;
}

/* The part of a reduction's or scan's operand that gives one result: a range from 0 along `axes`,
 * and at `index` along the other axes. */
typedef struct reduced_box {
    const ir_node *node;
    dg_shape sizes;
    uint32_t axes;
    const sym *index;
} reduced_box;

static bool element_in(search *s, const reduced_box *part, sym position, exact *out)
{
    sym at[DG_MAX_RANK] = {0};
    unflatten(&part->sizes, position, at);
    for (int axis = 0; axis < part->sizes.rank; axis++)
        at[axis] = part->axes >> axis & 1 ? at[axis] : part->index[axis];
    return element(s, part->node->operands[0], at, out);
}

static bool combine_each(search *s, const reduced_box *part, exact *out)
{
    const ir_node *node = part->node;
    bool is_min_or_max = node->combine == IR_MIN || node->combine == IR_MAX;
    if (!element_in(s, part, sym_const(0), out))
        return false;
    for (int64_t i = 1; i < shape_numel(&part->sizes).value; i++) {
        exact pair[2] = {*out};
        if (!element_in(s, part, sym_const(i), &pair[1]) ||
            !exact_apply(node->combine, (dg_dtype[]){node->dtype, node->dtype}, pair, s->rules,
                         out))
            return false;
        /* A kernel may combine floats in another order, and so round differently. */
        if (out->formula && dtype_is_float(node->dtype) && !is_min_or_max)
            return false;
    }
    return true;
}

/* A sum of equal elements, such as the running count of a mask of ones. */
static bool sum_equal_elements(search *s, const reduced_box *part, exact *out)
{
    const ir_node *node = part->node;
    sym count = shape_numel(&part->sizes);
    sym position = sym_new_index(node->graph->env, "k", count);
    exact pair[2] = {exact_integer(count)};
    return element_in(s, part, position, &pair[1]) && !pair[1].formula &&
           (!dtype_is_float(node->dtype) || sums_exactly(pair[1], count)) &&
           !sym_uses(pair[1].numerator, sym_as_symbol(position)) &&
           exact_apply(IR_MUL, (dg_dtype[]){node->dtype, node->dtype}, pair, s->rules, out);
}

static bool reduced_element(search *s, const ir_node *node, const sym *index, exact *out)
{
    reduced_box part = {node, node->operands[0]->shape,
                        node->op == IR_REDUCE ? node->axes : 1U << node->axis, index};
    for (int axis = 0; axis < part.sizes.rank; axis++) {
        if (!(part.axes >> axis & 1))
            part.sizes.sizes[axis] = sym_const(1);
        else if (node->op == IR_SCAN)
            part.sizes.sizes[axis] = sym_offset(index[axis], 1);
    }
    if (shape_is_small(&part.sizes) && shape_numel(&part.sizes).value > 0)
        return combine_each(s, &part, out);
    return node->combine == IR_ADD && sum_equal_elements(s, &part, out);
}

static bool is_fixed_index(const ir_node *node, const sym *index, int64_t *values)
{
    bool fixed = true;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        values[axis] = index[axis].value;
        fixed = fixed && sym_is_const(index[axis]) && values[axis] >= 0 &&
                values[axis] < node->shape.sizes[axis].value;
    }
    return fixed;
}

/* For a cast to an integer that exact_apply cannot express: asks the rules' `rounded` callback. */
static bool rounded_element(const search *s, const ir_node *node, const sym *index, exact operand,
                            exact *out)
{
    int64_t fixed[DG_MAX_RANK] = {0};
    if (!s->rules->rounded || node->op != IR_CAST || !dtype_is_float(node->operands[0]->dtype) ||
        (node->dtype != DG_INT64 && node->dtype != DG_INT32) || !operand.formula ||
        operand.formula->size > MAX_FORMULA_NODES || !formula_is_narrow(operand.formula) ||
        !is_fixed_index(node, index, fixed))
        return false;
    bool is_float16 = formula_rounds_to(operand.formula, DG_FLOAT16);
    *out = exact_integer(s->rules->rounded(node, fixed, is_float16, s->rules->rounded_context));
    /* The symbol may have no lower bound if the float can overflow. The float's sign can still be
     * tabulated, since that table is short. */
    exact pair[] = {exact_integer(sym_const(0)), operand};
    exact is_nonnegative;
    if (sym_range_of(out->numerator).min < 0 &&
        exact_apply(IR_LE, (dg_dtype[]){node->operands[0]->dtype, DG_BOOL}, pair, s->rules,
                    &is_nonnegative) &&
        sym_is(is_nonnegative.numerator, 1))
        out->numerator = sym_max(out->numerator, sym_const(0));
    return true;
}

static bool elementwise_element(search *s, const ir_node *node, const sym *index, exact *out)
{
    exact operands[2] = {0};
    if (!element(s, node->operands[0], index, &operands[0]))
        return false;
    if (node->op == IR_SELECT) {
        *out = exact_integer(sym_const(0));
        return !operands[0].formula &&
               override(s, sym_not(operands[0].numerator), node->operands[2], index, out) &&
               override(s, operands[0].numerator, node->operands[1], index, out);
    }
    return element(s, node->operands[node->operand_count - 1], index, &operands[1]) &&
           (exact_apply(node->op, (dg_dtype[]){node->operands[0]->dtype, node->dtype}, operands,
                        s->rules, out) ||
            rounded_element(s, node, index, operands[0], out));
}

static bool argument_element(const search *s, const ir_node *node, const sym *index, exact *out)
{
    sym position = flat_position(&node->shape, index);
    sym count = sym_simplify(shape_numel(&node->shape));
    *out = exact_integer(position);
    bool is_known = s->rules->argument && node->origin == IR_FROM_ARGUMENTS &&
                    node->dtype != DG_UINT64 && sym_is_const(count) &&
                    count.value <= SMALL_TENSOR && sym_is_const(position) && position.value >= 0 &&
                    position.value < count.value &&
                    s->rules->argument(node, position.value, s->rules->context, &out->numerator);
    if (node->dtype == DG_BOOL)
        out->numerator = sym_ne(out->numerator, sym_const(0));
    return is_known;
}

static bool find_element(search *s, const ir_node *node, const sym *index, exact *out)
{
    sym source[DG_MAX_RANK] = {0};
    switch (node->op) {
    case IR_INPUT:
        return argument_element(s, node, index, out);
    case IR_CONSTANT:
    case IR_INTS:
        return table_element(node, flat_position(&node->shape, index), out);
    case IR_IOTA:
        *out = exact_integer(index[0]);
        return true;
    case IR_VIEW:
    case IR_RESHAPE:
        ir_source_index(node, index, source);
        return element(s, node->operands[0], source, out);
    case IR_CONCAT:
        return concat_element(s, node, index, out);
    case IR_PAD:
        return pad_element(s, node, index, out);
    case IR_GATHER:
        return gather_element(s, node, index, out);
    case IR_SCATTER:
        return scatter_element(s, node, index, out);
    case IR_REDUCE:
    case IR_SCAN:
        return reduced_element(s, node, index, out);
    default:
        return ir_is_elementwise(node->op) && elementwise_element(s, node, index, out);
    }
}

static bool element(search *s, const ir_node *node, const sym *index, exact *out)
{
    int64_t fixed[DG_MAX_RANK] = {0};
    if (node->origin == IR_FROM_CONSTANTS && shape_is_small(&node->shape) &&
        is_fixed_index(node, index, fixed))
        return exact_load(node->dtype, rt_tensor_element(ir_constant_value(node), fixed), out);
    if (++s->steps > MAX_STEPS || s->depth == MAX_DEPTH)
        return false;
    sym key[DG_MAX_RANK + 1] = {sym_const(node->id)};
    memcpy(&key[1], index, (size_t)node->shape.rank * sizeof(sym));
    void **slot = map_at(scratch(), &s->cache, key, (size_t)(node->shape.rank + 1) * sizeof(sym));
    if (!*slot) {
        s->depth++;
        if (!find_element(s, node, index, out))
            return false;
        s->depth--;
        *slot = ARENA_COPY(scratch(), exact, out, 1);
    }
    *out = *(const exact *)*slot;
    return true;
}

/* Tensor arithmetic wraps where an expression would overflow, so an overflow means no result. */
bool ir_element(const ir_node *node, const sym *index, const ir_element_rules *rules, sym *out)
{
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    search s = {.rules = rules};
    exact value;
    if (dtype_is_float(node->dtype) || !element(&s, node, index, &value))
        return false;
    *out = value.numerator;
    /* Selects and tables become sums, whose partial results can overflow though the value fits. */
    return sym_prove(sym_fits(*out));
}

bool ir_elements_within(const ir_node *node, const sym *index, sym min, sym limit, sym *out)
{
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    search s = {.rules = &(ir_element_rules){.tables = IR_TABLES_LATER}};
    exact value;
    return element(&s, node, index, &value) && value.formula &&
           tabulate_within(value.formula, min, limit, out);
}

const sym *ir_elements(const ir_node *node, const ir_element_rules *rules)
{
    dg_shape sizes = node->shape;
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.sizes[axis] = sym_const(sym_specialize(sizes.sizes[axis], IR_LISTED_WHY));
    int64_t count = shape_numel(&sizes).value;
    sym *elements = ARENA_ARRAY(scratch(), sym, count);
    for (int64_t i = 0; i < count; i++) {
        sym index[DG_MAX_RANK] = {0};
        unflatten(&sizes, sym_const(i), index);
        if (!ir_element(node, index, rules, &elements[i]))
            return NULL;
    }
    return elements;
}
