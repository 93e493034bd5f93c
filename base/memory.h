/* Heap allocation. The rest of the library never calls malloc directly. */
#ifndef DIMGUARD_BASE_MEMORY_H
#define DIMGUARD_BASE_MEMORY_H

#include <stddef.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MEMORY_ALIGNMENT 64

/* Zeroed, or NULL. */
void *memory_try_alloc(size_t bytes);

/* Zeroed. Raises DG_ERROR_MEMORY. */
void *memory_alloc(size_t bytes);

/* Aligned to MEMORY_ALIGNMENT and not zeroed. Raises DG_ERROR_MEMORY. */
void *memory_alloc_aligned(size_t bytes);

void memory_free(void *memory);

/* Reserves address space that is committed on first touch, in small pages. NULL on failure. */
void *memory_try_reserve(size_t bytes);
void memory_unreserve(void *memory, size_t bytes);

/* For memory that lives long and is read often. */
void memory_prefer_huge_pages(void *memory, size_t bytes);

/* Faults in all its pages at once, which is faster than one fault a page. */
void memory_populate(void *memory, size_t bytes);

/* Gives its pages back to the system. It stays allocated, and what it held is lost. */
void memory_discard(void *memory, size_t bytes);

/* Returns the heap's free pages to the system. It takes milliseconds. */
void memory_trim_heap(void);

#endif
