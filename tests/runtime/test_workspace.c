#include <sys/mman.h>
#include <unistd.h>

#include "runtime/destination.h"
#include "runtime/workspace.h"
#include "tests/support/allocations.h"
#include "tests/support/testing.h"

TEST(a_workspace_keeps_its_blocks_for_the_next_call)
{
    rt_buffer *buffer_pool = rt_buffer_defer(scratch(), rt_buffer_pool_new());
    rt_workspace *workspace = rt_buffer_pool_take_workspace(buffer_pool, 2);
    char *block = rt_workspace_block(workspace, 1, 1000);
    assert_int_equal((uintptr_t)block % MEMORY_ALIGNMENT, 0);
    block[999] = 42;
    rt_buffer_pool_put_workspace(buffer_pool, workspace);

    workspace = rt_buffer_pool_take_workspace(buffer_pool, 2);
    assert_ptr_equal(rt_workspace_block(workspace, 1, 10), block);
    assert_int_equal(block[999], 42);
    memset(rt_workspace_block(workspace, 1, 5 << 20), 0, 5 << 20);
    rt_buffer_pool_put_workspace(buffer_pool, workspace);
}

TEST(calls_in_progress_never_share_a_workspace)
{
    rt_buffer *buffer_pool = rt_buffer_defer(scratch(), rt_buffer_pool_new());
    rt_workspace *taken[100];
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < COUNT_OF(taken); i++) {
            taken[i] = rt_buffer_pool_take_workspace(buffer_pool, round);
            *(int *)rt_workspace_block(taken[i], round - 1, sizeof(int)) = i;
        }
        for (int i = 0; i < COUNT_OF(taken); i++) {
            assert_int_equal(*(int *)rt_workspace_block(taken[i], round - 1, sizeof(int)), i);
            rt_buffer_pool_put_workspace(buffer_pool, taken[i]);
        }
    }
}

TEST(a_released_output_is_lent_again_and_may_outlive_the_shelf)
{
    const size_t bytes = 1 << 20;
    rt_buffer *buffer_pool = rt_buffer_pool_new();
    rt_buffer *first = rt_buffer_pool_acquire(buffer_pool, bytes);
    rt_buffer *second = rt_buffer_pool_acquire(buffer_pool, bytes);
    char *memory = first->data;
    assert_ptr_not_equal(second->data, memory);
    memory[bytes - 1] = 42;
    rt_buffer_release(first);

    rt_buffer *third = rt_buffer_pool_acquire(buffer_pool, bytes + 1);
    assert_ptr_equal(third->data, memory);
    assert_int_equal(memory[bytes - 1], 42);
    rt_buffer_release(third);
    rt_buffer *larger = rt_buffer_pool_acquire(buffer_pool, 3 * bytes);
    rt_buffer_release(buffer_pool);
    memset(larger->data, 0, 3 * bytes);
    rt_buffer_release(larger);
    rt_buffer_release(second);
}

#define LARGE ((size_t)16 << 20)

static bool is_resident(const char *address)
{
    unsigned char state = 0;
    const char *page = address - (uintptr_t)address % (size_t)getpagesize();
    assert_int_equal(mincore((void *)page, 1, &state), 0);
    return state & 1;
}

TEST(only_what_a_whole_period_has_not_needed_is_discarded)
{
    char *block = memset(rt_buffer_defer(scratch(), rt_buffer_new(LARGE))->data, 7, LARGE);
    const struct {
        double now;
        size_t needed;
        bool is_kept;
    } calls[] = {{10, LARGE, true}, {11, 100, true},   {12, LARGE / 2, true}, {12.5, LARGE, true},
                 {13, 100, true},   {13.9, 100, true}, {14, LARGE / 4, false}};
    rt_demand demand = {0};
    for (int i = 0; i < COUNT_OF(calls); i++) {
        rt_demand_note(&demand, calls[i].needed);
        rt_demand_trim(&demand, block, LARGE, calls[i].now);
        assert_int_equal(is_resident(block + LARGE / 2), calls[i].is_kept);
        assert_int_equal(block[calls[i].needed - 1], 7);
    }
}

static char *claim(dg_buffer *output, size_t bytes, rt_buffer *buffer_pool)
{
    rt_tensor wanted = rt_tensor_describe(DG_UINT8, 1, &(int64_t){(int64_t)bytes});
    return rt_destination_reserve(output, 0, &wanted, buffer_pool);
}

TEST(the_memory_of_a_burst_of_large_calls_goes_back_while_small_ones_go_on)
{
    rt_buffer *buffer_pool = rt_buffer_defer(scratch(), rt_buffer_pool_new());
    rt_workspace *both[] = {rt_buffer_pool_take_workspace(buffer_pool, 1),
                            rt_buffer_pool_take_workspace(buffer_pool, 1)};
    rt_buffer *released = rt_buffer_pool_acquire(buffer_pool, LARGE);
    dg_buffer kept = {0};
    char *large[] = {rt_workspace_block(both[0], 0, LARGE), rt_workspace_block(both[1], 0, LARGE),
                     released->data, claim(&kept, LARGE, buffer_pool)};
    for (int i = 0; i < COUNT_OF(large); i++)
        memset(large[i], 7, LARGE);
    rt_buffer *held = rt_buffer_defer(scratch(), rt_buffer_pool_acquire(buffer_pool, LARGE));
    memset(held->data, 7, LARGE);
    rt_buffer_release(released);
    rt_buffer_pool_put_workspace(buffer_pool, both[0]);
    rt_buffer_pool_put_workspace(buffer_pool, both[1]);

    int64_t allocations = allocations_made();
    int left = COUNT_OF(large);
    for (int call = 0; call < 6000 && left > 0; call++) {
        rt_workspace *workspace = rt_buffer_pool_take_workspace(buffer_pool, 1);
        (void)rt_workspace_block(workspace, 0, 100);
        assert_ptr_equal(claim(&kept, 100, buffer_pool), large[3]);
        rt_buffer_pool_put_workspace(buffer_pool, workspace);
        usleep(10000);
        left = 0;
        for (int i = 0; i < COUNT_OF(large); i++)
            left += is_resident(large[i] + LARGE / 2);
    }
    assert_int_equal(left, 0);
    assert_int_equal(allocations_made(), allocations);
    assert_int_equal(((char *)held->data)[LARGE / 2], 7);
    dg_buffer_release(&kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workspace_keeps_its_blocks_for_the_next_call),
        cmocka_unit_test(calls_in_progress_never_share_a_workspace),
        cmocka_unit_test(a_released_output_is_lent_again_and_may_outlive_the_shelf),
        cmocka_unit_test(only_what_a_whole_period_has_not_needed_is_discarded),
        cmocka_unit_test(the_memory_of_a_burst_of_large_calls_goes_back_while_small_ones_go_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
