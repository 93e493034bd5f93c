/* Random programs that mix custom ops with views, mutation and fused code, against eager mode. */
#include "tests/frontend/custom/kit.h"

#define PROGRAMS 15
#define STEPS 12

typedef struct program {
    uint64_t seed;
    dg_op *scale;
    dg_op *positive;
    dg_op *accumulate;
} program;

/* Every value has the sizes of the input, which is a square of any side. */
static dg_tensor *step(const program *self, rng *random, dg_tensor *a, dg_tensor *b)
{
    switch (rng_between(random, 0, 7)) {
    case 0:
        return dg_transpose(a, 0, 1);
    case 1:
        return dg_sin(dg_add(a, b));
    case 2:
        return dg_softmax(dg_matmul(a, b), 1);
    case 3:
        return apply(self->scale, a);
    case 4: {
        dg_tensor *kept = apply(self->positive, dg_add(a, dg_float(0.123)));
        return dg_mul(b, dg_cos(dg_sum(dg_tanh(apply(self->scale, kept)), DG_ALL_AXES, false)));
    }
    case 5:
        return dg_op_call(self->accumulate, dg_box_tensor(a), dg_box_tensor(b)).items[0];
    case 6:
        dg_op_call(self->accumulate, dg_box_tensor(dg_select(a, 1, 0)),
                   dg_box_tensor(dg_select(b, 0, -1)));
        return a;
    default:
        return dg_tanh_(a);
    }
}

static void random_model(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    const program *self = user;
    rng random = {self->seed};
    dg_tensor *values[STEPS + 1] = {dg_neg(inputs[0])};
    for (int i = 0; i < STEPS; i++) {
        dg_tensor *a = values[rng_between(&random, 0, i)];
        values[i + 1] = step(self, &random, a, values[rng_between(&random, 0, i)]);
    }
    dg_tensor *early = values[rng_between(&random, 0, STEPS)];
    outputs[0] = dg_cat(DG_TENSORS(early, values[STEPS - 1], values[STEPS]), 0);
}

TEST(compiled_code_agrees_with_eager)
{
    program self = {
        .scale =
            op_with(like_first, OP(scale_kernel, .schema = SCALE_SCHEMA, .tags = DG_TAG_POINTWISE)),
        .positive = op_with(up_to_all, OP(positive_kernel)),
        .accumulate = op_with(no_results,
                              OP(accumulate_kernel, .schema = ACCUMULATE_SCHEMA, MUTATES("total"))),
    };
    for (self.seed = 1; self.seed <= PROGRAMS; self.seed++) {
        dg_model *model = model_of(random_model, 1, &self);
        assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "n,n"));
        subject compiled = compile_model(model, OPTIONS(DIMS("n=1:20")));
        for (int64_t side = 1; side <= 20; side += 2 * side)
            assert_ok(call(compiled, sample(side, side)));
        assert_int_equal(compiles(compiled), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiled_code_agrees_with_eager),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
