/* What each command does. */
#ifndef DIMGUARD_TOOLS_CLI_COMMANDS_H
#define DIMGUARD_TOOLS_CLI_COMMANDS_H

#include "tools/cli/arguments.h"

typedef struct job {
    const arguments *args;
    dg_model *model;
    dg_function *function;
    const char *input;  /* The INPUT being processed, for errors to name; or NULL. */
    const char *report; /* What to print on success. It belongs to the caller's scope. */
} job;

/* Runs the command in `args`. Loads the model unless `model` is set. The caller frees the model and
 * the function. */
dg_status job_run(job *work);

dg_report_options job_report_options(const job *work);

#endif
