/* The command as a function, which the Python package calls too. */
#ifndef DIMGUARD_TOOLS_CLI_ENTRY_H
#define DIMGUARD_TOOLS_CLI_ENTRY_H

#include "tools/cli/arguments.h"

/* Reads PyTorch's exports, which only PyTorch can. */
typedef struct export_reader {
    /* Gives a model that stays the reader's, and puts the export's declarations among `dims`. */
    dg_status (*load)(const char *path, dg_model **model, words *dims, void *user);

    /* Gives the status, or makes a better error the latest and gives its kind. */
    dg_status (*explain)(dg_status failure, void *user);
    void *user;
} export_reader;

/* Gives the exit status. `exports` may be NULL. */
int command_main(int argc, char **argv, const export_reader *exports);

#endif
