/* Short ways to call a compiled function whose effects are under test. */
#ifndef DIMGUARD_TESTS_JIT_CALLS_H
#define DIMGUARD_TESTS_JIT_CALLS_H

#include "tests/jit/harness.h"

static inline dg_tensor *run(subject f, dg_tensor *const *inputs)
{
    dg_tensor *y = NULL;
    (void)dg_call(f.function, inputs, &y);
    return y;
}

#define RUN(f, ...) run(f, INPUTS(__VA_ARGS__))
#define assert_runs(f, ...) assert_ok(dg_tensor_status(RUN(f, __VA_ARGS__)))
#define assert_fails(kind, f, ...) assert_status(dg_tensor_status(RUN(f, __VA_ARGS__)), kind)

static inline dg_tensor *total(dg_tensor *x)
{
    return dg_sum(x, DG_ALL_AXES, false);
}

static inline dg_tensor *leaf(dg_tensor *x)
{
    return dg_set_requires_grad(x, true);
}

/* Of two inputs and two outputs. */
static inline subject compile_pair(dg_model_fn body)
{
    dg_model *model = NULL;
    assert_ok(dg_model_new(body, 2, 2, NULL, &model));
    subject f = compile_model(model, NULL);
    dg_model_free(model);
    return f;
}

#endif
