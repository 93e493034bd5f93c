/* What the command prints, for any program. Each function gives a whole document that belongs to
 * the innermost scope. Names from a model stay text in every format. */
#ifndef DIMGUARD_REPORT_H
#define DIMGUARD_REPORT_H

#include <dimguard/replay.h>

typedef enum dg_format {
    DG_FORMAT_TEXT = 0,
    DG_FORMAT_JSON = 1,
    DG_FORMAT_HTML = 2, /* One self-contained page; only for guards and replays. */
} dg_format;

/* `input` says what was being worked on, and may be NULL. */
DG_API dg_status dg_report_error(const dg_error *error, const char *input, dg_format chosen,
                                 const char **out);

/* Inputs, outputs, dims and unsupported ops. */
DG_API dg_status dg_report_model(const dg_model *model, dg_format chosen, const char **out);

/* Output shapes, requirements and worst-case memory. */
DG_API dg_status dg_report_proof(const dg_proof *proof, dg_format chosen, const char **out);

/* Zero is the default of every field but `size`. */
typedef struct dg_report_options {
    size_t size; /* sizeof(dg_report_options) */
    dg_format format;
    const char *title;         /* Of a page. */
    bool everything;           /* Do not shorten the text's long lists. */
    const dg_stream *traffic;  /* Guards: calls to draw on the page's map. */
    const dg_sizes *questions; /* Guards: sizes for which to say what each variant would do. */
    int question_count;
    bool has_listing; /* Guards: the text is this listing alone; JSON includes it. */
    dg_listing listing;
    const char *artifact; /* Guards: the file that the function was just saved as, to name. */
} dg_report_options;

/* The variants so far, their guards, and whether they cover the bounds. `options` may be NULL. */
DG_API dg_status dg_report_guards(dg_function *function, const dg_report_options *options,
                                  const char **out);

DG_API dg_status dg_report_replay(const dg_replay *replay, const dg_report_options *options,
                                  const char **out);

/* Calls that the program makes itself, of a function and its model. A log belongs to the scope in
 * which it was made. */
typedef struct dg_call_log dg_call_log;
DG_API dg_status dg_call_log_new(dg_function *function, const dg_model *model, dg_call_log **out);

/* Calls the log's function and notes, under the label, the sizes, the time and any compile. The
 * array of outputs belongs to the innermost scope, as they do. */
DG_API dg_status dg_call_logged(dg_call_log *log, const char *label, dg_tensor *const *inputs,
                                dg_tensor *const **outputs);

DG_API dg_status dg_report_calls(const dg_call_log *log, dg_format chosen, const char **out);

/* Writes the document whole or not at all. */
DG_API dg_status dg_report_save(const char *document, const char *path);

/* The text with whatever could steer a terminal written as escapes. */
DG_API dg_status dg_printable(const char *string, const char **out);

#endif
