/* The emulator itself: it must fail what a GPU may get wrong, and count what a GPU would pay. */
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/memory.h"
#include "tests/gpu/gpu.h"
#include "tests/support/testing.h"

#define THREADS 64
#define BYTES ((size_t)THREADS * 128)

static void *new_memory(void)
{
    cuda_enter(1);
    return rt_buffer_defer(scratch(), cuda_allocate_uncached(1, BYTES))->data;
}

/* Runs one block. %t is the thread's number, %own its 16 bytes of shared memory, %other those of
 * the like thread of the other warp, and %global the memory. Returns the fault, or "". */
static const char *run(const char *code)
{
    void *memory = new_memory();
    const char *ptx =
        arena_format(scratch(),
                     ".visible .entry entry(.param .u64 memory) { .shared .align 16 .b8 area[8192];"
                     "ld.param.u64 %%global, [memory]; cvt.u64.u32 %%t, %%tid.x; mad.lo.u64 %%own, "
                     "%%t, 16, area;"
                     "xor.b64 %%other, %%own, 512; %s ret; }",
                     code);
    cuda_handle module = NULL;
    if (cuda.cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL) != CUDA_OK)
        return "refused";
    mock.counts = (gpu_counts){0};
    assert_int_equal(cuda.cuLaunchKernel(module, 1, 1, 1, THREADS, 1, 1, 0, CUDA_THREAD_STREAM,
                                         (void *[]){(void *)&memory}, NULL),
                     CUDA_OK);
    const char *fault = "";
    int status = cuda.cuStreamSynchronize(CUDA_THREAD_STREAM);
    if (status != CUDA_OK)
        (void)cuda.cuGetErrorString(status, &fault);
    assert_int_equal(cuda.cuModuleUnload(module), CUDA_OK);
    return fault;
}

#define WRITE "st.shared.u32 [%own], 1;"
#define READ "ld.shared.u32 %x, [%other];"
#define COPY "cp.async.cg.shared.global [%own], [%global], 16; cp.async.commit_group;"
#define BARRIER "bar.sync 0;"

TEST(what_depends_on_timing_fails)
{
    static const char *const cases[][2] = {
        {WRITE BARRIER READ, ""},
        {WRITE READ, "races"},
        {WRITE BARRIER READ WRITE, "races"},
        {COPY "cp.async.wait_group 0;" BARRIER READ, ""},
        {COPY "cp.async.wait_group 1;" BARRIER READ, "races"}, /* It may land late. */
        {COPY BARRIER "cp.async.wait_group 0;" READ, "races"},
        {READ COPY BARRIER "cp.async.wait_group 0;", "races"}, /* It may land early. */
        {"setp.lt.u64 %p, %t, 32; @%p bra late;" BARRIER "ret; late:" BARRIER, "same barrier"},
        {"setp.eq.u64 %p, %t, 5; @%p ret;" BARRIER, "never come"},
        {"ld.global.u32 %x, [%global+2];", "misaligned"},
        {"ld.global.u32 %x, [%global+8192];", "out of bounds"},
        {"st.shared.u32 [%own+8192], 1;", "out of bounds"},
        {"add.f32 %x, %x, %x;", "refused"},
        {"vote.all.pred %p, %p;", "refused"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *fault = run(cases[i][0]);
        assert_contains(fault, cases[i][1]);
        assert_int_equal(*fault != 0, *cases[i][1] != 0);
    }
}

TEST(conflicts_and_sectors_are_counted)
{
    static const struct {
        int stride;
        const char *load;
        int conflicts; /* For each warp, like the next. */
        int sectors;
    } cases[] = {{0, "u32 %x", 0, 1},
                 {4, "u32 %x", 0, 4},
                 {8, "u32 %x", 1, 8},
                 {128, "u32 %x", 31, 32},
                 {8, "u64 %x", 0, 8},
                 {16, "v2.u64 {%x, %y}", 0, 16},
                 {64, "v2.u64 {%x, %y}", 4 * 3, 32}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(run(arena_format(scratch(),
                                             "mul.lo.u64 %%a, %%t, %d; ld.shared.%s, [%%a];"
                                             "add.u64 %%a, %%a, %%global; ld.global.%s, [%%a];",
                                             cases[i].stride, cases[i].load, cases[i].load)),
                            "");
        assert_int_equal(mock.counts.bank_conflicts, 2 * cases[i].conflicts);
        assert_int_equal(mock.counts.sectors, 2 * cases[i].sectors);
    }
    assert_string_equal(run("mul.lo.u64 %a, %t, 128; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%w, "
                            "%x, %y, %z}, [%a];"),
                        "");
    assert_int_equal(mock.counts.bank_conflicts, 2 * 4 * 7);
}

TEST(the_host_cannot_read_the_gpus_memory)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(writev(ends[1], &(struct iovec){new_memory(), 1}, 1), -1);
    assert_int_equal(close(ends[0]) | close(ends[1]), 0);
}

TEST(work_runs_only_when_a_wait_needs_it)
{
    void *memory = new_memory();
    char seen = 0;
    cuda_upload(1, memory, "a", 1);
    assert_int_equal(cuda.cuMemcpyDtoHAsync_v2(&seen, memory, 1, CUDA_LEGACY_STREAM), CUDA_OK);
    cuda_wait();
    assert_int_equal(seen, 0);
    cuda_upload(1, memory, "b", 1);
    assert_int_equal(seen, 'a');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_depends_on_timing_fails),
        cmocka_unit_test(conflicts_and_sectors_are_counted),
        cmocka_unit_test(the_host_cannot_read_the_gpus_memory),
        cmocka_unit_test(work_runs_only_when_a_wait_needs_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
