/* Decides whether attention fits the registers, and whether its keys are split among thread
 * blocks. */
#include "base/integer.h"
#include "codegen/nvptx/attention.h"

#define MIN_KEYS_PER_PART 256
#define MAX_PARTS 32

_Static_assert(sizeof(float) * MAX_PARTIAL_TASKS * RT_GPU_THREADS * QUERY_SLOTS *
                       (MAX_SLOT_LENGTH + 2) <=
                   RT_GPU_PARTIAL_BYTES,
               "the records of the widest heads must fit");

static bool is_narrow(sym width)
{
    return sym_range_of(width).max <= MAX_HEAD_WIDTH;
}

static int padded_width(sym width)
{
    return (int)(int_max(sym_range_of(width).max, 1) + MMA_SIDE - 1) / MMA_SIDE * MMA_SIDE;
}

/* The product that gives the scores. NULL if some stage would need memory: a stage without keys is
 * recomputed where it is read, which works only for a map. */
static const kernel_stage *find_scores(const kernel_ir *kernel)
{
    const online_softmax *softmax = &kernel->softmax;
    const kernel_stage *scores = NULL;
    for (int i = 0; kernel->stages.items[i]->op != KERNEL_RESCALE; i++) {
        const kernel_stage *stage = kernel->stages.items[i];
        if (stage->axes[ROLE_COLUMN] != softmax->keys &&
            (stage->op != KERNEL_MAP || stage->mapped.node->storage != STORAGE_LOCAL))
            return NULL;
        if (stage->result.node && stage->result.node->dtype != DG_FLOAT32)
            return NULL;
        scores = stage->op == KERNEL_PRODUCT ? stage : scores;
    }
    return scores;
}

/* Weights are rounded to the values' 16-bit dtype if the result is too, as other engines do. */
static dg_dtype choose_value_dtype(const kernel_ir *kernel, dg_dtype key_dtype)
{
    const kernel_stage *product = kernel->softmax.product;
    dg_dtype values = packing_source_dtype(&product->operands[1]);
    const fused_node *result = kernel->stages.items[kernel->stages.count - 1]->mapped.node;
    bool takes_halves = packing_dtype(product) == values || result->dtype == values;
    return dtype_is_half(key_dtype) && dtype_is_half(values) && takes_halves ? values : DG_FLOAT32;
}

static void add_queries(schedule *sched, const attention_config *config,
                        const step_routine *routine, sym parts)
{
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(BLOCK_QUERIES));
    ADD_STEP(sched, PARALLEL, ROLE_BATCH, .amount = sym_const(1));
    ADD_STEP(sched, MICROKERNEL, .routine = routine, .config = config, .amount = parts);
}

bool gpu_choose_attention(schedule *sched)
{
    kernel_ir *kernel = sched->kernel;
    const kernel_stage *scores = kernel->softmax.keys ? find_scores(kernel) : NULL;
    if (!scores || kernel->softmax.product->result.node->dtype != DG_FLOAT32 ||
        !is_narrow(stage_extent(scores, ROLE_DEPTH)) ||
        !is_narrow(schedule_extent(sched, ROLE_COLUMN)))
        return false;
    attention_config *config = ARENA_NEW(kernel->arena, attention_config);
    *config = (attention_config){scores, packing_dtype(scores),
                                 choose_value_dtype(kernel, packing_dtype(scores)),
                                 padded_width(stage_extent(scores, ROLE_DEPTH)),
                                 .value_width = padded_width(schedule_extent(sched, ROLE_COLUMN))};
    config->keys = dtype_is_half(config->value_dtype) ? 4 * MMA_SIDE : 2 * MMA_SIDE;

    sym tasks = sym_mul(schedule_extent(sched, ROLE_BATCH),
                        sym_ceil_div(schedule_extent(sched, ROLE_ROW), sym_const(BLOCK_QUERIES)));
    sym parts =
        gpu_parts(sched, tasks, sym_div(kernel->softmax.keys->extent, sym_const(MIN_KEYS_PER_PART)),
                  MAX_PARTS);
    schedule *partial = schedule_launch_if(sched, sym_gt(parts, sym_const(1)));
    if (partial) {
        ADD_STEP(partial, PARALLEL, .amount = sym_const(1),
                 .axis = kernel_new_axis(kernel, "part", parts));
        add_queries(partial, config, &gpu_partial_attention, parts);
    }
    add_queries(schedule_launch_if(sched, sym_const(1)), config, &gpu_attention,
                partial ? parts : sym_const(0));
    return true;
}
