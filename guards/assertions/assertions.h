/* Collects a finished graph's run-time checks on data (assertions). For each, value bounds give
 * conditions on the dims alone under which it is reached, must pass, or can pass. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_ASSERTIONS_H
#define DIMGUARD_GUARDS_ASSERTIONS_ASSERTIONS_H

#include "ir/facts/facts.h"

/* A body of a loop or branch that encloses an assertion. */
typedef struct enclosing_body {
    const ir_node *region;
    int body;
    /* Identifies a branch's condition, and is NULL for a loop. A risk clears it if no data decides
     * the branch. Branches on the same condition share a key, and `side` is the condition's value
     * in this body. */
    const void *key;
    bool side;
    sym avoidable; /* A condition that is false where all data takes this side. */
} enclosing_body;

typedef VEC(enclosing_body) enclosing_body_vec;

/* The lower or upper limit of an index check, one condition on data-dependent sizes, or the limit
 * on the bytes of a tensor that has such sizes. */
typedef struct assertion {
    const char *where;
    const char *why;
    enclosing_body_vec enclosing; /* The enclosing bodies, outermost first. */
    const ir_graph *graph;        /* The graph of the innermost body. */
    const ir_node *node;          /* An index check, a bind or a loop; NULL for the other kinds. */
    sym condition;                /* For a condition or a limit on bytes, in `graph`'s symbols. */
    bool is_upper;                /* For an index check: whether this is the upper limit. */
    bool is_byte_limit;           /* See byte_limit.h. */
    bool may_be_set_by_data;      /* For a limit on bytes; see byte_limit_may_be_set_by_data. */

    /* Conditions on the outermost graph's dims. Each is approximate, in the direction stated. */
    sym reached; /* Necessary for some data to get here with an element to check. */
    sym safe;    /* Sufficient for all data to pass. */
    /* Necessary for some data that enters these bodies to pass this check and the earlier ones. */
    sym may_pass;
    sym span_fits; /* Sufficient for the spread of the indices to fit their axis. */

    /* If the checked value lacks the bound that the check needs, the reason. */
    bool is_unbounded_by_input; /* An input can make the value arbitrarily large. */
    bool has_unknown_bound;     /* No transfer rule could bound the value. */
} assertion;

typedef VEC(assertion) assertion_vec;

/* The graph's assertions in execution order, in the scratch arena. `inputs` is as in facts_new, and
 * does not affect the order. */
assertion_vec assertions_of(const ir_graph *graph, const interval *const *inputs);

static inline bool assertion_is_index(const assertion *check)
{
    return check->node && check->node->op == IR_CHECK_INDEX;
}

#endif
