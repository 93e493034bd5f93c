/* Query heads that share keys read them once, and keys that a mask hides are skipped. */
#include <float.h>
#include <math.h>

#include "tests/codegen/layers.h"

#define N(value) sym_const(value)
#define SHARED_HEADS 2
#define GROUP 3
#define HEAD_WIDTH 8

typedef enum mask_kind {
    SELECTS,
    ADDS_INFINITY,
    ADDS_LOWEST,
    ADDS_LITTLE,
    MASKS_TWICE,
    MASK_KIND_COUNT
} mask_kind;

static ir_node *for_each_query(ir_node *x)
{
    const sym *sizes = x->shape.sizes;
    ir_node *repeated =
        ir_broadcast(ir_unsqueeze(x, 1), SIZES(sizes[0], N(GROUP), sizes[1], sizes[2]));
    return ir_reshape(repeated, SIZES(sym_scale(sizes[0], GROUP), sizes[1], sizes[2]));
}

static ir_node *added(ir_node *scores, ir_node *is_seen, double value)
{
    ir_graph *graph = scores->graph;
    ir_node *mask =
        ir_select(is_seen, ir_float(graph, DG_FLOAT32, 0), ir_float(graph, DG_FLOAT32, value));
    return ir_binary(IR_ADD, scores, ir_broadcast(mask, &scores->shape));
}

/* Each query sees the keys before its element of input 3, from its element of input 4 on. */
static graph_test *attention(mask_kind kind, dg_dtype cached)
{
    graph_test *test = graph_test_new(NULL);
    sym queries = graph_test_dim(test, "queries", 0, 2000);
    sym keys = graph_test_dim(test, "keys", 0, 2000);
    ir_node *q = input_of(test, SIZES(N((int64_t)SHARED_HEADS * GROUP), queries, N(HEAD_WIDTH)));
    ir_node *k = ir_input(test->graph, cached, SIZES(N(SHARED_HEADS), keys, N(HEAD_WIDTH)));
    ir_node *v = ir_input(test->graph, cached, &k->shape);
    ir_node *ends = ir_input(test->graph, DG_INT64, SIZES(queries, N(1)));
    ir_node *places = ir_unsqueeze(ir_iota(test->graph, keys), 0);
    ir_node *starts = ir_input(test->graph, DG_INT64, &ends->shape);
    ir_node *is_seen =
        ir_binary(IR_AND, ir_binary(IR_LE, starts, places), ir_binary(IR_LT, places, ends));
    ir_node *scores = ir_matmul(q, ir_cast(ir_move_axis(for_each_query(k), 1, 2), DG_FLOAT32));
    if (kind == MASKS_TWICE)
        scores = added(scores, ir_unary(IR_NOT, is_seen), -FLT_MAX);
    if (kind == SELECTS)
        scores = ir_select(ir_broadcast(is_seen, &scores->shape), scores,
                           ir_float(test->graph, DG_FLOAT32, -INFINITY));
    else
        scores = added(scores, is_seen,
                       kind == ADDS_INFINITY ? -INFINITY : (kind == ADDS_LITTLE ? -3 : -FLT_MAX));
    graph_test_output(test, ir_matmul(softmax(scores), ir_cast(for_each_query(v), DG_FLOAT32)));
    test->tolerance = 2e-5;
    return test;
}

/* The ends rise with the row, as in a causal mask, and now and then a row sees nothing. */
static void fill_causal(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (dtype == DG_INT64)
        element_store_int(dtype, element, place == 21 || input == 4 ? 0 : 1 + 17 * place);
    else
        fill_fractions(random, input, dtype, place, element);
}

/* Windows of 40 keys, but row 7 sees nothing. */
static void fill_windows(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (dtype == DG_INT64)
        element_store_int(dtype, element, 120 + 19 * place + (input == 3 && place != 7 ? 40 : 0));
    else
        fill_fractions(random, input, dtype, place, element);
}

TEST(skipping_hidden_keys_changes_no_value)
{
    for (mask_kind kind = 0; kind < MASK_KIND_COUNT; kind++) {
        graph_test *test = attention(kind, kind == ADDS_INFINITY ? DG_FLOAT16 : DG_FLOAT32);
        test->fill = fill_causal;
        const char *listing = graph_test_listing(test, "loops.txt");
        assert_contains(listing, "hides keys");
        assert_contains(listing, "axis row < 3 * queries");
        static const int64_t sizes[][2] = {{1, 0}, {1, 1}, {1, 700}, {2, 65}, {9, 200}, {38, 600}};
        for (int i = 0; i < COUNT_OF(sizes); i++)
            graph_test_check(test, sizes[i]);
        test->fill = fill_windows;
        static const int64_t late[][2] = {{1, 600}, {1, 121}, {7, 260}, {8, 260}};
        for (int i = 0; i < COUNT_OF(late); i++)
            graph_test_check(test, late[i]);
    }
}

TEST(hidden_values_are_not_read)
{
    enum {
        KEYS = 1100,
        SEEN = 64
    };
    graph_test *test = attention(SELECTS, DG_FLOAT32);
    graph_test_compile(test);
    static float q[SHARED_HEADS * GROUP][2][HEAD_WIDTH];
    static float cache[SHARED_HEADS][KEYS][HEAD_WIDTH];
    for (int i = 0; i < SHARED_HEADS * KEYS * HEAD_WIDTH; i++)
        cache[i / HEAD_WIDTH / KEYS][i / HEAD_WIDTH % KEYS][i % HEAD_WIDTH] =
            i / HEAD_WIDTH % KEYS < SEEN ? 3 : NAN;
    for (int queries = 1; queries <= 2; queries++) {
        const float *y =
            graph_test_run(test, VALUES(queries, KEYS),
                           (const void *[]){q, cache, cache, VALUES(SEEN, 1), VALUES(0, 0)})
                ->data;
        for (int i = 0; i < SHARED_HEADS * GROUP * queries * HEAD_WIDTH; i++)
            assert_true(y[i] == 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(skipping_hidden_keys_changes_no_value),
        cmocka_unit_test(hidden_values_are_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
