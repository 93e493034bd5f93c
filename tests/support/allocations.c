#include "tests/support/allocations.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

#include "tests/support/testing.h"

/* Relaxed, so that ThreadSanitizer sees no ordering that the library itself lacks. */
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)

static _Atomic int64_t made;
static _Atomic int64_t live;
static int64_t first_failure;
static int64_t failure_count;

int64_t allocations_made(void)
{
    return made;
}

int64_t allocations_live(void)
{
    return live;
}

void allocations_fail(int64_t successes, int64_t failures)
{
    first_failure = made + successes;
    failure_count = failures;
}

static bool is_granted(void)
{
    int64_t number = ADD(made, 1);
    if (number < first_failure || number - first_failure >= failure_count)
        return true;
    errno = ENOMEM;
    return false;
}

WRAPPED(void *, calloc, size_t count, size_t size)
{
    void *memory = is_granted() ? real_calloc(count, size) : NULL;
    ADD(live, memory != NULL);
    return memory;
}

WRAPPED(int, posix_memalign, void **memory, size_t alignment, size_t size)
{
    int failure = is_granted() ? real_posix_memalign(memory, alignment, size) : ENOMEM;
    ADD(live, failure == 0);
    return failure;
}

WRAPPED(void, memory_free, void *memory)
{
    ADD(live, -(memory != NULL));
    real_memory_free(memory);
}

WRAPPED(void *, mmap, void *address, size_t bytes, int protection, int flags, int file,
        off_t offset)
{
    void *memory =
        is_granted() ? real_mmap(address, bytes, protection, flags, file, offset) : MAP_FAILED;
    ADD(live, memory != MAP_FAILED);
    return memory;
}

WRAPPED(int, munmap, void *address, size_t bytes)
{
    ADD(live, -1);
    return real_munmap(address, bytes);
}
