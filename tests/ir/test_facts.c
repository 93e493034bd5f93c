/* Holds each rule for bounds against the reference interpreter, on seeded random graphs.
 * DIMGUARD_SEEDS=FIRST:END runs other seeds. */
#include <math.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "ir/build.h"
#include "ir/facts/rules.h"
#include "ir/interpret.h"
#include "tests/support/testing.h"

#define USUAL_SEEDS 3000
#define LONGEST 7

typedef struct generator {
    rng random;
    ir_graph *graph;
    sym length;       /* Of every node in the pool. */
    ir_node_vec pool; /* They become the outputs. */
} generator;

static int pick(generator *make, int count)
{
    return (int)rng_between(&make->random, 0, count - 1);
}

static dg_dtype any_dtype(generator *make)
{
    static const dg_dtype dtypes[] = {DG_INT64, DG_INT64, DG_INT64,  DG_INT32,   DG_INT8,
                                      DG_UINT8, DG_BOOL,  DG_UINT64, DG_FLOAT32, DG_FLOAT32};
    return dtypes[pick(make, COUNT_OF(dtypes))];
}

static int64_t any_integer(generator *make)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT64_MAX - 1, INT32_MAX, INT32_MIN,
                                       127,       255,       -128,          16777217};
    return pick(make, 8) ? rng_between(&make->random, -4, 6)
                         : extremes[pick(make, COUNT_OF(extremes))];
}

static ir_node *stretched(const generator *make, ir_node *x)
{
    return ir_broadcast(x, &(dg_shape){1, {make->length}});
}

static ir_node *any_node(generator *make)
{
    int count = make->pool.count;
    return make->pool.items[pick(make, 2) ? count - 1 : pick(make, count)];
}

static ir_node *operand_like(generator *make, const ir_node *x)
{
    if (pick(make, 2))
        return ir_cast(any_node(make), x->dtype);
    if (dtype_is_float(x->dtype) && pick(make, 2))
        return stretched(make, ir_float(make->graph, x->dtype, rng_uniform(&make->random, -3, 3)));
    return stretched(make, ir_int(make->graph, x->dtype, any_integer(make)));
}

static bool suits(ir_op op, dg_dtype dtype)
{
    if (op == IR_RANDOM)
        return dtype == DG_UINT64;
    if (dtype == DG_BOOL)
        return ir_is_bitwise(op) || ir_is_comparison(op) || op == IR_MIN || op == IR_MAX;
    if (dtype_is_float(dtype))
        return !ir_is_bitwise(op) && op != IR_FLOOR_DIV && op != IR_FLOOR_MOD;
    return !ir_needs_floats(op);
}

static ir_node *grow_elementwise(generator *make, ir_node *x)
{
    ir_op op = (ir_op)rng_between(&make->random, IR_NEG, IR_LE);
    if (!suits(op, x->dtype))
        return ir_cast(x, any_dtype(make));
    if (!ir_is_binary(op))
        return ir_unary(op, x);
    ir_node *other = operand_like(make, x);
    return pick(make, 3) ? ir_binary(op, x, other) : ir_binary(op, other, x);
}

static ir_node *grow_choice(generator *make, ir_node *x)
{
    ir_node *other = operand_like(make, x);
    ir_op op = pick(make, 2) ? IR_LT : IR_LE;
    ir_node *test = pick(make, 2) ? ir_binary(op, x, other) : ir_binary(op, other, x);
    ir_node *changed = ir_cast(grow_elementwise(make, grow_elementwise(make, x)), x->dtype);
    return pick(make, 2) ? ir_select(test, changed, x) : ir_select(test, other, changed);
}

static ir_op any_combination(generator *make)
{
    return (ir_op[]){IR_ADD, IR_ADD, IR_MUL, IR_MIN, IR_MAX}[pick(make, 5)];
}

static ir_node *grow_combined(generator *make, ir_node *x)
{
    x = x->dtype == DG_BOOL ? ir_cast(x, DG_INT32) : x;
    if (pick(make, 2))
        return ir_scan(any_combination(make), x, 0);
    ir_node *part = ir_slice(x, 0, sym_const(0),
                             sym_div(make->length, sym_const(1 + pick(make, 2))), sym_const(1));
    if (pick(make, 4))
        return stretched(make, ir_reduce(any_combination(make), part, 1));
    ir_node *product = ir_matmul(ir_unsqueeze(x, 0), ir_unsqueeze(operand_like(make, x), 1));
    return stretched(make, ir_reshape(product, &(dg_shape){0}));
}

/* Of the two side by side, through a transpose and a view or a gather. */
static ir_node *one_column(generator *make, ir_node *x, ir_node *other)
{
    ir_node *both = ir_concat((ir_node *[]){ir_unsqueeze(x, 1), ir_unsqueeze(other, 1)}, 2, 1);
    ir_node *rows = ir_permute(both, (int[]){1, 0});
    if (pick(make, 2))
        rows = ir_slice(rows, 0, sym_const(1), sym_const(2), sym_const(-1));
    int row = pick(make, 2);
    ir_node *index = ir_broadcast(ir_int(make->graph, DG_INT64, row),
                                  &(dg_shape){2, {sym_const(1), make->length}});
    return ir_squeeze(pick(make, 2) ? ir_gather(rows, index, 0)
                                    : ir_slice(rows, 0, sym_const(row), sym_const(1), sym_const(1)),
                      1);
}

static ir_node *grow_moved(generator *make, ir_node *x)
{
    ir_node *order = ir_argsort(ir_cast(any_node(make), DG_FLOAT32), 0, false);
    ir_node *halved = ir_binary(IR_FLOOR_DIV, order, ir_int(make->graph, DG_INT64, 2));
    ir_node *other = operand_like(make, x);
    sym shift[] = {sym_const(2)};
    switch (pick(make, 6)) {
    case 4:
        return one_column(make, x, other);
    case 0:
        return order;
    case 1:
        return ir_gather(x, order, 0);
    case 2:
        return ir_scatter(other, halved, x, 0,
                          x->dtype == DG_BOOL || pick(make, 3) == 0 ? IR_SELECT
                                                                    : any_combination(make));
    case 3:
        x = ir_concat((ir_node *[]){x, other}, 2, 0);
        return ir_slice(x, 0, sym_const(0), make->length, sym_const(2));
    default:
        x = ir_pad(x, shift, shift, ir_int(make->graph, x->dtype, any_integer(make)));
        return ir_slice(x, 0, sym_const(1), make->length, sym_const(1));
    }
}

static ir_graph *random_graph(generator *make)
{
    sym_env *env = sym_env_new(scratch());
    make->graph = ir_graph_new(scratch(), env, false);
    make->length = sym_new_backed(env, "n", (sym_range){0, pick(make, 2) ? LONGEST : INT64_MAX}, 2);
    dg_shape sizes = {1, {make->length}};
    ir_node *input = ir_input(make->graph, any_dtype(make), &sizes);
    ir_node *leaves[] = {input, ir_iota(make->graph, make->length),
                         stretched(make, ir_sym(make->graph, make->length)),
                         ir_cast(ir_input(make->graph, DG_BOOL, &sizes), any_dtype(make))};
    for (int i = 0; i < COUNT_OF(leaves); i++)
        VEC_PUSH(scratch(), &make->pool, leaves[i]);
    static ir_node *(*const growers[])(generator *, ir_node *) = {
        grow_elementwise, grow_elementwise, grow_elementwise, grow_elementwise,
        grow_choice,      grow_combined,    grow_moved};
    for (int i = 0; i < 10; i++)
        VEC_PUSH(scratch(), &make->pool,
                 growers[pick(make, COUNT_OF(growers))](make, any_node(make)));
    ir_graph_finish(make->graph, make->pool.items, make->pool.count);
    return make->graph;
}

static rt_tensor random_input(generator *make, dg_dtype dtype, int64_t length)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0.5, -2.5, 1e30};
    rt_tensor made = rt_tensor_allocate(dtype, 1, &length);
    rt_buffer_defer(scratch(), made.buffer);
    bool is_uniform = pick(make, 2);
    for (int64_t i = 0, value = 1; i < length; i++) {
        void *place = (void *)element_at(dtype, made.data, i);
        value = is_uniform && (i > 0 || dtype == DG_BOOL) ? value : any_integer(make);
        element_convert(dtype, place, DG_INT64, &value);
        if (dtype_is_float(dtype) && pick(make, 3) == 0)
            element_store_float(dtype, place, specials[pick(make, COUNT_OF(specials))]);
    }
    return made;
}

static bool is_within(dg_dtype dtype, const void *place, bounds claimed, const int64_t *sizes)
{
    int64_t valid = 0;
    int64_t least = 0;
    int64_t most = 0;
    if (!sym_evaluate(claimed.valid, sizes, &valid) || !valid ||
        !sym_evaluate(claimed.values.min, sizes, &least) ||
        !sym_evaluate(claimed.values.max, sizes, &most))
        return true;
    if (!dtype_is_float(dtype)) {
        int64_t value = element_load_int(dtype, place);
        return dtype == DG_UINT64 && value < 0 ? most == INT64_MAX
                                               : value >= least && value <= most;
    }
    double value = element_load_float(dtype, place);
    return isnan(value) ? claimed.may_be_nan
                        : (least == INT64_MIN || value >= (double)least) &&
                              (most == INT64_MAX || value <= (double)most);
}

static void expect_bounds_hold(const ir_graph *graph, const rt_tensor *outputs, int64_t length,
                               facts *known, int seed)
{
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, sym_symbol_count(graph->env));
    sizes[0] = length;
    for (int k = 0; k < graph->outputs.count; k++) {
        const ir_node *node = graph->outputs.items[k];
        bounds claimed = facts_bounds(known, node);
        assert_true(known->purpose == FACTS_FOR_VERDICTS || sym_is(claimed.valid, 1));
        for (int64_t i = 0; i < length; i++) {
            const void *place = element_at(node->dtype, outputs[k].data, i);
            if (!is_within(node->dtype, place, claimed, sizes))
                fail_msg("seed %d, n=%d: node %d has %g, outside %s to %s\n%s", seed, (int)length,
                         node->id, element_load_float(node->dtype, place),
                         sym_text(claimed.values.min), sym_text(claimed.values.max),
                         ir_graph_text(graph));
        }
    }
}

/* Returns how many of its computed nodes have both ends. */
static int check_seed(int seed)
{
    CATCH(frame)
        raise_again();
    generator make = {.random = {(uint64_t)seed}};
    const ir_graph *graph = random_graph(&make);
    facts *known[] = {facts_new(graph, FACTS_FOR_KERNELS, NULL),
                      facts_new(graph, FACTS_FOR_VERDICTS, NULL)};
    for (int64_t length = 1; length <= LONGEST; length += 1 + length / 2) {
        rt_tensor inputs[] = {random_input(&make, graph->inputs.items[0]->dtype, length),
                              random_input(&make, DG_BOOL, length)};
        rt_tensor *outputs = ARENA_ARRAY(scratch(), rt_tensor, graph->outputs.count);
        ir_interpret(graph, &length, (const rt_tensor *[]){&inputs[0], &inputs[1]}, outputs);
        for (int k = 0; k < graph->outputs.count; k++)
            rt_buffer_defer(scratch(), outputs[k].buffer);
        for (int i = 0; i < COUNT_OF(known); i++)
            expect_bounds_hold(graph, outputs, length, known[i], seed);
    }
    int bounded = 0;
    for (int k = 4; k < graph->outputs.count; k++)
        bounded += interval_is_finite(facts_bounds(known[1], graph->outputs.items[k]).values);
    return bounded;
}

TEST(every_element_is_within_its_bounds)
{
    char *rest = getenv("DIMGUARD_SEEDS");
    int first = rest ? (int)strtol(rest, &rest, 10) : 0;
    int end = rest ? (int)strtol(rest + 1, NULL, 10) : USUAL_SEEDS;
    int64_t bounded = 0;
    for (int seed = first; seed < end; seed++)
        bounded += check_seed(seed);
    /* Rules that knew nothing would pass all of the above. */
    assert_true(bounded > 5 * (end - first));
}

/* An append is memory, of which only a part has been written. */
TEST(every_primitive_with_elements_has_a_rule)
{
    for (ir_op op = 0; op < IR_OP_COUNT; op++)
        assert_true(ir_has_results(op) || op == IR_APPEND || ir_transfer_rules[op].bounds);
}

TEST(a_running_count_is_bounded_by_the_length)
{
    sym_env *env = sym_env_new(scratch());
    ir_graph *graph = ir_graph_new(scratch(), env, true);
    sym length = sym_new_backed(env, "s", (sym_range){1, INT64_MAX}, 2);
    ir_node *ids = ir_input(graph, DG_INT64, &(dg_shape){1, {length}});
    ir_node *one = ir_int(graph, DG_INT64, 1);
    ir_node *mask = ir_cast(ir_binary(IR_NE, ids, one), DG_INT64);
    ir_node *positions = ir_binary(IR_ADD, ir_binary(IR_MUL, ir_scan(IR_ADD, mask, 0), mask), one);
    assert_string_equal(sym_text(ir_bounds(positions).min), "1");
    assert_string_equal(sym_text(ir_bounds(positions).max), "s + 1");
    assert_false(interval_is_finite(ir_bounds(ir_scan(IR_ADD, ids, 0))));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_element_is_within_its_bounds),
        cmocka_unit_test(every_primitive_with_elements_has_a_rule),
        cmocka_unit_test(a_running_count_is_bounded_by_the_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
