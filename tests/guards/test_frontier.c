#include "guards/survey/frontier.h"
#include "tests/support/testing.h"

static int64_t weight_asked;

static sym_answer pick_first(const space *dims, sym condition, int64_t **point)
{
    weight_asked += sym_weight(condition);
    return space_first(dims, condition, point);
}

/* Surveys a model that branches on each bit of n, and on whether m is above it in the odd ones.
 * Gives the total weight of the questions. */
static int64_t survey_bits(int bits)
{
    declarations declared = {0};
    const char *sources[] = {arena_format(scratch(), "n=0:%d", (1 << bits) - 1), "m=0:2"};
    for (int i = 0; i < COUNT_OF(sources); i++)
        VEC_PUSH(scratch(), &declared.dims, declaration_parse(scratch(), sources[i]));
    space *dims = space_of_declarations(scratch(), &declared);
    sym n = dims->dims.items[0].symbol;
    sym m = dims->dims.items[1].symbol;
    frontier *remaining = frontier_new(dims, pick_first);
    weight_asked = 0;
    int64_t *point = NULL;
    for (int64_t size = 0; size < 1 << bits; size++) {
        for (int64_t other = 0; other <= 2 * (size % 2); other += 2) {
            assert_int_equal(frontier_next(remaining, &point), SYM_POSSIBLE);
            assert_memory_equal(point, ((int64_t[]){size, other}), 2 * sizeof *point);
            sym reached = sym_const(1);
            sym_vec elsewhere = {0};
            for (int bit = 0; bit < bits + size % 2; bit++) {
                sym digit = sym_mod(sym_div(n, sym_const(1 << bit)), sym_const(2));
                sym branch = bit < bits ? sym_eq(digit, sym_const(0)) : sym_ge(m, sym_const(2));
                sym taken = condition_holds(branch, point) ? branch : sym_not(branch);
                VEC_PUSH(scratch(), &elsewhere, sym_and(reached, sym_not(taken)));
                reached = sym_and(reached, taken);
            }
            frontier_restrict(remaining, &elsewhere);
        }
    }
    assert_int_equal(frontier_next(remaining, &point), SYM_NEVER);
    return weight_asked;
}

TEST(each_path_comes_once_in_order_and_costs_about_the_same)
{
    survey_bits(2);
    int64_t few = survey_bits(5);
    assert_in_range(survey_bits(8), few, 16 * few);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_path_comes_once_in_order_and_costs_about_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
