/* Declarations private to ir/facts/. */
#ifndef DIMGUARD_IR_FACTS_RULES_H
#define DIMGUARD_IR_FACTS_RULES_H

#include "ir/facts/facts.h"
#include "ir/internal.h"

/* One graph's facts. A body has its own, since it has its own symbols. */
struct facts {
    const ir_graph *graph;
    facts_purpose purpose;
    arena *owner;
    const interval *const *assumed_inputs;
    map bounds_by_node;
    map bodies; /* By region: an array of facts. */

    /* The recursion depth and the budget of nodes to visit, which are shared with the bodies. */
    int *depth;
    int *steps_left;

    /* Set in a region's body. */
    facts *outer;
    const ir_node *region;
    int first_operand;   /* The region's operand that is the body's first input. */
    const bounds *state; /* In a loop: the state's bounds at the start of each iteration. */

    /* Set in one arm of a select, whose condition refines the bounds of `narrowed`. `general` has
     * the facts that hold outside the arm. */
    facts *general;
    const ir_node *narrowed;
    bounds narrowed_to;
};

/* A rule may return bounds that the node's dtype cannot hold. The caller accounts for wrapping. */
typedef bounds (*bounds_rule)(facts *known, const ir_node *node);

/* The result's axis that an operand's axis becomes, or one of the values below. A reshape has no
 * such rule, since it moves only factors of axes. */
typedef int (*axis_rule)(const ir_node *node, int operand, int axis);

/* As the subaxis_effect of the same name. */
enum {
    AXIS_SCANNED = -1,
    AXIS_COMBINED = -2,
    AXIS_PICKED = -3,
    AXIS_MIXED = -4,
};

/* A row for each primitive, and a column for each fact. */
typedef struct transfer_rules {
    bounds_rule bounds;
    axis_rule axis;
} transfer_rules;

extern const transfer_rules ir_transfer_rules[IR_OP_COUNT];

/* facts.c */

bounds bounds_within(interval values);
bounds bounds_unknown(bool is_input_unbounded);

/* Bounds with these values, whose validity and flags combine those of `a` and `b`. */
bounds bounds_from(interval values, bounds a, bounds b);
bounds bounds_union(bounds a, bounds b);

/* Whether `node` is computed from `source` in a few elementwise steps. */
bool is_elementwise_descendant(const ir_node *node, const ir_node *source);

/* The node's bounds at the elements where `narrowed` has the bounds `to`. See
 * is_elementwise_descendant. */
bounds facts_bounds_given(facts *known, const ir_node *node, const ir_node *narrowed, bounds to);

/* elementwise.c */

bounds bounds_of_cast(facts *known, const ir_node *node);
bounds bounds_of_sign_change(facts *known, const ir_node *node);
bounds bounds_of_rounding(facts *known, const ir_node *node);
bounds bounds_of_function(facts *known, const ir_node *node);
bounds bounds_of_sum(facts *known, const ir_node *node);
bounds bounds_of_product(facts *known, const ir_node *node);
bounds bounds_of_quotient(facts *known, const ir_node *node);
bounds bounds_of_remainder(facts *known, const ir_node *node);
bounds bounds_of_random_bits(facts *known, const ir_node *node);
bounds bounds_of_power(facts *known, const ir_node *node);
bounds bounds_of_extremum(facts *known, const ir_node *node);
bounds bounds_of_bits(facts *known, const ir_node *node);
bounds bounds_of_comparison(facts *known, const ir_node *node);
bounds bounds_of_select(facts *known, const ir_node *node);

/* structural.c */

bounds bounds_of_input(facts *known, const ir_node *node);
bounds bounds_of_constant(facts *known, const ir_node *node);
bounds bounds_of_ints(facts *known, const ir_node *node);
bounds bounds_of_indices(facts *known, const ir_node *node);
bounds bounds_of_view(facts *known, const ir_node *node);
bounds bounds_of_source(facts *known, const ir_node *node);
bounds bounds_of_gather(facts *known, const ir_node *node);
bounds bounds_of_parts(facts *known, const ir_node *node);
bounds bounds_of_scatter(facts *known, const ir_node *node);
bounds bounds_of_reduction(facts *known, const ir_node *node);
bounds bounds_of_contraction(facts *known, const ir_node *node);
bounds bounds_of_checked_index(facts *known, const ir_node *node);

/* subaxis.c */

int axis_of_elementwise(const ir_node *node, int operand, int axis);
int axis_of_view(const ir_node *node, int operand, int axis);
int axis_of_pad(const ir_node *node, int operand, int axis);
int axis_of_gather(const ir_node *node, int operand, int axis);
int axis_of_ordered(const ir_node *node, int operand, int axis);
int axis_of_reduction(const ir_node *node, int operand, int axis);
int axis_of_matmul(const ir_node *node, int operand, int axis);
int axis_of_convolution(const ir_node *node, int operand, int axis);

/* regions.c */

bounds bounds_of_body_input(facts *known, const ir_node *node);
bounds bounds_of_result(facts *known, const ir_node *node);

#endif
