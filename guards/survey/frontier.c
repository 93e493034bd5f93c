#include "guards/survey/frontier.h"

#include "base/error.h"
#include "base/map.h"
#include "guards/space/simplest.h"

/* Subspaces cost a query for each branch of each path, which pays only with many paths. */
#define MAX_UNSPLIT_CUTS 16
/* A subspace's condition is shortened each time that it has gained this many conjuncts. */
#define MAX_ADDED_CONJUNCTS 16

/* The conditions of one frontier_restrict call. A size stays only if it satisfies one of them. */
typedef struct cut {
    sym_vec choices;
    sym any; /* The disjunction of `choices`. */
} cut;

typedef struct subspace {
    sym condition;
    const struct subspace *parent; /* The subspace that this was split from, by cut number `cut`. */
    int cut;
    sym choice;               /* The one of that cut's choices that this satisfies. */
    int cuts_since_shortened; /* Cuts since its condition was last shortened. */
    sym_answer answer;        /* What the picker said of `condition`. */
    int64_t *point;
    int dim_count; /* The number of dims when `point` was picked, or -1. A trace may add dims. */
} subspace;

struct frontier {
    const space *dims;
    frontier_picker pick;
    sym domain;
    VEC(cut) cuts;
    VEC(subspace *) subspaces;
};

/* Paths that each take the least remaining size would accumulate as n != 1 and n != 2 and so on.
 * Replaces such conjuncts by a proven lower bound on the dim in `latest`. */
static sym shortened(sym condition, sym latest)
{
    const sym_symbol *only = simplest_only_dim(latest);
    int64_t min = 0;
    if (!only || sym_minimum(condition, only->self, &min) != SYM_POSSIBLE)
        return condition;
    sym floor = sym_ge(only->self, sym_const(min));
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    for (int i = 0; i < parts.count; i++) {
        if (simplest_only_dim(parts.items[i]) == only && sym_entails(floor, parts.items[i]))
            parts.items[i] = sym_const(1);
    }
    return sym_and(sym_all(parts.items, parts.count), floor);
}

/* Adds the part of `parent` that satisfies the condition. `parent` may be NULL. */
static void add_subspace(frontier *remaining, sym condition, const subspace *parent, int cut_index)
{
    subspace added = {condition, parent, cut_index, condition, .dim_count = -1};
    if (parent) {
        added.condition = sym_and(parent->condition, condition);
        added.cuts_since_shortened = (parent->cuts_since_shortened + 1) % MAX_ADDED_CONJUNCTS;
        if (added.cuts_since_shortened == 0)
            added.condition = shortened(added.condition, condition);
    }
    VEC_PUSH(scratch(), &remaining->subspaces, ARENA_COPY(scratch(), subspace, &added, 1));
}

frontier *frontier_new(const space *dims, frontier_picker pick)
{
    frontier *result =
        ARENA_COPY(scratch(), frontier, (&(frontier){dims, pick, .domain = space_domain(dims)}), 1);
    add_subspace(result, result->domain, NULL, -1);
    return result;
}

static bool is_unsplit(const frontier *remaining)
{
    return remaining->cuts.count <= MAX_UNSPLIT_CUTS;
}

void frontier_restrict(frontier *remaining, const sym_vec *choices)
{
    cut added = {*choices, sym_const(0)};
    for (int i = 0; i < choices->count; i++)
        added.any = sym_or(added.any, choices->items[i]);
    VEC_PUSH(scratch(), &remaining->cuts, added);
    if (remaining->subspaces.count == 0 || remaining->cuts.count > MAX_UNSPLIT_CUTS + 1)
        return;
    /* With few cuts, a single subspace has them all. Past the limit it restarts with none, and cuts
     * are applied lazily. */
    sym narrowed = sym_and(remaining->subspaces.items[0]->condition, added.any);
    remaining->subspaces.count = 0;
    add_subspace(remaining, is_unsplit(remaining) ? narrowed : remaining->domain, NULL, -1);
}

static bool comes_first(const space *dims, const subspace *a, const subspace *b)
{
    if (a->answer != SYM_POSSIBLE || b->answer != SYM_POSSIBLE)
        return a->answer == SYM_POSSIBLE;
    for (int id = 0; id < dims->dims.count; id++) {
        if (dims->dims.items[id].mode == DIM_STRICT && a->point[id] != b->point[id])
            return a->point[id] < b->point[id];
    }
    return false;
}

/* Drops the empty subspaces. Returns the index of the first one, ordering undecided ones last, or
 * -1. */
static int first_subspace(frontier *remaining)
{
    const space *dims = remaining->dims;
    subspace **subspaces = remaining->subspaces.items;
    int first = -1;
    int kept = 0;
    for (int i = 0; i < remaining->subspaces.count; i++) {
        subspace *each = subspaces[i];
        if (each->dim_count != dims->dims.count)
            each->answer = remaining->pick(dims, each->condition, &each->point);
        each->dim_count = dims->dims.count;
        if (each->answer == SYM_NEVER)
            continue;
        if (first < 0 || comes_first(dims, each, subspaces[first]))
            first = kept;
        subspaces[kept++] = each;
    }
    remaining->subspaces.count = kept;
    return first;
}

/* Whether the point satisfies the cut. It tests each choice in turn, since most points leave a path
 * at one of its first branches. */
static bool cut_keeps(const cut *tested, const int64_t *point)
{
    for (int i = 0; i < tested->choices.count; i++) {
        if (condition_holds(tested->choices.items[i], point))
            return true;
    }
    return false;
}

/* The latest cut that excludes the subspace's point and has not been applied to it, or -1. */
static int pending_cut(const frontier *remaining, const subspace *part)
{
    bool *is_applied = ARENA_ARRAY(scratch(), bool, remaining->cuts.count);
    for (const subspace *each = part; each->parent; each = each->parent)
        is_applied[each->cut] = true;
    int index = remaining->cuts.count - 1;
    while (index >= 0 &&
           (is_applied[index] || cut_keeps(&remaining->cuts.items[index], part->point)))
        index--;
    return index;
}

/* For a subspace that the solver cannot decide alone. */
static sym_answer pick_with_every_cut(const frontier *remaining, const subspace *part,
                                      int64_t **point)
{
    sym all = part->condition;
    for (int i = 0; i < remaining->cuts.count; i++)
        all = sym_and(all, remaining->cuts.items[i].any);
    return remaining->pick(remaining->dims, all, point);
}

/* Adds a subspace of `part` for each choice of a cut. Paths with a common prefix repeat the same
 * choices, and a cut's choices are mutually exclusive. So those that `part` did not take in its own
 * cut are skipped without a query. */
static void split_subspace(frontier *remaining, const subspace *part, int cut_index)
{
    map excluded = {0};
    const sym_vec *siblings =
        part->parent ? &remaining->cuts.items[part->cut].choices : &(sym_vec){0};
    for (int i = 0; i < siblings->count; i++) {
        if (!sym_same(siblings->items[i], part->choice))
            map_add(scratch(), &excluded, &siblings->items[i], sizeof(sym));
    }
    const sym_vec *choices = &remaining->cuts.items[cut_index].choices;
    for (int i = 0; i < choices->count; i++) {
        if (!map_get(&excluded, &choices->items[i], sizeof(sym)))
            add_subspace(remaining, choices->items[i], part, cut_index);
    }
}

bool frontier_has(const frontier *remaining, const int64_t *point)
{
    for (int i = 0; i < remaining->cuts.count; i++) {
        if (!cut_keeps(&remaining->cuts.items[i], point))
            return false;
    }
    return condition_holds(remaining->domain, point);
}

sym_answer frontier_next(frontier *remaining, int64_t **point)
{
    for (int index = first_subspace(remaining); index >= 0; index = first_subspace(remaining)) {
        const subspace *first = remaining->subspaces.items[index];
        *point = first->point;
        if (is_unsplit(remaining))
            return first->answer;
        bool is_decided = first->answer == SYM_POSSIBLE;
        int cut_index = is_decided ? pending_cut(remaining, first) : -1;
        sym_answer answer =
            is_decided ? SYM_POSSIBLE : pick_with_every_cut(remaining, first, point);
        if (cut_index < 0 && answer != SYM_NEVER)
            return answer;
        remaining->subspaces.items[index] =
            remaining->subspaces.items[--remaining->subspaces.count];
        if (cut_index >= 0)
            split_subspace(remaining, first, cut_index);
    }
    return SYM_NEVER;
}
