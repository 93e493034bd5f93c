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

typedef struct cached_weights {
    resource packed;
    packed_weights weights; /* Its sources are the cache's, and it has no product. */
} cached_weights;

static fused_weights identified(fused_weights from,
                                const void *(*identify)(const ir_node *source, void *context),
                                void *context)
{
    from.source = identify(from.source, context);
    for (int part = 0; part < PART_COUNT; part++)
        if (from.parts[part].source)
            from.parts[part].source = identify(from.parts[part].source, context);
    return from;
}

text weights_key(const packed_weights *weights,
                 const void *(*identify)(const ir_node *source, void *context), void *context)
{
    fused_weights from = identified(weights->from, identify, context);
    text key = {.owner = scratch()};
    text_add_bytes(&key, &from, sizeof from);
    text_add_bytes(&key, &weights->layout, sizeof weights->layout);
    return key;
}

static const void *copy_into(const ir_node *source, void *graph)
{
    return frozen_copy(graph, source);
}

static resource *find_or_add_entry(weight_cache *cache, const packed_weights *weights)
{
    if (!cache->sources)
        cache->sources = ir_graph_new(&cache->arena, sym_env_new(&cache->arena), false);
    text key = weights_key(weights, copy_into, cache->sources);
    void **entry = map_at(&cache->arena, &cache->packed, key.chars, key.length);
    if (!*entry) {
        cached_weights *added = ARENA_NEW(&cache->arena, cached_weights);
        added->weights.from = identified(weights->from, copy_into, cache->sources);
        added->weights.layout = weights->layout;
        VEC_PUSH(&cache->arena, &cache->entries, added);
        *entry = &added->packed;
    }
    return *entry;
}

void weight_cache_share(weight_cache *cache, const weight_cache *other)
{
    for (int i = 0; i < other->entries.count; i++) {
        const cached_weights *theirs = other->entries.items[i];
        resource *ours = find_or_add_entry(cache, &theirs->weights);
        if (theirs->packed.buffer && !ours->buffer) {
            (void)rt_buffer_defer(&cache->arena, rt_buffer_retain(theirs->packed.buffer));
            *ours = theirs->packed;
        }
    }
}

const resource *weights_request(weight_request *request, const packed_weights *weights)
{
    resource *result = find_or_add_entry(request->cache, weights);
    void **requested = map_at_pointer(scratch(), &request->requested, result);
    if (!result->buffer && !*requested) {
        *requested =
            ARENA_COPY(scratch(), packing_job, (&(packing_job){weights, .result = result}), 1);
        VEC_PUSH(scratch(), &request->missing, *requested);
    }
    return result;
}
