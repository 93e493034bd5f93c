/* Weights that are quantised in blocks, as a graph spells them. */
#ifndef DIMGUARD_TESTS_CODEGEN_QUANTISED_H
#define DIMGUARD_TESTS_CODEGEN_QUANTISED_H

#include "tests/codegen/layers.h"

typedef enum zero_kind {
    NO_ZEROS,
    ONE_ZERO,
    PACKED_ZEROS,
    FLOAT_ZEROS,
    ZERO_KIND_COUNT
} zero_kind;

typedef struct recipe {
    int bits;
    bool is_signed;
    int block;
    int depth;
    int columns;
    zero_kind zeros;
    dg_dtype scales;
    bool is_by_depth; /* The codes lie as [depth, columns]. */
} recipe;

/* It seeds and labels the test. Twelve seeds cover all bits and kinds of zero. */
recipe random_recipe(graph_test *test, int seed);

/* As [columns, depth]. Scales are small whole numbers, so that all sums are exact. */
ir_node *dequantised(graph_test *test, const recipe *made);

#endif
