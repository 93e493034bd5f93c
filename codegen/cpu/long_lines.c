#include "codegen/cpu/long_lines.h"

#include "codegen/cpu/schedule.h"

#define MAX_CHUNKS 64

/* A multiple of any vector's lanes. */
#define CHUNK_ALIGNMENT 64

/* This many lines keep the threads busy by themselves. */
#define MANY_LINES 8

/* Each chunk of a top-k sorts candidates of its own, in a time that grows almost as k squared. That
 * is small beside selecting them only if the chunk has this many keys for each k squared. */
#define KEYS_FOR_CANDIDATES 256

/* Whether chunks give exactly what one pass does. */
static bool is_exact(const kernel_stage *stage)
{
    const fused_node *node = stage->result.node;
    return stage->op == KERNEL_SORT || !dtype_is_float(node->dtype) ||
           node->ir->combine == IR_MIN || node->ir->combine == IR_MAX;
}

/* The condition for cutting the line. */
static sym needs_chunks(const kernel_stage *stage)
{
    const fused_node *node = stage->result.node;
    sym length = stage_extent(stage, ROLE_DEPTH);
    sym lines = stage_extent(stage, ROLE_ROW);
    /* A batch of lines with no bound, such as positions, is not worth the extra kernels. */
    bool is_likely = sym_is(lines, 1) || sym_range_of(length).max <= UINT32_MAX;
    if (stage->op == KERNEL_SCATTER || !sym_is(stage_extent(stage, ROLE_COLUMN), 1) || !is_likely ||
        sym_range_of(length).max <= MAX_UNSPLIT_ROW_LENGTH || sym_range_of(lines).min >= MANY_LINES)
        return sym_const(0);
    sym is_long = sym_gt(length, sym_const(MAX_UNSPLIT_ROW_LENGTH));
    if (stage->op == KERNEL_SORT) /* Its merges keep indices in 32 bits. */
        is_long = sym_and(is_long, sym_le(length, sym_const(UINT32_MAX)));
    if (is_exact(stage))
        return sym_and(is_long, sym_lt(lines, sym_const(MANY_LINES)));
    /* Regrouping must be hidden by a wider total, in which no chunk's can overflow. The number of
     * lines must not matter, since in a group of rows it follows the number of threads. */
    return fused_total_dtype(node, length) != node->dtype ? is_long : sym_const(0);
}

static sym max_chunks(const kernel_stage *stage)
{
    sym length = stage_extent(stage, ROLE_DEPTH);
    sym wanted = stage->result.node->wanted;
    sym max = sym_const(MAX_CHUNKS);
    if (stage->op != KERNEL_SORT || sym_same(wanted, length))
        return max;
    sym k = sym_max(wanted, sym_const(1));
    sym selecting = sym_div(sym_div(sym_div(length, sym_const(KEYS_FOR_CANDIDATES)), k), k);
    sym sorts_all = sym_lt(sym_div(length, sym_const(SORT_KEY_LANES)), wanted);
    return sym_min(sym_max(selecting, sym_mul(sorts_all, max)), max);
}

/* The chunks are nearly equal, so even the last has thousands of elements. */
line_chunks line_chunks_of(const kernel_stage *stage)
{
    sym length = sym_max(stage_extent(stage, ROLE_DEPTH), sym_const(1));
    sym cuts = needs_chunks(stage);
    if (sym_is(cuts, 0))
        return (line_chunks){sym_const(1), length};
    sym count = sym_min(sym_div(length, sym_const(CHUNK_ELEMENTS)), max_chunks(stage));
    count = sym_max(sym_mul(cuts, count), sym_const(1));
    return (line_chunks){
        count, lower_round_up(sym_max(sym_ceil_div(length, count), sym_const(1)), CHUNK_ALIGNMENT)};
}

schedule *line_chunks_launch(schedule *first, line_chunks chunks, sym condition)
{
    schedule *sched = schedule_launch_if(first, condition);
    if (!sched)
        return NULL;
    ADD_STEP(sched, PARALLEL, ROLE_DEPTH, .amount = chunks.length);
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(1));
    schedule_begin_stage(sched, 0);
    return sched;
}

loop_value *line_result_at(loop_nest *nest, loop_value *depth)
{
    const kernel_operand *result = &nest->stage->result;
    position start = result->pos;
    start.at[result->node->ir->axis] = sym_const(0);
    memory_ref stored = lower_locate(&nest->lower, result->node, &start);
    dg_dtype dtype = result->node->dtype;
    return loop_address(nest->lower.fn,
                        lower_address(&nest->lower, stored.base, dtype, stored.offset), dtype,
                        depth);
}
