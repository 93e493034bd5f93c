/* The on-disk cache of compiled code, shared by the user's processes. It is only an optimisation:
 * an entry that cannot be read, trusted or written counts as a miss. */
#ifndef DIMGUARD_CODEGEN_CACHE_H
#define DIMGUARD_CODEGEN_CACHE_H

#include "base/hash.h"

typedef struct code_cache {
    const char *folder;
    int64_t max_bytes;
    digest build;   /* Identifies this library and LLVM. */
    digest variant; /* Identifies what is being compiled. Set it before a lookup. */
    int64_t misses; /* Lookups that have found nothing. */
} code_cache;

/* A NULL folder means "dimguard" under XDG_CACHE_HOME, and 0 bytes means the default cap. Touches
 * no file yet. Returns NULL if the user has no home. */
code_cache *code_cache_new(arena *owner, const char *folder, int64_t max_bytes);

/* An entry's key is the build, the variant, and `source`: a hash of all that LLVM is given. */

/* The entry's `count` object files, in the scratch arena, or NULL on a miss. */
const file_bytes *code_cache_find(code_cache *cache, digest source, int count);

/* Stores an entry, then evicts the least recently used ones until the cache is within its cap. */
void code_cache_store(const code_cache *cache, digest source, const file_bytes *objects, int count);

#endif
