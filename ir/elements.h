/* Symbolic evaluation of a node's elements while tracing. This turns a model's shape computations
 * into size expressions. */
#ifndef DIMGUARD_IR_ELEMENTS_H
#define DIMGUARD_IR_ELEMENTS_H

#include "ir/fold.h"

/* Whether to tabulate: to handle a step that has no closed form by computing it at every size. See
 * ir/tabulate.h. */
typedef enum ir_tables {
    IR_NO_TABLES,
    IR_EXACT_TABLES,
    IR_TABLES_FOR_RANGES, /* Huge values are clamped, so they stay huge but are inexact. */
    IR_TABLES_LATER,      /* Leave such integers as formulas, as floats are. Not for ir_element. */
} ir_tables;

typedef struct ir_element_rules {
    /* If an expression is exact only at sizes that fit a narrower type, allows a guard that they
     * fit. */
    bool may_guard;
    /* Gives the element of an input at a row-major position, if it can. May be NULL. */
    bool (*argument)(const ir_node *input, int64_t position, void *context, sym *out);
    void *context;
    ir_tables tables;
    /* Gives a symbol for an integer that is computed through a 16-bit float and cannot be
     * tabulated, so that the integer arithmetic after it stays exact. May be NULL. */
    sym (*rounded)(const ir_node *cast, const int64_t *index, bool is_float16, void *context);
    void *rounded_context;
} ir_element_rules;

/* The element of an integer or bool node, at an index that may be symbolic. False if it cannot be
 * written as an expression. */
bool ir_element(const ir_node *node, const sym *index, const ir_element_rules *rules, sym *out);

/* The index in its operand of the element that a view or a reshape has at `index`. */
void ir_source_index(const ir_node *node, const sym *index, sym source[DG_MAX_RANK]);

/* The condition on the dims under which min <= element < limit for all values of a symbolic index.
 * Only for int64 elements that have no expression but are monotonic in that index. */
bool ir_elements_within(const ir_node *node, const sym *index, sym min, sym limit, sym *out);

#define IR_LISTED_WHY "the elements are read one by one, so their number must be fixed"

/* All elements of an integer or bool node, in the scratch arena, or NULL if one has no expression.
 * Specialises the node's sizes. */
const sym *ir_elements(const ir_node *node, const ir_element_rules *rules);

#endif
