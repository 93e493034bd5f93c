#include "guards/survey/merge_captures.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "guards/survey/tracing.h"

/* Each survey stops at the variant limit, so the next may find further captures to merge. */
#define MOST_SURVEYS 8

/* Each comparison takes a trace, so a path is compared only with the most general ones. */
#define MOST_HOSTS 4

/* Of the multiples that sizes are padded to. */
#define LARGEST_UNIT 65536

/* A program, and sizes that it is known to serve. */
typedef struct zone {
    void *program;
    guard_vec guards;
    const int64_t *example;
    int dim_count; /* Of the example; later traces may add dims. */
    bool has_grown;
} zone;

typedef VEC(zone) zone_vec;

typedef struct merging {
    tracing *job;
    space *dims;
    zone_vec merged;
} merging;

/* A path_tracer. Zones rest on the declarations, which a bare trace does without. */
static path *trace_merged(bool bare, void *context)
{
    merging *m = context;
    const int64_t *example = space_example(m->dims);
    for (int i = m->merged.count - 1; i >= 0 && !bare; i--) {
        const zone *each = &m->merged.items[i];
        if (!guards_first_failed(&each->guards, example))
            return tracing_replay(m->job, false,
                                  &(replayed_capture){each->program, .guards = each->guards});
    }
    return tracing_run(bare, m->job);
}

/* What holds throughout the zone. The dims that it fixes come first, as equalities, so that a
 * trace sees them as constants. */
static guard_vec facts_within(const space *dims, const zone *within)
{
    guard_vec facts = {0};
    guards_append(scratch(), &facts, &dims->pinned);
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

/* The text of a graph that is of no further use, without the places that its nodes came from. */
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

static const path *replay_unguarded(const merging *m, void *program, int_vec units)
{
    return tracing_replay(m->job, false, &(replayed_capture){program, .units = units});
}

/* Whether the programs build the same at every size of the zone. */
static bool agree_within(merging *m, void *program, const zone *within, int_vec units)
{
    guard_vec pinned = m->dims->pinned;
    CATCH(frame) {
        m->dims->pinned = pinned;
        if (ends_every_trial(error_status()))
            raise_again();
        return false;
    }
    space_set_example(m->dims, within->example, within->dim_count);
    m->dims->pinned = facts_within(m->dims, within);
    const path *other = replay_unguarded(m, program, units);
    const path *own =
        other->error || other->events.count ? NULL : replay_unguarded(m, within->program, units);
    m->dims->pinned = pinned;
    return own && !own->error && traced_same(m, own, other);
}

/* Those of the host's guards that hold in both zones, and what more it takes to be exact. */
static guard_vec guards_of_union(const space *dims, const guard_vec *host, const guard_vec *guest)
{
    sym domain = space_domain(dims);
    sym in_guest = sym_and(domain, guards_all(guest));
    sym either = sym_or(guards_all(host), guards_all(guest));
    guard_vec kept = {0};
    guard rest = {0};
    for (int i = 0; i < host->count; i++) {
        if (sym_entails(in_guest, host->items[i].condition))
            VEC_PUSH(scratch(), &kept, host->items[i]);
        else
            rest = host->items[i];
    }
    rest.condition = either;
    if (!sym_entails(sym_and(domain, guards_all(&kept)), either))
        VEC_PUSH(scratch(), &kept, rest);
    return kept;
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

/* A model may skip its padding at the sizes that need none. Only with the units spelled out does
 * the program that pads build the same there. */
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
    return (zone){taken->program, taken->events, taken->example.items, taken->example.count, false};
}

static int count_small_sizes(const zone *subject)
{
    int count = 0;
    for (int id = 0; id < subject->dim_count; id++)
        count += (subject->example[id] == 0 ? 2 : 0) + (subject->example[id] == 1 ? 1 : 0);
    return count;
}

/* The zones that are left of the paths, the most general first. */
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
                if (k < MOST_HOSTS || hosts.items[k].program == guest.program)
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

/* The zone at the host's example, with `size` for each loose dim whose size is in `changed`.
 * False if that is no other point, or the model or the declarations refuse it. */
static bool find_neighbour(merging *m, const zone *host, sym_range changed, int64_t size, zone *out)
{
    const int64_t *example = host->example;
    int count = host->dim_count;
    int64_t *point = memcpy(space_example(m->dims), example, count * sizeof *point);
    for (int id = 0; id < count; id++) {
        if (is_loose(m, id) && example[id] >= changed.min && example[id] <= changed.max)
            point[id] = size;
    }
    if (memcmp(point, example, count * sizeof *point) == 0 ||
        !condition_holds(space_domain(m->dims), point))
        return false;
    arena *owner = scratch();
    CATCH(frame) {
        if (ends_every_trial(error_status()))
            raise_again();
        return false;
    }
    space_set_example(m->dims, point, count);
    const path *found = tracing_run(false, m->job);
    *out = (zone){.program = found->program, .example = point, .dim_count = count};
    guards_append(owner, &out->guards, &found->events);
    return !found->error;
}

/* No survey goes to the sizes 0 and 1 of a loose dim, nor away from them. */
static void merge_neighbours(merging *m, zone *host)
{
    zone other;
    if (find_neighbour(m, host, (sym_range){0, 1}, 2, &other)) {
        if (!absorb(m, &other, host))
            return;
        *host = other;
    }
    for (int id = 0; id < host->dim_count; id++) {
        /* Dims of one size move together, since the model may need them equal. */
        sym_range same = {host->example[id], host->example[id]};
        bool is_new = is_loose(m, id);
        for (int earlier = 0; earlier < id; earlier++)
            is_new = is_new && !(is_loose(m, earlier) && host->example[earlier] == same.min);
        for (int size = 1; is_new && size >= 0; size--)
            is_new = find_neighbour(m, host, same, size, &other) && absorb(m, host, &other);
    }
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
    survey made;
    for (int surveys = 1;; surveys++) {
        made = *subject;
        made.trace = trace_merged;
        made.context = m;
        space_set_example(m->dims, example, dim_count);
        survey_run(&made);
        if (surveys == MOST_SURVEYS || !merge_survey(m, &made.paths, surveys == 1))
            break;
    }
    space_set_example(m->dims, example, dim_count);
    made.trace = subject->trace;
    made.context = job;
    *subject = made;
}
