#include "guards/survey/merge_captures.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "guards/survey/tracing.h"
#include "guards/survey/union.h"

/* Each survey stops at the variant limit, so the next may find further captures to merge. */
#define MAX_SURVEYS 8

/* Each comparison takes a trace, so a path is compared only with the most general ones. */
#define MAX_MERGE_CANDIDATES 4

/* The largest number that a model is expected to pad sizes to a multiple of. */
#define LARGEST_DIVISOR 65536

/* merge_neighbours is skipped for a larger graph, unless no recompile is possible. Such a graph
 * takes seconds to capture, too long to delay a call for sizes that may never occur. */
#define MAX_NODES_FOR_NEIGHBOURS 1000

/* How many groups of dims are tried separately at 0 and 1. Each takes two captures. */
#define MAX_GROUPS 3

/* A zone: a captured program, and the sizes that it is known to serve. */
typedef struct zone {
    void *program;
    guard_vec guards;
    const int64_t *example;
    int dim_count;  /* The length of `example`. Later traces may add dims. */
    bool has_grown; /* It has absorbed another zone. */
} zone;

typedef VEC(zone) zone_vec;

typedef struct merging {
    tracing *job;
    space *dims;
    zone_vec merged;
} merging;

/* A path_tracer. A bare trace ignores the zones, because they assume the declarations. */
static path *trace_merged(bool bare, void *context)
{
    merging *m = context;
    const int64_t *example = space_example(m->dims);
    for (int i = m->merged.count - 1; i >= 0 && !bare; i--) {
        const zone *each = &m->merged.items[i];
        if (!guards_first_failed(&each->guards, example))
            return tracing_interpret(m->job, false,
                                     &(reused_capture){each->program, .guards = each->guards});
    }
    return tracing_run(bare, m->job);
}

/* What holds throughout the zone. The dims that it fixes come first, as equalities, so that a
 * trace sees them as constants. */
static guard_vec facts_within(const space *dims, const zone *within)
{
    guard_vec facts = {0};
    guards_append(scratch(), &facts, &dims->static_equalities);
    sym known = sym_and(space_domain(dims), guards_all(&within->guards));
    for (int id = 0; id < within->dim_count; id++) {
        sym fixed = sym_eq(dims->dims.items[id].symbol, sym_const(within->example[id]));
        if (dims->dims.items[id].mode != DIM_STATIC && sym_entails(known, fixed))
            VEC_PUSH(scratch(), &facts, (guard){.condition = fixed});
    }
    guards_append(scratch(), &facts, &within->guards);
    return facts;
}

static bool same_constants(const ir_node *a, const ir_node *b)
{
    size_t bytes = (size_t)shape_numel(&a->shape).value * dg_dtype_size(a->dtype);
    return a->constant.data == b->constant.data ||
           memcmp(a->constant.data, b->constant.data, bytes) == 0;
}

/* The graph's text without source locations. It erases them, so the graph must not be used
 * again. */
static const char *text_without_locations(const ir_graph *graph)
{
    for (int id = 0; id < graph->nodes.count; id++)
        graph->nodes.items[id]->where = NULL;
    return ir_graph_text(graph);
}

static bool have_same_graph_and_effects(const merging *m, const path *a, const path *b)
{
    bool same = strcmp(text_without_locations(a->graph), text_without_locations(b->graph)) == 0 &&
                m->job->model.have_same_effects(a, b);
    for (int id = 0; same && id < a->graph->nodes.count; id++) {
        const ir_node *node = a->graph->nodes.items[id];
        same = node->op != IR_CONSTANT || same_constants(node, b->graph->nodes.items[id]);
    }
    return same;
}

static const path *interpret_unguarded(const merging *m, void *program, int_vec divisors)
{
    return tracing_interpret(m->job, false, &(reused_capture){program, .divisors = divisors});
}

/* Whether `program` and the zone's own program build the same graph at every size of the zone. */
static bool agree_within(merging *m, void *program, const zone *within, int_vec divisors)
{
    guard_vec static_equalities = m->dims->static_equalities;
    CATCH(frame) {
        m->dims->static_equalities = static_equalities;
        if (must_propagate_error(error_status()))
            raise_again();
        return false;
    }
    space_set_example(m->dims, within->example, within->dim_count);
    m->dims->static_equalities = facts_within(m->dims, within);
    const path *other = interpret_unguarded(m, program, divisors);
    const path *original = other->error || other->predicates.count
                               ? NULL
                               : interpret_unguarded(m, within->program, divisors);
    m->dims->static_equalities = static_equalities;
    return original && !original->error && have_same_graph_and_effects(m, original, other);
}

/* For each dim, the largest number that divides it throughout the zone. Empty if all are 1. */
static int_vec divisors_within(const space *dims, const zone *within)
{
    sym known = sym_and(space_domain(dims), guards_all(&within->guards));
    int_vec divisors = {0};
    bool has_any = false;
    for (int id = 0; id < within->dim_count; id++) {
        sym size = dims->dims.items[id].symbol;
        int64_t example = within->example[id];
        bool varies = !sym_entails(known, sym_eq(size, sym_const(example)));
        int divisor = varies && example > 1 ? (int)int_min(example, LARGEST_DIVISOR) : 1;
        while (divisor > 1 &&
               (example % divisor != 0 ||
                !sym_entails(known, sym_eq(sym_mod(size, sym_const(divisor)), sym_const(0)))))
            divisor--;
        VEC_PUSH(scratch(), &divisors, divisor);
        has_any = has_any || divisor > 1;
    }
    return has_any ? divisors : (int_vec){0};
}

/* Whether `program` can serve the zone. A model may skip its padding at sizes that need none. The
 * program that pads builds the same graph there only if the sizes are written as multiples, so that
 * is tried second. */
static bool serves(merging *m, void *program, const zone *special)
{
    if (program == special->program || agree_within(m, program, special, (int_vec){0}))
        return true;
    int_vec divisors = divisors_within(m->dims, special);
    return divisors.count > 0 && agree_within(m, program, special, divisors);
}

static bool absorb(merging *m, zone *general, const zone *special)
{
    if (!serves(m, general->program, special))
        return false;
    general->guards = guards_of_union(m->dims, &general->guards, &special->guards);
    general->has_grown = true;
    return true;
}

static zone zone_of(const path *taken)
{
    return (zone){taken->program, taken->predicates, taken->example.items, taken->example.count,
                  false};
}

/* How special the example is: each size of 1 adds 1, and each size of 0 adds 2. */
static int small_size_score(const zone *candidate)
{
    int count = 0;
    for (int id = 0; id < candidate->dim_count; id++)
        count += (candidate->example[id] == 0 ? 2 : 0) + (candidate->example[id] == 1 ? 1 : 0);
    return count;
}

/* Merges the paths into zones, the most general first. */
static zone_vec merge_paths(merging *m, const path_vec *paths)
{
    zone_vec zones = {0};
    for (int score = 0; score <= 2 * m->dims->dims.count; score++) {
        for (int i = 0; i < paths->count; i++) {
            zone special = zone_of(paths->items[i]);
            if (small_size_score(&special) != score)
                continue;
            bool is_absorbed = false;
            for (int k = 0; k < zones.count && !is_absorbed; k++) {
                if (k < MAX_MERGE_CANDIDATES || zones.items[k].program == special.program)
                    is_absorbed = absorb(m, &zones.items[k], &special);
            }
            if (!is_absorbed)
                VEC_PUSH(scratch(), &zones, special);
        }
    }
    return zones;
}

/* Whether the dim is unexplored: a size that varies, but whose guards the survey does not
 * follow. */
static bool is_unexplored(const merging *m, int id)
{
    dim_mode mode = m->dims->dims.items[id].mode;
    return mode != DIM_STRICT && mode != DIM_STATIC && !m->dims->declarations.cover &&
           m->job->task.inputs->sources.items[id].kind == FIELD_SIZE;
}

/* The zone's example, with `size` for each dim that is `changed`. */
static int64_t *moved_example(const merging *m, const zone *general, const bool *changed,
                              int64_t size)
{
    int64_t *point = space_example(m->dims);
    for (int id = 0; id < general->dim_count; id++)
        point[id] = changed[id] ? size : general->example[id];
    return point;
}

/* Traces at moved_example, and gives the zone there. False if that is the example of `general`, or
 * if the model or the declarations refuse it. */
static bool find_neighbour(merging *m, const zone *general, const bool *changed, int64_t size,
                           zone *out)
{
    int count = general->dim_count;
    int64_t *point = moved_example(m, general, changed, size);
    if (memcmp(point, general->example, count * sizeof *point) == 0 ||
        !condition_holds(space_domain(m->dims), point))
        return false;
    arena *owner = scratch();
    CATCH(frame) {
        if (must_propagate_error(error_status()))
            raise_again();
        return false;
    }
    space_set_example(m->dims, point, count);
    const path *neighbour = tracing_run(false, m->job);
    *out = (zone){.program = neighbour->program, .example = point, .dim_count = count};
    guards_append(owner, &out->guards, &neighbour->predicates);
    return !neighbour->error;
}

/* Groups the unexplored dims that are equal, and returns the number of groups. `leaders` gets, for
 * each dim, the first dim of its group, or -1. With `must_equal` a group's dims are equal
 * throughout the zone, and otherwise only in its example. */
static int group_dims(const merging *m, const zone *within, bool must_equal, int *leaders)
{
    const dim *dims = m->dims->dims.items;
    sym known = sym_and(space_domain(m->dims), guards_all(&within->guards));
    int count = 0;
    for (int id = 0; id < within->dim_count && (!must_equal || count <= MAX_GROUPS); id++) {
        leaders[id] = is_unexplored(m, id) ? id : -1;
        for (int other = 0; other < id && leaders[id] == id; other++) {
            if (leaders[other] == other && within->example[other] == within->example[id] &&
                (!must_equal || sym_entails(known, sym_eq(dims[id].symbol, dims[other].symbol))))
                leaders[id] = other;
        }
        count += leaders[id] == id;
    }
    return count;
}

/* The survey does not vary unexplored dims, so this traces with them at 0 and 1, and merges those
 * zones. If the example has one at 0 or 1 already, it first traces with that dim at 2. */
static void merge_neighbours(merging *m, zone *general)
{
    bool *is_small = ARENA_ARRAY(scratch(), bool, general->dim_count);
    for (int id = 0; id < general->dim_count; id++)
        is_small[id] = is_unexplored(m, id) && general->example[id] <= 1;
    zone other;
    if (find_neighbour(m, general, is_small, 2, &other)) {
        if (!absorb(m, &other, general))
            return;
        *general = other;
    }
    int *leaders = ARENA_ARRAY(scratch(), int, general->dim_count);
    if (group_dims(m, general, true, leaders) > MAX_GROUPS)
        group_dims(m, general, false, leaders);
    bool *reaches_down = ARENA_ARRAY(scratch(), bool, general->dim_count);
    bool *equal = ARENA_ARRAY(scratch(), bool, general->dim_count);
    for (int leader = 0; leader < general->dim_count; leader++) {
        if (leaders[leader] != leader)
            continue;
        for (int id = 0; id < general->dim_count; id++)
            equal[id] = leaders[id] == leader;
        /* If the zone does not reach down to 2, adding 0 and 1 would only lengthen its guard. */
        bool can_extend =
            !guards_first_failed(&general->guards, moved_example(m, general, equal, 2));
        for (int id = 0; can_extend && id < general->dim_count; id++)
            reaches_down[id] = reaches_down[id] || equal[id];
        for (int size = 1; can_extend && size >= 0; size--)
            can_extend =
                find_neighbour(m, general, equal, size, &other) && absorb(m, general, &other);
    }
    if (guards_first_failed(&general->guards, moved_example(m, general, reaches_down, 1)) &&
        find_neighbour(m, general, reaches_down, 1, &other))
        (void)absorb(m, general, &other);
}

/* Merges a survey's paths, and adds the zones that grew to `merged`. Returns whether any did. */
static bool merge_survey(merging *m, const path_vec *paths, bool with_neighbours)
{
    zone_vec zones = merge_paths(m, paths);
    if (with_neighbours && zones.count == 1)
        merge_neighbours(m, &zones.items[0]);
    int before = m->merged.count;
    for (int i = 0; i < zones.count; i++) {
        if (zones.items[i].has_grown)
            VEC_PUSH(scratch(), &m->merged, zones.items[i]);
    }
    return m->merged.count > before;
}

static bool wants_neighbours(const survey *surveyed)
{
    return surveyed->is_final || surveyed->paths.count == 0 ||
           surveyed->paths.items[0]->graph->nodes.count <= MAX_NODES_FOR_NEIGHBOURS;
}

void survey_run_merging(survey *surveyed)
{
    tracing *job = surveyed->context;
    if (!job->model.have_same_effects) {
        survey_run(surveyed);
        return;
    }
    merging *m = ARENA_NEW(scratch(), merging);
    *m = (merging){.job = job, .dims = surveyed->space};
    const int64_t *example = space_example(m->dims);
    int dim_count = m->dims->dims.count;
    survey attempt;
    for (int surveys = 1;; surveys++) {
        attempt = *surveyed;
        attempt.trace = trace_merged;
        attempt.context = m;
        space_set_example(m->dims, example, dim_count);
        survey_run(&attempt);
        if (surveys == MAX_SURVEYS ||
            !merge_survey(m, &attempt.paths, surveys == 1 && wants_neighbours(&attempt)))
            break;
    }
    space_set_example(m->dims, example, dim_count);
    attempt.trace = surveyed->trace;
    attempt.context = job;
    *surveyed = attempt;
}
