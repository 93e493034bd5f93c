/* The samples in the ops' descriptors, as calls. CONTRIBUTING.md gives their syntax. */
#ifndef DIMGUARD_TESTS_FRONTEND_OPS_SAMPLE_H
#define DIMGUARD_TESTS_FRONTEND_OPS_SAMPLE_H

#include "frontend/dispatch/op.h"

typedef VEC(dg_tensor *) sample_tensors;

typedef struct sample {
    const op_def *op;
    const char *text;
} sample;

typedef VEC(sample) sample_vec;

/* Of every op, in the scratch arena. */
sample_vec all_samples(void);

typedef struct sample_call {
    const op_def *op;
    VEC(op_arg) args;
    sample_tensors tensors; /* Those among the arguments that are not numbers. */
    const char *spelled;    /* The arguments with their elements, as Python reads them. */
} sample_call;

/* The same elements every time. `resize` maps each size of a tensor, and may be NULL. */
sample_call sample_parse(const sample *given, int64_t (*resize)(int64_t size));

/* Calls the op with these in place of the call's tensors. */
dg_tensors sample_apply(const sample_call *call, dg_tensor *const *tensors);

/* Such as "aten::add.Tensor float32[2] 1.5". */
const char *sample_label(const sample *given);

/* By label, the rest of each line of a file that record_samples.py wrote. */
map recorded_lines(const char *name);

/* NULL unless the op gives floats and is meant to have no gradient. */
const char *why_no_gradient(const op_def *op);

/* Leaves that share the tensors' elements, and require grad if they are floats. */
dg_tensor **sample_leaves(const sample_call *call, dg_tensor *const *tensors);

/* A float64 sum of the float results' elements under fixed weights, or NULL if none is a float. */
dg_tensor *weighted_sum(dg_tensors results);

/* Such as "float32[2]=1.5,nan", in the scratch arena. */
const char *spell_tensor(const dg_tensor *tensor);

/* Fails unless both spell the same dtype and sizes, and elements that are as close as it allows. A
 * wanted element may be "any". */
void assert_spelled_alike(const char *got, const char *wanted, const char *context);

/* The same for gradients. Their terms are about 1 and cancel, which leaves an error of that scale.
 */
void assert_gradients_alike(const dg_tensor *got, const dg_tensor *wanted, const char *context);

#define assert_gives(tensor, spelled) assert_spelled_alike(spell_tensor(tensor), spelled, #tensor)

/* 0, 1, 2, ... as float32 in these sizes. */
dg_tensor *counting(dg_shape sizes);
#define COUNTING(...) counting(DG_SHAPE(__VA_ARGS__))

/* Fails the test if no dtype has the name. */
dg_dtype dtype_named(const char *name);

#endif
