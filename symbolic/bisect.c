#include "symbolic/bisect.h"

#include <math.h>

#include "base/cancel.h"
#include "symbolic/internal.h"

#define NARROWING_ROUNDS 4
#define BOUNDING_SPLITS 300

typedef struct search {
    sym_vec parts;           /* The conjuncts. */
    sym_symbol_vec *symbols; /* Those of each part. */
    atom_vec atoms;
    sym_range *box; /* By atom id. */
    int64_t boxes_left;
    bool gave_up;
} search;

/* `also` is an expression whose range is wanted in each box. One of the two is not constant. */
static search search_new(sym condition, sym also)
{
    search s = {.atoms = collect_atoms(scratch(), (sym[]){condition, also}, 2)};
    sym_conjuncts(scratch(), condition, &s.parts);
    s.symbols = ARENA_ARRAY(scratch(), sym_symbol_vec, s.parts.count);
    for (int i = 0; i < s.parts.count; i++)
        sym_collect(scratch(), s.parts.items[i], &s.symbols[i]);
    const sym_env *env = sym_from_atom(s.atoms.items[0]).expr->env;
    s.box = ARENA_COPY(scratch(), sym_range, env->ranges.items, env->ranges.count);
    return s;
}

static sym_range *side_of(const search *s, const sym_symbol *symbol)
{
    return &s->box[symbol->self.expr->terms[0].factors[0]->id];
}

static uint64_t width(sym_range side)
{
    return (uint64_t)side.max - (uint64_t)side.min;
}

/* Whether some part is false throughout the box. */
static bool is_refuted(const search *s)
{
    for (int i = 0; i < s->atoms.count; i++) {
        const sym_atom *atom = s->atoms.items[i];
        if (!atom->symbol)
            s->box[atom->id] = range_of_atom(atom, s->box);
    }
    for (int i = 0; i < s->parts.count; i++) {
        if (range_of_polynomial(s->parts.items[i], s->box).max == 0)
            return true;
    }
    return false;
}

/* The widest side of the undecided part that has the fewest points left, or NULL. */
static sym_range *choose_side(const search *s, bool *all_hold)
{
    sym_range *chosen = NULL;
    double fewest = INFINITY;
    *all_hold = true;
    for (int i = 0; i < s->parts.count; i++) {
        if (range_of_polynomial(s->parts.items[i], s->box).min > 0)
            continue;
        *all_hold = false;
        sym_range *widest = NULL;
        double points = 1;
        for (int k = 0; k < s->symbols[i].count; k++) {
            sym_range *side = side_of(s, s->symbols[i].items[k]);
            points *= (double)width(*side) + 1;
            if (width(*side) > (widest ? width(*widest) : 0))
                widest = side;
        }
        if (widest && (!chosen || points < fewest)) {
            chosen = widest;
            fewest = points;
        }
    }
    return chosen;
}

static int64_t midpoint(int64_t low, int64_t high)
{
    return low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
}

/* The half nearer to 0 comes first, and is the smaller one where the side is vast. */
static void split(sym_range side, sym_range halves[2])
{
    const int64_t vast = (int64_t)1 << 20;
    int64_t cut = midpoint(side.min, side.max);
    if (side.min < 0 && side.max >= 0)
        cut = -1;
    else if (side.min >= 0 && cut / vast > side.min)
        cut = 16 * side.min + 15;
    else if (side.max < 0 && cut / vast < side.max)
        cut = 16 * side.max;
    halves[cut < 0] = (sym_range){side.min, cut};
    halves[cut >= 0] = (sym_range){cut + 1, side.max};
}

/* On success the box is left as one where every part holds. */
static bool explore(search *s)
{
    cancel_point();
    if (s->boxes_left-- <= 0) {
        s->gave_up = true;
        return false;
    }
    if (is_refuted(s))
        return false;
    bool all_hold = false;
    sym_range *side = choose_side(s, &all_hold);
    if (!side) {
        s->gave_up |= !all_hold; /* Only an overflow leaves a point undecided. */
        return all_hold;
    }
    sym_range whole = *side;
    sym_range halves[2];
    split(whole, halves);
    for (int i = 0; i < 2; i++) {
        *side = halves[i];
        if (explore(s))
            return true;
    }
    *side = whole;
    return false;
}

static bool is_refuted_within(const search *s, sym_range *side, int64_t from, int64_t to)
{
    *side = (sym_range){int_min(from, to), int_max(from, to)};
    return is_refuted(s);
}

/* Moves `end` towards `other`, past the longest stretch that is refuted as a whole. */
static int64_t shave(const search *s, sym_range *side, int64_t end, int64_t other)
{
    int64_t refuted = end;
    int64_t open = other;
    if (!is_refuted_within(s, side, end, end) || is_refuted_within(s, side, end, other))
        return end;
    for (;;) {
        int64_t low = int_min(refuted, open);
        int64_t middle = midpoint(low, int_max(refuted, open));
        if (middle == low)
            return open;
        *(is_refuted_within(s, side, end, middle) ? &refuted : &open) = middle;
    }
}

static void narrow_side(const search *s, sym_range *side)
{
    sym_range range = *side;
    for (int round = 0; round < NARROWING_ROUNDS; round++) {
        range.min = shave(s, side, range.min, range.max);
        range.max = shave(s, side, range.max, range.min);
    }
    *side = range;
}

sym_range bisect_narrow(sym condition, const sym_symbol *symbol)
{
    search s = search_new(condition, sym_const(0));
    narrow_side(&s, side_of(&s, symbol));
    return *side_of(&s, symbol);
}

static bool is_unbounded(sym_range side)
{
    return side.min == INT64_MIN || side.max == INT64_MAX;
}

/* Finds the bounds that the condition itself states. Returns whether every side then has them. */
static bool close_sides(const search *s)
{
    bool closed = true;
    for (int i = 0; i < s->atoms.count; i++) {
        sym_range *side = &s->box[s->atoms.items[i]->id];
        if (s->atoms.items[i]->symbol && is_unbounded(*side)) {
            narrow_side(s, side);
            closed = closed && !is_unbounded(*side);
        }
    }
    return closed;
}

sym_answer bisect_solve(sym condition, int64_t boxes_if_bounded, int64_t boxes_if_not,
                        int64_t *point)
{
    search s = search_new(condition, sym_const(0));
    s.boxes_left = close_sides(&s) ? boxes_if_bounded : boxes_if_not;
    if (!explore(&s))
        return s.gave_up ? SYM_UNKNOWN : SYM_NEVER;
    for (int i = 0; i < s.atoms.count; i++) {
        const sym_atom *atom = s.atoms.items[i];
        if (atom->symbol)
            point[atom->symbol->id] = int_min(int_max(0, s.box[atom->id].min), s.box[atom->id].max);
    }
    return SYM_POSSIBLE;
}

typedef struct bounded_box {
    sym_range *sides; /* In the order of the symbols. */
    int64_t bound;    /* Of the objective in it; INT64_MIN if the box is refuted. */
} bounded_box;

static bounded_box bound_box(const search *s, const sym_symbol_vec *symbols, const sym_range *sides,
                             sym objective)
{
    for (int i = 0; i < symbols->count; i++)
        *side_of(s, symbols->items[i]) = sides[i];
    return (bounded_box){ARENA_COPY(scratch(), sym_range, sides, symbols->count),
                         is_refuted(s) ? INT64_MIN : range_of_polynomial(objective, s->box).max};
}

int64_t bisect_upper_bound(sym condition, sym objective)
{
    search s = search_new(condition, objective);
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), condition, &symbols);
    sym_collect(scratch(), objective, &symbols);
    sym_range *sides = ARENA_ARRAY(scratch(), sym_range, symbols.count);
    for (int i = 0; i < symbols.count; i++)
        sides[i] = *side_of(&s, symbols.items[i]);
    VEC(bounded_box) boxes = {0};
    VEC_PUSH(scratch(), &boxes, bound_box(&s, &symbols, sides, objective));
    for (int splits = 0;; splits++) {
        bounded_box *top = boxes.items;
        for (int i = 1; i < boxes.count; i++)
            top = boxes.items[i].bound >= top->bound ? &boxes.items[i] : top;
        int widest = 0;
        for (int i = 0; i < symbols.count; i++) {
            widest = width(top->sides[i]) > width(top->sides[widest]) ? i : widest;
            sides[i] = (sym_range){top->sides[i].max, top->sides[i].max};
        }
        /* Sizes grow with their dims, so the far corner usually attains the bound. */
        if (splits == BOUNDING_SPLITS || width(top->sides[widest]) == 0 ||
            bound_box(&s, &symbols, sides, objective).bound == top->bound)
            return top->bound;
        sym_range halves[2];
        sym_range *kept = top->sides;
        split(kept[widest], halves);
        kept[widest] = halves[0];
        *top = bound_box(&s, &symbols, kept, objective);
        kept[widest] = halves[1];
        VEC_PUSH(scratch(), &boxes, bound_box(&s, &symbols, kept, objective));
    }
}
