/* How a call finds its variant: the compiled guard function, and a route to each variant's program.
 * All of it is plain data that never changes, whether it was just compiled or read from a file. */
#ifndef DIMGUARD_RUNTIME_DISPATCH_H
#define DIMGUARD_RUNTIME_DISPATCH_H

#include "base/file.h"
#include "base/vec.h"
#include "runtime/form.h"
#include "runtime/program.h"

/* Where a call holds a 64-bit value that guards or programs read. */
typedef struct rt_source {
    int input;  /* A slot, or -1 for the extras. */
    int offset; /* In bytes, from the start of that rt_tensor or of the extras. */
} rt_source;

/* The index of the first route whose conditions all hold, or -1. */
typedef int32_t (*rt_guard_fn)(const rt_tensor *const *inputs, const int64_t *extras);

static inline int64_t rt_source_read(rt_source source, const rt_tensor *const *inputs,
                                     const int64_t *extras)
{
    const void *base = source.input < 0 ? (const void *)extras : inputs[source.input];
    return ((const int64_t *)base)[source.offset / (int)sizeof(int64_t)];
}

typedef enum rt_extra_kind {
    RT_EXTRA_SPECIALS,  /* How many numbers and parts of composites the call has. */
    RT_EXTRA_IS_NUMBER, /* Whether the slot's tensor is a number. */
    RT_EXTRA_ELEMENT,   /* The slot's integer element at the position `index`. */
    RT_EXTRA_OVERLAPS,  /* Whether the tensors overlap as route number `index` needs. */
    RT_EXTRA_AUTOGRAD,  /* The same for modes and histories; with -1, whether they are plain. */
} rt_extra_kind;

/* A value that guards need and no descriptor holds. */
typedef struct rt_extra {
    rt_extra_kind kind;
    int slot;
    int index;
} rt_extra;

typedef struct rt_dim {
    const char *name;
    dim_source source;
    bool is_strict;
} rt_dim;

/* One of the conditions that the guard function has compiled in, for explaining a miss. */
typedef struct rt_condition {
    const char *text;
    const char *where;
    const char *why;
    int dim_count;
    const int *dims; /* Those that it reads, ascending. */

    /* Arithmetic, whose parameters are the route's dims. The step `result` is 0 if it is false. */
    int step_count;
    const rt_step *steps;
    const int *operands;
    int result;
} rt_condition;

typedef VEC(rt_condition) rt_condition_vec;

/* What a variant does to one of its operands; see runtime/writes.h. */
typedef struct rt_write {
    int64_t count;    /* Of in-place changes. */
    int result;       /* If there are any, the first that has its new elements. */
    int part_count;   /* The views that were changed, or 0 if the whole was. */
    int group;        /* The first operand of those that it was traced to share memory with, */
    int64_t distance; /* and its bytes from the start of that memory. */
} rt_write;

typedef struct rt_route {
    int variant;
    int form_count;
    const input_form *forms;
    const int *slots;          /* Of each form. */
    VEC(rt_source) parameters; /* Of each of the program's symbols. */
    rt_program *program;
    int capture_count;
    const rt_tensor *const *captures; /* The program's inputs after the call's. Never saved. */
    int output_count;                 /* The program's first results. */
    int write_count;                  /* 0, or one for each operand. */
    const rt_write *writes;
    const struct call_effects *effects; /* The compiler's. Never saved. */

    VEC(rt_dim) dims;
    rt_condition_vec declared;
    rt_condition_vec guards;
} rt_route;

typedef struct rt_dispatcher {
    rt_guard_fn select;       /* NULL if it is for another architecture. */
    const char *architecture; /* It needs none of its extensions. */
    file_bytes object;        /* What it is loaded from. */
    VEC(leaf_key) slots;      /* Every tensor that some route takes. */
    VEC(rt_extra) extras;
    VEC(rt_route) routes;

    /* The extras of every call of whole, plain tensors, if those are the slots in order and no
     * extra depends on more. Otherwise NULL. Never saved. */
    int64_t *usual_extras;
} rt_dispatcher;

#endif
