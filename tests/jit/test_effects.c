/* What a compiled call does to tensors beyond giving values, and the guards that this takes. */
#include <pthread.h>

#include "tests/jit/calls.h"

static dg_tensor *captured;

static dg_tensor *negates_in_place(dg_tensor *x)
{
    return total(dg_neg_(x));
}

TEST(any_layout_is_written_back_with_one_compile)
{
    subject f = compile_unary(negates_in_place, OPTIONS(DIMS("x0[0]=0:9")));
    dg_tensor *wide = sample(3, 5);
    dg_tensor *wanted = dg_clone(wide);
    assert_runs(f, sample(0, 3));
    assert_runs(f, dg_slice(dg_transpose(wide, 0, 1), 0, 1, 5, 2));
    dg_neg_(dg_slice(wanted, 1, 1, 5, 2));
    assert_true(tensors_agree(wide, wanted));
    assert_fails(DG_ERROR_OVERLAP, f, dg_expand(sample(3), DG_SHAPE(2, 3)));
    assert_fails(DG_ERROR_FROZEN, f, dg_freeze(sample(2, 3)));
    assert_int_equal(compiles(f), 1);
    assert_fails(DG_ERROR_LEAF_UPDATE, f, leaf(sample(2, 3)));
}

static dg_tensor *adds_to_two_rows(dg_tensor *x)
{
    dg_add_(dg_select(x, 0, 0), dg_float(100));
    dg_add_(dg_select(x, 0, 1), dg_float(10));
    return total(x);
}

TEST(an_input_that_overlaps_itself_is_changed_as_eager_does_or_refused)
{
    subject copying = compile_unary(adds_to_two_rows, OPTIONS(DIMS("x0[0]=2:8")));
    subject striding = compile_unary(adds_to_two_rows, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    for (int step = 3; step >= 1; step--) {
        dg_tensor *wanted = sample(8);
        dg_tensor *wanted_total = adds_to_two_rows(dg_unfold(wanted, 0, 2, step));
        for (int copies = 0; copies < 2; copies++) {
            dg_tensor *base = sample(8);
            dg_tensor *windows = dg_unfold(base, 0, 2, step);
            dg_tensor *got = NULL;
            bool is_refused = copies && step == 1;
            assert_status(dg_call((copies ? copying : striding).function, &windows, &got),
                          is_refused ? DG_ERROR_OVERLAP : DG_OK);
            assert_true(tensors_agree(base, is_refused ? sample(8) : wanted));
            assert_true(is_refused || tensors_agree(got, wanted_total));
        }
    }
}

static void writes_then_looks_up(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    *outputs = dg_embedding(dg_neg_(inputs[0]), inputs[1]);
}

TEST(a_call_that_fails_writes_nothing)
{
    subject f = compile_model(model_of(writes_then_looks_up, 2, NULL), NULL);
    dg_tensor *table = sample(3, 2);
    assert_fails(DG_ERROR_INDEX, f, table, dg_arange(2, 4, 1));
    int64_t version = -1;
    assert_ok(dg_version_counter(table, &version));
    assert_int_equal(version, 0);
    assert_true(tensors_agree(table, sample(3, 2)));
}

static void writes_one_reads_other(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    dg_neg_(inputs[0]);
    *outputs = dg_clone(inputs[1]);
}

TEST(overlap_is_a_guard_of_a_variant_that_writes)
{
    subject f = compile_model(model_of(writes_one_reads_other, 2, NULL),
                              OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_true(tensors_agree(RUN(f, sample(4), sample(4)), sample(4)));
    for (int n = 4; n < 7; n++) {
        dg_tensor *x = sample(n);
        assert_true(tensors_agree(RUN(f, x, x), dg_neg(sample(n))));
    }
    assert_int_equal(compiles(f), 2);
    assert_contains(dg_function_variant(f.function, 1)->reason, "overlaps");
    assert_true(tensors_agree(RUN(f, sample(5), sample(5)), sample(5)));

    float memory[] = {1, 2, 3, 4};
    dg_tensor *front = dg_tensor_wrap(DG_FLOAT32, 1, (int64_t[]){3}, NULL, memory);
    dg_tensor *back = dg_tensor_wrap(DG_FLOAT32, 1, (int64_t[]){3}, NULL, memory + 1);
    assert_memory_equal(dg_data(RUN(f, front, back)), ((float[]){-2, -3, 4}), 3 * sizeof(float));
    dg_tensor *bytes = dg_tensor_wrap(DG_UINT8, 1, (int64_t[]){3}, NULL, memory);
    assert_fails(DG_ERROR_OVERLAP, f, front, bytes);
}

static dg_tensor *second_column(dg_tensor *x)
{
    return dg_select(x, 1, 1);
}

TEST(an_output_is_a_view_of_an_input_that_was_copied)
{
    subject f = compile_unary(second_column, OPTIONS(DIMS("x0[0]=1:9")));
    dg_tensor *inputs[] = {sample(4, 3), dg_transpose(sample(3, 5), 0, 1)};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        dg_zero_(RUN(f, inputs[i]));
        assert_int_equal(dg_int_value(dg_size(dg_nonzero(second_column(inputs[i])), 0)), 0);
    }
    assert_int_equal(compiles(f), 1);
}

static dg_tensor *flattens_transposed(dg_tensor *x)
{
    return dg_neg(dg_reshape(dg_transpose(x, 0, 1), DG_SHAPE(-1)));
}

static dg_tensor *zeroes_flattened(dg_tensor *x)
{
    dg_tensor *own = dg_clone(x);
    dg_zero_(dg_reshape(dg_transpose(own, 0, 1), DG_SHAPE(-1)));
    return own;
}

TEST(view_or_copy_is_a_branch_only_if_a_write_tells_them_apart)
{
    subject reads = compile_unary(flattens_transposed, OPTIONS(DIMS("x0[0]=1:9")));
    assert_ok(call(reads, sample(4, 3)));
    subject strict = compile_unary(zeroes_flattened, OPTIONS(DIMS("x0[0]=1:9")));
    assert_status(call(strict, sample(4, 3)), DG_ERROR_CONSTRAINT_VIOLATION);
    subject covered = compile_unary(zeroes_flattened, OPTIONS(DIMS("x0[0]=1:9"), .cover = true));
    for (int n = 1; n <= 9; n++)
        assert_ok(call(covered, sample(n, 3)));
    assert_int_equal(compiles(covered), 2);
    assert_ok(call(covered, dg_transpose(sample(3, 4), 0, 1)));
}

static dg_tensor *reads_storage(dg_tensor *x)
{
    return dg_clone(dg_as_strided(x, DG_SHAPE(2), DG_SHAPE(1), 1));
}

TEST(offsets_mean_the_same_as_in_eager_or_are_refused)
{
    subject f = compile_unary(reads_storage, OPTIONS(DIMS("x0[0]=2:9")));
    assert_ok(call(f, sample(4, 3)));
    assert_ok(call(f, dg_transpose(sample(3, 4), 0, 1)));
    assert_status(call(f, dg_slice(sample(4, 3), 0, 1, 4, 1)), DG_ERROR_UNSUPPORTED);
}

static void next_pair(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_add(inputs[0], inputs[1]);
    outputs[1] = inputs[0];
}

TEST(outputs_may_replace_the_inputs_in_their_array)
{
    subject f = compile_pair(next_pair);
    dg_tensor *state[] = {dg_arange(1, 2, 1), dg_arange(1, 2, 1)};
    for (int i = 0; i < 4; i++)
        assert_ok(dg_call(f.function, state, state));
    assert_int_equal(dg_int_value(dg_item(state[0])), 8);
    assert_int_equal(dg_int_value(dg_item(state[1])), 5);
}

static dg_tensor *made_contiguous(dg_tensor *x)
{
    return dg_contiguous(x);
}

static dg_tensor *a_number(dg_tensor *x)
{
    (void)x;
    return dg_float(2);
}

TEST(an_output_is_tracked_or_a_number_exactly_if_it_is_in_eager)
{
    subject f = compile_unary(made_contiguous, OPTIONS(DIMS("x0[0]=1:9")));
    dg_tensor *x = dg_transpose(leaf(sample(3, 3)), 0, 1);
    assert_ok(dg_grad_mode_begin(false));
    assert_false(dg_requires_grad(RUN(f, x)));
    assert_ok(dg_mode_end());
    assert_false(dg_requires_grad(RUN(f, dg_detach(x))));
    assert_true(dg_requires_grad(RUN(f, x)));
    dg_tensor *scalar = total(sample(2));
    dg_tensor *number = RUN(compile_unary(a_number, NULL), scalar);
    assert_int_equal(dg_dtype_of(dg_mul(scalar, number)), DG_FLOAT32);
}

static dg_tensor *refills_a_tensor(dg_tensor *x)
{
    dg_tensor *factor = dg_tensor_new(DG_FLOAT32, 0, NULL, NULL);
    float *data = dg_data(factor);
    x = dg_add(x, factor);
    *data = 2;
    return dg_add(x, factor);
}

static dg_tensor *makes_its_state(dg_tensor *x)
{
    captured = captured ? captured : dg_keep(dg_tensor_new(DG_FLOAT32, 0, NULL, NULL));
    return dg_clone(dg_add_(captured, total(x)));
}

static dg_tensor *sums_into_its_own(dg_tensor *x)
{
    return dg_add_(dg_tensor_new(DG_FLOAT32, 0, NULL, NULL), total(x));
}

static float wrapped[3];

static dg_tensor *wraps_twice(dg_tensor *x)
{
    dg_add_(dg_tensor_wrap(DG_FLOAT32, 1, (int64_t[]){2}, NULL, wrapped), x);
    return dg_clone(dg_tensor_wrap(DG_FLOAT32, 1, (int64_t[]){2}, NULL, wrapped + 1));
}

TEST(tensors_that_a_model_makes_are_followed_or_refused)
{
    assert_ok(call(compile_unary(sums_into_its_own, NULL), sample(2)));
    dg_tensor *y = RUN(compile_unary(wraps_twice, NULL), dg_ones(DG_SHAPE(2), DG_FLOAT32));
    assert_memory_equal(dg_data(y), ((float[]){1, 0}), 2 * sizeof(float));
    assert_fails(DG_ERROR_UNSUPPORTED, compile_unary(refills_a_tensor, NULL), sample(2));
    captured = NULL;
    assert_fails(DG_ERROR_UNSUPPORTED, compile_unary(makes_its_state, NULL), sample(2));
    assert_contains(dg_last_error()->message, "before the first call");
    dg_release(captured);
}

static void adds_to_a_column(dg_tensor *const *inputs, dg_tensor **outputs, void *table)
{
    dg_tensor *column = dg_select(table ? table : inputs[0], 1, dg_item(inputs[1]));
    dg_add_(column, dg_integer(3));
    *outputs = total(dg_sub_(dg_slice(column, 0, 1, DG_END, 1), dg_integer(2)));
}

#define WRITES 300

typedef struct writer {
    dg_function *function;
    dg_tensor *inputs[2];
} writer;

static void *write_often(void *context)
{
    writer *self = context;
    bool is_ok = true;
    for (int i = 0; i < WRITES; i++) {
        dg_tensor *output = NULL;
        is_ok = is_ok && dg_scope_begin() == DG_OK &&
                dg_call(self->function, self->inputs, &output) == DG_OK && dg_scope_end() == DG_OK;
    }
    return is_ok ? self : NULL;
}

TEST(threads_that_write_different_views_lose_nothing)
{
    enum {
        CONTIGUOUS,
        COPIED,
        CAPTURED
    };
    for (int how = CONTIGUOUS; how <= CAPTURED; how++) {
        dg_tensor *table = how == COPIED ? dg_transpose(dg_zeros(DG_SHAPE(2, 2000), DG_INT64), 0, 1)
                                         : dg_zeros(DG_SHAPE(2000, 2), DG_INT64);
        subject f = compile_model(model_of(adds_to_a_column, 2, how == CAPTURED ? table : NULL),
                                  OPTIONS(DIMS("x1=0:1"), .threads = 1));
        dg_tensor *input = how == CAPTURED ? sample(1) : table;
        writer writers[] = {{f.function, {input, dg_integer(0)}},
                            {f.function, {input, dg_integer(1)}}};
        assert_ok(dg_prepare(f.function, writers[0].inputs));
        pthread_t other;
        assert_int_equal(pthread_create(&other, NULL, write_often, &writers[1]), 0);
        void *results[] = {write_often(&writers[0]), NULL};
        assert_int_equal(pthread_join(other, &results[1]), 0);
        assert_true(results[0] && results[1]);
        assert_int_equal(dg_int_value(dg_item(total(dg_select(table, 0, 0)))), 2 * 3 * WRITES);
        assert_int_equal(dg_int_value(dg_item(total(table))), 2 * (3 + 1999) * WRITES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_layout_is_written_back_with_one_compile),
        cmocka_unit_test(an_input_that_overlaps_itself_is_changed_as_eager_does_or_refused),
        cmocka_unit_test(a_call_that_fails_writes_nothing),
        cmocka_unit_test(overlap_is_a_guard_of_a_variant_that_writes),
        cmocka_unit_test(an_output_is_a_view_of_an_input_that_was_copied),
        cmocka_unit_test(view_or_copy_is_a_branch_only_if_a_write_tells_them_apart),
        cmocka_unit_test(offsets_mean_the_same_as_in_eager_or_are_refused),
        cmocka_unit_test(outputs_may_replace_the_inputs_in_their_array),
        cmocka_unit_test(an_output_is_tracked_or_a_number_exactly_if_it_is_in_eager),
        cmocka_unit_test(tensors_that_a_model_makes_are_followed_or_refused),
        cmocka_unit_test(threads_that_write_different_views_lose_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
