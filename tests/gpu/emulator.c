/* Each thread of a block is a fiber that runs until it must wait for others. They take turns in an
 * order that flips with every block, so that a missing barrier gives a wrong result. */
#include "tests/gpu/emulator.h"

#include <ucontext.h>

#include "base/dtype.h"
#include "tests/support/testing.h"

#define WARP 32
#define STACK_BYTES (256 << 10)
#define MOST_COPIES 16
#define COPY_BYTES 16
#define MMA_WORDS 6
#define SWITCHES_STACKS __attribute__((noinline, no_sanitize("address")))

typedef enum thread_state {
    READY,
    AT_WARP,
    AT_BARRIER,
    FINISHED
} thread_state;

typedef struct fiber {
    void *resume[5];
    thread_state state;
    uint32_t offered[2][MMA_WORDS]; /* In turns, since others may still be reading the last. */
    int turn;
    int copy_count;
    uint64_t copies[MOST_COPIES][2];
} fiber;

_Alignas(RT_GPU_ALIGNMENT) char emulator_shared[];
static fiber fibers[RT_GPU_THREADS];
static void *scheduler[5];
static struct {
    const emulated_kernel *kernel;
    void **parameters;
    unsigned shared_bytes;
    unsigned block;
    int thread;
    const char *fault;
} now;

SWITCHES_STACKS static void jump(void **to)
{
    __builtin_longjmp(to, 1);
}

SWITCHES_STACKS static void switch_stacks(void **from, void **to)
{
    if (__builtin_setjmp(from) == 0)
        jump(to);
}

/* Through a pointer, or the compiler would assume that registers which it does not name survive. */
static void (*volatile switch_to)(void **from, void **to) = switch_stacks;

static void pause_as(thread_state state)
{
    fibers[now.thread].state = state;
    switch_to(fibers[now.thread].resume, scheduler);
}

/* The thread never goes on, since the next launch starts new fibers. */
static void stop_unless(bool holds, const char *fault)
{
    if (!holds) {
        now.fault = fault;
        pause_as(FINISHED);
    }
}

static void fiber_main(void)
{
    for (;;) {
        pause_as(FINISHED);
        void (*entry)(const void *, int64_t, int64_t, int64_t) = NULL;
        memcpy((void *)&entry, (const void *)&now.kernel->code->data, sizeof entry);
        int64_t **given = (int64_t **)now.parameters;
        entry(given[0], *given[1], *given[2], *given[3]);
    }
}

SWITCHES_STACKS static void start_fiber(ucontext_t *context)
{
    if (__builtin_setjmp(scheduler) == 0)
        setcontext(context);
}

static void start_fibers(void)
{
    static char stacks[RT_GPU_THREADS][STACK_BYTES];
    static ucontext_t context;
    for (now.thread = 0; now.thread < RT_GPU_THREADS; now.thread++) {
        assert_int_equal(getcontext(&context), 0);
        context.uc_stack = (stack_t){.ss_sp = stacks[now.thread], .ss_size = STACK_BYTES};
        makecontext(&context, fiber_main, 0);
        void (*volatile start)(ucontext_t *) = start_fiber;
        start(&context);
    }
}

static bool release(fiber *first, int count, thread_state state)
{
    for (int i = 0; i < count; i++)
        if (first[i].state != state)
            return false;
    for (int i = 0; i < count; i++)
        first[i].state = READY;
    return true;
}

/* A warp runs as far as it can before the next starts. */
static void run_warp(int first, bool backwards)
{
    do {
        for (int i = 0; i < WARP && !now.fault; i++) {
            now.thread = first + (backwards ? WARP - 1 - i : i);
            if (fibers[now.thread].state == READY)
                switch_to(scheduler, fibers[now.thread].resume);
        }
    } while (!now.fault && release(&fibers[first], WARP, AT_WARP));
}

static void run_block(void)
{
    static bool backwards;
    backwards = !backwards;
    memset(emulator_shared, 0xff, now.kernel->static_shared_bytes);
    memset(emulator_shared + EMULATED_STATIC_SHARED_BYTES, 0xff, now.shared_bytes);
    for (int i = 0; i < RT_GPU_THREADS; i++) {
        fibers[i].state = READY;
        fibers[i].turn = fibers[i].copy_count = 0;
    }
    do {
        for (int first = 0; first < RT_GPU_THREADS; first += WARP)
            run_warp(backwards ? RT_GPU_THREADS - WARP - first : first, backwards);
    } while (!now.fault && release(fibers, RT_GPU_THREADS, AT_BARRIER));
    if (!now.fault && !release(fibers, RT_GPU_THREADS, FINISHED))
        now.fault = "threads wait for others that never come";
}

const char *emulator_launch(const emulated_kernel *kernel, unsigned blocks, unsigned shared_bytes,
                            void **parameters)
{
    if (!now.kernel || now.fault)
        start_fibers();
    now.kernel = kernel;
    now.parameters = parameters;
    now.shared_bytes = shared_bytes;
    now.fault = NULL;
    for (now.block = 0; now.block < blocks && !now.fault; now.block++)
        run_block();
    return now.fault;
}

static bool is_shared(uintptr_t address, size_t bytes)
{
    size_t offset = address - (uintptr_t)emulator_shared;
    if (offset < EMULATED_STATIC_SHARED_BYTES)
        return offset + bytes <= now.kernel->static_shared_bytes;
    return offset < sizeof emulator_shared &&
           offset + bytes <= EMULATED_STATIC_SHARED_BYTES + now.shared_bytes;
}

void emulator_check_access(uintptr_t address, size_t bytes, size_t alignment)
{
    stop_unless((address & (alignment - 1)) == 0, "a misaligned access");
    stop_unless(is_shared(address, bytes) || mock_owns(address, bytes), "an access out of bounds");
}

static void read_thread(uint64_t *words)
{
    words[0] = (uint64_t)now.thread;
}

static void read_block(uint64_t *words)
{
    words[0] = now.block;
}

static void barrier(uint64_t *words)
{
    words[0] = 0;
    pause_as(AT_BARRIER);
}

/* Shows the words to the warp, and waits until all of it has done so. */
static void offer(const uint64_t *words, int count)
{
    fiber *self = &fibers[now.thread];
    self->turn = !self->turn;
    for (int i = 0; i < count; i++)
        self->offered[self->turn][i] = (uint32_t)words[i];
    pause_as(AT_WARP);
}

static uint32_t offered(int member, int word)
{
    return fibers[now.thread / WARP * WARP + member].offered[fibers[now.thread].turn][word];
}

static void shuffle(uint64_t *words)
{
    offer(words + 1, 1);
    words[0] = offered((int)(words[2] % WARP), 0);
}

static void copy_later(uint64_t *words)
{
    fiber *self = &fibers[now.thread];
    stop_unless((words[0] | words[1]) % COPY_BYTES == 0, "a misaligned copy");
    stop_unless(is_shared(words[0], COPY_BYTES) && mock_owns(words[1], COPY_BYTES),
                "a copy out of bounds");
    stop_unless(self->copy_count < MOST_COPIES, "copies that nothing awaits");
    memcpy(self->copies[self->copy_count++], words, sizeof self->copies[0]);
}

static void await_copies(uint64_t *words)
{
    words[0] = 0;
    for (fiber *self = &fibers[now.thread]; self->copy_count > 0;) {
        void *ends[2];
        memcpy((void *)ends, self->copies[--self->copy_count], sizeof ends);
        memcpy(ends[0], ends[1], COPY_BYTES);
    }
}

static void round_to_tf32(uint64_t *words)
{
    uint32_t bits = (uint32_t)words[0];
    words[0] = (bits & INT32_MAX) > 0x7f800000 ? INT32_MAX : (bits + 0x1000) & ~0x1fffU;
}

/* Element k of a line. A fragment's word has it in one of the line's four threads. */
static double fragment(dg_dtype dtype, int line, int k, int first_word, int word_step)
{
    int size = dtype == DG_FLOAT32 ? 4 : 2;
    int word = k * size / 4;
    uint32_t bits = offered(line * 4 + word % 4, first_word + word / 4 * word_step);
    return element_load_float(dtype, (char *)&bits + k * size % 4);
}

static void multiply(uint64_t *words, dg_dtype dtype)
{
    offer(words, MMA_WORDS);
    int member = now.thread % WARP;
    float sums[4];
    for (int i = 0; i < 4; i++) {
        double sum = element_load_float(DG_FLOAT32, &words[MMA_WORDS + i]);
        for (int k = 0; k < (dtype == DG_FLOAT32 ? 8 : 16); k++)
            sum += fragment(dtype, member / 4, k, i / 2, 2) *
                   fragment(dtype, member % 4 * 2 + i % 2, k, 4, 1);
        sums[i] = (float)sum;
    }
    memcpy(words, sums, sizeof sums);
}

static void multiply_float16(uint64_t *words)
{
    multiply(words, DG_FLOAT16);
}

static void multiply_bfloat16(uint64_t *words)
{
    multiply(words, DG_BFLOAT16);
}

static void multiply_tf32(uint64_t *words)
{
    multiply(words, DG_FLOAT32);
}

emulated_intrinsic emulator_find_intrinsic(const char *name)
{
    static const struct {
        const char *name;
        emulated_intrinsic run;
    } known[] = {
        {"read.ptx.sreg.tid.x", read_thread},
        {"read.ptx.sreg.ctaid.x", read_block},
        {"barrier.cta.sync.aligned.all", barrier},
        {"barrier0", barrier},
        {"shfl.sync.idx.i32", shuffle},
        {"cp.async.cg.shared.global.16", copy_later},
        {"cp.async.wait.all", await_copies},
        {"f2tf32.rna", round_to_tf32},
        {"mma.m16n8k16.row.col.f32.f32", multiply_float16},
        {"mma.m16n8k16.row.col.bf16", multiply_bfloat16},
        {"mma.m16n8k8.row.col.tf32", multiply_tf32},
    };
    for (int i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].run;
    fail_msg("the emulator lacks the intrinsic %s", name);
    return NULL;
}
