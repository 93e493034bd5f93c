#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

/* Requests this large are refused here, since a sanitizer's allocator would abort on them. */
#define IMPOSSIBLE_BYTES ((size_t)1 << 40)

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* MADV_POPULATE_WRITE, which the wheel's old C library does not name. */
#define POPULATE_WRITE 23

static void *checked(void *memory, size_t bytes)
{
    if (!memory)
        raise_error(DG_ERROR_MEMORY, "out of memory: %zu bytes could not be allocated", bytes);
    return memory;
}

void *memory_try_alloc(size_t bytes)
{
    return bytes < IMPOSSIBLE_BYTES ? calloc(1, bytes ? bytes : 1) : NULL;
}

void *memory_alloc(size_t bytes)
{
    return checked(memory_try_alloc(bytes), bytes);
}

void *memory_alloc_aligned(size_t bytes)
{
    void *memory = NULL;
    if (bytes >= IMPOSSIBLE_BYTES || posix_memalign(&memory, MEMORY_ALIGNMENT, bytes ? bytes : 1))
        memory = NULL;
    return checked(memory, bytes);
}

void memory_free(void *memory)
{
    free(memory);
}

void *memory_try_reserve(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    (void)madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

void memory_unreserve(void *memory, size_t bytes)
{
    (void)munmap(memory, bytes);
}

/* Calls madvise on the pages that lie wholly inside the range. */
static void advise(void *memory, size_t bytes, size_t page, int advice)
{
    size_t lead = -(uintptr_t)memory % page;
    if (bytes >= lead + page)
        (void)madvise((char *)memory + lead, (bytes - lead) / page * page, advice);
}

void memory_prefer_huge_pages(void *memory, size_t bytes)
{
    advise(memory, bytes, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

void memory_populate(void *memory, size_t bytes)
{
    advise(memory, bytes, (size_t)getpagesize(), POPULATE_WRITE);
}

void memory_discard(void *memory, size_t bytes)
{
    advise(memory, bytes, (size_t)getpagesize(), MADV_DONTNEED);
}

void memory_trim_heap(void)
{
    (void)malloc_trim(0);
}
