#include "runtime/workspace.h"

#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "runtime/random.h"

#define POOL_SLOTS 64

/* The C library keeps smaller blocks for reuse by itself. */
#define MIN_SPARE_BYTES ((size_t)64 << 10)

/* Headroom, so that slowly growing sizes, as in decoding, do not allocate on every call. */
#define HEADROOM_DIVISOR 8

struct rt_workspace {
    int block_count;
    bool is_large; /* Some block is large enough for rt_demand_trim. */
    rt_workspace *nested;
    rt_buffer *blocks[];
};

typedef struct pool_slots {
    rt_generator generator;
    _Atomic(rt_workspace *) idle[POOL_SLOTS];
    _Atomic(rt_buffer *) spares[POOL_SLOTS]; /* Memory of outputs that were released. */
    _Atomic double next_sweep;               /* 0 until the pool has held anything large. */
} pool_slots;

static void free_workspace(rt_workspace *workspace)
{
    if (!workspace)
        return;
    for (int i = 0; i < workspace->block_count; i++)
        rt_buffer_release(workspace->blocks[i]);
    free_workspace(workspace->nested);
    memory_free(workspace);
}

/* Returns `workspace`, which may be NULL, or replaces it if it has too few blocks. */
static rt_workspace *with_blocks(rt_workspace *workspace, int block_count)
{
    if (workspace && workspace->block_count >= block_count)
        return workspace;
    free_workspace(workspace);
    workspace = memory_alloc(sizeof *workspace + (size_t)block_count * sizeof(rt_buffer *));
    workspace->block_count = block_count;
    return workspace;
}

static bool holds_large_block(const rt_workspace *workspace)
{
    return workspace && (workspace->is_large || holds_large_block(workspace->nested));
}

static void empty_pool(void *context)
{
    pool_slots *slots = context;
    for (int i = 0; i < POOL_SLOTS; i++) {
        free_workspace(atomic_load(&slots->idle[i]));
        rt_buffer_release(atomic_load(&slots->spares[i]));
    }
}

rt_buffer *rt_buffer_pool_new(void)
{
    rt_buffer *buffer_pool = rt_buffer_new(sizeof(pool_slots));
    pool_slots *slots = buffer_pool->data;
    slots->generator = (rt_generator){0};
    for (int i = 0; i < POOL_SLOTS; i++) {
        atomic_init(&slots->idle[i], NULL);
        atomic_init(&slots->spares[i], NULL);
    }
    atomic_init(&slots->next_sweep, 0);
    buffer_pool->release = empty_pool;
    buffer_pool->context = slots;
    return buffer_pool;
}

rt_generator *rt_buffer_pool_generator(rt_buffer *buffer_pool)
{
    return &((pool_slots *)buffer_pool->data)->generator;
}

rt_workspace *rt_buffer_pool_take_workspace(rt_buffer *buffer_pool, int block_count)
{
    pool_slots *slots = buffer_pool->data;
    rt_workspace *workspace = NULL;
    for (int i = 0; i < POOL_SLOTS && !workspace; i++)
        if (atomic_load_explicit(&slots->idle[i], memory_order_relaxed))
            workspace = atomic_exchange(&slots->idle[i], NULL);
    return with_blocks(workspace, block_count);
}

rt_workspace *rt_workspace_nested(rt_workspace *workspace, int block_count)
{
    rt_workspace *nested = workspace->nested;
    workspace->nested = NULL;
    return workspace->nested = with_blocks(nested, block_count);
}

static void put_workspace(pool_slots *slots, rt_workspace *workspace)
{
    for (int i = 0; i < POOL_SLOTS; i++) {
        rt_workspace *vacant = NULL;
        if (atomic_compare_exchange_strong(&slots->idle[i], &vacant, workspace))
            return;
    }
    free_workspace(workspace);
}

static void put_spare(pool_slots *slots, rt_buffer *spare)
{
    for (int i = 0; i < POOL_SLOTS; i++) {
        rt_buffer *vacant = NULL;
        if (atomic_compare_exchange_strong(&slots->spares[i], &vacant, spare))
            return;
    }
    rt_buffer_release(spare);
}

static void trim_buffer(rt_buffer *buffer, double now)
{
    if (buffer)
        rt_demand_trim(&buffer->demand, buffer->data, buffer->bytes, now);
}

static void trim_blocks(rt_workspace *workspace, double now)
{
    for (int i = 0; workspace->is_large && i < workspace->block_count; i++)
        trim_buffer(workspace->blocks[i], now);
    if (workspace->nested)
        trim_blocks(workspace->nested, now);
}

/* Trims idle memory, since what a burst of calls has left in the pool may never be taken again. */
static void sweep(pool_slots *slots, double now)
{
    for (int i = 0; i < POOL_SLOTS; i++) {
        rt_workspace *workspace = atomic_exchange(&slots->idle[i], NULL);
        if (workspace) {
            trim_blocks(workspace, now);
            put_workspace(slots, workspace);
        }
        rt_buffer *spare = atomic_exchange(&slots->spares[i], NULL);
        if (spare) {
            trim_buffer(spare, now);
            put_spare(slots, spare);
        }
    }
}

static void start_sweeping(pool_slots *slots)
{
    if (atomic_load_explicit(&slots->next_sweep, memory_order_relaxed) == 0)
        slots->next_sweep = clock_coarse_seconds() + RT_DEMAND_SECONDS;
}

void rt_buffer_pool_put_workspace(rt_buffer *buffer_pool, rt_workspace *workspace)
{
    pool_slots *slots = buffer_pool->data;
    if (holds_large_block(workspace))
        start_sweeping(slots);
    double due = atomic_load_explicit(&slots->next_sweep, memory_order_relaxed);
    double now = due == 0 ? 0 : clock_coarse_seconds();
    trim_blocks(workspace, now);
    put_workspace(slots, workspace);
    if (now > due &&
        atomic_compare_exchange_strong(&slots->next_sweep, &due, now + RT_DEMAND_SECONDS))
        sweep(slots, now);
}

/* Discards the pages first, since malloc could keep them for the life of the process. */
static void release_outgrown(rt_buffer *buffer)
{
    if (buffer && buffer->bytes >= RT_DEMAND_MIN_BYTES)
        memory_discard(buffer->data, buffer->bytes);
    rt_buffer_release(buffer);
}

void *rt_workspace_block(rt_workspace *workspace, int block, int64_t bytes)
{
    rt_buffer **slot = &workspace->blocks[block];
    if (!*slot || (*slot)->bytes < (size_t)bytes) {
        size_t headroom = *slot ? (*slot)->bytes / HEADROOM_DIVISOR : 0;
        release_outgrown(*slot);
        *slot = NULL;
        *slot = rt_buffer_new_resident((size_t)bytes + headroom);
        workspace->is_large |= (*slot)->bytes >= RT_DEMAND_MIN_BYTES;
    }
    rt_demand_note(&(*slot)->demand, (size_t)bytes);
    return (*slot)->data;
}

/* An output backed by a spare buffer, which returns to the pool with the output's last
 * reference. */
typedef struct loan {
    rt_buffer *buffer_pool;
    rt_buffer *spare;
} loan;

/* If no spare fits, one is freed, so that spares never outnumber the peak of live outputs. */
static rt_buffer *take_spare(pool_slots *slots, size_t bytes)
{
    int wrong_size = -1;
    for (int i = 0; i < POOL_SLOTS; i++) {
        if (!atomic_load_explicit(&slots->spares[i], memory_order_relaxed))
            continue;
        rt_buffer *spare = atomic_exchange(&slots->spares[i], NULL);
        if (spare && spare->bytes >= bytes && spare->bytes / 2 < bytes)
            return spare;
        if (spare) {
            put_spare(slots, spare);
            wrong_size = i;
        }
    }
    if (wrong_size >= 0)
        release_outgrown(atomic_exchange(&slots->spares[wrong_size], NULL));
    return rt_buffer_new_resident(bytes + bytes / HEADROOM_DIVISOR);
}

static void end_loan(void *context)
{
    loan lent = *(const loan *)context;
    put_spare(lent.buffer_pool->data, lent.spare);
    rt_buffer_release(lent.buffer_pool);
}

rt_buffer *rt_buffer_pool_acquire(rt_buffer *buffer_pool, size_t bytes)
{
    if (bytes < MIN_SPARE_BYTES || bytes > PTRDIFF_MAX)
        return rt_buffer_new(bytes);
    rt_buffer *output = rt_buffer_new(sizeof(loan));
    CATCH(frame) {
        rt_buffer_release(output);
        raise_again();
    }
    loan *lent = output->data;
    lent->spare = take_spare(buffer_pool->data, bytes);
    rt_demand_note(&lent->spare->demand, bytes);
    if (lent->spare->bytes >= RT_DEMAND_MIN_BYTES)
        start_sweeping(buffer_pool->data);
    lent->buffer_pool = rt_buffer_retain(buffer_pool);
    *output = (rt_buffer){1, lent->spare->data, bytes, end_loan, .context = lent};
    return output;
}
