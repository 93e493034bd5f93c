/* Memory stays flat: the library's own allocations exactly, and the heap, LLVM's and Z3's included,
 * to within a few bytes a round. DIMGUARD_SOAK=1 runs a thousand compiles in place of forty. */
#include <malloc.h>
#include <stdlib.h>

#include "tests/jit/harness.h"
#include "tests/jit/models.h"
#include "tests/support/allocations.h"

#define HEAP_SLACK_BYTES (32 << 10)

static int64_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

/* The first tenth warms up whatever is made once. */
static void expect_flat(void (*round)(void *, int), void *context, int rounds)
{
    for (int i = 0; i < rounds / 10; i++)
        round(context, i);
    int64_t live = allocations_live();
    int64_t heap = heap_bytes();
    for (int i = 0; i < rounds; i++)
        round(context, i);
    int64_t growth = heap_bytes() - heap;
    print_message("%d rounds grew the heap by %d bytes\n", rounds, (int)growth);
    assert_int_equal(allocations_live(), live);
    assert_true(growth <= HEAP_SLACK_BYTES);
}

#define SIZES 5

typedef struct traffic {
    dg_function *function;
    dg_tensor *inputs[SIZES];
} traffic;

/* The last size is out of bounds, and comes seldom because finding its fix takes a trace. */
static void call_once(void *context, int i)
{
    traffic *load = context;
    bool fails = i % 20000 == 0;
    dg_tensor *output = NULL;
    assert_ok(dg_scope_begin());
    assert_status(
        dg_call(load->function, &load->inputs[fails ? SIZES - 1 : i % (SIZES - 1)], &output),
        fails ? DG_ERROR_CONSTRAINT_VIOLATION : DG_OK);
    dg_scope_end();
}

TEST(a_million_calls_leave_memory_flat)
{
    traffic load = {
        compile_unary(branch_on_three, OPTIONS(DIMS("x0[0]=1:4"), .cover = true)).function,
        {sample(1, 2), sample(2, 2), sample(3, 2), sample(4, 2), sample(5, 2)}};
    assert_ok(dg_prepare(load.function, load.inputs));
#ifdef __SANITIZE_ADDRESS__
    expect_flat(call_once, &load, 50000);
#else
    expect_flat(call_once, &load, 1000000);
#endif
}

static void compile_once(void *context, int i)
{
    (void)context;
    CATCH(frame)
        raise_again();
    assert_ok(dg_scope_begin());
    /* The assumption takes Z3, and each round's code is new. */
    subject f = compile_unary(doubled, OPTIONS(ASSUME("`x0[0]` * `x0[0]` % 4 != 2"),
                                               DIMS("x0[0]=dynamic"), .threads = 1));
    assert_ok(call(f, sample(3, 2 + i)));
    assert_ok(dg_scope_end());
}

TEST(compiling_and_freeing_leaves_memory_flat)
{
    expect_flat(compile_once, NULL, getenv("DIMGUARD_SOAK") ? 1000 : 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_million_calls_leave_memory_flat),
        cmocka_unit_test(compiling_and_freeing_leaves_memory_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
