#include "ir/table_fit.h"

#include <math.h>

#include "base/error.h"
#include "base/integer.h"

/* A step is a jump in the table's values. Each costs the expression one term. */
#define MAX_STEPS 100
#define MAX_ROUGH_STEPS 4096
/* A longer sum is wrapped in one atom, since products of it would have too many terms. */
#define MAX_UNWRAPPED_TERMS 16
#define LARGEST_DIVISOR 100
#define MAX_SLOPE 20000
#define MAX_PERIOD 1024

typedef struct points {
    sym variable;
    const int64_t *values;
    sym_range range;
} points;

static int64_t value_at(const points *table, int64_t x)
{
    return table->values[x - table->range.min];
}

/* Adds by halves, since each addition copies its terms. */
static sym sum_of(const sym *terms, int count)
{
    if (count < 2)
        return count ? terms[0] : sym_const(0);
    return sym_add(sum_of(terms, count / 2), sum_of(terms + count / 2, count - count / 2));
}

static void add_step(sym_vec *terms, sym variable, int64_t from, int64_t height)
{
    if (height != 0)
        VEC_PUSH(scratch(), terms, sym_scale(sym_ge(variable, sym_const(from)), height));
}

/* A line p * x // q, which a scaled size follows at all or nearly all points. */
typedef struct line {
    int64_t p;
    int64_t q;
} line;

static int64_t residual(const points *table, line fit, int64_t x)
{
    return value_at(table, x) - int_floor_div(fit.p * x, fit.q);
}

static int64_t count_steps(const points *table, line fit, int64_t max)
{
    int64_t steps = 0;
    for (int64_t x = table->range.min + 1; x <= table->range.max && steps <= max; x++)
        steps += residual(table, fit, x) != residual(table, fit, x - 1);
    return steps;
}

static bool fit_line_with_steps(const points *table, int64_t max_steps, sym *out)
{
    sym_range range = table->range;
    double slope = (double)(value_at(table, range.max) - value_at(table, range.min)) /
                   (double)int_max(range.max - range.min, 1);
    line best = {0, 1};
    int64_t min_count = count_steps(table, best, max_steps);
    for (int64_t q = 1; q <= LARGEST_DIVISOR && fabs(slope) < MAX_SLOPE; q++) {
        line fit = {llround(slope * (double)q), q};
        int64_t steps = count_steps(table, fit, min_count);
        if (steps + 1 < min_count) {
            best = fit;
            min_count = steps;
        }
    }
    if (min_count > max_steps)
        return false;
    sym_vec terms = {0};
    VEC_PUSH(scratch(), &terms, sym_div(sym_scale(table->variable, best.p), sym_const(best.q)));
    for (int64_t x = range.min, before = 0; x <= range.max; x++) {
        add_step(&terms, table->variable, x, residual(table, best, x) - before);
        before = residual(table, best, x);
    }
    *out = sum_of(terms.items, terms.count);
    return true;
}

/* An interval over which a pattern repeats, rising by the same amount each period. Rounding to a
 * float gives one such interval between consecutive powers of 2. */
typedef struct staircase {
    int64_t first;
    int64_t last;
    int64_t period;
    int64_t rise;
} staircase;

/* The staircase starting at `first` that covers the most points per step. */
static staircase staircase_from(const points *table, int64_t first, int64_t *steps)
{
    staircase best = {first, first, 1, 0};
    *steps = 1;
    for (int64_t period = 1, needed = 1; period <= MAX_PERIOD && first + period <= table->range.max;
         period++) {
        staircase next = {first, first + period, period,
                          value_at(table, first + period) - value_at(table, first)};
        while (next.last < table->range.max &&
               value_at(table, next.last + 1) - value_at(table, next.last + 1 - period) ==
                   next.rise)
            next.last++;
        if ((next.last - first) * *steps > (best.last - first) * needed) {
            best = next;
            *steps = needed;
        }
        needed += value_at(table, first + period) != value_at(table, first + period - 1);
    }
    return best;
}

/* Appends terms for the staircase's rise, which is 0 before its start and constant after its
 * end. */
static void add_staircase(const points *table, staircase part, sym_vec *terms)
{
    sym inside = sym_min(sym_max(table->variable, sym_const(part.first)), sym_const(part.last));
    /* Each step of the pattern is taken once in each period. */
    for (int64_t x = part.first + 1; x <= part.first + part.period; x++) {
        int64_t height = value_at(table, x) - value_at(table, x - 1);
        if (height == 0)
            continue;
        sym times = sym_div(sym_offset(inside, part.period - x), sym_const(part.period));
        VEC_PUSH(scratch(), terms, sym_scale(times, height));
    }
}

static bool fit_staircases(const points *table, sym *out)
{
    VEC(staircase) parts = {0};
    int64_t total = 0;
    for (int64_t x = table->range.min; x < table->range.max;
         x = parts.items[parts.count - 1].last) {
        int64_t steps = 0;
        VEC_PUSH(scratch(), &parts, staircase_from(table, x, &steps));
        total += steps;
        if (total > MAX_STEPS)
            return false;
    }
    sym_vec terms = {0};
    VEC_PUSH(scratch(), &terms, sym_const(table->values[0]));
    for (int i = 0; i < parts.count; i++)
        add_staircase(table, parts.items[i], &terms);
    *out = sum_of(terms.items, terms.count);
    return true;
}

/* Wraps the expression in a min and a max, so that interval arithmetic sees its range and later
 * arithmetic does not expand its terms. The peak is raised by 1 so that the min is not simplified
 * away. */
static sym as_one_atom(const points *table, sym fitted)
{
    int64_t min = INT64_MAX;
    int64_t peak = table->range.min;
    for (int64_t x = table->range.min; x <= table->range.max; x++) {
        min = int_min(min, value_at(table, x));
        peak = value_at(table, x) > value_at(table, peak) ? x : peak;
    }
    sym raised = sym_add(fitted, sym_eq(table->variable, sym_const(peak)));
    return sym_max(sym_min(raised, sym_const(value_at(table, peak))), sym_const(min));
}

bool table_fit(sym variable, const int64_t *values, sym_range range, bool is_rough, sym *out)
{
    points table = {variable, values, range};
    if (!fit_line_with_steps(&table, MAX_STEPS, out) && !fit_staircases(&table, out) &&
        !(is_rough && fit_line_with_steps(&table, MAX_ROUGH_STEPS, out)))
        return false;
    if (out->expr && out->expr->term_count > MAX_UNWRAPPED_TERMS)
        *out = as_one_atom(&table, *out);
    return true;
}
