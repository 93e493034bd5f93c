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
    chart drawn;
    const dg_stream *stream;
    const dg_replay_run *run;
    int lowest; /* Powers of ten, in seconds. */
    int highest;
} timeline;

static double decades(double seconds)
{
    return log10(fmax(seconds, SHORTEST_SECONDS));
}

static void fit_scale(timeline *line, const dg_replay *replay)
{
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < replay->run_count; i++)
        for (int call = 0; call < replay->runs[i]->call_count; call++) {
            low = fmin(low, decades(replay->runs[i]->calls[call]->seconds));
            high = fmax(high, decades(replay->runs[i]->calls[call]->seconds));
        }
    line->lowest = (int)floor(low);
    line->highest = (int)floor(high) + 1;
}

static double call_share(const timeline *line, int call)
{
    return (call + 0.5) / line->stream->call_count;
}

static double latency_share(const timeline *line, int call)
{
    return (decades(line->run->calls[call]->seconds) - line->lowest) /
           (line->highest - line->lowest);
}

static const char *format_decade(int power)
{
    static const char *const units[] = {"s", "ms", "µs", "ns"};
    int unit = 0;
    for (; power < 0 && unit + 1 < COUNT_OF(units); unit++)
        power += 3;
    return format("%.0f %s", pow(10, power), units[unit]);
}

static void draw_axes(const timeline *line)
{
    for (int power = line->lowest; power <= line->highest; power++)
        chart_y_tick(&line->drawn, (double)(power - line->lowest) / (line->highest - line->lowest),
                     format_decade(power));
    int64_t step = round_step(line->stream->call_count, 10);
    for (int64_t call = 0; call < line->stream->call_count; call += step)
        chart_x_tick(&line->drawn, call_share(line, (int)call), format("%d", (int)call));
}

static const char *describe_call(const timeline *line, int call)
{
    const dg_timed_call *timed = line->run->calls[call];
    dg_dim_sizes sizes = stream_call(line->stream, call);
    const char *plain = format("call %d (%s): %s in variant %d", call, format_sizes(&sizes),
                               format_seconds(timed->seconds), timed->variant);
    return timed->compiled ? format("%s; compiled: %s", plain, compile_reason(timed)) : plain;
}

static void draw_calls(const timeline *line)
{
    map taken = {0};
    for (int call = 0; call < line->run->call_count; call++) {
        double x = call_share(line, call);
        double y = latency_share(line, call);
        int cell[] = {(int)(x * PLOT_WIDTH / DOT_PITCH), (int)(y * HEIGHT / DOT_PITCH)};
        if (line->run->calls[call]->compiled || map_get(&taken, cell, sizeof cell))
            continue;
        *map_at(scratch(), &taken, cell, sizeof cell) = (void *)line;
        chart_circle(&line->drawn, x, y, 2.5,
                     format("dot %s", variant_class(line->run->calls[call]->variant)),
                     describe_call(line, call));
    }
}

static void draw_compiles(const timeline *line)
{
    double free_from = 0;
    for (int call = 0, number = 1; call < line->run->call_count; call++) {
        if (!line->run->calls[call]->compiled)
            continue;
        double x = chart_x(call_share(line, call));
        text_format(line->drawn.page, "<line class=stall x1=%s x2=%s y1=%d y2=%d />\n", pixels(x),
                    pixels(x), CHART_TOP - 4, CHART_TOP + HEIGHT);
        chart_circle(&line->drawn, call_share(line, call), latency_share(line, call), 3.5, "stall",
                     describe_call(line, call));
        if (x >= free_from) {
            text_format(line->drawn.page,
                        "<text class=flag x=%s y=%d text-anchor=middle>%d</text>\n", pixels(x),
                        CHART_TOP - 9, number);
            free_from = x + DIGIT_WIDTH * (number < 9 ? 1.6 : 2.6);
        }
        number++;
    }
}

void page_timeline(text *page, const dg_replay *replay, const dg_replay_run *run)
{
    timeline line = {chart_begin(page, HEIGHT, "call", "latency"), replay->stream, run, 0, 0};
    fit_scale(&line, replay);
    draw_axes(&line);
    draw_compiles(&line);
    draw_calls(&line);
    chart_end(&line.drawn);
}
