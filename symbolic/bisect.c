#include "symbolic/bisect.h"

#include <math.h>

#include "base/cancel.h"
#include "symbolic/internal.h"

#define NARROWING_ROUNDS 4
#define MAX_UPPER_BOUND_SPLITS 300
/* With fewer atoms than this, pruning the decided ones costs more than it saves. */
#define MIN_ATOMS_TO_PRUNE 48

typedef struct conjunct {
    sym condition;
    sym_symbol_vec symbols;
} conjunct;

typedef struct search {
    VEC(conjunct) parts;
    atom_vec atoms;
    conjunct *spare_parts; /* Storage for the pruned copies of `parts` and `atoms`. */
    const sym_atom **spare_atoms;
    sym_range *box; /* By atom id. */
    int64_t boxes_left;
    bool gave_up;
} search;

/* Each box also gives the range of `objective_or_zero`. It and `condition` must not both be
 * constant. */
static search search_new(sym condition, sym objective_or_zero)
{
    search s = {.atoms = collect_outer_atoms(scratch(), (sym[]){condition, objective_or_zero}, 2)};
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    for (int i = 0; i < parts.count; i++) {
        conjunct part = {parts.items[i], {0}};
        sym_collect(scratch(), part.condition, &part.symbols);
        VEC_PUSH(scratch(), &s.parts, part);
    }
    s.box = box_over(&s.atoms);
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

/* Whether some conjunct is false throughout the box. */
static bool is_refuted(const search *s)
{
    box_propagate(s->box, &s->atoms);
    for (int i = 0; i < s->parts.count; i++) {
        if (range_of_polynomial(s->parts.items[i].condition, s->box).max == 0)
            return true;
    }
    return false;
}

/* The range to split next: the widest one of the undecided conjunct that has the fewest points
 * left. NULL if there is none. */
static sym_range *choose_side(const search *s, bool *all_hold)
{
    sym_range *chosen = NULL;
    double min_count = INFINITY;
    *all_hold = true;
    for (int i = 0; i < s->parts.count; i++) {
        if (range_of_polynomial(s->parts.items[i].condition, s->box).min > 0)
            continue;
        *all_hold = false;
        sym_range *widest = NULL;
        double points = 1;
        for (int k = 0; k < s->parts.items[i].symbols.count; k++) {
            sym_range *side = side_of(s, s->parts.items[i].symbols.items[k]);
            points *= (double)width(*side) + 1;
            if (width(*side) > (widest ? width(*widest) : 0))
                widest = side;
        }
        if (widest && (!chosen || points < min_count)) {
            chosen = widest;
            min_count = points;
        }
    }
    return chosen;
}

static int64_t midpoint(int64_t low, int64_t high)
{
    return low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
}

/* Where to split a range: the last value of the lower half. A huge range is split close to 0, where
 * most answers lie. */
static int64_t split_point_of(sym_range side)
{
    const int64_t max_ratio = (int64_t)1 << 20;
    int64_t cut = midpoint(side.min, side.max);
    if (side.min < 0 && side.max >= 0)
        cut = -1;
    else if (side.min >= 0 && cut / max_ratio > side.min)
        cut = 16 * side.min + 15;
    else if (side.max < 0 && cut / max_ratio < side.max)
        cut = 16 * side.max;
    return cut;
}

/* The half nearer to 0 comes first. */
static void split(sym_range side, sym_range halves[2])
{
    int64_t cut = split_point_of(side);
    halves[cut < 0] = (sym_range){side.min, cut};
    halves[cut >= 0] = (sym_range){cut + 1, side.max};
}

static void mark_factors(sym a, uint64_t walk)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++)
            state_of_atom(a.expr->terms[t].factors[f])->visit = walk;
    }
}

static bool is_undecided(const search *s, const sym_atom *atom, uint64_t walk)
{
    return state_of_atom(atom)->visit == walk && !is_point(s->box[atom->id]);
}

/* Drops the atoms that are constant throughout the box, and the atoms that only they use. Each
 * entry of a long list of sizes is then evaluated only in the boxes near it. */
static void prune_atoms(search *s)
{
    uint64_t walk = ++sym_from_atom(s->atoms.items[0]).expr->env->visits;
    for (int i = 0; i < s->parts.count; i++)
        mark_factors(s->parts.items[i].condition, walk);
    int count = 0;
    for (int i = s->atoms.count - 1; i >= 0; i--) {
        if (is_undecided(s, s->atoms.items[i], walk)) {
            mark_factors(s->atoms.items[i]->a, walk);
            mark_factors(s->atoms.items[i]->b, walk);
            count++;
        }
    }
    /* Prune only if the list halves, so that all copies on one search path fit the spare
     * storage. */
    if (count > s->atoms.count / 2)
        return;
    atom_vec undecided = {s->spare_atoms, 0, count};
    for (int i = 0; i < s->atoms.count; i++) {
        if (is_undecided(s, s->atoms.items[i], walk))
            undecided.items[undecided.count++] = s->atoms.items[i];
    }
    s->spare_atoms += count;
    s->atoms = undecided;
}

static bool may_fail(const search *s, const conjunct *part)
{
    return range_of_polynomial(part->condition, s->box).min == 0;
}

static void prune_parts(search *s)
{
    int count = 0;
    for (int i = 0; i < s->parts.count; i++)
        count += may_fail(s, &s->parts.items[i]);
    if (count > s->parts.count / 2)
        return;
    conjunct *undecided = s->spare_parts;
    for (int i = 0; i < s->parts.count; i++) {
        if (may_fail(s, &s->parts.items[i]))
            *s->spare_parts++ = s->parts.items[i];
    }
    s->parts.items = undecided;
    s->parts.count = count;
}

/* The conjunct as a size_list atom, or NULL. */
static const sym_atom *as_list(const conjunct *part)
{
    const sym_atom *atom = sym_as_atom(part->condition);
    return atom && state_of_atom(atom)->list.variable ? atom : NULL;
}

/* Shrinks each half to the sizes that are listed for the side, so that no box is spent on the gaps
 * between them. */
static void skip_unlisted(const search *s, const sym_range *side, sym_range halves[2])
{
    for (int i = 0; i < s->parts.count; i++) {
        const sym_atom *list = as_list(&s->parts.items[i]);
        if (!list || side != side_of(s, s->parts.items[i].symbols.items[0]))
            continue;
        for (int half = 0; half < 2; half++)
            halves[half] = size_list_hull_within(list, halves[half]);
    }
}

/* Depth-first search. On success, every conjunct holds throughout the box that is left in `s`. */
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
    skip_unlisted(s, side, halves);
    search inner = *s;
    if (inner.atoms.count >= MIN_ATOMS_TO_PRUNE) {
        prune_parts(&inner);
        prune_atoms(&inner);
    }
    bool is_found = false;
    for (int i = 0; i < 2 && !is_found && inner.boxes_left >= 0; i++) {
        *side = halves[i];
        is_found = side->min <= side->max && explore(&inner);
    }
    s->boxes_left = inner.boxes_left;
    s->gave_up = inner.gave_up;
    if (!is_found)
        *side = whole;
    return is_found;
}

static bool is_refuted_within(const search *s, sym_range *side, int64_t from, int64_t to)
{
    *side = (sym_range){int_min(from, to), int_max(from, to)};
    return is_refuted(s);
}

/* Moves the bound `end` towards `other`, past the longest interval that is refuted as a whole. */
static int64_t shave(const search *s, sym_range *side, int64_t end, int64_t other)
{
    int64_t refuted = end;
    int64_t unrefuted = other;
    if (!is_refuted_within(s, side, end, end) || is_refuted_within(s, side, end, other))
        return end;
    for (;;) {
        sym_range between = {int_min(refuted, unrefuted), int_max(refuted, unrefuted)};
        if (width(between) <= 1)
            return unrefuted;
        int64_t middle =
            int_min(int_max(split_point_of(between), between.min + 1), between.max - 1);
        *(is_refuted_within(s, side, end, middle) ? &refuted : &unrefuted) = middle;
    }
}

static void narrow_side(const search *s, sym_range *side)
{
    sym_range range = *side;
    for (int round = 0; round < NARROWING_ROUNDS; round++) {
        sym_range before = range;
        range.min = shave(s, side, range.min, range.max);
        range.max = shave(s, side, range.max, range.min);
        if (range.min == before.min && range.max == before.max)
            break;
    }
    *side = range;
}

void bisect_narrow_side(sym condition, atom_vec atoms, sym_range *box, sym_range *side)
{
    narrow_side(&(search){{&(conjunct){.condition = condition}, 1, 1}, atoms, .box = box}, side);
}

sym_range bisect_narrow(sym condition, const sym_symbol *symbol)
{
    search s = search_new(condition, sym_const(0));
    narrow_side(&s, side_of(&s, symbol));
    return *side_of(&s, symbol);
}

const sym_range *bisect_narrow_each(sym condition, const sym_symbol_vec *symbols)
{
    search s = search_new(condition, sym_const(0));
    sym_range *ranges = ARENA_ARRAY(scratch(), sym_range, symbols->count);
    for (int i = symbols->count - 1; i >= 0; i--) {
        narrow_side(&s, side_of(&s, symbols->items[i]));
        ranges[i] = *side_of(&s, symbols->items[i]);
    }
    return ranges;
}

static bool is_unbounded(sym_range side)
{
    return side.min == INT64_MIN || side.max == INT64_MAX;
}

/* Applies the conjuncts that compare a symbol with a number. False if they leave it no value. */
static bool apply_plain_bounds(const search *s)
{
    for (int i = 0; i < s->parts.count; i++) {
        const sym_atom *atom = sym_as_atom(s->parts.items[i].condition);
        if (!atom || atom->kind != SYM_GE)
            continue;
        sym_sides sides = sym_sides_of(atom);
        const sym_symbol *symbol = sym_as_symbol(sides.left.expr ? sides.left : sides.right);
        if (!symbol)
            continue;
        sym_range *side = side_of(s, symbol);
        if (sides.left.expr)
            side->min = int_max(side->min, sides.right.value);
        else
            side->max = int_min(side->max, sides.left.value);
        if (side->min > side->max)
            return false;
    }
    return true;
}

/* Narrows unbounded symbols to the bounds that the condition states. Returns whether all symbols
 * are then bounded. */
static bool bound_unbounded_sides(const search *s)
{
    /* Most bounds come from a conjunct on one symbol, which is far cheaper to evaluate than the
     * whole condition. */
    for (int i = 0; s->parts.count > 1 && i < s->parts.count; i++) {
        sym_range *side = s->parts.items[i].symbols.count == 1
                              ? side_of(s, s->parts.items[i].symbols.items[0])
                              : NULL;
        if (side && is_unbounded(*side)) {
            sym part = s->parts.items[i].condition;
            bisect_narrow_side(part, collect_outer_atoms(scratch(), &part, 1), s->box, side);
        }
    }
    bool all_bounded = true;
    for (int i = 0; i < s->atoms.count; i++) {
        sym_range *side = &s->box[s->atoms.items[i]->id];
        if (s->atoms.items[i]->symbol && is_unbounded(*side)) {
            narrow_side(s, side);
            all_bounded = all_bounded && !is_unbounded(*side);
        }
    }
    return all_bounded;
}

sym_answer bisect_solve(sym condition, int64_t boxes_if_bounded, int64_t boxes_if_not,
                        int64_t *point)
{
    search s = search_new(condition, sym_const(0));
    s.spare_parts = ARENA_ARRAY(scratch(), conjunct, s.parts.count);
    s.spare_atoms = ARENA_ARRAY(scratch(), const sym_atom *, s.atoms.count);
    if (!apply_plain_bounds(&s))
        return SYM_NEVER;
    s.boxes_left = bound_unbounded_sides(&s) ? boxes_if_bounded : boxes_if_not;
    /* Allow two more boxes for each listed size. A list's weight is at least that many. */
    for (int i = 0; i < s.parts.count; i++)
        s.boxes_left += as_list(&s.parts.items[i]) ? sym_weight(s.parts.items[i].condition) : 0;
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
    int64_t bound; /* The objective's upper bound in this box; INT64_MIN if the box is refuted. */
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
        /* Sizes grow with their dims, so the corner where every symbol is largest usually attains
         * the bound. */
        if (splits == MAX_UPPER_BOUND_SPLITS || width(top->sides[widest]) == 0 ||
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
