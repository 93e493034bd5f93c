#include "guards/survey/merge_captures.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "guards/survey/tracing.h"
#include "guards/survey/union.h"

/* Each survey stops at the variant limit, so the next may find further captures to merge. */
#define MAX_SURVEYS 8

/* Each comparison takes a trace, so a path is compared only with the most general ones. */
#define MAX_HOSTS 4

/* The largest multiple that sizes are expected to be padded to. */
#define LARGEST_UNIT 65536

/* A larger graph takes seconds to capture, too long to delay a call for sizes that may never
 * occur. */
#define MAX_NODES_FOR_NEIGHBOURS 1000

/* How many groups of dims are tried separately at 0 and 1. Each takes two captures. */
#define MAX_GROUPS 3

/* A captured program, and the sizes that it is known to serve. */
typedef struct zone {
    void *program;
    guard_vec guards;
    const int64_t *example;
    int dim_count; /* The length of `example`. Later traces may add dims. */
    bool has_grown;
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
                                     &(given_capture){each->program, .guards = each->guards});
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
static const char *anonymous_text(const ir_graph *graph)
{
    for (int id = 0; id < graph->nodes.count; id++)
        graph->nodes.items[id]->where = NULL;
    return ir_graph_text(graph);
}

static bool traced_same(const merging *m, const path *a, const path *b)
{
    bool same = strcmp(anonymous_text(a->graph), anonymous_text(b->graph)) == 0 &&
                m->job->model.have_same_effects(a, b);
    for (int id = 0; same && id < a->graph->nodes.count; id++) {
        const ir_node *node = a->graph->nodes.items[id];
        same = node->op != IR_CONSTANT || same_constants(node, b->graph->nodes.items[id]);
    }
    return same;
}

static const path *interpret_unguarded(const merging *m, void *program, int_vec units)
{
    return tracing_interpret(m->job, false, &(given_capture){program, .units = units});
}

/* Whether `program` and the zone's own program build the same graph at every size of the zone. */
static bool agree_within(merging *m, void *program, const zone *within, int_vec units)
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
    const path *other = interpret_unguarded(m, program, units);
    const path *own = other->error || other->predicates.count
                          ? NULL
                          : interpret_unguarded(m, within->program, units);
    m->dims->static_equalities = static_equalities;
    return own && !own->error && traced_same(m, own, other);
}

/* For each dim, the largest number that divides it throughout the zone. Empty if all are 1. */
static int_vec units_within(const space *dims, const zone *within)
{
    sym known = sym_and(space_domain(dims), guards_all(&within->guards));
    int_vec units = {0};
    bool has_any = false;
    for (int id = 0; id < within->dim_count; id++) {
        sym size = dims->dims.items[id].symbol;
        int64_t example = within->example[id];
        bool varies = !sym_entails(known, sym_eq(size, sym_const(example)));
        int unit = varies && example > 1 ? (int)int_min(example, LARGEST_UNIT) : 1;
        while (unit > 1 &&
               (example % unit != 0 ||
                !sym_entails(known, sym_eq(sym_mod(size, sym_const(unit)), sym_const(0)))))
            unit--;
        VEC_PUSH(scratch(), &units, unit);
        has_any = has_any || unit > 1;
    }
    return has_any ? units : (int_vec){0};
}

/* A model may skip its padding at sizes that need none. The program that pads builds the same graph
 * there only if the sizes are written as multiples, so that is tried second. */
static bool serves(merging *m, void *program, const zone *guest)
{
    if (program == guest->program || agree_within(m, program, guest, (int_vec){0}))
        return true;
    int_vec units = units_within(m->dims, guest);
    return units.count > 0 && agree_within(m, program, guest, units);
}

static bool absorb(merging *m, zone *host, const zone *guest)
{
    if (!serves(m, host->program, guest))
        return false;
    host->guards = guards_of_union(m->dims, &host->guards, &guest->guards);
    host->has_grown = true;
    return true;
}

static zone zone_of(const path *taken)
{
    return (zone){taken->program, taken->predicates, taken->example.items, taken->example.count,
                  false};
}

static int count_small_sizes(const zone *subject)
{
    int count = 0;
    for (int id = 0; id < subject->dim_count; id++)
        count += (subject->example[id] == 0 ? 2 : 0) + (subject->example[id] == 1 ? 1 : 0);
    return count;
}

/* Merges the paths into zones, the most general first. */
static zone_vec merge_paths(merging *m, const path_vec *paths)
{
    zone_vec hosts = {0};
    for (int small = 0; small <= 2 * m->dims->dims.count; small++) {
        for (int i = 0; i < paths->count; i++) {
            zone guest = zone_of(paths->items[i]);
            if (count_small_sizes(&guest) != small)
                continue;
            bool is_absorbed = false;
            for (int k = 0; k < hosts.count && !is_absorbed; k++) {
                if (k < MAX_HOSTS || hosts.items[k].program == guest.program)
                    is_absorbed = absorb(m, &hosts.items[k], &guest);
            }
            if (!is_absorbed)
                VEC_PUSH(scratch(), &hosts, guest);
        }
    }
    return hosts;
}

/* Whether the dim is a size that varies, and whose guards the survey does not follow. */
static bool is_loose(const merging *m, int id)
{
    dim_mode mode = m->dims->dims.items[id].mode;
    return mode != DIM_STRICT && mode != DIM_STATIC && !m->dims->declarations.cover &&
           m->job->task.inputs->sources.items[id].kind == FIELD_SIZE;
}

/* The host's example, with `size` for each dim that is `changed`. */
static int64_t *moved_example(const merging *m, const zone *host, const bool *changed, int64_t size)
{
    int64_t *point = space_example(m->dims);
    for (int id = 0; id < host->dim_count; id++)
        point[id] = changed[id] ? size : host->example[id];
    return point;
}

/* Traces at moved_example, and gives the zone there. False if that is the host's own example, or if
 * the model or the declarations refuse it. */
static bool find_neighbour(merging *m, const zone *host, const bool *changed, int64_t size,
                           zone *out)
{
    int count = host->dim_count;
    int64_t *point = moved_example(m, host, changed, size);
    if (memcmp(point, host->example, count * sizeof *point) == 0 ||
        !condition_holds(space_domain(m->dims), point))
        return false;
    arena *owner = scratch();
    CATCH(frame) {
        if (must_propagate_error(error_status()))
            raise_again();
        return false;
    }
    space_set_example(m->dims, point, count);
    const path *found = tracing_run(false, m->job);
    *out = (zone){.program = found->program, .example = point, .dim_count = count};
    guards_append(owner, &out->guards, &found->predicates);
    return !found->error;
}

/* Groups the loose dims that move together, and returns the number of groups. `leaders` gets each
 * dim's first group member, or -1. With `must_equal` a group's dims are equal throughout the zone,
 * and otherwise only in its example. */
static int group_dims(const merging *m, const zone *within, bool must_equal, int *leaders)
{
    const dim *dims = m->dims->dims.items;
    sym known = sym_and(space_domain(m->dims), guards_all(&within->guards));
    int count = 0;
    for (int id = 0; id < within->dim_count && (!must_equal || count <= MAX_GROUPS); id++) {
        leaders[id] = is_loose(m, id) ? id : -1;
        for (int other = 0; other < id && leaders[id] == id; other++) {
            if (leaders[other] == other && within->example[other] == within->example[id] &&
                (!must_equal || sym_entails(known, sym_eq(dims[id].symbol, dims[other].symbol))))
                leaders[id] = other;
        }
        count += leaders[id] == id;
    }
    return count;
}

/* Tries loose dims at 0 and 1, or at 2 if the example is smaller, since the survey does not vary
 * them. */
static void merge_neighbours(merging *m, zone *host)
{
    bool *is_small = ARENA_ARRAY(scratch(), bool, host->dim_count);
    for (int id = 0; id < host->dim_count; id++)
        is_small[id] = is_loose(m, id) && host->example[id] <= 1;
    zone other;
    if (find_neighbour(m, host, is_small, 2, &other)) {
        if (!absorb(m, &other, host))
            return;
        *host = other;
    }
    int *leaders = ARENA_ARRAY(scratch(), int, host->dim_count);
    if (group_dims(m, host, true, leaders) > MAX_GROUPS)
        group_dims(m, host, false, leaders);
    bool *reaches_down = ARENA_ARRAY(scratch(), bool, host->dim_count);
    bool *equal = ARENA_ARRAY(scratch(), bool, host->dim_count);
    for (int leader = 0; leader < host->dim_count; leader++) {
        if (leaders[leader] != leader)
            continue;
        for (int id = 0; id < host->dim_count; id++)
            equal[id] = leaders[id] == leader;
        /* If the zone does not reach down to 2, adding 0 and 1 would only lengthen its guard. */
        bool goes_on = !guards_first_failed(&host->guards, moved_example(m, host, equal, 2));
        for (int id = 0; goes_on && id < host->dim_count; id++)
            reaches_down[id] = reaches_down[id] || equal[id];
        for (int size = 1; goes_on && size >= 0; size--)
            goes_on = find_neighbour(m, host, equal, size, &other) && absorb(m, host, &other);
    }
    if (guards_first_failed(&host->guards, moved_example(m, host, reaches_down, 1)) &&
        find_neighbour(m, host, reaches_down, 1, &other))
        (void)absorb(m, host, &other);
}

/* Whether any zone grew. */
static bool merge_survey(merging *m, const path_vec *paths, bool with_neighbours)
{
    zone_vec hosts = merge_paths(m, paths);
    if (with_neighbours && hosts.count == 1)
        merge_neighbours(m, &hosts.items[0]);
    int before = m->merged.count;
    for (int i = 0; i < hosts.count; i++) {
        if (hosts.items[i].has_grown)
            VEC_PUSH(scratch(), &m->merged, hosts.items[i]);
    }
    return m->merged.count > before;
}

static bool wants_neighbours(const survey *surveyed)
{
    return surveyed->is_final || surveyed->paths.count == 0 ||
           surveyed->paths.items[0]->graph->nodes.count <= MAX_NODES_FOR_NEIGHBOURS;
}

void survey_run_merging(survey *subject)
{
    tracing *job = subject->context;
    if (!job->model.have_same_effects) {
        survey_run(subject);
        return;
    }
    merging *m = ARENA_NEW(scratch(), merging);
    *m = (merging){.job = job, .dims = subject->space};
    const int64_t *example = space_example(m->dims);
    int dim_count = m->dims->dims.count;
    survey surveyed;
    for (int surveys = 1;; surveys++) {
        surveyed = *subject;
        surveyed.trace = trace_merged;
        surveyed.context = m;
        space_set_example(m->dims, example, dim_count);
        survey_run(&surveyed);
        if (surveys == MAX_SURVEYS ||
            !merge_survey(m, &surveyed.paths, surveys == 1 && wants_neighbours(&surveyed)))
            break;
    }
    space_set_example(m->dims, example, dim_count);
    surveyed.trace = subject->trace;
    surveyed.context = job;
    *subject = surveyed;
}
