#include "codegen/code.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/text.h"
#include "runtime/loader.h"
#include "runtime/parallel.h"

const code_entry *code_request_function(code_request *request, const char *kind,
                                        const loop_function *function, const char *description)
{
    text key = loop_function_key(function);
    void **known = map_at(scratch(), &request->by_key, key.chars, key.length);
    if (*known)
        return *known;
    codegen_session *session = request->session;
    void **code = map_at(session->arena, &session->code, key.chars, key.length);
    if (!*code)
        *code = ARENA_NEW(session->arena, resource);
    const char *name = arena_format(scratch(), "%s_%d", kind, request->entries.count);
    code_entry entry = {{name, function}, description, .code = *code};
    *known = ARENA_COPY(scratch(), code_entry, &entry, 1);
    VEC_PUSH(scratch(), &request->entries, *known);
    return *known;
}

typedef struct compile_job {
    const codegen_session *session;
    VEC(code_entry *) missing;
    atomic_int next;
} compile_job;

static file_bytes compile_entry(llvm_compiler *compiler, const code_entry *entry)
{
    llvm_source source = {RT_ENTRY_NAME, entry->source.function};
    bool is_ptx = source.function->is_gpu_kernel;
    file_bytes object = llvm_compile(compiler, scratch(), &source, 1,
                                     is_ptx ? LLVM_OUTPUT_ASSEMBLY : LLVM_OUTPUT_OBJECT);
    object.size += is_ptx; /* The driver reads up to the zero. */
    return object;
}

/* Threads take the next in line, whichever task they were given, so the longest start first. */
static void compile_next(void *context, int64_t task, int thread)
{
    (void)task;
    compile_job *job = context;
    code_entry *entry = job->missing.items[atomic_fetch_add(&job->next, 1)];
    file_bytes object =
        entry->cached.data ? entry->cached : compile_entry(job->session->compilers[thread], entry);
    entry->object = rt_buffer_new(object.size);
    memcpy(entry->object->data, object.data, object.size);
    /* Code for another instruction set is never called, so it needs no more than an address. */
    entry->fresh = job->session->target.is_native ? rt_load_object(object.data, object.size)
                                                  : rt_buffer_new(1);
}

static int longer_first(const void *a, const void *b)
{
    return (*(code_entry *const *)b)->source.function->value_count -
           (*(code_entry *const *)a)->source.function->value_count;
}

static void release_fresh(void *entry)
{
    rt_buffer_release(((code_entry *)entry)->fresh);
    rt_buffer_release(((code_entry *)entry)->object);
}

static void load_missing(code_request *request, int most_threads)
{
    codegen_session *session = request->session;
    compile_job job = {.session = session};
    for (int i = 0; i < request->entries.count; i++) {
        code_entry *entry = request->entries.items[i];
        if (!entry->code->buffer) {
            VEC_PUSH(scratch(), &job.missing, entry);
            arena_defer(scratch(), release_fresh, entry);
        }
    }
    if (job.missing.count == 0)
        return;
    qsort((void *)job.missing.items, (size_t)job.missing.count, sizeof(code_entry *), longer_first);
    int threads = (int)int_min(most_threads, job.missing.count);
    for (int thread = 0; thread < threads; thread++)
        (void)session_compiler(session, thread);
    parallel_run(threads, job.missing.count, compile_next, &job);
    for (int i = 0; i < job.missing.count; i++) {
        code_entry *entry = job.missing.items[i];
        rt_buffer *code = rt_buffer_defer(session->arena, rt_buffer_retain(entry->fresh));
        rt_buffer *object = rt_buffer_defer(session->arena, rt_buffer_retain(entry->object));
        *entry->code = (resource){code, code->data, 0, object};
    }
}

static const llvm_source *sources_of(const code_request *request)
{
    llvm_source *sources = ARENA_ARRAY(scratch(), llvm_source, request->entries.count);
    for (int i = 0; i < request->entries.count; i++)
        sources[i] = request->entries.items[i]->source;
    return sources;
}

void code_request_compile(code_request *request)
{
    codegen_session *session = request->session;
    int count = request->entries.count;
    digest source = {0};
    const file_bytes *cached = NULL;
    if (session->cache) {
        source = llvm_fingerprint(session_compiler(session, 0), sources_of(request), count);
        cached = code_cache_find(session->cache, source, count);
    }
    for (int i = 0; cached && i < count; i++)
        request->entries.items[i]->cached = cached[i];
    load_missing(request, cached ? 1 : session->threads);
    if (!session->cache || cached)
        return;
    file_bytes *objects = ARENA_ARRAY(scratch(), file_bytes, count);
    for (int i = 0; i < count; i++) {
        const rt_buffer *object = request->entries.items[i]->code->object;
        objects[i] = (file_bytes){object->data, object->bytes};
    }
    code_cache_store(session->cache, source, objects, count);
}

void code_request_dump(const code_request *request, const char *folder, const char *name)
{
    int count = request->entries.count;
    const llvm_source *sources = sources_of(request);
    text loops = {.owner = scratch()};
    for (int i = 0; i < count; i++) {
        text_separate(&loops, "\n");
        text_format(&loops, "%s:\n%s  loops\n%s", sources[i].name,
                    request->entries.items[i]->description,
                    loop_function_text(sources[i].function));
    }
    llvm_compiler *compiler = session_compiler(request->session, 0);
    file_bytes ir = llvm_compile(compiler, scratch(), sources, count, LLVM_OUTPUT_IR);
    file_bytes assembly = llvm_compile(compiler, scratch(), sources, count, LLVM_OUTPUT_ASSEMBLY);
    file_write_text(folder, arena_format(scratch(), "%s.loops.txt", name), text_string(&loops));
    file_write_text(folder, arena_format(scratch(), "%s.ll", name), (const char *)ir.data);
    file_write_text(folder,
                    arena_format(scratch(), "%s.%s", name,
                                 request->session->target.gpu_architecture ? "ptx" : "s"),
                    (const char *)assembly.data);
}
