/* The user's declarations of dims, from options or from marks on tensors. */
#ifndef DIMGUARD_GUARDS_SPACE_DECLARATIONS_H
#define DIMGUARD_GUARDS_SPACE_DECLARATIONS_H

#include <dimguard/marks.h>

#include "symbolic/sym.h"

typedef enum declared_kind {
    DECLARED_RANGE, /* RANGE and SET are strict. */
    DECLARED_SET,
    DECLARED_DERIVED, /* Equal to an expression, and strict if the expression's dims are. */
    DECLARED_RELAXED, /* Written "dynamic"; see DIM_RELAXED. */
    DECLARED_STATIC,
    DECLARED_FREE, /* Dynamic with no constraint. An ignored mark becomes this. */
} declared_kind;

typedef struct declaration {
    const char *name; /* NULL for a mark that takes its axis's name. */
    declared_kind kind;
    int64_t min;
    int64_t max; /* DG_UNBOUNDED if there is none. */
    int64_t step;
    const int64_t *sizes; /* For DECLARED_SET, ascending. */
    int size_count;
    const char *equals; /* For DECLARED_DERIVED, the expression. */
} declaration;

typedef struct declarations {
    VEC(declaration) dims;
    string_vec assumptions;
    bool cover; /* Several variants may serve the bounds, one for each path. */
} declarations;

declaration declaration_of_range(int64_t min, int64_t max, int64_t step);

/* These two raise DG_ERROR_DECLARATION. Normalising sorts a set, and gives it its `min` and `max`.
 */
declaration declaration_parse(arena *owner, const char *source);
void declaration_normalize(arena *owner, declaration *decl);

declaration declaration_copy(arena *owner, const declaration *decl);
declarations declarations_copy(arena *owner, const declarations *list);

/* NULL if the dim is not declared. */
declaration *declarations_find(const declarations *list, const char *name);

/* Declaring a dim again in another way raises DG_ERROR_DECLARATION. */
void declarations_add(arena *owner, declarations *list, const declaration *added);

/* The declaration as --dim takes it, such as "n=1:512". In the scratch arena. */
const char *declaration_text(const declaration *decl);

/* The declarations as command-line arguments. In the scratch arena. */
string_vec declarations_to_arguments(const declarations *list);

/* The condition that `size` is in the declared range or set. */
sym declaration_condition(const declaration *decl, sym size);

/* The largest step that divides all differences between the declared sizes. */
int64_t declaration_step(const declaration *decl);

static inline bool declaration_has_bounds(const declaration *decl)
{
    return decl->kind == DECLARED_RANGE || decl->kind == DECLARED_SET;
}

#endif
