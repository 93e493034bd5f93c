/* The GPU's own schedules, and the PTX that they become. */
#include <math.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/codegen/layers.h"
#include "tests/gpu/gpu.h"

static trial *trial_for(const char *target, bool allow_tf32)
{
    return trial_new(codegen_session_new(
        scratch(), (codegen_options){.target = target, .allow_tf32 = allow_tf32, .threads = 2}));
}

/* Of all its kernels. */
static const char *ptx_of(const trial *test, bool assembles)
{
    const rt_plan *plan = rt_program_plan(test->compiled.program);
    text all = {.owner = scratch()};
    for (int i = 0; i < plan->resource_count; i++) {
        if (plan->resources[i].kind != RT_GPU_CODE)
            continue;
        text_add(&all, plan->resources[i].source);
        if (assembles)
            assert_true(gpu_assemble(plan->resources[i].source));
    }
    return text_string(&all);
}

TEST(an_encoder_matches_with_scores_in_shared_or_global_memory)
{
    static const int64_t sizes[][2] = {{0, 3}, {2, 0}, {1, 1}, {3, 7}, {2, 65}, {1, 390}};
    trial *test = encoder(NULL, 1);
    trial_compile(test);
    assert_string_equal(trial_launches(test),
                        "matmul matmul matmul attention matmul rows matmul matmul rows");
    for (int i = 0; i < COUNT_OF(sizes); i++)
        trial_check(test, sizes[i]);
    assert_contains(ptx_of(test, false), "shfl.sync");
    assert_contains(ptx_of(test, false), "cp.async");
    assert_null(strstr(ptx_of(test, false), "mma."));
}

static ir_node *widened(trial *test, dg_dtype dtype, sym rows, sym columns, bool is_turned)
{
    const shape *sizes = is_turned ? SIZES(columns, rows) : SIZES(rows, columns);
    ir_node *x = ir_cast(ir_input(test->graph, dtype, sizes), DG_FLOAT32);
    return is_turned ? ir_permute(x, (int[]){1, 0}) : x;
}

/* Both ways round, in runs that can be copied and in runs that cannot. */
static trial *products(const char *target, dg_dtype dtype)
{
    trial *test = trial_for(target, dtype == DG_FLOAT32);
    sym m = trial_dim(test, "m", 0, 4096);
    sym k = trial_dim(test, "k", 0, 4096);
    for (int i = 0; i < 4; i++) {
        sym rows = i == 3 ? sym_const(24) : m;
        sym depth = i < 2 ? k : sym_const(72);
        sym columns = sym_const(i < 2 ? 67 : 88);
        ir_node *product = ir_matmul(widened(test, dtype, rows, depth, i % 2),
                                     widened(test, dtype, depth, columns, i % 2));
        trial_output(test, ir_cast(ir_unary(IR_ABS, product), dtype));
    }
    trial_compile(test);
    return test;
}

static const dg_dtype tensor_core_dtypes[] = {DG_FLOAT16, DG_BFLOAT16, DG_FLOAT32};

TEST(tensor_cores_multiply_halves_and_tf32)
{
    static const char *const forms[] = {"k16.row.col.f32.f16.f16", "k16.row.col.f32.bf16.bf16",
                                        "k8.row.col.f32.tf32.tf32"};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        trial *test = products(NULL, tensor_core_dtypes[i]);
        assert_string_equal(trial_launches(test), "matmul matmul matmul matmul");
        assert_contains(ptx_of(test, false), forms[i]);
        assert_contains(ptx_of(test, false), "cp.async");
        trial_check(test, VALUES(70, 35));
        trial_check(test, VALUES(1, 0));
    }
}

static trial *lines(const char *target)
{
    trial *test = trial_for(target, false);
    test->tolerance = 1e-5;
    ir_node *x = input_of(test, SIZES(sym_const(2), trial_dim(test, "n", 0, INT32_MAX)));
    trial_output(test, softmax(x));
    trial_output(test, ir_scan(IR_ADD, x, 1));
    trial_output(test, ir_argsort(x, 1, true));
    trial_output(test, ir_unary(IR_NEG, x));
    trial_compile(test);
    return test;
}

TEST(long_rows_take_a_block_and_maps_take_vectors)
{
    trial *test = lines(NULL);
    assert_contains(ptx_of(test, false), "st.global.v4");
    trial_check(test, VALUES(5));
    trial_check(test, VALUES(13001));
}

static trial *library_functions(const char *target, int64_t count)
{
    static const ir_op ops[] = {IR_SIN, IR_COS, IR_TANH, IR_ERF};
    trial *test = trial_for(target, false);
    ir_node *x = ir_input(test->graph, DG_FLOAT64, SIZES(sym_const(count)));
    ir_node *y = ir_input(test->graph, DG_FLOAT64, &x->shape);
    for (int i = 0; i < COUNT_OF(ops); i++)
        trial_output(test, ir_unary(ops[i], x));
    trial_output(test, ir_binary(IR_POW, ir_unary(IR_ABS, x), y));
    trial_output(test, ir_binary(IR_REM, x, y));
    trial_compile(test);
    return test;
}

TEST(float64_functions_are_within_four_epsilons)
{
    enum {
        COUNT = 20000
    };
    double *x = ARENA_ARRAY(scratch(), double, COUNT);
    double *y = ARENA_ARRAY(scratch(), double, COUNT);
    rng random = {3};
    for (int i = 0; i < COUNT; i++) {
        x[i] = ldexp(rng_uniform(&random, -1, 1),
                     (int)rng_between(&random, -1, 1) * (i % 2 ? 3 : i % 1000));
        y[i] = rng_uniform(&random, -700, 700) / log(fabs(x[i]));
    }
    x[0] = ldexp(6381956970095103, 797); /* The float64 nearest to a quarter turn. */
    y[0] = 1;
    const rt_tensor *got = trial_run(library_functions(NULL, COUNT), NULL, (const void *[]){x, y});
    for (int i = 0; i < COUNT; i++) {
        long double wanted[] = {
            sinl(x[i]),      cosl(x[i]), tanhl(x[i]), erfl(x[i]), powl(fabs(x[i]), y[i]),
            fmod(x[i], y[i])};
        for (int f = 0; f < COUNT_OF(wanted); f++)
            if (!(fabsl(((double *)got[f].data)[i] - wanted[f]) <= 0x1p-50 * fabsl(wanted[f])))
                fail_msg("function %d of %.17g and %.17g is %.17g", f, x[i], y[i],
                         ((double *)got[f].data)[i]);
    }
}

TEST(every_schedule_assembles_without_spills)
{
    static const char *const targets[] = {"cuda:sm_80", "cuda:sm_90"};
    for (int t = 0; t < COUNT_OF(targets); t++) {
        trial *test = encoder(trial_for(targets[t], false)->session, 1);
        trial_compile(test);
        (void)ptx_of(test, true);
        (void)ptx_of(lines(targets[t]), true);
    }
    (void)ptx_of(library_functions(NULL, 1000), true);
    for (int i = 0; i < COUNT_OF(tensor_core_dtypes); i++)
        (void)ptx_of(products(NULL, tensor_core_dtypes[i]), true);
}

static void assembly_or_skip(void **state)
{
    if (access(PTXAS, X_OK) != 0)
        skip();
    every_schedule_assembles_without_spills(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_encoder_matches_with_scores_in_shared_or_global_memory),
        cmocka_unit_test(tensor_cores_multiply_halves_and_tf32),
        cmocka_unit_test(long_rows_take_a_block_and_maps_take_vectors),
        cmocka_unit_test(float64_functions_are_within_four_epsilons),
        cmocka_unit_test(assembly_or_skip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
