/* Defining custom ops and their kernels. An artifact's custom ops need only this header to run;
 * dimguard/rules.h has what tracing needs. */
#ifndef DIMGUARD_CUSTOM_H
#define DIMGUARD_CUSTOM_H

#include <dimguard/error.h>

/* A built-in or custom op. It lives as long as the process, and threads share it freely. */
typedef struct dg_op dg_op;

/* One call of a kernel or a rule. It is valid until the kernel or rule returns. */
typedef struct dg_op_context dg_op_context;

typedef enum dg_value_kind {
    DG_VALUE_NONE = 0,
    DG_VALUE_TENSOR = 1,
    DG_VALUE_INT = 2, /* Also a `ScalarType`, as a dg_dtype. */
    DG_VALUE_FLOAT = 3,
    DG_VALUE_BOOL = 4,
    DG_VALUE_STRING = 5, /* Also a `Device`. */
    DG_VALUE_LIST = 6,
} dg_value_kind;

/* An argument as a kernel gets it. */
typedef struct dg_kernel_arg {
    dg_value_kind kind;

    /* A tensor: contiguous, aligned to its dtype, and on the kernel's device. The kernel may write
     * to it only if it is one of the op's `mutates_args`. */
    dg_dtype dtype;
    int rank;
    const int64_t *sizes;
    void *data;

    int64_t count; /* A tensor's elements, or a list's items. */
    const struct dg_kernel_arg *items;

    int64_t integer; /* An int or a bool. */
    double real;     /* A float, an int or a bool. */
    const char *string;
} dg_kernel_arg;

/* Gets every argument of the schema, in order, and gives each result through dg_op_result. It may
 * be called on many threads at once.
 *
 * A "cuda" kernel is a host function. The GPU's primary context is current and earlier work has
 * finished. What it queues on the per-thread default stream is waited for. */
typedef dg_status (*dg_kernel_fn)(dg_op_context *call, const dg_kernel_arg *args, int count,
                                  void *user);

/* Allocates the kernel's next result, contiguous and not zeroed, and gives its data. NULL means
 * that the call has failed, whatever the kernel goes on to return. */
DG_API void *dg_op_result(dg_op_context *call, dg_dtype dtype, int rank, const int64_t *sizes);

/* Fails the call with an error of that kind, and returns the kind. */
DG_API dg_status dg_op_fail(dg_op_context *call, dg_status kind, const char *message);

/* N for a kernel that runs on cuda:N, and otherwise -1. */
DG_API int dg_op_gpu(const dg_op_context *call);

typedef enum dg_op_tag {
    /* Each element of a result depends only on that element of the tensors, which broadcast. The
     * compiler may then run the kernel before a broadcast or a transpose and not after it. */
    DG_TAG_POINTWISE = 1,
    /* Equal arguments may give different results. Calls are never merged, moved or dropped. */
    DG_TAG_NONDETERMINISTIC = 2,
} dg_op_tag;

/* Zero is the default of every field but `size`. dg_op_define copies what the fields point to. */
typedef struct dg_op_options {
    size_t size; /* sizeof(dg_op_options) */

    dg_kernel_fn kernel; /* NULL leaves the kernels to dg_op_register_kernel. */
    void *user;
    const char *const *device_types; /* For `kernel`: "cpu" (the default) and/or "cuda". */
    int device_type_count;

    /* In PyTorch's syntax, with or without the name: "(Tensor x, float by=2) -> Tensor". Without
     * one, the op takes any number of tensors, named x0, x1, ..., and returns any number. */
    const char *schema;

    /* The arguments that the kernel changes: exactly those that the schema marks with `!`. */
    const char *const *mutates_args;
    int mutates_count;

    unsigned tags; /* Any of dg_op_tag, joined by `|`. */
} dg_op_options;

/* Defines a custom op, for as long as the process lives. The name is "namespace::name" or
 * "namespace::name.overload". `out` may be NULL. */
DG_API dg_status dg_op_define(const char *name, const dg_op_options *options, dg_op **out);

/* Gives the op its kernel for another device type. */
DG_API dg_status dg_op_register_kernel(dg_op *op, const char *device_type, dg_kernel_fn kernel,
                                       void *user);

/* Loads a shared library, which is never unloaded, and calls its `DG_API dg_status
 * dg_register_ops(void)`. */
DG_API dg_status dg_op_load_library(const char *path);

/* Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_op_info {
    const char *qualified_name; /* "aten::add.Tensor" */
    const char *name_space;     /* "aten" */
    const char *name;           /* "add" */
    const char *overload;       /* "Tensor"; empty if there is none. */
    const char *schema;         /* The full schema with the name, in canonical form. */
    unsigned tags;
    bool is_custom;
} dg_op_info;

/* Its names, schema and tags, borrowed from the op. NULL for NULL. */
DG_API const dg_op_info *dg_op_get_info(const dg_op *op);

#endif
