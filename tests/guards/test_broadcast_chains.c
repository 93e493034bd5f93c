#include "guards/minimize/broadcast_chains.h"
#include "symbolic/broadcast.h"
#include "tests/support/testing.h"

/* The requirements of adding up so many sizes. Every third comes in from the left. */
static guard_vec links_of(int count)
{
    sym_env *env = sym_env_new(scratch());
    guard_vec links = {0};
    sym sum = sym_const(1);
    for (int i = 0; i < count; i++) {
        sym size =
            sym_new_backed(env, arena_format(scratch(), "d%d", i), (sym_range){0, INT64_MAX}, 2);
        sym left = i % 3 ? sum : size;
        sym right = i % 3 ? size : sum;
        if (i > 0)
            VEC_PUSH(scratch(), &links,
                     (guard){SYM_REQUIREMENT, .condition = sym_broadcasts_with(left, right)});
        sum = sym_broadcast(left, right);
    }
    return links;
}

TEST(a_joined_chain_holds_at_the_same_sizes)
{
    guard_vec links = links_of(7);
    guard_vec joined = broadcast_chains_joined(&links);
    assert_int_equal(joined.count, 4);
    for (int number = 0; number < 1 << 14; number++) {
        int64_t point[7];
        for (int i = 0; i < COUNT_OF(point); i++)
            point[i] = number >> (2 * i) & 3;
        assert_int_equal(!guards_first_failed(&joined, point), !guards_first_failed(&links, point));
    }
}

static size_t text_length(int count)
{
    guard_vec links = links_of(count);
    guard_vec joined = broadcast_chains_joined(&links);
    size_t length = 0;
    for (int i = 0; i < joined.count; i++)
        length += strlen(guard_text(&joined.items[i]));
    return length;
}

TEST(its_text_grows_with_its_length)
{
    assert_in_range(text_length(140), text_length(14), 10 * text_length(14));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_joined_chain_holds_at_the_same_sizes),
        cmocka_unit_test(its_text_grows_with_its_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
