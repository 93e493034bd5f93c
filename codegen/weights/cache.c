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

text weights_key(const packed_weights *weights,
                 const void *(*identify)(const ir_node *source, void *context), void *context)
{
    fused_weights from = weights->from;
    from.source = identify(from.source, context);
    for (int part = 0; part < PART_COUNT; part++)
        if (from.parts[part].source)
            from.parts[part].source = identify(from.parts[part].source, context);
    text key = {.owner = scratch()};
    text_add_bytes(&key, &from, sizeof from);
    text_add_bytes(&key, &weights->layout, sizeof weights->layout);
    return key;
}

static const void *copy_into(const ir_node *source, void *graph)
{
    return frozen_copy(graph, source);
}

const resource *weights_request(weight_request *request, const packed_weights *weights)
{
    weight_cache *cache = request->cache;
    if (!cache->sources)
        cache->sources = ir_graph_new(&cache->arena, sym_env_new(&cache->arena), false);
    text key = weights_key(weights, copy_into, cache->sources);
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
