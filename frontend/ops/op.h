/* What an op is: one descriptor, which the dispatch either traces or runs eagerly. */
#ifndef DIMGUARD_FRONTEND_OPS_OP_H
#define DIMGUARD_FRONTEND_OPS_OP_H

#include <dimguard/ops.h>

#include "base/error.h"
#include "base/memory.h"
#include "frontend/tensor/tensor.h"
#include "ir/build.h"

typedef enum op_arg_kind {
    ARG_TENSOR,
    ARG_OPTIONAL, /* A tensor or NULL. */
    ARG_TENSORS,
    ARG_INT, /* Also a bool, an axis or a dtype. */
    ARG_INTS,
    ARG_REAL,
} op_arg_kind;

/* One argument of a call, in the schema's order. */
typedef struct op_arg {
    op_arg_kind kind;
    union {
        dg_tensor *tensor;
        dg_tensors tensors;
        sym integer;
        shape list;
        double real;
    };
    ir_node **values; /* For `decompose`: the elements of the tensor or tensors. */
} op_arg;

typedef struct op_call {
    const struct op_def *op;
    op_arg *args;
    int arg_count;
    int result_count;
    const void *plan; /* What `check` worked out for the other functions. */
    ir_graph *graph;  /* For `decompose`. */
} op_call;

/* As a size that `meta` gives: only the data can tell. */
#define OP_SIZE_FROM_DATA (-1)

typedef struct op_meta {
    dg_dtype dtype;
    shape shape;
} op_meta;

typedef struct op_placement {
    bool is_view; /* It lies in the storage of the first argument. */
    tensor_layout layout;
} op_placement;

typedef struct op_def {
    const char *name;      /* "namespace::name" or "namespace::name.overload" */
    const char *signature; /* The rest of the schema, in PyTorch's syntax. */
    const void *traits;    /* What the functions that a family shares need to know of this op. */

    /* Requires what the op needs, and puts the arguments in the one form that the other functions
     * read: axes count from the front, and no size is -1. It sets `result_count` unless that is 1.
     * Only here may an op branch. */
    void (*check)(op_call *call);

    /* The results' dtypes and sizes. Eager mode never calls it, and a trace compares it with what
     * `decompose` built. */
    void (*meta)(const op_call *call, op_meta *results);

    /* Where a result of these sizes lies. NULL means contiguous, in new storage. */
    op_placement (*layout)(const op_call *call, int result, const shape *sizes);

    void (*decompose)(const op_call *call, ir_node **results);

    /* Calls for the tests, separated by ";". docs/ops.md gives their syntax. */
    const char *samples;
} op_def;

/* A family lists its ops, and ends with NULL like the list of families. */
typedef const op_def *const op_family[];
extern const op_def *const *const op_families[];

/* The op of that name, or NULL. */
const op_def *op_find(const char *name);

/* As the `where` of any op: the caller is inside the library. The op is then blamed on
 * current_where(), and raises where it would give poison. */
extern const char op_inside[];

/* These run or trace an op that has one result, two, or a list. They rewrite the arguments. */
dg_tensor *op_apply(const char *where, const op_def *op, op_arg *args, int count);
dg_selection op_apply_selection(const char *where, const op_def *op, op_arg *args, int count);
dg_tensors op_apply_list(const char *where, const op_def *op, op_arg *args, int count);

/* The last two parameters of the functions above. */
#define OP_ARGS(...) (op_arg[]){__VA_ARGS__}, COUNT_OF(((op_arg[]){__VA_ARGS__}))

op_arg arg_tensor(dg_tensor *tensor);
op_arg arg_optional(dg_tensor *tensor);
op_arg arg_tensors(dg_tensors tensors);
op_arg arg_size(sym size);
op_arg arg_int(int64_t value);
op_arg arg_ints(const dg_shape *list);
op_arg arg_real(double value);

/* The sizes of a tensor argument. */
static inline const shape *op_sizes(const op_call *call, int arg)
{
    return &call->args[arg].tensor->shape;
}

static inline dg_dtype op_dtype(const op_call *call, int arg)
{
    return call->args[arg].tensor->dtype;
}

/* The elements of a tensor argument, or NULL if it was left out. */
static inline ir_node *op_value(const op_call *call, int arg)
{
    return call->args[arg].tensor ? call->args[arg].values[0] : NULL;
}

/* An argument that the schema gives as `int`, `bool` or `ScalarType`, which is never symbolic. */
static inline int op_int(const op_call *call, int arg)
{
    return (int)call->args[arg].integer.value;
}

/* Such as "add" for "aten::add.Tensor", in the scratch arena. */
const char *op_short_name(const op_def *op);

#endif
