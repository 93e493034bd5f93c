/* Compiling small C models and comparing them with eager. All belongs to the scratch arena. */
#ifndef DIMGUARD_TESTS_JIT_HARNESS_H
#define DIMGUARD_TESTS_JIT_HARNESS_H

#include <dimguard/dimguard.h>

#include "tests/support/testing.h"

#define OPTIONS(...) (&(dg_options){.size = sizeof(dg_options), __VA_ARGS__})
#define MARK(...) (&(dg_mark_options){.size = sizeof(dg_mark_options), __VA_ARGS__})
#define WORDS(...) ((const char *const[]){__VA_ARGS__})
#define DIMS(...) .dims = WORDS(__VA_ARGS__), .dim_count = COUNT_OF(WORDS(__VA_ARGS__))
#define ASSUME(...)                                                                                \
    .assumptions = WORDS(__VA_ARGS__), .assumption_count = COUNT_OF(WORDS(__VA_ARGS__))
#define INPUTS(...) ((dg_tensor *const[]){__VA_ARGS__})

/* A float32 tensor whose elements differ, and are of both signs. */
#define sample(...) sample_of((int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))
dg_tensor *sample_of(const int64_t *sizes, int rank);

/* Marks axis 0 strictly, and returns the tensor. */
dg_tensor *bounded(dg_tensor *tensor, int64_t min, int64_t max);

/* A model of one output, and its function. */
typedef struct subject {
    dg_model *model;
    dg_function *function;
} subject;

dg_model *model_of(dg_model_fn body, int input_count, void *user);
subject compile_model(dg_model *model, const dg_options *options);
subject compile_unary(dg_tensor *(*body)(dg_tensor *), const dg_options *options);

bool tensors_agree(const dg_tensor *got, const dg_tensor *wanted);

/* Calls the function. If that succeeds, asserts that eager gives the same. */
dg_status call_checked(subject compiled, dg_tensor *const *inputs);
#define call(compiled, ...) call_checked(compiled, INPUTS(__VA_ARGS__))

/* Zeroed, as outputs may start. */
dg_buffer *new_buffers(int count);
dg_tensor *tensor_over(const dg_buffer *buffer);

int compiles(subject compiled);

/* Of the latest error, as "n=3 m=1" and "--dim n=4:9". */
const char *counterexample(void);
const char *fix(void);

/* The expressions, joined by "; ". */
const char *expressions(const dg_guard_list *list);

#endif
