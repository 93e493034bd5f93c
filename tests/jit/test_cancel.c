/* Deadlines and cancellation. */
#include <math.h>
#include <pthread.h>

#include "runtime/pool.h"
#include "tests/jit/serving.h"
#include "tests/support/allocations.h"
#include "tests/support/files.h"

#define CANCELLATION(...) (&(dg_cancellation){.size = sizeof(dg_cancellation), __VA_ARGS__})

static bool counts_down(void *left)
{
    return --*(int *)left < 0;
}

static void count_task(void *done, int64_t task, int thread)
{
    (void)task, (void)thread;
    ++*(_Atomic int64_t *)done;
}

TEST(a_launch_that_would_never_end_stops_on_every_thread)
{
    for (int threads = 1; threads <= 3; threads++) {
        _Atomic int64_t done = 0;
        assert_ok(dg_set_cancellation(CANCELLATION(.timeout_seconds = 0.02)));
        assert_raises(DG_ERROR_CANCELLED, rt_parallel_for(threads, 1LL << 60, count_task, &done));
        assert_string_equal(dg_last_error()->message, "the deadline has passed");
        assert_ok(dg_set_cancellation(NULL));
        done = 0;
        rt_parallel_for(threads, 1000, count_task, &done);
        assert_int_equal(done, 1000);
    }
}

static dg_tensor *steps_in_place(dg_tensor *x)
{
    return dg_sum(dg_add_(x, dg_cumsum(dg_sin(x), 0)), DG_ALL_AXES, false);
}

static dg_status call_for(int questions, subject f, dg_tensor *x, const dg_tensor *wanted)
{
    CATCH(frame)
        raise_again();
    assert_ok(dg_scope_begin());
    dg_tensor *before = dg_clone(x);
    dg_tensor *answer = NULL;
    assert_ok(dg_set_cancellation(CANCELLATION(.is_requested = counts_down, .user = &questions)));
    dg_status status = dg_call(f.function, &x, &answer);
    assert_ok(dg_set_cancellation(NULL));
    assert_true(status == DG_OK ? tensors_agree(answer, wanted) : tensors_agree(x, before));
    (void)dg_scope_end();
    return status;
}

TEST(a_call_that_is_cancelled_anywhere_changes_nothing_and_leaks_nothing)
{
    subject f = compile_unary(steps_in_place, OPTIONS(.threads = 1));
    dg_tensor *x = sample(300, 300);
    dg_tensor *y = NULL;
    assert_ok(dg_call(f.function, INPUTS(dg_clone(x)), &y));
    assert_status(call_for(0, f, x, y), DG_ERROR_CANCELLED);
    int64_t live = allocations_live();
    int questions = 1;
    for (dg_status status = DG_OK; (status = call_for(questions, f, x, y)); questions++) {
        assert_status(status, DG_ERROR_CANCELLED);
        assert_int_equal(allocations_live(), live);
    }
    assert_true(questions > 3);
    assert_int_equal(compiles(f), 1);
}

TEST(an_artifact_is_cancelled_until_that_is_cleared)
{
    service *served = service_new(NULL);
    assert_true(service_answers(served, 0));
    const char *path = temporary_file("model.dimguard", "", 0);
    assert_ok(dg_function_save(served->function, path));
    dg_artifact *artifact = NULL;
    assert_ok(dg_artifact_load(path, NULL, &artifact));
    dg_buffer input = {DG_FLOAT32, 2, {1, 64}, .data = dg_data(served->inputs[0])};
    dg_buffer *output = new_buffers(1);

    int left = 0;
    assert_ok(dg_set_cancellation(CANCELLATION(.is_requested = counts_down, .user = &left)));
    assert_status(dg_artifact_call(artifact, &input, output), DG_ERROR_CANCELLED);
    left = 1000;
    assert_status(dg_artifact_call(artifact, &input, output), DG_ERROR_CANCELLED);
    assert_ok(dg_set_cancellation(CANCELLATION(.timeout_seconds = 3600)));
    assert_ok(dg_artifact_call(artifact, &input, output));
    assert_true(service_is_right(served, 0, output->data));
    assert_ok(dg_set_cancellation(NULL));
    dg_artifact_free(artifact);
    assert_status(dg_set_cancellation(CANCELLATION(.timeout_seconds = NAN)), DG_ERROR_ARGUMENT);
}

static void *answer_first(void *served)
{
    return service_answers(served, 0) ? served : NULL;
}

TEST(a_deadline_ends_the_wait_for_the_compile_of_another_thread_and_not_that_compile)
{
    service *served = service_new(NULL);
    served->holds_traces = true;
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, answer_first, served), 0);
    service_await_traces(served, 1);
    assert_ok(dg_set_cancellation(CANCELLATION(.timeout_seconds = 0.02)));
    assert_status(dg_prepare(served->function, &served->inputs[1]), DG_ERROR_CANCELLED);
    served->holds_traces = false;
    void *result = NULL;
    pthread_join(other, &result);
    assert_ok(dg_set_cancellation(NULL));
    assert_ptr_equal(result, served);
    assert_true(service_answers(served, 1));
}

typedef struct intruder {
    service *served;
    dg_status status;
} intruder;

static bool intrudes_on_a_trace(void *context)
{
    intruder *self = context;
    if (self->served->traces > 0 && self->status == DG_OK)
        self->status =
            dg_function_stats(self->served->function, &(dg_stats){.size = sizeof(dg_stats)});
    return false;
}

TEST(the_callback_cannot_disturb_the_compile_that_asks_it)
{
    intruder self = {.served = service_new(NULL)};
    assert_ok(
        dg_set_cancellation(CANCELLATION(.is_requested = intrudes_on_a_trace, .user = &self)));
    bool is_right = service_answers(self.served, 0);
    assert_ok(dg_set_cancellation(NULL));
    assert_true(is_right);
    assert_status(self.status, DG_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_launch_that_would_never_end_stops_on_every_thread),
        cmocka_unit_test(a_call_that_is_cancelled_anywhere_changes_nothing_and_leaks_nothing),
        cmocka_unit_test(an_artifact_is_cancelled_until_that_is_cleared),
        cmocka_unit_test(
            a_deadline_ends_the_wait_for_the_compile_of_another_thread_and_not_that_compile),
        cmocka_unit_test(the_callback_cannot_disturb_the_compile_that_asks_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
