/* Sessions from C: state stays where it is, and whatever fails leaves it as it was. */
#include <pthread.h>
#include <string.h>

#include "runtime/session/session.h"
#include "tests/jit/harness.h"
#include "tests/support/allocations.h"

#define HEADS 3
#define WIDTH 8
#define THREADS 4

/* x0 is appended to x1, written into x2 at the places x3, and x4 counts the steps. */
static void body(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    dg_tensor *x = inputs[0];
    outputs[1] = dg_cat(DG_TENSORS(inputs[1], x), 1);
    dg_tensor *places =
        dg_expand(dg_unsqueeze(inputs[3], 1), DG_SHAPE(HEADS, dg_size(x, 1), WIDTH));
    outputs[2] = dg_scatter(inputs[2], 1, places, x);
    outputs[3] = dg_add(inputs[4], dg_float(1));
    outputs[0] =
        dg_add(dg_add(dg_sum(outputs[1], DG_AXES(1), true), dg_sum(outputs[2], DG_AXES(1), true)),
               outputs[3]);
}

static dg_function *compiled(const dg_options *options)
{
    dg_model *model = NULL;
    assert_ok(dg_model_new(body, 5, 4, NULL, &model));
    assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "3, s, 8"));
    assert_ok(dg_model_describe_input(model, 1, "grown", DG_FLOAT32, "3, past, 8"));
    assert_ok(dg_model_describe_input(model, 2, "slots", DG_FLOAT32, "3, 4, 8"));
    assert_ok(dg_model_describe_input(model, 3, "places", DG_INT64, "s"));
    assert_ok(dg_model_describe_input(model, 4, "count", DG_FLOAT32, "1"));
    dg_function *function = compile_model(model, options).function;
    dg_model_free(model);
    return function;
}

static const dg_session_options *pairs(void)
{
    static const char *const inputs[] = {"grown", "slots", "count"};
    static const char *const outputs[] = {"y1", "y2", "y3"};
    static const dg_session_options options = {sizeof options, inputs, outputs, .state_count = 3};
    return &options;
}

/* Appends one place of that value, and writes it to a slot. Gives the first output element. */
static dg_status step(dg_session *session, float value, int64_t slot, float *result)
{
    float x[HEADS * WIDTH];
    float y[HEADS * WIDTH] = {0};
    for (int i = 0; i < HEADS * WIDTH; i++)
        x[i] = value;
    dg_buffer inputs[] = {{DG_FLOAT32, 3, {HEADS, 1, WIDTH}, .data = x},
                          {DG_INT64, 1, {1}, .data = &slot}};
    dg_buffer output = {.data = y, .capacity = sizeof y};
    dg_status status = dg_session_run(session, inputs, &output);
    *result = y[HEADS * WIDTH - 1];
    return status;
}

static float stepped(dg_session *session, float value, int64_t slot)
{
    float result = 0;
    assert_ok(step(session, value, slot, &result));
    return result;
}

static void free_session(void *session)
{
    dg_session_free(session);
}

static dg_session *started(dg_function *function)
{
    dg_session *session = NULL;
    assert_ok(dg_function_session(function, pairs(), &session));
    arena_defer(scratch(), free_session, session);
    return session;
}

static const void *address_of(const dg_session *session, int state)
{
    return session->states[state].now.tensor.data;
}

TEST(state_stays_in_memory_that_the_bound_reserves)
{
    dg_session *session =
        started(compiled(OPTIONS(DIMS("s=1:4", "past=0:9996"), .policy = DG_POLICY_DYNAMIC)));
    assert_true(stepped(session, 1, 0) == 1 + 1 + 1);
    const void *grown = address_of(session, 0);
    const void *slots = address_of(session, 1);
    assert_int_equal(session->states[0].now.capacity, 10000);
    for (int count = 2; count <= 5000; count++) {
        assert_true(stepped(session, 1, 0) == (float)(2 * count + 1));
        assert_true(address_of(session, 0) == grown && address_of(session, 1) == slots);
    }
    assert_ok(dg_session_reset(session));
    assert_true(stepped(session, 2, 1) == 2 + 2 + 1);
    assert_ptr_equal(address_of(session, 0), grown);
}

TEST(state_without_a_bound_moves_a_few_times)
{
    dg_session *session = started(compiled(OPTIONS(.policy = DG_POLICY_DYNAMIC)));
    int moves = 0;
    for (int count = 1; count <= 5000; count++) {
        const void *before = address_of(session, 0);
        assert_true(stepped(session, 1, 0) == (float)(2 * count + 1));
        moves += address_of(session, 0) != before;
    }
    assert_int_equal(moves, 2);
}

TEST(a_variant_for_each_size_gives_the_same)
{
    /* With no size to compile for, nothing is proven yet about which axis grows. */
    dg_function *function = compiled(OPTIONS(.policy = DG_POLICY_STATIC));
    float result = 0;
    assert_int_equal(step(started(function), 1, 0, &result), DG_ERROR_ARGUMENT);
    assert_non_null(strstr(dg_last_error()->message, "'grown' starts with"));

    dg_session_options options = *pairs();
    options.initial_names = options.state_inputs;
    options.initial_values = &(dg_buffer){DG_FLOAT32, 3, {HEADS, 0, WIDTH}, .data = &result};
    options.initial_count = 1;
    dg_session *session = NULL;
    assert_ok(dg_function_session(function, &options, &session));
    arena_defer(scratch(), free_session, session);
    for (int count = 1; count <= 3; count++)
        assert_true(stepped(session, 1, count) == (float)(3 * count));
}

static bool counts_down(void *left)
{
    return --*(int *)left < 0;
}

TEST(a_step_that_is_refused_or_cancelled_anywhere_changes_nothing)
{
    dg_session *session = started(compiled(OPTIONS(.policy = DG_POLICY_DYNAMIC, .threads = 1)));
    float result = 0;
    assert_true(stepped(session, 1, 0) == 3);
    assert_int_equal(step(session, 100, 4, &result), DG_ERROR_INDEX);
    int failures = 0;
    for (dg_status status = DG_ERROR_CANCELLED; status != DG_OK; failures++) {
        int left = failures;
        dg_set_cancellation(&(dg_cancellation){sizeof(dg_cancellation), .is_requested = counts_down,
                                               .user = &left});
        status = step(session, 100, 0, &result);
        dg_set_cancellation(NULL);
        dg_session *fork = NULL;
        assert_ok(dg_session_fork(session, &fork));
        assert_true(status == DG_OK || stepped(fork, 2, 1) == 3 + 3 + 2);
        dg_session_free(fork);
    }
    assert_true(failures > 6 && result == 101 + 100 + 2);
}

static dg_status use_a_session(dg_function *function, float *result)
{
    dg_session *session = NULL;
    dg_session *fork = NULL;
    dg_status status = dg_function_session(function, pairs(), &session);
    status = status ? status : step(session, 1, 0, result);
    status = status ? status : dg_session_fork(session, &fork);
    dg_status tried = status ? status : step(fork, 50, 0, result);
    allocations_fail(0, 0);
    if (!status && tried)
        assert_true(stepped(fork, 2, 1) == 3 + 3 + 2);
    dg_session_free(fork);
    dg_session_free(session);
    return tried;
}

TEST(any_allocation_may_fail)
{
    dg_function *function = compiled(OPTIONS(.policy = DG_POLICY_DYNAMIC, .threads = 1));
    float result = 0;
    assert_ok(use_a_session(function, &result));
    int64_t before = allocations_made();
    assert_ok(use_a_session(function, &result));
    for (int64_t i = allocations_made() - before; i-- > 0;) {
        allocations_fail(i, 1);
        dg_status status = use_a_session(function, &result);
        assert_true(status == DG_ERROR_MEMORY || (status == DG_OK && result == 51 + 50 + 2));
    }
}

static void *talk(void *session)
{
    float result = 0;
    for (int count = 2; count <= 200; count++)
        if (step(session, 1, 0, &result) != DG_OK || result != (float)(2 * count + 1))
            return session;
    return NULL;
}

TEST(forks_run_on_many_threads)
{
    dg_session *first = started(compiled(OPTIONS(.policy = DG_POLICY_DYNAMIC)));
    (void)stepped(first, 1, 0);
    dg_session *sessions[THREADS] = {first};
    for (int i = 1; i < THREADS; i++) {
        assert_ok(dg_session_fork(first, &sessions[i]));
        arena_defer(scratch(), free_session, sessions[i]);
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, talk, sessions[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        void *wrong = NULL;
        pthread_join(threads[i], &wrong);
        assert_null(wrong);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(state_stays_in_memory_that_the_bound_reserves),
        cmocka_unit_test(state_without_a_bound_moves_a_few_times),
        cmocka_unit_test(a_variant_for_each_size_gives_the_same),
        cmocka_unit_test(a_step_that_is_refused_or_cancelled_anywhere_changes_nothing),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(forks_run_on_many_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
