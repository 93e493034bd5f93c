/* Partitions conditions into independent groups, which share no symbol and can be solved apart. */
#ifndef DIMGUARD_SYMBOLIC_GROUPS_H
#define DIMGUARD_SYMBOLIC_GROUPS_H

#include "symbolic/sym.h"

typedef struct sym_groups {
    int count;
    int_vec *members; /* By group: indices into the list, ascending. */
    int *group_of;    /* By index into the list. */
} sym_groups;

/* Two expressions are in one group if a chain of shared symbols links them, so a constant is alone.
 * Groups are in the order of their first members. In the scratch arena. */
sym_groups sym_groups_of(const sym *expressions, int count);

/* The conjunction of the conditions that are in the same group as `expression`. */
sym sym_all_related(const sym *conditions, int count, sym expression);

#endif
