#include "codegen/measure.h"

#include "base/error.h"
#include "base/integer.h"
#include "runtime/row_groups.h"
#include "symbolic/nested.h"

/* A sum of more terms is replaced by its bound. */
#define MAX_SUMMED_TERMS 512

/* The global memory that a GPU's scratch takes: none if a block's fits in shared memory. */
static sym gpu_scratch_bytes(sym per_block)
{
    return sym_select(sym_le(per_block, sym_const(RT_GPU_SHARED_SCRATCH_BYTES)), sym_const(0),
                      sym_max(per_block, sym_const(RT_GPU_SCRATCH_BYTES)));
}

/* The loops over batch rows that enclose a graph, innermost first. */
typedef struct enclosing_loop {
    const ir_region *region;
    const struct enclosing_loop *outer;
} enclosing_loop;

static sym workspace_bytes(const codegen_context *codegen, const host_graph *work,
                           const enclosing_loop *loop);

/* The bytes for the largest group of batch rows, in the outermost graph's symbols. `bytes` is
 * monotonic in the size of the group. */
static sym for_largest_group(const codegen_context *codegen, const enclosing_loop *loop, sym bytes)
{
    if (!loop)
        return bytes;
    const sym *integers = loop->region->integers.items;
    const sym_symbol_vec *parameters = &loop->region->bodies[0]->parameters;
    const sym_symbol *const *group = parameters->items + parameters->count - RT_GROUP_SYMBOLS;
    int threads = codegen->target.gpu_architecture ? 1 : codegen->threads;
    sym budget =
        sym_max(sym_scale(integers[RT_ROWS_BUDGET], rt_budget_factor(threads)), sym_const(1));
    sym length = integers[RT_ROWS_LENGTH];
    sym positions =
        sym_min(sym_add(budget, sym_offset(length, -1)), sym_mul(integers[RT_ROWS_COUNT], length));
    bytes = sym_substitute(bytes, group[RT_GROUP_ROWS], sym_min(budget, integers[RT_ROWS_COUNT]));
    return for_largest_group(codegen, loop->outer,
                             sym_substitute(bytes, group[RT_GROUP_POSITIONS], positions));
}

/* A size in a body's local symbols is replaced by its upper bound, or by its lower one if it has
 * none. */
static sym outside_body(sym inner)
{
    sym_range range = sym_range_of(inner);
    sym bytes = sym_const(range.max == INT64_MAX ? range.min : range.max);
    (void)sym_to_outer(inner, NULL, sym_const(0), &bytes);
    return bytes;
}

/* The maximum over the bodies, since only one runs at a time. */
static sym body_bytes(const codegen_context *codegen, const host_graph *work,
                      const enclosing_loop *loop)
{
    sym max = sym_const(0);
    map seen = {0};
    for (int i = 0; i < work->fused->kernels.count; i++) {
        for (int body = 0; body < RT_MAX_BODIES && work->jobs[i].bodies[body]; body++) {
            const host_graph *inner = work->jobs[i].bodies[body];
            const ir_node *node = host_effect(&work->jobs[i])->ir;
            sym bytes = ir_is_row_loop(node)
                            ? workspace_bytes(codegen, inner, &(enclosing_loop){node->region, loop})
                            : outside_body(workspace_bytes(codegen, inner, NULL));
            if (map_add(scratch(), &seen, &bytes, sizeof bytes))
                max = sym_max(max, bytes);
        }
    }
    return max;
}

/* INT64_MAX, as a part or as the result, stands for no bound. */
static sym sum_or_bound(const sym_vec *parts)
{
    int terms = 0;
    for (int i = 0; i < parts->count; i++) {
        if (sym_is(parts->items[i], INT64_MAX))
            return parts->items[i];
        terms += parts->items[i].expr ? parts->items[i].expr->term_count : 0;
    }
    return terms <= MAX_SUMMED_TERMS
               ? sym_sum(parts->items, parts->count)
               : sym_const(sym_upper_bound_of_sum(parts->items, parts->count));
}

/* Scratch is small compared with the workspace segments, so an interval bound will do. */
static sym workspace_bytes(const codegen_context *codegen, const host_graph *work,
                           const enclosing_loop *loop)
{
    sym scratch_bytes = sym_const(0);
    bool uses_partials = false;
    map seen = {0};
    for (int i = 0; i < work->fused->kernels.count; i++) {
        if (!work->jobs[i].kernel)
            continue;
        for (const host_job *job = &work->jobs[i]; job; job = job->next) {
            uses_partials |= job->kernel->uses_partials;
            if (!map_add(scratch(), &seen, &job->kernel->scratch_bytes, sizeof(sym)))
                continue;
            sym bytes = for_largest_group(codegen, loop, job->kernel->scratch_bytes);
            int64_t max = sym_range_of(bytes).max;
            scratch_bytes = sym_max(scratch_bytes, max <= INT32_MAX ? sym_const(max) : bytes);
        }
    }
    sym total = codegen->target.gpu_architecture ? gpu_scratch_bytes(scratch_bytes)
                                                 : sym_scale(scratch_bytes, codegen->threads);
    sym_vec parts = {0};
    VEC_PUSH(scratch(), &parts, sym_offset(total, uses_partials ? RT_GPU_PARTIAL_BYTES : 0));
    sym copies = sym_const(1); /* A GPU runs single batch rows side by side. */
    if (codegen->target.gpu_architecture)
        copies = sym_max(work->fused->graph->loop_rows, copies);
    for (int i = 0; i < work->memory.segment_bytes.count; i++) {
        sym bytes = sym_mul(copies, work->memory.segment_bytes.items[i]);
        VEC_PUSH(scratch(), &parts, for_largest_group(codegen, loop, bytes));
    }
    VEC_PUSH(scratch(), &parts, body_bytes(codegen, work, loop));
    return sum_or_bound(&parts);
}

/* Each body has its own node for a shared weight, so a constant is identified by its data. */
static const void *identity_of(const ir_node *node, void *unused)
{
    (void)unused;
    return node->op == IR_CONSTANT ? node->constant.data : (const void *)node;
}

/* `bytes` the first time that the key is seen, and 0 after that. */
static int64_t counted_once(map *counted, const void *key, size_t key_bytes, int64_t bytes)
{
    void **seen = map_at(scratch(), counted, key, key_bytes);
    bytes = *seen ? 0 : bytes;
    *seen = counted;
    return bytes;
}

/* The bytes of the constants that kernels read, either in place or packed. */
static int64_t weight_bytes(const host_graph *work, map *counted)
{
    const fused_graph *fused = work->fused;
    int64_t total = 0;
    for (int i = 0; i < fused->nodes.count; i++) {
        const fused_node *node = fused->nodes.items[i];
        if (node->is_live && node->op == IR_CONSTANT && !node->tied_product) {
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
            const packed_weights *weights = kernel->arguments.items[k].referent;
            text key = weights_key(weights, identity_of, NULL);
            total = int_checked_add(
                total, counted_once(counted, key.chars, key.length, weights_packed_bytes(weights)));
        }
    }
    return total;
}

codegen_memory measure_memory(const codegen_context *codegen, const host_graph_vec *all)
{
    codegen_memory memory = {.workspace_bytes = workspace_bytes(codegen, all->items[0], NULL)};
    const ir_node_vec *nodes = &all->items[0]->fused->graph->nodes;
    for (int id = 0; id < nodes->count; id++) {
        memory.runs_in_groups |= ir_is_row_loop(nodes->items[id]);
        memory.skips_padding |=
            ir_is_row_loop(nodes->items[id]) && nodes->items[id]->region->attributes.skips_padding;
    }
    map counted = {0};
    for (int i = 0; i < all->count; i++)
        memory.weight_bytes =
            int_checked_add(memory.weight_bytes, weight_bytes(all->items[i], &counted));
    return memory;
}
