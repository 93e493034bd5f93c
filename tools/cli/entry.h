/* The command as a function, which the Python package calls too. */
#ifndef DIMGUARD_TOOLS_CLI_ENTRY_H
#define DIMGUARD_TOOLS_CLI_ENTRY_H

#include "tools/cli/arguments.h"

/* Callbacks that load a .pt2 file, which only PyTorch can read. */
typedef struct export_reader {
    /* Loads a model, which the reader still owns, and adds the export's declarations to `dims`. */
    dg_status (*load)(const char *path, dg_model **model, words *dims, void *user);

    /* Returns `failure`, or sets a more specific latest error and returns its kind. */
    dg_status (*explain)(dg_status failure, void *user);
    void *user;
} export_reader;

/* Gives the exit status. `exports` may be NULL. */
int command_main(int argc, char **argv, const export_reader *exports);

#endif
