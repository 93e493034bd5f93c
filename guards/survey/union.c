#include "guards/survey/union.h"

#include "base/error.h"

static void collect_operands(sym condition, sym_kind kind, sym_vec *operands)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (atom && atom->kind == kind) {
        collect_operands(atom->a, kind, operands);
        collect_operands(atom->b, kind, operands);
    } else {
        VEC_PUSH(scratch(), operands, condition);
    }
}

/* The same condition wherever `known` holds, without the comparisons that cannot change it there.
 * An operand of `and` matters only where the others hold, and one of `or` where they do not. */
static sym pruned(sym known, sym condition)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (!atom || (atom->kind != SYM_AND && atom->kind != SYM_OR)) {
        if (sym_entails(known, condition))
            return sym_const(1);
        return sym_entails(known, sym_not(condition)) ? sym_const(0) : condition;
    }
    bool is_and = atom->kind == SYM_AND;
    sym (*join)(const sym *, int) = is_and ? sym_all : sym_any;
    sym_vec operands = {0};
    collect_operands(condition, atom->kind, &operands);
    /* Prune from the end: the earliest operands are the likeliest to come from the model itself. */
    for (int i = operands.count - 1; i >= 0; i--) {
        sym operand = operands.items[i];
        operands.items[i] = sym_const(is_and);
        sym others = join(operands.items, operands.count);
        operands.items[i] = pruned(sym_and(known, is_and ? others : sym_not(others)), operand);
    }
    return join(operands.items, operands.count);
}

guard_vec guards_of_union(const space *dims, const guard_vec *first, const guard_vec *second)
{
    sym domain = space_domain(dims);
    sym in_second = sym_and(domain, guards_all(second));
    guard_vec kept = {0};
    guard extra = {0};
    for (int i = 0; i < first->count; i++) {
        if (sym_entails(in_second, first->items[i].condition))
            VEC_PUSH(scratch(), &kept, first->items[i]);
        else
            extra = first->items[i];
    }
    sym known = sym_and(domain, guards_all(&kept));
    sym either = sym_or(guards_all(first), guards_all(second));
    if (!sym_entails(known, either)) {
        extra.condition = pruned(known, either);
        VEC_PUSH(scratch(), &kept, extra);
    }
    return kept;
}
