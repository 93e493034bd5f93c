/* Small custom ops on float32, and short ways to define more. */
#ifndef DIMGUARD_TESTS_FRONTEND_CUSTOM_KIT_H
#define DIMGUARD_TESTS_FRONTEND_CUSTOM_KIT_H

#include "tests/jit/harness.h"

#define UNUSED __attribute__((unused))
#define KERNEL(name)                                                                               \
    dg_status name(UNUSED dg_op_context *context, UNUSED const dg_kernel_arg *args,                \
                   UNUSED int count, UNUSED void *user)
#define FAKE_RULE(name)                                                                            \
    dg_status name(UNUSED dg_op_context *context, UNUSED const dg_value *args, UNUSED int count,   \
                   UNUSED void *user)

#define OP(...) (&(dg_op_options){.size = sizeof(dg_op_options), __VA_ARGS__})
#define MUTATES(...)                                                                               \
    .mutates_args = WORDS(__VA_ARGS__), .mutates_count = COUNT_OF(WORDS(__VA_ARGS__))
#define DEVICES(...)                                                                               \
    .device_types = WORDS(__VA_ARGS__), .device_type_count = COUNT_OF(WORDS(__VA_ARGS__))

#define SCALE_SCHEMA "(Tensor x, float by=2) -> Tensor"
#define ACCUMULATE_SCHEMA "(Tensor(a!) total, Tensor x) -> Tensor(a!)"

/* Defines an op under a new name. The rule may be NULL. */
dg_op *op_with(dg_fake_fn rule, const dg_op_options *options);

/* Kernels count their calls in `user`, an int, unless that is NULL. */
KERNEL(scale_kernel);
KERNEL(accumulate_kernel);
KERNEL(positive_kernel); /* The elements above 0. */

FAKE_RULE(like_first);
FAKE_RULE(no_results);
FAKE_RULE(up_to_all); /* A vector of at most as many elements as the first argument has. */

/* The first result of the op on one tensor. */
#define apply(op, x) (dg_op_call(op, dg_box_tensor(x)).items[0])

/* A function whose model is that. */
subject compile_applying(dg_op *op, const dg_options *options);

#define floats(...) floats_of((float[]){__VA_ARGS__}, COUNT_OF(((float[]){__VA_ARGS__})))
dg_tensor *floats_of(const float *elements, int64_t count);

#define assert_floats(tensor, ...)                                                                 \
    do {                                                                                           \
        dg_tensor *checked_ = (tensor);                                                            \
        assert_ok(dg_tensor_status(checked_));                                                     \
        assert_true(tensors_agree(checked_, floats(__VA_ARGS__)));                                 \
    } while (0)

/* That the status is of the kind, and the latest error's message has that part. */
#define assert_fails(status, kind, part)                                                           \
    do {                                                                                           \
        assert_status(status, kind);                                                               \
        assert_contains(dg_last_error()->message, part);                                           \
    } while (0)
#define assert_poison(tensor, kind, part) assert_fails(dg_tensor_status(tensor), kind, part)

#endif
