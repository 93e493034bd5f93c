/* The order of a compilation: fuse, schedule, plan memory, compile, pack, write the host program.
 */
#include "codegen/codegen.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/integer.h"
#include "codegen/convolution/direct.h"
#include "codegen/convolution/rewrite.h"
#include "codegen/cpu/microkernel.h"
#include "codegen/cpu/schedule.h"
#include "codegen/nvptx/schedule.h"
#include "codegen/session.h"

typedef struct compilation {
    codegen_session *session;
    const fused_graph *fused;
    int job_count;
    host_job *jobs;
    memory_plan memory;
} compilation;

static compilation schedule_graph(codegen_session *session, const ir_graph *graph)
{
    graph = convolutions_rewrite(graph, session->gpu.device ? NULL : &session->target);
    const fused_graph *fused = fuse_graph(scratch(), graph, session->gpu.device != 0);
    int count = fused->kernels.count;
    host_job *jobs = ARENA_ARRAY(scratch(), host_job, count);
    for (int i = 0; i < count; i++) {
        jobs[i].source = fused->kernels.items[i];
        if (jobs[i].source->stages.items[0]->kind != STAGE_EFFECT)
            jobs[i].kernel = session->gpu.device
                                 ? gpu_schedule(&session->gpu, fused, jobs[i].source)
                                 : cpu_schedule(&session->target, fused, jobs[i].source);
    }
    return (compilation){session, fused, count, jobs, plan_memory(fused, jobs)};
}

static sym gpu_scratch_bytes(sym each)
{
    return sym_select(sym_le(each, sym_const(RT_GPU_SHARED_SCRATCH_BYTES)), sym_const(0),
                      sym_max(each, sym_const(RT_GPU_SCRATCH_BYTES)));
}

/* Scratch is small beside the regions, so a bound from intervals will do. */
static sym workspace_bytes(const compilation *work)
{
    sym scratch_bytes = sym_const(0);
    for (int i = 0; i < work->job_count; i++) {
        if (!work->jobs[i].kernel)
            continue;
        sym bytes = work->jobs[i].kernel->scratch_bytes;
        int64_t most = sym_range_of(bytes).max;
        scratch_bytes = sym_max(scratch_bytes, most <= INT32_MAX ? sym_const(most) : bytes);
    }
    sym total = work->session->gpu.device ? gpu_scratch_bytes(scratch_bytes)
                                          : sym_scale(scratch_bytes, work->session->threads);
    for (int i = 0; i < work->memory.region_bytes.count; i++)
        total = sym_add(total, work->memory.region_bytes.items[i]);
    return total;
}

/* What the kernels read of constants, as they lie or packed. */
static int64_t weight_bytes(const compilation *work)
{
    map counted = {0};
    int64_t total = 0;
    for (int i = 0; i < work->fused->nodes.count; i++) {
        const fused_node *node = work->fused->nodes.items[i];
        if (node->is_live && node->op == IR_CONSTANT)
            total = int_checked_add(total, shape_numel(&node->shape).value *
                                               (int64_t)dg_dtype_size(node->dtype));
        if (!node->weights)
            continue;
        void **seen = map_at(scratch(), &counted, node->weights, sizeof *node->weights);
        if (!*seen)
            total = int_checked_add(total, weights_packed_bytes(&work->session->target, node));
        *seen = &counted;
    }
    return total;
}

static codegen_memory measure(const compilation *work)
{
    return (codegen_memory){workspace_bytes(work), weight_bytes(work)};
}

codegen_memory codegen_measure(codegen_session *session, ir_graph *graph)
{
    CATCH(frame)
        raise_again();
    compilation work = schedule_graph(session, graph);
    return measure(&work);
}

typedef struct requests {
    code_request code;
    weight_request weights;
    const resource *microkernels[DTYPE_COUNT];
    map direct_microkernels; /* By form. */
} requests;

static const resource *request_microkernel(requests *needs, dg_dtype dtype)
{
    if (!needs->microkernels[dtype]) {
        loop_function *function = microkernel_build(scratch(), needs->weights.target, dtype);
        needs->microkernels[dtype] =
            code_request_function(&needs->code, "microkernel", function)->code;
    }
    return needs->microkernels[dtype];
}

static const resource *request_direct_microkernel(requests *needs, const fused_node *convolution)
{
    direct_form form = direct_layout_of(needs->weights.target, convolution).form;
    void **known = map_at(scratch(), &needs->direct_microkernels, &form, sizeof form);
    if (!*known)
        *known = (void *)code_request_function(&needs->code, "microkernel",
                                               direct_microkernel(scratch(), &form))
                     ->code;
    return *known;
}

static void request_for_job(requests *needs, host_job *job)
{
    const lowered_kernel *kernel = job->kernel;
    const code_entry *entry = code_request_function(&needs->code, kernel->kind, kernel->function);
    job->name = entry->source.name;
    job->code = entry->code;
    job->resources = ARENA_ARRAY(scratch(), const resource *, kernel->arguments.count);
    for (int i = 0; i < kernel->arguments.count; i++) {
        const kernel_argument *argument = &kernel->arguments.items[i];
        if (argument->kind == ARGUMENT_WEIGHTS)
            job->resources[i] = weights_request(&needs->weights, argument->node);
        if (argument->kind == ARGUMENT_MICROKERNEL)
            job->resources[i] = argument->node->op == IR_CONVOLUTION
                                    ? request_direct_microkernel(needs, argument->node)
                                    : request_microkernel(needs, argument->node->dtype);
    }
}

/* The seconds since the last time. */
static double lap(double *last)
{
    double before = *last;
    *last = clock_seconds();
    return *last - before;
}

codegen_result codegen_compile(codegen_session *session, ir_graph *graph, const char *dump_dir,
                               const char *name)
{
    CATCH(frame)
        raise_again();
    double clock = clock_seconds();
    compilation work = schedule_graph(session, graph);
    requests needs = {.code.session = session,
                      .weights = {&session->weights, .target = &session->target}};
    for (int i = 0; i < work.job_count; i++)
        if (work.jobs[i].kernel)
            request_for_job(&needs, &work.jobs[i]);
    codegen_result result = {.memory = measure(&work), .kernel_count = needs.code.entries.count};
    result.seconds.schedule = lap(&clock);

    if (dump_dir)
        code_request_dump(&needs.code, dump_dir, name);
    code_request_compile(&needs.code);
    result.seconds.llvm = lap(&clock);
    weights_pack(&needs.weights, session->threads);
    result.seconds.pack = lap(&clock);
    result.program = host_write_program(
        work.fused, work.jobs, &work.memory, session->shelf,
        session->gpu.device ? "" : cpu_target_needs(&session->target), session->gpu.architecture);
    result.seconds.schedule += lap(&clock);
    return result;
}
