/* Reads and writes CSV a row at a time, with libcsv. */
#ifndef DIMGUARD_TOOLS_IO_CSV_H
#define DIMGUARD_TOOLS_IO_CSV_H

#include <stdbool.h>

#include "base/vec.h"

/* Copying a reader saves its position: the parser keeps no state between rows. */
typedef struct csv_reader {
    arena *owner; /* Of the parser and the cells. */
    struct csv_parser *parser;
    const char *next;
    int line;       /* Lines read so far. */
    char delimiter; /* A space stands for any run of spaces. */
} csv_reader;

typedef struct csv_row {
    int line;           /* Where it starts, from 1. */
    string_vec cells;   /* Trimmed, and without trailing empty cells: a blank row has none. */
    int width;          /* The count including trailing empty cells. */
    bool has_bad_quote; /* A quoted cell does not end properly. Reading resumes on the next line. */
} csv_row;

/* Lines must end with "\n". */
csv_reader csv_open(arena *owner, const char *contents, char delimiter);

/* False at the end of the text. */
bool csv_take_row(csv_reader *reader, csv_row *row);

/* The cell as it should be written. One that a spreadsheet would run as a formula gets a leading
 * apostrophe, which csv_unescape_formula removes. */
const char *csv_quote(arena *owner, const char *cell);
const char *csv_unescape_formula(const char *cell);

#endif
