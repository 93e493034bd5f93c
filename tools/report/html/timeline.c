/* Latency call by call, on a logarithmic scale, with each compile marked. */
#include <math.h>

#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "tools/formats/readable.h"
#include "tools/replay/stream.h"
#include "tools/report/html/chart.h"
#include "tools/report/html/page.h"
#include "tools/report/replay_tables.h"

#define HEIGHT 130
#define SHORTEST_SECONDS 1e-8
#define DOT_PITCH 3   /* Pixels within which a second dot would add nothing. */
#define DIGIT_WIDTH 7 /* Pixels. */

typedef struct timeline {
    chart canvas;
    const dg_stream *stream;
    const dg_replay_run *run;
    int lowest; /* Powers of ten, in seconds. */
    int highest;
} timeline;

static double decades(double seconds)
{
    return log10(fmax(seconds, SHORTEST_SECONDS));
}

static void fit_scale(timeline *plot, const dg_replay *replay)
{
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < replay->run_count; i++)
        for (int call = 0; call < replay->runs[i]->call_count; call++) {
            low = fmin(low, decades(replay->runs[i]->calls[call]->seconds));
            high = fmax(high, decades(replay->runs[i]->calls[call]->seconds));
        }
    plot->lowest = (int)floor(low);
    plot->highest = (int)floor(high) + 1;
}

static double call_fraction(const timeline *plot, int call)
{
    return (call + 0.5) / plot->stream->call_count;
}

static double latency_fraction(const timeline *plot, int call)
{
    return (decades(plot->run->calls[call]->seconds) - plot->lowest) /
           (plot->highest - plot->lowest);
}

static const char *format_decade(int power)
{
    static const char *const units[] = {"s", "ms", "µs", "ns"};
    int unit = 0;
    for (; power < 0 && unit + 1 < COUNT_OF(units); unit++)
        power += 3;
    return format("%.0f %s", pow(10, power), units[unit]);
}

static void draw_axes(const timeline *plot)
{
    for (int power = plot->lowest; power <= plot->highest; power++)
        chart_y_tick(&plot->canvas, (double)(power - plot->lowest) / (plot->highest - plot->lowest),
                     format_decade(power));
    int64_t step = round_step(plot->stream->call_count, 10);
    for (int64_t call = 0; call < plot->stream->call_count; call += step)
        chart_x_tick(&plot->canvas, call_fraction(plot, (int)call), format("%d", (int)call));
}

static const char *describe_call(const timeline *plot, int call)
{
    const dg_timed_call *timed = plot->run->calls[call];
    dg_dim_sizes sizes = stream_call(plot->stream, call);
    const char *plain = format("call %d (%s): %s in variant %d", call, format_sizes(&sizes),
                               format_seconds(timed->seconds), timed->variant);
    return timed->compiled ? format("%s; compiled: %s", plain, compile_reason(timed)) : plain;
}

static void draw_calls(const timeline *plot)
{
    map occupied = {0};
    for (int call = 0; call < plot->run->call_count; call++) {
        double x = call_fraction(plot, call);
        double y = latency_fraction(plot, call);
        int cell[] = {(int)(x * PLOT_WIDTH / DOT_PITCH), (int)(y * HEIGHT / DOT_PITCH)};
        if (plot->run->calls[call]->compiled || map_get(&occupied, cell, sizeof cell))
            continue;
        *map_at(scratch(), &occupied, cell, sizeof cell) = (void *)plot;
        chart_circle(&plot->canvas, x, y, 2.5,
                     format("dot %s", variant_class(plot->run->calls[call]->variant)),
                     describe_call(plot, call));
    }
}

static void draw_compiles(const timeline *plot)
{
    double next_label_x = 0;
    for (int call = 0, number = 1; call < plot->run->call_count; call++) {
        if (!plot->run->calls[call]->compiled)
            continue;
        double x = chart_x(call_fraction(plot, call));
        text_format(plot->canvas.page, "<line class=stall x1=%s x2=%s y1=%d y2=%d />\n", pixels(x),
                    pixels(x), CHART_TOP - 4, CHART_TOP + HEIGHT);
        chart_circle(&plot->canvas, call_fraction(plot, call), latency_fraction(plot, call), 3.5,
                     "stall", describe_call(plot, call));
        if (x >= next_label_x) {
            text_format(plot->canvas.page,
                        "<text class=flag x=%s y=%d text-anchor=middle>%d</text>\n", pixels(x),
                        CHART_TOP - 9, number);
            next_label_x = x + DIGIT_WIDTH * (number < 9 ? 1.6 : 2.6);
        }
        number++;
    }
}

void page_timeline(text *page, const dg_replay *replay, const dg_replay_run *run)
{
    timeline plot = {chart_begin(page, HEIGHT, "call", "latency"), replay->stream, run, 0, 0};
    fit_scale(&plot, replay);
    draw_axes(&plot);
    draw_compiles(&plot);
    draw_calls(&plot);
    chart_end(&plot.canvas);
}
