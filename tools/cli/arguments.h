/* Parses the command line. */
#ifndef DIMGUARD_TOOLS_CLI_ARGUMENTS_H
#define DIMGUARD_TOOLS_CLI_ARGUMENTS_H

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
    bool is_set;
    int index;
} choice;

/* Maps a choice to an enum whose 0 means the default, and whose other values follow the words'
 * order. */
static inline int choice_as_enum(choice chosen)
{
    return chosen.is_set ? chosen.index + 1 : 0;
}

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
    bool allow_tf32;
    bool share_weights;
    bool row_scales;
    const char *padding;
    const char *mask;
    const char *cache_dir;
    int cache_mib;
    bool no_cache;
    int specialize_after;
    const char *dump_dir;

    const char *out;
    const char *shapes;
    choice stream;
    int calls;
    int seed; /* -1 if none is given. */
    const char *save_shapes;
    bool compare;
    bool profile;

    words at;
    dg_dim_sizes *questions; /* The sizes parsed from each --at. */
    choice listing;
    bool show_all;
    const char *html;
    bool json;
    bool help;
    bool version;

    struct block *memory; /* What arguments_free releases. */
} arguments;

/* A usage error: sets the latest error to a DG_ERROR_ARGUMENT with this message, and returns that
 * kind. */
__attribute__((format(printf, 1, 2))) dg_status refuse(const char *format, ...);

/* On failure dg_last_error says why, and `json` is still set if it was asked for. */
dg_status arguments_parse(arguments *args, int argc, char **argv);
void arguments_free(arguments *args);

/* Borrows from the arguments. */
dg_options arguments_options(const arguments *args);

#endif
