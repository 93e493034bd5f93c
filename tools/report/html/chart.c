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

double chart_x(double share)
{
    return CHART_LEFT + share * PLOT_WIDTH;
}

double chart_y(const chart *drawn, double share)
{
    return CHART_TOP + (1 - share) * drawn->height;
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

void chart_x_tick(const chart *drawn, double share, const char *label)
{
    const char *x = pixels(chart_x(share));
    int bottom = CHART_TOP + drawn->height;
    text_format(drawn->page,
                "<line class=grid x1=%s x2=%s y1=%d y2=%d /><text x=%s y=%d text-anchor=middle>%s"
                "</text>\n",
                x, x, bottom, bottom + 5, x, bottom + 18, html_escape(label));
}

void chart_y_tick(const chart *drawn, double share, const char *label)
{
    const char *y = pixels(chart_y(drawn, share));
    text_format(drawn->page,
                "<line class=grid x1=%d x2=%d y1=%s y2=%s /><text x=%d y=%s dy=4 text-anchor=end>%s"
                "</text>\n",
                CHART_LEFT - 4, CHART_LEFT + PLOT_WIDTH, y, y, CHART_LEFT - 8, y,
                html_escape(label));
}

void chart_circle(const chart *drawn, double x_share, double y_share, double radius,
                  const char *classes, const char *tooltip)
{
    text_format(drawn->page, "<circle class=\"%s\" cx=%s cy=%s r=%s><title>%s</title></circle>\n",
                classes, pixels(chart_x(x_share)), pixels(chart_y(drawn, y_share)), pixels(radius),
                html_escape(tooltip));
}

void chart_end(const chart *drawn)
{
    text_add(drawn->page, "</svg>\n");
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
