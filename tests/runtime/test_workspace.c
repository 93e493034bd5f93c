#include "runtime/workspace.h"
#include "tests/support/testing.h"

TEST(a_workspace_keeps_its_blocks_for_the_next_call)
{
    rt_buffer *shelf = rt_buffer_defer(scratch(), rt_shelf_new());
    rt_workspace *workspace = rt_shelf_take(shelf, 2);
    char *block = rt_workspace_block(workspace, 1, 1000);
    assert_int_equal((uintptr_t)block % MEMORY_ALIGNMENT, 0);
    block[999] = 42;
    rt_shelf_put(shelf, workspace);

    workspace = rt_shelf_take(shelf, 2);
    assert_ptr_equal(rt_workspace_block(workspace, 1, 10), block);
    assert_int_equal(block[999], 42);
    memset(rt_workspace_block(workspace, 1, 5 << 20), 0, 5 << 20);
    rt_shelf_put(shelf, workspace);
}

TEST(calls_in_progress_never_share_a_workspace)
{
    rt_buffer *shelf = rt_buffer_defer(scratch(), rt_shelf_new());
    rt_workspace *taken[100];
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < COUNT_OF(taken); i++) {
            taken[i] = rt_shelf_take(shelf, round);
            *(int *)rt_workspace_block(taken[i], round - 1, sizeof(int)) = i;
        }
        for (int i = 0; i < COUNT_OF(taken); i++) {
            assert_int_equal(*(int *)rt_workspace_block(taken[i], round - 1, sizeof(int)), i);
            rt_shelf_put(shelf, taken[i]);
        }
    }
}

TEST(a_released_output_is_lent_again_and_may_outlive_the_shelf)
{
    const size_t bytes = 1 << 20;
    rt_buffer *shelf = rt_shelf_new();
    rt_buffer *first = rt_shelf_lend(shelf, bytes);
    rt_buffer *second = rt_shelf_lend(shelf, bytes);
    char *memory = first->data;
    assert_ptr_not_equal(second->data, memory);
    memory[bytes - 1] = 42;
    rt_buffer_release(first);

    rt_buffer *third = rt_shelf_lend(shelf, bytes + 1);
    assert_ptr_equal(third->data, memory);
    assert_int_equal(memory[bytes - 1], 42);
    rt_buffer_release(third);
    rt_buffer *larger = rt_shelf_lend(shelf, 3 * bytes);
    rt_buffer_release(shelf);
    memset(larger->data, 0, 3 * bytes);
    rt_buffer_release(larger);
    rt_buffer_release(second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workspace_keeps_its_blocks_for_the_next_call),
        cmocka_unit_test(calls_in_progress_never_share_a_workspace),
        cmocka_unit_test(a_released_output_is_lent_again_and_may_outlive_the_shelf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
