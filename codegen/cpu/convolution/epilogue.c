#include "codegen/cpu/convolution/epilogue.h"

#include <math.h>

#include "ir/axes.h"

/* The packed operand's elements. The bias starts on a cache line. */
enum {
    LOWER_BOUND = 0,
    UPPER_BOUND = 1,
    FIRST_BIAS = 16
};

/* min(max(sum + bias, lower), upper). Any part may be NULL. */
typedef struct clamped_sum {
    const fused_node *bias;
    const fused_node *bounds[2];
} clamped_sum;

static bool match(const fused_node *root, clamped_sum *out)
{
    *out = (clamped_sum){0};
    const fused_node *node = root;
    for (int side = UPPER_BOUND; side >= LOWER_BOUND; side--) {
        if (fused_is_computed_in(node, root) &&
            node->op == (side == UPPER_BOUND ? IR_MIN : IR_MAX) &&
            !isnan(fused_number(node->operands[1]))) {
            out->bounds[side] = node->operands[1];
            node = node->operands[0];
        }
    }
    if (fused_is_computed_in(node, root) && node->op == IR_ADD) {
        out->bias = node->operands[1];
        node = node->operands[0];
    }
    return fused_is_sum_of(node, root) &&
           (!out->bias ||
            (fused_is_inline_view(out->bias) && out->bias->operands[0]->storage != STORAGE_LOCAL &&
             out->bias->operands[0]->storage != STORAGE_NONE &&
             node_is_broadcast_along(out->bias->ir, 0, root->shape.rank - 1)));
}

bool epilogue_fits_registers(const kernel_ir *kernel, int stage, const direct_layout *layout)
{
    /* Only the sliding microkernel can store part of a panel. */
    bool stores_exactly =
        layout->config.slide_taps > 0 || layout->filters.outputs % layout->filters.width == 0;
    return layout->config.sum == DG_FLOAT32 && layout->filters.groups == 1 && stores_exactly &&
           match(kernel->stages.items[stage + 1]->mapped.node, &(clamped_sum){0});
}

typedef struct bias_copy {
    lowering *lower;
    const fused_node *bias;
    int column_axis;
    span columns;
    loop_value *packed;
} bias_copy;

/* Adding -0 changes no number, not even the sign of a zero. */
static void copy_bias(void *context)
{
    const bias_copy *job = context;
    position pos = {0};
    pos.at[job->column_axis] = job->columns.index;
    lower_store(job->lower, job->packed, sym_offset(span_offset(job->columns), FIRST_BIAS),
                job->bias ? lower_element(job->lower, job->bias, &pos)
                          : loop_number(job->lower->fn, DG_FLOAT32, -0.0));
}

static void pack_operands(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *root = nest->sched->kernel->stages.items[step->stage + 1]->mapped.node;
    clamped_sum parts;
    (void)match(root, &parts);
    bias_copy job = {lower, parts.bias, root->shape.rank - 1,
                     .columns = nest_span(nest, ROLE_COLUMN)};
    sym count = sym_offset(lower_round_up(span_max_length(job.columns), step->lanes), FIRST_BIAS);
    job.packed = nest->packed[step->operand].element.base = lower_scratch(lower, DG_FLOAT32, count);
    for (int side = LOWER_BOUND; side <= UPPER_BOUND; side++)
        lower_store(lower, job.packed, sym_const(side),
                    parts.bounds[side]
                        ? lower_element(lower, parts.bounds[side], &(position){0})
                        : loop_number(fn, DG_FLOAT32, side == LOWER_BOUND ? -INFINITY : INFINITY));
    span_vector_loop(lower, job.columns, step->lanes, 1, copy_bias, &job);
}

const step_routine epilogue_operands = {"bias and bounds", pack_operands};

void epilogue_set_parameters(loop_nest *nest, int stage, loop_value **arguments)
{
    lowering *lower = &nest->lower;
    loop_value *packed = nest->packed[EPILOGUE_OPERAND].element.base;
    arguments[DIRECT_HAS_EPILOGUE] = loop_index(lower->fn, packed != NULL);
    arguments[DIRECT_EPILOGUE] = packed ? packed : lower->scratch;
    const fused_node *root = nest->sched->kernel->stages.items[stage + 1]->mapped.node;
    /* A local result overwrites its sums. */
    if (!packed || root->storage == STORAGE_LOCAL) {
        memory_block sums = nest->buffers[stage];
        arguments[DIRECT_SUMS] = nest_block_start(nest, sums, ROLE_COLUMN);
        arguments[DIRECT_SUMS_STRIDE] = lower_scalar(lower, sums.stride);
        return;
    }
    sym stride = stage_extent(nest->stage, ROLE_COLUMN);
    sym start = sym_add(sym_mul(nest_span(nest, ROLE_ROW).first, stride),
                        nest_span(nest, ROLE_COLUMN).first);
    arguments[DIRECT_SUMS] =
        lower_address(lower, lower_argument(lower, ARGUMENT_BUFFER, root), DG_FLOAT32, start);
    arguments[DIRECT_SUMS_STRIDE] = lower_scalar(lower, stride);
}

static loop_value *load_packed(loop_function *fn, loop_value *offset, int lanes)
{
    loop_value *packed = fn->parameters.items[DIRECT_EPILOGUE];
    return loop_load(fn, loop_address(fn, packed, DG_FLOAT32, offset), DG_FLOAT32, lanes, NULL);
}

void epilogue_apply(loop_function *fn, const microkernel_config *config, loop_value *first_output,
                    loop_value *const *sums, int count)
{
    if (config->sum != DG_FLOAT32)
        return;
    loop_if(fn, loop_with_int(fn, LOOP_NE, fn->parameters.items[DIRECT_HAS_EPILOGUE], 0));
    for (int i = 0; i < count; i++) {
        int64_t offset = FIRST_BIAS + (int64_t)(i % config->vectors) * config->lanes;
        loop_value *bias =
            load_packed(fn, loop_with_int(fn, LOOP_ADD, first_output, offset), config->lanes);
        loop_value *value = loop_binary(fn, LOOP_ADD, loop_get(fn, sums[i]), bias);
        value = loop_max(fn, value, load_packed(fn, loop_index(fn, LOWER_BOUND), 1));
        loop_set(fn, sums[i], loop_min(fn, value, load_packed(fn, loop_index(fn, UPPER_BOUND), 1)));
    }
    loop_end(fn);
}
