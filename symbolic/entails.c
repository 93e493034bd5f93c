/* Implication checks. Many conclusions are often tested against one premise, such as the bounds of
 * all dims. Such a premise is split into independent groups once, and each query uses only the
 * groups whose symbols it mentions. The answers are the same as with the whole premise. */
#include "symbolic/equalities.h"
#include "symbolic/groups.h"
#include "symbolic/internal.h"
#include "symbolic/solve.h"

/* A smaller premise is quicker to solve unsplit. */
#define MIN_SPLIT_WEIGHT 100
/* With this many conjuncts in a conclusion, one query for all of them is tried first. */
#define MANY_CONCLUSIONS 32

typedef struct premise_group {
    int_vec indices;       /* Indices of the group's conjuncts. */
    uint64_t mentioned_in; /* The latest query that mentioned one of the group's symbols. */
} premise_group;

typedef struct split_premise {
    sym_vec parts;
    map by_symbol;
    VEC(premise_group *) unchecked; /* Groups that may be unsatisfiable on their own. */
    uint64_t query_id;
} split_premise;

static split_premise *split(arena *owner, sym premise)
{
    split_premise *result = ARENA_NEW(owner, split_premise);
    sym_conjuncts(owner, sym_and(premise, sym_const(1)), &result->parts);
    sym_groups groups = sym_groups_of(result->parts.items, result->parts.count);
    premise_group *premise_groups = ARENA_ARRAY(owner, premise_group, groups.count);
    for (int i = 0; i < result->parts.count; i++) {
        premise_group *group = &premise_groups[groups.group_of[i]];
        if (group->indices.count == 0)
            VEC_PUSH(owner, &result->unchecked, group);
        VEC_PUSH(owner, &group->indices, i);
        sym_symbol_vec symbols = {0};
        sym_collect(scratch(), result->parts.items[i], &symbols);
        for (int k = 0; k < symbols.count; k++)
            *map_at_pointer(owner, &result->by_symbol, symbols.items[k]) = group;
    }
    return result;
}

/* NULL unless the premise is large and has been seen before. */
static split_premise *split_if_repeated(sym premise)
{
    if (sym_weight(premise) < MIN_SPLIT_WEIGHT)
        return NULL;
    sym_env *env = premise.expr->env;
    uint64_t key[] = {(uintptr_t)premise.expr, env->epoch};
    if (map_add(env->arena, &env->premises_seen, key, sizeof key))
        return NULL;
    void **slot = map_at(env->arena, &env->premises, key, sizeof key);
    if (!*slot)
        *slot = split(env->arena, premise);
    return *slot;
}

static sym conjunction_at(const split_premise *premise, const int_vec *indices)
{
    sym *chosen = ARENA_ARRAY(scratch(), sym, indices->count);
    for (int i = 0; i < indices->count; i++)
        chosen[i] = premise->parts.items[indices->items[i]];
    return sym_all(chosen, indices->count);
}

static sym part_about(split_premise *premise, sym expression)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), expression, &symbols);
    int_vec indices = {0};
    for (int i = 0; i < symbols.count; i++) {
        premise_group *group = map_get_pointer(&premise->by_symbol, symbols.items[i]);
        if (!group || group->mentioned_in == premise->query_id)
            continue;
        group->mentioned_in = premise->query_id;
        for (int k = 0; k < group->indices.count; k++)
            VEC_PUSH(scratch(), &indices, group->indices.items[k]);
    }
    sort_indices(&indices);
    return conjunction_at(premise, &indices);
}

sym sym_related_conjuncts(sym premise, sym expression)
{
    split_premise *groups = split_if_repeated(premise);
    if (groups) {
        groups->query_id++;
        return part_about(groups, expression);
    }
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_and(premise, sym_const(1)), &parts);
    return sym_all_related(parts.items, parts.count, expression);
}

/* Whether the premise and the claim are proven to be unsatisfiable together. */
static bool rules_out(split_premise *premise, sym claim)
{
    CATCH(frame)
        raise_again();
    premise->query_id++;
    if (sym_solve(sym_and(part_about(premise, claim), claim), NULL) == SYM_NEVER)
        return true;
    for (int i = premise->unchecked.count - 1; i >= 0; i--) {
        const premise_group *other = premise->unchecked.items[i];
        if (other->mentioned_in == premise->query_id)
            continue;
        if (sym_solve(conjunction_at(premise, &other->indices), NULL) == SYM_NEVER)
            return true;
        premise->unchecked.items[i] = premise->unchecked.items[--premise->unchecked.count];
    }
    return false;
}

/* If equalities define all symbols in terms of a few, one query proves every conclusion. */
static bool follows_by_equalities(sym premise, sym conclusion)
{
    reduction smaller;
    if (!reduce_by_equalities(sym_and(premise, sym_not(conclusion)), &smaller))
        return false;
    sym_symbol_vec left = {0};
    sym_collect(scratch(), smaller.condition, &left);
    return left.count <= FEW_SYMBOLS && sym_solve(smaller.condition, NULL) == SYM_NEVER;
}

bool sym_entails(sym premise, sym conclusion)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), conclusion, &parts);
    if (parts.count >= MANY_CONCLUSIONS && follows_by_equalities(premise, conclusion))
        return true;
    for (int i = 0; i < parts.count; i++) {
        split_premise *groups = split_if_repeated(premise);
        sym opposite = sym_not(parts.items[i]);
        if (groups ? !rules_out(groups, opposite)
                   : sym_solve(sym_and(premise, opposite), NULL) != SYM_NEVER)
            return false;
    }
    return true;
}
