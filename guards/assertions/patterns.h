/* Synthetic data patterns, with which trials fill a graph's inputs. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_PATTERNS_H
#define DIMGUARD_GUARDS_ASSERTIONS_PATTERNS_H

#include "guards/assertions/sources.h"

typedef enum pattern_kind {
    PATTERN_CONSTANT,    /* All `first`. */
    PATTERN_RAMP,        /* 0, `first`, 2 * `first` and so on. */
    PATTERN_ALTERNATING, /* `first`, `rest`, `first`, `rest` and so on. */
    PATTERN_PREFIX,      /* `length` times `first`, and then `rest`. */
} pattern_kind;

typedef struct data_pattern {
    pattern_kind kind;
    int64_t first;
    int64_t rest;
    int64_t length;
} data_pattern;

/* The element at a row-major position. */
int64_t pattern_element(const data_pattern *pattern, int64_t index);

/* A description such as "all 1", with the values as the dtype holds them. In the scratch arena. */
const char *pattern_text(const data_pattern *pattern, dg_dtype dtype);

/* An iterator over assignments of patterns to inputs, simplest first. */
typedef struct pattern_iterator {
    VEC(data_pattern) patterns;
    int_vec varied; /* Indices of the inputs to vary. */
    int next;
} pattern_iterator;

/* `dims` is indexed by symbol id. In the scratch arena. */
pattern_iterator pattern_iterator_new(const assertion_sources *sources, int_vec varied,
                                      const int64_t *dims);

/* Sets the varied entries of `inputs` to the next assignment. False when there are no more. */
bool pattern_iterator_next(pattern_iterator *iterator, data_pattern *inputs);

#endif
