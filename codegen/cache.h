/* Compiled code on disk, shared by the user's processes. It only ever saves time: an entry that
 * cannot be read, trusted or written is as good as none. */
#ifndef DIMGUARD_CODEGEN_CACHE_H
#define DIMGUARD_CODEGEN_CACHE_H

#include "base/hash.h"

typedef struct code_cache {
    const char *folder;
    int64_t most_bytes;
    digest build;   /* Of this library and LLVM. */
    digest subject; /* What is being compiled. Whoever asks for code sets it. */
    int64_t misses; /* Lookups that have found nothing. */
} code_cache;

/* A NULL folder is "dimguard" under XDG_CACHE_HOME, and 0 bytes the default cap. It touches no file
 * yet. NULL if the user has no home. */
code_cache *code_cache_new(arena *owner, const char *folder, int64_t most_bytes);

/* An entry's key is the build, the subject, and `source`: all that LLVM is given. */

/* That many objects, in the scratch arena, or NULL. */
const file_bytes *code_cache_find(code_cache *cache, digest source, int count);

/* Then removes the entries that were used longest ago, until the rest are within the cap. */
void code_cache_store(const code_cache *cache, digest source, const file_bytes *objects, int count);

#endif
