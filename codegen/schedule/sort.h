/* The parts of a merge sort that all targets share. It sorts the current span of the stage's depth.
 */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_SORT_H
#define DIMGUARD_CODEGEN_SCHEDULE_SORT_H

#include "codegen/schedule/nest.h"

/* These access an array's element, in program order with other accesses. */
loop_value *array_read(loop_function *fn, loop_value *array, dg_dtype dtype, loop_value *index);
void array_write(loop_function *fn, loop_value *array, loop_value *index, loop_value *value);

/* A bottom-up merge sort of indices, which alternates between the two halves of `orders`. */
typedef struct sorter {
    loop_nest *nest;
    loop_function *fn;
    dg_dtype dtype;
    bool descending;
    loop_value *length;
    loop_value *keys;
    loop_value *orders; /* Two arrays of `length` indices into `keys`. */
    loop_value *from;   /* `from` and `to` are the orders before and after this round. */
    loop_value *to;
} sorter;

sorter sorter_new(loop_nest *nest);

/* Stores that element of the sorted order in the result. */
void sorter_store_result(const sorter *sort, loop_value *sorted, loop_value *index);

/* Whether key `a` must come before key `b`. NaN is the largest value. sorter_precedes takes the
 * keys' indices. */
loop_value *sorter_key_precedes(const sorter *sort, loop_value *a, loop_value *b);
loop_value *sorter_precedes(const sorter *sort, loop_value *a, loop_value *b);

/* The same for two indices of the whole fiber, whose keys are computed again. */
loop_value *sorter_index_precedes(const sorter *sort, loop_value *a, loop_value *b);

/* The address of the fiber's result at that depth, and of its low or high 32 bits. Launches that
 * merge sorted chunks alternate between those halves. */
loop_value *sort_result_at(loop_nest *nest, loop_value *depth);
loop_value *sort_half_at(loop_nest *nest, loop_value *depth, loop_value *half);

/* Merges each two neighbouring runs of 2^round elements. */
typedef void (*sorter_round)(const sorter *sort, loop_value *round);

/* Returns the sorted order. */
loop_value *sorter_merge_all(sorter *sort, sorter_round merge);

#endif
