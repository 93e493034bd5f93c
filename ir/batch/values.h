/* Bounds on a node's elements at real positions and at padded ones. They are found on demand, so
 * only the weights that a proof needs are read. They hold whether or not padding is skipped. */
#ifndef DIMGUARD_IR_BATCH_VALUES_H
#define DIMGUARD_IR_BATCH_VALUES_H

#include "ir/batch/labels.h"
#include "ir/batch/range.h"

/* Selects the elements to bound: on each listed position axis, the real or the padded ones. Other
 * axes may have any index. */
typedef struct position_query {
    int count;
    subaxis positions[MAX_POSITION_AXES];
    bool is_padded[MAX_POSITION_AXES];
    bool is_diagonal; /* Every listed axis is at the same real position, `position`. */
    sym position;
} position_query;

/* The set's positions, each real unless its bit is set in `padded`. */
static inline position_query position_query_of(const label_set *set, unsigned padded)
{
    position_query at = {.count = set->position_count};
    for (int i = 0; i < at.count; i++) {
        at.positions[i] = set->positions[i];
        at.is_padded[i] = padded >> i & 1;
    }
    return at;
}

/* The state of the analysis, which assumes that the mask holds only 0 and 1, and that each row has
 * a real position. */
typedef struct masked_values {
    const batch_labels *labels;
    double padding;     /* What the mask holds at a padded position. */
    double input_bound; /* A bound on the magnitude of float inputs. It may be infinite. */
    bool uses_norms;    /* Bound attention's scores by norms, which is tighter but slower. */

    /* What the answers so far have assumed. */
    bool *was_bounded; /* By input: whether `input_bound` was applied to it. */
    bool needs_prefix; /* No padding comes before a real position. */

    map ranges;    /* Caches masked_range. */
    map diagonals; /* Caches the symbolic position for each range of positions. */
    map products;  /* Caches bound_by_norms. */
    int depth;
} masked_values;

number_range masked_range(masked_values *values, const ir_node *node, const position_query *at);

/* A lower bound on a maximum, or an upper bound on a minimum, over the operand's positions `along`.
 * Only real positions are counted. `at` has the operand's other positions. */
double masked_extreme(masked_values *values, const ir_node *reduction, const position_query *at,
                      subaxis along);

/* relations.c */

/* Bounds that intervals miss, because an element is compared with a statistic of its own row. */
bool range_from_relation(const ir_node *node, number_range *out);

/* If the node is normalised along that axis, returns a bound on its Euclidean norm there. Otherwise
 * returns infinity. */
double norm_from_relation(const ir_node *node, int axis);

/* norms.c */

/* A bound on the magnitude of the matmul's elements, or infinity. */
double bound_by_norms(masked_values *values, const ir_node *matmul);

#endif
