/* Calls whose outputs go to the caller's buffers. */
#include "tests/jit/harness.h"
#include "tests/jit/models.h"
#include "tests/support/allocations.h"

#define MANY 80

static subject dynamic(dg_tensor *(*body)(dg_tensor *))
{
    return compile_unary(body, OPTIONS(.policy = DG_POLICY_DYNAMIC));
}

TEST(outputs_go_to_the_callers_memory_at_any_alignment)
{
    subject f = dynamic(doubled);
    char *memory = ARENA_ARRAY(scratch(), char, 1 + 40 * 33 * sizeof(float));
    dg_buffer output = {.data = memory + 1, .capacity = sizeof(float) * 40 * 33};
    for (int rows = 40; rows >= 0; rows -= 20) {
        dg_tensor *x = sample(rows, 33);
        assert_ok(dg_call_into(f.function, &x, &output));
        assert_ptr_equal(output.data, memory + 1);
        assert_true(tensors_agree(tensor_over(&output), doubled(x)));
    }
}

TEST(a_small_buffer_is_untouched_and_learns_the_sizes)
{
    float memory[6] = {7};
    dg_buffer output = {.data = memory, .capacity = sizeof memory};
    assert_status(dg_call_into(dynamic(doubled).function, INPUTS(sample(2, 4)), &output),
                  DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "output 0 needs 32 bytes, and its buffer has 24");
    assert_true(output.rank == 2 && output.sizes[0] == 2 && output.sizes[1] == 4 && memory[0] == 7);
}

static dg_tensor *positives(dg_tensor *x)
{
    return dg_masked_select(x, dg_gt(x, dg_float(0)));
}

TEST(a_zeroed_buffer_grows_to_sizes_that_data_decides)
{
    subject f = dynamic(positives);
    dg_buffer *output = new_buffers(1);
    for (int n = 0; n < 300; n += 37) {
        dg_tensor *x = sample(n);
        assert_ok(dg_call_into(f.function, &x, output));
        assert_true(tensors_agree(tensor_over(output), positives(x)));
    }
}

TEST(the_memory_of_a_released_buffer_serves_the_next_call)
{
    const int count = 1 << 16;
    subject f = dynamic(doubled);
    dg_tensor *x = sample(count);
    dg_buffer *output = new_buffers(1);
    assert_ok(dg_call_into(f.function, &x, output));
    const void *first = output->data;
    dg_buffer_release(output);
    /* This would take the memory, had it gone back to the C library. */
    (void)ARENA_ARRAY(scratch(), float, count);
    assert_ok(dg_call_into(f.function, &x, output));
    assert_ptr_equal(output->data, first);
    assert_true(tensors_agree(tensor_over(output), doubled(x)));
}

static void double_each(dg_tensor *const *inputs, dg_tensor **outputs, void *count)
{
    for (int i = 0; i < *(const int *)count; i++)
        outputs[i] = i == 1 ? inputs[i] : doubled(inputs[i]);
}

static dg_function *doubling(int count)
{
    dg_model *model = NULL;
    assert_ok(
        dg_model_new(double_each, count, count, ARENA_COPY(scratch(), int, &count, 1), &model));
    dg_function *function = compile_model(model, NULL).function;
    dg_model_free(model);
    return function;
}

TEST(buffers_that_overlap_are_refused)
{
    dg_function *function = doubling(2);
    dg_tensor *x = sample(4);
    float memory[7];
    dg_buffer outputs[] = {{.data = memory, .capacity = 16}, {.data = memory + 3, .capacity = 16}};
    assert_status(dg_call_into(function, INPUTS(x, sample(4)), outputs), DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "outputs 0 and 1 overlap");
    outputs[1].data = dg_data(x);
    assert_status(dg_call_into(function, INPUTS(x, sample(4)), outputs), DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "output 1 overlaps x0");
}

TEST(inputs_may_be_buffers_too)
{
    subject f = dynamic(doubled);
    dg_buffer *output = new_buffers(1);
    float data[] = {1, -2, 3, 4, 5, 6};
    dg_buffer input = {.rank = 2, .sizes = {2, 3}, .data = data};
    const int64_t transposed[] = {1, 2};
    for (int i = 0; i < 4; i++) {
        input.strides = i < 2 ? NULL : transposed;
        int64_t before = allocations_made();
        assert_ok(dg_call_buffers(f.function, &input, output));
        assert_int_equal(dg_last_call()->compiled, i % 2 == 0);
        assert_true(i % 2 == 0 || allocations_made() == before);
        dg_tensor *x = dg_tensor_wrap(DG_FLOAT32, 2, input.sizes, input.strides, data);
        assert_true(tensors_agree(tensor_over(output), doubled(x)));
    }
    input.sizes[0] = -1;
    assert_status(dg_call_buffers(f.function, &input, output), DG_ERROR_SHAPE);
}

TEST(a_steady_call_allocates_nothing)
{
    for (int count = 2; count <= MANY; count += MANY - 2) {
        dg_function *function = doubling(count);
        dg_tensor *inputs[MANY];
        for (int i = 0; i < count; i++)
            inputs[i] = sample(3, 5);
        dg_buffer *outputs = new_buffers(count);
        assert_ok(dg_call_into(function, inputs, outputs));
        int64_t before = allocations_made();
        for (int i = 0; i < 3; i++)
            assert_ok(dg_call_into(function, inputs, outputs));
        assert_int_equal(allocations_made(), before);
        assert_true(tensors_agree(tensor_over(&outputs[0]), doubled(inputs[0])));
        assert_true(tensors_agree(tensor_over(&outputs[1]), inputs[1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_go_to_the_callers_memory_at_any_alignment),
        cmocka_unit_test(a_small_buffer_is_untouched_and_learns_the_sizes),
        cmocka_unit_test(a_zeroed_buffer_grows_to_sizes_that_data_decides),
        cmocka_unit_test(the_memory_of_a_released_buffer_serves_the_next_call),
        cmocka_unit_test(buffers_that_overlap_are_refused),
        cmocka_unit_test(inputs_may_be_buffers_too),
        cmocka_unit_test(a_steady_call_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
