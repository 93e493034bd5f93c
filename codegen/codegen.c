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
#include "symbolic/nested.h"

typedef VEC(const host_work *) work_vec;

/* Only the first of equal kernels keeps its loop IR, so that memory does not grow with depth. */
static void schedule_job(const codegen_session *session, code_request *code,
                         const fused_graph *fused, host_job *job)
{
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
    graph = convolutions_rewrite(graph, session->gpu.device ? NULL : &session->target);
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

static sym gpu_scratch_bytes(sym each)
{
    return sym_select(sym_le(each, sym_const(RT_GPU_SHARED_SCRATCH_BYTES)), sym_const(0),
                      sym_max(each, sym_const(RT_GPU_SCRATCH_BYTES)));
}

static sym workspace_bytes(const codegen_session *session, const host_work *work);

/* One body runs at a time. What follows from its own symbols counts by its bound, if it has one. */
static sym body_bytes(const codegen_session *session, const host_work *work)
{
    sym most = sym_const(0);
    for (int i = 0; i < work->fused->kernels.count; i++) {
        for (int body = 0; body < RT_MOST_BODIES && work->jobs[i].bodies[body]; body++) {
            sym inner = workspace_bytes(session, work->jobs[i].bodies[body]);
            sym_range range = sym_range_of(inner);
            sym bytes = sym_const(range.max == INT64_MAX ? range.min : range.max);
            (void)sym_outward(inner, NULL, sym_const(0), &bytes);
            most = sym_max(most, bytes);
        }
    }
    return most;
}

/* Scratch is small beside the regions, so a bound from intervals will do. */
static sym workspace_bytes(const codegen_session *session, const host_work *work)
{
    sym scratch_bytes = sym_const(0);
    for (int i = 0; i < work->fused->kernels.count; i++) {
        if (!work->jobs[i].kernel)
            continue;
        sym bytes = work->jobs[i].kernel->scratch_bytes;
        int64_t most = sym_range_of(bytes).max;
        scratch_bytes = sym_max(scratch_bytes, most <= INT32_MAX ? sym_const(most) : bytes);
    }
    sym total = session->gpu.device ? gpu_scratch_bytes(scratch_bytes)
                                    : sym_scale(scratch_bytes, session->threads);
    for (int i = 0; i < work->memory.region_bytes.count; i++)
        total = sym_add(total, work->memory.region_bytes.items[i]);
    return sym_add(total, body_bytes(session, work));
}

/* Bodies have nodes of their own for one weight, so a constant is known by its data. */
static const void *identity_of(const fused_node *node)
{
    return node->op == IR_CONSTANT ? node->ir->constant.data : (const void *)node;
}

static int64_t counted_once(map *counted, const void *key, size_t key_bytes, int64_t bytes)
{
    void **seen = map_at(scratch(), counted, key, key_bytes);
    bytes = *seen ? 0 : bytes;
    *seen = counted;
    return bytes;
}

/* What the kernels read of constants, as they lie or packed. */
static int64_t weight_bytes(const codegen_session *session, const fused_graph *fused, map *counted)
{
    int64_t total = 0;
    for (int i = 0; i < fused->nodes.count; i++) {
        const fused_node *node = fused->nodes.items[i];
        if (node->is_live && node->op == IR_CONSTANT) {
            int64_t bytes = shape_numel(&node->shape).value * (int64_t)dg_dtype_size(node->dtype);
            int64_t key[] = {(intptr_t)identity_of(node), bytes};
            total = int_checked_add(total, counted_once(counted, key, sizeof key, bytes));
        }
        if (!node->weights)
            continue;
        fused_weights key = *node->weights;
        key.source = identity_of(key.source);
        total = int_checked_add(total, counted_once(counted, &key, sizeof key,
                                                    weights_packed_bytes(&session->target, node)));
    }
    return total;
}

static codegen_memory measure(const codegen_session *session, const work_vec *all)
{
    codegen_memory memory = {.workspace_bytes = workspace_bytes(session, all->items[0])};
    map counted = {0};
    for (int i = 0; i < all->count; i++)
        memory.weight_bytes = int_checked_add(
            memory.weight_bytes, weight_bytes(session, all->items[i]->fused, &counted));
    return memory;
}

codegen_memory codegen_measure(codegen_session *session, ir_graph *graph)
{
    CATCH(frame)
        raise_again();
    work_vec all = {0};
    schedule_graph(session, NULL, graph, &all);
    return measure(session, &all);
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
    codegen_result result = {.memory = measure(session, &all),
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
