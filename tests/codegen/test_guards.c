#include "runtime/cpu.h"
#include "runtime/loader.h"
#include "tests/codegen/harness.h"

#define SYMBOL_COUNT 3

/* Two sizes of two inputs, and an extra. */
typedef struct call_shape {
    sym symbols[SYMBOL_COUNT];
    rt_source sources[SYMBOL_COUNT];
} call_shape;

static call_shape new_call_shape(int64_t least)
{
    call_shape call = {.sources = {{0, offsetof(rt_tensor, sizes)},
                                   {1, offsetof(rt_tensor, sizes) + 2 * sizeof(int64_t)},
                                   {-1, sizeof(int64_t)}}};
    sym_env *env = sym_env_new(scratch());
    for (int i = 0; i < SYMBOL_COUNT; i++)
        call.symbols[i] = sym_new_backed(env, arena_format(scratch(), "%c", 'a' + i),
                                         (sym_range){least, INT64_MAX}, 0);
    return call;
}

static rt_guard_fn compile(const call_shape *call, const sym_vec *variants, int count)
{
    codegen_guards guards = {count, variants, .sources = call->sources};
    return rt_load_guards(scratch(), codegen_compile_guards(scratch(), &guards, RT_ARCHITECTURE));
}

static int choose(rt_guard_fn guard, const int64_t *values)
{
    rt_tensor first = {.sizes = {values[0]}};
    rt_tensor second = {.sizes[2] = values[1]};
    return guard((const rt_tensor *[]){&first, &second}, VALUES(0, values[2]));
}

static int choose_by_evaluating(const sym_vec *variants, int count, const int64_t *values)
{
    for (int v = 0; v < count; v++) {
        bool accepts = true;
        for (int i = 0; i < variants[v].count; i++) {
            int64_t holds = 0;
            accepts &= sym_evaluate(variants[v].items[i], values, &holds) && holds;
        }
        if (accepts)
            return v;
    }
    return -1;
}

static sym random_integer(rng *random, const call_shape *call, int depth)
{
    static sym (*const operations[])(sym, sym) = {sym_add, sym_sub, sym_mul, sym_div,
                                                  sym_mod, sym_min, sym_max};
    if (depth == 0 || rng_between(random, 0, 3) == 0)
        return rng_between(random, 0, 2) ? call->symbols[rng_between(random, 0, SYMBOL_COUNT - 1)]
                                         : sym_const(rng_between(random, -3, 4));
    sym a = random_integer(random, call, depth - 1);
    sym b = random_integer(random, call, depth - 1);
    return operations[rng_between(random, 0, COUNT_OF(operations) - 1)](a, b);
}

static sym random_condition(rng *random, const call_shape *call)
{
    static sym (*const comparisons[])(sym, sym) = {sym_eq, sym_ne, sym_le, sym_gt};
    sym a = random_integer(random, call, 2);
    sym b = random_integer(random, call, 1);
    sym condition = comparisons[rng_between(random, 0, COUNT_OF(comparisons) - 1)](a, b);
    int64_t joint = rng_between(random, 0, 5);
    if (joint < 2)
        return (joint ? sym_or : sym_and)(condition, random_condition(random, call));
    return condition;
}

TEST(compiled_and_evaluated_guards_agree)
{
    static const int64_t far[] = {INT64_MIN, INT64_MAX, INT64_C(1) << 32, -(INT64_C(1) << 62)};
    const call_shape call = new_call_shape(INT64_MIN);
    rng random = {3};
    int misses = 0;
    int later_hits = 0;
    for (int round = 0; round < 60; round++) {
        sym_vec variants[4] = {0};
        int count = (int)rng_between(&random, 1, COUNT_OF(variants));
        sym shared = random_condition(&random, &call);
        for (int v = 0; v < count; v++) {
            for (int64_t own = rng_between(&random, 0, 2); own > 0; own--)
                VEC_PUSH(scratch(), &variants[v], random_condition(&random, &call));
            if (rng_between(&random, 0, 3))
                VEC_PUSH(scratch(), &variants[v], shared);
        }
        rt_guard_fn guard = compile(&call, variants, count);
        for (int attempt = 0; attempt < 500; attempt++) {
            int64_t values[SYMBOL_COUNT];
            for (int i = 0; i < SYMBOL_COUNT; i++)
                values[i] = rng_between(&random, 0, 4) ? rng_between(&random, -3, 4)
                                                       : far[rng_between(&random, 0, 3)];
            int wanted = choose_by_evaluating(variants, count, values);
            assert_int_equal(choose(guard, values), wanted);
            misses += wanted < 0;
            later_hits += wanted > 0;
        }
    }
    assert_true(misses > 1000 && later_hits > 1000);
}

TEST(plain_comparisons_agree_at_the_ends_of_the_range)
{
    static const int64_t edges[] = {
        INT64_MIN, INT64_MIN + 1, INT64_MIN + 5, INT64_MIN + 6, -6, -5, 0, 5,
        6,         INT64_MAX - 5, INT64_MAX - 4, INT64_MAX};
    const call_shape call = new_call_shape(INT64_MIN);
    sym x = call.symbols[0];
    sym conditions[] = {sym_eq(x, call.symbols[1]), sym_eq(x, sym_const(-5)),
                        sym_ge(x, sym_const(5)),    sym_ge(x, sym_const(-5)),
                        sym_le(x, sym_const(5)),    sym_le(x, sym_const(0)),
                        sym_le(x, sym_const(-5))};
    for (int c = 0; c < COUNT_OF(conditions); c++) {
        const sym_vec variant = {&conditions[c], 1, 1};
        rt_guard_fn guard = compile(&call, &variant, 1);
        for (int i = 0; i < COUNT_OF(edges) * COUNT_OF(edges); i++) {
            const int64_t *values =
                VALUES(edges[i / COUNT_OF(edges)], edges[i % COUNT_OF(edges)], 0);
            assert_int_equal(choose(guard, values), choose_by_evaluating(&variant, 1, values));
        }
    }
}

TEST(sizes_are_equated_inside_other_conditions)
{
    static const int64_t sizes[] = {0, 1, 8, INT64_MAX};
    const call_shape call = new_call_shape(0);
    const sym *x = call.symbols;
    sym packed = sym_and(sym_eq(x[0], x[1]), sym_eq(sym_const(8), x[2]));
    sym condition = sym_or(sym_or(packed, sym_eq(x[1], sym_const(1))), sym_eq(x[2], sym_const(0)));
    const sym_vec variant = {&condition, 1, 1};
    rt_guard_fn guard = compile(&call, &variant, 1);
    for (int i = 0; i < 64; i++) {
        const int64_t *values = VALUES(sizes[i % 4], sizes[i / 4 % 4], sizes[i / 16]);
        assert_int_equal(choose(guard, values), choose_by_evaluating(&variant, 1, values));
    }
}

TEST(no_variant_accepts_nothing_and_no_condition_everything)
{
    const call_shape call = new_call_shape(INT64_MIN);
    assert_int_equal(choose(compile(&call, NULL, 0), VALUES(1, 2, 3)), -1);
    assert_int_equal(choose(compile(&call, &(sym_vec){0}, 1), VALUES(1, 2, 3)), 0);
}

static int count_matches(const char *whole, const char *part)
{
    int count = 0;
    for (const char *next = strstr(whole, part); next; next = strstr(next + 1, part))
        count++;
    return count;
}

TEST(a_shared_condition_is_evaluated_once)
{
    const call_shape call = new_call_shape(INT64_MIN);
    sym_vec variants[6] = {0};
    for (int v = 0; v < COUNT_OF(variants); v++) {
        VEC_PUSH(scratch(), &variants[v], sym_eq(call.symbols[0], sym_const(v)));
        if (v > 0)
            VEC_PUSH(scratch(), &variants[v],
                     sym_le(sym_mul(call.symbols[1], call.symbols[2]), sym_const(9)));
    }
    codegen_guards guards = {COUNT_OF(variants), variants, .sources = call.sources};
    const char *listing = codegen_list_guards(scratch(), &guards, false);
    assert_in_range(count_matches(listing, " = mul "), 1, 2);
    assert_contains(codegen_list_guards(scratch(), &guards, true), "guards:");
}

/* All share a bound on a and sizes that b is not. Each has more of those, and a bound on c. */
static const sym_vec *many_conditions(const call_shape *call, int variant_count, int each)
{
    const sym *x = call->symbols;
    sym_vec *variants = ARENA_ARRAY(scratch(), sym_vec, variant_count);
    for (int v = 0; v < variant_count; v++) {
        VEC_PUSH(scratch(), &variants[v], sym_le(x[0], sym_const(5)));
        for (int i = 0; i < each; i++) {
            VEC_PUSH(scratch(), &variants[v], sym_ne(x[1], sym_const(4 * i)));
            VEC_PUSH(scratch(), &variants[v],
                     sym_ne(sym_max(x[1], x[2]), sym_const(4 * i + v + 1)));
        }
        VEC_PUSH(scratch(), &variants[v], sym_le(x[2], sym_const(v)));
    }
    return variants;
}

TEST(many_conditions_are_checked_in_batches)
{
    const call_shape call = new_call_shape(INT64_MIN);
    const sym_vec *variants = many_conditions(&call, 3, 100);
    rt_guard_fn guard = compile(&call, variants, 3);
    int chosen[4] = {0};
    for (int i = 0; i < 2 * 4 * 410; i++) {
        const int64_t *values = VALUES(5 + i % 2, i / 8, i / 2 % 4);
        assert_int_equal(choose(guard, values), choose_by_evaluating(variants, 3, values));
        chosen[choose(guard, values) + 1]++;
    }
    assert_true(chosen[0] && chosen[1] && chosen[2] && chosen[3]);
    const char *listing = codegen_list_guards(
        scratch(), &(codegen_guards){3, variants, .sources = call.sources}, false);
    assert_in_range(count_matches(listing, "br i1"), 4, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiled_and_evaluated_guards_agree),
        cmocka_unit_test(plain_comparisons_agree_at_the_ends_of_the_range),
        cmocka_unit_test(sizes_are_equated_inside_other_conditions),
        cmocka_unit_test(no_variant_accepts_nothing_and_no_condition_everything),
        cmocka_unit_test(a_shared_condition_is_evaluated_once),
        cmocka_unit_test(many_conditions_are_checked_in_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
