#include "guards/space/points.h"

#include "base/error.h"
#include "base/integer.h"

/* How far above its first size points_last takes an unbounded dim. */
#define UNBOUNDED_DIM_RANGE 65536

static bool is_assumed_nonempty(const dim *candidate)
{
    return candidate->mode != DIM_STRICT && candidate->mode != DIM_STATIC &&
           candidate->mode != DIM_ELEMENT;
}

sym points_nonempty(const space *dims, sym about)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), about, &symbols);
    sym_vec nonempty = {0};
    for (int i = 0; i < symbols.count; i++) {
        if (is_assumed_nonempty(&dims->dims.items[symbols.items[i]->id]))
            VEC_PUSH(scratch(), &nonempty, sym_ge(symbols.items[i]->self, sym_const(1)));
    }
    return sym_all(nonempty.items, nonempty.count);
}

typedef struct nonempty_mapping {
    const space *dims;
    sym_env *env;
} nonempty_mapping;

static sym nonempty_symbol(const sym_symbol *symbol, void *context)
{
    const nonempty_mapping *into = context;
    sym_range range = sym_range_of(symbol->self);
    if (is_assumed_nonempty(&into->dims->dims.items[symbol->id]))
        range.min = 1;
    return sym_new_backed(into->env, symbol->name, range, range.min);
}

sym points_simplified_if_nonempty(space *dims, sym condition)
{
    return space_import(dims, sym_map(condition, nonempty_symbol,
                                      &(nonempty_mapping){dims, sym_env_new(scratch())}));
}

sym_answer points_first(const space *dims, sym subspace, int64_t **point)
{
    sym_symbol_vec order = {0};
    sym_vec nonempty = {0};
    for (int i = 0; i < dims->dims.count; i++) {
        const dim *each = &dims->dims.items[i];
        VEC_PUSH(scratch(), &order, sym_as_symbol(each->symbol));
        if (is_assumed_nonempty(each))
            VEC_PUSH(scratch(), &nonempty, sym_ge(each->symbol, sym_const(1)));
    }
    *point = space_example(dims);
    sym preferred = sym_and(subspace, sym_all(nonempty.items, nonempty.count));
    if (sym_solve_first(preferred, &order, *point) == SYM_POSSIBLE)
        return SYM_POSSIBLE;
    return sym_solve_first(subspace, &order, *point);
}

sym_answer points_first_from(const space *dims, const int64_t *start, sym narrower, int64_t **point)
{
    sym_symbol_vec order = {0};
    sym_collect(scratch(), narrower, &order);
    *point = ARENA_COPY(scratch(), int64_t, start, dims->dims.count);
    sym preferred = sym_and(narrower, points_nonempty(dims, narrower));
    if (sym_solve_first(preferred, &order, *point) == SYM_POSSIBLE)
        return SYM_POSSIBLE;
    return sym_solve_first(narrower, &order, *point);
}

int64_t *points_last(const space *dims, sym subspace, const sym_symbol_vec *large)
{
    int64_t *point = NULL;
    if (points_first(dims, subspace, &point) != SYM_POSSIBLE)
        return NULL;
    for (int i = 0; i < large->count; i++) {
        sym size = large->items[i]->self;
        int64_t max = 0;
        sym_answer answer = sym_maximum(subspace, size, &max);
        if (answer != SYM_POSSIBLE || max == INT64_MAX) {
            sym near = sym_le(
                size, sym_const(int_checked_add(point[large->items[i]->id], UNBOUNDED_DIM_RANGE)));
            answer = sym_maximum(sym_and(subspace, near), size, &max);
        }
        if (answer == SYM_POSSIBLE)
            subspace = sym_and(subspace, sym_eq(size, sym_const(max)));
    }
    return points_first(dims, subspace, &point) == SYM_POSSIBLE ? point : NULL;
}

sym points_after(const sym_symbol_vec *order, const int64_t *point)
{
    sym later = sym_const(0);
    for (int i = order->count - 1; i >= 0; i--) {
        sym size = order->items[i]->self;
        sym at_point = sym_const(point[order->items[i]->id]);
        later = sym_or(sym_gt(size, at_point), sym_and(sym_eq(size, at_point), later));
    }
    return later;
}

bool points_precede(const space *dims, const int64_t *a, const int64_t *b)
{
    for (int i = 0; i < dims->dims.count; i++) {
        if (dims->dims.items[i].mode == DIM_STRICT && a[i] != b[i])
            return a[i] < b[i];
    }
    return false;
}

int64_t *points_bisect(const space *dims, sym subspace, const sym_symbol_vec *order, int64_t *from,
                       point_test test, void *context)
{
    for (int i = 0; i < order->count; i++) {
        sym size = order->items[i]->self;
        int id = order->items[i]->id;
        for (int64_t low = 0; low < from[id];) {
            int64_t middle = low + (from[id] - 1 - low) / 2;
            int64_t *point =
                points_last(dims, sym_and(subspace, sym_le(size, sym_const(middle))), order);
            if (point && test(point, context))
                from = point;
            else
                low = middle + 1;
        }
        subspace = sym_and(subspace, sym_eq(size, sym_const(from[id])));
    }
    return from;
}

sym points_at_least_two(sym about)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), about, &symbols);
    sym at_least_two = sym_const(1);
    for (int i = 0; i < symbols.count; i++)
        at_least_two = sym_and(at_least_two, sym_ge(symbols.items[i]->self, sym_const(2)));
    return at_least_two;
}
