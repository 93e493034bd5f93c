/* Seeded random graphs with symbolic sizes, each run at many sizes. All values are small whole
 * numbers or wrap, so results must be exact. DIMGUARD_SEEDS=FIRST:END runs other seeds. */
#include "base/integer.h"
#include "tests/codegen/harness.h"

#define USUAL_SEEDS 180
#define DIM_COUNT 3
#define LARGEST_DIM 40
#define MAX_RANK 5
#define MAX_ELEMENTS 6000
#define MIDDLING_DIM 9

typedef struct generator {
    graph_test *test;
    ir_graph *graph;
    dg_dtype dtype;
    sym dims[DIM_COUNT];
    ir_node_vec pool;
} generator;

static int pick(generator *make, int count)
{
    return (int)rng_between(&make->test->random, 0, count - 1);
}

static sym pick_size(generator *make)
{
    static const int64_t fixed[] = {1, 1, 2, 3, 4, 8, 9, 16, 24};
    return pick(make, 2) ? make->dims[pick(make, DIM_COUNT)]
                         : sym_const(fixed[pick(make, COUNT_OF(fixed))]);
}

/* An earlier node of these sizes, or a new leaf, perhaps broadcast. */
static ir_node *operand_of(generator *make, const dg_shape *sizes)
{
    for (int i = 0; i < make->pool.count; i++)
        if (shape_same(&make->pool.items[i]->shape, sizes) && pick(make, 3) == 0)
            return make->pool.items[i];
    dg_shape own = *sizes;
    for (int axis = 0; axis < own.rank; axis++) {
        int choice = pick(make, 8);
        if (choice < 2 || sym_newest_unbacked(own.sizes[axis]))
            own.sizes[axis] = sym_const(1);
        else if (choice == 2) /* Whether it broadcasts is known only at run time. */
            own.sizes[axis] =
                sym_select(sym_lt(make->dims[0], make->dims[1]), sym_const(1), own.sizes[axis]);
    }
    bool is_constant = shape_is_fixed(&own) && pick(make, 2);
    return ir_broadcast(is_constant ? graph_test_constant(make->test, make->dtype, &own)
                                    : ir_input(make->graph, make->dtype, &own),
                        sizes);
}

/* Keeps floats where their arithmetic is exact. */
static ir_node *tame(generator *make, ir_node *x)
{
    if (!dtype_is_float(make->dtype))
        return x;
    x = ir_binary(IR_MIN, x, ir_int(make->graph, make->dtype, 9));
    return ir_binary(IR_MAX, x, ir_int(make->graph, make->dtype, -9));
}

static ir_node *grow_binary(generator *make, ir_node *x, int axis)
{
    (void)axis;
    static const ir_op ops[] = {IR_ADD, IR_SUB, IR_MUL, IR_MAX, IR_LT};
    ir_op op = ops[pick(make, COUNT_OF(ops))];
    ir_node *other = operand_of(make, &x->shape);
    ir_node *result = ir_binary(op, x, other);
    if (op == IR_LT)
        return ir_select(result, ir_unary(IR_NEG, x), other);
    return op == IR_MUL ? tame(make, result) : result;
}

static ir_node *grow_permute(generator *make, ir_node *x, int axis)
{
    int order[DG_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++)
        order[i] = i;
    int other = pick(make, x->shape.rank);
    order[axis] = other;
    order[other] = axis;
    return ir_permute(x, order);
}

static ir_node *grow_slice(generator *make, ir_node *x, int axis)
{
    sym size = x->shape.sizes[axis];
    if (pick(make, 4) == 0)
        return ir_slice(x, axis, sym_offset(size, -1), size, sym_const(-1));
    sym start = sym_min(sym_const(pick(make, 2) ? pick(make, 3) : 8), size);
    sym step = sym_const(1 + pick(make, 2));
    return ir_slice(x, axis, start, sym_ceil_div(sym_sub(size, start), step), step);
}

static dg_shape with_inserted_axis(const dg_shape *sizes, int axis, sym size)
{
    dg_shape result = shape_of(axis, sizes->sizes);
    shape_append(&result, size);
    for (int later = axis; later < sizes->rank; later++)
        shape_append(&result, sizes->sizes[later]);
    return result;
}

static ir_node *grow_reshape(generator *make, ir_node *x, int axis)
{
    dg_shape sizes = x->shape;
    int other = pick(make, sizes.rank);
    int64_t factor = int_gcd(sym_known_divisor(sizes.sizes[axis]), 2 << pick(make, 3));
    if (factor > 1 && pick(make, 2)) {
        sizes.sizes[axis] = sym_div(sizes.sizes[axis], sym_const(factor));
        sizes = with_inserted_axis(&sizes, axis + pick(make, 2), sym_const(factor));
    } else if (axis + 1 < sizes.rank && pick(make, 3)) {
        sizes.sizes[axis] = sym_mul(sizes.sizes[axis], sizes.sizes[axis + 1]);
        sizes.rank--;
        for (int later = axis + 1; later < sizes.rank; later++)
            sizes.sizes[later] = sizes.sizes[later + 1];
    } else {
        sizes.sizes[axis] = x->shape.sizes[other];
        sizes.sizes[other] = x->shape.sizes[axis];
    }
    return ir_reshape(x, &sizes);
}

static ir_node *grow_broadcast(generator *make, ir_node *x, int axis)
{
    dg_shape sizes = with_inserted_axis(&x->shape, axis, pick_size(make));
    return ir_broadcast(ir_unsqueeze(x, axis), &sizes);
}

static ir_node *grow_windows(generator *make, ir_node *x, int axis)
{
    int64_t width = 2 + pick(make, 2);
    dg_shape sizes = x->shape;
    sizes.sizes[axis] = sym_max(sym_offset(sizes.sizes[axis], 1 - width), sym_const(0));
    shape_append(&sizes, sym_const(width));
    ir_view_map mapping = ir_identity_map(sizes.rank);
    mapping.axes[sizes.rank - 1] = axis;
    return ir_view(x, &sizes, &mapping);
}

static ir_node *grow_concat(generator *make, ir_node *x, int axis)
{
    dg_shape sizes = x->shape;
    sizes.sizes[axis] = pick_size(make);
    ir_node *parts[] = {x, operand_of(make, &sizes), x};
    int first = pick(make, 2);
    return ir_concat(parts + first, first ? 2 : 2 + pick(make, 2), axis);
}

static ir_node *grow_pad(generator *make, ir_node *x, int axis)
{
    sym before[DG_MAX_RANK] = {0};
    sym after[DG_MAX_RANK] = {0};
    before[axis] = pick_size(make);
    after[pick(make, x->shape.rank)] = sym_const(pick(make, 3));
    return ir_pad(x, before, after, operand_of(make, &(dg_shape){0}));
}

/* Empty wherever the axis is, since no index would be valid there. */
static ir_node *indices_into(generator *make, const ir_node *x, int axis)
{
    sym size = x->shape.sizes[axis];
    dg_shape sizes = x->shape;
    sizes.sizes[axis] = sym_mul(sym_min(size, sym_const(1)), pick_size(make));
    ir_node *any = ir_cast(operand_of(make, &sizes), DG_INT64);
    ir_node *index = ir_binary(IR_FLOOR_MOD, any, ir_sym(make->graph, size));
    return pick(make, 2) ? index : ir_checked_index(index, size, pick(make, 2));
}

static ir_node *grow_gather(generator *make, ir_node *x, int axis)
{
    return ir_gather(x, indices_into(make, x, axis), axis);
}

static ir_node *grow_scatter(generator *make, ir_node *x, int axis)
{
    ir_node *index = indices_into(make, x, axis);
    return tame(make, ir_scatter(x, index, operand_of(make, &index->shape), axis,
                                 pick(make, 2) ? IR_ADD : IR_SELECT));
}

static ir_node *reduce_some(generator *make, ir_node *x, int axis)
{
    uint32_t all = (1U << x->shape.rank) - 1;
    uint32_t axes = pick(make, 3) ? all >> axis << axis : 1U + (uint32_t)pick(make, (int)all);
    if (pick(make, 2))
        axes = 1U << (x->shape.rank - 1);
    return tame(make, ir_reduce(pick(make, 2) ? IR_ADD : IR_MAX, x, axes));
}

static ir_node *grow_normalize(generator *make, ir_node *x, int axis)
{
    return ir_binary(IR_SUB, x, reduce_some(make, x, axis));
}

static ir_node *grow_ordered(generator *make, ir_node *x, int axis)
{
    return tame(make, pick(make, 2) ? ir_scan(IR_ADD, x, axis)
                                    : ir_cast(ir_argsort(x, axis, pick(make, 2)), make->dtype));
}

static ir_node *grow_matmul(generator *make, ir_node *x, int axis)
{
    int last = x->shape.rank - 1;
    if (last == 0)
        return ir_unsqueeze(x, axis);
    dg_shape sizes = x->shape;
    if (pick(make, 4) == 0) {
        sizes.sizes[last] = sizes.sizes[last - 1];
        sizes.sizes[last - 1] = pick_size(make);
        return tame(make, ir_matmul(operand_of(make, &sizes), x));
    }
    sizes.sizes[last - 1] = sizes.sizes[last];
    sizes.sizes[last] = pick_size(make);
    ir_node *right =
        pick(make, 3)
            ? operand_of(make, &sizes)
            : ir_broadcast(
                  operand_of(make, &(dg_shape){2, {sizes.sizes[last - 1], sizes.sizes[last]}}),
                  &sizes);
    return tame(make, ir_matmul(x, right));
}

static ir_node *grow_attention(generator *make, ir_node *x, int axis)
{
    return grow_matmul(make, grow_normalize(make, grow_matmul(make, x, axis), axis), axis);
}

static ir_node *grow_iota(generator *make, ir_node *x, int axis)
{
    ir_view_map mapping = ir_identity_map(x->shape.rank);
    for (int i = 0; i < x->shape.rank; i++)
        mapping.axes[i] = i == axis ? 0 : -1;
    ir_node *places = ir_view(ir_iota(make->graph, x->shape.sizes[axis]), &x->shape, &mapping);
    return tame(make, ir_binary(IR_ADD, x, ir_cast(places, make->dtype)));
}

/* Moves the elements while they have another width. */
static ir_node *grow_cast(generator *make, ir_node *x, int axis)
{
    static const dg_dtype dtypes[] = {DG_BOOL, DG_INT8, DG_FLOAT16, DG_INT64};
    ir_node *other = ir_cast(x, dtypes[pick(make, COUNT_OF(dtypes))]);
    return tame(
        make, ir_cast((pick(make, 2) ? grow_permute : grow_slice)(make, other, axis), make->dtype));
}

static ir_node *grow_top(generator *make, ir_node *x, int axis)
{
    sym count = sym_min(x->shape.sizes[axis], pick_size(make));
    ir_node *order = ir_argsort(x, axis, pick(make, 2));
    return ir_gather(x, ir_slice(order, axis, sym_const(0), count, sym_const(1)), axis);
}

/* With the taps before the last axis, where a direct kernel looks for them. */
static ir_node *grow_pool(generator *make, ir_node *x, int axis)
{
    int taps = x->shape.rank - 1;
    ir_node *windows = ir_move_axis(grow_windows(make, x, axis), taps + 1, taps);
    return ir_squeeze(ir_reduce(pick(make, 2) ? IR_MIN : IR_MAX, windows, 1U << taps), 1U << taps);
}

/* Drops the first element along the axis, or none, as the data has it. */
static ir_node *grow_unbacked(generator *make, ir_node *x, int axis)
{
    (void)make;
    ir_node *highest = ir_reduce(IR_MAX, x, (1U << x->shape.rank) - 1);
    sym size = x->shape.sizes[axis];
    sym start = sym_min(ir_bind(ir_cast(highest, DG_BOOL), (sym_range){0, 1}), size);
    return ir_slice(x, axis, start, sym_sub(size, start), sym_const(1));
}

static int64_t elements_at(const generator *make, const ir_node *node, const int64_t *sizes)
{
    int64_t *symbols = ARENA_ARRAY(scratch(), int64_t, sym_symbol_count(make->test->env));
    memcpy(symbols, sizes, DIM_COUNT * sizeof *sizes);
    int64_t count = 0;
    return sym_evaluate(shape_numel(&node->shape), symbols, &count) ? count : INT64_MAX;
}

static void grow(generator *make)
{
    static ir_node *(*const ways[])(generator *, ir_node *, int) = {
        grow_binary,    grow_binary,    grow_binary,  grow_permute,   grow_permute,
        grow_slice,     grow_reshape,   grow_reshape, grow_broadcast, grow_windows,
        grow_concat,    grow_pad,       grow_gather,  grow_scatter,   reduce_some,
        grow_normalize, grow_normalize, grow_ordered, grow_matmul,    grow_attention,
        grow_iota,      grow_cast,      grow_top,     grow_pool,      grow_unbacked,
    };
    int back = pick(make, 4) ? 0 : pick(make, make->pool.count);
    ir_node *x = make->pool.items[make->pool.count - 1 - back];
    ir_node *grown = ways[pick(make, COUNT_OF(ways))](make, x, pick(make, x->shape.rank));
    const int64_t middling[] = {MIDDLING_DIM, MIDDLING_DIM, MIDDLING_DIM};
    if (grown->shape.rank <= MAX_RANK && sym_weight(shape_numel(&grown->shape)) < 200 &&
        elements_at(make, grown, middling) <= MAX_ELEMENTS)
        VEC_PUSH(scratch(), &make->pool, grown);
}

static bool is_affordable(const generator *make, const int64_t *sizes)
{
    for (int i = 0; i < make->graph->nodes.count; i++)
        if (elements_at(make, make->graph->nodes.items[i], sizes) > 4 * MAX_ELEMENTS)
            return false;
    return true;
}

static void check_seed(codegen_context *context, int seed)
{
    CATCH(frame)
        raise_error(error_status(), "seed %d: %s", seed, dg_last_error()->message);
    static const dg_dtype dtypes[] = {DG_FLOAT32, DG_FLOAT32, DG_INT32,
                                      DG_INT32,   DG_FLOAT64, DG_INT16};
    static const int64_t sizes[] = {0, 1, 1, 2, 3, 5, 7, 8, 9, 13, 16, 17, 33, LARGEST_DIM};
    graph_test *test = graph_test_new(context);
    test->random.state = (uint64_t)seed;
    test->label = arena_format(scratch(), "seed %d", seed);
    generator make = {.test = test, .graph = test->graph};
    make.dtype = dtypes[pick(&make, COUNT_OF(dtypes))];
    int64_t least[DIM_COUNT];
    for (int i = 0; i < DIM_COUNT; i++) {
        least[i] = pick(&make, 2);
        make.dims[i] = graph_test_dim(test, arena_format(scratch(), "%c", 'a' + i), least[i],
                                      pick(&make, 2) ? LARGEST_DIM : INT64_MAX);
    }
    dg_shape first = {0};
    for (int rank = 1 + pick(&make, 3); first.rank < rank;)
        shape_append(&first, pick_size(&make));
    VEC_PUSH(scratch(), &make.pool, ir_input(make.graph, make.dtype, &first));
    for (int steps = 2 + pick(&make, 8); steps > 0; steps--)
        grow(&make);
    graph_test_output(test, make.pool.items[make.pool.count - 1]);
    for (int extra = pick(&make, 3); extra > 0; extra--)
        graph_test_output(test, make.pool.items[pick(&make, make.pool.count)]);
    graph_test_compile(test);

    for (int run = 0; run < 10; run++) {
        int64_t values[DIM_COUNT];
        for (int i = 0; i < DIM_COUNT; i++)
            values[i] = int_max(least[i], run == 0 ? 0 : sizes[pick(&make, COUNT_OF(sizes))]);
        if (is_affordable(&make, values))
            graph_test_check(test, values);
    }
}

TEST(random_graphs_match_the_interpreter)
{
    graph_test_each_seed(USUAL_SEEDS, check_seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_match_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
