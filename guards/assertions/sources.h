/* The inputs and dims that an assertion's outcome depends on. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_SOURCES_H
#define DIMGUARD_GUARDS_ASSERTIONS_SOURCES_H

#include "guards/assertions/assertions.h"

/* How an input bears on the checked value. A later one wins over an earlier. */
typedef enum input_role {
    ROLE_NONE,
    ROLE_STEERS,  /* It only picks the side of a branch that leads there. */
    ROLE_DECIDES, /* Through comparisons or indices, so that its own magnitude does not matter. */
    ROLE_COUNTED, /* It is compared, and the matches are summed, as in cumsum(ids != pad). */
    ROLE_BLENDED, /* Its numbers go into the value through weights or functions, as a feature's do.
                   */
    ROLE_ADDED,   /* Its numbers go into the value, as an offset's do. */
    ROLE_SUMMED,  /* Its numbers are summed along an axis or multiply positions, as a mask's do. */
} input_role;

typedef struct assertion_sources {
    input_role *roles; /* By input of the outermost graph. */
    bool *is_summed;   /* By input: it is summed as it is, though perhaps only to be compared. */
    bool *is_inverted; /* By input: it is subtracted on the way to the sum, so 1 marks padding. */
    /* By input: its sum only lowers an index whose upper end is checked, as in n - sum(mask). */
    bool *counts_padding;
    bool has_data;          /* An input, or a result that cannot be foreseen, bears on the value. */
    sym_symbol_vec scaling; /* The dims that go into the value or its limit. */
    sym_symbol_vec dims;    /* Those too that only shape a tensor on the way. */
    VEC(int64_t) compared;  /* A few of the constants that values on the way are compared with. */
} assertion_sources;

/* Both are in the scratch arena. */
assertion_sources sources_of(const ir_graph *outermost, const assertion *subject);

/* Whether data has a say in the condition of the branch this deep in the route. */
bool data_picks_side(const ir_graph *outermost, const assertion *subject, int depth);

/* Adds `more`, which is of the same graph. */
void sources_merge(const ir_graph *outermost, assertion_sources *all,
                   const assertion_sources *more);

#endif
