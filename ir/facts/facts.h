/* Facts about a node's elements that hold whatever the data, found without knowing the elements.
 *
 * Each primitive has one transfer rule for each fact, in the table of rules.c. Where the table has
 * none, nothing is known. */
#ifndef DIMGUARD_IR_FACTS_FACTS_H
#define DIMGUARD_IR_FACTS_FACTS_H

#include "ir/graph.h"
#include "symbolic/interval.h"

/* Where `valid` holds, every element is in `values`, or is NaN. A float's ends are whole too. */
typedef struct bounds {
    interval values;
    sym valid; /* It rules out wrapping, and rounding past an end. */
    bool may_be_nan;
    /* An end is missing because an input can move the elements anywhere, and not because a rule
     * lost track of them. */
    bool is_open;
    double magnitude; /* No element is further from 0, even where a dim has no bound. */
} bounds;

typedef enum facts_purpose {
    /* Kernels will rely on them: they are valid everywhere, and trust no approximated function. */
    FACTS_FOR_KERNELS,
    /* They only decide a verdict. An input's numbers have no ends, whatever its dtype. */
    FACTS_FOR_VERDICTS,
} facts_purpose;

typedef struct facts facts;

/* Facts are found on demand, and kept in the scratch arena. `inputs` may be NULL, or has for each
 * input NULL or what to assume of its elements. */
facts *facts_new(const ir_graph *graph, facts_purpose purpose, const interval *const *inputs);

bounds facts_bounds(facts *known, const ir_node *node);

/* Those of a region's body, in every turn. */
facts *facts_of_body(facts *known, const ir_node *region, int body);

/* The newest symbol in `a` that gets its value in this graph, from data or as a loop's turn. */
const sym_symbol *facts_local_symbol(sym a);

/* The turn, if these are the facts of a loop's body, else NULL. */
const sym_symbol *facts_turn(const facts *known);

/* The values of a local symbol, in older ones. */
bounds facts_of_symbol(facts *known, const sym_symbol *symbol);

/* The same bounds, in no symbol that is local to the graph. */
bounds facts_without_locals(facts *known, bounds a);

/* The tightest ones, for an integer node that follows from constants alone. */
interval facts_of_constant(const ir_node *node);

/* What kernels may rely on of an integer or bool node. */
static inline interval ir_bounds(const ir_node *node)
{
    return facts_bounds(facts_new(node->graph, FACTS_FOR_KERNELS, NULL), node).values;
}

#endif
