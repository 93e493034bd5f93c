/* Decides which fibers are split into chunks, and lays out the partial results. */
#include "codegen/cpu/long_fibers.h"

#include "base/integer.h"

#define MAX_CHUNKS 64

/* A multiple of any vector's lanes. */
#define CHUNK_ALIGNMENT 64

/* This many fibers keep the threads busy by themselves, or fill a vector. */
#define MANY_FIBERS 8

/* Enough for any vector. */
#define SLOT_BYTES 128

/* A top-k keeps the keys that pass a threshold, and sorts those. With a threshold for each chunk,
 * every chunk repeats that sort, which pays only if it has this many times k * k keys. */
#define MIN_KEYS_PER_K_SQUARED 256

/* If the fiber has room for fewer chunks of that length, its chunks share one threshold. */
#define MIN_OWN_THRESHOLD_CHUNKS 8

/* The last stage that does more than map. */
static const kernel_stage *main_stage(const kernel_ir *kernel)
{
    int number = kernel->stages.count - 1;
    while (number > 0 && kernel->stages.items[number]->op == KERNEL_MAP)
        number--;
    return kernel->stages.items[number];
}

bool fiber_is_exact(const kernel_stage *stage)
{
    const fused_node *node = stage->result.node;
    return stage->op == KERNEL_SORT || !dtype_is_float(node->dtype) ||
           node->ir->combine == IR_MIN || node->ir->combine == IR_MAX;
}

/* Reductions to a float sum or product are not split, since every softmax and norm would compile
 * several more launches. Nor are those of partial results, which fusion has split already. */
static bool can_split(const kernel_stage *stage, axis_role along, sym length)
{
    const fused_node *source = stage->operands[0].node;
    if (!sym_is(stage_extent(stage, ROLE_OUTER), 1) || axis_has_own_bounds(stage->axes[along]))
        return false;
    if (stage->op == KERNEL_REDUCE)
        return fiber_is_exact(stage) && !source->is_partial &&
               sym_same(stage_extent(stage, along), length);
    if (stage->op == KERNEL_MAP)
        return sym_is(stage_extent(stage, along), 1) ||
               sym_same(stage_extent(stage, along), length);
    return stage->op != KERNEL_SCATTER;
}

/* Several fibers of unbounded length are usually short, like position ids and masks, and not worth
 * compiling more launches for. The exceptions are argmax and argmin, which end in an int64
 * minimum. */
static bool is_likely_long(const kernel_stage *stage, sym length)
{
    bool finds_index = stage->op == KERNEL_REDUCE && stage->result.node->dtype == DG_INT64 &&
                       stage_combine(stage) == IR_MIN;
    return finds_index || sym_is(stage_extent(stage, ROLE_ROW), 1) ||
           sym_range_of(length).max <= UINT32_MAX;
}

static sym needs_chunks(const kernel_ir *kernel, axis_role along)
{
    const kernel_stage *stage = main_stage(kernel);
    sym length = stage_extent(stage, along);
    if (stage->op == KERNEL_MAP || sym_range_of(length).max <= MAX_UNSPLIT_ROW_LENGTH ||
        !is_likely_long(stage, length))
        return sym_const(0);
    for (int i = 0; i < kernel->stages.count; i++)
        if (!can_split(kernel->stages.items[i], along, length))
            return sym_const(0);
    sym columns = along == ROLE_DEPTH ? stage_extent(stage, ROLE_COLUMN) : sym_const(1);
    sym fibers = sym_mul(stage_extent(stage, ROLE_ROW), columns);
    sym splits = sym_gt(length, sym_const(MAX_UNSPLIT_ROW_LENGTH));
    if (stage->op == KERNEL_SORT) /* Its merges keep indices in 32 bits. */
        splits = sym_and(splits, sym_le(length, sym_const(UINT32_MAX)));
    /* In a loop over batch rows, their count depends on the number of threads, and rounding must
     * not. So in a region's body, an inexact stage ignores that count. */
    if (!fiber_is_exact(stage) && stage->result.node->ir->graph->is_body &&
        sym_range_of(fibers).min < MANY_FIBERS)
        fibers = columns;
    return sym_and(splits, sym_lt(fibers, sym_const(MANY_FIBERS)));
}

static sym max_chunks(sym length)
{
    return sym_min(sym_div(length, sym_const(CHUNK_ELEMENTS)), sym_const(MAX_CHUNKS));
}

/* How many chunks of a top-k could afford a threshold each. */
static sym max_own_threshold_chunks(const kernel_stage *stage)
{
    sym length = stage_extent(stage, ROLE_DEPTH);
    if (stage->op != KERNEL_SORT || sym_same(stage->result.node->top_k, length))
        return sym_const(0);
    sym k = sym_max(stage->result.node->top_k, sym_const(1));
    return sym_div(sym_div(sym_div(length, sym_const(MIN_KEYS_PER_K_SQUARED)), k), k);
}

/* The chunks are nearly equal, so even the last has thousands of elements. */
fiber_chunks fiber_chunks_of(const kernel_ir *kernel)
{
    const kernel_stage *stage = main_stage(kernel);
    /* Scans and sorts always run along the depth. */
    bool is_along_depth = stage->op > KERNEL_REDUCE || !sym_is(stage_extent(stage, ROLE_DEPTH), 1);
    axis_role along = is_along_depth ? ROLE_DEPTH : ROLE_COLUMN;
    sym length = stage_extent(stage, along);
    sym splits = needs_chunks(kernel, along);
    if (sym_range_of(splits).max == 0)
        return (fiber_chunks){sym_const(1), length, sym_const(0), along};
    sym own_threshold_chunks = max_own_threshold_chunks(stage);
    sym too_few = sym_lt(own_threshold_chunks, sym_const(MIN_OWN_THRESHOLD_CHUNKS));
    sym count =
        sym_min(max_chunks(length), sym_max(own_threshold_chunks, sym_scale(too_few, MAX_CHUNKS)));
    count = sym_max(sym_mul(splits, count), sym_const(1));
    length = lower_round_up(sym_max(sym_ceil_div(length, count), sym_const(1)), CHUNK_ALIGNMENT);
    return (fiber_chunks){count, length, splits, along};
}

sym sort_shared_groups(const kernel_ir *kernel)
{
    const kernel_stage *stage = main_stage(kernel);
    sym length = stage_extent(stage, ROLE_DEPTH);
    sym top_k = stage->result.node->top_k;
    fiber_chunks chunks = fiber_chunks_of(kernel);
    if (sym_is(chunks.is_split, 0) || sym_same(top_k, length))
        return sym_const(0);
    sym groups = sym_ceil_div(top_k, chunks.count);
    sym fits = sym_le(groups, sym_div(sym_div(length, sym_const(SHARED_KEY_LANES)), chunks.count));
    sym gains = sym_and(chunks.is_split, sym_lt(max_own_threshold_chunks(stage), chunks.count));
    return sym_mul(sym_and(gains, fits), groups);
}

schedule *fiber_launch(schedule *first, sym condition, int stage, bool by_chunk)
{
    schedule *sched = schedule_launch_if(first, condition);
    if (!sched)
        return NULL;
    fiber_chunks chunks = fiber_chunks_of(sched->kernel);
    sched->stage = stage;
    if (by_chunk)
        ADD_STEP(sched, PARALLEL, chunks.along, .amount = chunks.length);
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(1));
    return sched;
}

loop_value *fiber_chunk_number(loop_nest *nest)
{
    span chunk = nest_span(nest, fiber_chunks_of(nest->sched->kernel).along);
    return loop_binary(nest->lower.fn, LOOP_DIV, chunk.begin,
                       lower_scalar(&nest->lower, chunk.block));
}

memory_ref fiber_slot(loop_nest *nest, int area, sym chunk, dg_dtype dtype)
{
    const kernel_ir *kernel = nest->sched->kernel;
    const kernel_stage *stage = main_stage(kernel);
    axis_role along = fiber_chunks_of(kernel).along;
    const kernel_axis *rows = stage->axes[ROLE_ROW];
    int64_t areas = int_max(kernel->stages.count, 2);
    sym slots = max_chunks(stage_extent(stage, along));
    sym bytes = sym_scale(sym_mul(rows->extent, slots), areas * SLOT_BYTES);
    sym slot = sym_add(sym_mul(sym_offset(sym_scale(rows->index, areas), area), slots), chunk);
    return (memory_ref){
        lower_add_argument(&nest->lower, (kernel_argument){ARGUMENT_PARTIALS, .size = bytes}),
        sym_add(sym_scale(slot, SLOT_BYTES / (int64_t)dg_dtype_size(dtype)),
                along == ROLE_DEPTH ? stage->axes[ROLE_COLUMN]->index : sym_const(0))};
}

loop_value *fiber_slot_address(loop_nest *nest, int area, loop_value *chunk, dg_dtype dtype)
{
    sym number = lower_bind(&nest->lower, "chunk", chunk, sym_const(MAX_CHUNKS));
    memory_ref slot = fiber_slot(nest, area, number, dtype);
    return lower_address(&nest->lower, slot.base, dtype, slot.offset);
}
