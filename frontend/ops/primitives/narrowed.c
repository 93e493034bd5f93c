/* The primitives that are implemented as another op, restricted to arguments that need no
 * broadcasting or promotion. The elementwise ones are defined beside the ops of the same name. */
#include "frontend/ops/elementwise/pointwise.h"

typedef struct narrowing {
    const char *wider; /* The name of the more general op that implements the primitive. */
    /* Rejects arguments that the primitive does not take, and may add some. May be NULL. */
    void (*narrow)(op_call *call);
} narrowing;

static op_call as_wider(const op_call *call)
{
    op_call wider = *call;
    wider.op = op_find(((const narrowing *)call->op->traits)->wider);
    return wider;
}

static void check_narrowed(op_call *call)
{
    const op_def *primitive = call->op;
    const narrowing *traits = primitive->traits;
    if (traits->narrow)
        traits->narrow(call);
    *call = as_wider(call);
    call->op->check(call);
    call->op = primitive;
}

static void meta_narrowed(const op_call *call, op_meta *results)
{
    op_call wider = as_wider(call);
    wider.op->meta(&wider, results);
}

static op_placement layout_narrowed(const op_call *call, int result, const dg_shape *sizes)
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

static dg_tensor *wider_gradient(const op_backward *back)
{
    return as_wider(back->call).op->gradient(back);
}

static void narrow_where(op_call *call)
{
    pointwise_require_uniform(call, 1);
}

static void narrow_iota(op_call *call)
{
    require_nonnegative_size(call->args[0].integer);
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

/* The wider ops would take an empty list to mean all axes. */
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
    expect_min_rank(call, 0, 2);
    expect_rank(call, 1, rank_of(a));
    require_sizes(
        b,
        shape_join(sizes_between(a, 0, rank_of(a) - 2), DG_SHAPE(size_of(a, -1), size_of(b, -1))),
        "the second factor");
}

#define GIVES(parameters) "(" parameters ") -> Tensor"
#define REDUCES GIVES("Tensor inp, int[] dims")
#define SCANS GIVES("Tensor a, int dim")

/* The op, its signature, gradient, samples and traits. */
#define NARROWED(X)                                                                                \
    X(iota, GIVES("SymInt length"), NULL, "5; 0", "aten::arange.start_step", narrow_iota)          \
    X(convert_element_type, "(Tensor(a) a, ScalarType dtype) -> Tensor(a)", wider_gradient,        \
      "float32[3,2]T float64; float32[4] int8", "aten::to.dtype", NULL)                            \
    X(where, GIVES("Tensor pred, Tensor a, Tensor b"), wider_gradient,                             \
      "bool[2,3]T float32[2,3] 0.5", "aten::where.self", narrow_where)                             \
    X(rev, GIVES("Tensor a, int[] dims"), wider_gradient, "float32[2,3]T [1]", "aten::flip", NULL) \
    X(cat, GIVES("Tensor[] tensors, int dim"), wider_gradient, "(float32[2,3],float32[2,4]) 1",    \
      "aten::cat", narrow_cat)                                                                     \
    X(pad, GIVES("Tensor a, SymInt[] before, SymInt[] after, Tensor value"), wider_gradient,       \
      "float32[2,3] [1,0] [0,2] float32[]", "dimguard::pad", NULL)                                 \
    X(gather, GIVES("Tensor a, int dim, Tensor index"), wider_gradient,                            \
      "float32[2,4] 1 int64[2,5]<4", "aten::gather", NULL)                                         \
    X(scatter, GIVES("Tensor a, int dim, Tensor index, Tensor updates, str reduce"),               \
      wider_gradient, "float32[2,4] 1 int64[2,6]<4 float32[2,6] max", "dimguard::put_along", NULL) \
    X(sum, REDUCES, wider_gradient, "float32[2,3,4] [0,2]", "aten::sum.dim_IntList", narrow_total) \
    X(prod, REDUCES, wider_gradient, "float32[2,3] [0]", "dimguard::prod", narrow_total)           \
    X(amax, REDUCES, wider_gradient, "float32[2,3] [1]", "dimguard::highest", narrow_reduction)    \
    X(amin, REDUCES, wider_gradient, "float32[2,3] [1]", "dimguard::lowest", narrow_reduction)     \
    X(cumsum, SCANS, wider_gradient, "float32[2,3] 1", "aten::cumsum", narrow_accumulation)        \
    X(cumprod, SCANS, wider_gradient, "float32[2,3] 1", "aten::cumprod", narrow_accumulation)      \
    X(sort, "(Tensor a, int dim, bool descending) -> (Tensor values, Tensor indices)",             \
      wider_gradient, "float32[2,5] 1 True", "dimguard::sort", NULL)                               \
    X(matmul, GIVES("Tensor a, Tensor b"), wider_gradient, "float32[2,3,4] float32[2,4,5]",        \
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
op_family narrowed_ops = {NARROWED(LIST) NULL};
