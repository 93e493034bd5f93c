/* A map over two dims of which variant serves which sizes, with a stream's calls drawn on top. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "tools/checked_api.h"
#include "tools/formats/escape.h"
#include "tools/formats/readable.h"
#include "tools/replay/stream.h"
#include "tools/report/html/chart.h"
#include "tools/report/html/dim_usage.h"
#include "tools/report/html/page.h"
#include "tools/report/variant_rows.h"

#define MAX_COLUMNS 512
#define MAX_ROWS 64
#define UNBOUNDED_SPAN 32 /* Steps shown of a dim with no upper bound and no traffic. */
#define MAX_DOTS 5000
#define MAX_EQUAL_NAMES 3

/* The outcomes other than a variant. They are negative, so that they differ from variants' ids. */
enum {
    MISSED = -1,
    OUTSIDE = -2,
};

typedef struct axis {
    int dim; /* -1 for the single row of a map over one dim. */
    dg_dim_bounds shown;
    int cells;
} axis;

typedef struct size_map {
    dg_function *function;
    const dg_stream *traffic;
    dg_dim_sizes held;      /* The dims that are not on an axis stay at these sizes. */
    const dim_usage *usage; /* By dim, in the order of `held`. */
    axis x;
    axis y;
    chart canvas;
    bool *seen; /* For each variant, MISSED and OUTSIDE, whether it was drawn. */
} size_map;

static int traffic_dim(const size_map *plot, int dim)
{
    if (!plot->traffic)
        return -1;
    dg_dim_sizes first = stream_call(plot->traffic, 0);
    return sizes_find(&first, plot->held.dims[dim]);
}

/* The declared sizes, widened to the traffic where that lies outside them. */
static dg_dim_bounds shown_bounds(const size_map *plot, int dim)
{
    dg_dim_bounds shown = *function_bounds(plot->function, plot->held.dims[dim]);
    int index = traffic_dim(plot, dim);
    if (index < 0) {
        int64_t largest = plot->usage[dim].largest;
        if (shown.max == DG_UNBOUNDED)
            shown.max =
                int_max(int_checked_add(shown.min, int_checked_mul(UNBOUNDED_SPAN, shown.step)),
                        largest + int_min(largest / 4, INT64_MAX - 1 - largest));
        return shown;
    }
    declaration seen = stream_dim_sizes(plot->traffic, index);
    if (shown.max == DG_UNBOUNDED)
        shown.max = int_checked_add(int_max(seen.max, shown.min), seen.max / 8 + shown.step);
    if (seen.min < shown.min || seen.max > shown.max)
        return (dg_dim_bounds){
            .min = int_min(seen.min, shown.min), .max = int_max(seen.max, shown.max), .step = 1};
    return shown;
}

/* Sets the size of the dim, and of the dims that always equal it. */
static void move_dim(const size_map *plot, int dim, int64_t size, int64_t *sizes)
{
    for (int other = dim; other < plot->held.count; other++)
        if (plot->usage[other].leader == dim)
            sizes[other] = size;
}

/* The dim's label: "a", or "a = b" if other dims always equal it. NULL if there is no such dim. */
static const char *format_dim(const size_map *plot, int dim)
{
    string_vec names = {0};
    for (int other = 0; other < plot->held.count; other++)
        if (plot->usage[other].leader == dim)
            VEC_PUSH(scratch(), &names, plot->held.dims[other]);
    if (names.count > MAX_EQUAL_NAMES)
        return format("%s = %d more", names.items[0], names.count - 1);
    return names.count ? join(names.items, names.count, " = ") : NULL;
}

/* Scores a dim as a candidate for an axis. Dims that the variants let vary matter most, then those
 * that guards name, then those that the traffic varies, then those with the most sizes. */
static double axis_score(const size_map *plot, int dim)
{
    dg_dim_bounds shown = shown_bounds(plot, dim);
    if (bounds_last(&shown) == 0 || plot->usage[dim].leader != dim)
        return 0;
    int index = traffic_dim(plot, dim);
    bool varies = index >= 0 && stream_dim_sizes(plot->traffic, index).size_count > 1;
    return 400 * plot->usage[dim].varies + 200 * plot->usage[dim].is_guarded + 100 * varies +
           log2((double)bounds_last(&shown) + 1);
}

static axis choose_axis(const size_map *plot, int excluded_dim)
{
    axis best = {.dim = -1, .shown.step = 1};
    double best_score = 0;
    for (int dim = 0; dim < plot->held.count; dim++) {
        double score = axis_score(plot, dim);
        if (dim != excluded_dim && score > best_score) {
            best_score = score;
            best = (axis){.dim = dim, .shown = shown_bounds(plot, dim)};
        }
    }
    return best;
}

static void choose_axes(size_map *plot)
{
    axis first = choose_axis(plot, -1);
    axis second = choose_axis(plot, first.dim);
    bool first_is_longer = bounds_last(&first.shown) >= bounds_last(&second.shown);
    plot->x = first_is_longer ? first : second;
    plot->y = first_is_longer ? second : first;
    plot->x.cells = (int)int_min(bounds_last(&plot->x.shown), MAX_COLUMNS - 1) + 1;
    plot->y.cells = (int)int_min(bounds_last(&plot->y.shown), MAX_ROWS - 1) + 1;
}

/* Fixes the dims at the most frequent call's sizes, or else at those that the latest variant was
 * compiled for. */
static void hold_dims(size_map *plot, const call_groups *groups)
{
    const call_group *most_frequent = groups->items;
    for (int i = 1; i < groups->count; i++)
        if (groups->items[i].calls.count > most_frequent->calls.count)
            most_frequent = &groups->items[i];
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, plot->held.count);
    for (int dim = 0; dim < plot->held.count; dim++) {
        int index = traffic_dim(plot, dim);
        const dg_dim_bounds *bounds = function_bounds(plot->function, plot->held.dims[dim]);
        sizes[dim] = most_frequent && index >= 0
                         ? stream_call(plot->traffic, most_frequent->first).sizes[index]
                     : plot->usage[dim].latest >= 0 ? plot->usage[dim].latest
                     : bounds->min == 0 ? bounds_size(bounds, int_min(1, bounds_last(bounds)))
                                        : bounds->min;
    }
    plot->held.sizes = sizes;
}

static int outcome_at(dg_function *function, const dg_dim_sizes *sizes)
{
    CATCH(frame)
        raise_again();
    scope_begin_for_frame();
    const dg_explanation *answer = NULL;
    expect_ok(dg_function_explain(function, sizes, &answer));
    if (answer->variant >= 0)
        return answer->unmet ? OUTSIDE : answer->variant;
    return function_admits(function, sizes) ? MISSED : OUTSIDE;
}

static const char *note_outcome(const size_map *plot, int outcome)
{
    plot->seen[outcome - OUTSIDE] = true;
    return outcome >= 0 ? variant_class(outcome) : outcome == MISSED ? "miss" : "outside";
}

static const char *format_outcome(int outcome)
{
    if (outcome >= 0)
        return format("variant %d", outcome);
    return outcome == MISSED ? "would compile" : "not declared or not valid";
}

static int64_t cell_size(const axis *along, int cell)
{
    int64_t last = bounds_last(&along->shown);
    bool is_sampled = last >= along->cells;
    return bounds_size(&along->shown,
                       is_sampled ? (int64_t)(((double)cell + 0.5) / along->cells * (double)last)
                                  : cell);
}

static double size_fraction(const axis *along, int64_t size)
{
    int64_t last = bounds_last(&along->shown);
    return ((double)int_min(bounds_index(&along->shown, size), last) + 0.5) / ((double)last + 1);
}

static void draw_row(const size_map *plot, int row, int64_t *sizes)
{
    dg_dim_sizes point = {plot->held.count, plot->held.dims, sizes};
    int outcomes[MAX_COLUMNS];
    for (int column = 0; column < plot->x.cells; column++) {
        move_dim(plot, plot->x.dim, cell_size(&plot->x, column), sizes);
        outcomes[column] = outcome_at(plot->function, &point);
    }
    long top = lround(chart_y(&plot->canvas, (row + 1.0) / plot->y.cells));
    long bottom = lround(chart_y(&plot->canvas, (double)row / plot->y.cells));
    for (int start = 0, end = 0; start < plot->x.cells; start = end) {
        while (end < plot->x.cells && outcomes[end] == outcomes[start])
            end++;
        long left = lround(chart_x((double)start / plot->x.cells));
        long right = lround(chart_x((double)end / plot->x.cells));
        text_format(plot->canvas.page,
                    "<rect class=\"area %s\" x=%ld y=%ld width=%ld height=%ld><title>%s</title>"
                    "</rect>\n",
                    note_outcome(plot, outcomes[start]), left, top, right - left, bottom - top,
                    format_outcome(outcomes[start]));
    }
}

static void draw_areas(const size_map *plot)
{
    int64_t *sizes = ARENA_COPY(scratch(), int64_t, plot->held.sizes, plot->held.count);
    for (int row = 0; row < plot->y.cells; row++) {
        if (plot->y.dim >= 0)
            move_dim(plot, plot->y.dim, cell_size(&plot->y, row), sizes);
        draw_row(plot, row, sizes);
    }
}

static void draw_ticks(const size_map *plot, const axis *along, int max,
                       void (*draw)(const chart *, double, const char *))
{
    const dg_dim_bounds *shown = &along->shown;
    int64_t last = bounds_last(shown);
    int64_t step = round_step(last, max);
    /* For a range with step 1, the ticks after the first fall on round numbers. */
    int64_t offset = shown->size_count == 0 && shown->step == 1 ? shown->min % step : 0;
    for (int64_t tick = 0; tick <= last / step + 1; tick++) {
        int64_t index = tick ? (tick - 1) * step + int_min(step - offset, INT64_MAX - last) : 0;
        if (index <= last && (tick == 0 || 2 * index >= step))
            draw(&plot->canvas, size_fraction(along, bounds_size(shown, index)),
                 format("%" PRId64, bounds_size(shown, index)));
    }
}

static double call_fraction(const size_map *plot, const axis *along, const dg_dim_sizes *call)
{
    int index = along->dim < 0 ? -1 : traffic_dim(plot, along->dim);
    return index < 0 ? 0.5 : size_fraction(along, call->sizes[index]);
}

static void draw_traffic(const size_map *plot, const call_groups *groups)
{
    int max_calls = 1;
    for (int i = 0; i < groups->count; i++)
        max_calls = (int)int_max(max_calls, groups->items[i].calls.count);
    for (int i = 0; i < groups->count; i += 1 + groups->count / MAX_DOTS) {
        dg_dim_sizes call = stream_call(plot->traffic, groups->items[i].first);
        int calls = groups->items[i].calls.count;
        int outcome = outcome_at(plot->function, &call);
        chart_circle(&plot->canvas, call_fraction(plot, &plot->x, &call),
                     call_fraction(plot, &plot->y, &call),
                     3.2 + 5 * sqrt((calls - 1.0) / max_calls),
                     format("call %s", note_outcome(plot, outcome)),
                     format("%s: %d call%s, %s", format_sizes(&call), calls, plural(calls),
                            format_outcome(outcome)));
    }
}

static void write_legend(const size_map *plot, text *page)
{
    int kinds = function_stats(plot->function).variants - OUTSIDE;
    for (int i = 0; i < kinds; i++) {
        int outcome = (i - OUTSIDE) % kinds + OUTSIDE; /* The variants first. */
        if (!plot->seen[outcome - OUTSIDE])
            continue;
        const char *guards =
            outcome < 0 ? ""
                        : format_conditions(&function_variant(plot->function, outcome)->guards);
        text_format(page, "<span class=key><i class=%s></i>%s%s <code>%s</code></span>\n",
                    note_outcome(plot, outcome), format_outcome(outcome), *guards ? ":" : "",
                    html_escape(guards));
    }
}

static const char *explain_map(const size_map *plot, const call_groups *groups)
{
    text out = {.owner = scratch()};
    text_add(&out, "Each area has the colour of the variant whose guards accept it.");
    if (groups->count)
        text_format(&out, " A dot is a size that was called, larger where it was called more%s.",
                    groups->count >= MAX_DOTS ? " (a sample of them is drawn)" : "");
    for (int dim = 0; dim < plot->held.count; dim++)
        if (plot->usage[dim].leader == dim && dim != plot->x.dim && dim != plot->y.dim)
            text_format(&out, " Areas are drawn at %s=%" PRId64 ".", format_dim(plot, dim),
                        plot->held.sizes[dim]);
    if (bounds_last(&plot->x.shown) >= plot->x.cells ||
        bounds_last(&plot->y.shown) >= plot->y.cells)
        text_add(&out, " The sizes are sampled, so a narrow area may not show.");
    return text_string(&out);
}

void page_size_map(text *page, dg_function *function, const dg_stream *traffic)
{
    size_map plot = {.function = function, .traffic = traffic, .held = *function_dims(function)};
    plot.usage = dim_usage_of(function, &plot.held);
    choose_axes(&plot);
    if (plot.x.dim < 0)
        return;
    call_groups groups = traffic ? stream_groups(traffic, traffic->call_count) : (call_groups){0};
    hold_dims(&plot, &groups);
    plot.seen = ARENA_ARRAY(scratch(), bool, function_stats(function).variants - OUTSIDE);

    page_heading(page, "Which variant serves which sizes", explain_map(&plot, &groups));
    text_add(page, "<div class=card>\n");
    plot.canvas = chart_begin(page, (int)int_min(32 + 24 * plot.y.cells, 256),
                              format_dim(&plot, plot.x.dim), format_dim(&plot, plot.y.dim));
    draw_ticks(&plot, &plot.x, 12, chart_x_tick);
    if (plot.y.dim >= 0)
        draw_ticks(&plot, &plot.y, 8, chart_y_tick);
    draw_areas(&plot);
    draw_traffic(&plot, &groups);
    chart_end(&plot.canvas);
    write_legend(&plot, page);
    text_add(page, "</div>\n");
}
