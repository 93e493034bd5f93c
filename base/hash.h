/* Fast non-cryptographic hashes. */
#ifndef DIMGUARD_BASE_HASH_H
#define DIMGUARD_BASE_HASH_H

#include <stdint.h>

#include "base/file.h"

typedef struct digest {
    uint64_t low;
    uint64_t high;
} digest;

uint64_t hash_bytes(const void *data, size_t bytes);

/* XXH128 of the parts, one after another. */
digest hash_parts(const file_bytes *parts, int count);

static inline digest hash_of(const void *data, size_t bytes)
{
    return hash_parts(&(file_bytes){data, bytes}, 1);
}

#endif
