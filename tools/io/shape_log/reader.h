/* What the CSV and JSON readers of shapes files share. */
#ifndef DIMGUARD_TOOLS_IO_SHAPE_LOG_READER_H
#define DIMGUARD_TOOLS_IO_SHAPE_LOG_READER_H

#include "base/map.h"
#include "tools/io/csv.h"
#include "tools/io/shape_log.h"

#define NO_COLUMN (-1)

typedef struct shape_log_reader {
    arena *owner;
    const char *path;
    const shape_columns *wanted;
    const char **normalized_dims;
    shape_log log;
    /* A tag, NAME#IDENTITY, says which model a JSON object's call was recorded from. This has one
     * for each identity in the file. */
    string_vec tags;
    map tags_by_identity;
    const char *wanted_tag; /* The model whose calls are read; NULL for all. */
} shape_log_reader;

/* The column of each wanted dim in a header. */
typedef struct shape_log_header {
    int *columns;          /* By dim, or NO_COLUMN. */
    int width;             /* The number of cells in a CSV header. */
    int found;             /* The number of dims that have a column. */
    const char *missing;   /* A dim that is absent and has no default. */
    const char *ambiguous; /* A dim that two names could mean, or whose name could mean two dims. */
} shape_log_header;

/* Raises DG_ERROR_DAMAGED, naming the file and the row. */
__attribute__((format(printf, 3, 4))) _Noreturn void
shape_log_refuse_row(const shape_log_reader *reader, int row, const char *format, ...);

/* Lowercases a name, and strips white space and the characters _-#`' from it, for inexact matching.
 */
const char *shape_log_normalize_name(const char *name);

shape_log_header shape_log_match_names(const shape_log_reader *reader, const string_vec *names);

/* Raises if a dim is missing or ambiguous. */
void shape_log_expect_complete(const shape_log_reader *reader, const shape_log_header *matched,
                               const csv_row *names);

void shape_log_add_call(shape_log_reader *reader, const shape_log_header *matched,
                        const csv_row *values);

/* Whether the line starts with "#", "//" or a Markdown code fence. */
bool shape_log_starts_comment(const char *line);

bool shape_log_is_json(const char *contents);
void shape_log_read_json(shape_log_reader *reader, const char *contents);
void shape_log_read_csv(shape_log_reader *reader, const char *contents);

#endif
