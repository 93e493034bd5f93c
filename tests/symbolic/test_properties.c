/* The simplifier, the ranges and the solvers against trying every point. */
#include "symbolic/broadcast.h"
#include "symbolic/env.h"
#include "symbolic/moving_point.h"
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

static void check_moving_point(rng *random, box *space)
{
    formula *trees[] = {formula_random_integer(random, VARIABLES, 4),
                        formula_random_condition(random, VARIABLES, 3)};
    int64_t values[VARIABLES] = {space->ranges[0].min, space->ranges[1].min, space->ranges[2].min};
    moving_point point = {.values = {values, VARIABLES, VARIABLES}};
    for (int move = 0; move < 20; move++) {
        const formula *tree = trees[rng_between(random, 0, 1)];
        int64_t got = 0;
        assert_true(moving_point_evaluate(&point, formula_build(tree, space->variables), &got));
        assert_int_equal(got, formula_value(tree, values));
        int v = (int)rng_between(random, 0, VARIABLES - 1);
        moving_point_set(&point, sym_as_symbol(space->variables[v]),
                         rng_between(random, space->ranges[v].min, space->ranges[v].max));
    }
}

TEST(a_point_that_moves_gives_the_values_of_where_it_is)
{
    for_seeds(300, check_moving_point);
}

static void check_residues(rng *random, box *space)
{
    sym n = sym_new_backed(space->env, "n", (sym_range){0, 99}, 0);
    sym residues[] = {sym_mod(sym_offset(sym_mul(n, n), 1), sym_const(rng_between(random, 2, 5))),
                      sym_mod(n, sym_const(rng_between(random, 2, 6))), sym_div(n, sym_const(40))};
    formula *trees[] = {formula_random_condition(random, 2, 1),
                        formula_random_condition(random, 3, 1)};
    bool is_listed = rng_between(random, 0, 1);
    sym list = sym_const(!is_listed);
    int64_t first = -1;
    for (int64_t size = 0; size <= 99; size += is_listed ? rng_between(random, 1, 30) : 1) {
        list = sym_or(list, sym_eq(n, sym_const(size)));
        int64_t values[VARIABLES];
        for (int v = 0; v < VARIABLES; v++)
            assert_true(sym_evaluate(residues[v], (int64_t[]){0, 0, 0, size}, &values[v]));
        if (first < 0 && formula_value(trees[0], values) && formula_value(trees[1], values))
            first = size;
    }
    sym all[] = {list, formula_build(trees[0], residues), formula_build(trees[1], residues)};
    int64_t min = -1;
    assert_int_equal(sym_minimum(sym_all(all, 3), n, &min), first < 0 ? SYM_NEVER : SYM_POSSIBLE);
    assert_true(first < 0 || min == first);
}

TEST(remainders_and_lists_are_solved_exactly)
{
    for_seeds(1000, check_residues);
}

/* Broadcasts sizes that are picked among the dims and the earlier results. */
static void check_broadcasts(rng *random, box *unused)
{
    (void)unused;
    enum {
        DIMS = 4,
        LINKS = 7
    };
    sym_env *env = sym_env_new(scratch());
    sym sizes[DIMS + LINKS];
    sym required[DIMS + LINKS];
    int64_t from[DIMS + LINKS][2];
    for (int i = 0; i < DIMS; i++)
        sizes[i] = sym_new_backed(env, arena_format(scratch(), "d%d", i),
                                  (sym_range){rng_between(random, 0, 3) == 0, 3}, 2);
    for (int i = DIMS; i < DIMS + LINKS; i++) {
        sym a = sizes[from[i][0] = rng_between(random, 0, i - 1)];
        sym b = sizes[from[i][1] = rng_between(random, 0, i - 1)];
        sym_assume(required[i] = sym_broadcasts_with(a, b));
        sizes[i] = sym_broadcast(a, b);
    }
    for (int number = 0; number < 1 << 2 * DIMS; number++) {
        int64_t values[DIMS + LINKS];
        bool holds = true;
        for (int i = 0; i < DIMS; i++) {
            values[i] = number >> 2 * i & 3;
            holds = holds && values[i] >= sym_range_of(sizes[i]).min;
        }
        for (int i = DIMS; holds && i < DIMS + LINKS; i++) {
            int64_t a = values[from[i][0]];
            int64_t b = values[from[i][1]];
            int64_t got = 0;
            holds = a == b || a == 1 || b == 1;
            assert_true(sym_evaluate(required[i], values, &got) && got == holds);
            values[i] = a == 1 ? b : a;
            assert_true(!holds || (sym_evaluate(sizes[i], values, &got) && got == values[i]));
        }
    }
}

TEST(broadcasts_that_share_sizes_give_the_right_size_and_requirement)
{
    for_seeds(100, check_broadcasts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplified_printed_and_parsed_forms_keep_their_values),
        cmocka_unit_test(the_solver_finds_the_first_point),
        cmocka_unit_test(z3_agrees_with_trying_every_point),
        cmocka_unit_test(facts_prove_exactly_what_they_imply),
        cmocka_unit_test(the_extreme_over_an_index_is_exact),
        cmocka_unit_test(a_point_that_moves_gives_the_values_of_where_it_is),
        cmocka_unit_test(remainders_and_lists_are_solved_exactly),
        cmocka_unit_test(broadcasts_that_share_sizes_give_the_right_size_and_requirement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
