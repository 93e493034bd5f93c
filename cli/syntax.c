#include "cli/syntax.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define HELP_COLUMN 26
#define FIELD(name) offsetof(arguments, name)

enum {
    STREAMING = COMMAND_GUARDS | COMMAND_BENCH | COMMAND_COMPILE,
    TRACING = COMMAND_CHECK | COMMAND_RUN | STREAMING,
    ANY = COMMAND_INFO | TRACING,
};

const command_syntax command_table[] = {
    {"info", COMMAND_INFO, "MODEL", 0, "List inputs, outputs, dims and unsupported ops"},
    {"check", COMMAND_CHECK, "MODEL [INPUT]", 1, "Prove the declarations, or show why they fail"},
    {"run", COMMAND_RUN, "MODEL INPUT... --out DIR", INT_MAX, "Call the model once for each INPUT"},
    {"guards", COMMAND_GUARDS, "MODEL [INPUT...]", INT_MAX, "Show the variants and their guards"},
    {"bench", COMMAND_BENCH, "MODEL --shapes FILE", 0,
     "Replay sizes; measure compiles and latency"},
    {"compile", COMMAND_COMPILE, "MODEL [INPUT...] -o FILE", INT_MAX,
     "Compile ahead of time into an artifact"},
    {0},
};

const option_syntax option_table[] = {
    {"--out", "PATH", OPTION_TEXT, COMMAND_RUN | COMMAND_COMPILE, FIELD(out),
     "Or -o. run: call K writes PATH/K/output_J.npy\ncompile: the artifact to write"},
    {"--dim", "NAME=SIZES", OPTION_WORDS, TRACING, FIELD(dims),
     "Declare a dim, named as in the file or as INPUT[AXIS]:\n"
     "MIN:MAX, MIN:MAX:STEP, A,B,C, N, an expression\nsuch as 2*n, dynamic or static"},
    {"--assume", "EXPR", OPTION_WORDS, TRACING, FIELD(assumptions),
     "Declare a relation, such as 'past + s <= 1024'"},
    {"--cover", NULL, OPTION_FLAG, TRACING, FIELD(cover),
     "Compile every variant that the bounds need, up front"},
    {"--policy", "static|auto|dynamic", OPTION_CHOICE, TRACING, FIELD(policy),
     "For undeclared dims; the default is dynamic"},
    {"--out-of-range", "error|recompile", OPTION_CHOICE, TRACING, FIELD(out_of_range),
     "For a call outside the declarations; the default is error"},
    {"--no-recompile", NULL, OPTION_FLAG, TRACING, FIELD(no_recompile),
     "After the first call, a miss is an error"},
    {"--max-variants", "N", OPTION_COUNT, TRACING, FIELD(max_variants),
     "The recompile limit; the default is 32"},

    {"--shapes", "FILE", OPTION_TEXT, STREAMING, FIELD(shapes),
     "The sizes of calls, as CSV or JSON Lines"},
    {"--stream", "uniform|long-tail|decoder", OPTION_CHOICE, STREAMING, FIELD(stream),
     "Draw the sizes from the declarations instead"},
    {"--calls", "N", OPTION_COUNT, STREAMING, FIELD(calls), "How many to draw; the default is 100"},
    {"--seed", "N", OPTION_NATURAL, STREAMING, FIELD(seed), "Which to draw; the default is 0"},
    {"--save-shapes", "FILE", OPTION_TEXT, STREAMING, FIELD(save_shapes),
     "Write the sizes as a shapes file"},
    {"--compare", NULL, OPTION_FLAG, COMMAND_BENCH, FIELD(compare),
     "Also replay under each policy with nothing declared"},
    {"--profile", NULL, OPTION_FLAG, COMMAND_BENCH, FIELD(profile), "Show time by kernel"},
    {"--at", "NAME=N,...", OPTION_WORDS, COMMAND_GUARDS, FIELD(at),
     "Say which variant serves these sizes, or what fails in each"},
    {"--listing", "ir|asm|proofs", OPTION_CHOICE, COMMAND_GUARDS, FIELD(listing),
     "Print the guard function, or the proofs as SMT-LIB"},
    {"--all", NULL, OPTION_FLAG, STREAMING, FIELD(show_all), "Do not shorten long lists"},
    {"--html", "FILE", OPTION_TEXT, STREAMING, FIELD(html), "Also write the report as one page"},

    {"--ops", "LIBRARY", OPTION_WORDS, ANY, FIELD(ops), "Load custom ops from a shared library"},
    {"--specialize-after", "N", OPTION_COUNT, COMMAND_RUN | COMMAND_BENCH, FIELD(specialize_after),
     "Compile sizes seen N times, in the background"},
    {"--threads", "N", OPTION_COUNT, TRACING, FIELD(threads),
     "The default is the cores that the process may use"},
    {"--device", "NAME", OPTION_TEXT, TRACING, FIELD(device), "Where to run: cpu or cuda[:N]"},
    {"--target", "NAME", OPTION_TEXT, TRACING, FIELD(target),
     "What to compile for: host, x86-64-v3, cuda:sm_90, ..."},
    {"--allow-tf32", NULL, OPTION_FLAG, TRACING, FIELD(allow_tf32),
     "Let a GPU multiply float32 matrices as TF32"},
    {"--validate", NULL, OPTION_FLAG, TRACING, FIELD(validate),
     "Prove that the emitted guards equal the recorded ones"},
    {"--dump", "DIR", OPTION_TEXT, TRACING, FIELD(dump_dir), "Write every stage as text"},
    {"--cache-dir", "DIR", OPTION_TEXT, ANY, FIELD(cache_dir),
     "Where compiled code is kept; by default, dimguard\nunder XDG_CACHE_HOME"},
    {"--cache-mib", "N", OPTION_COUNT, ANY, FIELD(cache_mib),
     "The cap on the cache; the default is 256"},
    {"--no-cache", NULL, OPTION_FLAG, ANY, FIELD(no_cache), "Neither read nor write the cache"},
    {"--json", NULL, OPTION_FLAG, ANY, FIELD(json), "Print one JSON object, also on failure"},
    {"--help", NULL, OPTION_FLAG, ANY, FIELD(help), "Show this"},
    {"--version", NULL, OPTION_FLAG, ANY, FIELD(version), "Show the version"},
    {0},
};

static void print_option(const option_syntax *option)
{
    int used = printf("  %s %s", option->name, option->value ? option->value : "");
    if (used >= HELP_COLUMN) {
        putchar('\n');
        used = 0;
    }
    for (const char *line = option->help; *line; used = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - used, "", length, line);
        line += length + (line[length] == '\n');
    }
}

void print_help(command chosen)
{
    if (!chosen)
        puts("dimguard compiles a model once for all the sizes that you declare, and proves it.\n\n"
             "Usage:");
    for (const command_syntax *entry = command_table; entry->name; entry++) {
        if (!chosen)
            printf("  dimguard %-7s %-24s  %s\n", entry->name, entry->operands, entry->help);
        else if (entry->command == chosen)
            printf("Usage: dimguard %s %s [OPTION...]\n%s.\n", entry->name, entry->operands,
                   entry->help);
    }
    puts("\nMODEL is an .onnx file; info, run, guards and bench also take an artifact.\n"
         "An INPUT is a folder of NAME.npy or input_K.pb files, or an .npz file.\n\nOptions:");
    for (const option_syntax *option = option_table; option->name; option++)
        if (!chosen || (option->commands & chosen))
            print_option(option);
    puts("\nExit status: 0 done; 1 a constraint fails, or the model refuses the input; 2 a wrong\n"
         "command line; 3 a bad or unsupported file; 4 a limit, memory, the disk or the device.");
}
