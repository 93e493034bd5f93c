/* Value range analysis: bounds on a node's elements that hold for all input data.
 *
 * Each primitive has one transfer rule for each kind of fact, in the table in rules.c. Where the
 * table has no rule, nothing is known. */
#ifndef DIMGUARD_IR_FACTS_FACTS_H
#define DIMGUARD_IR_FACTS_FACTS_H

#include "ir/graph.h"
#include "symbolic/interval.h"

/* Where `valid` holds, every element is in `values` or is NaN. Floats have integer bounds too. */
typedef struct bounds {
    interval values;
    sym valid; /* A condition that rules out wrapping, and rounding past a bound. */
    bool may_be_nan;
    /* Set if a bound is missing because an input can make the elements arbitrarily large, and not
     * because a rule lost precision. */
    bool is_input_unbounded;
    double magnitude; /* A bound on absolute values that holds even for unbounded dims. */
} bounds;

typedef enum facts_purpose {
    /* Kernels will rely on the bounds, so they hold at all sizes and assume nothing of approximated
     * functions. */
    FACTS_FOR_KERNELS,
    /* The bounds only decide a verdict. An input's values count as unbounded, whatever its
     * dtype. */
    FACTS_FOR_VERDICTS,
} facts_purpose;

typedef struct facts facts;

/* Facts are computed on demand, and cached in the scratch arena. `inputs` may be NULL. Otherwise it
 * has, for each input, NULL or the interval to assume for its elements. */
facts *facts_new(const ir_graph *graph, facts_purpose purpose, const interval *const *inputs);

bounds facts_bounds(facts *known, const ir_node *node);

/* The facts of a region's body, which hold in every iteration. */
facts *facts_of_body(facts *known, const ir_node *region, int body);

/* The newest symbol in `a` that is local to this graph: bound from data, or the loop counter. */
const sym_symbol *facts_local_symbol(sym a);

/* The loop counter, if these are the facts of a loop's body, else NULL. */
const sym_symbol *facts_loop_counter(const facts *known);

/* The bounds of a local symbol, in terms of older symbols. */
bounds facts_of_symbol(facts *known, const sym_symbol *symbol);

/* Widens the bounds until they mention no local symbol. */
bounds facts_without_locals(facts *known, bounds a);

/* The largest size that verdicts consider for each unbounded dim in the expression. It shrinks as
 * the number of dims grows, since no tensor could hold their product. */
int64_t facts_huge_dim(sym about);

/* The exact bounds of an integer node that depends only on constants. */
interval facts_of_constant(const ir_node *node);

/* The bounds of an integer or bool node that kernels may rely on. */
static inline interval ir_bounds(const ir_node *node)
{
    return facts_bounds(facts_new(node->graph, FACTS_FOR_KERNELS, NULL), node).values;
}

#endif
