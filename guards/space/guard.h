/* A condition on the dims, with the location and reason that it came from. Despite its name, the
 * type also holds requirements, assertions and declarations. */
#ifndef DIMGUARD_GUARDS_SPACE_GUARD_H
#define DIMGUARD_GUARDS_SPACE_GUARD_H

#include <dimguard/inspect.h>

#include "symbolic/env.h"

typedef struct guard {
    sym_predicate_kind kind;
    sym condition;
    const char *where; /* A source location, or the name of a node or an input. */
    const char *why;
    const char *text;       /* How it is shown; NULL to print the condition. */
    const char *dim;        /* For a declaration of a dim, its name. */
    const char *implied_by; /* For a dropped guard, the conditions that imply it. */
} guard;

typedef VEC(guard) guard_vec;

const char *guard_text(const guard *predicate);

/* The conjunction of the list. */
sym guards_all(const guard_vec *list);

/* The list's entries of one kind, in the scratch arena. */
guard_vec guards_of_kind(const guard_vec *list, sym_predicate_kind kind);

void guards_append(arena *owner, guard_vec *list, const guard_vec *more);

/* Evaluates the condition at `point`, which has a value for each symbol id. A condition whose
 * arithmetic overflows is false. */
bool condition_holds(sym condition, const int64_t *point);

/* The first guard that is false at the point, or NULL. */
const guard *guards_first_failed(const guard_vec *list, const int64_t *point);

/* Converts the list to the public interface's type. */
dg_guard_list describe_guards(arena *owner, const guard_vec *list);

#endif
