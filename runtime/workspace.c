#include "runtime/workspace.h"

#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

#define SHELF_PLACES 64

/* The C library keeps smaller blocks for reuse by itself. */
#define SMALLEST_SPARE_BYTES ((size_t)64 << 10)

/* Sizes that creep up, as in decoding, should not allocate on every call. */
#define HEADROOM_SHARE 8

struct rt_workspace {
    int block_count;
    rt_buffer *blocks[];
};

typedef struct shelf_places {
    _Atomic(rt_workspace *) idle[SHELF_PLACES];
    _Atomic(rt_buffer *) spares[SHELF_PLACES]; /* Memory of outputs that were released. */
} shelf_places;

static void free_workspace(rt_workspace *workspace)
{
    for (int i = 0; workspace && i < workspace->block_count; i++)
        rt_buffer_release(workspace->blocks[i]);
    memory_free(workspace);
}

static void empty_shelf(void *context)
{
    shelf_places *places = context;
    for (int i = 0; i < SHELF_PLACES; i++) {
        free_workspace(atomic_load(&places->idle[i]));
        rt_buffer_release(atomic_load(&places->spares[i]));
    }
}

rt_buffer *rt_shelf_new(void)
{
    rt_buffer *shelf = rt_buffer_new(sizeof(shelf_places));
    shelf_places *places = shelf->data;
    for (int i = 0; i < SHELF_PLACES; i++) {
        atomic_init(&places->idle[i], NULL);
        atomic_init(&places->spares[i], NULL);
    }
    shelf->release = empty_shelf;
    shelf->context = places;
    return shelf;
}

rt_workspace *rt_shelf_take(rt_buffer *shelf, int block_count)
{
    shelf_places *places = shelf->data;
    rt_workspace *workspace = NULL;
    for (int i = 0; i < SHELF_PLACES && !workspace; i++)
        if (atomic_load_explicit(&places->idle[i], memory_order_relaxed))
            workspace = atomic_exchange(&places->idle[i], NULL);
    if (workspace && workspace->block_count >= block_count)
        return workspace;
    free_workspace(workspace);
    workspace = memory_alloc(sizeof *workspace + (size_t)block_count * sizeof(rt_buffer *));
    workspace->block_count = block_count;
    return workspace;
}

void rt_shelf_put(rt_buffer *shelf, rt_workspace *workspace)
{
    shelf_places *places = shelf->data;
    for (int i = 0; i < SHELF_PLACES; i++) {
        rt_workspace *vacant = NULL;
        if (atomic_compare_exchange_strong(&places->idle[i], &vacant, workspace))
            return;
    }
    free_workspace(workspace);
}

void *rt_workspace_block(rt_workspace *workspace, int block, int64_t bytes)
{
    rt_buffer **place = &workspace->blocks[block];
    if (!*place || (*place)->bytes < (size_t)bytes) {
        size_t headroom = *place ? (*place)->bytes / HEADROOM_SHARE : 0;
        rt_buffer_release(*place);
        *place = NULL;
        *place = rt_buffer_new_resident((size_t)bytes + headroom);
    }
    return (*place)->data;
}

/* An output over a spare, which goes back to the shelf with the output's last reference. */
typedef struct loan {
    rt_buffer *shelf;
    rt_buffer *spare;
} loan;

static void put_spare(shelf_places *places, rt_buffer *spare)
{
    for (int i = 0; i < SHELF_PLACES; i++) {
        rt_buffer *vacant = NULL;
        if (atomic_compare_exchange_strong(&places->spares[i], &vacant, spare))
            return;
    }
    rt_buffer_release(spare);
}

/* If none fits, one that does not is freed, so spares never outnumber the outputs once in use. */
static rt_buffer *take_spare(shelf_places *places, size_t bytes)
{
    int misfit = -1;
    for (int i = 0; i < SHELF_PLACES; i++) {
        if (!atomic_load_explicit(&places->spares[i], memory_order_relaxed))
            continue;
        rt_buffer *spare = atomic_exchange(&places->spares[i], NULL);
        if (spare && spare->bytes >= bytes && spare->bytes / 2 < bytes)
            return spare;
        if (spare) {
            put_spare(places, spare);
            misfit = i;
        }
    }
    if (misfit >= 0)
        rt_buffer_release(atomic_exchange(&places->spares[misfit], NULL));
    return rt_buffer_new_resident(bytes + bytes / HEADROOM_SHARE);
}

static void end_loan(void *context)
{
    loan lent = *(const loan *)context;
    put_spare(lent.shelf->data, lent.spare);
    rt_buffer_release(lent.shelf);
}

rt_buffer *rt_shelf_lend(rt_buffer *shelf, size_t bytes)
{
    if (bytes < SMALLEST_SPARE_BYTES || bytes > PTRDIFF_MAX)
        return rt_buffer_new(bytes);
    rt_buffer *output = rt_buffer_new(sizeof(loan));
    CATCH(frame) {
        rt_buffer_release(output);
        raise_again();
    }
    loan *lent = output->data;
    lent->spare = take_spare(shelf->data, bytes);
    lent->shelf = rt_buffer_retain(shelf);
    *output = (rt_buffer){1, lent->spare->data, bytes, end_loan, lent};
    return output;
}
