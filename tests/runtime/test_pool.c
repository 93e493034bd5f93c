#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "runtime/pool.h"
#include "runtime/quota.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

#define MAX_TASKS 5000

typedef struct tally {
    int threads;
    atomic_int runs[MAX_TASKS];
    atomic_bool strayed;
} tally;

static void count_run(void *context, int64_t task, int thread)
{
    tally *counts = context;
    counts->runs[task]++;
    if (thread < 0 || thread >= counts->threads)
        counts->strayed = true;
}

TEST(each_task_runs_once)
{
    rng random = {1};
    tally *counts = ARENA_NEW(scratch(), tally);
    for (int round = 0; round < 500; round++) {
        int64_t tasks = rng_between(&random, 0, round % 10 ? 9 : MAX_TASKS);
        counts->threads = (int)rng_between(&random, 1, 5);
        rt_parallel_for(counts->threads, tasks, count_run, counts);
        for (int task = 0; task < MAX_TASKS; task++)
            assert_int_equal(atomic_exchange(&counts->runs[task], 0), task < tasks);
    }
    assert_false(counts->strayed);
}

typedef struct meeting {
    atomic_int arrived;
    int rounding[2]; /* By thread. */
} meeting;

/* Ends only if two threads run it at once. */
static void meet(void *context, int64_t task, int thread)
{
    (void)task;
    meeting *place = context;
    volatile float tiny = 1e-10F;
    place->rounding[thread] = 1 + tiny > 1 ? FE_UPWARD : FE_TONEAREST;
    place->arrived++;
    while (place->arrived < 2)
        sched_yield();
}

TEST(a_sleeping_worker_wakes_and_rounds_as_the_caller_does)
{
    rt_parallel_for(2, 2, meet, &(meeting){0});
    usleep(20000);
    meeting place = {0};
    assert_int_equal(fesetround(FE_UPWARD), 0);
    rt_parallel_for(2, 2, meet, &place);
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    assert_int_equal(place.rounding[1], FE_UPWARD);
}

static void run_nested(void *context, int64_t task, int thread)
{
    (void)task, (void)thread;
    rt_parallel_for(2, 3, count_run, context);
}

TEST(a_caller_that_finds_the_workers_taken_works_alone)
{
    tally *counts = ARENA_NEW(scratch(), tally);
    counts->threads = 1;
    rt_parallel_for(2, 4, run_nested, counts);
    assert_int_equal(counts->runs[2], 4);
    assert_false(counts->strayed);
}

static void *stay_in_call(void *barrier)
{
    rt_pool_enter_call();
    (void)pthread_barrier_wait(barrier);
    (void)pthread_barrier_wait(barrier);
    rt_pool_leave_call();
    return NULL;
}

static void count_slow_run(void *context, int64_t task, int thread)
{
    (void)usleep(500);
    count_run(context, task, thread);
}

TEST(workers_leave_the_cores_to_other_callers)
{
    int others = rt_thread_count(0);
    pthread_t threads[RT_MAX_THREADS];
    pthread_barrier_t barrier;
    assert_int_equal(pthread_barrier_init(&barrier, NULL, (unsigned)others + 1), 0);
    for (int i = 0; i < others; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, stay_in_call, &barrier), 0);
    (void)pthread_barrier_wait(&barrier);
    tally *counts = ARENA_NEW(scratch(), tally);
    counts->threads = 1;
    rt_parallel_for(2, 40, count_slow_run, counts);
    (void)pthread_barrier_wait(&barrier);
    for (int i = 0; i < others; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    (void)pthread_barrier_destroy(&barrier);
    assert_int_equal(counts->runs[39], 1);
    assert_false(counts->strayed);
}

TEST(workers_start_again_after_a_fork)
{
    rt_parallel_for(2, 2, meet, &(meeting){0});
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        rt_parallel_for(2, 2, meet, &(meeting){0});
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(the_thread_count_stays_in_range)
{
    assert_in_range(rt_thread_count(0), 1, sysconf(_SC_NPROCESSORS_CONF));
    assert_int_equal(rt_thread_count(3), 3);
    assert_int_equal(rt_thread_count(1 << 20), RT_MAX_THREADS);
}

/* The files of a process that is in these groups, with one hierarchy mounted in "the groups". */
static const char *process_in(const char *groups, const char *root, const char *type)
{
    const char *process = temporary_folder();
    file_write_text(process, "cgroup", groups);
    file_write_text(process, "mountinfo",
                    arena_format(scratch(),
                                 "20 1 8:1 / / rw - ext4 /dev/sda rw\n"
                                 "30 20 0:30 / %s/other rw - cgroup cgroup rw,cpuset\n"
                                 "31 20 0:31 %s %s/the\\040groups rw shared:9 - %s\n",
                                 process, root, process, type));
    return process;
}

static void set_in_group(const char *process, const char *group, const char *name,
                         const char *contents)
{
    file_write_text(arena_format(scratch(), "%s/the groups%s", process, group), name, contents);
}

TEST(the_quota_is_the_least_of_the_own_group_and_those_above)
{
    const char *process = process_in("0::/slice/service\n", "/", "cgroup2 cgroup2 rw");
    set_in_group(process, "/slice/sibling", "cpu.max", "100000 100000\n");
    set_in_group(process, "/slice/service", "cpu.max", "max 100000\n");
    assert_int_equal(rt_cpu_quota(process), INT_MAX);
    set_in_group(process, "/slice/service", "cpu.max", "450000 100000\n");
    assert_int_equal(rt_cpu_quota(process), 5);
    set_in_group(process, "/slice", "cpu.max", "300000 100000\n");
    assert_int_equal(rt_cpu_quota(process), 3);
    set_in_group(process, "", "cpu.max", "100000 50000\n");
    assert_int_equal(rt_cpu_quota(process), 2);
}

TEST(a_container_of_the_first_version_sees_only_its_own_groups)
{
    const char *process = process_in("3:cpuset:/a\n2:cpu,cpuacct:/docker/1/job\n0::/\n",
                                     "/docker/1", "cgroup cgroup rw,cpu,cpuacct");
    set_in_group(process, "/job", "cpu.cfs_period_us", "100000\n");
    set_in_group(process, "/job", "cpu.cfs_quota_us", "-1\n");
    assert_int_equal(rt_cpu_quota(process), INT_MAX);
    set_in_group(process, "/job", "cpu.cfs_quota_us", "200000\n");
    assert_int_equal(rt_cpu_quota(process), 2);
    assert_int_equal(rt_cpu_quota(temporary_folder()), INT_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once),
        cmocka_unit_test(a_sleeping_worker_wakes_and_rounds_as_the_caller_does),
        cmocka_unit_test(a_caller_that_finds_the_workers_taken_works_alone),
        cmocka_unit_test(workers_leave_the_cores_to_other_callers),
        cmocka_unit_test(workers_start_again_after_a_fork),
        cmocka_unit_test(the_quota_is_the_least_of_the_own_group_and_those_above),
        cmocka_unit_test(a_container_of_the_first_version_sees_only_its_own_groups),
        cmocka_unit_test(the_thread_count_stays_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
