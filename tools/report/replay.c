/* The report on a replay. */
#include <limits.h>

#include "base/error.h"
#include "jit/function/lock.h"
#include "tools/formats/escape.h"
#include "tools/formats/json.h"
#include "tools/formats/readable.h"
#include "tools/replay/stream.h"
#include "tools/report/document.h"
#include "tools/report/html/page.h"
#include "tools/report/replay_tables.h"

/* Limits on the length of the report's lists. */
#define MAX_IN_TEXT 6
#define MAX_KERNELS 20
#define MAX_IN_PAGE 12
#define MAX_UNFOLDED 4

static void add_section(text *out, const char *heading, table rows)
{
    text_format(out, "\n%s%s", heading ? heading : "", heading ? "\n" : "");
    table_write_text(&rows, heading ? "  " : "", out);
}

static const char *format_padding(const dg_replay_run *run)
{
    double hundredth = (double)run->places / 100;
    return format("the batches were %.0f%% full, and %.0f%% of their places were skipped",
                  (double)run->real_places / hundredth, (double)run->skipped_places / hundredth);
}

static const char *replay_text(const dg_replay *replay, bool shows_all)
{
    int max = shows_all ? INT_MAX : MAX_IN_TEXT;
    text out = {.owner = scratch()};
    text_format(&out, "%s\n", printable(format_stream(replay)));
    if (replay->runs[0]->places)
        text_format(&out, "%s\n", format_padding(replay->runs[0]));
    add_section(&out, NULL, policy_table(replay));
    add_section(&out, NULL, shape_table(replay, max));
    for (int i = 0; i < replay->run_count; i++) {
        const dg_replay_run *run = replay->runs[i];
        table compiles = compile_table(replay, run, max);
        if (compiles.rows.count > 2)
            add_section(&out, format("compiles under %s", run->policy), compiles);
        if (run->error)
            text_format(&out, "\n%s stopped: %s\n", run->policy, printable(run->error->message));
    }
    if (replay->runs[0]->profile)
        add_section(&out, "time by kernel",
                    profile_table(replay->runs[0]->profile, shows_all ? INT_MAX : MAX_KERNELS));
    text_format(&out, "\n%s\n", format_advice(replay));
    if (replay->suggestion_count)
        text_format(&out, "  %s\n",
                    format_command_line(replay->suggestion, replay->suggestion_count));
    return text_string(&out);
}

static void put_shapes(json_t *list, const dg_stream *stream, const dg_replay_run *run)
{
    for (int i = 0; i < run->shape_count; i++) {
        json_t *object = put_object(list, NULL);
        put_sizes(object, "dims",
                  &(dg_dim_sizes){stream->dim_count, stream->dims, run->shapes[i]->sizes});
        put_integer(object, "calls", run->shapes[i]->calls);
        put_real(object, "median_ms", 1e3 * run->shapes[i]->median_seconds);
    }
}

/* A stall is a call that waited for a compile. */
static void put_stalls(json_t *list, const dg_stream *stream, const dg_replay_run *run)
{
    for (int call = 0; call < run->call_count; call++) {
        if (!run->calls[call]->compiled)
            continue;
        json_t *object = put_object(list, NULL);
        dg_dim_sizes sizes = stream_call(stream, call);
        put_integer(object, "call", call);
        put_sizes(object, "dims", &sizes);
        put_integer(object, "variant", run->calls[call]->variant);
        put_string(object, "reason", run->calls[call]->reason);
        put_real(object, "compile_seconds", run->calls[call]->compile_seconds);
    }
}

static void put_profile(json_t *list, const dg_profile *profile)
{
    for (int i = 0; i < profile->count; i++) {
        const dg_kernel_time *launch = profile->launches[i];
        json_t *object = put_object(list, NULL);
        put_integer(object, "variant", launch->variant);
        put_string(object, "kernel", launch->kernel);
        put_strings(object, "computes", launch->nodes, launch->node_count);
        put_integer(object, "calls", launch->calls);
        put_real(object, "seconds", launch->seconds);
    }
}

static void put_run(json_t *object, const dg_stream *stream, const dg_replay_run *run)
{
    put_string(object, "policy", run->policy);
    put_integer(object, "calls", run->call_count);
    put_integer(object, "compiles", run->compiles);
    put_real(object, "compile_seconds", run->compile_seconds);
    put_real(object, "total_seconds", run->total_seconds);
    put_real(object, "dispatch_ns", 1e9 * run->dispatch_seconds);
    json_t *latency = put_object(object, "latency_ms");
    put_real(latency, "p50", 1e3 * run->p50_seconds);
    put_real(latency, "p90", 1e3 * run->p90_seconds);
    put_real(latency, "p99", 1e3 * run->p99_seconds);
    put_real(latency, "max", 1e3 * run->max_seconds);
    put_optional(object, "peak_memory_bytes", run->peak_bytes ? run->peak_bytes : -1);
    put_optional(object, "places", run->places ? run->places : -1);
    put_optional(object, "real_places", run->places ? run->real_places : -1);
    put_integer(object, "skipped_places", run->skipped_places);
    put_shapes(put_array(object, "shapes"), stream, run);
    put_stalls(put_array(object, "stalls"), stream, run);
    if (run->profile)
        put_profile(put_array(object, "profile"), run->profile);
    put_error(object, "error", run->error, NULL);
}

static const char *replay_json(const dg_replay *replay)
{
    json_t *document = document_new();
    json_t *runs = put_array(document, "runs");
    for (int i = 0; i < replay->run_count; i++)
        put_run(put_object(runs, NULL), replay->stream, replay->runs[i]);
    put_bool(document, "uses_session", replay->uses_session);
    put_integer(document, "skipped_calls", replay->stream->skipped_count);
    bool is_found = replay->suggestion_variants > 0;
    if (is_found)
        put_strings(document, "suggestion", replay->suggestion, replay->suggestion_count);
    else
        put_null(document, "suggestion");
    put_optional(document, "suggestion_variants", is_found ? replay->suggestion_variants : -1);
    return document_text(document);
}

static void add_card(text *page, table rows)
{
    text_add(page, "<div class=card>");
    table_write_html(&rows, page);
    text_add(page, "</div>\n");
}

static void add_summary(text *page, const dg_replay *replay)
{
    const dg_replay_run *run = replay->runs[0];
    const char *tiles[][2] = {
        {format("%d", run->compiles), run->compiles == 1 ? "compile" : "compiles"},
        {format_seconds(run->compile_seconds), "stalled by compiling"},
        {format_seconds(run->p50_seconds), "median latency"},
        {format_seconds(run->p99_seconds), "p99 latency"},
        {format_seconds(run->dispatch_seconds), "to check the guards"},
    };
    text_add(page, "<div class=tiles>\n");
    for (int i = 0; i < COUNT_OF(tiles); i++)
        text_format(page, "<div class=card><b>%s</b>%s</div>\n", tiles[i][0], tiles[i][1]);
    text_add(page, "</div>\n");
    if (run->places)
        text_format(page, "<div class=card>With drawn lengths, %s.</div>\n", format_padding(run));
    text_format(page, "<div class=card>%s", format_advice(replay));
    if (replay->suggestion_count)
        text_format(page, "<code class=paste>%s</code>",
                    html_escape(format_command_line(replay->suggestion, replay->suggestion_count)));
    text_add(page, "</div>\n");
}

static void add_timeline(text *page, const dg_replay *replay, const dg_replay_run *run)
{
    text_format(page, "<div class=card><h3>%s<small>%d compile%s, %s stalled</small></h3>\n",
                run->policy, run->compiles, plural(run->compiles),
                format_seconds(run->compile_seconds));
    page_timeline(page, replay, run);
    table compiles = compile_table(replay, run, INT_MAX);
    int count = compiles.rows.count - 1;
    if (count > 1) {
        text_format(page, "<details%s><summary>Why %d calls compiled</summary>\n",
                    count <= MAX_UNFOLDED ? " open" : "", count);
        table_write_html(&compiles, page);
        text_add(page, "</details>\n");
    }
    if (run->error)
        text_format(page, "<p class=miss>Stopped: %s</p>\n", html_escape(run->error->message));
    text_add(page, "</div>\n");
}

static const char *replay_page(const dg_replay *replay, const char *title)
{
    text page = page_begin(title, format_stream(replay));
    add_summary(&page, replay);
    page_heading(
        &page, "Latency",
        "A dot is a call, in its variant's colour. A red ring is a call that waited for the "
        "compiler; point at one to see why.");
    for (int i = 0; i < replay->run_count; i++)
        add_timeline(&page, replay, replay->runs[i]);
    page_size_map(&page, replay->function, replay->stream);
    page_guards(&page, replay->function);
    page_heading(&page, "Costs",
                 replay->run_count > 1
                     ? "As declared, and under each policy with nothing declared. Each starts cold."
                     : "From a cold start.");
    add_card(&page, policy_table(replay));
    add_card(&page, shape_table(replay, MAX_IN_PAGE));
    if (replay->runs[0]->profile) {
        page_heading(&page, "Time by kernel", "Launches of the same kernel are added up.");
        add_card(&page, profile_table(replay->runs[0]->profile, INT_MAX));
    }
    return page_end(&page);
}

dg_status dg_report_replay(const dg_replay *replay, const dg_report_options *options,
                           const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(replay);
    function_lock(replay->function); /* A background compile may still be running. */
    dg_report_options chosen = report_options_read(options);
    if (chosen.format == DG_FORMAT_HTML)
        return return_document(replay_page(replay, chosen.title), out);
    if (is_json_format(chosen.format))
        return return_document(replay_json(replay), out);
    return return_document(replay_text(replay, chosen.show_all), out);
}
