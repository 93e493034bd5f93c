/* The commands and options as tables, which both the parser and --help read. */
#ifndef DIMGUARD_TOOLS_CLI_SYNTAX_H
#define DIMGUARD_TOOLS_CLI_SYNTAX_H

#include "tools/cli/arguments.h"

typedef struct command_syntax {
    const char *name;
    command command;
    const char *operands;
    int max_inputs;
    const char *help;
} command_syntax;

/* The kind determines the type of the option's field in `arguments`. */
typedef enum option_kind {
    OPTION_FLAG,    /* bool */
    OPTION_TEXT,    /* const char * */
    OPTION_WORDS,   /* words; may be repeated */
    OPTION_COUNT,   /* int, from 1 */
    OPTION_NATURAL, /* int, from 0 */
    OPTION_CHOICE,  /* choice */
} option_kind;

typedef struct option_syntax {
    const char *heading; /* Shared by the neighbours that --help lists together. */
    const char *name;
    const char *value; /* Its placeholder, or its choices with bars between. */
    option_kind kind;
    unsigned commands;
    size_t field;
    const char *help;
} option_syntax;

/* Each ends with a zeroed entry. */
extern const command_syntax command_table[];
extern const option_syntax option_table[];

#endif
