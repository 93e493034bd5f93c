/* A block's shared memory. Each byte remembers who has used it since the last barrier, so a race
 * fails whichever thread happens to run first. An asynchronous copy counts as a write both when it
 * starts and when it is awaited, and nothing may touch its bytes in between: it may land at any
 * time. */
#include "tests/gpu/emulator/ptx.h"

#define COPY_BYTES 16
#define MAX_COPIES 256

/* A mark is the number of barriers so far, above a thread's number or one of these. */
#define WHO_BITS 9
#define SEVERAL 510U
#define IN_FLIGHT 511U

typedef struct copy {
    uint32_t address;
    int group;
    char bytes[COPY_BYTES];
} copy;

typedef struct copy_queue {
    int first;
    int end;
    int groups;
    copy items[MAX_COPIES];
} copy_queue;

static _Alignas(COPY_BYTES) char memory[MAX_SHARED_BYTES];
static uint32_t written[MAX_SHARED_BYTES];
static uint32_t seen[MAX_SHARED_BYTES];
static size_t size;
static uint32_t now;
static copy_queue queues[MAX_THREADS];

void shared_begin_block(size_t bytes)
{
    size = bytes;
    now = 1U << WHO_BITS;
    memset(memory, 0xff, bytes);
    memset(written, 0, bytes * sizeof *written);
    memset(seen, 0, bytes * sizeof *seen);
    for (int i = 0; i < MAX_THREADS; i++)
        queues[i].first = queues[i].end = queues[i].groups = 0;
}

void shared_pass_barrier(void)
{
    now += 1U << WHO_BITS;
}

static inline bool is_by_another(uint32_t mark, uint32_t own)
{
    return ((mark >= now) & (mark != own)) | (mark == IN_FLIGHT);
}

static void expect_inside(uint64_t address, size_t bytes)
{
    if (address >= size || address + bytes > size)
        ptx_fault("an access to shared memory is out of bounds");
}

VECTORISED char *shared_read(int thread, uint64_t address, size_t bytes)
{
    expect_inside(address, bytes);
    uint32_t own = now | (uint32_t)thread;
    uint32_t races = 0;
    for (size_t i = address; i < address + bytes; i++) {
        races |= is_by_another(written[i], own);
        seen[i] = is_by_another(seen[i], own) ? now | SEVERAL : own;
    }
    if (races)
        ptx_fault("a read of shared memory races with a write");
    return memory + address;
}

static void mark_written(uint64_t address, size_t bytes, uint32_t mark)
{
    for (size_t i = address; i < address + bytes; i++)
        written[i] = mark;
}

char *shared_write(int thread, uint64_t address, size_t bytes)
{
    expect_inside(address, bytes);
    uint32_t own = now | (uint32_t)thread;
    uint32_t races = 0;
    for (size_t i = address; i < address + bytes; i++)
        races |= is_by_another(written[i], own) | is_by_another(seen[i], own);
    if (races)
        ptx_fault("a write to shared memory races with another access");
    mark_written(address, bytes, own);
    return memory + address;
}

void shared_start_copy(int thread, uint64_t address, const char *from, size_t bytes)
{
    copy_queue *queue = &queues[thread];
    if (queue->end - queue->first == MAX_COPIES || bytes > COPY_BYTES)
        ptx_fault("a thread copies more at once than the emulator can hold");
    (void)shared_write(thread, address, COPY_BYTES);
    mark_written(address, COPY_BYTES, IN_FLIGHT);
    copy *started = &queue->items[queue->end++ % MAX_COPIES];
    *started = (copy){(uint32_t)address, .group = queue->groups};
    if (bytes > 0)
        memcpy(started->bytes, from, bytes);
}

void shared_commit_copies(int thread)
{
    queues[thread].groups++;
}

void shared_await_copies(int thread, int pending_groups)
{
    copy_queue *queue = &queues[thread];
    for (; queue->first < queue->end; queue->first++) {
        const copy *oldest = &queue->items[queue->first % MAX_COPIES];
        if (oldest->group >= queue->groups - pending_groups)
            return;
        memcpy(memory + oldest->address, oldest->bytes, COPY_BYTES);
        mark_written(oldest->address, COPY_BYTES, now | (uint32_t)thread);
    }
}
