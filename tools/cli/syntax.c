#include "tools/cli/syntax.h"

#include <limits.h>

#define FIELD(name) offsetof(arguments, name)

/* Sets of commands: those that take a stream of sizes, those that trace the model, and all. */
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

static const char declarations[] = "Declarations";
static const char recompiling[] = "Recompiling";
static const char sizes[] = "Sizes to replay";
static const char output[] = "Output";
static const char compiling[] = "Compiling and running";
static const char other[] = "Other";

const option_syntax option_table[] = {
    {declarations, "--dim", "NAME=SIZES", OPTION_WORDS, TRACING, FIELD(dims),
     "Declare a dim, named as in the file or as INPUT[AXIS]:\n"
     "MIN:MAX, MIN:MAX:STEP, A,B,C, N, an expression\nsuch as 2*n, dynamic or static"},
    {declarations, "--assume", "EXPR", OPTION_WORDS, TRACING, FIELD(assumptions),
     "Declare a relation, such as 'past + s <= 1024'"},
    {declarations, "--cover", NULL, OPTION_FLAG, TRACING, FIELD(cover),
     "Compile every variant that the bounds need, up front"},
    {declarations, "--padding", "INPUT", OPTION_TEXT, TRACING, FIELD(padding),
     "Outputs are not wanted where this mask is 0, and are\n0 there. Padding must not reach the "
     "others"},

    {recompiling, "--policy", "static|auto|dynamic", OPTION_CHOICE, TRACING, FIELD(policy),
     "For undeclared dims; the default is dynamic"},
    {recompiling, "--out-of-range", "error|recompile", OPTION_CHOICE, TRACING, FIELD(out_of_range),
     "For a call outside the declarations; the default is error"},
    {recompiling, "--no-recompile", NULL, OPTION_FLAG, TRACING, FIELD(no_recompile),
     "After the first call, a miss is an error"},
    {recompiling, "--max-variants", "N", OPTION_COUNT, TRACING, FIELD(max_variants),
     "The recompile limit; the default is 32"},
    {recompiling, "--specialize-after", "N", OPTION_COUNT, COMMAND_RUN | COMMAND_BENCH,
     FIELD(specialize_after), "Compile sizes seen N times, in the background"},

    {sizes, "--shapes", "FILE", OPTION_TEXT, STREAMING, FIELD(shapes),
     "The sizes of calls, as CSV or JSON Lines"},
    {sizes, "--stream", "uniform|long-tail|decoder", OPTION_CHOICE, STREAMING, FIELD(stream),
     "Draw the sizes from the declarations instead"},
    {sizes, "--calls", "N", OPTION_COUNT, STREAMING, FIELD(calls),
     "How many to draw; the default is 100"},
    {sizes, "--mask", "INPUT", OPTION_TEXT, COMMAND_BENCH, FIELD(mask),
     "Draw a length for each row of this mask; the default\nis that of --padding"},
    {sizes, "--save-shapes", "FILE", OPTION_TEXT, STREAMING, FIELD(save_shapes),
     "Write the sizes as a shapes file"},

    {output, "--out", "PATH", OPTION_TEXT, COMMAND_RUN | COMMAND_COMPILE, FIELD(out),
     "Or -o. run: call K writes PATH/K/output_J.npy\ncompile: the artifact to write"},
    {output, "--seed", "N", OPTION_NATURAL, STREAMING | COMMAND_RUN, FIELD(seed),
     "run: make the model's random ops repeatable\n--stream: which sizes to draw; the default is "
     "0"},
    {output, "--compare", NULL, OPTION_FLAG, COMMAND_BENCH, FIELD(compare),
     "Also replay under each policy with nothing declared"},
    {output, "--profile", NULL, OPTION_FLAG, COMMAND_BENCH, FIELD(profile), "Show time by kernel"},
    {output, "--at", "NAME=N,...", OPTION_WORDS, COMMAND_GUARDS, FIELD(at),
     "Say which variant serves these sizes, or what fails in each"},
    {output, "--listing", "ir|asm|proofs", OPTION_CHOICE, COMMAND_GUARDS, FIELD(listing),
     "Print the guard function, or the proofs as SMT-LIB"},
    {output, "--all", NULL, OPTION_FLAG, STREAMING, FIELD(show_all), "Do not shorten long lists"},
    {output, "--html", "FILE", OPTION_TEXT, STREAMING, FIELD(html),
     "Also write the report as one page"},
    {output, "--dump", "DIR", OPTION_TEXT, TRACING, FIELD(dump_dir), "Write every stage as text"},
    {output, "--json", NULL, OPTION_FLAG, ANY, FIELD(json),
     "Print one JSON object, also on failure"},

    {compiling, "--threads", "N", OPTION_COUNT, TRACING, FIELD(threads),
     "The default is the cores that the process may use"},
    {compiling, "--device", "NAME", OPTION_TEXT, TRACING, FIELD(device),
     "Where to run: cpu or cuda[:N]"},
    {compiling, "--target", "NAME", OPTION_TEXT, TRACING, FIELD(target),
     "What to compile for: host, x86-64-v3, cuda:sm_90, ..."},
    {compiling, "--allow-tf32", NULL, OPTION_FLAG, TRACING, FIELD(allow_tf32),
     "Let a GPU multiply float32 matrices as TF32"},
    {compiling, "--row-scales", NULL, OPTION_FLAG, TRACING, FIELD(row_scales),
     "Quantise dynamically with a scale for each token,\nwhich changes the file's answers"},
    {compiling, "--share-weights", NULL, OPTION_FLAG, COMMAND_RUN | STREAMING, FIELD(share_weights),
     "Map the model's files in place of copying them"},
    {compiling, "--ops", "LIBRARY", OPTION_WORDS, ANY, FIELD(ops),
     "Load custom ops from a shared library"},
    {compiling, "--validate", NULL, OPTION_FLAG, TRACING, FIELD(validate),
     "Prove that the emitted guards equal the recorded ones"},
    {compiling, "--cache-dir", "DIR", OPTION_TEXT, ANY, FIELD(cache_dir),
     "Where compiled code is kept; by default, dimguard\nunder XDG_CACHE_HOME"},
    {compiling, "--cache-mib", "N", OPTION_COUNT, ANY, FIELD(cache_mib),
     "The cap on the cache; the default is 256"},
    {compiling, "--no-cache", NULL, OPTION_FLAG, ANY, FIELD(no_cache),
     "Neither read nor write the cache"},

    {other, "--help", NULL, OPTION_FLAG, ANY, FIELD(help), "Show this"},
    {other, "--version", NULL, OPTION_FLAG, ANY, FIELD(version), "Show the version"},

    {0},
};
