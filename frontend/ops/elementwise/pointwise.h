/* What the elementwise ops share: type promotion, broadcasting, and the gradient of min and max. */
#ifndef DIMGUARD_FRONTEND_OPS_ELEMENTWISE_POINTWISE_H
#define DIMGUARD_FRONTEND_OPS_ELEMENTWISE_POINTWISE_H

#include "frontend/ops/family.h"

typedef enum pointwise_kind {
    KEEPS_DTYPE,
    ROUNDS,      /* Keeps the dtype, and is the identity on integers. */
    GIVES_FLOAT, /* Integers and bool compute in float32. */
    COMPARES,    /* Gives bool. */
    IS_LOGICAL,  /* Computes in bool. */
} pointwise_kind;

typedef struct pointwise_traits {
    pointwise_kind kind;
    dtype_set accepts;
    ir_op primitive; /* Used unless `unary` or `binary` is set. */
    ir_node *(*unary)(ir_node *x);
    ir_node *(*binary)(ir_node *a, ir_node *b);
    /* A scalar second operand is not first rounded to a 16-bit float result dtype. */
    bool keeps_scalar_precision;
} pointwise_traits;

/* For these, each argument must be a tensor or be left out. */
void pointwise_require_broadcast(const op_call *call);
dg_shape pointwise_shape(const op_call *call);

/* The promoted dtype of the arguments from `first` on. */
dg_dtype pointwise_dtype(const op_call *call, int first);

/* For a primitive: requires that all arguments but numbers have equal sizes, and that those from
 * `first` on already have the promoted dtype. */
void pointwise_require_uniform(const op_call *call, int first);

/* An argument converted to compute_dtype(dtype), and broadcast to the sizes. */
ir_node *pointwise_operand(const op_call *call, int arg, dg_dtype dtype, const dg_shape *sizes);

/* The op_def functions of an op that has pointwise_traits. */
void pointwise_check(op_call *call);
void pointwise_check_primitive(op_call *call);
void pointwise_meta(const op_call *call, op_meta *results);
void pointwise_decompose(const op_call *call, ir_node **results);

dg_tensor *halved_where(dg_tensor *condition, dg_tensor *x);

typedef dg_tensor *comparison(const char *where, dg_tensor *a, dg_tensor *b);

/* The gradient of the min or max of arguments 0 and `other_arg`. It is zero where `loses` is true
 * of the differentiated argument and the other one, and half at a tie. */
dg_tensor *min_max_gradient(const op_backward *back, int other_arg, comparison *loses);

/* The last arguments are the traits. */
#define POINTWISE_OP(name_, check_, signature_, gradient_, samples_, ...)                          \
    {.name = (name_),                                                                              \
     .signature = (signature_),                                                                    \
     .traits = &(const pointwise_traits){__VA_ARGS__},                                             \
     .check = (check_),                                                                            \
     .meta = pointwise_meta,                                                                       \
     .layout = layout_like_operands,                                                               \
     .decompose = pointwise_decompose,                                                             \
     .gradient = (gradient_),                                                                      \
     .samples = (samples_)}

/* For a table of primitives in a file that defines SIGNATURE. */
#define DEFINE_PRIMITIVE(name, ...)                                                                \
    static const op_def name##_primitive =                                                         \
        POINTWISE_OP("prims::" #name, pointwise_check_primitive, SIGNATURE, __VA_ARGS__);
#define LIST_PRIMITIVE(name, ...) &name##_primitive,

#endif
