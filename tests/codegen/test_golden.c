/* The kernels and schedules of a few graphs, as --dump shows them. UPDATE_GOLDEN=1 rewrites them.
 */
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "tests/codegen/layers.h"
#include "tests/support/files.h"

#define N(value) sym_const(value)
#define GOLDEN_FOLDER TESTS_FOLDER "/codegen/golden"

static void attention(graph_test *test)
{
    sym s = graph_test_dim(test, "s", 1, 4096);
    const dg_shape *heads = SIZES(N(12), s, N(64));
    ir_node *q = input_of(test, heads);
    ir_node *k = ir_permute(input_of(test, heads), (int[]){0, 2, 1});
    ir_node *weights = softmax(with_number(IR_MUL, ir_matmul(q, k), 0.125));
    graph_test_output(test, ir_matmul(weights, input_of(test, heads)));
}

static void products(graph_test *test)
{
    sym m = graph_test_dim(test, "m", 1, 512);
    ir_node *weights = graph_test_constant(test, DG_FLOAT32, SIZES(N(32), N(96)));
    graph_test_output(test,
                      with_number(IR_MAX, ir_matmul(input_of(test, SIZES(m, N(32))), weights), 0));
    ir_node *bytes = ir_input(test->graph, DG_UINT8, SIZES(m, N(32)));
    weights = graph_test_constant(test, DG_INT8, SIZES(N(32), N(96)));
    graph_test_output(test, ir_matmul(ir_cast(bytes, DG_INT32), ir_cast(weights, DG_INT32)));
}

/* The epilogues differ, since kernels with the same loops are shown once. */
static void halves(graph_test *test)
{
    ir_node *x = input_of(test, SIZES(graph_test_dim(test, "m", 1, 512), N(32)));
    static const dg_dtype dtypes[] = {DG_FLOAT16, DG_BFLOAT16};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        ir_node *weights = graph_test_constant(test, dtypes[i], SIZES(N(32), N(96)));
        ir_node *product = ir_matmul(x, ir_cast(weights, DG_FLOAT32));
        graph_test_output(test, with_number(i ? IR_MIN : IR_MAX, product, 0));
    }
}

static void reductions(graph_test *test)
{
    sym m = graph_test_dim(test, "m", 1, 4096);
    ir_node *x = input_of(test, SIZES(m, N(256)));
    ir_node *length = ir_input(test->graph, DG_INT64, SIZES(m, N(1)));
    ir_node *is_real =
        ir_binary(IR_LT, ir_broadcast(ir_iota(test->graph, N(256)), &x->shape), length);
    ir_node *masked = ir_select(is_real, x, ir_float(test->graph, DG_FLOAT32, 0));
    graph_test_output(test, ir_reduce(IR_ADD, masked, 2));
    graph_test_output(test, ir_reduce(IR_ADD, x, 1));
    graph_test_output(test, ir_reduce(IR_MAX, x, 3));
    graph_test_output(test, softmax(x));
}

static void moves(graph_test *test)
{
    sym m = graph_test_dim(test, "m", 1, 4096);
    ir_node *x = input_of(test, SIZES(m, N(256)));
    ir_node *order = ir_argsort(x, 1, false);
    graph_test_output(test, ir_permute(x, (int[]){1, 0}));
    graph_test_output(test, ir_scatter(ir_scan(IR_ADD, x, 0), order, x, 1, IR_ADD));
}

/* A function's loops follow its schedule, and go on to the next empty line. */
static const char *without_loops(const char *listing)
{
    text kept = {.owner = scratch()};
    for (const char *next = listing; next; next = strstr(next + 1, "\n\n")) {
        const char *loops = strstr(next, "\n  loops\n");
        assert_non_null(loops);
        text_add_bytes(&kept, next, (size_t)(loops - next));
    }
    text_add(&kept, "\n");
    return text_string(&kept);
}

TEST(kernels_and_schedules_are_as_recorded)
{
    static const char *const targets[][2] = {{"znver3", "cpu"}, {"cuda:sm_90", "gpu"}};
    static const struct {
        const char *name;
        void (*build)(graph_test *test);
    } graphs[] = {{"attention", attention},
                  {"products", products},
                  {"halves", halves},
                  {"reductions", reductions},
                  {"moves", moves}};
    for (int i = 0; i < COUNT_OF(targets) * COUNT_OF(graphs); i++) {
        const char *const *target = targets[i / COUNT_OF(graphs)];
        graph_test *test = graph_test_new(graph_test_context(target[0]));
        graphs[i % COUNT_OF(graphs)].build(test);
        const char *shown = without_loops(graph_test_listing(test, "loops.txt"));
        const char *name =
            arena_format(scratch(), "%s.%s.txt", graphs[i % COUNT_OF(graphs)].name, target[1]);
        if (getenv("UPDATE_GOLDEN"))
            file_write_text(GOLDEN_FOLDER, name, shown);
        assert_string_equal(shown,
                            file_contents(arena_format(scratch(), GOLDEN_FOLDER "/%s", name)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_and_schedules_are_as_recorded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
