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
    chart drawn;
    bool *seen; /* For each variant, MISSED and OUTSIDE, whether it was drawn. */
} size_map;

static int traffic_dim(const size_map *made, int dim)
{
    if (!made->traffic)
        return -1;
    dg_dim_sizes first = stream_call(made->traffic, 0);
    return sizes_find(&first, made->held.dims[dim]);
}

/* The declared sizes, widened to the traffic where that lies outside them. */
static dg_dim_bounds shown_bounds(const size_map *made, int dim)
{
    dg_dim_bounds shown = *function_bounds(made->function, made->held.dims[dim]);
    int place = traffic_dim(made, dim);
    if (place < 0) {
        int64_t largest = made->usage[dim].largest;
        if (shown.max == DG_UNBOUNDED)
            shown.max =
                int_max(int_checked_add(shown.min, int_checked_mul(UNBOUNDED_SPAN, shown.step)),
                        largest + int_min(largest / 4, INT64_MAX - 1 - largest));
        return shown;
    }
    declaration seen = stream_dim_sizes(made->traffic, place);
    if (shown.max == DG_UNBOUNDED)
        shown.max = int_checked_add(int_max(seen.max, shown.min), seen.max / 8 + shown.step);
    if (seen.min < shown.min || seen.max > shown.max)
        return (dg_dim_bounds){
            .min = int_min(seen.min, shown.min), .max = int_max(seen.max, shown.max), .step = 1};
    return shown;
}

static bool is_guarded(const size_map *made, int dim)
{
    for (int id = 0; id < function_stats(made->function).variants; id++)
        if (strstr(format_conditions(&function_variant(made->function, id)->guards),
                   made->held.dims[dim]))
            return true;
    return false;
}

/* Sets the size of the dim, and of the dims that always equal it. */
static void move_dim(const size_map *made, int dim, int64_t size, int64_t *sizes)
{
    for (int other = dim; other < made->held.count; other++)
        if (made->usage[other].leader == dim)
            sizes[other] = size;
}

/* The dim's label: "a", or "a = b" if other dims always equal it. NULL if there is no such dim. */
static const char *format_dim(const size_map *made, int dim)
{
    string_vec names = {0};
    for (int other = 0; other < made->held.count; other++)
        if (made->usage[other].leader == dim)
            VEC_PUSH(scratch(), &names, made->held.dims[other]);
    if (names.count > MAX_EQUAL_NAMES)
        return format("%s = %d more", names.items[0], names.count - 1);
    return names.count ? join(names.items, names.count, " = ") : NULL;
}

/* Scores a dim as a candidate for an axis. Dims that the variants let vary matter most, then those
 * that guards name, then those that the traffic varies, then those with the most sizes. */
static double axis_score(const size_map *made, int dim)
{
    dg_dim_bounds shown = shown_bounds(made, dim);
    if (bounds_last(&shown) == 0 || made->usage[dim].leader != dim)
        return 0;
    int place = traffic_dim(made, dim);
    bool varies = place >= 0 && stream_dim_sizes(made->traffic, place).size_count > 1;
    return 400 * made->usage[dim].varies + 200 * is_guarded(made, dim) + 100 * varies +
           log2((double)bounds_last(&shown) + 1);
}

static axis choose_axis(const size_map *made, int taken)
{
    axis best = {.dim = -1, .shown.step = 1};
    double best_interest = 0;
    for (int dim = 0; dim < made->held.count; dim++) {
        double score = axis_score(made, dim);
        if (dim != taken && score > best_interest) {
            best_interest = score;
            best = (axis){.dim = dim, .shown = shown_bounds(made, dim)};
        }
    }
    return best;
}

static void choose_axes(size_map *made)
{
    axis first = choose_axis(made, -1);
    axis second = choose_axis(made, first.dim);
    bool first_is_longer = bounds_last(&first.shown) >= bounds_last(&second.shown);
    made->x = first_is_longer ? first : second;
    made->y = first_is_longer ? second : first;
    made->x.cells = (int)int_min(bounds_last(&made->x.shown), MAX_COLUMNS - 1) + 1;
    made->y.cells = (int)int_min(bounds_last(&made->y.shown), MAX_ROWS - 1) + 1;
}

/* Fixes the dims at the most frequent call's sizes, or else at those that the latest variant was
 * compiled for. */
static void hold_dims(size_map *made, const call_groups *groups)
{
    const call_group *usual = groups->items;
    for (int i = 1; i < groups->count; i++)
        if (groups->items[i].calls.count > usual->calls.count)
            usual = &groups->items[i];
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, made->held.count);
    for (int dim = 0; dim < made->held.count; dim++) {
        int place = traffic_dim(made, dim);
        const dg_dim_bounds *bounds = function_bounds(made->function, made->held.dims[dim]);
        sizes[dim] = usual && place >= 0 ? stream_call(made->traffic, usual->first).sizes[place]
                     : made->usage[dim].latest >= 0 ? made->usage[dim].latest
                     : bounds->min == 0 ? bounds_size(bounds, int_min(1, bounds_last(bounds)))
                                        : bounds->min;
    }
    made->held.sizes = sizes;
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

static const char *note_outcome(const size_map *made, int outcome)
{
    made->seen[outcome - OUTSIDE] = true;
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

static double size_share(const axis *along, int64_t size)
{
    int64_t last = bounds_last(&along->shown);
    return ((double)int_min(bounds_index(&along->shown, size), last) + 0.5) / ((double)last + 1);
}

static void draw_row(const size_map *made, int row, int64_t *sizes)
{
    dg_dim_sizes point = {made->held.count, made->held.dims, sizes};
    int outcomes[MAX_COLUMNS];
    for (int column = 0; column < made->x.cells; column++) {
        move_dim(made, made->x.dim, cell_size(&made->x, column), sizes);
        outcomes[column] = outcome_at(made->function, &point);
    }
    long top = lround(chart_y(&made->drawn, (row + 1.0) / made->y.cells));
    long bottom = lround(chart_y(&made->drawn, (double)row / made->y.cells));
    for (int start = 0, end = 0; start < made->x.cells; start = end) {
        while (end < made->x.cells && outcomes[end] == outcomes[start])
            end++;
        long left = lround(chart_x((double)start / made->x.cells));
        long right = lround(chart_x((double)end / made->x.cells));
        text_format(made->drawn.page,
                    "<rect class=\"area %s\" x=%ld y=%ld width=%ld height=%ld><title>%s</title>"
                    "</rect>\n",
                    note_outcome(made, outcomes[start]), left, top, right - left, bottom - top,
                    format_outcome(outcomes[start]));
    }
}

static void draw_areas(const size_map *made)
{
    int64_t *sizes = ARENA_COPY(scratch(), int64_t, made->held.sizes, made->held.count);
    for (int row = 0; row < made->y.cells; row++) {
        if (made->y.dim >= 0)
            move_dim(made, made->y.dim, cell_size(&made->y, row), sizes);
        draw_row(made, row, sizes);
    }
}

static void draw_ticks(const size_map *made, const axis *along, int most,
                       void (*draw)(const chart *, double, const char *))
{
    const dg_dim_bounds *shown = &along->shown;
    int64_t last = bounds_last(shown);
    int64_t step = round_step(last, most);
    /* For a range with step 1, the ticks after the first fall on round numbers. */
    int64_t offset = shown->size_count == 0 && shown->step == 1 ? shown->min % step : 0;
    for (int64_t tick = 0; tick <= last / step + 1; tick++) {
        int64_t index = tick ? (tick - 1) * step + int_min(step - offset, INT64_MAX - last) : 0;
        if (index <= last && (tick == 0 || 2 * index >= step))
            draw(&made->drawn, size_share(along, bounds_size(shown, index)),
                 format("%" PRId64, bounds_size(shown, index)));
    }
}

static double call_share(const size_map *made, const axis *along, const dg_dim_sizes *call)
{
    int place = along->dim < 0 ? -1 : traffic_dim(made, along->dim);
    return place < 0 ? 0.5 : size_share(along, call->sizes[place]);
}

static void draw_traffic(const size_map *made, const call_groups *groups)
{
    int most_calls = 1;
    for (int i = 0; i < groups->count; i++)
        most_calls = (int)int_max(most_calls, groups->items[i].calls.count);
    for (int i = 0; i < groups->count; i += 1 + groups->count / MAX_DOTS) {
        dg_dim_sizes call = stream_call(made->traffic, groups->items[i].first);
        int calls = groups->items[i].calls.count;
        int outcome = outcome_at(made->function, &call);
        chart_circle(&made->drawn, call_share(made, &made->x, &call),
                     call_share(made, &made->y, &call), 3.2 + 5 * sqrt((calls - 1.0) / most_calls),
                     format("call %s", note_outcome(made, outcome)),
                     format("%s: %d call%s, %s", format_sizes(&call), calls, plural(calls),
                            format_outcome(outcome)));
    }
}

static void write_key(const size_map *made, text *page)
{
    int kinds = function_stats(made->function).variants - OUTSIDE;
    for (int i = 0; i < kinds; i++) {
        int outcome = (i - OUTSIDE) % kinds + OUTSIDE; /* The variants first. */
        if (!made->seen[outcome - OUTSIDE])
            continue;
        const char *guards =
            outcome < 0 ? ""
                        : format_conditions(&function_variant(made->function, outcome)->guards);
        text_format(page, "<span class=key><i class=%s></i>%s%s <code>%s</code></span>\n",
                    note_outcome(made, outcome), format_outcome(outcome), *guards ? ":" : "",
                    html_escape(guards));
    }
}

static const char *explain_map(const size_map *made, const call_groups *groups)
{
    text out = {.owner = scratch()};
    text_add(&out, "Each area has the colour of the variant whose guards accept it.");
    if (groups->count)
        text_format(&out, " A dot is a size that was called, larger where it was called more%s.",
                    groups->count >= MAX_DOTS ? " (a sample of them is drawn)" : "");
    for (int dim = 0; dim < made->held.count; dim++)
        if (made->usage[dim].leader == dim && dim != made->x.dim && dim != made->y.dim)
            text_format(&out, " Areas are drawn at %s=%" PRId64 ".", format_dim(made, dim),
                        made->held.sizes[dim]);
    if (bounds_last(&made->x.shown) >= made->x.cells ||
        bounds_last(&made->y.shown) >= made->y.cells)
        text_add(&out, " The sizes are sampled, so a narrow area may not show.");
    return text_string(&out);
}

void page_size_map(text *page, dg_function *function, const dg_stream *traffic)
{
    size_map made = {.function = function, .traffic = traffic, .held = *function_dims(function)};
    made.usage = dim_usage_of(function, &made.held);
    choose_axes(&made);
    if (made.x.dim < 0)
        return;
    call_groups groups = traffic ? stream_groups(traffic, traffic->call_count) : (call_groups){0};
    hold_dims(&made, &groups);
    made.seen = ARENA_ARRAY(scratch(), bool, function_stats(function).variants - OUTSIDE);

    page_heading(page, "Which variant serves which sizes", explain_map(&made, &groups));
    text_add(page, "<div class=card>\n");
    made.drawn = chart_begin(page, (int)int_min(32 + 24 * made.y.cells, 256),
                             format_dim(&made, made.x.dim), format_dim(&made, made.y.dim));
    draw_ticks(&made, &made.x, 12, chart_x_tick);
    if (made.y.dim >= 0)
        draw_ticks(&made, &made.y, 8, chart_y_tick);
    draw_areas(&made);
    draw_traffic(&made, &groups);
    chart_end(&made.drawn);
    write_key(&made, page);
    text_add(page, "</div>\n");
}
