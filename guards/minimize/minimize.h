/* Guard minimisation: drops redundant guards without changing the sizes that are accepted. */
#ifndef DIMGUARD_GUARDS_MINIMIZE_MINIMIZE_H
#define DIMGUARD_GUARDS_MINIMIZE_MINIMIZE_H

#include "guards/space/space.h"

typedef struct guard_set {
    guard_vec recorded; /* The static sizes, and then what the trace recorded. */
    guard_vec kept;     /* What the guard function checks. */
    guard_vec dropped;  /* Each has its `implied_by`. */
} guard_set;

/* Drops each guard that the declarations and the remaining guards imply. The result is in the
 * space's arena. */
guard_set guards_minimize(const space *dims, const guard_vec *traced);

/* Has Z3 prove that the kept guards and the recorded ones agree at every declared size. If it
 * cannot tell, all recorded guards are kept. If they disagree, raises DG_ERROR_INTERNAL. */
void guards_validate(const space *dims, guard_set *set);

/* A minimal subset of the premises that implies the condition, as text in the scratch arena. */
const char *guards_that_imply(const guard_vec *premises, sym condition);

#endif
