#include "tools/report/html/chart.h"

#include <math.h>

#include "tools/formats/escape.h"
#include "tools/formats/readable.h"

#define CHART_BOTTOM 40

const char *pixels(double value)
{
    long tenths = lround(fmax(value, 0) * 10);
    return format("%ld.%ld", tenths / 10, tenths % 10);
}

double chart_x(double fraction)
{
    return CHART_LEFT + fraction * PLOT_WIDTH;
}

double chart_y(const chart *canvas, double fraction)
{
    return CHART_TOP + (1 - fraction) * canvas->height;
}

chart chart_begin(text *page, int height, const char *x_name, const char *y_name)
{
    int whole = CHART_TOP + height + CHART_BOTTOM;
    text_format(page, "<svg viewBox=\"0 0 %d %d\" role=img aria-label=\"%s by %s\">\n", CHART_WIDTH,
                whole, html_escape(y_name ? y_name : "variant"), html_escape(x_name));
    text_format(page, "<text x=%d y=%d text-anchor=middle>%s</text>\n", CHART_LEFT + PLOT_WIDTH / 2,
                whole - 5, html_escape(x_name));
    if (y_name)
        text_format(
            page, "<text transform=\"translate(11 %d) rotate(-90)\" text-anchor=middle>%s</text>\n",
            CHART_TOP + height / 2, html_escape(y_name));
    return (chart){page, height};
}

void chart_x_tick(const chart *canvas, double fraction, const char *label)
{
    const char *x = pixels(chart_x(fraction));
    int bottom = CHART_TOP + canvas->height;
    text_format(canvas->page,
                "<line class=grid x1=%s x2=%s y1=%d y2=%d /><text x=%s y=%d text-anchor=middle>%s"
                "</text>\n",
                x, x, bottom, bottom + 5, x, bottom + 18, html_escape(label));
}

void chart_y_tick(const chart *canvas, double fraction, const char *label)
{
    const char *y = pixels(chart_y(canvas, fraction));
    text_format(canvas->page,
                "<line class=grid x1=%d x2=%d y1=%s y2=%s /><text x=%d y=%s dy=4 text-anchor=end>%s"
                "</text>\n",
                CHART_LEFT - 4, CHART_LEFT + PLOT_WIDTH, y, y, CHART_LEFT - 8, y,
                html_escape(label));
}

void chart_circle(const chart *canvas, double x_fraction, double y_fraction, double radius,
                  const char *classes, const char *tooltip)
{
    text_format(canvas->page, "<circle class=\"%s\" cx=%s cy=%s r=%s><title>%s</title></circle>\n",
                classes, pixels(chart_x(x_fraction)), pixels(chart_y(canvas, y_fraction)),
                pixels(radius), html_escape(tooltip));
}

void chart_end(const chart *canvas)
{
    text_add(canvas->page, "</svg>\n");
}

int64_t round_step(int64_t span, int max)
{
    for (int64_t power = 1;; power *= 10) {
        if (span / power <= max)
            return power;
        if (span / power / 2 <= max)
            return 2 * power;
        if (span / power / 5 <= max)
            return 5 * power;
    }
}
