/* What the CSV and JSON readers of shapes files share. */
#ifndef DIMGUARD_TOOLS_IO_SHAPES_FILE_READER_H
#define DIMGUARD_TOOLS_IO_SHAPES_FILE_READER_H

#include "base/map.h"
#include "tools/io/csv.h"
#include "tools/io/shapes_file.h"

#define NO_COLUMN (-1)

typedef struct shapes_file_reader {
    arena *owner;
    const char *path;
    const shape_columns *wanted;
    const char **normalized_dims;
    shapes_file result;
    /* A tag, NAME#IDENTITY, says which model a JSON object's call was recorded from. `tags` has one
     * for each identity in the file. */
    string_vec tags;
    map tags_by_identity;
    const char *wanted_tag; /* The model whose calls are read; NULL for all. */
} shapes_file_reader;

/* The column of each wanted dim in a header. */
typedef struct shapes_file_header {
    int *columns;          /* By dim, or NO_COLUMN. */
    int width;             /* The number of cells in a CSV header. */
    int matched_count;     /* The number of dims that have a column. */
    const char *missing;   /* A dim that is absent and has no default. */
    const char *ambiguous; /* A dim that two names could mean, or whose name could mean two dims. */
} shapes_file_header;

/* Raises DG_ERROR_DAMAGED, naming the file and the row. */
__attribute__((format(printf, 3, 4))) _Noreturn void
shapes_file_refuse_row(const shapes_file_reader *reader, int line, const char *format, ...);

/* Lowercases a name, and strips white space and the characters _-#`' from it, for inexact matching.
 */
const char *shapes_file_normalize_name(const char *name);

shapes_file_header shapes_file_match_names(const shapes_file_reader *reader,
                                           const string_vec *names);

/* Raises if a dim is missing or ambiguous. */
void shapes_file_expect_complete(const shapes_file_reader *reader,
                                 const shapes_file_header *matched, const csv_row *names);

void shapes_file_add_call(shapes_file_reader *reader, const shapes_file_header *matched,
                          const csv_row *values);

/* Whether the line starts with "#", "//" or a Markdown code fence. */
bool shapes_file_starts_comment(const char *line);

bool shapes_file_is_json(const char *contents);
void shapes_file_read_json(shapes_file_reader *reader, const char *contents);
void shapes_file_read_csv(shapes_file_reader *reader, const char *contents);

#endif
