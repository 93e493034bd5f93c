/* A progress bar on standard error, drawn only if that is a terminal. */
#ifndef DIMGUARD_TOOLS_CLI_PROGRESS_H
#define DIMGUARD_TOOLS_CLI_PROGRESS_H

#include <stdbool.h>

typedef struct progress {
    bool enabled;
    bool visible;
    double drawn_at;
} progress;

progress progress_new(void);

/* Fits dg_replay_options.on_progress, with a `progress` as its user. */
void progress_update(const char *label, int done, int total, void *bar);

void progress_erase(progress *bar);

#endif
