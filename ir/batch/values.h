/* Bounds on a node's elements at real places and at padded ones. They are found on demand, so only
 * the weights that a proof needs are read. They hold whether or not padding is skipped. */
#ifndef DIMGUARD_IR_BATCH_VALUES_H
#define DIMGUARD_IR_BATCH_VALUES_H

#include "ir/batch/labels.h"
#include "ir/batch/range.h"

/* The elements that are asked about. Other axes may have any index. */
typedef struct place_query {
    int count;
    subaxis places[MOST_PLACE_AXES];
    bool is_padded[MOST_PLACE_AXES];
    bool is_diagonal; /* Both are this one real place. */
    sym place;
} place_query;

/* It assumes that the mask holds only 0 and 1, and that each row has a real place. */
typedef struct masked_values {
    const batch_labels *labels;
    double padding;     /* What the mask holds there. */
    double input_bound; /* On the magnitude of float inputs; it may be infinite. */
    bool uses_norms;    /* It bounds attention's scores more tightly, and more slowly. */

    /* What the answers so far have assumed. */
    bool *was_bounded; /* By input. */
    bool needs_prefix; /* No padding comes before a real place. */

    map known;
    map diagonals;
    map products;
    int depth;
} masked_values;

number_range masked_range(masked_values *values, const ir_node *node, const place_query *at);

/* For a maximum along the operand's places `along`, a number that some real place reaches; for a
 * minimum, one that some real place does not exceed. `at` has the operand's other places. */
double masked_extreme(masked_values *values, const ir_node *reduction, const place_query *at,
                      subaxis along);

/* relations.c */

/* Bounds that intervals miss, because an element is compared with a statistic of its own row. */
bool range_from_relation(const ir_node *node, number_range *out);

/* If the node is normalised along that axis, a bound on its norm there. Otherwise infinity. */
double norm_from_relation(const ir_node *node, int axis);

/* norms.c */

/* On the magnitude of its elements. */
double bound_by_norms(masked_values *values, const ir_node *matmul);

#endif
