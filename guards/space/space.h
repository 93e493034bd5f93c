/* A space: the dims of a compile, and the combinations of sizes that they may take.
 *
 * The space's environment holds no facts, so its conditions are never simplified under the
 * declarations, and mean the same at every size. */
#ifndef DIMGUARD_GUARDS_SPACE_SPACE_H
#define DIMGUARD_GUARDS_SPACE_SPACE_H

#include "guards/space/declarations.h"
#include "guards/space/guard.h"
#include "symbolic/solve.h"

typedef enum dim_mode {
    DIM_STRICT,  /* Its bounds must imply every guard and requirement. */
    DIM_RELAXED, /* May be guarded, but must not become a constant. */
    DIM_AUTO,    /* Made dynamic by the auto policy. Becoming a constant is only reported. */
    DIM_FREE,    /* May be guarded, and may become a constant. */
    DIM_STATIC,  /* Compiled for its example size alone. */
    DIM_ELEMENT, /* An element of an integer input, which holds a size or an axis. */
} dim_mode;

typedef struct dim {
    const char *name;
    dim_mode mode;
    int64_t example;   /* The size to trace at. */
    const char *where; /* The input that it first appears in. */
    sym symbol;
} dim;

typedef struct space {
    arena *arena;
    sym_env *env;
    VEC(dim) dims; /* By symbol id, declared dims first. This orders counterexamples. */
    declarations declarations;
    guard_vec declared;          /* The declarations, as conditions. */
    guard_vec static_equalities; /* An equality for each static dim. */
} space;

#define SIZE_RANGE ((sym_range){0, INT64_MAX})
#define ANY_INTEGER ((sym_range){INT64_MIN, INT64_MAX})

space *space_new(arena *owner, const declarations *declared);

/* The pointers that these two return are valid until the next dim is added. */
dim *space_add_dim(space *dims, dim added, sym_range range);
dim *space_find_dim(const space *dims, const char *name);

/* Turns the declarations into conditions, after all dims are added. An unknown name raises
 * DG_ERROR_DECLARATION, or with `skips_unknown` drops the declaration that mentions it. */
void space_declare(space *dims, bool skips_unknown);

/* As space_declare, but an unknown name becomes a free dim, and no dim is static. */
void space_declare_adding_dims(space *dims);

/* A space for the declarations alone, where every name that they use is a dim. */
space *space_of_declarations(arena *owner, const declarations *declared);

/* Raises DG_ERROR_DECLARATION if the declarations are proven to allow no size. */
void space_expect_satisfiable(const space *dims);

/* The conjunction of `declared` and `static_equalities`. */
sym space_domain(const space *dims);

/* The dims' examples by symbol id, in the scratch arena. */
int64_t *space_example(const space *dims);

/* Gives the first `count` dims these examples. */
void space_set_example(space *dims, const int64_t *sizes, int count);

/* As sym_solve_first, in the order of the dims. Dims that are neither strict nor in the condition
 * keep their examples. `*point` is in the scratch arena. */
sym_answer space_first(const space *dims, sym condition, int64_t **point);

/* How many of the condition's dims have the mode. */
int space_count_dims(const space *dims, sym condition, dim_mode mode);

/* Whether the condition has a strict dim, and all its other dims are strict or static. */
bool space_is_strict(const space *dims, sym condition);

bool space_has_strict_dims(const space *dims);

/* Translates an expression from another environment, matching symbols to dims by name. Unmatched
 * symbols become free dims. */
sym space_import(space *dims, sym foreign);
void space_import_all(space *dims, sym *foreign, int count);

/* Sets the error's counterexample: the strict dims, and those of the condition. */
void space_describe_point(const space *dims, sym condition, const int64_t *point, dg_error *error);

#endif
