/* What all charts share: a plotting area with labelled ticks, in SVG. */
#ifndef DIMGUARD_TOOLS_REPORT_HTML_CHART_H
#define DIMGUARD_TOOLS_REPORT_HTML_CHART_H

#include <stdint.h>

#include "base/text.h"

#define CHART_WIDTH 946
#define CHART_LEFT 74
#define CHART_TOP 24
#define PLOT_WIDTH 856

typedef struct chart {
    text *page;
    int height; /* Of the plotting area. */
} chart;

/* Formats a coordinate to a tenth, without "%f", whose decimal point depends on the locale. In
 * scratch(). */
const char *pixels(double value);

/* Positions are fractions of the plotting area, from its lower left corner. */
double chart_x(double fraction);
double chart_y(const chart *canvas, double fraction);

/* `y_name` may be NULL. */
chart chart_begin(text *page, int height, const char *x_name, const char *y_name);
void chart_x_tick(const chart *canvas, double fraction, const char *label);
void chart_y_tick(const chart *canvas, double fraction, const char *label);
void chart_circle(const chart *canvas, double x_fraction, double y_fraction, double radius,
                  const char *classes, const char *tooltip);
void chart_end(const chart *canvas);

/* 1, 2 or 5 times a power of ten: the smallest that splits the span into at most `max` parts. */
int64_t round_step(int64_t span, int max);

#endif
