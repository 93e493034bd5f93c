#include "guards/survey/frontier.h"

#include "base/error.h"
#include "base/map.h"
#include "guards/space/simplest.h"

/* Subspaces cost a query for each branch of each path, which pays only with many paths. */
#define MAX_UNSPLIT_CUTS 16
/* A subspace that has gained this many conjuncts is shortened. */
#define MAX_ADDED_CONJUNCTS 16

/* The conditions of one frontier_keep call. */
typedef struct cut {
    sym_vec choices;
    sym any;
} cut;

typedef struct subspace {
    sym condition;
    const struct subspace *whole; /* The subspace that this was split from, by cut number `cut`. */
    int cut;
    sym choice; /* The one of that cut's choices that this satisfies. */
    int gained; /* Cuts since its condition was last shortened. */
    sym_answer answer;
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

/* Adds the part of `whole` that satisfies the condition. `whole` may be NULL. */
static void add_subspace(frontier *subject, sym condition, const subspace *whole, int by)
{
    subspace added = {condition, whole, by, condition, .dim_count = -1};
    if (whole) {
        added.condition = sym_and(whole->condition, condition);
        added.gained = (whole->gained + 1) % MAX_ADDED_CONJUNCTS;
        if (added.gained == 0)
            added.condition = shortened(added.condition, condition);
    }
    VEC_PUSH(scratch(), &subject->subspaces, ARENA_COPY(scratch(), subspace, &added, 1));
}

frontier *frontier_new(const space *dims, frontier_picker pick)
{
    frontier *result =
        ARENA_COPY(scratch(), frontier, (&(frontier){dims, pick, .domain = space_domain(dims)}), 1);
    add_subspace(result, result->domain, NULL, -1);
    return result;
}

static bool is_whole(const frontier *subject)
{
    return subject->cuts.count <= MAX_UNSPLIT_CUTS;
}

void frontier_keep(frontier *subject, const sym_vec *choices)
{
    cut added = {*choices, sym_const(0)};
    for (int i = 0; i < choices->count; i++)
        added.any = sym_or(added.any, choices->items[i]);
    VEC_PUSH(scratch(), &subject->cuts, added);
    if (subject->subspaces.count == 0 || subject->cuts.count > MAX_UNSPLIT_CUTS + 1)
        return;
    /* With few cuts, a single subspace has them all. Past the limit it restarts with none, and cuts
     * are applied lazily. */
    sym whole = sym_and(subject->subspaces.items[0]->condition, added.any);
    subject->subspaces.count = 0;
    add_subspace(subject, is_whole(subject) ? whole : subject->domain, NULL, -1);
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
static int first_subspace(frontier *subject)
{
    const space *dims = subject->dims;
    subspace **subspaces = subject->subspaces.items;
    int first = -1;
    int kept = 0;
    for (int i = 0; i < subject->subspaces.count; i++) {
        subspace *each = subspaces[i];
        if (each->dim_count != dims->dims.count)
            each->answer = subject->pick(dims, each->condition, &each->point);
        each->dim_count = dims->dims.count;
        if (each->answer == SYM_NEVER)
            continue;
        if (first < 0 || comes_first(dims, each, subspaces[first]))
            first = kept;
        subspaces[kept++] = each;
    }
    subject->subspaces.count = kept;
    return first;
}

/* Tests each choice in turn, since most points leave a path at one of its first branches. */
static bool keeps(const cut *subject, const int64_t *point)
{
    for (int i = 0; i < subject->choices.count; i++) {
        if (condition_holds(subject->choices.items[i], point))
            return true;
    }
    return false;
}

/* The latest cut that excludes the subspace's point and has not been applied to it, or -1. */
static int pending_cut(const frontier *subject, const subspace *part)
{
    bool *had = ARENA_ARRAY(scratch(), bool, subject->cuts.count);
    for (const subspace *each = part; each->whole; each = each->whole)
        had[each->cut] = true;
    int found = subject->cuts.count - 1;
    while (found >= 0 && (had[found] || keeps(&subject->cuts.items[found], part->point)))
        found--;
    return found;
}

/* For a subspace that the solver cannot decide alone. */
static sym_answer pick_with_every_cut(const frontier *subject, const subspace *part,
                                      int64_t **point)
{
    sym all = part->condition;
    for (int i = 0; i < subject->cuts.count; i++)
        all = sym_and(all, subject->cuts.items[i].any);
    return subject->pick(subject->dims, all, point);
}

/* Paths that start alike have the same first choices. A part that took one choice of a cut has no
 * size in the others, so they need no query when a later cut repeats them. */
static void split_subspace(frontier *subject, const subspace *part, int by)
{
    map excluded = {0};
    const sym_vec *rivals = part->whole ? &subject->cuts.items[part->cut].choices : &(sym_vec){0};
    for (int i = 0; i < rivals->count; i++) {
        if (!sym_same(rivals->items[i], part->choice))
            map_add(scratch(), &excluded, &rivals->items[i], sizeof(sym));
    }
    const sym_vec *choices = &subject->cuts.items[by].choices;
    for (int i = 0; i < choices->count; i++) {
        if (!map_get(&excluded, &choices->items[i], sizeof(sym)))
            add_subspace(subject, choices->items[i], part, by);
    }
}

bool frontier_has(const frontier *subject, const int64_t *point)
{
    for (int i = 0; i < subject->cuts.count; i++) {
        if (!keeps(&subject->cuts.items[i], point))
            return false;
    }
    return condition_holds(subject->domain, point);
}

sym_answer frontier_next(frontier *subject, int64_t **point)
{
    for (int index = first_subspace(subject); index >= 0; index = first_subspace(subject)) {
        const subspace *first = subject->subspaces.items[index];
        *point = first->point;
        if (is_whole(subject))
            return first->answer;
        bool is_decided = first->answer == SYM_POSSIBLE;
        int by = is_decided ? pending_cut(subject, first) : -1;
        sym_answer answer = is_decided ? SYM_POSSIBLE : pick_with_every_cut(subject, first, point);
        if (by < 0 && answer != SYM_NEVER)
            return answer;
        subject->subspaces.items[index] = subject->subspaces.items[--subject->subspaces.count];
        if (by >= 0)
            split_subspace(subject, first, by);
    }
    return SYM_NEVER;
}
