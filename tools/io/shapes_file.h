/* Shapes files: CSV with dim names as its header and one call a row, or JSON Lines with one object
 * a call. */
#ifndef DIMGUARD_TOOLS_IO_SHAPES_FILE_H
#define DIMGUARD_TOOLS_IO_SHAPES_FILE_H

#include <stdint.h>

#include "base/vec.h"

#define NO_DEFAULT_SIZE (-1)

/* What to look for in a file. */
typedef struct shape_columns {
    int count;
    const char *const *dims;
    const int64_t *defaults; /* For each dim its size if the file lacks it, or NO_DEFAULT_SIZE. */

    /* Returns the tag of the model whose calls are wanted. Called only if the file has several
     * tags. May be NULL. */
    const char *(*tag_of)(const void *model);
    const void *model;
} shape_columns;

typedef struct shapes_file {
    VEC(int64_t) sizes;   /* Row-major: one row a call, in the order of `dims`. */
    int_vec line_numbers; /* For each call, its line number in the file. */
    int skipped_count;    /* The calls of other models. */
} shapes_file;

/* Raises DG_ERROR_DAMAGED, naming the row, rather than guess or skip. */
shapes_file shapes_file_read(arena *owner, const char *path, const shape_columns *columns);

/* Writes CSV. */
void shapes_file_write(const char *path, const char *const *dims, int dim_count,
                       const int64_t *sizes, int call_count);

#endif
