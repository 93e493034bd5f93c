#include "guards/space/simplest.h"

#include "base/error.h"
#include "base/integer.h"
#include "symbolic/ends.h"

#define SIZES_SAMPLED 8192
#define LARGEST_STEP 1024
/* Longer lists are not checked for redundancy, which takes quadratic time. */
#define MAX_COMPARED 64

const sym_symbol *simplest_only_dim(sym condition)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), condition, &symbols);
    return symbols.count == 1 ? symbols.items[0] : NULL;
}

sym_vec simplest_needed(sym known, sym_vec conditions)
{
    sym_vec unproven = {0};
    for (int i = 0; i < conditions.count; i++) {
        if (unproven.count > MAX_COMPARED || !sym_entails(known, conditions.items[i]))
            VEC_PUSH(scratch(), &unproven, conditions.items[i]);
    }
    if (unproven.count > MAX_COMPARED)
        return unproven;
    sym_vec needed = {0};
    for (int i = 0; i < unproven.count; i++) {
        sym others = sym_all(needed.items, needed.count);
        for (int later = i + 1; later < unproven.count; later++)
            others = sym_and(others, sym_or_zero_divisor(unproven.items[later]));
        if (!sym_entails(sym_and(known, others), unproven.items[i]))
            VEC_PUSH(scratch(), &needed, unproven.items[i]);
    }
    return needed;
}

const sym_range *simplest_ranges(sym condition, const sym_symbol_vec *sizes)
{
    sym_range *ranges =
        ARENA_COPY(scratch(), sym_range, sym_extremes(condition, sizes, HUGE_SIZE), sizes->count);
    for (int i = 0; i < sizes->count; i++)
        ranges[i].min = int_max(ranges[i].min, 0);
    return ranges;
}

sym_range simplest_range(sym condition, sym size)
{
    const sym_symbol *only = sym_as_symbol(size);
    return *simplest_ranges(condition, &(sym_symbol_vec){&only, 1, 1});
}

sym_vec simplest_bounds(sym condition, const sym_symbol_vec *sizes, int64_t cutoff)
{
    const sym_range *ranges = sym_extremes(condition, sizes, cutoff);
    sym_vec bounds = {0};
    for (int i = 0; i < sizes->count; i++) {
        VEC_PUSH(scratch(), &bounds, sym_ge(sizes->items[i]->self, sym_const(ranges[i].min)));
        VEC_PUSH(scratch(), &bounds, sym_le(sizes->items[i]->self, sym_const(ranges[i].max)));
    }
    return bounds;
}

static sym symbol_by_name(const sym_symbol *symbol, void *env)
{
    const sym_symbol *known = sym_find_symbol(env, symbol->name);
    return known ? known->self : sym_new_backed(env, symbol->name, sym_range_of(symbol->self), 0);
}

/* Rebuilds the condition under the ranges that `known` implies, so that the constructors fold
 * it. */
static sym folded_under(space *dims, sym known, sym condition)
{
    sym_env *env = sym_env_new(scratch());
    sym_vec facts = {0};
    sym_conjuncts(scratch(), known, &facts);
    for (int i = 0; i < facts.count; i++) {
        sym fact = simplest_only_dim(facts.items[i]) ? sym_map(facts.items[i], symbol_by_name, env)
                                                     : sym_const(1);
        if (fact.expr)
            sym_assume(fact);
    }
    return space_import(dims, sym_map(condition, symbol_by_name, env));
}

static void add_disjuncts(sym condition, sym_vec *parts)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (atom && atom->kind == SYM_OR) {
        add_disjuncts(atom->a, parts);
        add_disjuncts(atom->b, parts);
    } else {
        VEC_PUSH(scratch(), parts, condition);
    }
}

/* Drops the disjuncts that the others cover. */
static sym without_redundant_disjuncts(sym known, sym condition)
{
    sym_vec parts = {0};
    add_disjuncts(condition, &parts);
    for (int i = 0; parts.count > 1 && i < parts.count; i++) {
        sym disjunct = parts.items[i];
        parts.items[i] = sym_const(0);
        if (!sym_entails(sym_and(known, disjunct), sym_any(parts.items, parts.count)))
            parts.items[i] = disjunct;
    }
    return sym_any(parts.items, parts.count);
}

sym simplest_form(space *dims, sym known, sym condition)
{
    sym valid = sym_and(known, condition);
    if (sym_solve(valid, NULL) == SYM_NEVER)
        return sym_const(0);
    sym_symbol_vec named = {0};
    sym_symbol_vec sizes = {0};
    sym_collect(scratch(), condition, &named);
    for (int i = 0; i < named.count; i++) {
        if (sym_range_of(named.items[i]->self).min >= 0)
            VEC_PUSH(scratch(), &sizes, named.items[i]);
    }
    const sym_range *ends = simplest_ranges(valid, &sizes);
    sym_vec ranges = {0};
    for (int i = 0; i < sizes.count; i++) {
        sym size = sizes.items[i]->self;
        sym_range range = ends[i];
        VEC_PUSH(scratch(), &ranges,
                 (range.min == range.max ? sym_eq : sym_ge)(size, sym_const(range.min)));
        if (range.min != range.max)
            VEC_PUSH(scratch(), &ranges, sym_le(size, sym_const(range.max)));
    }
    sym boxed = sym_and(known, sym_all(ranges.items, ranges.count));
    sym_vec rest = {0};
    sym_conjuncts(scratch(), folded_under(dims, boxed, condition), &rest);
    rest = simplest_needed(boxed, rest);
    for (int i = 0; i < rest.count; i++)
        rest.items[i] = without_redundant_disjuncts(boxed, rest.items[i]);
    sym others = sym_all(rest.items, rest.count);
    ranges = simplest_needed(rest.count > MAX_COMPARED ? known : sym_and(known, others), ranges);
    return sym_and(sym_all(ranges.items, ranges.count), others);
}

/* The sampled sizes from `first`, and which of them hold. */
typedef struct samples {
    int64_t first;
    int count;
    bool *holds;
    int hold_count;
} samples;

/* An arithmetic progression of samples that all hold. */
typedef struct run {
    int start;
    int length;
    int step;
} run;

static run longest_run(const samples *seen, int offset, int step)
{
    run best = {.step = step};
    for (int index = offset, length = 0; index < seen->count; index += step) {
        length = seen->holds[index] ? length + 1 : 0;
        if (length > best.length)
            best = (run){index - (length - 1) * step, length, step};
    }
    return best;
}

static bool spans_most(const samples *seen, run candidate)
{
    return candidate.length > 1 && 2 * candidate.length * candidate.step > seen->count;
}

/* Prefers a plain range if it has most of the samples that hold, then multiples of a step, then any
 * progression. A step must admit more sizes than the range. */
static run simplest_run(const samples *seen)
{
    run plain = longest_run(seen, 0, 1);
    if (2 * plain.length > seen->hold_count)
        return plain;
    for (int any_offset = 0; any_offset < 2; any_offset++) {
        for (int step = 2; step <= LARGEST_STEP; step++) {
            for (int shift = 0; shift < (any_offset ? step : 1); shift++) {
                run candidate =
                    longest_run(seen, (int)int_floor_mod(shift - seen->first, step), step);
                if (spans_most(seen, candidate) && candidate.length > plain.length)
                    return candidate;
            }
        }
    }
    return plain;
}

bool simplest_progression(sym condition, const sym_symbol *size, sym_range within, int64_t *point,
                          declaration *out)
{
    samples seen = {within.min,
                    .count = (int)int_min(within.max - within.min, SIZES_SAMPLED - 1) + 1};
    seen.holds = ARENA_ARRAY(scratch(), bool, seen.count);
    int64_t before = point[size->id];
    for (int i = 0; i < seen.count; i++) {
        point[size->id] = seen.first + i;
        seen.holds[i] = condition_holds(condition, point);
        seen.hold_count += seen.holds[i];
    }
    point[size->id] = before;
    if (seen.hold_count == 0)
        return false;
    run best = simplest_run(&seen);
    int64_t min = seen.first + best.start;
    int64_t max = min + (int64_t)(best.length - 1) * best.step;
    if (best.start + best.length * best.step >= seen.count)
        max = within.max == INT64_MAX ? DG_UNBOUNDED : within.max - (within.max - min) % best.step;
    *out = declaration_of_range(min, max, best.step);
    return true;
}
