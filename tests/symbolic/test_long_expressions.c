/* Chains of windows, of broadcasts and of shared parts stay short, and keep their values. */
#include "base/integer.h"
#include "symbolic/broadcast.h"
#include "symbolic/env.h"
#include "symbolic/parse.h"
#include "tests/support/testing.h"

#define SIZES 700

static sym find_dim(const char *name, void *env)
{
    return sym_find_symbol(env, name)->self;
}

static int64_t value_at(sym a, const int64_t *point)
{
    int64_t value = 0;
    assert_true(sym_evaluate(a, point, &value));
    return value;
}

static void for_seeds(int count, void (*check)(rng *, sym_env *))
{
    for (int seed = 1; seed <= count; seed++) {
        CATCH(frame)
            raise_again();
        check(&(rng){(uint64_t)seed}, sym_env_new(scratch()));
    }
}

typedef enum layer {
    CONVOLUTION,
    POOL, /* Its division rounds towards 0. */
    FLOORED,
    CAPPED,
    UPSAMPLING,
    MIRRORED,
} layer;

static sym size_after(layer kind, sym size, int64_t reach, int64_t stride)
{
    sym slack = sym_offset(size, -reach);
    if (kind == UPSAMPLING || kind == MIRRORED)
        return kind == UPSAMPLING ? sym_scale(size, stride) : sym_neg(slack);
    if (kind == POOL)
        slack = sym_add(slack, sym_scale(sym_lt(slack, sym_const(0)), stride - 1));
    if (kind == FLOORED || kind == CAPPED)
        slack = kind == FLOORED ? sym_max(slack, sym_const(0)) : sym_min(slack, sym_const(40));
    return sym_offset(sym_div(slack, sym_const(stride)), 1);
}

static int64_t value_after(layer kind, int64_t size, int64_t reach, int64_t stride)
{
    int64_t slack = size - reach;
    const int64_t results[] = {
        [CONVOLUTION] = int_floor_div(slack, stride) + 1,
        [POOL] = slack / stride + 1,
        [FLOORED] = int_max(slack, 0) / stride + 1,
        [CAPPED] = int_floor_div(int_min(slack, 40), stride) + 1,
        [UPSAMPLING] = size * stride,
        [MIRRORED] = -slack,
    };
    return results[kind];
}

static void check_windows(rng *random, sym_env *env)
{
    int64_t least = rng_between(random, -1, 3);
    int64_t count = rng_between(random, 0, 1) ? SIZES : rng_between(random, 2, 60);
    sym_range range = {least, count == SIZES ? INT64_MAX : least + count - 1};
    sym size = sym_new_backed(env, "n", range, least);
    int64_t wanted[SIZES];
    for (int64_t i = 0; i < count; i++)
        wanted[i] = least + i;
    for (int64_t layers = rng_between(random, 1, 6); layers > 0; layers--) {
        layer kind = rng_between(random, 0, 1) ? POOL : (layer)rng_between(random, 0, MIRRORED);
        int64_t reach = rng_between(random, 1, 5);
        int64_t stride = rng_between(random, 1, 3);
        size = size_after(kind, size, reach, stride);
        sym limit = sym_const(rng_between(random, -1, 4));
        sym tests[] = {size, sym_ge(size, limit), sym_le(size, limit), sym_eq(size, limit)};
        for (int64_t i = 0; i < count; i++) {
            int64_t value = wanted[i] = value_after(kind, wanted[i], reach, stride);
            const int64_t values[] = {value, value >= limit.value, value <= limit.value,
                                      value == limit.value};
            for (int k = 0; k < COUNT_OF(tests); k++) {
                if (value_at(tests[k], &(int64_t){least + i}) != values[k])
                    fail_msg("%s is wrong at %d", sym_text(tests[k]), (int)(least + i));
            }
        }
    }
}

TEST(chains_of_windows_and_their_comparisons_keep_their_values)
{
    for_seeds(1500, check_windows);
}

TEST(chains_of_windows_stay_flat)
{
    sym_env *env = sym_env_new(scratch());
    sym size = sym_new_backed(env, "n", (sym_range){1, INT64_MAX}, 1);
    sym sliced = size;
    for (int i = 0; i < 5; i++) {
        size = size_after(POOL, size, 2, 2);
        sliced = sym_div(sym_max(sym_offset(sliced, -1), sym_const(0)), sym_const(2));
    }
    assert_string_equal(sym_text(size), "max(n // 32, 1)");
    assert_string_equal(sym_text(sym_ge(size, sym_const(7))), "n >= 224");
    assert_string_equal(sym_text(sym_eq(size, sym_const(1))), "n <= 63");
    assert_string_equal(sym_text(sliced), "max((n + 1) // 32 - 1, 0)");
}

#define DIMS 4
#define POINTS 256 /* Each dim is from 0 to 3. */

static void new_dims(rng *random, sym_env *env, sym *dims)
{
    for (int i = 0; i < DIMS; i++) {
        /* One has a name that a part would like. */
        const char *name = i ? arena_format(scratch(), "size_%d", i) : "_1";
        dims[i] = sym_new_backed(env, name, (sym_range){rng_between(random, 0, 3) == 0, 3}, 1);
    }
}

/* False if it is outside the dims' ranges. */
static bool point_number(int number, const sym *dims, int64_t *point)
{
    bool is_inside = true;
    for (int i = 0; i < DIMS; i++) {
        point[i] = number >> (2 * i) & 3;
        is_inside = is_inside && point[i] >= sym_range_of(dims[i]).min;
    }
    return is_inside;
}

static void check_broadcasts(rng *random, sym_env *env)
{
    sym sizes[DIMS + 8];
    int from[COUNT_OF(sizes)][2];
    new_dims(random, env, sizes);
    /* A size that only looks like a broadcast. */
    sizes[DIMS] = sym_mul(sizes[0], sym_ne(sizes[rng_between(random, 1, 2)], sym_const(0)));
    sym required[COUNT_OF(sizes)];
    for (int i = DIMS + 1; i < COUNT_OF(sizes); i++) {
        sym a = sizes[from[i][0] = (int)rng_between(random, i - 2, i - 1)];
        sym b = sizes[from[i][1] = (int)rng_between(random, 0, i - 1)];
        required[i] = sym_broadcasts_with(a, b);
        SYM_REQUIRE(required[i], "they broadcast");
        sizes[i] = sym_broadcast(a, b);
    }
    for (int number = 0; number < POINTS; number++) {
        int64_t point[DIMS];
        bool goes_on = point_number(number, sizes, point);
        for (int i = DIMS + 1; goes_on && i < COUNT_OF(sizes); i++) {
            int64_t a = value_at(sizes[from[i][0]], point);
            int64_t b = value_at(sizes[from[i][1]], point);
            goes_on = a == b || a == 1 || b == 1;
            assert_int_equal(value_at(required[i], point), goes_on);
            if (goes_on)
                assert_int_equal(value_at(sizes[i], point), a == 1 ? b : a);
        }
    }
}

TEST(chains_of_broadcasts_follow_numpy)
{
    for_seeds(300, check_broadcasts);
}

static int texts_with_parts;

static void check_shared_parts(rng *random, sym_env *env)
{
    static sym (*const operations[])(sym, sym) = {sym_add, sym_sub, sym_div, sym_mod, sym_min,
                                                  sym_max, sym_le,  sym_ne,  sym_and, sym_or};
    sym parts[DIMS + 30];
    new_dims(random, env, parts);
    for (int i = DIMS; i < COUNT_OF(parts); i++) {
        sym a = sym_add(parts[i - 1], parts[rng_between(random, 0, DIMS - 1)]);
        sym b = parts[rng_between(random, i - DIMS, i - 1)];
        parts[i] = operations[rng_between(random, 0, COUNT_OF(operations) - 1)](a, b);
    }
    sym whole = parts[COUNT_OF(parts) - 1];
    const char *source = sym_text(whole);
    texts_with_parts += strstr(source, ":=") != NULL;
    assert_in_range(strlen(source), 1, 200 * COUNT_OF(parts));
    sym parsed = sym_parse(source, find_dim, env);
    for (int number = 0; number < POINTS; number++) {
        int64_t point[DIMS];
        if (point_number(number, parts, point) && value_at(parsed, point) != value_at(whole, point))
            fail_msg("%s is read wrongly at %s", source, sym_values_text(whole, point));
    }
}

TEST(shared_parts_are_named_once_and_parsed_back)
{
    for_seeds(300, check_shared_parts);
    assert_true(texts_with_parts > 100);
}

TEST(deep_nests_long_lists_and_the_least_integer_are_parsed_back)
{
    sym_env *env = sym_env_new(scratch());
    sym n = sym_new_backed(env, "n", (sym_range){0, INT64_MAX}, 1);
    sym m = sym_new_backed(env, "m", (sym_range){INT64_MIN, INT64_MAX}, 1);
    sym nest = n;
    sym list = sym_const(0);
    for (int i = 0; i < 3000; i++) {
        nest = i < 400 ? sym_mod(sym_add(sym_scale(nest, 3), m), sym_const(1009 + i)) : nest;
        list = sym_or(list, sym_eq(n, sym_const(i * i)));
    }
    sym least = sym_const(INT64_MIN);
    sym cases[] = {nest,
                   list,
                   least,
                   sym_add(least, n),
                   sym_mul(least, sym_ge(n, m)),
                   sym_ge(sym_add(least, sym_mul(n, n)), m)};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        sym parsed = sym_parse(sym_text(cases[i]), find_dim, env);
        for (int64_t size = 0; size < 6; size++) {
            const int64_t point[] = {size, -size};
            assert_int_equal(value_at(parsed, point), value_at(cases[i], point));
        }
    }
}

static int overflows_seen;

static void check_fits(rng *random, sym_env *env)
{
    sym dims[2];
    int64_t most[2];
    for (int i = 0; i < 2; i++) {
        most[i] = (int64_t)1 << rng_between(random, 8, 40);
        dims[i] = sym_new_backed(env, i ? "a" : "b", (sym_range){i ? -most[i] : 0, most[i]}, 0);
    }
    sym sum = sym_const(rng_between(random, -1, 1) *
                        (INT64_MAX - ((int64_t)1 << rng_between(random, 0, 62))));
    for (int64_t terms = rng_between(random, 1, 3); terms > 0; terms--) {
        sym term = sym_const(rng_between(random, -9, 9));
        for (int64_t factors = rng_between(random, 1, 4); factors > 0; factors--)
            term = sym_mul(term, dims[rng_between(random, 0, 1)]);
        sum = sym_add(sum,
                      rng_between(random, 0, 3) ? term : sym_mul(term, sym_ge(dims[0], dims[1])));
    }
    sym fits = sym_fits(sum);
    assert_true(value_at(fits, (int64_t[]){0, 0}));
    for (int attempt = 0; attempt < 100; attempt++) {
        int64_t point[2];
        for (int i = 0; i < 2; i++)
            point[i] = rng_between(random, i ? -most[i] : 0, most[i]) >> rng_between(random, 0, 24);
        int64_t value = 0;
        bool overflows = !sym_evaluate(sum, point, &value);
        overflows_seen += overflows;
        if (value_at(fits, point) && overflows)
            fail_msg("%s overflows at %s", sym_text(sum), sym_values_text(sum, point));
    }
}

TEST(what_is_said_to_fit_never_overflows)
{
    for_seeds(1000, check_fits);
    assert_true(overflows_seen > 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chains_of_windows_and_their_comparisons_keep_their_values),
        cmocka_unit_test(chains_of_windows_stay_flat),
        cmocka_unit_test(chains_of_broadcasts_follow_numpy),
        cmocka_unit_test(shared_parts_are_named_once_and_parsed_back),
        cmocka_unit_test(deep_nests_long_lists_and_the_least_integer_are_parsed_back),
        cmocka_unit_test(what_is_said_to_fit_never_overflows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
