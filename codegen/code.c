#include "codegen/code.h"

#include <string.h>

#include "base/cancel.h"
#include "base/error.h"
#include "base/integer.h"
#include "base/text.h"
#include "runtime/loader.h"
#include "runtime/parallel.h"

#define MIN_FUNCTIONS_FOR_WORKERS 2

/* The most threads that compile while kernels are still being scheduled. Each needs its own LLVM
 * compiler, and few models have more long functions than this. */
#define MAX_EARLY_THREADS 8

static file_bytes compile_entry(llvm_compiler *compiler, const code_entry *entry)
{
    llvm_source source = {RT_ENTRY_NAME, entry->source.function};
    bool is_ptx = source.function->is_gpu_kernel;
    file_bytes object = llvm_compile(compiler, scratch(), &source, 1,
                                     is_ptx ? LLVM_OUTPUT_ASSEMBLY : LLVM_OUTPUT_OBJECT);
    object.size += is_ptx; /* The driver reads PTX up to its terminating zero. */
    return object;
}

static void load_entry(const codegen_context *codegen, code_entry *entry, int thread)
{
    file_bytes object =
        entry->cached.data ? entry->cached : compile_entry(codegen->compilers[thread], entry);
    entry->object = rt_buffer_new(object.size);
    memcpy(entry->object->data, object.data, object.size);
    /* Code for another instruction set is never called, so a dummy address will do. */
    entry->loaded =
        codegen->target.is_native ? rt_load_object(object.data, object.size) : rt_buffer_new(1);
}

/* NULL once the queue is closed and empty. */
static code_entry *take_longest(code_queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    while (!queue->waiting && !queue->is_closed)
        pthread_cond_wait(&queue->changed, &queue->mutex);
    code_entry *entry = queue->waiting;
    queue->waiting = entry ? entry->next_waiting : NULL;
    pthread_mutex_unlock(&queue->mutex);
    return entry;
}

static void enqueue(code_queue *queue, code_entry *entry)
{
    pthread_mutex_lock(&queue->mutex);
    code_entry **link = &queue->waiting;
    while (*link && (*link)->source.function->value_count > entry->source.function->value_count)
        link = &(*link)->next_waiting;
    entry->next_waiting = *link;
    *link = entry;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

/* With an error, the waiting entries are dropped. */
static void close_queue(code_queue *queue, const dg_error *error)
{
    pthread_mutex_lock(&queue->mutex);
    queue->is_closed = true;
    if (error)
        queue->waiting = NULL;
    if (error && !queue->error)
        queue->error = error_clone(error);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

/* Returns whether there may be more to do. */
static bool load_next(code_request *request, int thread)
{
    CATCH(frame) {
        close_queue(&request->queue, dg_last_error());
        return false;
    }
    cancel_point();
    code_entry *entry = take_longest(&request->queue);
    if (entry)
        load_entry(request->codegen, entry, thread);
    return entry != NULL;
}

static void work_through_queue(void *request, int64_t task, int thread)
{
    (void)task;
    while (load_next(request, thread))
        continue;
}

static void start_workers(code_request *request, int threads)
{
    for (int thread = 0; thread < threads; thread++)
        (void)codegen_compiler(request->codegen, thread);
    request->queue.has_workers = parallel_start(threads, work_through_queue, request);
}

static void join_workers(code_queue *queue)
{
    if (queue->has_workers)
        rt_pool_join();
    queue->has_workers = false;
}

void code_request_begin(code_request *request, codegen_context *codegen, bool is_dumped)
{
    *request =
        (code_request){codegen, is_dumped,
                       .queue = {PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER}};
}

void code_request_abandon(code_request *request)
{
    close_queue(&request->queue, dg_last_error());
    join_workers(&request->queue);
    error_free(request->queue.error);
}

static void release_buffers(void *entry)
{
    rt_buffer_release(((code_entry *)entry)->loaded);
    rt_buffer_release(((code_entry *)entry)->object);
}

/* With a cache, compiling must wait, since one lookup covers all functions. */
static bool may_compile_early(const code_request *request)
{
    return !request->codegen->cache;
}

const code_entry *code_request_function(code_request *request, const char *kind,
                                        const loop_function *function, const char *description)
{
    text key = loop_function_key(function);
    void **known = map_at(scratch(), &request->by_key, key.chars, key.length);
    if (*known)
        return *known;
    codegen_context *codegen = request->codegen;
    void **code = map_at(codegen->arena, &codegen->code, key.chars, key.length);
    if (!*code)
        *code = ARENA_NEW(codegen->arena, resource);
    const char *name = arena_format(scratch(), "%s_%d", kind, request->entries.count);
    code_entry *entry = *known = ARENA_NEW(scratch(), code_entry);
    *entry = (code_entry){{name, function}, description, .code = *code};
    VEC_PUSH(scratch(), &request->entries, entry);
    if (entry->code->buffer)
        return entry;
    arena_defer(scratch(), release_buffers, entry);
    enqueue(&request->queue, entry);
    if (++request->missing_count == MIN_FUNCTIONS_FOR_WORKERS && may_compile_early(request))
        start_workers(request, (int)int_min(codegen->threads, MAX_EARLY_THREADS));
    return entry;
}

static void load_missing(code_request *request, int max_threads)
{
    codegen_context *codegen = request->codegen;
    code_queue *queue = &request->queue;
    close_queue(queue, NULL);
    if (request->missing_count > 0 && !queue->has_workers)
        start_workers(request, (int)int_min(max_threads, request->missing_count));
    work_through_queue(request, 0, 0);
    join_workers(queue);
    if (queue->error)
        raise_described(queue->error);
    for (int i = 0; i < request->entries.count; i++) {
        code_entry *entry = request->entries.items[i];
        if (entry->code->buffer)
            continue;
        rt_buffer *code = rt_buffer_defer(codegen->arena, rt_buffer_retain(entry->loaded));
        rt_buffer *object = rt_buffer_defer(codegen->arena, rt_buffer_retain(entry->object));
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
    codegen_context *codegen = request->codegen;
    int count = request->entries.count;
    digest source = {0};
    const file_bytes *cached = NULL;
    if (codegen->cache) {
        source = llvm_fingerprint(codegen_compiler(codegen, 0), sources_of(request), count);
        cached = code_cache_find(codegen->cache, source, count);
    }
    for (int i = 0; cached && i < count; i++)
        request->entries.items[i]->cached = cached[i];
    load_missing(request, cached ? 1 : codegen->threads);
    if (!codegen->cache || cached)
        return;
    file_bytes *objects = ARENA_ARRAY(scratch(), file_bytes, count);
    for (int i = 0; i < count; i++) {
        const rt_buffer *object = request->entries.items[i]->code->object;
        objects[i] = (file_bytes){object->data, object->bytes};
    }
    code_cache_store(codegen->cache, source, objects, count);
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
    llvm_compiler *compiler = codegen_compiler(request->codegen, 0);
    file_bytes ir = llvm_compile(compiler, scratch(), sources, count, LLVM_OUTPUT_IR);
    file_bytes assembly = llvm_compile(compiler, scratch(), sources, count, LLVM_OUTPUT_ASSEMBLY);
    file_write_text(folder, arena_format(scratch(), "%s.loops.txt", name), text_string(&loops));
    file_write_text(folder, arena_format(scratch(), "%s.ll", name), (const char *)ir.data);
    file_write_text(folder,
                    arena_format(scratch(), "%s.%s", name,
                                 request->codegen->target.gpu_architecture ? "ptx" : "s"),
                    (const char *)assembly.data);
}
