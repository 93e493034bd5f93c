/* What --help and --version print. */
#ifndef DIMGUARD_TOOLS_CLI_HELP_H
#define DIMGUARD_TOOLS_CLI_HELP_H

#include "tools/cli/arguments.h"

/* For one command, or for all with COMMAND_NONE. */
dg_status print_help(command chosen, bool as_json);

void print_version(bool as_json);

#endif
