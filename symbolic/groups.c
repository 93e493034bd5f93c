#include "symbolic/groups.h"

#include <stdlib.h>

#include "symbolic/internal.h"

static int by_value(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

void sort_indices(int_vec *indices)
{
    if (indices->count > 1)
        qsort(indices->items, (size_t)indices->count, sizeof(int), by_value);
}

/* Union-find, in which a root is the first member of its set. */
static int root_of(int *parents, int index)
{
    while (parents[index] != index) {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    return index;
}

/* Each atom's memo is the index of the first expression that contains it. Every atom contains a
 * symbol, so sharing an atom means sharing a symbol. */
static void link_through(sym a, int index, int *parents, uint64_t walk)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++) {
            const sym_atom *atom = a.expr->terms[t].factors[f];
            if (first_visit(atom, walk)) {
                state_of_atom(atom)->memo = sym_const(index);
                const sym_atom *listed = state_of_atom(atom)->list.variable;
                link_through(listed ? sym_from_atom(listed) : atom->a, index, parents, walk);
                link_through(listed ? sym_const(0) : atom->b, index, parents, walk);
                continue;
            }
            int this_root = root_of(parents, index);
            int other = root_of(parents, (int)state_of_atom(atom)->memo.value);
            parents[int_max(this_root, other)] = (int)int_min(this_root, other);
        }
    }
}

sym_groups sym_groups_of(const sym *expressions, int count)
{
    int *parents = ARENA_ARRAY(scratch(), int, count);
    uint64_t walk = 0;
    for (int i = 0; i < count; i++) {
        parents[i] = i;
        if (expressions[i].expr && !walk)
            walk = ++expressions[i].expr->env->visits;
        link_through(expressions[i], i, parents, walk);
    }
    sym_groups groups = {0, ARENA_ARRAY(scratch(), int_vec, count),
                         ARENA_ARRAY(scratch(), int, count)};
    for (int i = 0; i < count; i++) {
        int root = root_of(parents, i);
        groups.group_of[i] = root == i ? groups.count++ : groups.group_of[root];
        VEC_PUSH(scratch(), &groups.members[groups.group_of[i]], i);
    }
    return groups;
}

sym sym_all_related(const sym *conditions, int count, sym expression)
{
    sym *all = ARENA_ARRAY(scratch(), sym, count + 1);
    for (int i = 0; i <= count; i++)
        all[i] = i ? conditions[i - 1] : expression;
    int_vec related = sym_groups_of(all, count + 1).members[0];
    for (int i = 1; i < related.count; i++)
        all[i - 1] = conditions[related.items[i] - 1];
    return sym_all(all, related.count - 1);
}
