/* What the microkernel does for a matmul's epilogue. It prefetches the epilogue's arrays. If the
 * epilogue only adds a bias or a residual, the microkernel adds them in registers, and stores the
 * results. */
#include "codegen/cpu/matmul/matmul.h"

/* (sum + bias) + residual. Either array may be NULL. */
typedef struct addends {
    const fused_node *bias;
    const fused_node *residual;
} addends;

static const kernel_stage *last_stage(const kernel_ir *kernel)
{
    return kernel->stages.items[kernel->stages.count - 1];
}

static sym offset_of(const fused_node *node, const position *pos)
{
    return position_flatten(pos, &node->shape, 0, node->shape.rank);
}

/* A tied constant is read from another product's packed weights. */
static bool has_own_buffer(const fused_node *node)
{
    return fused_is_array(node) && !node->tied_product;
}

/* Whether the result is an array of the product's dtype, with contiguous, evenly spaced rows. */
static bool find_result_stride(const kernel_ir *kernel, sym *stride)
{
    const kernel_stage *product = kernel->stages.items[kernel->stages.count - 2];
    const kernel_operand *result = &last_stage(kernel)->mapped;
    const fused_node *sums = product->result.node;
    sym rest = offset_of(result->node, &result->pos);
    *stride = sym_const(0);
    return has_own_buffer(result->node) && result->node->dtype == sums->dtype &&
           shape_same(&result->node->shape, &sums->shape) &&
           position_take_step(&rest, product->axes[ROLE_ROW]->index, stride);
}

/* If `*node` adds an array's element at that offset to something, returns the array and moves
 * `*node` to that something. */
static const fused_node *take_addend(const kernel_operand *result, const fused_node **node,
                                     sym offset)
{
    for (int i = 0; i < 2 && fused_is_computed_in(*node, result->node) && (*node)->op == IR_ADD;
         i++) {
        position pos = result->pos;
        const fused_node *array = position_follow((*node)->operands[i], &pos);
        if (has_own_buffer(array) && sym_same(offset_of(array, &pos), offset)) {
            *node = (*node)->operands[1 - i];
            return array;
        }
    }
    return NULL;
}

static bool match_addends(const kernel_ir *kernel, addends *out)
{
    const kernel_operand *result = &last_stage(kernel)->mapped;
    const fused_node *node = result->node;
    out->residual = take_addend(result, &node, offset_of(result->node, &result->pos));
    out->bias = take_addend(result, &node, last_stage(kernel)->axes[ROLE_COLUMN]->index);
    return fused_is_sum_of(node, result->node);
}

/* The microkernel stores whole panels, and must see the whole depth at once. */
bool matmul_epilogue_fits_registers(const kernel_ir *kernel)
{
    const kernel_stage *product = kernel->stages.items[0];
    const packed_weights *weights = product->operands[1].weights;
    dg_dtype dtype = product->result.node->dtype;
    int panel = register_tile_of(kernel->target, dtype).columns;
    return weights && !weights->layout.format->bits && loop_is_float(dtype) &&
           sym_known_divisor(stage_extent(product, ROLE_COLUMN)) % panel == 0 &&
           find_result_stride(kernel, &(sym){0}) && match_addends(kernel, &(addends){0});
}

/* An array to prefetch: the first that the epilogue reads at the result's own position, with the
 * result's dtype and shape; or NULL. The epilogue need not be an addition. */
static const fused_node *find_residual(const kernel_ir *kernel)
{
    const fused_kernel *source = kernel->source;
    const fused_node *result = last_stage(kernel)->mapped.node;
    fused_read_vec reads = fused_stage_reads(
        kernel->arena, source->stages.items[source->stages.count - 1], source->rows);
    for (int i = 0; i < reads.count; i++) {
        const fused_node *array = reads.items[i].node;
        if (reads.items[i].at_same_position && has_own_buffer(array) &&
            array->dtype == result->dtype && shape_same(&array->shape, &result->shape))
            return array;
    }
    return NULL;
}

static loop_value *block_start(loop_nest *nest, const fused_node *array, sym offset)
{
    memory_ref element = {lower_argument(&nest->lower, ARGUMENT_BUFFER, array), offset};
    return nest_block_start(nest, (memory_block){element, .dtype = array->dtype}, ROLE_COLUMN);
}

void matmul_set_no_epilogue(loop_function *fn, loop_value **arguments)
{
    for (int i = MICROKERNEL_RESULT; i <= MICROKERNEL_ADDS_RESIDUAL; i++)
        arguments[i] = i <= MICROKERNEL_BIAS ? arguments[MICROKERNEL_LEFT] : loop_index(fn, 0);
}

void matmul_set_epilogue(loop_nest *nest, int stage, loop_value **arguments)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const kernel_ir *kernel = nest->sched->kernel;
    memory_block sums = nest->buffers[stage];
    matmul_set_no_epilogue(fn, arguments);
    if (sums.element.base) {
        arguments[MICROKERNEL_PRODUCT] = nest_block_start(nest, sums, ROLE_COLUMN);
        arguments[MICROKERNEL_PRODUCT_STRIDE] = lower_scalar(lower, sums.stride);
    }
    sym stride = sym_const(0);
    if (stage + 2 != kernel->stages.count || !find_result_stride(kernel, &stride))
        return;

    const kernel_operand *result = &last_stage(kernel)->mapped;
    sym offset = offset_of(result->node, &result->pos);
    addends added = {0};
    arguments[MICROKERNEL_RESULT] = block_start(nest, result->node, offset);
    if (!sums.element.base) {
        (void)match_addends(kernel, &added);
        arguments[MICROKERNEL_PRODUCT] = arguments[MICROKERNEL_RESULT];
        arguments[MICROKERNEL_PRODUCT_STRIDE] = lower_scalar(lower, stride);
    }
    if (added.bias)
        arguments[MICROKERNEL_BIAS] =
            block_start(nest, added.bias, nest->stage->axes[ROLE_COLUMN]->index);
    const fused_node *residual = added.residual ? added.residual : find_residual(kernel);
    arguments[MICROKERNEL_RESIDUAL] = block_start(nest, residual ? residual : result->node, offset);
    arguments[MICROKERNEL_ADDS_BIAS] = loop_index(fn, added.bias != NULL);
    arguments[MICROKERNEL_ADDS_RESIDUAL] = loop_index(fn, added.residual != NULL);

    span depth = nest_span(nest, ROLE_DEPTH);
    loop_value *is_last = loop_binary(fn, LOOP_EQ, depth.end, lower_scalar(lower, depth.extent));
    arguments[MICROKERNEL_RESULT_STRIDE] =
        loop_select(fn, is_last, lower_scalar(lower, stride), loop_index(fn, 0));
}
