#include "base/vec.h"

#include <limits.h>
#include <string.h>

#include "base/error.h"

void *vec_reserve_one(arena *owner, void *items, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        raise_error(DG_ERROR_LIMIT, "a list grew past %d items", count);
    int grown = count < 2 ? 4 : 2 * count;
    void *moved = arena_alloc(owner, (size_t)grown, item_size);
    if (count)
        memcpy(moved, items, (size_t)count * item_size);
    *capacity = grown;
    return moved;
}
