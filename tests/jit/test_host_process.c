/* The library in someone else's process: forks, exits, signals and the floating-point mode. */
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jit/compile/hot_sizes.h"
#include "tests/jit/serving.h"

static void expect_success(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Hits, misses and a refresh. */
static bool works(service *served)
{
    return service_answers(served, 6) && service_answers(served, 7) &&
           dg_refresh(served->function) == DG_OK && service_answers(served, 6);
}

static void expect_a_child_to_work(service *served)
{
    pid_t child = fork();
    if (child == 0) {
        bool has_worked = works(served);
        dg_function_free(served->function);
        _exit(!has_worked);
    }
    expect_success(child);
    assert_true(works(served));
}

TEST(a_forked_child_calls_and_compiles)
{
    service *served = service_new(OPTIONS(.policy = DG_POLICY_STATIC, .threads = 2));
    assert_true(service_answers(served, 6));
    expect_a_child_to_work(served);
}

static void *let_traces_end_soon(void *served)
{
    usleep(50000);
    ((service *)served)->holds_traces = false;
    return NULL;
}

/* Leaves a compile stuck on the background thread for a while. */
static pthread_t start_slow_compile(service *served)
{
    (void)service_answers(served, 6);
    served->holds_traces = true;
    (void)service_answers(served, 6);
    service_await_traces(served, 2);
    pthread_t thread;
    pthread_create(&thread, NULL, let_traces_end_soon, served);
    return thread;
}

static dg_function *compiling_function;

/* ASan's allocator has no fork handler, so a thread that is just ending would leave the child one
 * of its locks. Handlers run newest first: this one, after the library's has waited. */
static void let_the_compiling_thread_end(void)
{
#ifdef __SANITIZE_ADDRESS__
    if (compiling_function)
        hot_sizes_join(compiling_function->hot);
#endif
    compiling_function = NULL;
}

TEST(a_fork_waits_for_a_compile_on_another_thread)
{
    service *served = service_new(OPTIONS(.policy = DG_POLICY_DYNAMIC, .specialize_after = 2));
    pthread_t thread = start_slow_compile(served);
    compiling_function = served->function;
    expect_a_child_to_work(served);
    pthread_join(thread, NULL);
}

static void fork_here(const dg_variant_info *info, void *child)
{
    if (info->id == 0 && *(pid_t *)child < 0)
        *(pid_t *)child = fork();
}

TEST(the_compiling_thread_itself_may_fork)
{
    pid_t child = -1;
    service *served = service_new(OPTIONS(.on_compile = fork_here, .user = &child));
    bool has_worked = works(served);
    if (child == 0)
        _exit(!has_worked);
    expect_success(child);
}

static atomic_int compiled;

static void count_compile(const dg_variant_info *info, void *user)
{
    (void)info;
    (void)user;
    compiled++;
}

static void exit_with_verdict(void)
{
    _exit(compiled != 2);
}

/* It runs first: exit handlers run newest first, and the library's must be the newer. */
TEST(an_exit_waits_for_a_compile_in_the_background)
{
    service *served = service_new(
        OPTIONS(.policy = DG_POLICY_DYNAMIC, .specialize_after = 2, .on_compile = count_compile));
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0 && atexit(exit_with_verdict) == 0) {
        start_slow_compile(served);
        exit(1);
    }
    expect_success(child);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    (void)context;
}

/* Questions for Z3, then a compile and a call on two threads. */
static void prove_compile_and_call(void)
{
    service *served = service_new(
        OPTIONS(ASSUME("rows * rows * rows % 7 != 2"), .threads = 2, .policy = DG_POLICY_DYNAMIC));
    assert_true(service_answers(served, 7));
}

TEST(signal_handlers_and_the_signal_mask_are_left_alone)
{
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    struct sigaction old;
    sigaction(SIGINT, &ours, &old);
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    prove_compile_and_call();
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction after = {0};
        sigaction(number, NULL, &after);
        assert_true(after.sa_sigaction == before[number].sa_sigaction);
        assert_int_equal(after.sa_flags, before[number].sa_flags);
        assert_int_not_equal(sigismember(&blocked, number), 1);
    }
    sigaction(SIGINT, &old, NULL);
}

TEST(the_floating_point_mode_is_left_alone)
{
    fesetround(FE_UPWARD);
    femode_t before = {0};
    femode_t after = {0};
    feclearexcept(FE_ALL_EXCEPT);
    fegetmode(&before);
    prove_compile_and_call();
    feclearexcept(FE_ALL_EXCEPT);
    fegetmode(&after);
    fesetround(FE_TONEAREST);
    assert_memory_equal(&after, &before, sizeof before);
}

int main(void)
{
    pthread_atfork(let_the_compiling_thread_end, NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exit_waits_for_a_compile_in_the_background),
        cmocka_unit_test(a_forked_child_calls_and_compiles),
        cmocka_unit_test(a_fork_waits_for_a_compile_on_another_thread),
        cmocka_unit_test(the_compiling_thread_itself_may_fork),
        cmocka_unit_test(signal_handlers_and_the_signal_mask_are_left_alone),
        cmocka_unit_test(the_floating_point_mode_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
