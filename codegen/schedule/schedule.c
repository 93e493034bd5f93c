/* Builds and prints schedules. */
#include "codegen/schedule/schedule.h"

#include "base/error.h"
#include "base/text.h"

static bool gives_index(const schedule_step *step, const kernel_axis *axis)
{
    if (step->kind == STEP_PARALLEL)
        return step->axis == axis && sym_is(step->amount, 1);
    return step->kind >= STEP_LOOP && step->kind <= STEP_VECTORIZE &&
           (step->axis == axis || step->axis->outer == axis || step->axis->inner == axis);
}

/* Whether every way through the list reaches a microkernel, or a loop over the axis. */
static bool covers(const schedule_step *step, const kernel_axis *axis)
{
    for (; step && step->kind != STEP_MICROKERNEL && !gives_index(step, axis); step = step->next)
        if (step->otherwise && !covers(step->otherwise, axis))
            return false;
    return step != NULL;
}

/* A rule that leaves an axis out would give wrong values. */
static void verify(const schedule *sched)
{
    for (int i = 0; i < sched->kernel->stages.count; i++) {
        for (axis_role role = 0; role < ROLE_COUNT; role++) {
            const kernel_axis *axis = sched->kernel->stages.items[i]->axes[role];
            if (!sym_is(axis->extent, 1) && !covers(sched->outer, axis) &&
                !covers(sched->stages[i], axis))
                raise_error(DG_ERROR_INTERNAL, "the schedule %s has no loop over %s in stage %d",
                            sched->name, axis->name, i);
        }
    }
}

static schedule *new_schedule(kernel_ir *kernel)
{
    schedule *sched = ARENA_NEW(kernel->arena, schedule);
    *sched = (schedule){kernel,
                        kernel->target,
                        .end = &sched->outer,
                        .stages = ARENA_ARRAY(kernel->arena, schedule_step *, kernel->stages.count),
                        .threads = kernel->target->threads,
                        .condition = sym_const(1),
                        .stage = kernel->stages.count - 1};
    return sched;
}

schedule *schedule_choose(kernel_ir *kernel, const schedule_rule *rules)
{
    schedule *sched = new_schedule(kernel);
    while (!rules->choose(sched))
        rules++;
    for (schedule *launch = sched; launch; launch = launch->next) {
        launch->name = rules->name;
        verify(launch);
    }
    return sched;
}

schedule *schedule_launch_if(schedule *first, sym condition)
{
    if (sym_range_of(condition).max == 0)
        return NULL;
    schedule *last = first;
    while (last->next)
        last = last->next;
    if (last->outer)
        last = last->next = new_schedule(first->kernel);
    last->condition = condition;
    return last;
}

static bool is_loop(step_kind kind)
{
    return kind <= STEP_VECTORIZE;
}

schedule_step *schedule_add(schedule *sched, schedule_step step)
{
    step.stage = sched->stage;
    if (!step.axis && is_loop(step.kind))
        step.axis = schedule_stage(sched)->axes[step.role];
    /* Vectors are stored contiguously, so their lanes must be columns or the terms of one total. */
    if (is_loop(step.kind) && step.lanes > 1 && step.role != ROLE_COLUMN &&
        (step.role != ROLE_DEPTH || schedule_stage(sched)->op > KERNEL_PRODUCT))
        raise_error(DG_ERROR_INTERNAL, "a schedule cannot put %s in lanes", step.axis->name);
    /* A STEP_THREADS stays even for one index, so that only one thread takes it. */
    if (is_loop(step.kind) && step.kind != STEP_THREADS && sym_is(step.axis->extent, 1))
        return NULL;
    schedule_step *added = ARENA_COPY(sched->kernel->arena, schedule_step, &step, 1);
    *sched->end = added;
    sched->end = &added->next;
    return added;
}

const kernel_stage *schedule_begin_stage(schedule *sched, int stage)
{
    sched->stage = stage;
    sched->end = &sched->stages[stage];
    return schedule_stage(sched);
}

sym schedule_max_extent(const schedule *sched, axis_role role)
{
    sym max = schedule_extent(sched, role);
    for (const schedule_step *step = sched->outer; step; step = step->next)
        if (is_loop(step->kind) && step->axis == schedule_stage(sched)->axes[role])
            max = sym_min(step->amount, step->axis->extent);
    return max;
}

const kernel_axis *schedule_fuse(schedule *sched, axis_role outer, axis_role inner, int lanes)
{
    sym vectors = sym_div(lower_round_up(schedule_extent(sched, inner), lanes), sym_const(lanes));
    kernel_axis *fused =
        kernel_new_axis(sched->kernel, "item", sym_mul(schedule_extent(sched, outer), vectors));
    fused->outer = schedule_stage(sched)->axes[outer];
    fused->inner = schedule_stage(sched)->axes[inner];
    fused->lanes = lanes;
    return fused;
}

static void print_step(text *out, const schedule_step *step, int indent)
{
    static const char *const names[] = {
        "parallel",   "key_blocks", "split", "loop",  "threads",  "vectorize", "buffer",
        "accumulate", "pack",       "skip",  "lines", "prefetch", "when",      "microkernel"};
    const kernel_axis *axis = step->axis;
    text_format(out, "%*s%s", indent, "", names[step->kind]);
    if (axis && axis->inner)
        text_format(out, " (%s, %s by %d)", axis->outer->name, axis->inner->name, axis->lanes);
    else if (axis)
        text_format(out, " %s", axis->name);
    if (step->array)
        text_format(out, " %%%d", step->array->id);
    if (step->kind == STEP_PACK)
        text_format(out, " operand %d:", step->operand);
    if (step->routine)
        text_format(out, " %s", step->routine->name);
    if (step->kind == STEP_BUFFER || step->kind == STEP_ACCUMULATE)
        text_format(out, " %s", dg_dtype_name(step->dtype));
    if (!sym_is(step->amount, 0))
        text_format(out, " %s%s", step->kind == STEP_WHEN ? "" : "by ", sym_text(step->amount));
    if (step->lanes > 1)
        text_format(out, ", %d lanes", step->lanes);
    if (step->vectors > 1)
        text_format(out, ", %d at a time", step->vectors);
    text_add(out, "\n");
}

static void print_steps(text *out, const schedule_step *step, int indent)
{
    for (; step && !step->otherwise; step = step->next)
        print_step(out, step, indent);
    if (!step)
        return;
    print_step(out, step, indent);
    print_steps(out, step->next, indent + 2);
    text_format(out, "%*sotherwise\n", indent, "");
    print_steps(out, step->otherwise, indent + 2);
}

static bool ends_in_microkernel(const schedule_step *step)
{
    while (step && step->next)
        step = step->next;
    return step && step->kind == STEP_MICROKERNEL;
}

const char *schedule_text(const schedule *sched)
{
    text out = {.owner = sched->kernel->arena};
    text_format(&out, "  schedule %s", sched->name);
    if (!sym_is(sched->condition, 1))
        text_format(&out, " if %s", sym_text(sched->condition));
    text_add(&out, "\n");
    print_steps(&out, sched->outer, 4);
    for (int i = 0; i < sched->kernel->stages.count; i++) {
        if (!sched->stages[i] && ends_in_microkernel(sched->outer))
            continue;
        text_format(&out, "    stage %d:\n", i);
        print_steps(&out, sched->stages[i], 6);
    }
    return text_string(&out);
}
