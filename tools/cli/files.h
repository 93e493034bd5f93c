/* Stops the command from overwriting its input files, and detects when another process rewrites
 * them. */
#ifndef DIMGUARD_TOOLS_CLI_FILES_H
#define DIMGUARD_TOOLS_CLI_FILES_H

#include <sys/stat.h>

#include "tools/cli/arguments.h"

/* An error as JSON with all its keys, for where nothing can be allocated. Both are literals. */
#define FIXED_ERROR_JSON(kind, message)                                                            \
    "{\"error\": {\"kind\": \"" kind "\", \"message\": \"" message "\", \"where\": null, "         \
    "\"counterexample\": null, \"fix\": null, \"fix_leaves_out\": false, \"exact_fix\": null, "    \
    "\"input\": null}}\n"

/* Refuses to write a file that the command also reads or writes, under any of its names. */
dg_status expect_no_overwrite(const arguments *args, const dg_model *model);

/* Watches a model's mapped files, so that rewriting one gives an error instead of a crash or a
 * result from a mixture of two files. */
typedef struct mapped_files {
    struct stat main_file;  /* The model's own file, before it was loaded. */
    struct stat *all_files; /* By file of the model. */
} mapped_files;

/* Call them in this order: before the model is loaded, right after, and once it has been used. The
 * last gives DG_ERROR_UNREADABLE if a file was rewritten. */
mapped_files mapped_files_begin(const arguments *args);
dg_status mapped_files_note(mapped_files *files, const dg_model *model);
dg_status mapped_files_end(mapped_files *files, const dg_model *model);

#endif
