/* The command line. */
#ifndef DIMGUARD_CLI_ARGUMENTS_H
#define DIMGUARD_CLI_ARGUMENTS_H

#include <dimguard/dimguard.h>

/* Bits, so that an option can name the commands that take it. */
typedef enum command {
    COMMAND_NONE = 0,
    COMMAND_INFO = 1,
    COMMAND_CHECK = 2,
    COMMAND_RUN = 4,
    COMMAND_GUARDS = 8,
    COMMAND_BENCH = 16,
    COMMAND_COMPILE = 32,
} command;

typedef struct words {
    const char **items;
    int count;
} words;

/* A choice among an option's words, such as "static|auto|dynamic". */
typedef struct choice {
    bool given;
    int index;
} choice;

typedef struct arguments {
    command command;
    const char *model;
    words inputs;
    words ops;

    words dims;
    words assumptions;
    choice policy;
    choice out_of_range;
    bool cover;
    bool no_recompile;
    bool validate;
    int max_variants;
    int threads;
    const char *device;
    const char *target;
    bool tf32;
    const char *cache_dir;
    int cache_mib;
    bool no_cache;
    int specialize_after;
    const char *dump_dir;

    const char *out;
    const char *shapes;
    choice stream;
    int calls;
    int seed;
    const char *save_shapes;
    bool compare;
    bool profile;

    words at;
    dg_sizes *questions; /* One for each word of `at`. */
    choice listing;
    bool everything;
    const char *html;
    bool json;
    bool help;
    bool version;

    char complaint[512]; /* Why the command line was refused. */
    struct block *memory;
} arguments;

/* On failure `complaint` says why, and `json` is still set if it was asked for. */
dg_status arguments_parse(arguments *given, int argc, char **argv);
void arguments_free(arguments *given);

/* Borrows from the arguments. */
dg_options arguments_options(const arguments *given);

#endif
