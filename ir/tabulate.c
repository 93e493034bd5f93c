#include "ir/tabulate.h"

#include <math.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "ir/scalar.h"

#define MOST_POINTS 20000
#define MOST_NODES 200
#define MOST_VARIABLES 2
#define MOST_STEPS 100
#define LARGEST_DIVISOR 100
#define HUGE_VALUE ((int64_t)1 << 32)

typedef struct table {
    const formula *root;
    bool clamps;
    sym_vec variables;
    int64_t at[MOST_VARIABLES];
} table;

static int place_of(const table *t, sym variable)
{
    int place = 0;
    while (place < t->variables.count && !sym_same(t->variables.items[place], variable))
        place++;
    return place;
}

static void find_variables(table *t, const formula *node)
{
    if (node->op == IR_INTS && node->numerator.expr &&
        place_of(t, node->numerator) == t->variables.count)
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

static scalar value_of(const table *t, const formula *node)
{
    if (node->op == IR_CONSTANT)
        return (scalar){.real = node->constant};
    if (node->op == IR_INTS) {
        sym numerator = node->numerator;
        int64_t whole = numerator.expr ? t->at[place_of(t, numerator)] : numerator.value;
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

/* A line p * x // q, which a scaled size follows at all or nearly all points. */
typedef struct line {
    int64_t p;
    int64_t q;
} line;

static int64_t residue(const int64_t *values, sym_range range, line fit, int64_t x)
{
    return values[x - range.min] - int_floor_div(fit.p * x, fit.q);
}

static int64_t count_steps(const int64_t *values, sym_range range, line fit)
{
    int64_t steps = 0;
    for (int64_t x = range.min + 1; x <= range.max && steps <= MOST_STEPS; x++)
        steps += residue(values, range, fit, x) != residue(values, range, fit, x - 1);
    return steps;
}

static bool write_as_steps(sym variable, const int64_t *values, sym_range range, sym *out)
{
    int64_t width = int_max(range.max - range.min, 1);
    double slope = (double)(values[range.max - range.min] - values[0]) / (double)width;
    line best = {0, 1};
    for (int64_t q = 1; q <= LARGEST_DIVISOR && fabs(slope) < MOST_POINTS; q++) {
        line fit = {llround(slope * (double)q), q};
        best = count_steps(values, range, fit) + 1 < count_steps(values, range, best) ? fit : best;
    }
    if (count_steps(values, range, best) > MOST_STEPS)
        return false;
    *out = sym_div(sym_scale(variable, best.p), sym_const(best.q));
    for (int64_t x = range.min, before = 0; x <= range.max; x++) {
        int64_t now = residue(values, range, best, x);
        if (now != before)
            *out = sym_add(*out, sym_scale(sym_ge(variable, sym_const(x)), now - before));
        before = now;
    }
    return true;
}

static bool tabulate_last(table *t, sym *out)
{
    int last = t->variables.count - 1;
    sym_range range = sym_range_of(t->variables.items[last]);
    int64_t *values = ARENA_ARRAY(scratch(), int64_t, range.max - range.min + 1);
    for (t->at[last] = range.min; t->at[last] <= range.max; t->at[last]++) {
        int64_t value = value_of(t, t->root).whole;
        if (t->root->dtype == DG_UINT64 && value < 0)
            value = INT64_MAX;
        int64_t clamped = int_max(int_min(value, HUGE_VALUE), -HUGE_VALUE);
        if (clamped != value && !t->clamps)
            return false;
        values[t->at[last] - range.min] = clamped;
    }
    return write_as_steps(t->variables.items[last], values, range, out);
}

static bool tabulate_pair(table *t, sym *out)
{
    sym first = t->variables.items[0];
    sym_range range = sym_range_of(first);
    sym before = sym_const(0);
    *out = before;
    for (t->at[0] = range.min; t->at[0] <= range.max; t->at[0]++) {
        sym row;
        if (!tabulate_last(t, &row) || sym_weight(*out) > 20 * MOST_STEPS)
            return false;
        *out = sym_add(*out, sym_mul(sym_ge(first, sym_const(t->at[0])), sym_sub(row, before)));
        before = row;
    }
    return true;
}

bool tabulate(const formula *root, bool clamps, sym *out)
{
    if (root->size > MOST_NODES)
        return false;
    table t = {root, .clamps = clamps};
    find_variables(&t, root);
    if (t.variables.count == 0)
        VEC_PUSH(scratch(), &t.variables, sym_const(0));
    double points = 1;
    for (int i = 0; i < t.variables.count; i++) {
        sym_range range = sym_range_of(t.variables.items[i]);
        bool is_far = range.max > HUGE_VALUE || range.min < -HUGE_VALUE;
        points *= is_far ? INFINITY : (double)(range.max - range.min + 1);
    }
    if (t.variables.count > MOST_VARIABLES || points > MOST_POINTS)
        return false;
    return t.variables.count == 1 ? tabulate_last(&t, out) : tabulate_pair(&t, out);
}
