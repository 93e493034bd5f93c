/* Importers' branches and loops mean the same on real tensors, on fake ones and compiled. */
#include "frontend/ops/control/region.h"

#include "tests/jit/harness.h"
#include "tests/support/allocations.h"

static void keep_first(const void *context, sym turn, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)context;
    (void)turn;
    outputs[0] = dg_sin(inputs[0]);
}

static void add_both(const void *context, sym turn, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)context;
    (void)turn;
    outputs[0] = dg_add(inputs[0], inputs[1]);
}

/* Adds a row to the state if it starts with a positive element, and collects each state. */
static void visit_row(const void *context, sym turn, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)context;
    dg_tensor *both[] = {inputs[0], dg_select(inputs[1], 0, turn)};
    region_body sides[] = {{add_both, NULL, {2, both}, 1}, {keep_first, NULL, {1, both}, 1}};
    region_branch(dg_gt(dg_select(both[1], 0, 0), dg_float(0)), sides, outputs);
    outputs[1] = outputs[0];
}

static void add_row(const void *context, sym turn, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)context;
    outputs[0] = outputs[1] = dg_add(inputs[0], dg_select(inputs[1], 0, turn));
}

static dg_tensor *over_rows(dg_tensor *x, region_body body)
{
    dg_tensor *results[2];
    body.captured = (dg_tensors){1, &x};
    body.output_count = 3;
    region_loop(dg_size(x, 0), DG_TENSORS(dg_zeros(DG_SHAPE(dg_size(x, 1)), DG_FLOAT32)), &body,
                results);
    return results[0];
}

static dg_tensor *visit_rows(dg_tensor *x)
{
    return over_rows(x, (region_body){.trace = visit_row});
}

static dg_tensor *gradient_of_running_sums(dg_tensor *x)
{
    x = dg_set_requires_grad(dg_clone(x), true);
    dg_tensor *total = dg_sum(over_rows(x, (region_body){.trace = add_row}), DG_ALL_AXES, false);
    return dg_gradients(total, NULL, DG_TENSORS(x)).items[0];
}

TEST(one_variant_does_what_eager_does_at_every_length)
{
    subject compiled = compile_unary(visit_rows, NULL);
    for (int64_t rows = 1; rows <= 20; rows += 3)
        assert_ok(call(compiled, bounded(sample(rows, 3), 1, 20)));
    assert_int_equal(compiles(compiled), 1);
}

TEST(a_loop_that_gradients_pass_through_is_unrolled)
{
    subject compiled = compile_unary(gradient_of_running_sums, OPTIONS(.cover = true));
    assert_ok(call(compiled, bounded(sample(10, 3), 10, 11)));
    assert_int_equal(compiles(compiled), 2);
}

static void check_sizes(void *unused)
{
    (void)unused;
    dg_int rows = dg_fake_dim("rows", 1, 1000, 7);
    assert_string_equal(shape_text(&visit_rows(dg_zeros(DG_SHAPE(rows, 3), DG_FLOAT32))->shape),
                        "[rows, 3]");
}

TEST(fake_mode_knows_the_sizes)
{
    assert_ok(dg_with_fake_mode(NULL, check_sizes, NULL));
}

TEST(a_call_that_runs_out_of_memory_in_any_turn_leaks_nothing)
{
    subject compiled = compile_unary(visit_rows, NULL);
    dg_tensor *x = bounded(sample(4, 3), 1, 20);
    assert_ok(call(compiled, x));
    int failures = 0;
    for (dg_status status = DG_ERROR_MEMORY; status != DG_OK; failures += status != DG_OK) {
        assert_ok(dg_scope_begin());
        dg_tensor *y = NULL;
        allocations_fail(failures, 1);
        status = dg_call(compiled.function, &x, &y);
        allocations_fail(0, 0);
        assert_true(status == DG_OK || status == DG_ERROR_MEMORY);
        (void)dg_scope_end();
    }
    assert_true(failures > 4);
    assert_ok(call(compiled, x));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_variant_does_what_eager_does_at_every_length),
        cmocka_unit_test(a_loop_that_gradients_pass_through_is_unrolled),
        cmocka_unit_test(fake_mode_knows_the_sizes),
        cmocka_unit_test(a_call_that_runs_out_of_memory_in_any_turn_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
