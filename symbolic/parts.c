#include "symbolic/parts.h"

#include <string.h>

/* Lengths are rough counts of characters. */
#define MAX_PLAIN_LENGTH 200
#define MAX_REPEATED_LENGTH 24
#define MAX_UNNAMED_DEPTH 6
#define LENGTH_CAP 1000000

/* A sum or an atom. A comparison's operand is never a part, as its terms print on both sides. */
typedef struct part {
    sym value;
    int uses;
    bool is_flattened; /* Its operands print among its first user's; see continued_list. */
    /* Of its printed form, once named operands are replaced by their names. */
    int length;
    int depth;
} part;

typedef struct part_table {
    map parts;            /* By sym_expr. */
    VEC(part *) in_order; /* Operands first. */
    bool guards_divisions;
} part_table;

typedef void operand_visitor(part_table *all, part *user, sym operand, int times);

static void visit_factors(part_table *all, part *user, sym sum, operand_visitor *visit)
{
    for (int t = 0; t < sum.expr->term_count; t++) {
        for (int f = 0; f < sum.expr->terms[t].factor_count; f++)
            visit(all, user, sym_from_atom(sum.expr->terms[t].factors[f]), 1);
    }
}

static void visit_operands(part_table *all, part *user, operand_visitor *visit)
{
    const sym_atom *atom = sym_as_atom(user->value);
    if (!atom || (is_logical(atom->kind) && atom->kind < SYM_AND)) {
        visit_factors(all, user, atom ? atom->a : user->value, visit);
    } else if (!atom->symbol) {
        /* A division with its own test for 0 prints an operand up to three times. */
        int times = all->guards_divisions && may_divide_by_zero(atom) ? 3 : 1;
        visit(all, user, atom->a, times);
        visit(all, user, atom->b, times);
    }
}

static void count_use(part_table *all, part *user, sym operand, int times)
{
    if (!operand.expr)
        return;
    void **slot = map_at_pointer(scratch(), &all->parts, operand.expr);
    if (!*slot) {
        const sym_atom *list = user ? sym_as_atom(user->value) : NULL;
        part *added = *slot = ARENA_NEW(scratch(), part);
        *added = (part){operand, .is_flattened = list && continued_list(list, operand)};
        visit_operands(all, added, count_use);
        VEC_PUSH(scratch(), &all->in_order, added);
    }
    ((part *)*slot)->uses += times;
}

static void add_operand(part_table *all, part *user, sym operand, int times)
{
    const part *entry = operand.expr ? map_get_pointer(&all->parts, operand.expr) : NULL;
    user->length = (int)int_min(LENGTH_CAP, user->length + times * (entry ? entry->length + 3 : 4));
    if (entry)
        user->depth =
            (int)int_max(user->depth, entry->depth + (!entry->is_flattened || entry->uses > 1));
}

static void measure(part_table *all, part *item)
{
    const sym_symbol *symbol = sym_as_symbol(item->value);
    item->length = symbol ? (int)strlen(symbol->name) : 2;
    item->depth = 0;
    visit_operands(all, item, add_operand);
}

static bool has_short_circuits(sym a)
{
    atom_vec atoms = collect_atoms(scratch(), &a, 1);
    for (int i = 0; i < atoms.count; i++) {
        if (atoms.items[i]->kind >= SYM_AND)
            return true;
    }
    return false;
}

named_parts name_parts(sym a)
{
    named_parts named = {0};
    if (!a.expr || sym_as_symbol(a))
        return named;
    part_table all = {.guards_divisions = has_short_circuits(a)};
    count_use(&all, NULL, a, 1);
    for (int i = 0; i < all.in_order.count; i++)
        measure(&all, all.in_order.items[i]);
    if (all.in_order.items[all.in_order.count - 1]->length <= MAX_PLAIN_LENGTH)
        return named;
    named.guards_divisions = all.guards_divisions;
    for (int i = 0, number = 0; i < all.in_order.count - 1; i++) {
        part *candidate = all.in_order.items[i];
        measure(&all, candidate);
        bool is_repeated = candidate->uses > 1 && candidate->length > MAX_REPEATED_LENGTH;
        if (sym_as_symbol(candidate->value) ||
            !(is_repeated || (candidate->depth >= MAX_UNNAMED_DEPTH && !candidate->is_flattened)))
            continue;
        char *name = NULL;
        while (!name || sym_find_symbol(a.expr->env, name))
            name = arena_format(scratch(), "_%d", ++number);
        *map_at_pointer(scratch(), &named.names, candidate->value.expr) = name;
        VEC_PUSH(scratch(), &named.parts, candidate->value);
        candidate->length = (int)strlen(name);
        candidate->depth = 0;
    }
    return named;
}
