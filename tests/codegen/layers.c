#include "tests/codegen/layers.h"

ir_node *input_of(graph_test *test, const dg_shape *sizes)
{
    return ir_input(test->graph, DG_FLOAT32, sizes);
}

ir_node *with_number(ir_op op, ir_node *x, double number)
{
    return ir_binary(op, x, ir_float(x->graph, x->dtype, number));
}

static ir_node *along_rows(ir_op combine, ir_node *x)
{
    return ir_reduce(combine, x, 1U << (x->shape.rank - 1));
}

ir_node *softmax(ir_node *x)
{
    ir_node *powers = ir_unary(IR_EXP, ir_binary(IR_SUB, x, along_rows(IR_MAX, x)));
    return ir_binary(IR_DIV, powers, along_rows(IR_ADD, powers));
}

static ir_node *mean(ir_node *x)
{
    ir_node *count = ir_cast(ir_sym(x->graph, x->shape.sizes[x->shape.rank - 1]), x->dtype);
    return ir_binary(IR_DIV, along_rows(IR_ADD, x), count);
}

ir_node *layer_norm(ir_node *x)
{
    ir_node *centred = ir_binary(IR_SUB, x, mean(x));
    ir_node *variance = with_number(IR_ADD, mean(with_number(IR_POW, centred, 2)), 0.01);
    return ir_binary(IR_DIV, centred, ir_unary(IR_SQRT, variance));
}

ir_node *times_shared(ir_node *x, ir_node *weights)
{
    dg_shape sizes = x->shape;
    sizes.sizes[sizes.rank - 2] = weights->shape.sizes[0];
    sizes.sizes[sizes.rank - 1] = weights->shape.sizes[1];
    return ir_matmul(x, ir_broadcast(weights, &sizes));
}

static ir_node *linear(graph_test *test, ir_node *x, int64_t columns)
{
    sym depth = x->shape.sizes[x->shape.rank - 1];
    ir_node *y =
        times_shared(x, graph_test_constant(test, DG_FLOAT32, SIZES(depth, sym_const(columns))));
    ir_node *bias = graph_test_constant(test, DG_FLOAT32, SIZES(sym_const(columns)));
    return with_number(IR_MUL, ir_binary(IR_ADD, y, ir_broadcast(bias, &y->shape)), 0.05);
}

static ir_node *split_heads(ir_node *x, const int *order)
{
    const sym *sizes = x->shape.sizes;
    return ir_permute(
        ir_reshape(x, SIZES(sizes[0], sizes[1], sym_const(HEADS), sym_const(WIDTH / HEADS))),
        order);
}

static ir_node *encoder_layer(graph_test *test, ir_node *x, ir_node *mask)
{
    static const int by_head[] = {0, 2, 1, 3};
    ir_node *q = split_heads(linear(test, x, WIDTH), by_head);
    ir_node *k = split_heads(linear(test, x, WIDTH), (int[]){0, 2, 3, 1});
    ir_node *v = split_heads(linear(test, x, WIDTH), by_head);
    ir_node *scores = ir_binary(IR_ADD, with_number(IR_DIV, ir_matmul(q, k), 5), mask);
    ir_node *mixed = ir_reshape(ir_permute(ir_matmul(softmax(scores), v), by_head), &x->shape);
    x = layer_norm(ir_binary(IR_ADD, x, linear(test, mixed, WIDTH)));
    ir_node *wide = linear(test, x, 100);
    wide = ir_binary(IR_MUL, wide, ir_unary(IR_ERF, wide));
    return layer_norm(ir_binary(IR_ADD, x, linear(test, wide, WIDTH)));
}

graph_test *encoder(codegen_context *context, int layers)
{
    graph_test *test = graph_test_new(context);
    test->fill = fill_fractions;
    test->tolerance = 5e-5;
    sym b = graph_test_dim(test, "b", 0, 64);
    sym s = graph_test_dim(test, "s", 0, 512);
    ir_node *x = input_of(test, SIZES(b, s, sym_const(WIDTH)));
    ir_node *mask = input_of(test, SIZES(b, sym_const(1), sym_const(1), s));
    for (int i = 0; i < layers; i++)
        x = encoder_layer(test, x, mask);
    graph_test_output(test, x);
    return test;
}
