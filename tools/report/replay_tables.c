#include "tools/report/replay_tables.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/map.h"
#include "tools/formats/readable.h"
#include "tools/replay/stream.h"

#define MAX_NODES 2

static void add_header(table *into, const dg_replay *replay)
{
    for (int i = 0; i < replay->run_count; i++)
        table_cell(into, replay->runs[i]->policy);
}

static void add_remainder(table *into, int total, int max)
{
    if (total > max)
        into->footnote = format("and %d more", total - max);
}

/* Calls per second, including the time spent compiling. */
static double run_throughput(const dg_replay_run *run)
{
    return run->total_seconds > 0 ? run->call_count / run->total_seconds : 0;
}

static void add_figures(string_vec *labels, string_vec *cells, const dg_replay_run *run)
{
    const char *figures[][2] = {
        {"compiles", format("%d", run->compiles)},
        {"time stalled", format_seconds(run->compile_seconds)},
        {"total time", format_seconds(run->total_seconds)},
        {"throughput", format("%.*f calls/s", run_throughput(run) < 99.95, run_throughput(run))},
        {"dispatch", format_seconds(run->dispatch_seconds)},
        {"latency p50", format_seconds(run->p50_seconds)},
        {"latency p90", format_seconds(run->p90_seconds)},
        {"latency p99", format_seconds(run->p99_seconds)},
        {"latency max", format_seconds(run->max_seconds)},
        {"peak memory", run->peak_bytes ? format_bytes(run->peak_bytes) : "unknown"},
    };
    for (int i = 0; i < COUNT_OF(figures); i++) {
        if (labels->count == i)
            VEC_PUSH(scratch(), labels, figures[i][0]);
        VEC_PUSH(scratch(), cells, run->error && i > 0 ? "stopped" : figures[i][1]);
    }
}

table policy_table(const dg_replay *replay)
{
    string_vec labels = {0};
    string_vec cells = {0};
    for (int i = 0; i < replay->run_count; i++)
        add_figures(&labels, &cells, replay->runs[i]);
    table rows = {.has_header = true, .columns = "lr"};
    TABLE_ROW(&rows, "policy");
    add_header(&rows, replay);
    for (int figure = 0; figure < labels.count; figure++) {
        TABLE_ROW(&rows, labels.items[figure]);
        for (int i = 0; i < replay->run_count; i++)
            table_cell(&rows, cells.items[i * labels.count + figure]);
    }
    return rows;
}

typedef struct ranked {
    double weight;
    int index;
} ranked;

static int compare_ranked(const void *a, const void *b)
{
    const ranked *left = a;
    const ranked *right = b;
    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    return left->index - right->index;
}

table shape_table(const dg_replay *replay, int max)
{
    const dg_replay_run *declared = replay->runs[0];
    ranked *order = ARENA_ARRAY(scratch(), ranked, declared->shape_count);
    for (int i = 0; i < declared->shape_count; i++)
        order[i] = (ranked){declared->shapes[i]->calls, i};
    qsort(order, (size_t)declared->shape_count, sizeof *order, compare_ranked);

    table rows = {.has_header = true, .columns = "cr"};
    TABLE_ROW(&rows, "median without compiles", "calls");
    add_header(&rows, replay);
    for (int i = 0; i < declared->shape_count && i < max; i++) {
        int index = order[i].index;
        const dg_shape_time *timed = declared->shapes[index];
        dg_dim_sizes sizes = {replay->stream->dim_count, replay->stream->dims, timed->sizes};
        TABLE_ROW(&rows, format_sizes(&sizes), format("%d", timed->calls));
        for (int k = 0; k < replay->run_count; k++) {
            const dg_replay_run *run = replay->runs[k];
            table_cell(&rows, index < run->shape_count
                                  ? format_seconds(run->shapes[index]->median_seconds)
                                  : "-");
        }
    }
    add_remainder(&rows, declared->shape_count, max);
    return rows;
}

const char *compile_reason(const dg_timed_call *call)
{
    return call->reason ? call->reason : "the first call";
}

table compile_table(const dg_replay *replay, const dg_replay_run *run, int max)
{
    table rows = {.has_header = true, .columns = "rrcrc"};
    TABLE_ROW(&rows, "#", "call", "sizes", "stalled", "reason");
    glossary names = {0};
    int count = 0;
    for (int call = 0; call < run->call_count; call++) {
        const dg_timed_call *timed = run->calls[call];
        dg_dim_sizes sizes = stream_call(replay->stream, call);
        if (!timed->compiled || count++ >= max)
            continue;
        TABLE_ROW(&rows, format("%d", count), format("%d", call), format_sizes(&sizes),
                  format_seconds(timed->compile_seconds));
        table_last_cell(&rows, &names, compile_reason(timed));
    }
    add_remainder(&rows, count, max);
    return rows;
}

/* The launches of one kernel, such as the same step of every layer. */
typedef struct kernel_total {
    const dg_kernel_time *first;
    int64_t calls;
    double seconds;
    string_vec nodes;
} kernel_total;
typedef VEC(kernel_total *) kernel_totals;

static kernel_totals total_by_kernel(const dg_profile *profile)
{
    kernel_totals totals = {0};
    map by_name = {0};
    for (int i = 0; i < profile->count; i++) {
        const dg_kernel_time *launch = profile->launches[i];
        kernel_total **total = (kernel_total **)map_at_string(
            scratch(), &by_name, format("%d %s", launch->variant, launch->kernel));
        if (!*total) {
            *total = ARENA_COPY(scratch(), kernel_total, &(kernel_total){.first = launch}, 1);
            VEC_PUSH(scratch(), &totals, *total);
        }
        (*total)->calls += launch->calls;
        (*total)->seconds += launch->seconds;
        for (int k = 0; k < launch->node_count; k++)
            VEC_PUSH(scratch(), &(*total)->nodes, launch->nodes[k]);
    }
    return totals;
}

static const char *format_nodes(const string_vec *nodes)
{
    if (nodes->count <= MAX_NODES)
        return join(nodes->items, nodes->count, ", ");
    return format("%s and %d more", nodes->items[0], nodes->count - 1);
}

table profile_table(const dg_profile *profile, int max)
{
    kernel_totals totals = total_by_kernel(profile);
    ranked *order = ARENA_ARRAY(scratch(), ranked, totals.count);
    double all_seconds = 0;
    for (int i = 0; i < totals.count; i++) {
        order[i] = (ranked){totals.items[i]->seconds, i};
        all_seconds += order[i].weight;
    }
    qsort(order, (size_t)totals.count, sizeof *order, compare_ranked);

    table rows = {.has_header = true, .columns = "rrrrcc"};
    TABLE_ROW(&rows, "share", "time", "launches", "variant", "kernel", "nodes");
    for (int i = 0; i < totals.count && i < max; i++) {
        const kernel_total *total = totals.items[order[i].index];
        TABLE_ROW(&rows, format("%.1f%%", all_seconds > 0 ? 100 * total->seconds / all_seconds : 0),
                  format_seconds(total->seconds), format("%lld", (long long)total->calls),
                  format("%d", total->first->variant), total->first->kernel,
                  format_nodes(&total->nodes));
    }
    add_remainder(&rows, totals.count, max);
    return rows;
}

const char *format_stream(const dg_replay *replay)
{
    const dg_stream *stream = replay->stream;
    int shapes = replay->runs[0]->shape_count;
    int skipped = stream->skipped_count;
    const char *rest =
        skipped ? format("; skipped %d call%s of other models, artifacts or pickled copies",
                         skipped, plural(skipped))
                : "";
    return format("%d call%s with %d different size%s%s%s%s%s", stream->call_count,
                  plural(stream->call_count), shapes, plural(shapes), stream->path ? ", from " : "",
                  stream->path ? stream->path : "",
                  replay->uses_session ? ", through a session" : "", rest);
}

const char *format_advice(const dg_replay *replay)
{
    if (dg_model_get_info(dg_function_model(replay->function))->is_artifact)
        return "The artifact's variants served the whole stream.";
    if (replay->suggestion_variants == 0)
        return "No declarations were found that serve this stream without a recompile.";
    if (replay->suggestion_count == 0)
        return "The model has no dims, so there is nothing to declare.";
    return format("These declarations are proven to serve the stream with %d variant%s and no "
                  "recompile:",
                  replay->suggestion_variants, plural(replay->suggestion_variants));
}
