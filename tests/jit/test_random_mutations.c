/* Random programs of views, in-place ops and modes. Compiled, they must do all that eager does: to
 * values, to their inputs, to versions, to aliases and to gradients. */
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "tests/jit/harness.h"

#define PROGRAMS 48
#define STEPS 9
#define OUTSIDE 3 /* Two inputs and a captured tensor. */
#define OUTPUTS 3
#define COLUMNS 4
#define MAX_ROWS 5
#define MEMORY (4 * MAX_ROWS * COLUMNS)

typedef enum action {
    TRANSPOSE,
    SLICE,
    SELECT,
    ALIAS,
    FLATTEN,
    CONTIGUOUS,
    SINE,
    SCALE_BY_SUM,
    ADD_TO,
    MULTIPLY_BY_SUM,
    SINE_IN_PLACE,
    COPY_FLIPPED,
    ZERO,
    DETACH, /* From here on, finite differences see more than autograd does. */
    HALVE_WITHOUT_GRAD,
    ACTION_COUNT,
} action;

typedef struct step {
    action does;
    int subject;
    int other;
} step;

typedef struct program {
    step steps[STEPS];
    int outputs[OUTPUTS];
    bool may_copy;
    bool hides_gradients;
    dg_tensor *captured;
} program;

static dg_tensor *halved_without_grad(dg_tensor *x)
{
    (void)dg_grad_mode_begin(false);
    x = dg_mul_(x, dg_float(0.5));
    (void)dg_mode_end();
    return x;
}

static dg_tensor *take_step(action does, dg_tensor *x, dg_tensor *other)
{
    switch (dg_rank(x) == 0 && does <= SELECT ? ALIAS : does) {
    case TRANSPOSE:
        return dg_transpose(x, 0, -1);
    case SLICE:
        return dg_slice(x, -1, 0, DG_END, 2);
    case SELECT:
        return dg_select(x, 0, -1);
    case ALIAS:
        return dg_squeeze(dg_unsqueeze(x, 0), 0);
    case FLATTEN:
        return dg_reshape(x, DG_SHAPE(-1));
    case CONTIGUOUS:
        return dg_contiguous(x);
    case SINE:
        return dg_sin(dg_clone(x));
    case SCALE_BY_SUM:
        return dg_mul(dg_clone(x), dg_mean(other, DG_ALL_AXES, false));
    case ADD_TO:
        return dg_add_(x, dg_mean(other, DG_ALL_AXES, false));
    case MULTIPLY_BY_SUM:
        return dg_mul_(x, dg_mean(other, DG_ALL_AXES, false));
    case SINE_IN_PLACE:
        return dg_sin_(x);
    case COPY_FLIPPED:
        return dg_rank(x) ? dg_copy_(x, dg_flip(x, DG_AXES(0))) : x;
    case ZERO:
        return dg_zero_(x);
    case DETACH:
        return dg_detach(x);
    default:
        return halved_without_grad(x);
    }
}

static void run_program(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    const program *code = user;
    dg_tensor *pool[OUTSIDE + STEPS] = {inputs[0], inputs[1], code->captured};
    for (int i = 0; i < STEPS; i++) {
        const step *each = &code->steps[i];
        pool[OUTSIDE + i] = take_step(each->does, pool[each->subject], pool[each->other]);
    }
    for (int i = 0; i < OUTPUTS; i++)
        outputs[i] = pool[code->outputs[i]];
}

static program random_program(rng *random)
{
    program code = {0};
    for (int i = 0; i < STEPS; i++) {
        step *each = &code.steps[i];
        each->does = (action)rng_between(random, 0, ACTION_COUNT - 1);
        each->does =
            rng_between(random, 0, 3) ? each->does : (action)rng_between(random, 0, FLATTEN);
        each->subject =
            (int)rng_between(random, rng_between(random, 0, 1) ? i : 0, OUTSIDE + i - 1);
        each->other = (int)rng_between(random, 0, OUTSIDE + i - 1);
        code.may_copy |= each->does == FLATTEN || each->does == CONTIGUOUS;
        code.hides_gradients |= each->does >= DETACH;
    }
    for (int i = 0; i < OUTPUTS; i++)
        code.outputs[i] = (int)rng_between(random, i, OUTSIDE + STEPS - 1);
    return code;
}

/* Where the outside tensors lie. */
typedef struct setting {
    int64_t rows;
    bool has_grad;
    bool is_shared[OUTSIDE]; /* It lies in the first one's memory. */
    int64_t offsets[OUTSIDE];
    int layouts[OUTSIDE];
} setting;

static setting random_setting(rng *random, bool has_grad)
{
    setting made = {rng_between(random, 1, MAX_ROWS), .has_grad = has_grad};
    for (int i = 0; i < OUTSIDE; i++) {
        made.is_shared[i] = i > 0 && !has_grad && rng_between(random, 0, 3) == 0;
        made.offsets[i] = rng_between(random, 0, 2) * 3;
        made.layouts[i] = (int)rng_between(random, -1, 2);
    }
    return made;
}

typedef struct world {
    dg_tensor *leaves[2];
    dg_tensor *memories[OUTSIDE];
    dg_tensor *outside[OUTSIDE];
    dg_tensor *outputs[OUTPUTS];
} world;

static dg_tensor *lay_out(dg_tensor *memory, int64_t rows, int layout, int64_t offset)
{
    dg_shape strides = layout == 1 ? DG_SHAPE(1, rows) : DG_SHAPE(COLUMNS, 1);
    strides = layout == 2 ? DG_SHAPE(3 * COLUMNS, 2) : strides;
    return dg_as_strided(memory, DG_SHAPE(rows, COLUMNS), strides, offset);
}

/* `nudge` moves the leaves along a fixed direction. */
static world make_world(const setting *given, double nudge)
{
    world made = {0};
    for (int i = 0; i < OUTSIDE; i++) {
        dg_tensor *values = dg_add(dg_to(sample(MEMORY), DG_FLOAT64), dg_integer(i));
        if (i < 2 && given->has_grad) {
            values = dg_add(values, dg_mul(dg_cos(values), dg_float(nudge)));
            made.leaves[i] = dg_set_requires_grad(values, true);
            values = dg_clone(values);
        }
        made.memories[i] = given->is_shared[i] ? made.memories[0] : values;
        made.outside[i] = lay_out(made.memories[i], i == 2 ? 3 : given->rows, given->layouts[i],
                                  given->offsets[i]);
    }
    return made;
}

/* Everything that the call could have reached goes into it. */
static dg_tensor *loss_of(const world *after)
{
    dg_tensor *total = dg_float(0);
    for (int i = 0; i < OUTPUTS + 2; i++) {
        dg_tensor *each = i < OUTPUTS ? after->outputs[i] : after->memories[i - OUTPUTS];
        dg_tensor *flat = dg_reshape(dg_clone(each), DG_SHAPE(-1));
        dg_tensor *weights =
            dg_sin(dg_to(dg_arange(i, dg_int_add(dg_numel(flat), i), 1), DG_FLOAT64));
        total = dg_add(total, dg_sum(dg_mul(flat, weights), DG_ALL_AXES, false));
    }
    return total;
}

static double number_in(dg_tensor *scalar)
{
    double value = 0;
    assert_ok(dg_read(scalar, &value, sizeof value));
    return value;
}

static dg_status run_eagerly(program *code, dg_model *model, world *place)
{
    code->captured = place->outside[2];
    return dg_model_run_eager(model, place->outside, place->outputs);
}

static void expect_finite_differences(program *code, dg_model *model, const setting *given,
                                      const world *at, dg_tensors gradients)
{
    const double nudge = 1e-6;
    double slope = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        world moved = make_world(given, sign * nudge);
        assert_ok(run_eagerly(code, model, &moved));
        slope += sign * number_in(loss_of(&moved)) / (2 * nudge);
    }
    double predicted = 0;
    for (int i = 0; i < 2; i++)
        predicted += number_in(
            dg_sum(dg_mul(gradients.items[i], dg_cos(at->leaves[i])), DG_ALL_AXES, false));
    assert_true(fabs(slope - predicted) <= 1e-5 * (1 + fabs(slope)));
}

static int64_t version_of(dg_tensor *tensor)
{
    int64_t version = 0;
    assert_ok(dg_version_counter(tensor, &version));
    return version;
}

static void expect_same_effects(const program *code, const world *got, const world *wanted)
{
    for (int i = 0; i < OUTSIDE; i++) {
        assert_true(tensors_agree(got->memories[i], wanted->memories[i]));
        assert_int_equal(version_of(got->memories[i]), version_of(wanted->memories[i]));
    }
    for (int i = 0; i < OUTPUTS; i++) {
        assert_true(tensors_agree(got->outputs[i], wanted->outputs[i]));
        assert_int_equal(dg_requires_grad(got->outputs[i]), dg_requires_grad(wanted->outputs[i]));
        for (int k = 0; k < OUTSIDE + i; k++) {
            dg_tensor *ours = k < OUTSIDE ? got->outside[k] : got->outputs[k - OUTSIDE];
            dg_tensor *theirs = k < OUTSIDE ? wanted->outside[k] : wanted->outputs[k - OUTSIDE];
            bool shares = dg_shares_storage(got->outputs[i], ours);
            if (shares || !code->may_copy)
                assert_int_equal(shares, dg_shares_storage(wanted->outputs[i], theirs));
        }
    }
}

static struct {
    int calls;
    int gradients;
    int differences;
} compared;

static void compare_gradients(program *code, dg_model *model, const setting *given,
                              const world *got, const world *wanted)
{
    dg_tensors eager =
        dg_gradients(loss_of(wanted), NULL, DG_TENSORS(wanted->leaves[0], wanted->leaves[1]));
    if (dg_tensor_status(eager.items[0]) != DG_OK)
        return;
    dg_tensors compiled =
        dg_gradients(loss_of(got), NULL, DG_TENSORS(got->leaves[0], got->leaves[1]));
    for (int i = 0; i < 2; i++) {
        assert_ok(dg_tensor_status(compiled.items[i]));
        assert_true(tensors_agree(compiled.items[i], eager.items[i]));
    }
    compared.gradients++;
    compared.differences += !code->hides_gradients;
    if (!code->hides_gradients)
        expect_finite_differences(code, model, given, wanted, eager);
}

static void compare_calls(program *code, subject f, const setting *given, world *kept)
{
    world wanted = make_world(given, 0);
    world got = make_world(given, 0);
    /* A compiled function holds on to the tensor that it captured, so that one is refilled. */
    if (kept->outside[2]) {
        dg_tensor *memory = kept->memories[2];
        wanted.outside[2] =
            lay_out(wanted.memories[2] = dg_clone(memory), 3, given->layouts[2], given->offsets[2]);
        while (version_of(wanted.memories[2]) < version_of(memory))
            dg_mul_(wanted.memories[2], dg_integer(1));
        got.memories[2] = memory;
        got.outside[2] = kept->outside[2];
    }
    *kept = got;
    dg_status status = run_eagerly(code, f.model, &wanted);
    bool is_followed = dg_requires_grad(wanted.outside[2]);
    code->captured = got.outside[2];
    dg_status compiled = dg_call(f.function, got.outside, got.outputs);
    assert_status(compiled, status == DG_OK && is_followed ? DG_ERROR_UNSUPPORTED : status);
    if (compiled != DG_OK)
        return;
    expect_same_effects(code, &got, &wanted);
    compared.calls++;
    if (given->has_grad)
        compare_gradients(code, f.model, given, &got, &wanted);
}

static void check_program(uint64_t seed)
{
    CATCH(frame)
        raise_again();
    rng random = {seed};
    program code = random_program(&random);
    dg_model *model = NULL;
    assert_ok(dg_model_new(run_program, 2, OUTPUTS, &code, &model));
    subject f = compile_model(
        model, seed % 2 ? OPTIONS(DIMS("x0[0]=1:5", "x1[0]=1:5"), .cover = true, .threads = 1)
                        : OPTIONS(.threads = 1));
    dg_model_free(model);
    assert_ok(dg_scope_begin());
    setting given = random_setting(&random, seed % 4 >= 2);
    world kept = {0};
    compare_calls(&code, f, &given, &kept);
    setting next = random_setting(&random, false);
    next.is_shared[2] = false;
    next.layouts[2] = given.layouts[2];
    next.offsets[2] = given.offsets[2];
    if (!given.has_grad)
        compare_calls(&code, f, &next, &kept);
    (void)dg_scope_end();
}

TEST(compiled_programs_have_the_effects_of_eager_ones)
{
    const char *wanted = getenv("DIMGUARD_PROGRAMS");
    long count = wanted ? strtol(wanted, NULL, 10) : PROGRAMS;
    for (long seed = 0; seed < count; seed++) {
        if (wanted)
            print_message("program %ld\n", seed);
        check_program((uint64_t)seed);
    }
    assert_true(compared.calls > count && compared.gradients > count / 8);
    assert_true(compared.differences > count / 30);
}

TEST(so_do_those_that_hinge_on_a_detach_or_on_strides)
{
    static const uint64_t seeds[] = {103, 194, 279};
    for (int i = 0; i < COUNT_OF(seeds); i++)
        check_program(seeds[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiled_programs_have_the_effects_of_eager_ones),
        cmocka_unit_test(so_do_those_that_hinge_on_a_detach_or_on_strides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
