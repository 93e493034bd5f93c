#include "ir/tabulate.h"

#include <math.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "ir/scalar.h"
#include "ir/table_fit.h"

#define MAX_POINTS 70000 /* Enough for every finite float16. */
#define MAX_CONDITION_POINTS 300000
#define MAX_VARIABLES 2
#define MAX_PAIR_WEIGHT 2000
#define HUGE_VALUE ((int64_t)1 << 32)

typedef struct table {
    const formula *root;
    bool clamps;
    sym_vec variables;         /* The expressions that the table ranges over. */
    int64_t at[MAX_VARIABLES]; /* Their current values. */
    int64_t *by_symbol; /* If set, the variables are symbols, and this stores their values by id. */
} table;

static int variable_index(const table *t, sym variable)
{
    int index = 0;
    while (index < t->variables.count && !sym_same(t->variables.items[index], variable))
        index++;
    return index;
}

static void find_variables(table *t, const formula *node)
{
    if (node->op == IR_INTS && node->numerator.expr &&
        variable_index(t, node->numerator) == t->variables.count)
        VEC_PUSH(scratch(), &t->variables, node->numerator);
    for (int i = 0; i < 2 && node->operands[i]; i++)
        find_variables(t, node->operands[i]);
}

static scalar converted(scalar value, dg_dtype from, dg_dtype to)
{
    int64_t stored = 0;
    int64_t result = 0;
    scalar_store(from, &stored, value);
    element_convert(to, &result, from, &stored);
    return scalar_load(to, &result);
}

static int64_t numerator_at(const table *t, sym numerator)
{
    if (sym_is_const(numerator))
        return numerator.value;
    if (!t->by_symbol)
        return t->at[variable_index(t, numerator)];
    for (int i = 0; i < t->variables.count; i++)
        t->by_symbol[sym_as_symbol(t->variables.items[i])->id] = t->at[i];
    int64_t value = 0;
    if (!sym_evaluate(numerator, t->by_symbol, &value))
        raise_error(DG_ERROR_OVERFLOW, "%s overflows", sym_text(numerator));
    return value;
}

static scalar value_of(const table *t, const formula *node)
{
    if (node->op == IR_CONSTANT)
        return (scalar){.real = node->constant};
    if (node->op == IR_INTS) {
        int64_t whole = numerator_at(t, node->numerator);
        if (!dtype_is_float(node->dtype))
            return (scalar){.whole = whole};
        return converted((scalar){.real = (double)whole / (double)node->denominator}, DG_FLOAT64,
                         node->dtype);
    }
    dg_dtype from = node->operands[0]->dtype;
    scalar a = value_of(t, node->operands[0]);
    if (node->op == IR_CAST)
        return converted(a, from, node->dtype);
    scalar b = ir_is_binary(node->op) ? value_of(t, node->operands[1]) : a;
    return converted(scalar_apply(node->op, from, a, b), node->dtype, node->dtype);
}

bool formula_rounds_to(const formula *node, dg_dtype dtype)
{
    return node && (node->dtype == dtype || formula_rounds_to(node->operands[0], dtype) ||
                    formula_rounds_to(node->operands[1], dtype));
}

/* Whether the root casts NaN to an integer, or saturates int32. A table would hide either. */
static bool is_undefined_cast(const table *t, int64_t value)
{
    const formula *root = t->root;
    if (root->op != IR_CAST || root->dtype == DG_BOOL || !dtype_is_float(root->operands[0]->dtype))
        return false;
    return (root->dtype == DG_INT32 && value == INT32_MAX) ||
           (value == 0 && isnan(value_of(t, root->operands[0]).real));
}

/* Tabulates over the last variable, with any other fixed at its value in `at`. */
static bool tabulate_last_variable(table *t, sym *out)
{
    int last = t->variables.count - 1;
    sym_range range = sym_range_of(t->variables.items[last]);
    int64_t *values = ARENA_ARRAY(scratch(), int64_t, range.max - range.min + 1);
    for (t->at[last] = range.min; t->at[last] <= range.max; t->at[last]++) {
        int64_t value = value_of(t, t->root).whole;
        if (t->root->dtype == DG_UINT64 && value < 0)
            value = INT64_MAX;
        int64_t clamped = int_max(int_min(value, HUGE_VALUE), -HUGE_VALUE);
        if (!t->clamps && (clamped != value || is_undefined_cast(t, value)))
            return false;
        values[t->at[last] - range.min] = clamped;
    }
    return table_fit(t->variables.items[last], values, range,
                     last == 0 && formula_is_narrow(t->root), out);
}

static bool tabulate_pair(table *t, sym *out)
{
    sym first = t->variables.items[0];
    sym_range range = sym_range_of(first);
    sym before = sym_const(0);
    *out = before;
    for (t->at[0] = range.min; t->at[0] <= range.max; t->at[0]++) {
        sym row;
        if (!tabulate_last_variable(t, &row) || sym_weight(*out) > MAX_PAIR_WEIGHT)
            return false;
        *out = sym_add(*out, sym_mul(sym_ge(first, sym_const(t->at[0])), sym_sub(row, before)));
        before = row;
    }
    return true;
}

static bool tabulate_variables(table *t, double max_points, sym *out)
{
    if (t->variables.count == 0)
        VEC_PUSH(scratch(), &t->variables, sym_const(0));
    double points = 1;
    for (int i = 0; i < t->variables.count; i++) {
        sym_range range = sym_range_of(t->variables.items[i]);
        bool is_huge = range.max > HUGE_VALUE || range.min < -HUGE_VALUE;
        points *= is_huge ? INFINITY : (double)(range.max - range.min + 1);
    }
    if (t->variables.count > MAX_VARIABLES || points > max_points)
        return false;
    return t->variables.count == 1 ? tabulate_last_variable(t, out) : tabulate_pair(t, out);
}

bool tabulate(const formula *root, bool clamps, sym *out)
{
    if (root->size > MAX_FORMULA_NODES)
        return false;
    table t = {root, .clamps = clamps};
    find_variables(&t, root);
    return tabulate_variables(&t, MAX_POINTS, out);
}

static void find_symbols(const formula *node, sym_symbol_vec *symbols)
{
    if (node->op == IR_INTS)
        sym_collect(scratch(), node->numerator, symbols);
    for (int i = 0; i < 2 && node->operands[i]; i++)
        find_symbols(node->operands[i], symbols);
}

static const sym_symbol *index_in(const formula *node)
{
    sym_symbol_vec symbols = {0};
    find_symbols(node, &symbols);
    for (int i = 0; i < symbols.count; i++)
        if (symbols.items[i]->role == SYM_INDEX)
            return symbols.items[i];
    return NULL;
}

/* Whether the step is monotonic in the given operand. Rounding preserves monotonicity. */
static bool is_monotonic(const formula *step, int operand)
{
    bool is_float = dtype_is_float(step->dtype);
    switch (step->op) {
    case IR_CAST:
        return is_float || (step->dtype == DG_INT64 && step->operands[0]->dtype != DG_UINT64);
    case IR_ADD:
    case IR_SUB:
        return is_float || step->dtype == DG_INT64;
    case IR_MUL:
    case IR_NEG:
        return is_float;
    case IR_DIV:
        return is_float && operand == 0;
    default:
        return step->op == IR_MIN || step->op == IR_MAX || step->op == IR_FLOOR ||
               step->op == IR_CEIL || step->op == IR_ROUND;
    }
}

/* The formula with its one index-dependent leaf at that leaf's maximum or minimum. NULL unless the
 * formula is monotonic in the leaf. */
static const formula *at_end(const formula *node, const sym_symbol *index, bool greatest)
{
    formula end = *node;
    if (node->op == IR_INTS) {
        if (!sym_extreme_over(node->numerator, index, greatest, &end.numerator))
            return NULL;
    } else {
        int varying = index_in(node->operands[0]) ? 0 : 1;
        bool both_vary = ir_is_binary(node->op) && index_in(node->operands[1 - varying]);
        if (both_vary || !is_monotonic(node, varying))
            return NULL;
        end.operands[varying] = at_end(node->operands[varying], index, greatest);
        if (!end.operands[varying])
            return NULL;
    }
    return ARENA_COPY(scratch(), formula, &end, 1);
}

static const formula *test_of(ir_op op, const formula *a, const formula *b)
{
    formula step = {op, DG_BOOL, {a, b}, .size = 1 + a->size + b->size};
    return ARENA_COPY(scratch(), formula, &step, 1);
}

static const formula *is_between(const formula *value, sym min, sym limit)
{
    formula ends[] = {{IR_INTS, DG_INT64, .size = 1, .numerator = min, .denominator = 1},
                      {IR_INTS, DG_INT64, .size = 1, .numerator = limit, .denominator = 1}};
    const formula *kept = ARENA_COPY(scratch(), formula, ends, 2);
    return test_of(IR_AND, test_of(IR_LE, &kept[0], value), test_of(IR_LT, value, &kept[1]));
}

static bool tabulate_over_dims(const formula *condition, sym *out)
{
    sym_symbol_vec symbols = {0};
    find_symbols(condition, &symbols);
    int highest_id = symbols.count ? symbols.items[symbols.count - 1]->id : 0;
    table t = {condition, .by_symbol = ARENA_ARRAY(scratch(), int64_t, highest_id + 1)};
    for (int i = 0; i < symbols.count; i++) {
        if (symbols.items[i]->role != SYM_BACKED)
            return false;
        VEC_PUSH(scratch(), &t.variables, symbols.items[i]->self);
    }
    return tabulate_variables(&t, MAX_CONDITION_POINTS, out);
}

bool tabulate_within(const formula *root, sym min, sym limit, sym *out)
{
    const sym_symbol *index = root->size <= MAX_FORMULA_NODES ? index_in(root) : NULL;
    const formula *first = index ? at_end(root, index, false) : NULL;
    const formula *last = index ? at_end(root, index, true) : NULL;
    sym holds;
    if (!first || !last ||
        !tabulate_over_dims(
            test_of(IR_AND, is_between(first, min, limit), is_between(last, min, limit)), &holds))
        return false;
    *out = sym_ne(holds, sym_const(0));
    return true;
}
