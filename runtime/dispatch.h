/* How a call finds its variant: the compiled guard function, and one route for each variant, which
 * maps the call's tensors to that variant's program. All of it is immutable plain data, whether
 * just compiled or read from a file. */
#ifndef DIMGUARD_RUNTIME_DISPATCH_H
#define DIMGUARD_RUNTIME_DISPATCH_H

#include "base/file.h"
#include "base/vec.h"
#include "runtime/input_spec.h"
#include "runtime/program.h"

/* Where a call holds a 64-bit value that guards or programs read. */
typedef struct rt_source {
    int input;  /* A slot, or -1 for the extras. */
    int offset; /* In bytes, from the start of that rt_tensor or of the extras. */
} rt_source;

/* Returns the index of the first route whose conditions all hold, or -1. */
typedef int32_t (*rt_guard_fn)(const rt_tensor *const *inputs, const int64_t *extras);

static inline int64_t rt_source_read(rt_source source, const rt_tensor *const *inputs,
                                     const int64_t *extras)
{
    const void *base = source.input < 0 ? (const void *)extras : inputs[source.input];
    return ((const int64_t *)base)[source.offset / (int)sizeof(int64_t)];
}

typedef enum rt_extra_kind {
    RT_EXTRA_NUMBER_AND_PART_COUNT, /* How many numbers and parts of composites the call has. */
    RT_EXTRA_IS_NUMBER,             /* Whether the slot holds a number, not a tensor. */
    RT_EXTRA_ELEMENT,               /* The slot's integer element at row-major `index`. */
    RT_EXTRA_OVERLAPS,              /* Whether the tensors overlap as route number `index` needs. */
    /* Whether the autograd modes and histories are as route number `index` needs. With an `index`
     * of -1, whether autograd has nothing to record or refuse. */
    RT_EXTRA_AUTOGRAD,
} rt_extra_kind;

/* A value that guards need and that no rt_tensor holds. */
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

/* A copy of one condition of the guard function, which is interpreted to explain a miss. */
typedef struct rt_condition {
    const char *text;
    const char *where;
    const char *why;
    int dim_count;
    const int *dims; /* The dims that it reads, ascending. */

    /* Arithmetic steps whose parameters are the route's dims. Step `result` yields 0 for false. */
    int step_count;
    const rt_step *steps;
    const int *operands;
    int result;
} rt_condition;

typedef VEC(rt_condition) rt_condition_vec;

/* How a variant changes one of its operands in place; see runtime/writes.h. */
typedef struct rt_write {
    int64_t count;    /* The number of in-place changes. */
    int result;       /* If there are any, the first result with the new elements. */
    int part_count;   /* The number of views that were changed, or 0 if the whole tensor was. */
    int group;        /* Its alias group: the first operand that shared its memory when traced. */
    int64_t distance; /* Its byte offset from the start of that memory. */
} rt_write;

typedef struct rt_route {
    int variant;
    int spec_count;
    const input_spec *specs;
    const int *slots;          /* By spec. */
    VEC(rt_source) parameters; /* The source of each of the program's symbols. */
    rt_program *program;
    int captured_count;
    const rt_tensor *const
        *captured_storages; /* The program's inputs after the call's. Never saved. */
    int output_count;       /* Outputs are the program's first results. */
    int write_count;        /* 0, or the number of specs and captured storages. */
    const rt_write *writes;
    const struct call_effects *effects; /* Used only by the compiler. Never saved. */

    VEC(rt_dim) dims;
    rt_condition_vec declared;
    rt_condition_vec guards;
} rt_route;

typedef struct rt_variant_selector {
    rt_guard_fn select;       /* NULL if it is for another architecture. */
    const char *architecture; /* The guard function needs no CPU extensions. */
    file_bytes object;        /* The object file that `select` is loaded from. */
    VEC(leaf_key) slots;      /* One slot for each tensor that some route takes. */
    VEC(rt_extra) extras;
    VEC(rt_route) routes;

    /* Precomputed extras for any call that passes only plain tensors, one for each slot in order.
     * NULL if some extra depends on more than that. Never saved. */
    int64_t *fast_path_extras;
} rt_variant_selector;

#endif
