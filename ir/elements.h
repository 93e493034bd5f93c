/* What a node's elements are, found while tracing. This is how shape computations are followed. */
#ifndef DIMGUARD_IR_ELEMENTS_H
#define DIMGUARD_IR_ELEMENTS_H

#include "ir/fold.h"

/* Whether to follow what no algebra gives, by computing it at every size. See ir/tabulate.h. */
typedef enum ir_tables {
    IR_NO_TABLES,
    IR_EXACT_TABLES,
    IR_TABLES_FOR_RANGES, /* Huge values stay huge, but are not exact. */
    IR_TABLES_LATER,      /* Integers stay formulas too. Not for ir_element. */
} ir_tables;

typedef struct ir_element_rules {
    /* Where an expression is exact only for sizes that fit a narrower type, branch on that. */
    bool may_guard;
    /* Gives the element of an input at a row-major position, if it can. May be NULL. */
    bool (*argument)(const ir_node *input, int64_t position, void *context, sym *out);
    void *context;
    ir_tables tables;
} ir_element_rules;

/* The element of an integer or bool node at an index that may be symbolic. False if no expression
 * says it. */
bool ir_element(const ir_node *node, const sym *index, const ir_element_rules *rules, sym *out);

/* The condition on the dims under which least <= element < limit all over a symbolic index. Only
 * for int64 elements that no expression says, but that never turn back along that index. */
bool ir_elements_within(const ir_node *node, const sym *index, sym least, sym limit, sym *out);

#define IR_LISTED_WHY "the elements are read one by one, so their number must be fixed"

/* All the elements of such a node, in the scratch arena, or NULL. Its sizes are specialised. */
const sym *ir_elements(const ir_node *node, const ir_element_rules *rules);

#endif
