/* Turns a kernel and its schedule into the loop IR, for every target. */
#include "codegen/schedule/checkpoint.h"
#include "codegen/schedule/line_buffer.h"
#include "codegen/schedule/threads.h"

static void apply(loop_nest *nest, const schedule_step *step);

/* Applies the rest of the list to that part of the step's axis. */
static void apply_rest_to(loop_nest *nest, const schedule_step *step, span part)
{
    void **current = map_at_pointer(nest->lower.arena, &nest->spans, step->axis);
    void *outer = *current;
    *current = &part;
    apply(nest, step->next);
    *current = outer;
}

static sym count_blocks(sym extent, sym block)
{
    return sym_div(sym_add(extent, sym_offset(block, -1)), block);
}

static void apply_parallel(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    sym count = count_blocks(step->axis->extent, step->amount);
    lower->kernel->tasks = sym_mul(lower->kernel->tasks, count);
    loop_value *number = sym_is(count, 1) ? loop_index(lower->fn, 0) : nest->task_rest;
    if (!sym_is(count, 1) && step->next && step->next->kind == STEP_PARALLEL) {
        loop_value *base = lower_scalar(lower, count); /* Not 0, or there would be no task. */
        number = loop_binary(lower->fn, LOOP_REM, nest->task_rest, base);
        nest->task_rest = loop_binary(lower->fn, LOOP_DIV, nest->task_rest, base);
    }
    span part = span_block(lower, nest_span_of(nest, step->axis), number, step->amount);
    if (sym_is(step->amount, 1))
        lower_set_index(lower, part.index, part.begin);
    apply_rest_to(nest, step, part);
}

static void apply_split(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span over = nest_span_of(nest, step->axis);
    if (sym_range_of(sym_sub(step->amount, span_max_length(over))).min >= 0) {
        apply(nest, step->next);
        return;
    }
    loop_value *count = lower_scalar(lower, count_blocks(over.extent, step->amount));
    if (!sym_is(over.block, 0) || over.end != lower_scalar(lower, over.extent)) {
        loop_value *round_up = lower_scalar(lower, sym_offset(step->amount, -1));
        count =
            loop_binary(fn, LOOP_DIV, loop_binary(fn, LOOP_ADD, span_length(fn, over), round_up),
                        lower_scalar(lower, step->amount));
    }
    /* With nothing to reduce, one empty block still writes the identity. */
    bool may_be_empty =
        over.may_be_empty && (step->kind == STEP_KEY_BLOCKS || step->role == ROLE_DEPTH);
    if (may_be_empty)
        count = loop_max(fn, count, loop_index(fn, 1));
    loop_value *progress = checkpoint_begin(lower, sym_mul(span_max_length(over), step->work));
    span part = span_block(lower, over, loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), count, 1),
                           step->amount);
    part.may_be_empty = may_be_empty;
    lower_open_scope(lower);
    apply_rest_to(nest, step, part);
    loop_end(fn);
    checkpoint_after(lower, progress, sym_mul(step->amount, step->work));
    loop_end(fn);
}

static void apply_key_blocks(loop_nest *nest, const schedule_step *step)
{
    softmax_begin(nest);
    apply_split(nest, step);
}

static void apply_skip(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    span keys = nest_span_of(nest, step->axis);
    nest->last_key_end = softmax_visible_end(nest, step);
    keys.end = loop_min(fn, keys.end, nest->last_key_end);
    /* With no keys at all, one empty block still writes the result. */
    loop_if(fn, loop_binary(fn, LOOP_LT, keys.begin, loop_max(fn, keys.end, loop_index(fn, 1))));
    apply_rest_to(nest, step, keys);
    loop_end(fn);
}

static void apply_loop(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    span over = nest_span_of(nest, step->axis);
    loop_value *progress = checkpoint_begin(lower, sym_mul(span_max_length(over), step->work));
    span_loop(lower, over);
    loop_value *index = lower_scalar(lower, over.index);
    apply_rest_to(nest, step,
                  (span){over.index, over.extent, sym_const(1), over.index, index,
                         .end = loop_with_int(lower->fn, LOOP_ADD, index, 1)});
    checkpoint_after(lower, progress, step->work);
    span_loop_end(lower, over);
}

typedef struct continuation {
    loop_nest *nest;
    const schedule_step *step;
} continuation;

static void apply_rest(void *context)
{
    const continuation *rest = context;
    apply(rest->nest, rest->step->next);
}

static void apply_vectorize(loop_nest *nest, const schedule_step *step)
{
    span_vector_loop(&nest->lower, nest_span_of(nest, step->axis), step->lanes, step->vectors,
                     apply_rest, &(continuation){nest, step});
}

/* Threads have no masks, so the one that gets the end of a row takes its elements singly. */
static void enter_fused(continuation *rest, const kernel_axis *axis)
{
    lowering *lower = &rest->nest->lower;
    loop_function *fn = lower->fn;
    const kernel_axis *inner = axis->inner;
    loop_value *first = nest_enter_fused(rest->nest, axis);
    if (sym_known_divisor(inner->extent) % axis->lanes == 0) {
        span_emit_vector(lower, inner->index, first, axis->lanes, apply_rest, rest);
        return;
    }
    loop_value *end = lower_scalar(lower, inner->extent);
    loop_value *next = loop_with_int(fn, LOOP_ADD, first, axis->lanes);
    loop_if(fn, loop_binary(fn, LOOP_LE, next, end));
    span_emit_vector(lower, inner->index, first, axis->lanes, apply_rest, rest);
    loop_end(fn);
    loop_if(fn, loop_binary(fn, LOOP_LT, end, next));
    span_emit_vector(lower, inner->index, loop_for(fn, LOOP_SERIAL, first, end, 1), 1, apply_rest,
                     rest);
    loop_end(fn);
    loop_end(fn);
}

static void apply_threads(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span over = nest_span_of(nest, step->axis);
    int teams = (int)step->amount.value;
    int lanes = step->lanes ? step->lanes : 1;
    nest->team /= teams;
    loop_value *own_team = loop_with_int(fn, LOOP_AND, team_number(fn, nest->team), teams - 1);
    loop_value *index = loop_fma(fn, own_team, loop_index(fn, lanes), over.begin);
    bool needs_loop = sym_range_of(span_max_length(over)).max > (int64_t)teams * lanes;
    loop_if(fn, loop_binary(fn, LOOP_LT, index, over.end));
    if (needs_loop)
        index = loop_for(fn, LOOP_SERIAL, index, over.end, teams * lanes);
    continuation rest = {nest, step};
    lower_set_index(lower, over.index, index);
    if (step->axis->inner)
        enter_fused(&rest, step->axis);
    else
        span_emit_vector(lower, over.index, index, lanes, apply_rest, &rest);
    if (needs_loop)
        loop_end(fn);
    loop_end(fn);
    nest->team *= teams;
}

static void apply_buffer(loop_nest *nest, const schedule_step *step)
{
    sym rows =
        lower_round_up(span_max_length(nest_span(nest, ROLE_ROW)), step->lanes ? step->lanes : 1);
    span columns = nest_span(nest, ROLE_COLUMN);
    sym lines = sym_const(nest->ring_capacity ? nest->ring_capacity : 1);
    memory_block block =
        nest_new_block(nest, step->dtype, sym_mul(lines, rows), step->amount, columns);
    block.element.offset =
        sym_add(block.element.offset, sym_mul(nest->ring_slot, sym_mul(rows, step->amount)));
    nest->buffers[step->stage] = block;
    const fused_node *result = nest->stage->result.node;
    block.element.offset = sym_sub(block.element.offset, columns.index);
    if (fused_is_product(result))
        lower_declare_local(&nest->lower, result, block.element, result->shape.rank - 1,
                            columns.index);
    apply(nest, step->next);
}

static void apply_accumulate(loop_nest *nest, const schedule_step *step)
{
    nest_begin_total(nest, step);
    apply(nest, step->next);
    nest_end_total(nest, step);
}

static void apply_routine(loop_nest *nest, const schedule_step *step)
{
    step->routine->emit(nest, step);
    if (step->kind == STEP_MICROKERNEL)
        return;
    lower_open_scope(&nest->lower);
    apply(nest, step->next);
    loop_end(nest->lower.fn);
}

static void apply_prefetch(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    position pos = nest->stage->pos;
    const fused_node *array = step->array;
    if (!array) {
        pos = nest->stage->operands[step->operand].pos;
        array = fused_array_under(nest->stage->operands[step->operand].node, &pos);
    }
    dg_dtype dtype = array->dtype;
    memory_ref stored = lower_locate(lower, array, &pos);
    int per_cache_line = CACHE_LINE_BYTES / (int)dg_dtype_size(dtype);
    for (int lane = 0; lane + per_cache_line <= lower->lanes; lane += per_cache_line)
        loop_prefetch(lower->fn,
                      lower_address(lower, stored.base, dtype,
                                    sym_add(stored.offset, sym_offset(step->amount, lane))));
    apply(nest, step->next);
}

static void apply_when(loop_nest *nest, const schedule_step *step)
{
    for (int i = 0; i < 2; i++) {
        sym condition = i == 0 ? step->amount : sym_not(step->amount);
        loop_if(nest->lower.fn, lower_condition(&nest->lower, condition));
        apply(nest, i == 0 ? step->next : step->otherwise);
        loop_end(nest->lower.fn);
    }
}

/* Allocates scratch for a local value: the current rows, each as long as the stage's current
 * range. */
static void allocate_local(loop_nest *nest, const kernel_operand *value, bool is_per_row)
{
    lowering *lower = &nest->lower;
    const fused_node *node = value->node;
    if (!node || node->storage != STORAGE_LOCAL || fused_is_product(node))
        return;
    if (value->alias) {
        lower_replace_local(lower, node, value->alias);
        return;
    }
    span columns = is_per_row ? (span){.extent = sym_const(1)} : nest_span(nest, ROLE_COLUMN);
    sym outer_extent = is_per_row ? sym_const(1) : stage_extent(nest->stage, ROLE_OUTER);
    memory_block block =
        nest_new_block(nest, node->dtype, span_max_length(nest_span(nest, ROLE_ROW)),
                       sym_mul(outer_extent, span_max_length(columns)), columns);
    block.element.offset = sym_sub(block.element.offset, columns.index);
    lower_declare_local(lower, node, block.element,
                        shape_split(&node->shape, nest->sched->kernel->source->rows), sym_const(0));
}

/* The stages run over the task's tile in order, so what one stores is still cached for the next. */
static void apply_stages(loop_nest *nest, int end)
{
    const kernel_ir *kernel = nest->sched->kernel;
    loop_function *fn = nest->lower.fn;
    nest->is_in_stage = true;
    for (int i = nest->first_stage; i < end; i++) {
        nest->stage = kernel->stages.items[i];
        for (int operand = 0; operand < MAX_STAGE_OPERANDS; operand++)
            nest->packed[operand] = (memory_block){0};
        allocate_local(nest, &nest->stage->mapped, false);
        allocate_local(nest, &nest->stage->result, true);
        loop_if(fn, kernel->softmax.keys ? softmax_runs_stage(nest) : loop_int(fn, DG_BOOL, 1));
        apply(nest, nest->sched->stages[i]);
        loop_end(fn);
        if (nest->team > 1 && i + 1 < kernel->stages.count)
            loop_synchronise(fn, LOOP_BARRIER);
    }
}

static void apply_lines(loop_nest *nest, const schedule_step *step)
{
    span line = line_buffer_open(nest, step->axis);
    *map_at_pointer(nest->lower.arena, &nest->spans, step->axis) = &line;
    apply_stages(nest, step->stage);
    *map_at_pointer(nest->lower.arena, &nest->spans, step->axis) = NULL;
    line_buffer_close(nest);
    nest->first_stage = step->stage;
    nest->is_in_stage = false;
    apply(nest, step->next);
}

static void apply(loop_nest *nest, const schedule_step *step)
{
    static void (*const appliers[])(loop_nest *, const schedule_step *) = {
        [STEP_PARALLEL] = apply_parallel,   [STEP_KEY_BLOCKS] = apply_key_blocks,
        [STEP_SPLIT] = apply_split,         [STEP_LOOP] = apply_loop,
        [STEP_THREADS] = apply_threads,     [STEP_VECTORIZE] = apply_vectorize,
        [STEP_BUFFER] = apply_buffer,       [STEP_ACCUMULATE] = apply_accumulate,
        [STEP_PACK] = apply_routine,        [STEP_SKIP] = apply_skip,
        [STEP_PREFETCH] = apply_prefetch,   [STEP_WHEN] = apply_when,
        [STEP_MICROKERNEL] = apply_routine, [STEP_LINES] = apply_lines,
    };
    if (step) {
        nest->stage = nest->sched->kernel->stages.items[step->stage];
        appliers[step->kind](nest, step);
    } else if (nest->is_in_stage) {
        nest_emit_element(nest);
    } else {
        apply_stages(nest, nest->sched->kernel->stages.count);
    }
}

lowered_kernel *schedule_apply(const schedule *sched, void (*prologue)(loop_nest *nest))
{
    const kernel_ir *kernel = sched->kernel;
    loop_nest nest = {.sched = sched,
                      .team = sched->threads,
                      .buffers = ARENA_ARRAY(kernel->arena, memory_block, kernel->stages.count)};
    lower_begin(&nest.lower, kernel->arena, sched->target, kernel->env);
    nest.lower.fn->threads = sched->threads;
    nest.lower.kernel->tasks = sched->condition;
    if (prologue)
        prologue(&nest);
    nest.task_rest = nest.lower.task;
    apply(&nest, sched->outer);
    return lower_finish(&nest.lower);
}
