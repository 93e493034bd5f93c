/* The order of a compilation: rewrite, fuse, describe and schedule each kernel, plan memory,
 * compile, pack, write the host program. */
#include "codegen/codegen.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/progress.h"
#include "codegen/code.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/cpu/schedule.h"
#include "codegen/measure.h"
#include "codegen/nvptx/schedule.h"
#include "codegen/rewrite/rewrite.h"
#include "codegen/weights/frozen.h"

#define MIN_WEIGHT_BYTES_TO_TRIM (16 << 20)

/* The code and the packed weights that one compilation needs. */
typedef struct requests {
    code_request code;
    weight_request weights;
    map microkernels; /* Keyed by microkernel_config. */
} requests;

static const resource *request_microkernel(requests *needs, const microkernel_config *config)
{
    void **known = map_at(scratch(), &needs->microkernels, config, sizeof *config);
    if (!*known) {
        loop_function *fn = target_new_function(scratch(), &needs->code.codegen->target);
        config->build(fn, config);
        *known = code_request_function(&needs->code, "microkernel", fn, "")->code;
    }
    return *known;
}

static void request_for_job(requests *needs, host_job *job)
{
    const lowered_kernel *kernel = job->kernel;
    job->resources = ARENA_ARRAY(scratch(), const resource *, kernel->arguments.count);
    for (int i = 0; i < kernel->arguments.count; i++) {
        const kernel_argument *argument = &kernel->arguments.items[i];
        if (argument->kind == ARGUMENT_WEIGHTS)
            job->resources[i] = weights_request(&needs->weights, argument->referent);
        if (argument->kind == ARGUMENT_MICROKERNEL)
            job->resources[i] = request_microkernel(needs, argument->referent);
    }
}

/* Lowers the job's launch number `launch`, and then its later ones. Of identical kernels only the
 * first keeps its loop IR, so memory does not grow with model depth. */
static void schedule_job(requests *needs, const fused_graph *fused, host_job *job, int launch)
{
    code_request *code = needs ? &needs->code : NULL;
    cancel_point();
    arena *owner = arena_new_child(scratch());
    bool is_gpu = fused->target->gpu_architecture != 0;
    sym_return_indices(fused->graph->env);
    kernel_ir *described = kernel_describe(owner, fused, job->source);
    const schedule *sched = schedule_choose(described, is_gpu ? gpu_rules : cpu_rules);
    for (int i = 0; i < launch; i++)
        sched = sched->next;
    if (sched->next)
        job->next = ARENA_COPY(scratch(), host_job, job, 1);
    lowered_kernel kernel = is_gpu ? *gpu_apply(sched) : *schedule_apply(sched, NULL);
    kernel.arguments.items =
        ARENA_COPY(scratch(), kernel_argument, kernel.arguments.items, kernel.arguments.count);
    const code_entry *entry = NULL;
    if (code) {
        const char *description =
            code->is_dumped
                ? arena_format(owner, "%s%s", kernel_text(described), schedule_text(sched))
                : "";
        entry = code_request_function(code, described->kind, kernel.function, description);
        job->name = entry->source.name;
        job->code = entry->code;
    }
    if (!entry || entry->source.function != kernel.function)
        arena_clear(owner);
    kernel.function = NULL;
    job->kernel = ARENA_COPY(scratch(), lowered_kernel, &kernel, 1);
    if (needs)
        request_for_job(needs, job);
    if (job->next)
        schedule_job(needs, fused, job->next, launch + 1);
}

/* Adds the graph's work to the list, and then that of its regions' bodies. `needs` is NULL when
 * only measuring memory. */
static const host_graph *schedule_graph(codegen_context *codegen, requests *needs,
                                        const ir_graph *graph, host_graph_vec *all)
{
    graph = rewrite_graph(graph, &codegen->target);
    const fused_graph *fused = fuse_graph(scratch(), graph, &codegen->target);
    host_job *jobs = ARENA_ARRAY(scratch(), host_job, fused->kernels.count);
    host_graph *work = ARENA_NEW(scratch(), host_graph);
    VEC_PUSH(scratch(), all, work);
    for (int i = 0; i < fused->kernels.count; i++) {
        jobs[i].source = fused->kernels.items[i];
        if (jobs[i].source->stages.items[0]->kind != STAGE_EFFECT) {
            schedule_job(needs, fused, &jobs[i], 0);
        } else if (host_effect(&jobs[i])->op == IR_REGION) {
            const ir_region *region = host_effect(&jobs[i])->ir->region;
            for (int body = 0; body < rt_control_body_count(&region->attributes); body++)
                jobs[i].bodies[body] = schedule_graph(codegen, needs, region->bodies[body], all);
        }
    }
    *work = (host_graph){fused, jobs, plan_memory(fused, jobs)};
    return work;
}

codegen_memory codegen_measure(codegen_context *codegen, ir_graph *graph)
{
    arena *caller_arena = scratch();
    CATCH(frame)
        raise_again();
    host_graph_vec all = {0};
    const ir_node_vec *nodes = &schedule_graph(codegen, NULL, graph, &all)->fused->graph->nodes;
    codegen_memory memory = measure_memory(codegen, &all);
    for (int i = 0; i < nodes->count; i++)
        if (nodes->items[i]->op == IR_APPEND)
            VEC_PUSH(caller_arena, &memory.appends, nodes->items[i]->append->attributes);
    return memory;
}

/* Large weights that must first be cast or dequantised are computed by a program of their own. */
static const rt_tensor *evaluate_compiled(void *context, const ir_node *node)
{
    codegen_context *codegen = context;
    ir_graph *graph = codegen->target.runs_here ? frozen_graph(node) : NULL;
    if (!graph)
        return NULL;
    rt_program *program = codegen_compile(codegen, graph, NULL, NULL).program;
    rt_program_defer(scratch(), program);
    rt_tensor *value = ARENA_NEW(scratch(), rt_tensor);
    /* Memory from the function's buffer pool would stay there for as long as the function lives. */
    rt_program_run(
        program,
        &(rt_call){.outputs = value, .threads = codegen->threads, .allocate = rt_buffer_new});
    (void)rt_buffer_defer(scratch(), value->buffer);
    return value;
}

/* The seconds since the previous lap. */
static double lap(double *last)
{
    double before = *last;
    *last = clock_seconds();
    return *last - before;
}

/* Otherwise malloc would keep the tens of megabytes that compiling a large model has freed. */
static void trim_heap(const codegen_result *result)
{
    if (result->memory.weight_bytes >= MIN_WEIGHT_BYTES_TO_TRIM)
        memory_trim_heap();
}

static codegen_result compile_graph(codegen_context *codegen, ir_graph *graph, const char *dump_dir,
                                    const char *name)
{
    requests needs = {.weights.cache = &codegen->weights};
    code_request_begin(&needs.code, codegen, dump_dir != NULL);
    CATCH(frame) {
        code_request_abandon(&needs.code);
        raise_again();
    }
    progress_note(PROGRESS_GENERATING);
    double clock = clock_seconds();
    host_graph_vec all = {0};
    const host_graph *work = schedule_graph(codegen, &needs, graph, &all);
    codegen_result result = {.memory = measure_memory(codegen, &all),
                             .kernel_count = needs.code.entries.count};
    result.seconds.schedule = lap(&clock);

    if (dump_dir)
        code_request_dump(&needs.code, dump_dir, name);
    code_request_compile(&needs.code);
    result.seconds.llvm = lap(&clock);
    if (needs.weights.missing.count > 0) /* Trim before packing raises the peak. */
        trim_heap(&result);
    progress_note(PROGRESS_PACKING);
    weights_pack(&needs.weights, codegen->threads, evaluate_compiled, codegen);
    result.seconds.pack = lap(&clock);
    int architecture = codegen->target.gpu_architecture;
    result.program =
        host_write_program(work, codegen->buffer_pool,
                           architecture ? "" : cpu_target_needs(&codegen->target), architecture);
    result.seconds.schedule += lap(&clock);
    return result;
}

codegen_result codegen_compile(codegen_context *codegen, ir_graph *graph, const char *dump_dir,
                               const char *name)
{
    codegen_result result = compile_graph(codegen, graph, dump_dir, name);
    trim_heap(&result);
    return result;
}
