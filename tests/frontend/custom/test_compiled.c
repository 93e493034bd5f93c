/* Custom ops in compiled code: order, tags, gradients, artifacts and running out of memory. */
#include "tests/frontend/custom/kit.h"
#include "tests/support/allocations.h"
#include "tests/support/files.h"

#define DYNAMIC OPTIONS(.policy = DG_POLICY_DYNAMIC)

static dg_tensor *run(subject compiled, dg_tensor *x)
{
    dg_tensor *output = NULL;
    assert_ok(dg_call(compiled.function, &x, &output));
    return output;
}

static dg_op *accumulator(int *calls)
{
    return op_with(no_results,
                   OP(accumulate_kernel, calls, .schema = ACCUMULATE_SCHEMA, MUTATES("total")));
}

static void read_between_writes(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_tensor *x = inputs[0];
    dg_tensor *both = dg_stack(DG_TENSORS(x, dg_sin(x)), 1);
    dg_tensor *column = dg_select(both, 1, 1);
    dg_tensor *before = dg_sum(both, DG_AXES(1), false);
    dg_op_call(op, dg_box_tensor(column), dg_box_tensor(x));
    dg_tensor *between = dg_mul(column, before);
    dg_mul_(both, dg_float(3));
    dg_tensor *same = dg_op_call(op, dg_box_tensor(column), dg_box_tensor(column)).items[0];
    dg_add_(same, between);
    outputs[0] = dg_cat(DG_TENSORS(before, between, dg_reshape(both, DG_SHAPE(-1))), 0);
}

TEST(a_call_is_kept_in_order_with_its_mutations)
{
    subject compiled = compile_model(model_of(read_between_writes, 1, accumulator(NULL)), DYNAMIC);
    for (int64_t size = 2; size < 30; size += 9)
        assert_ok(call(compiled, sample(size)));
    assert_int_equal(compiles(compiled), 1);
}

static void accumulate_twice(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    for (int i = 0; i < 2; i++)
        dg_op_call(op, dg_box_tensor(inputs[0]), dg_box_tensor(inputs[0]));
    outputs[0] = dg_neg(inputs[0]);
}

TEST(a_mutated_input_is_written_back)
{
    dg_tensor *x = floats(1, 2);
    assert_floats(run(compile_model(model_of(accumulate_twice, 1, accumulator(NULL)), NULL), x), -4,
                  -8);
    assert_floats(x, 4, 8);
}

/* Two equal calls, one that differs in a float, one on a constant, and one that is unused. */
static void call_five_times(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_tensor *x = inputs[0];
    dg_tensor *tripled = dg_op_call(op, dg_box_tensor(x), dg_box_float(3)).items[0];
    (void)apply(op, dg_sin(x));
    dg_tensor *constant = apply(op, dg_ones(DG_NO_SIZES, DG_FLOAT32));
    outputs[0] = dg_add(dg_add(apply(op, x), apply(op, x)), dg_add(tripled, constant));
}

static int calls_a_run(unsigned tags)
{
    int calls = 0;
    dg_op *op = op_with(like_first, OP(scale_kernel, &calls, .schema = SCALE_SCHEMA, .tags = tags));
    subject compiled = compile_model(model_of(call_five_times, 1, op), NULL);
    assert_ok(dg_prepare(compiled.function, INPUTS(floats(1))));
    assert_int_equal(calls, 0);
    assert_floats(run(compiled, floats(1)), 9);
    return calls;
}

TEST(only_deterministic_calls_are_merged_and_dropped_and_none_is_folded)
{
    assert_int_equal(calls_a_run(0), 3);
    assert_int_equal(calls_a_run(DG_TAG_NONDETERMINISTIC), 5);
    assert_int_equal(calls_a_run(DG_TAG_NONDETERMINISTIC | DG_TAG_POINTWISE), 5);
}

static KERNEL(logging_kernel)
{
    *(int64_t *)user = *(int64_t *)user * 10 + (int64_t)((const float *)args[0].data)[0];
    return DG_OK;
}

static void log_in_turn(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_tensor *logged[] = {inputs[0], dg_add(inputs[0], inputs[0]), inputs[0], inputs[0]};
    for (int i = 0; i < COUNT_OF(logged); i++)
        dg_op_call(op, dg_box_tensor(logged[i]));
    outputs[0] = inputs[0];
}

TEST(an_op_that_returns_nothing_runs_every_time_in_order)
{
    int64_t digits = 0;
    dg_op *op = op_with(no_results, OP(logging_kernel, &digits, .schema = "(Tensor x) -> ()"));
    run(compile_model(model_of(log_in_turn, 1, op), NULL), floats(3));
    assert_int_equal(digits, 3633);
}

static KERNEL(measuring_kernel)
{
    *(int64_t *)user = args[0].count;
    return scale_kernel(context, args, count, NULL);
}

static void apply_to_expanded(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_tensor *turned = dg_transpose(inputs[0], 0, 1);
    outputs[0] = apply(op, dg_expand(turned, DG_SHAPE(5, -1, -1)));
}

static void apply_to_part(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    outputs[0] = apply(op, dg_slice(inputs[0], 1, 1, 3, 1));
}

static int64_t elements_seen(dg_model_fn body, unsigned tags)
{
    int64_t seen = 0;
    dg_op *op =
        op_with(like_first, OP(measuring_kernel, &seen, .schema = SCALE_SCHEMA, .tags = tags));
    subject compiled = compile_model(model_of(body, 1, op), OPTIONS(DIMS("x0[0]=1:9")));
    assert_ok(call(compiled, sample(2, 3)));
    run(compiled, sample(4, 3));
    return seen;
}

TEST(a_pointwise_op_runs_before_a_view_that_shows_every_element)
{
    assert_int_equal(elements_seen(apply_to_expanded, DG_TAG_POINTWISE), 12);
    assert_int_equal(elements_seen(apply_to_expanded, 0), 60);
    assert_int_equal(elements_seen(apply_to_expanded, DG_TAG_POINTWISE | DG_TAG_NONDETERMINISTIC),
                     60);
    assert_int_equal(elements_seen(apply_to_part, DG_TAG_POINTWISE), 8);
}

/* Given the op it calls that, and otherwise it reads the saved tensors. */
static dg_status scale_gradient(dg_op_context *context, const dg_value *args, UNUSED int count,
                                const dg_tensors *results, const dg_tensors *grads, void *op)
{
    if (!op)
        return dg_op_return(context,
                            dg_mul(grads->items[0], dg_div(results->items[0], args[0].tensor)));
    return dg_op_return(context, dg_op_call(op, dg_box_tensor(grads->items[0]), args[1]).items[0]);
}

static dg_op *differentiable(bool reads_saved)
{
    dg_op *op = op_with(like_first, OP(scale_kernel, .schema = SCALE_SCHEMA));
    assert_ok(dg_op_register_gradient(op, scale_gradient, reads_saved ? NULL : op));
    return op;
}

static dg_tensor *square_sum_gradient(dg_tensor *scaled, dg_tensor *x)
{
    return dg_gradients(scaled, dg_mul(dg_detach(scaled), dg_float(2)), DG_TENSORS(x)).items[0];
}

static void differentiate(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_tensor *x = dg_set_requires_grad(dg_detach(inputs[0]), true);
    outputs[0] = square_sum_gradient(dg_op_call(op, dg_box_tensor(x), dg_box_int(3)).items[0], x);
}

TEST(a_registered_gradient_works_eagerly_in_a_trace_and_through_a_compiled_call)
{
    for (int reads_saved = 0; reads_saved < 2; reads_saved++) {
        dg_op *op = differentiable(reads_saved);
        subject compiled = compile_model(model_of(differentiate, 1, op), DYNAMIC);
        assert_floats(run(compiled, floats(1, -2)), 18, -36);
        assert_ok(call(compiled, floats(1, 2, 3)));
        dg_tensor *x = dg_set_requires_grad(floats(1, -2), true);
        assert_floats(square_sum_gradient(run(compile_applying(op, NULL), x), x), 8, -16);
    }
}

TEST(a_change_to_a_saved_tensor_fails_only_a_gradient_that_reads_it)
{
    for (int reads_saved = 0; reads_saved < 2; reads_saved++) {
        assert_ok(dg_scope_begin());
        dg_tensor *x = dg_set_requires_grad(floats(1), true);
        dg_tensor *saved = apply(differentiable(false), x);
        dg_tensor *scaled = apply(differentiable(reads_saved), saved);
        dg_zero_(saved);
        (void)square_sum_gradient(scaled, x);
        assert_status(dg_scope_end(), reads_saved ? DG_ERROR_SAVED_CHANGED : DG_OK);
    }
}

static KERNEL(pair_kernel)
{
    dg_op_return(context, dg_neg(dg_op_tensor(context, &args[0])));
    return dg_op_return(context, dg_mul(dg_op_tensor(context, &args[0]), dg_float(3)));
}

static dg_status pair_gradient(dg_op_context *context, UNUSED const dg_value *args,
                               UNUSED int count, UNUSED const dg_tensors *results,
                               const dg_tensors *grads, UNUSED void *user)
{
    return dg_op_return(context, dg_sub(dg_mul(grads->items[1], dg_float(3)), grads->items[0]));
}

TEST(a_result_that_was_not_used_has_a_gradient_of_zeros)
{
    dg_op *op = op_with(NULL, OP(pair_kernel));
    assert_ok(dg_op_register_gradient(op, pair_gradient, NULL));
    dg_tensor *x = dg_set_requires_grad(floats(1, 2), true);
    dg_tensors pair = dg_op_call(op, dg_box_tensor(x));
    assert_floats(dg_gradients(pair.items[0], floats(1, 5), DG_TENSORS(x)).items[0], -1, -5);
    assert_floats(dg_gradients(pair.items[1], floats(1, 5), DG_TENSORS(x)).items[0], 3, 15);
}

static void log_and_scale(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    dg_op *const *ops = user;
    dg_op_call(ops[0], dg_box_tensor(inputs[0]));
    outputs[0] = apply(ops[1], inputs[0]);
}

TEST(the_backward_pass_of_a_compiled_call_repeats_no_side_effect)
{
    int64_t digits = 0;
    dg_op *ops[] = {op_with(no_results, OP(logging_kernel, &digits)), differentiable(true)};
    dg_tensor *x = dg_set_requires_grad(floats(7), true);
    dg_tensor *scaled = run(compile_model(model_of(log_and_scale, 1, ops), NULL), x);
    assert_floats(square_sum_gradient(scaled, x), 56);
    assert_int_equal(digits, 7);
}

static dg_status no_gradients(UNUSED dg_op_context *context, UNUSED const dg_value *args,
                              UNUSED int count, UNUSED const dg_tensors *results,
                              UNUSED const dg_tensors *grads, void *gives_null)
{
    return gives_null ? dg_op_return(context, NULL) : DG_OK;
}

TEST(gradients_are_registered_once_and_give_one_result_a_tensor)
{
    dg_op *op = op_with(NULL, OP(scale_kernel, .schema = SCALE_SCHEMA));
    dg_tensor *x = dg_set_requires_grad(floats(1), true);
    assert_poison(square_sum_gradient(apply(op, x), x), DG_ERROR_NO_GRADIENT, "register one");
    assert_ok(dg_op_register_gradient(op, no_gradients, NULL));
    assert_poison(square_sum_gradient(apply(op, x), x), DG_ERROR_NO_GRADIENT,
                  "one for each tensor");
    assert_status(dg_op_register_gradient(op, no_gradients, NULL), DG_ERROR_REGISTERED);
    assert_fails(dg_op_register_gradient(accumulator(NULL), no_gradients, NULL),
                 DG_ERROR_MUTATES_ARGS, "changes `total`");

    op = op_with(NULL, OP(scale_kernel, .schema = SCALE_SCHEMA));
    assert_ok(dg_op_register_gradient(op, no_gradients, op));
    assert_floats(square_sum_gradient(apply(op, x), x), 0);
}

static void free_model(void *model)
{
    dg_model_free(model);
}

TEST(an_artifact_lists_its_ops_and_calls_their_kernels)
{
    dg_op *op = op_with(like_first, OP(scale_kernel, .schema = SCALE_SCHEMA));
    subject compiled = compile_model(model_of(call_five_times, 1, op), DYNAMIC);
    const char *path = arena_format(scratch(), "%s/saved", temporary_folder());
    assert_ok(dg_prepare(compiled.function, INPUTS(floats(1, 1, 1))));
    assert_ok(dg_function_save(compiled.function, path));

    dg_model *model = NULL;
    assert_ok(dg_model_load(path, &model));
    arena_defer(scratch(), free_model, model);
    assert_int_equal(dg_model_get_info(model)->custom_op_count, 1);
    assert_string_equal(dg_model_get_info(model)->custom_ops[0], dg_op_get_info(op)->schema);
    assert_floats(run(compile_model(model, NULL), floats(1, 2)), 9, 16);
}

static dg_status exercise(dg_op *op, subject compiled, dg_value x)
{
    dg_tensor *output = NULL;
    if (dg_scope_begin() != DG_OK)
        return DG_ERROR_MEMORY;
    (void)square_sum_gradient(apply(op, x.tensor), x.tensor);
    (void)dg_call(compiled.function, INPUTS(dg_detach(x.tensor)), &output);
    dg_status checked = dg_opcheck(op, &x, 1);
    dg_status status = dg_scope_end();
    return status ? status : checked;
}

TEST(a_failed_allocation_is_an_error_and_leaks_nothing)
{
    dg_op *op = differentiable(false);
    subject compiled = compile_model(model_of(accumulate_twice, 1, accumulator(NULL)), NULL);
    dg_value x = dg_box_tensor(dg_set_requires_grad(floats(0, 0), true));
    assert_ok(exercise(op, compiled, x));
    int64_t before = allocations_made();
    assert_ok(exercise(op, compiled, x));
    int64_t count = allocations_made() - before;
    for (int64_t successes = 0; successes < count; successes++) {
        allocations_fail(successes, 1);
        dg_status status = exercise(op, compiled, x);
        allocations_fail(0, 0);
        if (status != DG_OK)
            assert_status(status, DG_ERROR_MEMORY);
    }
    assert_ok(exercise(op, compiled, x));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_is_kept_in_order_with_its_mutations),
        cmocka_unit_test(a_mutated_input_is_written_back),
        cmocka_unit_test(only_deterministic_calls_are_merged_and_dropped_and_none_is_folded),
        cmocka_unit_test(an_op_that_returns_nothing_runs_every_time_in_order),
        cmocka_unit_test(a_pointwise_op_runs_before_a_view_that_shows_every_element),
        cmocka_unit_test(
            a_registered_gradient_works_eagerly_in_a_trace_and_through_a_compiled_call),
        cmocka_unit_test(a_change_to_a_saved_tensor_fails_only_a_gradient_that_reads_it),
        cmocka_unit_test(a_result_that_was_not_used_has_a_gradient_of_zeros),
        cmocka_unit_test(the_backward_pass_of_a_compiled_call_repeats_no_side_effect),
        cmocka_unit_test(gradients_are_registered_once_and_give_one_result_a_tensor),
        cmocka_unit_test(an_artifact_lists_its_ops_and_calls_their_kernels),
        cmocka_unit_test(a_failed_allocation_is_an_error_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
