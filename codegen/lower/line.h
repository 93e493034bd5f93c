/* One line of a scan, a sort or a scatter, which work in order along one axis. */
#ifndef DIMGUARD_CODEGEN_LOWER_LINE_H
#define DIMGUARD_CODEGEN_LOWER_LINE_H

#include "codegen/lower/lower.h"

typedef struct line {
    lowering *lower;
    const fused_node *node;
    const shape *domain;
    int axis;
    sym length;
    position place; /* The schedule sets the other axes. */
} line;

line line_new(lowering *lower, const fused_stage *stage);

/* Opens a loop along it, which lower_loop_end closes. */
sym line_loop(line *along);

/* These two work at its place. */
void line_store(const line *along, loop_value *value);
void line_scatter_element(const line *along);

/* Scans all of it, one element after the other, in a loop which lower_loop_end closes. */
void line_scan_open(line *along);

/* An array's element, in order with other accesses. */
loop_value *line_read(loop_function *fn, loop_value *array, dg_dtype dtype, loop_value *index);
void line_write(loop_function *fn, loop_value *array, loop_value *index, loop_value *value);

/* A merge sort from the bottom up, between the halves of `orders`. */
typedef struct sorter {
    loop_function *fn;
    dg_dtype dtype;
    bool descending;
    loop_value *length;
    loop_value *keys;
    loop_value *orders;
    loop_value *from; /* Orders of the keys, before and after this round of merging. */
    loop_value *to;
} sorter;

sorter sorter_new(const line *along);

/* Takes the element at the line's place, which is that index. */
void sorter_take_key(const sorter *sort, const line *along, loop_value *index);

/* Whether key `a` must come before key `b`. NaN is the largest value. The second takes the keys'
 * indices. */
loop_value *sorter_key_precedes(const sorter *sort, loop_value *a, loop_value *b);
loop_value *sorter_precedes(const sorter *sort, loop_value *a, loop_value *b);

/* Merges each two neighbouring runs of 2^round elements. */
typedef void (*sorter_round)(const sorter *sort, loop_value *round);

/* Returns the sorted order. */
loop_value *sorter_merge_all(sorter *sort, const line *along, sorter_round merge);

#endif
