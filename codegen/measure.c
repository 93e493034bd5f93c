#include "codegen/measure.h"

#include "base/error.h"
#include "base/integer.h"
#include "symbolic/nested.h"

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
    sym total = session->target.gpu_architecture ? gpu_scratch_bytes(scratch_bytes)
                                                 : sym_scale(scratch_bytes, session->threads);
    for (int i = 0; i < work->memory.region_bytes.count; i++)
        total = sym_add(total, work->memory.region_bytes.items[i]);
    return sym_add(total, body_bytes(session, work));
}

/* Bodies have nodes of their own for one weight, so a constant is known by its data. */
static const void *identity_of(const ir_node *node, void *unused)
{
    (void)unused;
    return node->op == IR_CONSTANT ? node->constant.data : (const void *)node;
}

static int64_t counted_once(map *counted, const void *key, size_t key_bytes, int64_t bytes)
{
    void **seen = map_at(scratch(), counted, key, key_bytes);
    bytes = *seen ? 0 : bytes;
    *seen = counted;
    return bytes;
}

/* What the kernels read of constants, as they lie or packed. */
static int64_t weight_bytes(const host_work *work, map *counted)
{
    const fused_graph *fused = work->fused;
    int64_t total = 0;
    for (int i = 0; i < fused->nodes.count; i++) {
        const fused_node *node = fused->nodes.items[i];
        if (node->is_live && node->op == IR_CONSTANT && !node->holder) {
            int64_t bytes = shape_numel(&node->shape).value * (int64_t)dg_dtype_size(node->dtype);
            int64_t key[] = {(intptr_t)identity_of(node->ir, NULL), bytes};
            total = int_checked_add(total, counted_once(counted, key, sizeof key, bytes));
        }
    }
    for (int i = 0; i < fused->kernels.count; i++) {
        const lowered_kernel *kernel = work->jobs[i].kernel;
        for (int k = 0; kernel && k < kernel->arguments.count; k++) {
            if (kernel->arguments.items[k].kind != ARGUMENT_WEIGHTS)
                continue;
            const packed_weights *weights = kernel->arguments.items[k].subject;
            text key = weights_key(weights, identity_of, NULL);
            total = int_checked_add(
                total, counted_once(counted, key.chars, key.length, weights_packed_bytes(weights)));
        }
    }
    return total;
}

codegen_memory measure_memory(const codegen_session *session, const work_vec *all)
{
    codegen_memory memory = {.workspace_bytes = workspace_bytes(session, all->items[0])};
    map counted = {0};
    for (int i = 0; i < all->count; i++)
        memory.weight_bytes =
            int_checked_add(memory.weight_bytes, weight_bytes(all->items[i], &counted));
    return memory;
}
