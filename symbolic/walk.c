/* Traversals: finding symbols and evaluating. */
#include <stdlib.h>

#include "symbolic/internal.h"

#define SHALLOW_LEVELS 4 /* For collect_shallow_symbols. */
#define MIN_CACHED_WEIGHT 128

typedef struct visitor {
    uint64_t walk;
    void (*visit)(const sym_atom *atom, void *context);
    void *context;
    bool enters_lists;    /* If false, only the symbol is visited inside a size_list. */
    const sym_range *box; /* If set, the atoms that have a single value in it are skipped. */
} visitor;

static void visit_atoms(sym a, const visitor *by)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++) {
            const sym_atom *atom = a.expr->terms[t].factors[f];
            if (!first_visit(atom, by->walk) || (by->box && is_point(by->box[atom->id])))
                continue;
            const sym_atom *listed = by->enters_lists ? NULL : state_of_atom(atom)->list.variable;
            visit_atoms(listed ? sym_from_atom(listed) : atom->a, by);
            visit_atoms(listed ? sym_const(0) : atom->b, by);
            by->visit(atom, by->context);
        }
    }
}

static void for_each_atom(const sym *expressions, int count, visitor by)
{
    for (int i = 0; i < count; i++) {
        if (expressions[i].expr && !by.walk)
            by.walk = ++expressions[i].expr->env->visits;
        visit_atoms(expressions[i], &by);
    }
}

typedef struct atom_list {
    arena *owner;
    atom_vec atoms;
} atom_list;

static void list_atom(const sym_atom *atom, void *context)
{
    atom_list *list = context;
    VEC_PUSH(list->owner, &list->atoms, atom);
}

atom_vec collect_atoms(arena *owner, const sym *expressions, int count)
{
    atom_list list = {.owner = owner};
    for_each_atom(expressions, count, (visitor){0, list_atom, &list, .enters_lists = true});
    return list.atoms;
}

atom_vec collect_outer_atoms(arena *owner, const sym *expressions, int count)
{
    atom_list list = {.owner = owner};
    for_each_atom(expressions, count, (visitor){0, list_atom, .context = &list});
    return list.atoms;
}

atom_vec collect_undecided_atoms(sym a, const sym_range *box)
{
    atom_list list = {.owner = scratch()};
    for_each_atom(&a, 1, (visitor){0, list_atom, &list, .box = box});
    return list.atoms;
}

typedef struct symbol_list {
    arena *owner;
    sym_symbol_vec *symbols;
} symbol_list;

static void list_symbol(const sym_atom *atom, void *context)
{
    const symbol_list *list = context;
    if (atom->symbol)
        VEC_PUSH(list->owner, list->symbols, atom->symbol);
}

static int by_id(const void *a, const void *b)
{
    return (*(const sym_symbol *const *)a)->id - (*(const sym_symbol *const *)b)->id;
}

/* Sorts by id and removes duplicates. The first `sorted` symbols are in order already. */
static void sort_symbols(sym_symbol_vec *symbols, int sorted)
{
    const sym_symbol **items = symbols->items;
    while (sorted < symbols->count && (sorted == 0 || items[sorted - 1]->id < items[sorted]->id))
        sorted++;
    if (sorted == symbols->count)
        return;
    qsort((void *)items, (size_t)symbols->count, sizeof *items, by_id);
    int distinct = 1;
    for (int i = 1; i < symbols->count; i++) {
        if (items[i] != items[distinct - 1])
            items[distinct++] = items[i];
    }
    symbols->count = distinct;
}

/* The symbols of a large expression. Cached, since each request would otherwise walk all of it. */
static const sym_symbol_vec *cached_symbols_of(sym a)
{
    sym_env *env = a.expr->env;
    void **slot = map_at_pointer(env->arena, &env->symbol_lists, a.expr);
    if (!*slot) {
        sym_symbol_vec found = {0};
        for_each_atom(&a, 1,
                      (visitor){0, list_symbol, .context = &(symbol_list){scratch(), &found}});
        sort_symbols(&found, 0);
        found.items = ARENA_COPY(env->arena, const sym_symbol *, found.items, found.count);
        *slot = ARENA_COPY(env->arena, sym_symbol_vec, &found, 1);
    }
    return *slot;
}

void sym_collect(arena *owner, sym a, sym_symbol_vec *symbols)
{
    int sorted = symbols->count;
    const sym_symbol_vec *known = sym_weight(a) >= MIN_CACHED_WEIGHT ? cached_symbols_of(a) : NULL;
    if (known && sorted == 0) {
        *symbols =
            (sym_symbol_vec){ARENA_COPY(owner, const sym_symbol *, known->items, known->count),
                             known->count, known->count};
        return;
    }
    for (int i = 0; known && i < known->count; i++)
        VEC_PUSH(owner, symbols, known->items[i]);
    if (!known)
        for_each_atom(&a, 1, (visitor){0, list_symbol, .context = &(symbol_list){owner, symbols}});
    sort_symbols(symbols, sorted);
}

static void collect_within(sym a, int levels, sym_symbol_vec *symbols)
{
    for (int t = 0; levels > 0 && a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++) {
            const sym_atom *atom = a.expr->terms[t].factors[f];
            if (atom->symbol)
                sym_collect(scratch(), atom->symbol->self, symbols);
            collect_within(atom->a, levels - 1, symbols);
            collect_within(atom->b, levels - 1, symbols);
        }
    }
}

sym_symbol_vec collect_shallow_symbols(sym a)
{
    sym_symbol_vec symbols = {0};
    collect_within(a, SHALLOW_LEVELS, &symbols);
    return symbols;
}

static void clear_if_found(const sym_atom *atom, void *context)
{
    const sym_symbol **wanted = (const sym_symbol **)context;
    if (atom->symbol == *wanted)
        *wanted = NULL;
}

bool sym_uses(sym a, const sym_symbol *symbol)
{
    if (!a.expr || !(a.expr->symbol_bits & symbol->self.expr->symbol_bits))
        return false;
    for_each_atom(&a, 1, (visitor){0, clear_if_found, .context = (void *)&symbol});
    return symbol == NULL;
}

const sym_symbol *sym_newest_unbacked(sym a)
{
    return a.expr ? a.expr->newest_unbacked : NULL;
}

void sym_conjuncts(arena *owner, sym condition, sym_vec *parts)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (atom && atom->kind == SYM_AND) {
        sym_conjuncts(owner, atom->a, parts);
        sym_conjuncts(owner, atom->b, parts);
    } else if (!sym_is(condition, 1)) {
        VEC_PUSH(owner, parts, condition);
    }
}

bool sym_split_linear(sym a, const sym_symbol *symbol, sym *coefficient, sym *rest)
{
    return split_on_atom(a, sym_as_atom(symbol->self), coefficient, rest) &&
           !sym_uses(*coefficient, symbol) && !sym_uses(*rest, symbol);
}

sym_sides sym_sides_of(const sym_atom *atom)
{
    const sym_expr *sum = atom->a.expr;
    bool compares = atom->kind == SYM_EQ || atom->kind == SYM_NE || atom->kind == SYM_GE;
    if (compares && sum && sum->term_count == 1 && sum->terms[0].factor_count == 1) {
        const sym_term *term = &sum->terms[0];
        if (term->coefficient == 1 && sum->constant != INT64_MIN)
            return (sym_sides){sym_from_atom(term->factors[0]), sym_const(-sum->constant)};
        if (term->coefficient == -1)
            return (sym_sides){sym_const(sum->constant), sym_from_atom(term->factors[0])};
    }
    return (sym_sides){atom->a, atom->b};
}

typedef struct evaluation {
    const int64_t *values;
    bool overflowed;
} evaluation;

/* The atoms of `a` must already have their values in `memo`. */
static int64_t polynomial_value(sym a, evaluation *run)
{
    int64_t sum = constant_part(a);
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        int64_t product = term->coefficient;
        for (int f = 0; f < term->factor_count; f++) {
            int64_t factor = state_of_atom(term->factors[f])->memo.value;
            run->overflowed |= __builtin_mul_overflow(product, factor, &product);
        }
        run->overflowed |= __builtin_add_overflow(sum, product, &sum);
    }
    return sum;
}

static int64_t operation_value(sym_kind kind, int64_t a, int64_t b)
{
    switch (kind) {
    case SYM_DIV:
        return int_floor_div(a, b);
    case SYM_MOD:
        return int_floor_mod(a, b);
    case SYM_MIN:
    case SYM_AND:
        return int_min(a, b);
    case SYM_MAX:
    case SYM_OR:
        return int_max(a, b);
    case SYM_EQ:
        return a == b;
    case SYM_NE:
        return a != b;
    default:
        return a >= b;
    }
}

static void evaluate_atom(const sym_atom *atom, void *context)
{
    evaluation *run = context;
    const sym_atom *listed = state_of_atom(atom)->list.variable;
    if (listed) {
        int64_t size = state_of_atom(listed)->memo.value;
        state_of_atom(atom)->memo = sym_const(size_list_intersects(atom, (sym_range){size, size}));
        return;
    }
    sym_sides operands = sym_sides_of(atom);
    int64_t a = polynomial_value(operands.left, run);
    int64_t b = polynomial_value(operands.right, run);
    run->overflowed |= atom->kind == SYM_DIV && int_div_overflows(a, b);
    state_of_atom(atom)->memo =
        sym_const(atom->symbol ? run->values[atom->symbol->id] : operation_value(atom->kind, a, b));
}

bool evaluate_from_memos(const sym_atom *atom, const int64_t *values)
{
    evaluation run = {values, false};
    evaluate_atom(atom, &run);
    return !run.overflowed;
}

bool sum_from_memos(sym a, int64_t *out)
{
    evaluation run = {0};
    *out = polynomial_value(a, &run);
    return !run.overflowed;
}

bool sym_evaluate(sym a, const int64_t *values, int64_t *out)
{
    evaluation run = {values, false};
    for_each_atom(&a, 1, (visitor){0, evaluate_atom, .context = &run});
    *out = polynomial_value(a, &run);
    return !run.overflowed;
}

bool evaluate_at(sym a, const sym_symbol *symbol, int64_t value, int64_t *out)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), a, &symbols);
    if (symbols.count != 1 || symbols.items[0] != symbol)
        return false;
    int64_t *values = ARENA_ARRAY(scratch(), int64_t, symbol->id + 1);
    values[symbol->id] = value;
    return sym_evaluate(a, values, out);
}

sym sym_or_zero_divisor(sym condition)
{
    atom_vec atoms = collect_atoms(scratch(), &condition, 1);
    for (int i = 0; i < atoms.count; i++) {
        if (atoms.items[i]->kind == SYM_DIV || atoms.items[i]->kind == SYM_MOD)
            condition = sym_or(sym_eq(atoms.items[i]->b, sym_const(0)), condition);
    }
    return condition;
}
