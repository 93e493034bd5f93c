#include "runtime/workspace.h"

#include <stdint.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/memory.h"

#define SHELF_PLACES 64
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

struct rt_workspace {
    int block_count;
    rt_buffer *blocks[];
};

typedef struct shelf_places {
    _Atomic(rt_workspace *) idle[SHELF_PLACES];
} shelf_places;

static void free_workspace(rt_workspace *workspace)
{
    for (int i = 0; workspace && i < workspace->block_count; i++)
        rt_buffer_release(workspace->blocks[i]);
    memory_free(workspace);
}

static void free_idle_workspaces(void *context)
{
    shelf_places *places = context;
    for (int i = 0; i < SHELF_PLACES; i++)
        free_workspace(atomic_load(&places->idle[i]));
}

rt_buffer *rt_shelf_new(void)
{
    rt_buffer *shelf = rt_buffer_new(sizeof(shelf_places));
    shelf_places *places = shelf->data;
    for (int i = 0; i < SHELF_PLACES; i++)
        atomic_init(&places->idle[i], NULL);
    shelf->release = free_idle_workspaces;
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
        /* Sizes that creep up, as in decoding, should not allocate on every call. */
        size_t headroom = *place ? (*place)->bytes / 8 : 0;
        rt_buffer_release(*place);
        *place = NULL;
        *place = rt_buffer_new_resident((size_t)bytes + headroom);
    }
    return (*place)->data;
}

rt_buffer *rt_buffer_new_resident(size_t bytes)
{
    rt_buffer *buffer = rt_buffer_new(bytes);
    size_t lead = -(uintptr_t)buffer->data % HUGE_PAGE_BYTES;
    if (bytes >= lead + HUGE_PAGE_BYTES)
        (void)madvise((char *)buffer->data + lead, (bytes - lead) & ~(HUGE_PAGE_BYTES - 1),
                      MADV_HUGEPAGE);
    return buffer;
}
