/* The inputs and dims that an assertion's outcome depends on. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_SOURCES_H
#define DIMGUARD_GUARDS_ASSERTIONS_SOURCES_H

#include "guards/assertions/assertions.h"

/* How an input affects the checked value. If several roles apply, the last one listed wins. */
typedef enum input_role {
    ROLE_NONE,
    ROLE_BRANCH_CONDITION, /* It only selects a side of a branch on the way to the check. */
    ROLE_DECIDES, /* Through comparisons or indices, so that its own magnitude does not matter. */
    ROLE_COUNTED, /* It is compared, and the matches are summed, as in cumsum(ids != pad). */
    ROLE_BLENDED, /* Its values pass through weights or nonlinear functions, as features do. */
    ROLE_ADDED,   /* Its values contribute directly, as an offset's do. */
    ROLE_SUMMED,  /* Its values are summed along an axis or multiply positions, as a mask's do. */
} input_role;

typedef struct assertion_sources {
    input_role *roles; /* By input of the outermost graph. */
    bool *is_summed;   /* By input: its raw values are summed, even if the sum is only compared. */
    bool *is_inverted; /* By input: it is subtracted on the way to the sum, so 1 marks padding. */
    /* By input: its sum only lowers an index whose upper end is checked, as in n - sum(mask). */
    bool *counts_padding;
    bool has_data;          /* The value depends on an input, or on an unpredictable result. */
    sym_symbol_vec scaling; /* The dims that contribute to the value or its limit. */
    sym_symbol_vec dims;    /* `scaling`, and also the dims that only size a tensor on the way. */
    VEC(int64_t) compared;  /* A few of the constants that values on the way are compared with. */
} assertion_sources;

/* Remembers what each checked index of a graph depends on, so that a chain of checks is walked
 * once. In the scratch arena. */
typedef struct source_cache source_cache;

source_cache *source_cache_new(const ir_graph *outermost);

/* The result is in the scratch arena. */
assertion_sources sources_of(source_cache *cache, const assertion *check);

/* Whether the condition of the enclosing branch at this depth depends on data. */
bool branch_depends_on_data(const ir_graph *outermost, const assertion *check, int depth);

/* Merges `more`, which must be for the same graph, into `all`. */
void sources_merge(const ir_graph *outermost, assertion_sources *all,
                   const assertion_sources *more);

#endif
