/* What the CSV and JSON readers of shapes files share. */
#ifndef DIMGUARD_TOOLS_IO_SHAPE_LOG_READER_H
#define DIMGUARD_TOOLS_IO_SHAPE_LOG_READER_H

#include "base/map.h"
#include "tools/io/csv.h"
#include "tools/io/shape_log.h"

#define NO_COLUMN (-1)

typedef struct log_reader {
    arena *owner;
    const char *path;
    const shape_columns *wanted;
    const char **normalized_dims;
    shape_log log;
    string_vec tags; /* Of the models that JSON objects name, each once. */
    map identities;
    const char *wanted_tag; /* NULL if any will do. */
} log_reader;

/* The column of each wanted dim in a header. */
typedef struct log_header {
    int *columns; /* By dim, or NO_COLUMN. */
    int width;    /* Of a CSV header. */
    int found;
    const char *missing;   /* A dim that is absent and has no default. */
    const char *ambiguous; /* A dim that two names could mean, or whose name could mean two dims. */
} log_header;

__attribute__((format(printf, 3, 4))) _Noreturn void
log_refuse_row(const log_reader *reader, int row, const char *format, ...);

/* Lowercases a name, and strips spacing and comment signs, for inexact matching. */
const char *log_normalize_name(const char *name);

log_header log_match_names(const log_reader *reader, const string_vec *names);

/* Raises if a dim is missing or ambiguous. */
void log_expect_complete(const log_reader *reader, const log_header *matched, const csv_row *names);

void log_add_call(log_reader *reader, const log_header *matched, const csv_row *values);

/* A Markdown code fence counts as a comment too. */
bool log_starts_comment(const char *line);

bool log_is_json(const char *contents);
void log_read_json(log_reader *reader, const char *contents);
void log_read_csv(log_reader *reader, const char *contents);

#endif
