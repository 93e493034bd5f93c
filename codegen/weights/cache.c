/* Finds weights that have been packed already, by what they are computed from. */
#include "base/error.h"
#include "base/text.h"
#include "codegen/weights/frozen.h"
#include "codegen/weights/weights.h"

void weight_cache_clear(weight_cache *cache)
{
    arena_clear(&cache->arena);
    *cache = (weight_cache){0};
}

text weights_key(const packed_weights *weights, const void *identity)
{
    fused_weights from = weights->from;
    from.source = identity;
    text key = {.owner = scratch()};
    text_add_bytes(&key, &from, sizeof from);
    text_add_bytes(&key, &weights->layout, sizeof weights->layout);
    return key;
}

const resource *weights_request(weight_request *request, const packed_weights *weights)
{
    weight_cache *cache = request->cache;
    if (!cache->sources)
        cache->sources = ir_graph_new(&cache->arena, sym_env_new(&cache->arena), false);
    text key = weights_key(weights, frozen_copy(cache->sources, weights->from.source));
    void **entry = map_at(&cache->arena, &cache->packed, key.chars, key.length);
    if (!*entry)
        *entry = ARENA_NEW(&cache->arena, resource);
    resource *result = *entry;
    void **requested = map_at_pointer(scratch(), &request->requested, result);
    if (!result->buffer && !*requested) {
        *requested = ARENA_COPY(scratch(), packing, (&(packing){weights, .result = result}), 1);
        VEC_PUSH(scratch(), &request->missing, *requested);
    }
    return result;
}
