#include "runtime/cuda/launch.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/vec.h"
#include "runtime/cuda/builtin.h"
#include "runtime/cuda/kernel.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/resources.h"
#include "runtime/device.h"
#include "runtime/tasks.h"

#define MAX_BLOCKS INT32_MAX
/* A shorter queue is never launched as a CUDA graph. */
#define MIN_GRAPH_LAUNCHES 4
#define MAX_CACHED_QUEUES 16

/* A queue is a list of words. Each launch has these, and then its arguments. */
enum {
    WORD_KERNEL,
    WORD_BLOCKS,
    WORD_FIRST_TASK,
    WORD_SCRATCH,
    WORD_SCRATCH_BYTES,
    WORD_FAILURE,
    WORD_PARTIALS,
    WORD_ARGUMENT_COUNT,
    WORD_ARGUMENTS
};

typedef struct cached_queue {
    arena words_owner;
    const int64_t *words;
    int count;
    cuda_handle graph; /* NULL until the queue occurs a second time. */
} cached_queue;

struct cuda_program {
    const rt_host_program *host;
    const void *family;
    _Atomic int64_t device; /* RT_CPU until the resources are loaded. */
    rt_buffer **resources;
    bool tests_failure_flag; /* True of all its kernels. */
    cached_queue cached[MAX_CACHED_QUEUES];
    int oldest;
};

struct cuda_run {
    cuda_program *program;
    const rt_call *call;
    arena *owner;
    VEC(int64_t) queue;
    int launch_count;
    rt_buffer *scratch; /* Launches run in order, so they share this and the next two. */
    rt_buffer *row_workspace;
    void *partials;
    VEC(int64_t) tables;       /* Of the queue's grouped launches. They are uploaded together. */
    int_vec table_relocations; /* The queue's words that are offsets in `tables`. */
    /* The failure flag: 0, or 1 + an index in `checks`. NULL until the first check. */
    void *failure;
    VEC(cuda_check) checks;
};

static void evict(const cuda_program *program, cached_queue *cached)
{
    if (cached->graph)
        cuda_release(program->device, cuda.cuGraphExecDestroy, cached->graph);
    arena_clear(&cached->words_owner);
    *cached = (cached_queue){0};
}

static void unload(void *context)
{
    cuda_program *program = context;
    for (int i = 0; i < MAX_CACHED_QUEUES; i++)
        evict(program, &program->cached[i]);
    for (int i = 0; i < program->host->resource_count; i++) {
        cuda_resource_release(program->resources[i]);
        program->resources[i] = NULL;
    }
    if (program->device != RT_CPU)
        cuda_note_program(false);
}

cuda_program *cuda_program_new(arena *owner, const rt_host_program *host, const void *family)
{
    cuda_program *program = ARENA_NEW(owner, cuda_program);
    program->host = host;
    program->family = family;
    program->resources = ARENA_ARRAY(owner, rt_buffer *, host->resource_count);
    arena_defer(owner, unload, program);
    return program;
}

static void load(cuda_program *program, int64_t device)
{
    const rt_host_program *host = program->host;
    if (cuda_architecture(device) < host->gpu_architecture)
        raise_error(DG_ERROR_DEVICE, "the code was compiled for sm_%d, and %s is only sm_%d",
                    host->gpu_architecture, rt_device_name(device), cuda_architecture(device));
    CATCH(frame) {
        if (program->device == RT_CPU)
            unload(program);
        raise_again();
    }
    cuda_lock_for_frame();
    if (program->device != RT_CPU)
        return;
    program->tests_failure_flag = true;
    for (int i = 0; i < host->resource_count; i++) {
        program->resources[i] = cuda_resource_load(device, program->family, &host->resources[i]);
        if (host->resources[i].kind == RT_GPU_CODE)
            program->tests_failure_flag &=
                ((const cuda_kernel *)program->resources[i]->data)->has_needs_line;
    }
    cuda_note_program(true);
    program->device = device;
}

cuda_run *cuda_run_begin(cuda_program *program, const rt_call *call)
{
    cuda_enter(call->device);
    if (program->device == RT_CPU)
        load(program, call->device);
    if (program->device != call->device)
        raise_error(DG_ERROR_DEVICE, "the program is loaded on %s, and cannot also run on %s",
                    rt_device_name(program->device), rt_device_name(call->device));
    cuda_run *run = ARENA_NEW(scratch(), cuda_run);
    *run = (cuda_run){program, call, .owner = scratch()};
    return run;
}

const void *cuda_run_resource(const cuda_run *run, int resource)
{
    return run->program->resources[resource]->data;
}

static cuda_kernel *kernel_at(const int64_t *word)
{
    cuda_kernel *kernel = NULL;
    memcpy((void *)&kernel, word, sizeof *word);
    return kernel;
}

static void *allocate(const cuda_run *run, size_t bytes)
{
    return rt_buffer_defer(run->owner, cuda_allocate(run->call->device, bytes))->data;
}

static int64_t reuse_or_grow(const cuda_run *run, rt_buffer **block, size_t bytes)
{
    const rt_call *call = run->call;
    if (call->allocate)
        *block = rt_buffer_defer(run->owner, call->allocate(bytes));
    else if (!*block || (*block)->bytes < bytes)
        *block = rt_buffer_defer(run->owner, cuda_allocate(call->device, bytes));
    return (int64_t)(intptr_t)(*block)->data;
}

int64_t cuda_run_row_workspace(cuda_run *run, size_t bytes)
{
    return reuse_or_grow(run, &run->row_workspace, bytes);
}

void cuda_run_launch(cuda_run *run, const int64_t *operands, int count)
{
    int64_t tasks = operands[RT_LAUNCH_TASKS];
    int64_t scratch_bytes = operands[RT_LAUNCH_SCRATCH_BYTES];
    int64_t max_blocks = MAX_BLOCKS;
    int64_t scratch_address = 0;
    if (tasks == 0)
        return;
    cuda_kernel *kernel = kernel_at(&operands[RT_LAUNCH_CODE]);
    cuda_kernel_load(kernel);
    if (kernel->uses_partials && !run->partials)
        run->partials = allocate(run, RT_GPU_PARTIAL_BYTES);
    if (scratch_bytes > RT_GPU_SHARED_SCRATCH_BYTES) {
        max_blocks = int_min(tasks, int_max(RT_GPU_SCRATCH_BYTES / scratch_bytes, 1));
        scratch_address = reuse_or_grow(run, &run->scratch, (size_t)(max_blocks * scratch_bytes));
    }
    /* A kernel's argument array is never empty, so one without arguments gets a 0. */
    int arguments = (int)int_max(count - RT_LAUNCH_ARGUMENTS, 1);
    for (int64_t first = 0; first < tasks; first += max_blocks) {
        int64_t words[] = {operands[RT_LAUNCH_CODE],
                           int_min(max_blocks, tasks - first),
                           first,
                           scratch_address,
                           scratch_bytes,
                           (intptr_t)run->failure,
                           (intptr_t)run->partials,
                           arguments};
        for (int i = 0; i < WORD_ARGUMENTS; i++)
            VEC_PUSH(run->owner, &run->queue, words[i]);
        for (int i = RT_LAUNCH_ARGUMENTS; i < RT_LAUNCH_ARGUMENTS + arguments; i++)
            VEC_PUSH(run->owner, &run->queue, i < count ? operands[i] : 0);
        run->launch_count++;
    }
}

void cuda_run_launch_rows(cuda_run *run, int64_t *operands, const int64_t *table, int words)
{
    operands[RT_LAUNCH_ARGUMENTS + RT_GPU_ROW_TABLE] = (int64_t)sizeof *table * run->tables.count;
    for (int i = 0; i < words; i++)
        VEC_PUSH(run->owner, &run->tables, table[i]);
    int at = run->queue.count;
    cuda_run_launch(run, operands, RT_LAUNCH_ARGUMENTS + RT_GPU_ROW_ARGUMENTS);
    for (; at < run->queue.count; at += WORD_ARGUMENTS + RT_GPU_ROW_ARGUMENTS)
        VEC_PUSH(run->owner, &run->table_relocations, at + WORD_ARGUMENTS + RT_GPU_ROW_TABLE);
}

void cuda_run_copy(cuda_run *run, const rt_tensor *to, const rt_tensor *from)
{
    cuda_builtin copy = cuda_builtin_copy(to, from);
    cuda_run_launch(run, copy.operands, COUNT_OF(copy.operands));
}

bool cuda_run_check(cuda_run *run, cuda_check check)
{
    if (!run->program->tests_failure_flag)
        return false;
    if (!run->failure)
        run->failure = allocate(run, sizeof(int64_t));
    VEC_PUSH(run->owner, &run->checks, check);
    cuda_builtin launch = cuda_builtin_check(run->call->device, check.operands, run->checks.count);
    cuda_run_launch(run, launch.operands, COUNT_OF(launch.operands));
    return true;
}

typedef int (*launch_visitor)(void *context, const cuda_kernel_node *launch);

/* Stops at the first status that is not CUDA_OK, and returns it. */
static int visit_queue(const cuda_run *run, launch_visitor visit, void *context)
{
    int status = CUDA_OK;
    for (int at = 0; at < run->queue.count && status == CUDA_OK;) {
        int64_t *words = &run->queue.items[at];
        void *parameters[] = {&words[WORD_ARGUMENTS], &words[WORD_FIRST_TASK],
                              &words[WORD_SCRATCH],   &words[WORD_SCRATCH_BYTES],
                              &words[WORD_FAILURE],   &words[WORD_PARTIALS]};
        const cuda_kernel *kernel = kernel_at(&words[WORD_KERNEL]);
        int64_t shared =
            kernel->shared_bytes + (words[WORD_SCRATCH] ? 0 : words[WORD_SCRATCH_BYTES]);
        cuda_kernel_node launch = {kernel->function, .grid = {(unsigned)words[WORD_BLOCKS], 1, 1},
                                   .block = {(unsigned)kernel->threads, 1, 1},
                                   .shared_bytes = (unsigned)shared, .parameters = parameters};
        status = visit(context, &launch);
        at += WORD_ARGUMENTS + (int)words[WORD_ARGUMENT_COUNT];
    }
    return status;
}

static int launch_now(void *context, const cuda_kernel_node *launch)
{
    (void)context;
    return cuda.cuLaunchKernel(launch->function, launch->grid[0], 1, 1, launch->block[0], 1, 1,
                               launch->shared_bytes, cuda_stream(), launch->parameters, NULL);
}

typedef struct graph_chain {
    cuda_handle graph;
    cuda_handle last;
} graph_chain;

static int add_to_chain(void *context, const cuda_kernel_node *launch)
{
    graph_chain *chain = context;
    cuda_handle before = chain->last;
    return cuda.cuGraphAddKernelNode(&chain->last, chain->graph, before ? &before : NULL,
                                     before ? 1 : 0, launch);
}

/* Built node by node, since capturing a stream would restrict what other threads may do. */
static cuda_handle build_graph(const cuda_run *run)
{
    graph_chain chain = {0};
    cuda_expect(cuda.cuGraphCreate(&chain.graph, 0), "make a graph");
    cuda_handle runnable = NULL;
    int status = visit_queue(run, add_to_chain, &chain);
    if (status == CUDA_OK)
        status = cuda.cuGraphInstantiateWithFlags(&runnable, chain.graph, 0);
    (void)cuda.cuGraphDestroy(chain.graph);
    cuda_expect(status, "make a graph");
    return runnable;
}

/* Launches the queue as a graph if it has occurred before, with the same sizes and addresses. */
static bool launch_as_graph(const cuda_run *run)
{
    CATCH(frame)
        raise_again();
    cuda_lock_for_frame();
    cuda_program *program = run->program;
    int count = run->queue.count;
    for (int i = 0; i < MAX_CACHED_QUEUES; i++) {
        cached_queue *cached = &program->cached[i];
        if (cached->count != count ||
            memcmp(cached->words, run->queue.items, sizeof(int64_t) * (size_t)count) != 0)
            continue;
        if (!cached->graph)
            cached->graph = build_graph(run);
        cuda_expect(cuda.cuGraphLaunch(cached->graph, cuda_stream()), "launch a graph");
        return true;
    }
    /* Eviction is safe: the driver keeps a graph alive while another thread runs it. */
    cached_queue *slot = &program->cached[program->oldest];
    program->oldest = (program->oldest + 1) % MAX_CACHED_QUEUES;
    evict(program, slot);
    slot->words = ARENA_COPY(&slot->words_owner, int64_t, run->queue.items, count);
    slot->count = count;
    return false;
}

static void upload_tables(const cuda_run *run)
{
    size_t bytes = sizeof(int64_t) * (size_t)run->tables.count;
    void *tables = allocate(run, bytes);
    for (int i = 0; i < run->table_relocations.count; i++)
        run->queue.items[run->table_relocations.items[i]] += (intptr_t)tables;
    cuda_expect(cuda.cuMemcpyHtoDAsync_v2(tables, run->tables.items, bytes, cuda_stream()),
                "copy to the GPU");
}

static void start_queue(const cuda_run *run, int64_t *failed)
{
    if (run->tables.count > 0)
        upload_tables(run);
    if (run->failure)
        cuda_expect(cuda.cuMemcpyHtoDAsync_v2(run->failure, failed, sizeof *failed, cuda_stream()),
                    "copy to the GPU");
    if (run->launch_count < MIN_GRAPH_LAUNCHES || !launch_as_graph(run))
        cuda_expect(visit_queue(run, launch_now, NULL), "launch a kernel");
    if (run->failure)
        cuda_expect(cuda.cuMemcpyDtoHAsync_v2(failed, run->failure, sizeof *failed, cuda_stream()),
                    "finish the GPU's work");
}

const cuda_check *cuda_run_finish(cuda_run *run)
{
    if (run->launch_count == 0)
        return NULL;
    int64_t failed = 0;
    {
        CATCH(frame) {
            cuda_wait();
            raise_again();
        }
        start_queue(run, &failed);
    }
    run->queue.count = run->launch_count = run->tables.count = run->table_relocations.count = 0;
    cuda_wait();
    return failed ? &run->checks.items[failed - 1] : NULL;
}

void cuda_copy(const rt_tensor *to, const rt_tensor *from)
{
    CATCH(frame)
        raise_again();
    cuda_enter(to->device);
    cuda_run run = {.call = &(rt_call){.device = to->device}, .owner = scratch()};
    cuda_run_copy(&run, to, from);
    int status = visit_queue(&run, launch_now, NULL);
    cuda_wait();
    cuda_expect(status, "copy within the GPU");
}
