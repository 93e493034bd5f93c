/* An immutable set of expressions. Sets that grow from one another share their members, so adding
 * to the latest set takes constant time and space. A zeroed one is empty. */
#ifndef DIMGUARD_SYMBOLIC_SIZE_SET_H
#define DIMGUARD_SYMBOLIC_SIZE_SET_H

#include "symbolic/sym.h"

typedef struct size_set {
    struct size_sequence *shared;
    int count; /* The set is this many of the sequence's first members. */
} size_set;

bool size_set_has(size_set set, sym size);
size_set size_set_with(arena *owner, size_set set, sym size);

/* Adds the members of the smaller set to the larger. */
size_set size_set_union(arena *owner, size_set a, size_set b);
bool size_set_includes(size_set whole, size_set part);

#endif
