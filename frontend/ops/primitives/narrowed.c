/* The primitives of ir/graph.h as ops. They neither broadcast nor promote. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/elementwise/pointwise.h"

static void expect_unpromoted(const op_call *call, dg_dtype dtype, dg_dtype wanted)
{
    if (dtype != wanted)
        raise_error(DG_ERROR_DTYPE, "%s does not promote %s to %s; convert it first",
                    call->op->name, dg_dtype_name(dtype), dg_dtype_name(wanted));
}

/* Requires the arguments that are not numbers to have one set of sizes, and from `first` on the
 * dtype that they meet in. */
static void require_uniform(const op_call *call, int first)
{
    const dg_tensor *model = NULL;
    for (int arg = 0; arg < call->arg_count; arg++) {
        const dg_tensor *each = call->args[arg].tensor;
        if (each->is_number)
            continue;
        if (arg >= first)
            expect_unpromoted(call, each->dtype, pointwise_dtype(call, first));
        model = model ? model : each;
        require_sizes(each, sizes_of(model), "each operand of a primitive");
    }
}

static void check_elementwise(op_call *call)
{
    require_uniform(call, 0);
    pointwise_check(call);
}

#define ONE "(Tensor self) -> Tensor"
#define TWO "(Tensor self, Tensor other) -> Tensor"
#define ON_FLOATS "float32[3,2]T"
#define ON_NUMBERS ON_FLOATS "; int32[5]"
#define TWO_INTEGERS "int32[6] int32[6]+"
#define TWO_NUMBERS "float32[3,2]T float32[3,2];" TWO_INTEGERS

/* The op, its signature, gradient, samples and traits. */
#define ELEMENTWISE(X)                                                                             \
    X(neg, ONE, neg_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_NEG)               \
    X(abs, ONE, abs_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_ABS)               \
    X(bitwise_not, ONE, NULL, "int8[2,3]; bool[4]", KEEPS_DTYPE, BITS, .primitive = IR_NOT)        \
    X(sqrt, ONE, sqrt_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_SQRT)              \
    X(exp, ONE, exp_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_EXP)                 \
    X(log, ONE, log_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_LOG)                 \
    X(sin, ONE, sin_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_SIN)                 \
    X(cos, ONE, cos_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_COS)                 \
    X(tanh, ONE, tanh_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_TANH)              \
    X(erf, ONE, erf_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_ERF)                 \
    X(floor, ONE, zero_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_FLOOR)            \
    X(ceil, ONE, zero_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_CEIL)              \
    X(round, ONE, zero_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .primitive = IR_ROUND)            \
    X(add, TWO, broadcast_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_ADD)        \
    X(sub, TWO, sub_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_SUB)              \
    X(mul, TWO, mul_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_MUL)              \
    X(div, TWO, div_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_DIV)              \
    X(fmod, TWO, fmod_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_REM)            \
    X(floor_divide, TWO, NULL, TWO_INTEGERS, KEEPS_DTYPE, INTEGERS, .primitive = IR_FLOOR_DIV)     \
    X(remainder, TWO, NULL, TWO_INTEGERS, KEEPS_DTYPE, INTEGERS, .primitive = IR_FLOOR_MOD)        \
    X(pow, TWO, pow_gradient, "float32[2,3]+ float32[2,3]", KEEPS_DTYPE, NUMBERS,                  \
      .primitive = IR_POW)                                                                         \
    X(minimum, TWO, minimum_gradient, TWO_NUMBERS, KEEPS_DTYPE, ALL_DTYPES, .primitive = IR_MIN)   \
    X(maximum, TWO, maximum_gradient, TWO_NUMBERS, KEEPS_DTYPE, ALL_DTYPES, .primitive = IR_MAX)   \
    X(bitwise_and, TWO, NULL, TWO_INTEGERS, KEEPS_DTYPE, BITS, .primitive = IR_AND)                \
    X(bitwise_or, TWO, NULL, TWO_INTEGERS, KEEPS_DTYPE, BITS, .primitive = IR_OR)                  \
    X(bitwise_xor, TWO, NULL, TWO_INTEGERS, KEEPS_DTYPE, BITS, .primitive = IR_XOR)                \
    X(eq, TWO, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_EQ)                        \
    X(ne, TWO, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_NE)                        \
    X(lt, TWO, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_LT)                        \
    X(le, TWO, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_LE)

#define DEFINE_ELEMENTWISE(name, ...)                                                              \
    static const op_def name##_op = POINTWISE_OP("prims::" #name, check_elementwise, __VA_ARGS__);
ELEMENTWISE(DEFINE_ELEMENTWISE)

/* A primitive that is another op, on the arguments for which that op adds nothing to it. */
typedef struct narrowing {
    const char *wider;
    void (*narrow)(op_call *call); /* Refuses the others, and may add arguments. May be NULL. */
} narrowing;

static op_call as_wider(const op_call *call)
{
    op_call wider = *call;
    wider.op = op_find(((const narrowing *)call->op->traits)->wider);
    return wider;
}

static void check_narrowed(op_call *call)
{
    const op_def *own = call->op;
    const narrowing *traits = own->traits;
    if (traits->narrow)
        traits->narrow(call);
    *call = as_wider(call);
    call->op->check(call);
    call->op = own;
}

static void meta_narrowed(const op_call *call, op_meta *results)
{
    op_call wider = as_wider(call);
    wider.op->meta(&wider, results);
}

static op_placement layout_narrowed(const op_call *call, int result, const shape *sizes)
{
    op_call wider = as_wider(call);
    return wider.op->layout ? wider.op->layout(&wider, result, sizes)
                            : layout_in_format(sizes, DG_CONTIGUOUS_FORMAT);
}

static void decompose_narrowed(const op_call *call, ir_node **results)
{
    op_call wider = as_wider(call);
    wider.op->decompose(&wider, results);
}

static void narrow_where(op_call *call)
{
    require_uniform(call, 1);
}

static void narrow_iota(op_call *call)
{
    require_size(call->args[0].integer);
    replace_args(call, OP_ARGS(arg_int(0), call->args[0], arg_int(1)));
}

static void narrow_cat(op_call *call)
{
    dg_tensors parts = call->args[0].tensors;
    for (int i = 0; i < parts.count; i++)
        expect_unpromoted(call, parts.items[i]->dtype, promoted_dtype(parts.items, parts.count));
}

/* The wider ops sum and multiply integers in int64. */
static void narrow_accumulation(op_call *call)
{
    if (!dtype_is_float(op_dtype(call, 0)))
        expect_unpromoted(call, op_dtype(call, 0), DG_INT64);
}

/* To the wider ops, no axes mean all. */
static void narrow_reduction(op_call *call)
{
    if (call->args[1].list.rank == 0)
        raise_error(DG_ERROR_ARGUMENT, "%s needs at least one axis", call->op->name);
    replace_args(call, OP_ARGS(call->args[0], call->args[1], arg_int(false)));
}

static void narrow_total(op_call *call)
{
    narrow_accumulation(call);
    narrow_reduction(call);
}

static void narrow_matmul(op_call *call)
{
    const dg_tensor *a = call->args[0].tensor;
    const dg_tensor *b = call->args[1].tensor;
    expect_rank_from(call, 0, 2);
    expect_rank(call, 1, rank_of(a));
    require_sizes(
        b, list_join(sizes_between(a, 0, rank_of(a) - 2), DG_SHAPE(size_of(a, -1), size_of(b, -1))),
        "the second factor");
}

#define GIVES(parameters) "(" parameters ") -> Tensor"
#define REDUCES GIVES("Tensor inp, int[] dims")
#define SCANS GIVES("Tensor a, int dim")

/* The op, its signature, gradient, samples and traits. */
#define NARROWED(X)                                                                                \
    X(iota, GIVES("SymInt length"), NULL, "5; 0", "aten::arange.start_step", narrow_iota)          \
    X(convert_element_type, "(Tensor(a) a, ScalarType dtype) -> Tensor(a)", broadcast_gradient,    \
      "float32[3,2]T float64; float32[4] int8", "aten::to.dtype", NULL)                            \
    X(where, GIVES("Tensor pred, Tensor a, Tensor b"), where_gradient,                             \
      "bool[2,3]T float32[2,3] 0.5", "aten::where.self", narrow_where)                             \
    X(rev, GIVES("Tensor a, int[] dims"), flip_gradient, "float32[2,3]T [1]", "aten::flip", NULL)  \
    X(cat, GIVES("Tensor[] tensors, int dim"), cat_gradient, "(float32[2,3],float32[2,4]) 1",      \
      "aten::cat", narrow_cat)                                                                     \
    X(pad, GIVES("Tensor a, SymInt[] before, SymInt[] after, Tensor value"), pad_gradient,         \
      "float32[2,3] [1,0] [0,2] float32[]", "dimguard::pad", NULL)                                 \
    X(gather, GIVES("Tensor a, int dim, Tensor index"), gather_gradient,                           \
      "float32[2,4] 1 int64[2,5]<4", "aten::gather", NULL)                                         \
    X(scatter, GIVES("Tensor a, int dim, Tensor index, Tensor updates, str reduce"),               \
      put_along_gradient, "float32[2,4] 1 int64[2,6]<4 float32[2,6] max", "dimguard::put_along",   \
      NULL)                                                                                        \
    X(sum, REDUCES, sum_gradient, "float32[2,3,4] [0,2]", "aten::sum.dim_IntList", narrow_total)   \
    X(prod, REDUCES, prod_gradient, "float32[2,3] [0]", "dimguard::prod", narrow_total)            \
    X(amax, REDUCES, extreme_gradient, "float32[2,3] [1]", "dimguard::highest", narrow_reduction)  \
    X(amin, REDUCES, extreme_gradient, "float32[2,3] [1]", "dimguard::lowest", narrow_reduction)   \
    X(cumsum, SCANS, cumsum_gradient, "float32[2,3] 1", "aten::cumsum", narrow_accumulation)       \
    X(cumprod, SCANS, cumprod_gradient, "float32[2,3] 1", "aten::cumprod", narrow_accumulation)    \
    X(sort, "(Tensor a, int dim, bool descending) -> (Tensor values, Tensor indices)",             \
      sort_gradient, "float32[2,5] 1 True", "dimguard::sort", NULL)                                \
    X(matmul, GIVES("Tensor a, Tensor b"), matmul_gradient, "float32[2,3,4] float32[2,4,5]",       \
      "aten::matmul", narrow_matmul)                                                               \
    X(check_index, GIVES("Tensor index, SymInt limit"), NULL, "int64[2,4]~5 5",                    \
      "dimguard::checked_index", NULL)

#define DEFINE_NARROWED(op, signature_, gradient_, samples_, ...)                                  \
    static const op_def op##_op = {                                                                \
        .name = "prims::" #op,                                                                     \
        .signature = (signature_),                                                                 \
        .traits = &(const narrowing){__VA_ARGS__},                                                 \
        .check = check_narrowed,                                                                   \
        .meta = meta_narrowed,                                                                     \
        .layout = layout_narrowed,                                                                 \
        .decompose = decompose_narrowed,                                                           \
        .gradient = (gradient_),                                                                   \
        .samples = (samples_),                                                                     \
    };
NARROWED(DEFINE_NARROWED)

#define LIST(name, ...) &name##_op,
op_family primitive_ops = {ELEMENTWISE(LIST) NARROWED(LIST) NULL};
