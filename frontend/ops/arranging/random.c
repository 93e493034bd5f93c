/* Uniform and normal noise, which distributions.c and the ONNX importer build on. */
#include "ir/random.h"

#include <float.h>
#include <math.h>

#include "frontend/ops/family.h"

enum {
    SIZES,
    DTYPE,
    DISTRIBUTION,
    HAS_SEED,
    SEED
};

/* A uniform choice among the multiples of the dtype's epsilon / 2 in [0, 1), from the high bits. */
static ir_node *uniform_from(ir_node *bits, dg_dtype dtype)
{
    int digits = dtype == DG_FLOAT64 ? DBL_MANT_DIG : FLT_MANT_DIG;
    int width = 8 * (int)dg_dtype_size(bits->dtype);
    bits = node_div(bits, node_like(bits, ldexp(1, width - digits)));
    /* CPUs convert signed integers faster, and narrow ones faster still. */
    bits = ir_cast(bits, dtype == DG_FLOAT64 ? DG_INT64 : DG_INT32);
    return node_times(ir_cast(bits, dtype), ldexp(1, -digits));
}

/* The Box-Muller transform. For float32, each half of an element's bits gives one of its two
 * numbers. float64 takes the second from the other end of the counter's range. */
static ir_node *normal_from(ir_node *key, ir_node *positions, dg_dtype dtype)
{
    ir_node *bits = ir_binary(IR_RANDOM, key, positions);
    ir_node *second_bits = dtype == DG_FLOAT64
                               ? ir_binary(IR_RANDOM, key, ir_unary(IR_NOT, positions))
                               : ir_cast(bits, DG_UINT32);
    ir_node *first = uniform_from(bits, dtype);
    ir_node *positive = node_sub(node_like(first, 1), first);
    ir_node *radius = ir_unary(IR_SQRT, node_times(ir_unary(IR_LOG, positive), -2));
    return node_mul(radius,
                    ir_unary(IR_COS, node_times(uniform_from(second_bits, dtype), 2 * M_PI)));
}

static void check_random(op_call *call)
{
    for (int axis = 0; axis < call->args[SIZES].list.rank; axis++)
        require_nonnegative_size(call->args[SIZES].list.sizes[axis]);
}

static void meta_random(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){compute_dtype((dg_dtype)op_int(call, DTYPE)), call->args[SIZES].list};
}

static void decompose_random(const op_call *call, ir_node **results)
{
    const dg_shape *sizes = &call->args[SIZES].list;
    dg_dtype dtype = compute_dtype((dg_dtype)op_int(call, DTYPE));
    const int64_t *seed = op_int(call, HAS_SEED) ? &call->args[SEED].integer.value : NULL;
    ir_node *key = ir_random_key(call->graph, seed);
    ir_node *positions = ir_cast(ir_iota(call->graph, shape_numel(sizes)), DG_UINT64);
    ir_node *numbers = op_int(call, DISTRIBUTION) == RANDOM_NORMAL
                           ? normal_from(key, positions, dtype)
                           : uniform_from(ir_binary(IR_RANDOM, key, positions), dtype);
    results[0] = ir_reshape(numbers, sizes);
}

static const op_def random_op = {
    .name = "dimguard::random",
    .signature = "(SymInt[] size, ScalarType dtype, int distribution, bool has_seed, int seed) -> "
                 "Tensor",
    .check = check_random,
    .meta = meta_random,
    .decompose = decompose_random,
    .is_constant = true,
};

dg_tensor *op_random(random_distribution distribution, dg_shape sizes, dg_dtype dtype,
                     const int64_t *seed)
{
    ENSURE(dtype_is_float(dtype));
    return op_apply(op_internal_caller, &random_op,
                    OP_ARGS(arg_ints(&sizes), arg_int(dtype), arg_int(distribution),
                            arg_int(seed != NULL), arg_int(seed ? *seed : 0)));
}
