/* The error bounds that docs/codegen.md states, against the C library in a wider type.
 * DIMGUARD_MATH_STRIDE=1 tries every float32. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/codegen/layers.h"

#define BATCH 65536
#define USUAL_STRIDE 8191

typedef struct bound {
    ir_op op;
    double ulps;
    double (*reference)(double);
} bound;

static const bound float32_bounds[] = {
    {IR_EXP, 1.5, exp}, {IR_LOG, 1.5, log}, {IR_SIN, 2.5, sin},
    {IR_COS, 2.5, cos}, {IR_TANH, 7, tanh}, {IR_ERF, 7, erf},
};

static const float special[] = {0.0F,   -0.0F,    1,        -1,       2,        -2,
                                3,      -3,       0.5F,     -0.5F,    FLT_MIN,  -FLT_MIN,
                                1e-42F, -1e-42F,  FLT_MAX,  -FLT_MAX, INFINITY, -INFINITY,
                                NAN,    16777215, -16777215};

/* A special result must be exact, down to the sign of a zero. */
static double error_in_ulps(dg_dtype dtype, double got, long double wanted)
{
    double rounded = dtype == DG_FLOAT32 ? (float)wanted : (double)wanted;
    if (isnan(rounded) || isnan(got))
        return isnan(rounded) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded))
        return INFINITY;
    if (isinf(rounded) || wanted == 0)
        return got == rounded ? 0 : INFINITY;
    int least = dtype == DG_FLOAT32 ? FLT_MIN_EXP : DBL_MIN_EXP;
    int digits = dtype == DG_FLOAT32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    int exponent = ilogbl(wanted) + 1;
    return (double)(fabsl(got - wanted) /
                    ldexpl(1, (exponent < least ? least : exponent) - digits));
}

static graph_test *compile_op(const char *target, ir_op op, dg_dtype dtype)
{
    graph_test *test = graph_test_new(graph_test_context(target));
    ir_node *x = ir_input(test->graph, dtype, SIZES(sym_const(BATCH)));
    graph_test_output(test, op == IR_POW ? ir_binary(op, x, ir_input(test->graph, dtype, &x->shape))
                                         : ir_unary(op, x));
    graph_test_compile(test);
    return test;
}

static void check_batch(const graph_test *test, const bound *limit, const float *x)
{
    CATCH(frame)
        raise_again();
    const float *y = graph_test_run(test, NULL, (const void *[]){x})->data;
    for (int i = 0; i < BATCH; i++) {
        double error = error_in_ulps(DG_FLOAT32, y[i], limit->reference(x[i]));
        if (error > limit->ulps)
            fail_msg("%s(%.9g) is %.9g, off by %g ulps", ir_op_name(limit->op), x[i], y[i], error);
    }
}

static void check_float32(const char *target, uint64_t stride)
{
    float *x = ARENA_ARRAY(scratch(), float, BATCH);
    for (int f = 0; f < COUNT_OF(float32_bounds); f++) {
        const graph_test *test = compile_op(target, float32_bounds[f].op, DG_FLOAT32);
        memcpy(x, special, sizeof special);
        check_batch(test, &float32_bounds[f], x);
        for (uint64_t bits = 0; bits <= UINT32_MAX;) {
            for (int i = 0; i < BATCH; i++, bits += stride)
                memcpy(&x[i], &bits, sizeof(float));
            check_batch(test, &float32_bounds[f], x);
        }
    }
}

TEST(float32_functions_keep_their_bounds)
{
    const char *stride = getenv("DIMGUARD_MATH_STRIDE");
    uint64_t step = stride ? strtoull(stride, NULL, 10) : USUAL_STRIDE;
    check_float32(NULL, step);
#if defined(__x86_64__)
    check_float32("x86-64", step); /* Without fused multiply-adds. */
#endif
}

/* A divisor whose reciprocal is denormal or infinite is left to a division. */
TEST(erf_of_a_quotient_keeps_the_bound_of_erf)
{
    static const float divisors[] = {1.4142135F, -3, 0x1.fffffep0F, FLT_MAX, 1e-40F, 0};
    float *x = ARENA_ARRAY(scratch(), float, BATCH);
    for (int d = 0; d < COUNT_OF(divisors); d++) {
        graph_test *test = graph_test_new(NULL);
        ir_node *input = input_of(test, SIZES(sym_const(BATCH)));
        graph_test_output(test, ir_unary(IR_ERF, with_number(IR_DIV, input, divisors[d])));
        graph_test_compile(test);
        for (int i = 0; i < BATCH; i++)
            x[i] = i < COUNT_OF(special) ? special[i]
                                         : divisors[d] * (float)rng_uniform(&test->random, -5, 5);
        const float *y = graph_test_run(test, NULL, (const void *[]){x})->data;
        for (int i = 0; i < BATCH; i++)
            if (error_in_ulps(DG_FLOAT32, y[i], erf((double)(x[i] / divisors[d]))) > 7)
                fail_msg("erf(%.9g / %.9g) is %.9g", x[i], divisors[d], y[i]);
    }
}

/* Those of a softmax and of a sigmoid, beside the same values from a graph that hides them. */
TEST(shortened_exponentials_give_the_same_bits)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(sym_const(BATCH / 2), sym_const(2)));
    ir_node *y = ir_input(test->graph, DG_FLOAT32, &x->shape);
    ir_node *one = ir_float(test->graph, DG_FLOAT32, 1);
    ir_node *maximum = ir_reduce(IR_MAX, x, 2);
    graph_test_output(test, ir_unary(IR_EXP, ir_binary(IR_SUB, x, maximum)));
    graph_test_output(test, ir_unary(IR_EXP, ir_binary(IR_SUB, y, maximum)));
    graph_test_output(test, ir_binary(IR_ADD, ir_unary(IR_EXP, x), one));
    graph_test_output(test, ir_binary(IR_ADD, ir_unary(IR_EXP, y), one));
    graph_test_output(test, ir_unary(IR_EXP, y));
    graph_test_compile(test);
    float *values = ARENA_ARRAY(scratch(), float, BATCH);
    for (int i = 0; i < BATCH; i += 2)
        values[i] = i / 2 < COUNT_OF(special) ? special[i / 2] : 300 * ((float)i / BATCH - 0.5F);
    const rt_tensor *results = graph_test_run(test, NULL, (const void *[]){values, values});
    for (int pair = 0; pair < 4; pair += 2) {
        const float *shortened = results[pair].data;
        const float *whole = results[pair + 1].data;
        for (int i = 0; i < BATCH; i++)
            if (shortened[i] != whole[i] && !(isnan(shortened[i]) && isnan(whole[i])))
                fail_msg("at %.9g: %.9g is not %.9g", values[i], shortened[i], whole[i]);
    }
}

TEST(float32_pow_keeps_its_bound_and_its_special_cases)
{
    const graph_test *test = compile_op(NULL, IR_POW, DG_FLOAT32);
    float *x = ARENA_ARRAY(scratch(), float, BATCH);
    float *y = ARENA_ARRAY(scratch(), float, BATCH);
    rng random = {1};
    for (int i = 0; i < BATCH; i++) {
        double logarithm = rng_uniform(&random, -1, 1) * exp2(rng_uniform(&random, -20, 7.2));
        x[i] = (float)exp2(logarithm);
        y[i] = (float)(rng_uniform(&random, -155, 130) / logarithm);
        if (i % 4 == 0) {
            x[i] = -x[i];
            y[i] = rintf(y[i]);
        }
        if (i < COUNT_OF(special) * COUNT_OF(special)) {
            x[i] = special[i / COUNT_OF(special)];
            y[i] = special[i % COUNT_OF(special)];
        }
    }
    const float *z = graph_test_run(test, NULL, (const void *[]){x, y})->data;
    for (int i = 0; i < BATCH; i++)
        if (error_in_ulps(DG_FLOAT32, z[i], pow((double)x[i], (double)y[i])) > 1)
            fail_msg("pow(%.9g, %.9g) is %.9g", x[i], y[i], z[i]);
}

TEST(float64_exp_and_log_keep_their_bounds)
{
    double *x = ARENA_ARRAY(scratch(), double, BATCH);
    rng random = {2};
    for (ir_op op = IR_EXP; op <= IR_LOG; op++) {
        for (int i = 0; i < BATCH; i++) {
            double reach = rng_uniform(&random, -1, 1) * (i % 2 ? 750 : 2);
            x[i] = i < COUNT_OF(special) ? special[i] : op == IR_EXP ? reach : exp(reach);
        }
        const double *y =
            graph_test_run(compile_op(NULL, op, DG_FLOAT64), NULL, (const void *[]){x})->data;
        for (int i = 0; i < BATCH; i++)
            if (error_in_ulps(DG_FLOAT64, y[i], op == IR_EXP ? expl(x[i]) : logl(x[i])) > 1.5)
                fail_msg("%s(%.17g) is %.17g", ir_op_name(op), x[i], y[i]);
    }
}

/* Sums and products of these are the same in any order. */
static void fill_unusual(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    static const double unusual[] = {NAN, INFINITY, -INFINITY};
    double value = (double)rng_between(random, -4, 4) * (input == 0 ? 0x1p-145 : 1);
    element_store_float(dtype, element, place % 331 == 100 ? unusual[place % 3] : value);
}

TEST(products_and_sums_keep_nan_infinities_and_denormals)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_unusual;
    sym m = graph_test_dim(test, "m", 0, 99);
    sym k = graph_test_dim(test, "k", 0, 99);
    ir_node *x = input_of(test, SIZES(m, k));
    ir_node *y = input_of(test, SIZES(k, k));
    graph_test_output(test, ir_matmul(x, y));
    graph_test_output(test, ir_matmul(x, ir_permute(y, (int[]){1, 0})));
    for (uint32_t axes = 1; axes <= 2; axes++) {
        graph_test_output(test, ir_reduce(IR_ADD, x, axes));
        graph_test_output(test, ir_reduce(IR_MAX, x, axes));
    }
    graph_test_compile(test);
    graph_test_check(test, VALUES(3, 43));
    graph_test_check(test, VALUES(37, 43));
}

TEST(a_softmax_keeps_nan_infinities_and_denormals)
{
    static const float rows[][8] = {
        {0, -100, -INFINITY, -FLT_MAX, -200, -200, -200, -200},
        {1, NAN},
        {1, INFINITY},
        {-INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY}};
    graph_test *test = graph_test_new(NULL);
    graph_test_output(test,
                      softmax(input_of(test, SIZES(sym_const(COUNT_OF(rows)), sym_const(8)))));
    graph_test_compile(test);
    const float *shares = graph_test_run(test, NULL, (const void *[]){rows})->data;
    const float first[8] = {1, (float)exp(-100)};
    assert_memory_equal(shares, first, sizeof first);
    for (int i = 8; i < 8 * COUNT_OF(rows); i++)
        assert_true(isnan(shares[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float32_functions_keep_their_bounds),
        cmocka_unit_test(erf_of_a_quotient_keeps_the_bound_of_erf),
        cmocka_unit_test(shortened_exponentials_give_the_same_bits),
        cmocka_unit_test(float32_pow_keeps_its_bound_and_its_special_cases),
        cmocka_unit_test(float64_exp_and_log_keep_their_bounds),
        cmocka_unit_test(products_and_sums_keep_nan_infinities_and_denormals),
        cmocka_unit_test(a_softmax_keeps_nan_infinities_and_denormals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
