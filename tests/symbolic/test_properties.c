/* The simplifier, the ranges and the solvers against trying every point. */
#include "symbolic/env.h"
#include "symbolic/parse.h"
#include "symbolic/solve.h"
#include "tests/symbolic/formula.h"

#define VARIABLES 3

typedef struct box {
    sym_env *env;
    sym variables[VARIABLES];
    sym_range ranges[VARIABLES];
    VEC(int64_t *) points; /* In lexicographic order. */
} box;

static box random_box(rng *random)
{
    box space = {.env = sym_env_new(scratch())};
    for (int v = 0; v < VARIABLES; v++) {
        int64_t min = rng_between(random, 0, 3) ? rng_between(random, 0, 2) : -4;
        space.ranges[v] = (sym_range){min, min + rng_between(random, 1, 7)};
        const char *name = (const char *[]){"a", "b", "not a name"}[v];
        space.variables[v] = sym_new_backed(space.env, name, space.ranges[v], min);
    }
    int64_t at[VARIABLES];
    for (at[0] = space.ranges[0].min; at[0] <= space.ranges[0].max; at[0]++) {
        for (at[1] = space.ranges[1].min; at[1] <= space.ranges[1].max; at[1]++) {
            for (at[2] = space.ranges[2].min; at[2] <= space.ranges[2].max; at[2]++)
                VEC_PUSH(scratch(), &space.points, ARENA_COPY(scratch(), int64_t, at, VARIABLES));
        }
    }
    return space;
}

static void for_seeds(int count, void (*check)(rng *, box *))
{
    for (int seed = 1; seed <= count; seed++) {
        CATCH(frame)
            raise_again();
        rng random = {(uint64_t)seed};
        box space = random_box(&random);
        check(&random, &space);
    }
}

static void expect_same_values(sym built, const formula *tree, const box *space)
{
    sym_range range = sym_range_of(built);
    int64_t divisor = sym_known_divisor(built);
    for (int i = 0; i < space->points.count; i++) {
        const int64_t *point = space->points.items[i];
        int64_t wanted = formula_value(tree, point);
        int64_t got = 0;
        assert_true(sym_evaluate(built, point, &got));
        if (got != wanted || got < range.min || got > range.max || (divisor && got % divisor))
            fail_msg("%s is wrong at %s", sym_text(built), sym_values_text(built, point));
    }
}

static sym find_in_box(const char *name, void *context)
{
    return sym_find_symbol(((box *)context)->env, name)->self;
}

static void check_simplifier(rng *random, box *space)
{
    formula *tree = formula_random_integer(random, VARIABLES, 4);
    sym built = formula_build(tree, space->variables);
    expect_same_values(built, tree, space);
    expect_same_values(sym_simplify(built), tree, space);
    expect_same_values(sym_parse(sym_text(built), find_in_box, space), tree, space);
}

TEST(simplified_printed_and_parsed_forms_keep_their_values)
{
    for_seeds(6000, check_simplifier);
}

static const int64_t *first_satisfying(const formula *tree, const box *space)
{
    for (int i = 0; i < space->points.count; i++) {
        if (formula_value(tree, space->points.items[i]))
            return space->points.items[i];
    }
    return NULL;
}

static void check_solver(rng *random, box *space)
{
    formula *tree = formula_random_condition(random, VARIABLES, 3);
    const int64_t *first = first_satisfying(tree, space);
    sym_symbol_vec order = {0};
    for (int v = 0; v < VARIABLES; v++)
        sym_collect(scratch(), space->variables[v], &order);
    int64_t point[VARIABLES];
    sym_answer answer = sym_solve_first(formula_build(tree, space->variables), &order, point);
    assert_int_equal(answer, first ? SYM_POSSIBLE : SYM_NEVER);
    if (first)
        assert_memory_equal(point, first, sizeof point);
}

TEST(the_solver_finds_the_first_point)
{
    for_seeds(2000, check_solver);
}

static int z3_decided;

static void check_z3(rng *random, box *space)
{
    formula *tree = formula_random_condition(random, VARIABLES, 2);
    sym condition = formula_build(tree, space->variables);
    sym_answer answer = sym_solve_by_z3(condition, NULL);
    assert_int_not_equal(answer, first_satisfying(tree, space) ? SYM_NEVER : SYM_POSSIBLE);
    assert_int_not_equal(sym_solve_by_z3(sym_ne(condition, sym_simplify(condition)), NULL),
                         SYM_POSSIBLE);
    z3_decided += answer != SYM_UNKNOWN;
}

TEST(z3_agrees_with_trying_every_point)
{
    for_seeds(400, check_z3);
    assert_true(z3_decided > 380);
}

static void check_facts(rng *random, box *space)
{
    formula *fact = formula_random_condition(random, VARIABLES, 1);
    if (!formula_value(fact, space->points.items[0]))
        return; /* The examples must satisfy the facts. */
    sym_assume(formula_build(fact, space->variables));
    int kept = 0;
    for (int i = 0; i < space->points.count; i++) {
        if (formula_value(fact, space->points.items[i]))
            space->points.items[kept++] = space->points.items[i];
    }
    space->points.count = kept;

    formula *size = formula_random_integer(random, VARIABLES, 3);
    sym built = formula_build(size, space->variables);
    expect_same_values(sym_simplify(built), size, space);
    formula *claim = formula_random_condition(random, VARIABLES, 2);
    bool always = true;
    for (int i = 0; i < kept; i++) {
        always = always && formula_value(claim, space->points.items[i]);
        assert_true(formula_value(size, space->points.items[i]) <= sym_upper_bound(built));
    }
    assert_int_equal(sym_prove(formula_build(claim, space->variables)), always);
}

TEST(facts_prove_exactly_what_they_imply)
{
    for_seeds(1500, check_facts);
}

static void check_extremes(rng *random, box *space)
{
    sym extent = sym_const(rng_between(random, 1, 9));
    sym variables[] = {space->variables[0], sym_new_index(space->env, "i", extent)};
    formula *tree = formula_random_integer(random, 2, 3);
    sym most;
    if (!sym_extreme_over(formula_build(tree, variables), sym_as_symbol(variables[1]), true, &most))
        return;
    for (int64_t a = space->ranges[0].min; a <= space->ranges[0].max; a++) {
        int64_t wanted = INT64_MIN;
        for (int64_t i = 0; i < extent.value; i++) {
            int64_t value = formula_value(tree, (int64_t[]){a, i});
            wanted = value > wanted ? value : wanted;
        }
        int64_t got = 0;
        assert_true(sym_evaluate(most, &a, &got));
        assert_int_equal(got, wanted);
    }
}

TEST(the_extreme_over_an_index_is_exact)
{
    for_seeds(3000, check_extremes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplified_printed_and_parsed_forms_keep_their_values),
        cmocka_unit_test(the_solver_finds_the_first_point),
        cmocka_unit_test(z3_agrees_with_trying_every_point),
        cmocka_unit_test(facts_prove_exactly_what_they_imply),
        cmocka_unit_test(the_extreme_over_an_index_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
