#include "codegen/state.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

static void clear_weights(void *cache)
{
    weight_cache_clear(cache);
}

codegen_context *codegen_context_new(arena *owner, codegen_options options)
{
    codegen_context *codegen = ARENA_NEW(owner, codegen_context);
    codegen->arena = arena_new_child(owner);
    codegen->target =
        target_find(codegen->arena, options.target, options.device, options.allow_tf32);
    codegen->cache = options.cache;
    codegen->threads = rt_thread_count(options.threads);
    codegen->compilers = ARENA_ARRAY(codegen->arena, llvm_compiler *, codegen->threads);
    codegen->buffer_pool = rt_buffer_defer(codegen->arena, rt_buffer_pool_new());
    arena_defer(codegen->arena, clear_weights, &codegen->weights);
    return codegen;
}

int64_t codegen_context_device(const codegen_context *codegen)
{
    return codegen->target.device;
}

struct rt_generator *codegen_context_generator(const codegen_context *codegen)
{
    return rt_buffer_pool_generator(codegen->buffer_pool);
}

void codegen_context_refresh(codegen_context *codegen)
{
    weight_cache_clear(&codegen->weights);
}

llvm_compiler *codegen_compiler(codegen_context *codegen, int thread)
{
    if (!codegen->compilers[thread])
        codegen->compilers[thread] = llvm_compiler_new(codegen->arena, &codegen->target.machine);
    return codegen->compilers[thread];
}

void codegen_context_share_weights(codegen_context *codegen, const codegen_context *other)
{
    weight_cache_share(&codegen->weights, &other->weights);
}
