/* A compile or a proof is cancelled at each point that asks, in turn. No CATCH on the way may take
 * that for an answer, such as a size that fails or a fix that does not hold. */
#include "tests/jit/harness.h"
#include "tests/jit/models.h"
#include "tests/support/allocations.h"

#define MAX_TRIALS 150

static bool counts_down(void *left)
{
    return --*(int64_t *)left < 0;
}

typedef struct trial {
    dg_model *model;
    const dg_options *options;
    dg_tensor *x; /* Without it, the model is only proven. */
} trial;

static dg_status use(const trial *self, dg_function *function)
{
    const dg_proof *proof = NULL;
    dg_tensor *y = NULL;
    return self->x ? dg_call(function, &self->x, &y) : dg_prove(function, NULL, &proof);
}

static const char *outcome(dg_status status, subject f)
{
    if (status != DG_OK)
        return arena_format(scratch(), "%s; %s", dg_last_error()->message, fix());
    dg_stats stats = {.size = sizeof stats};
    assert_ok(dg_function_stats(f.function, &stats));
    return arena_format(scratch(), "%d variants", stats.variants);
}

/* Gives the outcome of using the function again, in the caller's arena. */
static const char *attempt(const trial *self, int64_t *left, arena *callers)
{
    CATCH(frame)
        raise_again();
    assert_ok(dg_scope_begin());
    subject f = compile_model(self->model, self->options);
    assert_ok(dg_set_cancellation(
        &(dg_cancellation){sizeof(dg_cancellation), .is_requested = counts_down, .user = left}));
    dg_status status = use(self, f.function);
    assert_ok(dg_set_cancellation(NULL));
    if (*left < 0)
        assert_status(status, DG_ERROR_CANCELLED);
    const char *found = arena_strdup(callers, outcome(use(self, f.function), f));
    if (self->x)
        assert_ok(call(f, self->x));
    (void)dg_scope_end();
    return found;
}

static void cancel_at_each_point(trial self, const char *wanted)
{
    int64_t left = INT64_MAX;
    const char *uncancelled = attempt(&self, &left, scratch());
    assert_contains(uncancelled, wanted);
    int64_t points = INT64_MAX - left;
    assert_true(points > 10);
    for (int64_t point = 0; point < points; point += 1 + points / MAX_TRIALS) {
        arena own = {0};
        assert_status(dg_refresh(NULL), DG_ERROR_ARGUMENT); /* The latest error is an allocation. */
        int64_t live = allocations_live();
        left = point;
        assert_string_equal(attempt(&self, &left, &own), uncancelled);
        arena_clear(&own);
        assert_status(dg_refresh(NULL), DG_ERROR_ARGUMENT);
        assert_int_equal(allocations_live(), live);
    }
}

static void layer(dg_tensor *const *inputs, dg_tensor **outputs, void *weight)
{
    outputs[0] = dg_matmul(branch_on_three(inputs[0]), dg_neg(weight));
}

static dg_model *described_layer(void)
{
    dg_model *model = model_of(layer, 1, dg_freeze(sample(8, 2)));
    assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "n, 8"));
    return model;
}

TEST(a_compile)
{
    const dg_options *options = OPTIONS(DIMS("n=1:9"), .cover = true, .threads = 1);
    cancel_at_each_point((trial){described_layer(), options, sample(4, 8)}, "2 variants");
}

TEST(the_search_for_a_fix)
{
    cancel_at_each_point((trial){described_layer(), OPTIONS(DIMS("n=1:9")), NULL}, "--dim n=");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compile),
        cmocka_unit_test(the_search_for_a_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
