/* The checks that a finished graph leaves to run time, each with what the facts say of it in terms
 * of the dims alone. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_ASSERTIONS_H
#define DIMGUARD_GUARDS_ASSERTIONS_ASSERTIONS_H

#include "ir/facts/facts.h"

/* A body that an assertion is inside. */
typedef struct body_entry {
    const ir_node *region;
    int body;
    /* For a branch. Those on one condition have one key, and `side` tells its two values apart. */
    const void *key;
    bool side;
    sym avoidable; /* False where all data takes this side. */
} body_entry;

typedef VEC(body_entry) body_entry_vec;

/* One end of an index check, or one condition on sizes that data decides. */
typedef struct assertion {
    const char *where;
    const char *why;
    body_entry_vec route;  /* Outermost first. */
    const ir_graph *graph; /* That of the route's last body. */
    const ir_node *node;   /* An index check, a bind or a loop; NULL for what a body requires. */
    sym condition;         /* As the graph has it, for a bind or a body. */
    bool is_upper;         /* Which end of an index check. */

    /* Conditions on the outermost graph's dims. Each errs only as its comment allows. */
    sym reached;  /* Holds wherever some data gets here, with an element to check. */
    sym safe;     /* Holds only where all data passes. */
    sym passable; /* Holds wherever some data on this route passes, and passes the earlier ones. */
    sym narrow;   /* Holds only where the indices are close enough together to fit their axis. */

    /* Why a bound that it needs is missing, if one is. */
    bool is_open; /* An input can move the value anywhere. */
    bool is_lost; /* No rule could follow the value. */
} assertion;

typedef VEC(assertion) assertion_vec;

/* In the order in which they run, whatever is assumed of the inputs. In the scratch arena. */
assertion_vec assertions_of(const ir_graph *graph, const interval *const *inputs);

static inline bool assertion_is_index(const assertion *subject)
{
    return subject->node && subject->node->op == IR_CHECK_INDEX;
}

#endif
