/* Random programs over small ranges, against running them eagerly at every size. */
#include "jit/call/call.h"
#include "jit/function/function.h"
#include "jit/function/selector.h"
#include "symbolic/parse.h"
#include "tests/jit/harness.h"
#include "tests/symbolic/formula.h"

#define SIDE 7 /* Each of the two dims takes the sizes below this, or some of them. */
#define STEPS 3
#define STEP_KINDS 11

typedef struct step {
    int kind;
    formula *size;
    formula *condition;
    int64_t small;
} step;

typedef struct program {
    step steps[STEPS];
    int path; /* The branches that its latest run took. */
    dg_model *model;
} program;

static dg_tensor *apply(program *p, const step *s, dg_tensor *x, dg_tensor *y, const sym *dims)
{
    dg_int size = formula_build(s->size, dims);
    dg_cond condition = {formula_build(s->condition, dims)};
    switch (s->kind) {
    case 0:
        return dg_add(x, y);
    case 1:
        return dg_cat(DG_TENSORS(y, x), 0);
    case 2:
        return dg_slice(x, 0, size, DG_END, s->small);
    case 3:
        return dg_sum(dg_reshape(x, DG_SHAPE(-1, s->small)), DG_AXES(1), false);
    case 4:
        return dg_topk(x, s->small, 0, true).values;
    case 5:
        return dg_pad(x, DG_SHAPE(s->small, dg_int_min(dg_int_max(size, 0), 9)), 0.5);
    case 6:
        return dg_index_select(x, 0, dg_arange(0, dims[1], s->small));
    case 7:
        return dg_check(condition, "a random claim") == DG_OK ? dg_tanh(x) : NULL;
    default:
        p->path = 2 * p->path + dg_branch(condition);
        return p->path % 2 ? dg_add(x, dg_integer(size)) : dg_flip(dg_cos(x), DG_AXES(0));
    }
}

static void run_program(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    program *p = user;
    sym dims[] = {dg_size(inputs[0], 0), dg_size(inputs[1], 0)};
    p->path = 1;
    outputs[0] = inputs[0];
    for (int i = 0; i < STEPS && outputs[0] && !dg_tensor_status(outputs[0]); i++)
        outputs[0] = apply(p, &p->steps[i], outputs[0], inputs[1], dims);
}

static program *random_program(rng *random)
{
    program *p = ARENA_NEW(scratch(), program);
    for (int i = 0; i < STEPS; i++) {
        step *s = &p->steps[i];
        s->kind = (int)rng_between(random, 0, STEP_KINDS - 1);
        s->size = formula_random_integer(random, 2, 2);
        s->condition = formula_random_condition(random, 2, 1);
        s->small = rng_between(random, 1, 3);
    }
    p->model = model_of(run_program, 2, p);
    assert_ok(dg_model_describe_input(p->model, 0, NULL, DG_FLOAT32, "a"));
    assert_ok(dg_model_describe_input(p->model, 1, NULL, DG_FLOAT32, "b"));
    return p;
}

#define INPUTS_AT(point) INPUTS(sample((point) / SIDE), sample((point) % SIDE))

/* The path that eager takes at the point, or 0 if the program refuses it. */
static int path_at(program *p, int point)
{
    dg_tensor *output = NULL;
    return dg_model_run_eager(p->model, INPUTS_AT(point), &output) == DG_OK ? p->path : 0;
}

static dg_dim_sizes sizes_at(int point)
{
    static const char *const names[] = {"a", "b"};
    return (dg_dim_sizes){
        2, names, ARENA_COPY(scratch(), int64_t, ((int64_t[]){point / SIDE, point % SIDE}), 2)};
}

static bool admits(subject f, int point)
{
    dg_dim_sizes sizes = sizes_at(point);
    return dg_function_admits(f.function, &sizes) == DG_OK;
}

static subject compile_with_fix(const program *p)
{
    string_vec lists[2] = {0};
    const dg_error *error = dg_last_error();
    for (int i = 0; i + 1 < error->fix_count; i += 2) {
        string_vec *list = &lists[strcmp(error->fix[i], "--assume") == 0];
        VEC_PUSH(scratch(), list, arena_strdup(scratch(), error->fix[i + 1]));
    }
    return compile_model(p->model,
                         OPTIONS(.dims = lists[0].items, .dim_count = lists[0].count,
                                 .assumptions = lists[1].items, .assumption_count = lists[1].count,
                                 .cover = error->fix_count % 2));
}

static dg_status count_variants(subject f, dg_tensor *const *inputs, int *count)
{
    const dg_proof *proof = NULL;
    dg_status status = dg_prove(f.function, inputs, &proof);
    *count = proof ? proof->variant_count : 0;
    return status;
}

static int verdicts_seen[3]; /* passes, branches, failures */

static void check_verdict(rng *random)
{
    program *p = random_program(random);
    const char *dims[2];
    for (int i = 0; i < 2; i++)
        dims[i] = arena_format(scratch(), "%c=%d:%d:%d", 'a' + i, (int)rng_between(random, 0, 2),
                               (int)rng_between(random, 2, SIDE - 1),
                               1 + (rng_between(random, 0, 4) == 0));
    subject f = compile_model(p->model, OPTIONS(.dims = dims, .dim_count = 2));
    int paths[SIDE * SIDE] = {0};
    int_vec declared = {0};
    int first_invalid = -1;
    unsigned taken = 0;
    for (int point = SIDE * SIDE - 1; point >= 0; point--) {
        if (!admits(f, point))
            continue;
        VEC_PUSH(scratch(), &declared, point);
        paths[point] = path_at(p, point);
        first_invalid = paths[point] ? first_invalid : point;
        taken |= paths[point] ? 1U << paths[point] : 0;
    }
    int path_count = __builtin_popcount(taken);
    int example = declared.items[rng_between(random, 0, declared.count - 1)];
    int variants = 0;
    dg_status status =
        count_variants(f, rng_between(random, 0, 1) ? INPUTS_AT(example) : NULL, &variants);
    verdicts_seen[first_invalid >= 0 ? 2 : path_count > 1]++;
    if (first_invalid < 0 && path_count == 1) {
        assert_ok(status);
        return;
    }
    if (path_count == 0 && status == DG_ERROR_SHAPE)
        return; /* It fails whatever the sizes are. */
    assert_status(status, DG_ERROR_CONSTRAINT_VIOLATION);
    const int64_t *at = dg_last_error()->counterexample_sizes;
    if (first_invalid >= 0)
        assert_int_equal(at[0] * SIDE + at[1], first_invalid);
    assert_int_equal(dg_last_error()->fix_count > 0, path_count > 0);
    if (path_count == 0)
        return;
    assert_false(dg_last_error()->fix_leaves_out);
    subject fixed = compile_with_fix(p);
    assert_ok(count_variants(fixed, NULL, &variants));
    assert_int_equal(variants, path_count);
    for (int point = 0; point < SIDE * SIDE; point++)
        assert_int_equal(admits(fixed, point), paths[point] != 0);
}

static void for_seeds(int count, void (*check)(rng *))
{
    for (int seed = 1; seed <= count; seed++) {
        CATCH(frame)
            raise_again();
        assert_ok(dg_scope_begin());
        check(&(rng){(uint64_t)seed});
        (void)dg_scope_end();
    }
}

TEST(verdicts_and_fixes_agree_with_trying_every_size)
{
    for_seeds(800, check_verdict);
    for (int i = 0; i < COUNT_OF(verdicts_seen); i++)
        assert_true(verdicts_seen[i] > 60);
}

static sym dim_named(const char *name, void *env)
{
    return sym_find_symbol(env, name)->self;
}

/* The first variant whose printed guards hold, read by the parser alone. */
static int interpreted_choice(subject f, int point)
{
    sym_env *env = sym_env_new(scratch());
    sym_new_backed(env, "a", SIZE_RANGE, 0);
    sym_new_backed(env, "b", SIZE_RANGE, 0);
    for (int id = 0; id < compiles(f); id++) {
        const dg_guard_list *guards = &dg_function_variant(f.function, id)->guards;
        bool holds = true;
        for (int i = 0; i < guards->count; i++)
            holds = holds && condition_holds(sym_parse(guards->items[i]->expr, dim_named, env),
                                             sizes_at(point).sizes);
        if (holds)
            return id;
    }
    return -1;
}

typedef struct faults {
    int wrong_choices;
    int wrong_results;
} faults;

static faults call_at_every_size(program *p, subject f)
{
    faults found = {0};
    for (int i = 0; i < SIDE * SIDE; i++) {
        int point = (i * 17 + 30) % (SIDE * SIDE);
        int chosen = 0;
        assert_ok(function_select(f.function, INPUTS_AT(point), 1, &chosen));
        found.wrong_choices += chosen != interpreted_choice(f, point);
        dg_tensor *got = NULL;
        dg_tensor *wanted = NULL;
        dg_status status = dg_call(f.function, INPUTS_AT(point), &got);
        if (dg_model_run_eager(p->model, INPUTS_AT(point), &wanted) == DG_OK)
            found.wrong_results += status != DG_OK || !tensors_agree(got, wanted);
        else
            found.wrong_results += status != DG_ERROR_SHAPE;
    }
    return found;
}

static void check_variants(rng *random)
{
    program *p = random_program(random);
    faults found =
        call_at_every_size(p, compile_model(p->model, OPTIONS(.policy = DG_POLICY_DYNAMIC)));
    assert_int_equal(found.wrong_choices, 0);
    assert_int_equal(found.wrong_results, 0);
}

TEST(a_variant_whose_guards_pass_gives_what_eager_does)
{
    for_seeds(60, check_variants);
}

static int dropped_count;
static int caught_by_results;

/* Drops a guard that the oldest variant needs, and compiles the guard function again without it. */
static void check_dropped_guard(rng *random)
{
    program *p = random_program(random);
    subject f = compile_model(p->model, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    call_at_every_size(p, f);
    dg_function *function = f.function;
    if (function->variants.count != 2 || function->variants.items[0]->proven.guards.kept.count != 1)
        return;
    variant *oldest = function->variants.items[0];
    oldest->proven.guards.kept.count = 0;
    function->selector = selector_new(&function->compiled, &function->variants);
    faults found = call_at_every_size(p, f);
    assert_true(found.wrong_choices > 0);
    assert_raises(DG_ERROR_INTERNAL,
                  guards_validate(oldest->proven.signature->space, &oldest->proven.guards));
    dropped_count++;
    caught_by_results += found.wrong_results > 0;
}

TEST(the_properties_catch_a_dropped_guard)
{
    for_seeds(25, check_dropped_guard);
    assert_true(dropped_count >= 3);
    assert_true(caught_by_results >=
                3); /* Two sides of a branch can give the same, such as nothing. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verdicts_and_fixes_agree_with_trying_every_size),
        cmocka_unit_test(a_variant_whose_guards_pass_gives_what_eager_does),
        cmocka_unit_test(the_properties_catch_a_dropped_guard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
