/* What the elementwise ops share: type promotion, broadcasting, and the gradient of min and max. */
#ifndef DIMGUARD_FRONTEND_OPS_ELEMENTWISE_POINTWISE_H
#define DIMGUARD_FRONTEND_OPS_ELEMENTWISE_POINTWISE_H

#include "frontend/ops/family.h"

typedef enum pointwise_kind {
    KEEPS_DTYPE,
    ROUNDS,      /* The same, and integers stay as they are. */
    GIVES_FLOAT, /* Integers and bool compute in float32. */
    COMPARES,    /* Gives bool. */
    IS_LOGICAL,  /* Computes in bool. */
} pointwise_kind;

typedef struct pointwise_traits {
    pointwise_kind kind;
    dtype_set accepts;
    ir_op primitive; /* Used unless one of the formulas is set. */
    ir_node *(*unary)(ir_node *x);
    ir_node *(*binary)(ir_node *a, ir_node *b);
    bool is_scaling; /* A second operand that is a scalar is not rounded to a half first. */
} pointwise_traits;

/* Every argument is a tensor, or left out. */
void pointwise_require_broadcast(const op_call *call);
shape pointwise_shape(const op_call *call);

/* The promoted dtype of the arguments from `first` on. */
dg_dtype pointwise_dtype(const op_call *call, int first);

/* For a primitive: requires equal sizes of all arguments but numbers, and the promoted dtype of
 * those from `first` on. */
void pointwise_require_uniform(const op_call *call, int first);

/* An argument in the dtype that `dtype` computes in, broadcast to the sizes. */
ir_node *pointwise_operand(const op_call *call, int arg, dg_dtype dtype, const shape *sizes);

/* The op_def functions of an op that has pointwise_traits. */
void pointwise_check(op_call *call);
void pointwise_check_primitive(op_call *call);
void pointwise_meta(const op_call *call, op_meta *results);
void pointwise_decompose(const op_call *call, ir_node **results);

dg_tensor *halved_where(dg_tensor *condition, dg_tensor *x);

typedef dg_tensor *comparison(const char *where, dg_tensor *a, dg_tensor *b);

/* For the min or max of the first argument and `rival`: zero where the argument `loses`, and half
 * at a tie. */
dg_tensor *min_max_gradient(const op_backward *back, int rival, comparison *loses);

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
