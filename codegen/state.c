#include "codegen/state.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

static void clear_weights(void *cache)
{
    weight_cache_clear(cache);
}

codegen_session *codegen_session_new(arena *owner, codegen_options options)
{
    codegen_session *session = ARENA_NEW(owner, codegen_session);
    session->arena = arena_new_child(owner);
    session->target =
        target_find(session->arena, options.target, options.device, options.allow_tf32);
    session->cache = options.cache;
    session->threads = rt_thread_count(options.threads);
    session->compilers = ARENA_ARRAY(session->arena, llvm_compiler *, session->threads);
    session->buffer_pool = rt_buffer_defer(session->arena, rt_buffer_pool_new());
    arena_defer(session->arena, clear_weights, &session->weights);
    return session;
}

int64_t codegen_session_device(const codegen_session *session)
{
    return session->target.device;
}

struct rt_generator *codegen_session_generator(const codegen_session *session)
{
    return rt_buffer_pool_generator(session->buffer_pool);
}

void codegen_session_refresh(codegen_session *session)
{
    weight_cache_clear(&session->weights);
}

llvm_compiler *session_compiler(codegen_session *session, int thread)
{
    if (!session->compilers[thread])
        session->compilers[thread] = llvm_compiler_new(session->arena, &session->target.machine);
    return session->compilers[thread];
}

void codegen_session_share_weights(codegen_session *session, const codegen_session *other)
{
    weight_cache_share(&session->weights, &other->weights);
}
