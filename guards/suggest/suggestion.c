#include "guards/suggest/suggestion.h"

#include "base/error.h"
#include "base/integer.h"
#include "guards/risks/limits.h"
#include "guards/space/points.h"
#include "guards/space/simplest.h"
#include "symbolic/rewriter.h"

/* Limits that keep a suggestion readable. */
#define MAX_ASSUMPTION_WEIGHT 30
#define MAX_ASSUMPTIONS 4

/* What is to be declared for one dim. */
typedef struct dim_choice {
    bool is_boundable; /* The dim may be declared, and a condition mentions it. */
    bool is_derived;   /* If so, `equals` defines it in terms of dims that are not derived. */
    bool needs_bound;  /* It needs a maximum: only a trial at each size can decide some check. */
    bool needs_proof;  /* Its step is a guess, so it must be declared strict to get proven. */
    sym equals;
    declaration range;
} dim_choice;

typedef struct chooser {
    space *dims;
    dim_choice *choices; /* By dim. */
    sym_vec remaining;   /* The conditions that the choices so far may not imply. */
    sym_vec assumed;
} chooser;

bool suggestion_may_bound(const space *dims, const dim *candidate)
{
    const declaration *stated = declarations_find(&dims->declarations, candidate->name);
    return candidate->mode != DIM_STRICT && candidate->mode != DIM_STATIC &&
           sym_range_of(candidate->symbol).min >= 0 &&
           (!stated || stated->kind != DECLARED_DERIVED);
}

/* The conjuncts of the path's guards if `with_guards`, and of its requirements and limits if
 * `with_others`. Omits conditions on an input's elements, which no declaration can express. */
static sym_vec conditions_of(const space *dims, const path *taken, bool with_guards,
                             bool with_others)
{
    guard_vec all = {0};
    guards_append(scratch(), &all, &taken->predicates);
    guards_append(scratch(), &all, &taken->limits->limits);
    sym_vec parts = {0};
    for (int i = 0; i < all.count; i++) {
        if ((all.items[i].kind == SYM_GUARD ? with_guards : with_others) &&
            space_count_dims(dims, all.items[i].condition, DIM_ELEMENT) == 0)
            sym_conjuncts(scratch(), all.items[i].condition, &parts);
    }
    return parts;
}

/* The condition for some path to work. Conjuncts common to all paths are factored out, since only
 * top-level conjuncts are simplified one by one. */
static sym working_sizes(const survey *surveyed)
{
    int count = surveyed->paths.count;
    sym_vec *conjuncts = ARENA_ARRAY(scratch(), sym_vec, count);
    map last_path_with = {0};
    for (int i = 0; i < count; i++) {
        conjuncts[i] = conditions_of(surveyed->space, surveyed->paths.items[i], true, true);
        for (int k = 0; k < conjuncts[i].count; k++) {
            void **slot = map_at_pointer(scratch(), &last_path_with, conjuncts[i].items[k].expr);
            if (*slot == (i ? &conjuncts[i - 1] : NULL))
                *slot = &conjuncts[i];
        }
    }
    sym_vec common = {0};
    sym *by_path = ARENA_ARRAY(scratch(), sym, count);
    for (int i = 0; i < count; i++) {
        sym_vec rest = {0};
        for (int k = 0; k < conjuncts[i].count; k++) {
            bool is_common = map_get_pointer(&last_path_with, conjuncts[i].items[k].expr) ==
                             &conjuncts[count - 1];
            if (!is_common || i == 0)
                VEC_PUSH(scratch(), is_common ? &common : &rest, conjuncts[i].items[k]);
        }
        by_path[i] = sym_all(rest.items, rest.count);
    }
    return sym_and(sym_all(common.items, common.count), sym_any(by_path, count));
}

static bool has_no_negative_term(sym a)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        if (a.expr->terms[t].coefficient < 0)
            return false;
    }
    return a.expr || a.value >= 0;
}

/* The last boundable dim that the equality gives as a sum of the others, or NULL. */
static const sym_symbol *solved_dim(const chooser *c, sym equality, sym *value)
{
    const sym_atom *atom = sym_as_atom(equality);
    sym_symbol_vec symbols = {0};
    if (atom && atom->kind == SYM_EQ && sym_weight(equality) <= MAX_ASSUMPTION_WEIGHT)
        sym_collect(scratch(), equality, &symbols);
    for (int i = symbols.count - 1; i >= 0; i--) {
        sym sign;
        if (!c->choices[symbols.items[i]->id].is_boundable ||
            !sym_split_linear(atom->a, symbols.items[i], &sign, value) ||
            !(sym_is(sign, 1) || sym_is(sign, -1)))
            continue;
        *value = sym_scale(*value, -sign.value);
        if (has_no_negative_term(*value))
            return symbols.items[i];
    }
    return NULL;
}

static bool is_disjunction_of_equalities(sym condition)
{
    const sym_atom *atom = sym_as_atom(condition);
    return atom && (atom->kind == SYM_EQ ||
                    (atom->kind == SYM_OR && is_disjunction_of_equalities(atom->a) &&
                     is_disjunction_of_equalities(atom->b)));
}

/* For sizes that must be equal unless one broadcasts, chooses the case that they are equal. */
static const sym_symbol *solved_alternative(const chooser *c, sym condition, sym *value)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (!atom || atom->kind != SYM_OR) {
        const sym_symbol *solved = solved_dim(c, condition, value);
        return solved && value->expr ? solved : NULL;
    }
    const sym_symbol *solved = solved_alternative(c, atom->a, value);
    return solved ? solved : solved_alternative(c, atom->b, value);
}

static sym derived_value(const sym_symbol *symbol, void *context)
{
    const dim_choice *chosen = &((const chooser *)context)->choices[symbol->id];
    return chosen->is_derived ? chosen->equals : symbol->self;
}

static void derive(chooser *c, const sym_symbol *size, sym value)
{
    for (int id = 0; id < c->dims->dims.count; id++) {
        if (c->choices[id].is_derived)
            c->choices[id].equals = sym_substitute(c->choices[id].equals, size, value);
    }
    c->choices[size->id] = (dim_choice){.is_derived = true, .equals = value};
}

static void choose_derived_dims(chooser *c, bool picks_equal_case)
{
    sym_rewriter derived = {scratch(), derived_value, .context = c};
    sym_vec kept = {0};
    for (int i = 0; i < c->remaining.count; i++) {
        sym_vec parts = {0};
        sym_conjuncts(scratch(), sym_rewrite(&derived, c->remaining.items[i]), &parts);
        for (int k = 0; k < parts.count; k++) {
            sym condition = sym_rewrite(&derived, parts.items[k]);
            sym value;
            const sym_symbol *solved = solved_dim(c, condition, &value);
            if (!solved && picks_equal_case && is_disjunction_of_equalities(condition))
                solved = solved_alternative(c, condition, &value);
            if (!solved) {
                VEC_PUSH(scratch(), &kept, condition);
                continue;
            }
            derive(c, solved, value);
            sym_rewriter_update(&derived);
        }
    }
    c->remaining = (sym_vec){0};
    for (int i = 0; i < kept.count; i++)
        sym_conjuncts(scratch(), sym_rewrite(&derived, kept.items[i]), &c->remaining);
}

/* The declarations so far, in dims that are not derived. */
static sym ranges_chosen(const chooser *c)
{
    sym_vec all = {0};
    VEC_PUSH(scratch(), &all, sym_map(space_domain(c->dims), derived_value, (void *)c));
    for (int id = 0; id < c->dims->dims.count; id++) {
        if (c->choices[id].is_boundable)
            VEC_PUSH(scratch(), &all,
                     declaration_condition(&c->choices[id].range, c->dims->dims.items[id].symbol));
    }
    return sym_all(all.items, all.count);
}

static sym all_chosen(const chooser *c)
{
    sym_vec all = {0};
    VEC_PUSH(scratch(), &all, ranges_chosen(c));
    VEC_PUSH(scratch(), &all, sym_all(c->assumed.items, c->assumed.count));
    for (int id = 0; id < c->dims->dims.count; id++) {
        if (c->choices[id].is_derived)
            VEC_PUSH(scratch(), &all,
                     sym_eq(c->dims->dims.items[id].symbol, c->choices[id].equals));
    }
    return sym_all(all.items, all.count);
}

static void drop_implied(chooser *c)
{
    sym known = ranges_chosen(c);
    int kept = 0;
    for (int i = 0; i < c->remaining.count; i++) {
        if (!sym_entails(known, c->remaining.items[i]))
            c->remaining.items[kept++] = c->remaining.items[i];
    }
    c->remaining.count = kept;
}

/* For each boundable dim, the conjunction of the remaining conditions that mention it. With
 * `single_dim_only`, only those that mention no other dim. */
static const sym *remaining_by_dim(const chooser *c, bool single_dim_only)
{
    int count = c->dims->dims.count;
    sym_vec *lists = ARENA_ARRAY(scratch(), sym_vec, count);
    for (int i = 0; i < c->remaining.count; i++) {
        sym_symbol_vec named = {0};
        sym_collect(scratch(), c->remaining.items[i], &named);
        for (int k = 0; k < named.count && (!single_dim_only || named.count == 1); k++)
            VEC_PUSH(scratch(), &lists[named.items[k]->id], c->remaining.items[i]);
    }
    sym *about = ARENA_ARRAY(scratch(), sym, count);
    for (int id = 0; id < count; id++)
        about[id] =
            c->choices[id].is_boundable ? sym_all(lists[id].items, lists[id].count) : sym_const(1);
    return about;
}

static void choose_range(dim_choice *chosen, sym_range range, bool is_constrained, int64_t largest)
{
    range.min = int_max(range.min, 1);
    if ((is_constrained || chosen->needs_bound) && range.min <= largest)
        range.max = int_min(range.max, largest);
    chosen->range = declaration_of_range(range.min, range.max, 1);
}

static void choose_ranges(chooser *c, int64_t largest)
{
    sym valid = sym_and(ranges_chosen(c), sym_all(c->remaining.items, c->remaining.count));
    const sym *about = remaining_by_dim(c, false);
    sym_symbol_vec linked = {0};
    for (int id = 0; id < c->dims->dims.count; id++) {
        dim_choice *chosen = &c->choices[id];
        sym size = c->dims->dims.items[id].symbol;
        sym nonempty = sym_ge(size, sym_const(1));
        if (!chosen->is_boundable)
            continue;
        if (!about[id].expr)
            choose_range(chosen, SIZE_RANGE, false, largest);
        else if (simplest_only_dim(about[id]))
            choose_range(chosen, simplest_range(sym_and(about[id], nonempty), size), true, largest);
        else
            VEC_PUSH(scratch(), &linked, sym_as_symbol(size));
    }
    const sym_range *ranges = simplest_ranges(valid, &linked);
    for (int i = 0; i < linked.count; i++)
        choose_range(&c->choices[linked.items[i]->id], ranges[i], true, largest);
    drop_implied(c);
}

/* With `single_dim_only`, chooses steps from the single-dim conditions. Otherwise uses all
 * conditions, with the other dims fixed at the first point. */
static bool choose_steps(chooser *c, bool single_dim_only)
{
    int64_t *point = space_example(c->dims);
    sym valid = sym_and(ranges_chosen(c), sym_all(c->remaining.items, c->remaining.count));
    if (!single_dim_only && points_first(c->dims, valid, &point) != SYM_POSSIBLE)
        return false;
    const sym *by_dim = remaining_by_dim(c, single_dim_only);
    for (int id = 0; id < c->dims->dims.count; id++) {
        const sym_symbol *size = sym_as_symbol(c->dims->dims.items[id].symbol);
        declaration *range = &c->choices[id].range;
        sym about = by_dim[id];
        c->choices[id].needs_proof |= about.expr && !single_dim_only;
        if (about.expr &&
            !simplest_progression(sym_and(about, declaration_condition(range, size->self)), size,
                                  (sym_range){range->min, range->max}, point, range))
            return false;
    }
    /* Drop the single-dim conditions, or without `single_dim_only` all of them. The solver may fail
     * to prove them from a step, but the trace that checks the suggestion folds the divisions. */
    int kept = 0;
    for (int i = 0; single_dim_only && i < c->remaining.count; i++) {
        if (!simplest_only_dim(c->remaining.items[i]))
            c->remaining.items[kept++] = c->remaining.items[i];
    }
    c->remaining.count = kept;
    drop_implied(c);
    return true;
}

static bool choose_assumptions(chooser *c)
{
    if (c->remaining.count == 0)
        return true;
    sym rest =
        simplest_form(c->dims, ranges_chosen(c), sym_all(c->remaining.items, c->remaining.count));
    sym_conjuncts(scratch(), rest, &c->assumed);
    bool is_readable = c->assumed.count <= MAX_ASSUMPTIONS && !sym_is(rest, 0);
    for (int i = 0; i < c->assumed.count; i++)
        is_readable = is_readable && sym_weight(c->assumed.items[i]) <= MAX_ASSUMPTION_WEIGHT;
    c->assumed.count = is_readable ? c->assumed.count : 0;
    return is_readable;
}

/* The chosen ranges of these dims. */
static sym ranges_of(const chooser *c, const sym_symbol_vec *sizes)
{
    sym_vec all = {0};
    for (int i = 0; i < sizes->count; i++) {
        const dim_choice *chosen = &c->choices[sizes->items[i]->id];
        if (chosen->is_boundable)
            VEC_PUSH(scratch(), &all, declaration_condition(&chosen->range, sizes->items[i]->self));
    }
    return sym_all(all.items, all.count);
}

/* The dims that the condition ties to others. */
static sym_symbol_vec tied_dims(sym condition)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = simplest_only_dim(parts.items[i]) ? sym_const(1) : parts.items[i];
    sym_symbol_vec tied = {0};
    sym_collect(scratch(), sym_all(parts.items, parts.count), &tied);
    return tied;
}

/* The ranges were found for non-empty inputs. Extends them to 0 where that works, as for an empty
 * KV cache. */
static void admit_empty_inputs(chooser *c, sym valid)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_map(valid, derived_value, c), &parts);
    c->remaining = parts;
    const sym *about = remaining_by_dim(c, false);
    sym known = sym_and(sym_map(space_domain(c->dims), derived_value, c),
                        sym_all(c->assumed.items, c->assumed.count));
    sym_symbol_vec tied = tied_dims(known);
    for (int id = 0; id < c->dims->dims.count; id++) {
        declaration *range = &c->choices[id].range;
        sym size = c->dims->dims.items[id].symbol;
        if (!c->choices[id].is_boundable || range->min != 1 || range->step != 1)
            continue;
        range->min = 0;
        sym_vec needs = {0};
        sym_conjuncts(scratch(), about[id], &needs);
        for (int i = 0; i < needs.count && range->min == 0; i++) {
            sym_symbol_vec linked = {
                ARENA_COPY(scratch(), const sym_symbol *, tied.items, tied.count), tied.count,
                tied.count};
            sym_collect(scratch(), needs.items[i], &linked);
            sym empty = sym_and(ranges_of(c, &linked), sym_eq(size, sym_const(0)));
            range->min = !sym_entails(known, sym_implies(empty, needs.items[i]));
        }
    }
}

/* Once an input may be empty, the other dims of an assumption can be larger: with no past, a prompt
 * may fill the whole position table. */
static void refit_ranges(chooser *c)
{
    sym assumed = sym_all(c->assumed.items, c->assumed.count);
    sym valid = sym_all(c->remaining.items, c->remaining.count);
    sym_symbol_vec named = {0};
    sym_collect(scratch(), assumed, &named);
    for (int i = 0; i < named.count; i++) {
        dim_choice *chosen = &c->choices[named.items[i]->id];
        declaration before = chosen->range;
        if (!chosen->is_boundable || before.step != 1)
            continue;
        chosen->range = declaration_of_range(int_min(before.min, 1), DG_UNBOUNDED, 1);
        if (chosen->needs_bound || !sym_entails(sym_and(ranges_chosen(c), assumed), valid))
            chosen->range = before;
    }
    for (int i = 0; i < named.count; i++) {
        dim_choice *chosen = &c->choices[named.items[i]->id];
        if (!chosen->is_boundable || chosen->range.step != 1)
            continue;
        sym_range range = simplest_range(sym_and(ranges_chosen(c), assumed), named.items[i]->self);
        chosen->range = declaration_of_range(int_max(range.min, chosen->range.min),
                                             int_min(range.max, chosen->range.max), 1);
    }
}

/* A dim that others derive from always gets a range, because only then are they strict. */
static bool write_declarations(const chooser *c, declarations *list)
{
    sym_symbol_vec bases = {0};
    for (int id = 0; id < c->dims->dims.count; id++)
        sym_collect(scratch(), c->choices[id].equals, &bases);
    int base = 0;
    bool adds = c->assumed.count > 0;
    for (int id = 0; id < c->dims->dims.count; id++) {
        const dim_choice *chosen = &c->choices[id];
        bool is_base = base < bases.count && bases.items[base]->id == id;
        base += is_base;
        declaration result = chosen->range;
        if (chosen->is_derived)
            result =
                chosen->equals.expr
                    ? (declaration){.kind = DECLARED_DERIVED, .equals = sym_text(chosen->equals)}
                    : declaration_of_range(chosen->equals.value, chosen->equals.value, 1);
        else if (!chosen->is_boundable ||
                 (result.min == 0 && result.max == DG_UNBOUNDED && !is_base &&
                  !chosen->needs_bound && !chosen->needs_proof))
            continue;
        if (result.kind == DECLARED_RANGE && result.min == result.max)
            result = (declaration){.kind = DECLARED_SET,
                                   .min = result.min,
                                   .max = result.max,
                                   .step = 1,
                                   .sizes = ARENA_COPY(scratch(), int64_t, &result.min, 1),
                                   .size_count = 1};
        result.name = c->dims->dims.items[id].name;
        declaration *earlier = declarations_find(list, result.name);
        if (earlier)
            *earlier = result;
        else
            VEC_PUSH(scratch(), &list->dims, result);
        adds = true;
    }
    for (int i = 0; i < c->assumed.count; i++)
        VEC_PUSH(scratch(), &list->assumptions, sym_text(c->assumed.items[i]));
    return adds;
}

static void mark_boundable(chooser *c, const sym_symbol_vec *symbols, bool needs_bound)
{
    for (int i = 0; i < symbols->count; i++) {
        dim_choice *chosen = &c->choices[symbols->items[i]->id];
        chosen->is_boundable =
            suggestion_may_bound(c->dims, &c->dims->dims.items[symbols->items[i]->id]);
        chosen->needs_bound |= needs_bound;
        chosen->range = declaration_of_range(1, DG_UNBOUNDED, 1);
    }
}

static chooser chooser_new(const survey *surveyed, sym valid)
{
    chooser c = {surveyed->space,
                 .choices = ARENA_ARRAY(scratch(), dim_choice, surveyed->space->dims.count)};
    sym_symbol_vec named = {0};
    sym_collect(scratch(), valid, &named);
    mark_boundable(&c, &named, false);
    for (int i = 0; i < surveyed->paths.count; i++) {
        const risk_vec *risks = &surveyed->paths.items[i]->risks->list;
        for (int k = 0; k < risks->count; k++) {
            if (!risks->items[k].is_undecided)
                continue;
            sym_symbol_vec undecided_dims = risk_dims(c.dims, &risks->items[k].sources.dims, false);
            mark_boundable(&c, &undecided_dims, true);
        }
    }
    sym_conjuncts(scratch(), points_simplified_if_nonempty(c.dims, valid), &c.remaining);
    return c;
}

static bool choose_all(chooser *c, int64_t largest, bool picks_equal_case)
{
    choose_derived_dims(c, false);
    choose_derived_dims(c, picks_equal_case);
    if (sym_solve(sym_and(ranges_chosen(c), sym_all(c->remaining.items, c->remaining.count)),
                  NULL) == SYM_NEVER)
        return false;
    choose_ranges(c, largest);
    return choose_steps(c, true) && (choose_assumptions(c) || choose_steps(c, false));
}

bool suggestion_for(const survey *surveyed, int64_t largest, suggestion *out)
{
    sym valid = working_sizes(surveyed);
    chooser c = chooser_new(surveyed, valid);
    if (!choose_all(&c, largest, true)) {
        c = chooser_new(surveyed, valid);
        if (!choose_all(&c, largest, false))
            return false;
    }
    space *dims = surveyed->space;
    sym nonempty = sym_and(space_domain(dims), points_nonempty(dims, valid));
    sym_vec guards = conditions_of(dims, surveyed->paths.items[0], true, false);
    sym_vec others = conditions_of(dims, surveyed->paths.items[0], false, true);
    *out = (suggestion){.declarations = declarations_copy(scratch(), &dims->declarations)};
    out->needs_cover = !dims->declarations.cover &&
                       !sym_entails(sym_and(nonempty, sym_all(others.items, others.count)),
                                    sym_all(guards.items, guards.count));
    out->is_complete = !out->needs_cover && sym_entails(sym_and(nonempty, valid), all_chosen(&c));
    for (int i = 0; i < surveyed->paths.count; i++)
        out->is_complete = out->is_complete && limits_are_tight(surveyed->paths.items[i]);
    admit_empty_inputs(&c, valid);
    refit_ranges(&c);
    out->adds = write_declarations(&c, &out->declarations);
    return true;
}
