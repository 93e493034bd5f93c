/* The library's only way to the heap. */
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

/* Address space whose pages exist once they are touched, one small page at a time; or NULL. */
void *memory_try_reserve(size_t bytes);
void memory_unreserve(void *memory, size_t bytes);

/* For memory that lives long and is read often. */
void memory_prefer_huge_pages(void *memory, size_t bytes);

/* Faults in its pages at once, which takes less time than one by one. */
void memory_populate(void *memory, size_t bytes);

/* Gives its pages back to the system. It stays allocated, and what it held is lost. */
void memory_discard(void *memory, size_t bytes);

/* Gives the system the pages that the heap has free. It takes milliseconds. */
void memory_trim_heap(void);

#endif
