/* Random convolutions, and the ops between them that must follow their channels. */
#include "base/integer.h"
#include "frontend/ops/layers/sliding.h"
#include "tests/codegen/layers.h"

#define USUAL_SEEDS 30
#define MOBILE_SEEDS 15
#define MAX_PRODUCTS 600000

static int64_t pick(graph_test *test, int64_t least, int64_t most)
{
    return rng_between(&test->random, least, most);
}

#define PICK_FROM(test, ...)                                                                       \
    VALUES(__VA_ARGS__)[pick(test, 0, (int64_t)(sizeof VALUES(__VA_ARGS__) / sizeof(int64_t)) - 1)]

/* Padded enough that a window fits any input that is not empty. */
static sliding pick_sliding(graph_test *test, const ir_node *x)
{
    sliding slide = {0};
    for (int axis = 2; axis < x->shape.rank; axis++) {
        shape_append(&slide.kernel, sym_const(pick(test, 1, x->shape.rank == 3 ? 9 : 3)));
        shape_append(&slide.strides, sym_const(PICK_FROM(test, 1, 1, 2, 3)));
        shape_append(&slide.dilations, sym_const(PICK_FROM(test, 1, 1, 1, 2)));
        int64_t needed =
            sliding_extent(&slide, axis - 2).value - sym_range_of(x->shape.sizes[axis]).min;
        int64_t padding = int_max(needed, 0) + PICK_FROM(test, 0, 0, 0, 2);
        int64_t before = pick(test, 0, padding);
        shape_append(&slide.before, sym_const(before));
        shape_append(&slide.after, sym_const(padding - before));
    }
    sliding_fit_windows(&slide, &x->shape);
    return slide;
}

static ir_node *clamped(ir_node *x)
{
    return with_number(IR_MIN, with_number(IR_MAX, x, -9), 9);
}

/* An int32 tensor is mostly made to look quantised, with or without a zero point. */
static ir_node *as_operand(graph_test *test, ir_node *x)
{
    if (x->dtype != DG_INT32 || pick(test, 0, 7) == 0)
        return x;
    ir_node *bytes = ir_cast(x, pick(test, 0, 1) ? DG_INT8 : DG_UINT8);
    return with_number(IR_SUB, ir_cast(bytes, DG_INT32), (double)PICK_FROM(test, 0, 0, 127));
}

static ir_node *convolve(graph_test *test, ir_node *x)
{
    int64_t channels = x->shape.sizes[1].value;
    int64_t groups = int_gcd(channels, PICK_FROM(test, 1, 1, 1, 2, 3, channels, channels));
    int64_t outputs =
        groups > 3 ? PICK_FROM(test, 1, 1, 1, 2) : PICK_FROM(test, 1, 3, 8, 16, 21, 72 / groups);
    sliding slide = pick_sliding(test, x);
    dg_shape bank = with_inserted_axis(&slide.kernel, 0, sym_const(groups));
    shape_append(&bank, sym_const(channels / groups));
    shape_append(&bank, sym_const(outputs));
    ir_node *filters = pick(test, 0, 2) ? graph_test_constant(test, x->dtype, &bank)
                                        : ir_input(test->graph, x->dtype, &bank);
    ir_node *y =
        node_channels_first(node_convolve(as_operand(test, x), as_operand(test, filters), &slide));
    ir_node *bias = graph_test_constant(test, x->dtype, SIZES(y->shape.sizes[1]));
    y = ir_binary(IR_ADD, y, node_along(bias, &y->shape, 1));
    return x->dtype == DG_INT32 ? with_number(IR_REM, y, 101) : clamped(y);
}

static ir_node *pool(graph_test *test, ir_node *x)
{
    sliding slide = pick_sliding(test, x);
    uint32_t axes = ((1U << slide.kernel.rank) - 1) << x->shape.rank;
    ir_node *windows = node_windows(x, &slide, node_like(x, -3));
    return ir_squeeze(ir_reduce(pick(test, 0, 1) ? IR_MAX : IR_ADD, windows, axes), axes);
}

static ir_node *add_input(graph_test *test, ir_node *x)
{
    return ir_binary(IR_SUB, ir_input(test->graph, x->dtype, &x->shape), x);
}

static ir_node *subtract_highest(graph_test *test, ir_node *x)
{
    return ir_binary(IR_SUB, x,
                     ir_reduce(IR_MAX, x, (uint32_t)pick(test, 1, (1 << x->shape.rank) - 1)));
}

static ir_node *join(graph_test *test, ir_node *x)
{
    return ir_concat((ir_node *[]){x, ir_unary(IR_NEG, x)}, 2, (int)pick(test, 1, 2));
}

static ir_node *take_some(graph_test *test, ir_node *x)
{
    int axis = (int)pick(test, 1, 2);
    sym count = sym_ceil_div(x->shape.sizes[axis], sym_const(2));
    if (pick(test, 0, 1))
        return ir_slice(x, axis, sym_const(0), count, sym_const(pick(test, 1, 2)));
    return node_take(x, axis, with_number(IR_MUL, ir_iota(test->graph, count), 2));
}

/* The channels stay an axis of their own in only one of the two. */
static ir_node *scan_reshaped(graph_test *test, ir_node *x)
{
    int kept = (int)pick(test, 1, 2);
    dg_shape sizes = shape_of(kept, x->shape.sizes);
    shape_append(&sizes, sym_product(x->shape.sizes + kept, x->shape.rank - kept));
    ir_node *flat = ir_unary(IR_ABS, ir_reshape(x, &sizes));
    return ir_reshape(pick(test, 0, 1) ? flat : ir_scan(IR_MAX, flat, kept), &x->shape);
}

static bool is_affordable(const graph_test *test, const int64_t *sizes)
{
    int64_t products = 0;
    for (int i = 0; i < test->graph->nodes.count; i++) {
        const ir_node *node = test->graph->nodes.items[i];
        sym work = shape_numel(&node->shape);
        if (node->op == IR_CONVOLUTION)
            work = sym_mul(work, sym_div(shape_numel(&node->operands[1]->shape),
                                         node->shape.sizes[node->shape.rank - 1]));
        int64_t own = 0;
        assert_true(sym_evaluate(work, sizes, &own));
        products += own;
    }
    return products <= MAX_PRODUCTS;
}

static void check_seed(codegen_context *context, int seed)
{
    CATCH(frame)
        raise_error(error_status(), "seed %d: %s", seed, dg_last_error()->message);
    static ir_node *(*const ways[])(graph_test *, ir_node *) = {
        convolve,         convolve, convolve,  pool,         add_input,
        subtract_highest, join,     take_some, scan_reshaped};
    graph_test *test = graph_test_new(context);
    test->random.state = (uint64_t)seed;
    test->label = arena_format(scratch(), "seed %d", seed);
    dg_dtype dtype =
        (dg_dtype)PICK_FROM(test, DG_FLOAT32, DG_FLOAT32, DG_INT32, DG_INT32, DG_FLOAT64);
    dg_shape sizes = {
        2, {graph_test_dim(test, "n", 0, 4), sym_const(PICK_FROM(test, 1, 3, 6, 8, 16, 19))}};
    sym length = graph_test_dim(test, "a", 1, pick(test, 0, 1) ? 200 : INT64_MAX);
    for (int64_t axes = PICK_FROM(test, 1, 2, 2, 3), varying = pick(test, 0, axes - 1); axes-- > 0;)
        shape_append(&sizes, axes == varying ? length : sym_const(pick(test, 1, 5)));
    ir_node *x = convolve(test, ir_input(test->graph, dtype, &sizes));
    for (int64_t steps = pick(test, 0, 3); steps > 0; steps--)
        x = ways[pick(test, 0, COUNT_OF(ways) - 1)](test, x);
    graph_test_output(test, x);
    graph_test_compile(test);

    graph_test_check(test, VALUES(0, 3));
    graph_test_check(test, VALUES(1, 1));
    for (int run = 0; run < 2; run++) {
        int64_t values[] = {pick(test, 1, 3), pick(test, 2, 200)};
        while (values[1] > 2 && !is_affordable(test, values))
            values[1] = values[1] * 2 / 3;
        graph_test_check(test, values);
    }
}

TEST(random_convolutions_match_the_interpreter)
{
    graph_test_each_seed(USUAL_SEEDS, check_seed);
}

/* A depthwise or pointwise layer or a pool, with some of the epilogues that registers take. */
static ir_node *mobile_layer(graph_test *test, ir_node *x)
{
    int64_t channels = x->shape.sizes[1].value;
    int64_t kind = pick(test, 0, 6);
    bool is_pointwise = kind < 3;
    sliding slide = {0};
    for (int axis = 2; axis < x->shape.rank; axis++) {
        int64_t taps = is_pointwise ? 1 : PICK_FROM(test, 1, 2, 3, 3, 5, 7, 9);
        int64_t before = pick(test, 0, taps - 1);
        bool fits = sym_range_of(x->shape.sizes[axis]).min >= taps;
        shape_append(&slide.kernel, sym_const(taps));
        shape_append(&slide.strides, sym_const(pick(test, 0, is_pointwise ? 9 : 2) ? 1 : 2));
        shape_append(&slide.dilations, sym_const(1));
        shape_append(&slide.before, sym_const(fits ? 0 : before));
        shape_append(&slide.after, sym_const(fits ? 0 : taps - 1 - before));
    }
    sliding_fit_windows(&slide, &x->shape);
    uint32_t tap_axes = ((1U << slide.kernel.rank) - 1) << x->shape.rank;
    if (kind == 6)
        return ir_squeeze(ir_reduce(pick(test, 0, 1) ? IR_MAX : IR_ADD,
                                    node_windows(x, &slide, node_like(x, -3)), tap_axes),
                          tap_axes);
    dg_shape bank = with_inserted_axis(&slide.kernel, 0, sym_const(is_pointwise ? 1 : channels));
    shape_append(&bank, sym_const(is_pointwise ? channels : 1));
    shape_append(&bank, sym_const(is_pointwise ? PICK_FROM(test, channels, 5, 16, 24, 27, 80) : 1));
    ir_node *y =
        node_channels_first(node_convolve(x, graph_test_constant(test, x->dtype, &bank), &slide));
    if (pick(test, 0, 3))
        y = ir_binary(IR_ADD, y,
                      node_along(graph_test_constant(test, x->dtype, SIZES(y->shape.sizes[1])),
                                 &y->shape, 1));
    if (shape_same(&x->shape, &y->shape) && pick(test, 0, 2) == 0)
        y = ir_binary(IR_ADD, y, x);
    return clamped(y);
}

/* As squeeze-and-excite, it combines each channel with a statistic of its image. */
static ir_node *excited(ir_node *x)
{
    return ir_binary(IR_MUL, x, clamped(ir_reduce(IR_MAX, x, (1U << x->shape.rank) - 4)));
}

static void check_mobile_seed(codegen_context *context, int seed)
{
    graph_test *test = graph_test_new(context);
    test->random.state = (uint64_t)seed;
    test->label = arena_format(scratch(), "seed %d", seed);
    dg_shape sizes = {2,
                      {graph_test_dim(test, "n", 0, 4), sym_const(PICK_FROM(test, 6, 8, 19, 32))}};
    int64_t narrowest = PICK_FROM(test, 1, 9);
    sym width = graph_test_dim(test, "w", narrowest, 200);
    sym height = graph_test_dim(test, "h", narrowest, 200);
    if (pick(test, 0, 3))
        shape_append(&sizes, pick(test, 0, 2) ? height : sym_const(pick(test, 1, 4)));
    shape_append(&sizes, width);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, &sizes);
    for (int64_t layers = pick(test, 2, 4); layers > 0; layers--) {
        if (pick(test, 0, 5) == 0)
            graph_test_output(test, x);
        x = mobile_layer(test, pick(test, 0, 3) ? x : excited(x));
    }
    graph_test_output(test, pick(test, 0, 1) ? x : ir_move_axis(x, 1, x->shape.rank - 1));
    graph_test_compile(test);
    graph_test_check(test, VALUES(1, narrowest, narrowest));
    graph_test_check(test,
                     VALUES(pick(test, 0, 2), pick(test, 9, 50), narrowest + pick(test, 0, 6)));
}

TEST(random_mobile_blocks_match_the_interpreter)
{
    graph_test_each_seed(MOBILE_SEEDS, check_mobile_seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_convolutions_match_the_interpreter),
        cmocka_unit_test(random_mobile_blocks_match_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
