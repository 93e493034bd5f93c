/* Rows of delimited text, with quotes as spreadsheets write them. */
#ifndef DIMGUARD_TOOLS_IO_CSV_H
#define DIMGUARD_TOOLS_IO_CSV_H

#include <stdbool.h>

#include "base/vec.h"

typedef struct csv_reader {
    const char *next;
    int line;       /* Lines passed so far. */
    char delimiter; /* A space stands for any run of spaces. */
} csv_reader;

typedef struct csv_row {
    int line;         /* Where it starts, from 1. */
    string_vec cells; /* Trimmed, and without the empty ones at the end: a blank row has none. */
    int width;        /* With those empty cells. */
    bool unclosed;    /* A quote opens and never closes, so the row took the rest of the text. */
} csv_row;

/* False at the end of the text. */
bool csv_take_row(arena *owner, csv_reader *reader, csv_row *row);

/* The cell as it is written. One that a spreadsheet would run as a formula gets an apostrophe in
 * front, which csv_unguard takes off again. */
const char *csv_quote(arena *owner, const char *cell);
const char *csv_unguard(const char *cell);

#endif
