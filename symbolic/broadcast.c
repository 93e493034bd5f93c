#include "symbolic/broadcast.h"

#include "symbolic/internal.h"
#include "symbolic/size_set.h"

/* What is known of a size that two others were broadcast to. */
typedef struct broadcast {
    size_set sources;      /* The original sizes, which are not results of broadcasts themselves. */
    int64_t non_unit_size; /* See non_unit_size_of. */
} broadcast;

static const broadcast *broadcast_of(sym size)
{
    return size.expr ? map_get_pointer(&size.expr->env->broadcasts, size.expr) : NULL;
}

static size_set sources_of(arena *owner, sym size)
{
    const broadcast *known = broadcast_of(size);
    return known ? known->sources : size_set_with(owner, (size_set){0}, size);
}

/* n if the size is proven to be either 1 or the constant n; otherwise 0. All sizes with the same n
 * broadcast together, which the solver would find only by trying their combinations. */
static int64_t non_unit_size_of(sym size)
{
    const broadcast *known = broadcast_of(size);
    if (known)
        return known->non_unit_size;
    sym_range range = sym_range_of(size);
    bool has_two_values =
        range.min == 1 && range.max < INT64_MAX &&
        sym_prove(sym_or(sym_eq(size, sym_const(1)), sym_eq(size, sym_const(range.max))));
    return has_two_values ? range.max : 0;
}

static int64_t common_non_unit_size(sym a, sym b)
{
    int64_t non_unit_size = non_unit_size_of(a);
    return non_unit_size != 0 && non_unit_size_of(b) == non_unit_size ? non_unit_size : 0;
}

/* Whether every size that was broadcast into `from` was also broadcast into `to`. The solver would
 * need every requirement in the chain of broadcasts to prove this. */
static bool is_among_sources(sym from, sym to)
{
    const broadcast *whole = broadcast_of(to);
    return whole && (size_set_has(whole->sources, from) ||
                     size_set_includes(whole->sources, sources_of(scratch(), from)));
}

sym sym_broadcasts_to(sym from, sym to)
{
    if (sym_same(from, to) || sym_is(from, 1) || is_among_sources(from, to))
        return sym_const(1);
    return sym_or(sym_eq(from, to), sym_eq(from, sym_const(1)));
}

sym sym_broadcasts_with(sym a, sym b)
{
    if (is_among_sources(b, a) ||
        ((broadcast_of(a) || broadcast_of(b)) && common_non_unit_size(a, b) != 0))
        return sym_const(1);
    return sym_or(sym_broadcasts_to(a, b), sym_eq(b, sym_const(1)));
}

bool sym_as_broadcast(sym condition, sym sizes[2])
{
    const sym_atom *whole = sym_as_atom(condition);
    const sym_atom *first_two_cases = whole && whole->kind == SYM_OR ? sym_as_atom(whole->a) : NULL;
    if (!first_two_cases || first_two_cases->kind != SYM_OR)
        return false;
    for (int side = 0; side < 2; side++) {
        const sym_atom *is_one = sym_as_atom(side ? whole->b : first_two_cases->b);
        if (is_one->kind != SYM_EQ || constant_part(is_one->a) == INT64_MAX)
            return false;
        sizes[side] = sym_offset(is_one->a, 1);
        if (sym_range_of(sizes[side]).min < 0)
            return false;
    }
    return sym_same(first_two_cases->a, sym_eq(sizes[0], sizes[1]));
}

static void list_operands(sym_kind kind, sym a, sym_vec *operands)
{
    const sym_atom *atom = sym_as_atom(a);
    if (atom && atom->kind == kind) {
        list_operands(kind, atom->a, operands);
        list_operands(kind, atom->b, operands);
    } else {
        VEC_PUSH(scratch(), operands, a);
    }
}

/* The cache entry for absorbed_by. */
static size_set **absorbed_slot(sym_kind kind, sym a)
{
    sym_env *env = a.expr->env;
    sym key[] = {sym_const(kind), a};
    return (size_set **)map_at(env->arena, &env->absorbed, key, sizeof key);
}

/* Sizes that would not change the minimum or maximum `a`: at least its own operands. */
static size_set absorbed_by(sym_kind kind, sym a)
{
    size_set **slot = absorbed_slot(kind, a);
    if (!*slot) {
        arena *owner = a.expr->env->arena;
        sym_vec operands = {0};
        list_operands(kind, a, &operands);
        size_set all = {0};
        for (int i = 0; i < operands.count; i++)
            all = size_set_with(owner, all, operands.items[i]);
        *slot = ARENA_COPY(owner, size_set, &all, 1);
    }
    return **slot;
}

/* The minimum or maximum of `a` and `b`, without duplicate operands. */
static sym merged(sym_kind kind, sym a, sym b)
{
    /* Append to the longer list, so that a chain of broadcasts shares its prefix. */
    const sym_atom *list = sym_as_atom(b);
    if (list && list->kind == kind && sym_weight(b) > sym_weight(a))
        return merged(kind, b, a);
    arena *owner = a.expr->env->arena;
    size_set known = absorbed_by(kind, a);
    sym_vec added = {0};
    list_operands(kind, b, &added);
    for (int i = 0; i < added.count; i++) {
        if (!size_set_has(known, added.items[i]))
            a = (kind == SYM_MIN ? sym_min : sym_max)(a, added.items[i]);
        known = size_set_with(owner, known, added.items[i]);
    }
    size_set **slot = a.expr ? absorbed_slot(kind, a) : NULL;
    if (slot && !*slot)
        *slot = ARENA_COPY(owner, size_set, &known, 1);
    return a;
}

static bool has_operand_in(size_set set, sym_kind kind, sym a)
{
    const sym_atom *atom = sym_as_atom(a);
    if (!atom || atom->kind != kind)
        return size_set_has(set, a);
    return has_operand_in(set, kind, atom->b) || has_operand_in(set, kind, atom->a);
}

/* A size as largest * (smallest != 0), where 0 <= smallest <= largest. */
typedef struct extremes {
    sym largest;
    sym smallest;
} extremes;

static extremes extremes_of(sym size)
{
    const sym_term *term = size.expr ? size.expr->terms : NULL;
    if (!term || size.expr->constant != 0 || size.expr->term_count != 1 || term->coefficient != 1 ||
        term->factor_count != 2)
        return (extremes){size, size};
    int index = term->factors[0]->kind == SYM_NE ? 0 : 1;
    extremes found = {sym_from_atom(term->factors[1 - index]), term->factors[index]->a};
    if (term->factors[index]->kind != SYM_NE || sym_range_of(found.smallest).min < 0)
        return (extremes){size, size};
    /* An operand that is in both the maximum and the minimum proves smallest <= largest. */
    bool is_ordered = has_operand_in(absorbed_by(SYM_MAX, found.largest), SYM_MIN, found.smallest);
    return is_ordered ? found : (extremes){size, size};
}

/* The larger of `a` and `b`, or 0 if either is 0. Unlike a select this is a single term, so a
 * product of such sizes is a single term too, and a chain of broadcasts mentions each size only
 * twice. */
static sym larger_unless_empty(sym a, sym b)
{
    sym zero = sym_const(0);
    if (sym_prove(sym_eq(sym_eq(a, zero), sym_eq(b, zero))))
        return merged(SYM_MAX, a, b);
    extremes left = extremes_of(a);
    extremes right = extremes_of(b);
    sym largest = merged(SYM_MAX, left.largest, right.largest);
    if (sym_range_of(a).min > 0 || sym_range_of(b).min > 0)
        return sym_mul(largest,
                       sym_ne(sym_range_of(a).min > 0 ? right.smallest : left.smallest, zero));
    return sym_mul(largest, sym_ne(merged(SYM_MIN, left.smallest, right.smallest), zero));
}

sym sym_broadcast(sym a, sym b)
{
    if (sym_same(a, b) || sym_is(b, 1))
        return a;
    if (sym_is(a, 1))
        return b;
    sym simpler = sym_weight(a) <= sym_weight(b) ? a : b;
    sym other = sym_same(simpler, a) ? b : a;
    if (sym_is_const(simpler) || sym_prove(sym_broadcasts_to(other, simpler)))
        return simpler;
    if (sym_prove(sym_broadcasts_to(simpler, other)))
        return other;
    sym common = larger_unless_empty(a, b);
    /* Record only sources that are smaller expressions than the result, so they form no cycle. */
    if (!broadcast_of(common) && sym_weight(common) > sym_weight(other)) {
        sym_env *env = common.expr->env;
        broadcast result = {
            size_set_union(env->arena, sources_of(env->arena, a), sources_of(env->arena, b)),
            common_non_unit_size(a, b)};
        *map_at_pointer(env->arena, &env->broadcasts, common.expr) =
            ARENA_COPY(env->arena, broadcast, &result, 1);
    }
    return common;
}
