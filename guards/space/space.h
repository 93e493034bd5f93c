/* The dims of a compile, and the sizes that they may take together.
 *
 * Its environment holds no facts, so its conditions mean the same at every size, declared or not.
 */
#ifndef DIMGUARD_GUARDS_SPACE_SPACE_H
#define DIMGUARD_GUARDS_SPACE_SPACE_H

#include "guards/space/declarations.h"
#include "guards/space/guard.h"
#include "symbolic/solve.h"

typedef enum dim_mode {
    DIM_STRICT,  /* Its bounds must imply every guard and requirement. */
    DIM_RELAXED, /* May be guarded, but must not become a constant. */
    DIM_AUTO,    /* The same, except that becoming a constant is only reported. */
    DIM_FREE,
    DIM_STATIC,
    DIM_ELEMENT, /* An element of an integer input, which holds a size or an axis. */
} dim_mode;

typedef struct dim {
    const char *name;
    dim_mode mode;
    int64_t example;
    const char *where; /* The input that it first appears in. */
    sym symbol;
} dim;

typedef struct space {
    arena *arena;
    sym_env *env;
    VEC(dim) dims; /* By symbol id, declared ones first: the order of counterexamples. */
    declarations declarations;
    guard_vec declared; /* What the declarations say. */
    guard_vec pinned;   /* The sizes of the static dims. */
} space;

#define SIZE_RANGE ((sym_range){0, INT64_MAX})
#define ANY_INTEGER ((sym_range){INT64_MIN, INT64_MAX})

space *space_new(arena *owner, const declarations *declared);

/* The pointers that these two give are valid until the next dim is added. */
dim *space_add_dim(space *subject, dim added, sym_range range);
dim *space_find_dim(const space *subject, const char *name);

/* Once the dims are added, turns the declarations into conditions. A name that is no dim raises
 * DG_ERROR_DECLARATION, unless `skips_unknown`: then what mentions it is left out. */
void space_declare(space *subject, bool skips_unknown);

/* The same, where a name that is no dim becomes a free one, and nothing is pinned. */
void space_declare_adding_dims(space *subject);

/* A space for the declarations alone, where every name that they use is a dim. */
space *space_of_declarations(arena *owner, const declarations *declared);

/* Raises DG_ERROR_DECLARATION if the declarations are proven to allow no size. */
void space_expect_satisfiable(const space *subject);

/* What is declared or pinned. */
sym space_domain(const space *subject);

/* The dims' examples by symbol id, in the scratch arena. */
int64_t *space_example(const space *subject);

/* Gives the first `count` dims these examples. */
void space_set_example(space *subject, const int64_t *sizes, int count);

/* As sym_solve_first, in the order of the dims. Others than the strict ones and the condition's own
 * keep their examples. `*point` is in the scratch arena. */
sym_answer space_first(const space *subject, sym condition, int64_t **point);

/* How many of the condition's dims have the mode. */
int space_count_dims(const space *subject, sym condition, dim_mode mode);

/* Whether it has a strict dim, and no other dim that can vary. */
bool space_is_strict(const space *subject, sym condition);

bool space_has_strict_dims(const space *subject);

/* An expression of another environment, whose symbols are this space's dims by name. Those that the
 * space lacks become free dims. */
sym space_import(space *subject, sym foreign);

/* Sets the error's counterexample: the strict dims, and those of the condition. */
void space_describe_point(const space *subject, sym condition, const int64_t *point,
                          dg_error *error);

#endif
