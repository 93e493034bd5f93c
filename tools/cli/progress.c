#include "tools/cli/progress.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BAR_WIDTH 30
#define REDRAW_SECONDS 0.1
#define ERASE_LINE "\r\033[K"

progress progress_new(void)
{
    const char *terminal = getenv("TERM");
    return (progress){.enabled = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"))};
}

void progress_update(const char *label, int done, int total, void *bar)
{
    progress *state = bar;
    struct timespec clock;
    if (!state->enabled || clock_gettime(CLOCK_MONOTONIC, &clock) != 0)
        return;
    double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    if (done > 0 && done < total && now - state->drawn_at < REDRAW_SECONDS)
        return;
    char filled[BAR_WIDTH + 1] = {0};
    memset(filled, '#', (size_t)((int64_t)BAR_WIDTH * done / total));
    (void)fprintf(stderr, ERASE_LINE "%-8s [%-*s] %d/%d", label, BAR_WIDTH, filled, done, total);
    state->visible = true;
    state->drawn_at = now;
}

void progress_erase(progress *bar)
{
    if (bar->visible)
        (void)fputs(ERASE_LINE, stderr);
    bar->visible = false;
}
