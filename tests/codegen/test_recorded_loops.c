/* Counted loops that run from recorded launches. graph_test_check's runs between fences interpret
 * every iteration, so it compares the two ways exactly. */
#include <dimguard/cancel.h>

#include "ir/regions.h"
#include "runtime/recorded_loop.h"
#include "tests/codegen/harness.h"

typedef struct layer {
    ir_node *rows; /* [iterations, 1, width] */
    ir_node *weights;
    sym (*row_at)(sym iteration, sym iterations);
} layer;

static sym forwards(sym iteration, sym iterations)
{
    (void)iterations;
    return iteration;
}

static sym backwards(sym iteration, sym iterations)
{
    return sym_sub(sym_offset(iterations, -1), iteration);
}

static sym halved(sym iteration, sym iterations)
{
    (void)iterations;
    return sym_div(iteration, sym_const(2));
}

/* Linear in the first few iterations only. */
static sym stalled(sym iteration, sym iterations)
{
    (void)iterations;
    return sym_min(iteration, sym_const(7));
}

static void give(ir_body *body, ir_node *output)
{
    VEC_PUSH(body->graph->arena, &body->outputs, output);
}

/* Collects the next state. The second state is the first one of the iteration before. */
static void take_step(const void *context, ir_body *body)
{
    const layer *self = context;
    ir_node *rows = ir_body_import(body, self->rows);
    ir_node *row = ir_slice(rows, 0, self->row_at(body->iteration, rows->shape.sizes[0]),
                            sym_const(1), sym_const(1));
    row = ir_squeeze(row, 1);
    ir_node *product = ir_matmul(body->state.items[0], ir_body_import(body, self->weights));
    ir_node *next = ir_binary(IR_XOR, ir_binary(IR_ADD, product, row), body->state.items[1]);
    give(body, next);
    give(body, next);
    give(body, body->state.items[0]);
    give(body, ir_int(body->graph, DG_BOOL, 1));
}

static ir_node *recur(graph_test *test, ir_node *rows, sym (*row_at)(sym, sym))
{
    sym width = rows->shape.sizes[2];
    layer self = {rows, graph_test_constant(test, DG_INT32, SIZES(width, width)), row_at};
    ir_node *state[] = {graph_test_constant(test, DG_INT32, SIZES(sym_const(1), width)),
                        graph_test_constant(test, DG_INT32, SIZES(sym_const(1), width))};
    ir_node **results =
        ir_loop(test->graph, rows->shape.sizes[0], state, 2, (ir_body_builder){take_step, &self});
    graph_test_output(test, results[1]);
    graph_test_output(test, results[2]);
    return results[0];
}

static ir_node *new_rows(graph_test *test)
{
    return ir_input(test->graph, DG_INT32,
                    SIZES(graph_test_dim(test, "n", 0, 100), sym_const(1), sym_const(72)));
}

/* "k" for each run of kernels, and for each loop "R" if it is recorded and else "i". */
static const char *outline(const graph_test *test)
{
    const rt_program *program = test->compiled.program;
    const rt_host_program *host = rt_program_host(program);
    char *letters = ARENA_ARRAY(scratch(), char, host->step_count + 1);
    for (int i = 0, count = 0; i < host->step_count; i++) {
        const rt_step *step = &host->steps[i];
        if (step->opcode == RT_LAUNCH && (count == 0 || letters[count - 1] != 'k'))
            letters[count++] = 'k';
        if (step->opcode != RT_CONTROL)
            continue;
        const rt_host_program *body =
            rt_program_host(rt_program_bodies(program)[step->immediate].programs[0]);
        rt_control_call call = {.integers = VALUES(100), .integer_count = body->symbol_count};
        letters[count++] =
            rt_loop_is_recordable(&host->controls[step->immediate], body, &call) ? 'R' : 'i';
    }
    return letters;
}

static void check_lengths(graph_test *test)
{
    const int64_t lengths[] = {0, 1, 5, 6, 7, 8, 33};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        graph_test_check(test, &lengths[i]);
}

TEST(independent_loops_are_adjacent_and_dependent_ones_wait)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = new_rows(test);
    ir_node *first = recur(test, ir_unary(IR_NEG, x), forwards);
    ir_node *shifted = ir_scan(IR_ADD, first, 0);
    ir_node *second = recur(test, ir_unary(IR_NOT, x), backwards);
    /* These read results where they lie, so no kernel comes before them to end the wait. */
    ir_node *third = recur(test, second, forwards);
    ir_node *fourth = recur(test, first, backwards);
    ir_node *fifth = recur(test, third, backwards);
    graph_test_output(test, ir_binary(IR_SUB, ir_binary(IR_ADD, fourth, fifth), shifted));
    graph_test_compile(test);
    assert_string_equal(outline(test), "kRRkRRRk");
    check_lengths(test);
}

TEST(a_loop_is_interpreted_unless_its_arguments_are_affine)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = new_rows(test);
    ir_node *first = recur(test, x, backwards);
    graph_test_output(test, recur(test, first, halved));
    graph_test_output(test, recur(test, x, stalled));
    graph_test_compile(test);
    assert_contains(outline(test), "Rii");
    check_lengths(test);
}

static void add_iteration(const void *factor, ir_body *body)
{
    sym term = sym_scale(body->iteration, *(const int64_t *)factor);
    give(body, ir_binary(IR_XOR, body->state.items[0], ir_sym(body->graph, term)));
    give(body, ir_int(body->graph, DG_BOOL, 1));
}

TEST(long_loops_are_cancelled_alone_and_side_by_side)
{
    static const int64_t factors[] = {3, 5};
    for (int loops = 1; loops <= 2; loops++) {
        graph_test *test = graph_test_new(NULL);
        sym iterations = graph_test_dim(test, "n", 0, INT64_C(1) << 50);
        ir_node *x = ir_input(test->graph, DG_INT64, &(dg_shape){0});
        for (int i = 0; i < loops; i++)
            graph_test_output(test, ir_loop(test->graph, iterations, &x, 1,
                                            (ir_body_builder){add_iteration, &factors[i]})[0]);
        graph_test_compile(test);
        assert_contains(outline(test), loops == 1 ? "R" : "RR");
        assert_int_equal(dg_set_cancellation(
                             &(dg_cancellation){sizeof(dg_cancellation), .timeout_seconds = 0.02}),
                         DG_OK);
        assert_raises(DG_ERROR_CANCELLED,
                      graph_test_run(test, VALUES(INT64_C(1) << 50), (const void *[]){VALUES(1)}));
        assert_int_equal(dg_set_cancellation(NULL), DG_OK);
        graph_test_check(test, VALUES(1001));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(independent_loops_are_adjacent_and_dependent_ones_wait),
        cmocka_unit_test(a_loop_is_interpreted_unless_its_arguments_are_affine),
        cmocka_unit_test(long_loops_are_cancelled_alone_and_side_by_side),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
