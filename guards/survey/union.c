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
        sym own = operands.items[i];
        operands.items[i] = sym_const(is_and);
        sym others = join(operands.items, operands.count);
        operands.items[i] = pruned(sym_and(known, is_and ? others : sym_not(others)), own);
    }
    return join(operands.items, operands.count);
}

guard_vec guards_of_union(const space *dims, const guard_vec *host, const guard_vec *guest)
{
    sym domain = space_domain(dims);
    sym in_guest = sym_and(domain, guards_all(guest));
    guard_vec kept = {0};
    guard rest = {0};
    for (int i = 0; i < host->count; i++) {
        if (sym_entails(in_guest, host->items[i].condition))
            VEC_PUSH(scratch(), &kept, host->items[i]);
        else
            rest = host->items[i];
    }
    sym known = sym_and(domain, guards_all(&kept));
    sym either = sym_or(guards_all(host), guards_all(guest));
    if (!sym_entails(known, either)) {
        rest.condition = pruned(known, either);
        VEC_PUSH(scratch(), &kept, rest);
    }
    return kept;
}
