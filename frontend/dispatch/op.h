/* The definition of an op: one descriptor, which the dispatcher either traces or runs eagerly. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_OP_H
#define DIMGUARD_FRONTEND_DISPATCH_OP_H

#include <dimguard/ops.h>

#include "base/error.h"
#include "base/memory.h"
#include "frontend/trace/trace.h"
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
        dg_shape list;
        double real;
    };
    ir_node **values; /* For `decompose`: the elements of the tensor or tensors. */
} op_arg;

typedef struct op_call {
    const struct op_def *op;
    op_arg *args;
    int arg_count;
    int result_count;
    const void *geometry; /* What `check` worked out for the other functions. */
    ir_graph *graph;      /* For `decompose`. */

    /* A later write can observe whether the result is a view, so `layout` must branch on that. */
    bool branches_on_view;

    uint64_t writes;       /* Starts as the op's; `check` may change it. */
    rt_buffer *keep_alive; /* `check` or `run` may set it, and the tape keeps it for `gradient`. */
    bool is_nested; /* Called by another op or a gradient, whose operands were already checked. */
} op_call;

/* A size that `meta` returns when it depends on the data. */
#define OP_SIZE_FROM_DATA (-1)

typedef struct op_meta {
    dg_dtype dtype;
    dg_shape shape;
} op_meta;

/* Where a result is stored: in new storage, or as a view of an argument. */
typedef struct op_placement {
    bool is_view; /* It lies in the storage of the argument `base`. */
    tensor_layout layout;
    int base;
    bool is_base;     /* A view that is the argument itself, as `contiguous` may give. */
    bool may_be_view; /* A copy, but a view at other sizes. Never with `branches_on_view`. */
} op_placement;

/* The arguments of an op's `gradient`: a request for one argument's gradient. */
typedef struct op_backward {
    /* The forward call as `check` left it, but with no `geometry`. Read the sizes and dtypes of its
     * tensors freely, and take their elements only through op_saved. */
    const op_call *call;
    /* Each result's gradient: zeros if the result was not used, and NULL if it is not a float. */
    dg_tensor *const *grads;
    int arg;     /* The argument whose gradient is wanted. */
    int item;    /* The index in that argument, if it is a list. */
    void **memo; /* A cache, shared by one backward pass's requests for one call. Starts as NULL. */
} op_backward;

/* An argument (NULL if it was left out), an item of one, or a result. They raise
 * DG_ERROR_SAVED_CHANGED if it has changed in place since the call. */
dg_tensor *op_saved(const op_backward *back, int arg);
dg_tensor *op_saved_item(const op_backward *back, int arg, int item);
dg_tensor *op_saved_result(const op_backward *back, int result);

typedef struct op_def {
    const char *name;      /* "namespace::name" or "namespace::name.overload" */
    const char *signature; /* The rest of the schema, in PyTorch's syntax. */
    const void *traits;    /* Per-op data for the functions that a family of ops shares. */

    /* Checks the op's requirements, and canonicalises the arguments for the other functions: axes
     * count from the front, and no size is -1. It sets `result_count` unless that is 1. Only here
     * may an op branch, and in `layout` if `branches_on_view` is set. */
    void (*check)(op_call *call);

    /* The shape function: the results' dtypes and sizes. Eager mode never calls it, and a trace
     * compares it with what `decompose` built. */
    void (*meta)(const op_call *call, op_meta *results);

    /* A result's strides, and whether it is a view. NULL means contiguous, in new storage. */
    op_placement (*layout)(const op_call *call, int result, const dg_shape *sizes);

    void (*decompose)(const op_call *call, ir_node **results);

    /* One gradient, in ordinary ops, with the argument's sizes and any float dtype; NULL for zero.
     * It may raise or give poison. Differentiating an op that has none is an error. */
    dg_tensor *(*gradient)(const op_backward *back);

    /* For a composite op, in place of `meta`, `layout`, `decompose` and `gradient`: calls other
     * ops. */
    void (*compose)(const op_call *call, dg_tensor **results);

    /* In place of `meta`, `layout` and `decompose`: makes any number of results from real or fake
     * operands, and does its writes with tensor_write. Nothing is recorded meanwhile. */
    dg_tensors (*run)(op_call *call);

    uint64_t writes; /* A bit for each argument that `compose` or `run` changes in place. */
    bool has_out;    /* It is an out= form, which autograd refuses. */

    uint64_t reads_sizes_only; /* A bit for each argument whose elements are not read. */
    bool reads_strides; /* Whether it gives a view depends on the first argument's strides. */
    /* The cross-check compares its strides, as it does for all views and primitives. */
    bool promises_strides;
    bool crosses_devices;  /* Its tensors may be on different devices. */
    bool lists_allow_null; /* An item of a list of tensors may be NULL, as in `Tensor?[]`. */
    bool is_constant;      /* No gradient flows through it, so its results require none. */

    /* Calls for the tests, separated by ";". CONTRIBUTING.md gives their syntax. */
    const char *samples;
} op_def;

/* A family is the ops that one file defines. It ends with NULL, as does the list of families. */
typedef const op_def *const op_family[];
extern const op_def *const *const op_families[];

/* The op of that name, or NULL. */
const op_def *op_find(const char *name);

/* Passed as `where` by callers inside the library. The op is then attributed to current_where(),
 * and raises instead of returning poison. */
extern const char op_internal_caller[];

/* Runs or traces an op with any number of results. It raises on an error. */
dg_tensors op_dispatch(const op_def *op, op_arg *args, int count);

/* These run or trace an op that has one result, two, or a list. On an error they return poison,
 * unless `where` is op_internal_caller. */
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

/* The argument's tensors, of which it may have none. */
dg_tensors op_arg_tensors(const op_arg *arg);

/* Writable slots for those tensors. A list is first copied to the arena. */
dg_tensor **op_arg_mutable_tensors(arena *owner, op_arg *arg);

/* The tensors of the arguments that have a bit in `args`, in order, in the scratch arena. */
dg_tensors op_tensors(const op_call *call, uint64_t args);
#define OP_ALL_ARGS UINT64_MAX

/* The tensors whose elements the op reads. */
static inline dg_tensors op_operands(const op_call *call)
{
    return op_tensors(call, ~call->op->reads_sizes_only);
}

bool op_is_operand(const op_call *call, const dg_tensor *tensor);

/* The sizes of a tensor argument. */
static inline const dg_shape *op_sizes(const op_call *call, int arg)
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
