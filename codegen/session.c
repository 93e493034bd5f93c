#include "codegen/session.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

static void clear_weights(void *cache)
{
    weight_cache_clear(cache);
}

static void expect_known_target(const char *name)
{
    string_vec names = {0};
    cpu_target_list(&names);
    gpu_target_list(&names);
    text listed = {.owner = scratch()};
    for (int i = 0; i < names.count; i++) {
        if (strcmp(name, names.items[i]) == 0)
            return;
        text_separate(&listed, ", ");
        text_add(&listed, names.items[i]);
    }
    raise_error(DG_ERROR_ARGUMENT, "there is no target \"%s\"; the targets are %s", name,
                text_string(&listed));
}

codegen_session *codegen_session_new(arena *owner, codegen_options options)
{
    if (options.target)
        expect_known_target(options.target);
    codegen_session *session = ARENA_NEW(owner, codegen_session);
    session->arena = arena_new_child(owner);
    session->gpu =
        gpu_target_find(session->arena, options.target, options.device, options.allow_tf32);
    session->target = cpu_target_find(session->arena, session->gpu.device ? NULL : options.target);
    session->cache = options.cache;
    session->threads = rt_thread_count(options.threads);
    session->compilers = ARENA_ARRAY(session->arena, llvm_compiler *, session->threads);
    session->shelf = rt_buffer_defer(session->arena, rt_shelf_new());
    arena_defer(session->arena, clear_weights, &session->weights);
    return session;
}

int64_t codegen_session_device(const codegen_session *session)
{
    return session->gpu.device;
}

struct rt_generator *codegen_session_generator(const codegen_session *session)
{
    return rt_shelf_generator(session->shelf);
}

void codegen_session_refresh(codegen_session *session)
{
    weight_cache_clear(&session->weights);
}

llvm_compiler *session_compiler(codegen_session *session, int thread)
{
    if (!session->compilers[thread])
        session->compilers[thread] = llvm_compiler_new(
            session->arena, session->gpu.device ? &session->gpu.machine : &session->target.machine);
    return session->compilers[thread];
}
