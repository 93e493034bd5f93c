/* The memory plan. Values with disjoint live ranges share a slot, which is as large as the
 * largest. */
#include <math.h>

#include "base/integer.h"
#include "codegen/host/host.h"

/* Sizes are compared as if each symbol had about this value. It affects only the plan's
 * tightness. */
#define TYPICAL_SIZE 64
/* A value reuses a slot only if their estimated sizes differ by less than this factor. */
#define MAX_SIZE_RATIO 8.0

typedef struct slot {
    int segment;
    sym bytes;
    sym offset;
    double estimate;
    int busy_until; /* The last job that needs its current value. */
} slot;

typedef struct planner {
    const fused_graph *fused;
    int64_t *typical; /* By symbol id. */
    int *last_use;    /* This and `slot_of` are by node id. The jobs' partial results follow. */
    slot **slot_of;
    VEC(slot *) slots;
} planner;

static int64_t *typical_values(arena *owner, const sym_env *env)
{
    int64_t *values = ARENA_ARRAY(owner, int64_t, sym_symbol_count(env));
    for (int id = 0; id < sym_symbol_count(env); id++) {
        sym_range range = sym_range_of(sym_symbol_at(env, id)->self);
        values[id] = int_min(int_max(TYPICAL_SIZE, range.min), range.max);
    }
    return values;
}

static double estimate_of(const planner *plan, sym bytes)
{
    int64_t value = 0;
    return sym_evaluate(bytes, plan->typical, &value) ? (double)int_max(value, 1) : 0x1p63;
}

/* The free slot nearest in size. Ties go to the most recently used, which may still be cached. */
static slot *find_slot(const planner *plan, int segment, int job, double estimate)
{
    slot *best = NULL;
    double best_fit = MAX_SIZE_RATIO;
    for (int i = 0; i < plan->slots.count; i++) {
        slot *candidate = plan->slots.items[i];
        if (candidate->segment != segment || candidate->busy_until >= job)
            continue;
        double fit = fmax(candidate->estimate / estimate, estimate / candidate->estimate);
        if (fit < best_fit ||
            (best && fit == best_fit && candidate->busy_until > best->busy_until)) {
            best = candidate;
            best_fit = fit;
        }
    }
    return best;
}

static bool is_in_maximum(sym largest, sym bytes)
{
    const sym_atom *atom = sym_as_atom(largest);
    return sym_same(largest, bytes) ||
           (atom && atom->kind == SYM_MAX &&
            (is_in_maximum(atom->a, bytes) || is_in_maximum(atom->b, bytes)));
}

static void assign_slot(planner *plan, int id, int segment, int job, sym bytes)
{
    double estimate = estimate_of(plan, bytes);
    slot *chosen = find_slot(plan, segment, job, estimate);
    if (!chosen) {
        chosen = ARENA_NEW(plan->fused->arena, slot);
        *chosen = (slot){.segment = segment, .bytes = bytes};
        VEC_PUSH(plan->fused->arena, &plan->slots, chosen);
    }
    if (!is_in_maximum(chosen->bytes, bytes))
        chosen->bytes = sym_max(chosen->bytes, bytes);
    chosen->estimate = fmax(chosen->estimate, estimate);
    chosen->busy_until = (int)int_max(job, plan->last_use[id]);
    plan->slot_of[id] = chosen;
}

static void place_value(planner *plan, const memory_plan *memory, const fused_node *node, int job)
{
    node = fused_memory_owner(node);
    if (node->storage != STORAGE_WORKSPACE || plan->slot_of[node->id])
        return;
    sym count = shape_numel(&node->shape);
    memory->placements[node->id].bytes = sym_scale(count, (int64_t)dg_dtype_size(node->dtype));
    assign_slot(plan, node->id, memory->segment_bytes.count - 1, job,
                lower_aligned_bytes(node->dtype, count));
}

static void place_partials(planner *plan, const memory_plan *memory, const host_job *job,
                           int job_index)
{
    for (; job && job->kernel; job = job->next) {
        for (int i = 0; i < job->kernel->arguments.count; i++) {
            const kernel_argument *argument = &job->kernel->arguments.items[i];
            if (argument->kind != ARGUMENT_PARTIALS)
                continue;
            memory->partials[job_index].bytes = argument->size;
            assign_slot(plan, plan->fused->nodes.count + job_index, memory->segment_bytes.count - 1,
                        job_index, argument->size);
            return;
        }
    }
}

static void note_use(const planner *plan, const fused_node *node, int job_index)
{
    bool is_held_by_producer = node->op == IR_RESULT && node->storage == STORAGE_GIVEN;
    plan->last_use[(is_held_by_producer ? node->operands[0] : fused_memory_owner(node))->id] =
        job_index;
}

static void note_uses(const planner *plan, const host_job *job, int job_index)
{
    const fused_node *effect = job->kernel ? NULL : host_effect(job);
    if (effect && ir_producer(effect->ir))
        note_use(plan, effect->operands[0], job_index);
    for (int i = 0; effect && i < effect->operand_count; i++)
        if (fused_effect_source(effect, i))
            note_use(plan, fused_effect_source(effect, i), job_index);
    for (int i = 0; job->kernel && i < job->kernel->arguments.count; i++)
        if (job->kernel->arguments.items[i].kind == ARGUMENT_BUFFER)
            note_use(plan, job->kernel->arguments.items[i].referent, job_index);
    if (job->next)
        note_uses(plan, job->next, job_index);
}

memory_plan plan_memory(const fused_graph *fused, const host_job *jobs)
{
    arena *owner = fused->arena;
    int count = fused->nodes.count + fused->kernels.count;
    planner plan = {fused, typical_values(owner, fused->graph->env), ARENA_ARRAY(owner, int, count),
                    .slot_of = ARENA_ARRAY(owner, slot *, count)};
    memory_plan memory = {ARENA_ARRAY(owner, placement, count), .last_use = plan.last_use};
    memory.partials = memory.placements + fused->nodes.count;
    for (int i = 0; i < fused->kernels.count; i++)
        note_uses(&plan, &jobs[i], i);

    VEC_PUSH(owner, &memory.segment_bytes, sym_const(0));
    for (int i = 0; i < fused->kernels.count; i++) {
        const fused_kernel *kernel = jobs[i].source;
        if (!jobs[i].kernel && host_effect(&jobs[i])->ir->op == IR_BIND)
            VEC_PUSH(owner, &memory.segment_bytes, sym_const(0));
        for (int s = 0; jobs[i].kernel && s < kernel->stages.count; s++)
            place_value(&plan, &memory, kernel->stages.items[s]->node, i);
        for (int r = 0; !jobs[i].kernel && r < host_effect(&jobs[i])->results.count; r++)
            place_value(&plan, &memory, host_effect(&jobs[i])->results.items[r], i);
        place_partials(&plan, &memory, &jobs[i], i);
    }

    for (int i = 0; i < plan.slots.count; i++) {
        slot *next = plan.slots.items[i];
        sym *end = &memory.segment_bytes.items[next->segment];
        next->offset = *end;
        *end = sym_add(*end, next->bytes);
    }
    for (int id = 0; id < count; id++) {
        if (plan.slot_of[id]) {
            memory.placements[id].segment = plan.slot_of[id]->segment;
            memory.placements[id].offset = plan.slot_of[id]->offset;
        }
    }
    return memory;
}
