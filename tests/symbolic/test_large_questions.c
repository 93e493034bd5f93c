/* Questions with many symbols or long lists, against trying every point. */
#include "base/integer.h"
#include "symbolic/ends.h"
#include "symbolic/env.h"
#include "symbolic/solve.h"
#include "tests/symbolic/formula.h"

#define VARIABLES 6
#define POINTS 4096 /* Each variable is from 0 to 3. */

static void for_seeds(int count, void (*check)(rng *, sym_env *))
{
    for (int seed = 1; seed <= count; seed++) {
        CATCH(frame)
            raise_again();
        check(&(rng){(uint64_t)seed}, sym_env_new(scratch()));
    }
}

/* x[left] is at least, or exactly, factor * x[right] + offset. */
typedef struct relation {
    int left;
    int right;
    int64_t factor;
    int64_t offset;
    bool is_equality;
} relation;

typedef struct problem {
    int count;
    relation rows[7];
    const formula *other; /* On the first three variables. */
} problem;

static bool satisfies(const problem *posed, const int64_t *at)
{
    bool holds = formula_value(posed->other, at) != 0;
    for (const relation *row = posed->rows; row < posed->rows + posed->count; row++) {
        int64_t side = row->factor * at[row->right] + row->offset;
        holds = holds && (row->is_equality ? at[row->left] == side : at[row->left] >= side);
    }
    return holds;
}

static int solvable;

static void check_system(rng *random, sym_env *env)
{
    sym variables[VARIABLES];
    sym_symbol_vec order = {0};
    for (int v = 0; v < VARIABLES; v++) {
        variables[v] = sym_new_backed(env, arena_format(scratch(), "x%d", v), (sym_range){0, 3}, 0);
        sym_collect(scratch(), variables[v], &order);
    }
    problem posed = {(int)rng_between(random, 3, 7),
                     .other = formula_random_condition(random, 3, 1)};
    sym condition = formula_build(posed.other, variables);
    for (int i = 0; i < posed.count; i++) {
        relation *row = &posed.rows[i];
        row->left = (int)rng_between(random, 0, VARIABLES - 1);
        row->right = (row->left + (int)rng_between(random, 1, VARIABLES - 1)) % VARIABLES;
        row->factor = rng_between(random, -1, 2);
        row->offset = rng_between(random, -1, 1) + (row->factor < 0 ? 3 : row->factor == 0);
        row->is_equality = rng_between(random, 0, 1);
        sym side = sym_offset(sym_scale(variables[row->right], row->factor), row->offset);
        condition =
            sym_and(condition, (row->is_equality ? sym_eq : sym_ge)(variables[row->left], side));
    }
    int64_t first[VARIABLES] = {0};
    int64_t most = -1;
    sym_range ends[VARIABLES];
    for (int v = 0; v < VARIABLES; v++)
        ends[v] = (sym_range){INT64_MAX, INT64_MIN};
    for (int number = POINTS - 1; number >= 0; number--) {
        int64_t at[VARIABLES];
        for (int v = 0; v < VARIABLES; v++)
            at[v] = number >> (2 * (VARIABLES - 1 - v)) & 3;
        if (!satisfies(&posed, at))
            continue;
        memcpy(first, at, sizeof at);
        for (int v = 0; v < VARIABLES; v++)
            ends[v] = (sym_range){int_min(ends[v].min, at[v]), int_max(ends[v].max, at[v])};
        most = at[4] + at[5] > most ? at[4] + at[5] : most;
    }
    int64_t point[VARIABLES];
    assert_int_equal(sym_solve_first(condition, &order, point),
                     most < 0 ? SYM_NEVER : SYM_POSSIBLE);
    if (most < 0)
        return;
    solvable++;
    assert_memory_equal(point, first, sizeof point);
    assert_memory_equal(sym_extremes(condition, &order, SYM_UNBOUNDED), ends, sizeof ends);
    int64_t found = 0;
    assert_int_equal(sym_maximum(condition, sym_add(variables[4], variables[5]), &found),
                     SYM_POSSIBLE);
    assert_int_equal(found, most);
}

TEST(equalities_and_groups_keep_the_first_point_and_the_maximum)
{
    for_seeds(1500, check_system);
    assert_true(solvable > 300);
}

TEST(a_premise_that_is_split_gives_the_answers_of_the_whole)
{
    sym_env *env = sym_env_new(scratch());
    sym x[60];
    sym pairs = sym_const(1);
    for (int i = 0; i < COUNT_OF(x); i++) {
        x[i] = sym_new_backed(env, arena_format(scratch(), "x%d", i), (sym_range){0, 9}, 0);
        pairs = i % 2 ? sym_and(pairs, sym_lt(x[i - 1], x[i])) : pairs;
    }
    sym impossible = sym_and(pairs, sym_lt(x[7], x[6]));
    for (int i = 0; i < COUNT_OF(x); i++) {
        sym is_positive = sym_ge(x[i], sym_const(1));
        assert_int_equal(sym_entails(pairs, is_positive), i % 2);
        assert_int_equal(sym_entails(pairs, sym_ge(sym_add(x[i], x[59]), sym_const(2))), i % 2);
        assert_true(sym_entails(impossible, is_positive));
    }
}

TEST(a_maximum_has_more_operands_than_the_limit_on_depth)
{
    enum {
        COUNT = 1500
    };
    sym_env *env = sym_env_new(scratch());
    sym most = sym_const(0);
    for (int i = 0; i < COUNT; i++)
        most = sym_max(
            most, sym_new_backed(env, arena_format(scratch(), "x%d", i), (sym_range){0, 9}, 0));
    int64_t *point = sym_point_new(env);
    for (int i = 0; i < COUNT; i++) {
        int64_t value = 0;
        point[i] = 7;
        assert_true(sym_evaluate(most, point, &value));
        assert_int_equal(value, 7);
        point[i] = 0;
    }
}

#define LARGEST 400

static void check_lists(rng *random, sym_env *env)
{
    sym n = sym_new_backed(env, "n", (sym_range){0, INT64_MAX}, 0);
    bool is_listed[2][LARGEST] = {0};
    sym lists[2] = {sym_const(0), sym_const(0)};
    for (int list = 0; list < 2; list++) {
        for (int i = 0; i < (list ? 900 : 60); i++) {
            int64_t size = rng_between(random, 0, LARGEST - 1);
            is_listed[list][size] = true;
            lists[list] = sym_or(lists[list], sym_eq(n, sym_const(size)));
        }
    }
    int64_t step = rng_between(random, 1, 6);
    int64_t first = -1;
    for (int64_t size = LARGEST - 1; size >= 0; size--)
        first = is_listed[0][size] && !is_listed[1][size] && size % step == 0 ? size : first;
    sym on_step = sym_eq(sym_mod(n, sym_const(step)), sym_const(0));
    int64_t least = 0;
    sym_answer answer =
        sym_minimum(sym_all((sym[]){lists[0], sym_not(lists[1]), on_step}, 3), n, &least);
    assert_int_equal(answer, first < 0 ? SYM_NEVER : SYM_POSSIBLE);
    if (first >= 0)
        assert_int_equal(least, first);
}

TEST(long_lists_of_sizes_are_searched_exactly)
{
    for_seeds(100, check_lists);
}

#define QUESTIONS 40

static sym_answer ask_z3(int number, int64_t *point)
{
    CATCH(frame)
        raise_again();
    rng random = {(uint64_t)number + 1};
    sym_env *env = sym_env_new(scratch());
    sym variables[3];
    for (int v = 0; v < COUNT_OF(variables); v++)
        variables[v] =
            sym_new_backed(env, arena_format(scratch(), "x%d", v), (sym_range){1, 1 << 20}, 1);
    sym product = sym_mul(variables[0], sym_add(variables[1], variables[2]));
    sym hard = sym_eq(sym_mod(product, sym_const(rng_between(&random, 5, 99))), sym_const(3));
    sym other = formula_build(formula_random_condition(&random, COUNT_OF(variables), 2), variables);
    return sym_solve_by_z3(sym_and(hard, other), point);
}

TEST(z3_answers_alike_whatever_it_was_asked_before)
{
    sym_answer answers[QUESTIONS];
    int64_t points[QUESTIONS][3] = {0};
    for (int i = 0; i < QUESTIONS; i++)
        answers[i] = ask_z3(i, points[i]);
    for (int i = QUESTIONS - 1; i >= 0; i--) {
        int64_t point[3] = {0};
        assert_int_equal(ask_z3(i, point), answers[i]);
        assert_memory_equal(point, points[i], sizeof point);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equalities_and_groups_keep_the_first_point_and_the_maximum),
        cmocka_unit_test(a_premise_that_is_split_gives_the_answers_of_the_whole),
        cmocka_unit_test(a_maximum_has_more_operands_than_the_limit_on_depth),
        cmocka_unit_test(long_lists_of_sizes_are_searched_exactly),
        cmocka_unit_test(z3_answers_alike_whatever_it_was_asked_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
