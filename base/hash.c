#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t bytes)
{
    return XXH3_64bits(data, bytes);
}

digest hash_parts(const file_bytes *parts, int count)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    for (int i = 0; i < count; i++)
        XXH3_128bits_update(&state, parts[i].data, parts[i].size);
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return (digest){hash.low64, hash.high64};
}
