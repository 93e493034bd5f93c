/* Following shape computations must give what the interpreter computes. */
#include "ir/build.h"
#include "ir/elements.h"
#include "ir/interpret.h"
#include "ir/regions/body.h"
#include "tests/support/testing.h"

#define LARGEST 12

static ir_node *random_vector(rng *random, ir_graph *graph, sym n, int depth);

static ir_node *through_floats(rng *random, ir_node *x)
{
    static const double factors[] = {0.5, 2, 3, 1.25, 7, 0.1};
    ir_node *factor = ir_float(x->graph, DG_FLOAT32, factors[rng_between(random, 0, 5)]);
    ir_node *scaled =
        ir_binary(rng_between(random, 0, 1) ? IR_MUL : IR_DIV, ir_cast(x, DG_FLOAT32), factor);
    if (rng_between(random, 0, 3) == 0 && sym_is_const(x->shape.sizes[0]))
        scaled = ir_reduce(rng_between(random, 0, 1) ? IR_MAX : IR_MIN, scaled, 1);
    int64_t rounding = rng_between(random, 0, 2);
    return ir_cast(rounding ? ir_unary(rounding == 1 ? IR_FLOOR : IR_CEIL, scaled) : scaled,
                   DG_INT64);
}

static ir_node *random_arithmetic(rng *random, ir_node *x, sym n)
{
    static const ir_op ops[] = {IR_ADD, IR_SUB,       IR_MUL,       IR_DIV, IR_REM,
                                IR_MIN, IR_FLOOR_DIV, IR_FLOOR_MOD, IR_MAX, IR_LT,
                                IR_EQ,  IR_POW,       IR_AND,       IR_OR,  IR_XOR};
    sym other = sym_offset(sym_scale(n, rng_between(random, -1, 1)), rng_between(random, -3, 4));
    ir_op op = ops[rng_between(random, 0, COUNT_OF(ops) - 1)];
    return ir_cast(ir_binary(op, x, ir_sym(x->graph, other)), DG_INT64);
}

static ir_node *random_movement(rng *random, ir_node *x, sym n, int depth)
{
    ir_graph *graph = x->graph;
    sym size = x->shape.sizes[0];
    ir_node *rows = ir_broadcast(x, &(dg_shape){2, {sym_const(2), size}});
    switch (rng_between(random, 0, 4)) {
    case 0:
        return ir_concat((ir_node *[]){x, random_vector(random, graph, n, depth - 1)}, 2, 0);
    case 1:
        return ir_slice(x, 0, sym_offset(size, -1), size, sym_const(-1));
    case 2:
        return ir_pad(x, &n, (sym[]){sym_const(1)}, ir_int(graph, DG_INT64, 5));
    case 3:
        return ir_reshape(ir_permute(rows, (int[]){1, 0}), &(dg_shape){1, {sym_scale(size, 2)}});
    default:
        return ir_gather(x, ir_binary(IR_DIV, ir_iota(graph, size), ir_int(graph, DG_INT64, 2)), 0);
    }
}

static ir_node *random_vector(rng *random, ir_graph *graph, sym n, int depth)
{
    dg_shape three = {1, {sym_const(3)}};
    if (depth == 0) {
        sym listed[] = {sym_const(4), rng_between(random, 0, 1) ? n : sym_const(-9), sym_const(1)};
        return rng_between(random, 0, 1) ? ir_iota(graph, n) : ir_ints(graph, &three, listed);
    }
    ir_node *x = random_vector(random, graph, n, depth - 1);
    switch (rng_between(random, 0, 7)) {
    case 0:
        return through_floats(random, x);
    case 1:
        return ir_cast(ir_cast(x, rng_between(random, 0, 1) ? DG_UINT8 : DG_INT32), DG_INT64);
    case 2:
        return rng_between(random, 0, 1) ? ir_scan(IR_ADD, x, 0) : ir_reduce(IR_ADD, x, 1);
    case 3:
    case 4:
        return random_movement(random, x, n, depth);
    default:
        return random_arithmetic(random, x, n);
    }
}

/* Returns whether an expression was found. */
static bool check_seed(uint64_t seed)
{
    CATCH(frame)
        raise_again();
    sym_env *env = sym_env_new(scratch());
    sym n = sym_new_backed(env, "n", (sym_range){0, LARGEST}, 3);
    ir_node *folded = random_vector(&(rng){seed}, ir_graph_new(scratch(), env, true), n, 3);
    ir_node *plain = random_vector(&(rng){seed}, ir_graph_new(scratch(), env, false), n, 3);
    ir_graph_finish(plain->graph, &plain, 1);
    sym index = sym_new_index(env, "i", folded->shape.sizes[0]);
    sym element;
    if (!ir_element(folded, &index, &(ir_element_rules){.tables = IR_EXACT_TABLES}, &element))
        return false;
    int64_t *point = ARENA_ARRAY(scratch(), int64_t, sym_symbol_count(env));
    int64_t *at = &point[sym_as_symbol(index)->id];
    for (point[0] = 0; point[0] <= LARGEST; point[0]++) {
        rt_tensor wanted;
        ir_interpret(plain->graph, point, NULL, &wanted);
        rt_buffer_defer(scratch(), wanted.buffer);
        for (*at = 0; *at < wanted.sizes[0]; ++*at) {
            int64_t got = 0;
            if (!sym_evaluate(element, point, &got) || got != ((int64_t *)wanted.data)[*at])
                fail_msg("%s is wrong at %s for\n%s", sym_text(element),
                         sym_values_text(sym_add(n, index), point), ir_graph_text(plain->graph));
        }
    }
    return true;
}

TEST(expressions_for_elements_agree_with_the_interpreter)
{
    int followed = 0;
    for (uint64_t seed = 1; seed <= 3000; seed++)
        followed += check_seed(seed);
    assert_true(followed > 2000);
}

TEST(a_float_that_may_round_is_not_followed_without_a_guard)
{
    sym_env *env = sym_env_new(scratch());
    sym n = sym_new_backed(env, "n", (sym_range){0, INT64_MAX}, 3);
    ir_node *size =
        ir_cast(ir_cast(ir_sym(ir_graph_new(scratch(), env, true), n), DG_FLOAT32), DG_INT64);
    assert_null(ir_elements(size, &(ir_element_rules){0}));
    assert_string_equal(sym_text(*ir_elements(size, &(ir_element_rules){.may_guard = true})), "n");
    assert_string_equal(sym_text(sym_predicates(env)->items[0].condition), "n <= 16777215");
}

TEST(a_long_chain_of_constants_needs_no_deep_stack)
{
    ir_graph *graph = ir_graph_new(scratch(), sym_env_new(scratch()), true);
    ir_node *x = ir_iota(graph, sym_const(65));
    for (int i = 0; i < 60001; i++)
        x = ir_unary(IR_NEG, x);
    assert_int_equal(((const int64_t *)ir_constant_value(x)->data)[64], -64);
    ir_body *body = body_new(graph, sym_const(1));
    assert_int_equal(ir_body_import(body, x)->op, IR_NEG);
    assert_int_equal(body->captured.count, 1);
}

TEST(a_broken_primitive_is_refused)
{
    ir_graph *graph = ir_graph_new(scratch(), sym_env_new(scratch()), true);
    ir_node *two = ir_input(graph, DG_INT32, &(dg_shape){1, {sym_const(2)}});
    ir_node *three = ir_input(graph, DG_INT32, &(dg_shape){1, {sym_const(3)}});
    assert_raises(DG_ERROR_INTERNAL, ir_binary(IR_ADD, two, three));
    assert_raises(DG_ERROR_INTERNAL, ir_unary(IR_EXP, two));
    assert_raises(DG_ERROR_INTERNAL, ir_reshape(two, &three->shape));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_for_elements_agree_with_the_interpreter),
        cmocka_unit_test(a_float_that_may_round_is_not_followed_without_a_guard),
        cmocka_unit_test(a_long_chain_of_constants_needs_no_deep_stack),
        cmocka_unit_test(a_broken_primitive_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
