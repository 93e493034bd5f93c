/* The order of a compilation: fuse, schedule, plan memory, compile, pack, write the host program.
 */
#include "codegen/codegen.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "codegen/code.h"
#include "codegen/cpu/convolution/direct.h"
#include "codegen/cpu/matmul/matmul.h"
#include "codegen/cpu/schedule.h"
#include "codegen/measure.h"
#include "codegen/nvptx/schedule.h"
#include "codegen/rewrite/rewrite.h"

/* Only the first of equal kernels keeps its loop IR, so that memory does not grow with depth. */
static void schedule_job(const codegen_session *session, code_request *code,
                         const fused_graph *fused, host_job *job)
{
    cancel_point();
    arena *owner = arena_new_child(scratch());
    lowered_kernel kernel = session->gpu.device
                                ? *gpu_schedule(owner, &session->gpu, fused, job->source)
                                : *cpu_schedule(owner, &session->target, fused, job->source);
    kernel.arguments.items =
        ARENA_COPY(scratch(), kernel_argument, kernel.arguments.items, kernel.arguments.count);
    const code_entry *entry =
        code ? code_request_function(code, kernel.kind, kernel.function) : NULL;
    if (entry) {
        job->name = entry->source.name;
        job->code = entry->code;
    }
    if (!entry || entry->source.function != kernel.function)
        arena_clear(owner);
    kernel.function = NULL;
    job->kernel = ARENA_COPY(scratch(), lowered_kernel, &kernel, 1);
}

/* Adds the graph's work to the list, and then that of its regions' bodies. `code` may be NULL. */
static const host_work *schedule_graph(codegen_session *session, code_request *code,
                                       const ir_graph *graph, work_vec *all)
{
    graph = rewrite_graph(graph, session->gpu.device ? NULL : &session->target);
    const fused_graph *fused = fuse_graph(scratch(), graph, session->gpu.device != 0);
    host_job *jobs = ARENA_ARRAY(scratch(), host_job, fused->kernels.count);
    host_work *work = ARENA_NEW(scratch(), host_work);
    VEC_PUSH(scratch(), all, work);
    for (int i = 0; i < fused->kernels.count; i++) {
        jobs[i].source = fused->kernels.items[i];
        if (jobs[i].source->stages.items[0]->kind != STAGE_EFFECT) {
            schedule_job(session, code, fused, &jobs[i]);
        } else if (host_effect(&jobs[i])->op == IR_REGION) {
            const ir_region *region = host_effect(&jobs[i])->ir->region;
            for (int body = 0; body < rt_control_body_count(&region->form); body++)
                jobs[i].bodies[body] = schedule_graph(session, code, region->bodies[body], all);
        }
    }
    *work = (host_work){fused, jobs, plan_memory(fused, jobs)};
    return work;
}

codegen_memory codegen_measure(codegen_session *session, ir_graph *graph)
{
    CATCH(frame)
        raise_again();
    work_vec all = {0};
    schedule_graph(session, NULL, graph, &all);
    return measure_memory(session, &all);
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
        loop_function *function = matmul_microkernel(scratch(), needs->weights.target, dtype);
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
    work_vec all = {0};
    requests needs = {.code.session = session,
                      .weights = {&session->weights, .target = &session->target}};
    const host_work *work = schedule_graph(session, &needs.code, graph, &all);
    for (int k = 0; k < all.count; k++)
        for (int i = 0; i < all.items[k]->fused->kernels.count; i++)
            if (all.items[k]->jobs[i].kernel)
                request_for_job(&needs, &all.items[k]->jobs[i]);
    codegen_result result = {.memory = measure_memory(session, &all),
                             .kernel_count = needs.code.entries.count};
    result.seconds.schedule = lap(&clock);

    if (dump_dir)
        code_request_dump(&needs.code, dump_dir, name);
    code_request_compile(&needs.code);
    result.seconds.llvm = lap(&clock);
    weights_pack(&needs.weights, session, session->threads);
    result.seconds.pack = lap(&clock);
    result.program = host_write_program(
        work, session->shelf, session->gpu.device ? "" : cpu_target_needs(&session->target),
        session->gpu.architecture);
    result.seconds.schedule += lap(&clock);
    return result;
}
