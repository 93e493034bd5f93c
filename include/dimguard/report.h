/* The reports that the `dimguard` command prints. Each function gives a whole document that belongs
 * to the innermost scope. `options` may be NULL, for text. Names from a model are escaped as each
 * format needs. */
#ifndef DIMGUARD_REPORT_H
#define DIMGUARD_REPORT_H

#include <dimguard/replay.h>

typedef enum dg_format {
    DG_FORMAT_TEXT = 0,
    DG_FORMAT_JSON = 1,
    DG_FORMAT_HTML = 2, /* One self-contained page; only for guards and replays. */
} dg_format;

/* Zero is the default of every field but `size`. A report ignores those that do not apply to it. */
typedef struct dg_report_options {
    size_t size; /* sizeof(dg_report_options) */
    dg_format format;
    const char *title; /* Of an HTML page. */
    bool show_all;     /* Do not shorten the text's long lists. */

    /* For dg_report_error. */
    const char *input; /* What was being worked on. */

    /* For dg_report_guards. */
    const dg_stream *stream;       /* Calls to plot on the HTML map of sizes. */
    const dg_dim_sizes *questions; /* Sizes for which to say what each variant would do. */
    int question_count;
    dg_listing listing;   /* The text is then this listing alone, and JSON includes it. */
    const char *artifact; /* Where the function was just saved, for the report to mention. */
} dg_report_options;

/* The message, location, counterexample and fix of an error that the library gave. */
DG_API dg_status dg_report_error(const dg_error *error, const dg_report_options *options,
                                 const char **out);

/* Inputs, outputs, dims and unsupported ops. */
DG_API dg_status dg_report_model(const dg_model *model, const dg_report_options *options,
                                 const char **out);

/* Output shapes, requirements and worst-case memory. */
DG_API dg_status dg_report_proof(const dg_proof *proof, const dg_report_options *options,
                                 const char **out);

/* The variants so far, their guards, and whether they cover the bounds. */
DG_API dg_status dg_report_guards(dg_function *function, const dg_report_options *options,
                                  const char **out);

/* Each run's compiles and latencies, and the declarations that would serve the stream. */
DG_API dg_status dg_report_replay(const dg_replay *replay, const dg_report_options *options,
                                  const char **out);

/* A record of the program's own calls, for dg_report_calls. */
typedef struct dg_call_log dg_call_log;

/* An empty log of the function's calls. It belongs to the innermost scope, and outlives scopes that
 * are nested in it. */
DG_API dg_status dg_call_log_new(dg_function *function, dg_call_log **out);

/* Calls the log's function and notes, under the label, the sizes, the time and any compile. The
 * array of outputs belongs to the innermost scope, as do the outputs. */
DG_API dg_status dg_call_logged(dg_call_log *log, const char *label, dg_tensor *const *inputs,
                                dg_tensor *const **outputs);

/* The calls that the log holds, and the function's compiles. */
DG_API dg_status dg_report_calls(const dg_call_log *log, const dg_report_options *options,
                                 const char **out);

/* Writes the document atomically, making its folder. */
DG_API dg_status dg_report_save(const char *document, const char *path);

#endif
