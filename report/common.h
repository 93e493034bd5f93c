/* What every file of report/ shares. Strings that these functions give are in scratch(). */
#ifndef DIMGUARD_REPORT_COMMON_H
#define DIMGUARD_REPORT_COMMON_H

#include <dimguard/report.h>

#include "base/error.h"

/* Passes on the failure of a public function. */
static inline void expect_ok(dg_status status)
{
    if (status != DG_OK)
        raise_again();
}

/* Opens a scope that ends with the innermost CATCH frame, and keeps the latest error as it is. */
void scope_begin_for_frame(void);

dg_stats function_stats(dg_function *function);
const dg_variant_info *function_variant(dg_function *function, int id);

static inline dg_dim_sizes error_sizes(const dg_error *error)
{
    return (dg_dim_sizes){error->counterexample_count, error->counterexample_dims,
                          error->counterexample_sizes};
}

const char *const *copy_strings(arena *owner, const char *const *strings, int count);

/* Copies a finished document to the innermost scope. */
dg_status deliver(const char *document, const char **out);

dg_report_options report_options_read(const dg_report_options *given);

/* Whether it is JSON. Raises unless it is that or text. */
bool is_json_format(dg_format chosen);

static inline const char *compile_reason(const dg_timed_call *call)
{
    return call->reason ? call->reason : "the first call";
}

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

__attribute__((format(printf, 1, 2), returns_nonnull)) const char *format(const char *pattern, ...);
const char *join(const char *const *words, int count, const char *separator);

/* Rounded for reading, with a unit: "3.21 ms", "86.2 MiB", "unbounded" for negative bytes. */
const char *format_seconds(double seconds);
const char *format_bytes(int64_t bytes);

/* "batch=2, seq=9" */
const char *format_sizes(const dg_dim_sizes *sizes);

/* "float32[batch, seq, 384]" */
const char *format_tensor(const dg_tensor_info *tensor);

/* A command line's words, quoted so that a shell gives them back. */
const char *format_words(const char *const *words, int count);

/* With control characters, bytes that are not UTF-8 and changes of direction as escapes. */
const char *printable(const char *string);

#endif
