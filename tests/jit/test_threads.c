/* Many threads on one function. `./dev test threads` runs this under ThreadSanitizer. */
#include <pthread.h>
#include <unistd.h>

#include "jit/compile/hot_sizes.h"
#include "tests/jit/serving.h"
#include "tests/support/files.h"

#define THREADS 8
#define CALLS 60

typedef struct caller {
    pthread_t thread;
    service *served;
    dg_artifact *artifact; /* Called in place of the function, if it is set. */
    int first_size;
    int step;
    int calls;
    int wrong;
} caller;

static bool artifact_answers(const caller *self, int size, dg_buffer *output)
{
    dg_tensor *x = self->served->inputs[size];
    dg_buffer input = {
        DG_FLOAT32, 2, {dg_size(x, 0).value, dg_size(x, 1).value}, .data = dg_data(x)};
    return dg_artifact_call(self->artifact, &input, output) == DG_OK &&
           service_is_right(self->served, size, output->data);
}

static void *make_calls(void *context)
{
    caller *self = context;
    dg_buffer output = {0};
    for (int i = 0; i < self->calls; i++) {
        int size = (self->first_size + i * self->step) % SERVED_SIZES;
        self->wrong += !(self->artifact ? artifact_answers(self, size, &output)
                                        : service_answers(self->served, size));
    }
    dg_buffer_release(&output);
    return NULL;
}

/* If they step through the sizes, each starts at another. */
static caller *start(caller pattern, int count)
{
    caller *callers = ARENA_ARRAY(scratch(), caller, count);
    for (int i = 0; i < count; i++) {
        callers[i] = pattern;
        callers[i].first_size += i * pattern.step;
        assert_int_equal(pthread_create(&callers[i].thread, NULL, make_calls, &callers[i]), 0);
    }
    return callers;
}

static void finish(caller *callers, int count)
{
    int wrong = 0;
    for (int i = 0; i < count; i++) {
        pthread_join(callers[i].thread, NULL);
        wrong += callers[i].wrong;
    }
    assert_int_equal(wrong, 0);
}

static dg_stats stats_of(const service *served)
{
    dg_stats stats = {.size = sizeof stats};
    assert_ok(dg_function_stats(served->function, &stats));
    return stats;
}

TEST(mixed_sizes_with_recompiles_under_way_give_right_answers)
{
    service *served = service_new(OPTIONS(.policy = DG_POLICY_STATIC, .threads = 2));
    finish(start((caller){.served = served, .step = 1, .calls = CALLS}, THREADS), THREADS);
    assert_int_equal(stats_of(served).compiles, SERVED_SIZES);
    assert_int_equal(stats_of(served).calls, THREADS * CALLS);
}

TEST(simultaneous_misses_compile_once)
{
    service *served = service_new(NULL);
    served->holds_traces = true;
    caller *callers = start((caller){.served = served, .calls = 1}, THREADS);
    service_await_traces(served, 1);
    usleep(20000); /* The others miss meanwhile. */
    served->holds_traces = false;
    finish(callers, THREADS);
    assert_int_equal(served->traces, 1);
}

/* If the hits waited for the compile, this would never end. */
TEST(a_compile_stalls_no_call_that_a_variant_serves)
{
    service *served = service_new(OPTIONS(.policy = DG_POLICY_STATIC));
    assert_true(service_answers(served, 0));
    served->holds_traces = true;
    caller *missing = start((caller){.served = served, .first_size = 1, .calls = 1}, 1);
    service_await_traces(served, 2);
    finish(start((caller){.served = served, .calls = CALLS}, THREADS), THREADS);
    served->holds_traces = false;
    finish(missing, 1);
}

TEST(hot_sizes_are_specialised_while_the_general_variant_serves)
{
    service *served = service_new(OPTIONS(.policy = DG_POLICY_DYNAMIC, .specialize_after = 5));
    assert_true(service_answers(served, 1));
    served->holds_traces = true;
    for (int i = 0; i < 20; i++)
        assert_true(service_answers(served, 1) && dg_last_call()->variant == 0);
    service_await_traces(served, 2);
    served->holds_traces = false;
    assert_int_equal(stats_of(served).variants, 2);
    assert_string_equal(expressions(&dg_function_variant(served->function, 1)->guards),
                        "rows == 41");
    for (int i = 0; i < 20; i++)
        assert_true(service_answers(served, 1) && dg_last_call()->variant == 1);
    assert_true(service_answers(served, 4) && dg_last_call()->variant == 0);
    hot_sizes_join(served->function->hot);
    assert_int_equal(served->traces, 2);

    const dg_explanation *found = NULL;
    dg_dim_sizes sizes = {1, WORDS("rows"), (const int64_t[]){41}};
    assert_ok(dg_function_explain(served->function, &sizes, &found));
    assert_int_equal(found->variant, 1);
}

TEST(hot_sizes_leave_room_for_the_variants_that_calls_need)
{
    service *served = service_new(
        OPTIONS(DIMS("rows=dynamic"), .specialize_after = 1, .max_variants = 6, .threads = 2));
    for (int size = 0; size < SERVED_SIZES; size += 3) {
        finish(start((caller){.served = served, .first_size = size, .calls = CALLS}, 2), 2);
        assert_in_range(stats_of(served).variants, 1, 3);
    }
    finish(start((caller){.served = served, .step = 1, .calls = CALLS}, THREADS), THREADS);
    assert_in_range(stats_of(served).variants, 4, 5);
}

TEST(a_refresh_comes_safely_between_calls)
{
    service *served = service_new(OPTIONS(DIMS("rows=1:400"), .cover = true, .specialize_after = 9,
                                          .cache_dir = temporary_folder()));
    caller *callers = start((caller){.served = served, .step = 1, .calls = CALLS}, THREADS);
    for (int i = 0; i < 4; i++) {
        assert_true(service_answers(served, i));
        assert_ok(dg_refresh(served->function));
    }
    finish(callers, THREADS);
}

TEST(threads_share_an_artifact)
{
    service *served = service_new(OPTIONS(DIMS("rows=1:400"), .cover = true));
    assert_ok(dg_prepare(served->function, NULL));
    const char *file = temporary_file("model.dimguard", "", 0);
    assert_ok(dg_function_save(served->function, file));
    caller pattern = {.served = served, .step = 1, .calls = CALLS};
    assert_ok(dg_artifact_load(file, NULL, &pattern.artifact));
    finish(start(pattern, THREADS), THREADS);
    dg_artifact_free(pattern.artifact);
}

static bool is_set(void *flag)
{
    return *(atomic_bool *)flag;
}

typedef struct cancelled_caller {
    service *served;
    atomic_bool is_to_stop;
    dg_status status;
} cancelled_caller;

static void *call_until_cancelled(void *context)
{
    cancelled_caller *self = context;
    dg_cancellation how = {sizeof how, .is_requested = is_set, .user = &self->is_to_stop};
    (void)dg_set_cancellation(&how);
    dg_buffer output = {0};
    while (self->status == DG_OK)
        self->status =
            dg_call_into(self->served->function, &self->served->inputs[SERVED_SIZES - 1], &output);
    dg_buffer_release(&output);
    return NULL;
}

TEST(cancelling_one_thread_leaves_the_others_their_answers)
{
    service *served = service_new(OPTIONS(.threads = 2));
    for (int round = 0; round < 10; round++) {
        cancelled_caller one = {.served = served};
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, call_until_cancelled, &one), 0);
        caller *others = start((caller){.served = served, .step = 1, .calls = CALLS}, 2);
        usleep(2000 * round);
        one.is_to_stop = true;
        finish(others, 2);
        pthread_join(thread, NULL);
        assert_status(one.status, DG_ERROR_CANCELLED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixed_sizes_with_recompiles_under_way_give_right_answers),
        cmocka_unit_test(simultaneous_misses_compile_once),
        cmocka_unit_test(a_compile_stalls_no_call_that_a_variant_serves),
        cmocka_unit_test(hot_sizes_are_specialised_while_the_general_variant_serves),
        cmocka_unit_test(hot_sizes_leave_room_for_the_variants_that_calls_need),
        cmocka_unit_test(a_refresh_comes_safely_between_calls),
        cmocka_unit_test(threads_share_an_artifact),
        cmocka_unit_test(cancelling_one_thread_leaves_the_others_their_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
