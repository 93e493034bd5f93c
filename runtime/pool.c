#include "runtime/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/thread.h"
#include "runtime/cores.h"

/* Long enough to span the serial parts of a call, and the gap between back-to-back calls. */
#define SPIN_SECONDS 300e-6
#define SPINS_BETWEEN_YIELDS 256
/* A worker migrates off the caller's core at most this often. */
#define SECONDS_BETWEEN_MIGRATIONS 2e-3
/* Threads claim tasks in chunks, sized so that a share needs at most this many atomic adds. */
#define MAX_CLAIMS_PER_SHARE 256

/* The caller offers a job to each worker, and withdraws the offer if the worker has not accepted by
 * the end. So it never waits for a thread that is asleep or has no core. */
enum {
    WORKER_IDLE,
    WORKER_ASLEEP,
    WORKER_OFFERED,
    WORKER_RUNNING
};

/* One thread of the pool, and what is left of its share of tasks. Member 0 is the caller. */
typedef struct member {
    alignas(MEMORY_ALIGNMENT) atomic_int state;
    double next_migration_time;
    alignas(MEMORY_ALIGNMENT) _Atomic int64_t next_task;
    int64_t end_task;
} member;

static struct {
    atomic_bool is_busy;
    atomic_int callers_core;
    int started; /* Members 1 to `started` have a thread. */
    int threads;
    int64_t claim_size;
    rt_task_fn run;
    void *context;
    uint64_t float_mode;
    atomic_bool is_cancelled;
    member members[RT_MAX_THREADS];
} pool;

static alignas(MEMORY_ALIGNMENT) atomic_int callers; /* The threads that are in a call. */
static _Thread_local int call_depth;

static atomic_int counted_cores; /* 0 if they are to be counted. */

#if defined(__x86_64__)
static void cpu_relax(void)
{
    __builtin_ia32_pause();
}

static uint64_t get_float_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

static void set_float_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
static void cpu_relax(void)
{
    __asm__ volatile("yield");
}

static uint64_t get_float_mode(void)
{
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
#error "dimguard runs on x86-64 and AArch64"
#endif

static void futex(atomic_int *word, int operation, int value)
{
    (void)syscall(SYS_futex, word, operation, value, NULL, NULL, 0);
}

static bool change_state(member *worker, int from, int to)
{
    return atomic_compare_exchange_strong(&worker->state, &from, to);
}

/* Spins until the worker leaves `state`. If it has not after a while, yields and returns false. */
static bool spin_while(member *worker, int state)
{
    for (int spin = 0; spin < SPINS_BETWEEN_YIELDS; spin++) {
        if (atomic_load_explicit(&worker->state, memory_order_acquire) != state)
            return true;
        cpu_relax();
    }
    sched_yield();
    return false;
}

bool rt_pool_is_cancelled(void)
{
    return atomic_load_explicit(&pool.is_cancelled, memory_order_relaxed);
}

/* Only the calling thread can see a cancellation, so it forwards it to the workers. */
static void pass_on_cancellation(void)
{
    if (cancel_is_due())
        atomic_store_explicit(&pool.is_cancelled, true, memory_order_relaxed);
}

/* Runs the thread's own share of the tasks, and then steals from the others'. */
static void run_shares(int thread, bool may_be_cancelled)
{
    for (int i = 0; i < pool.threads; i++) {
        member *share = &pool.members[(thread + i) % pool.threads];
        while (atomic_load_explicit(&share->next_task, memory_order_relaxed) < share->end_task) {
            int64_t task =
                atomic_fetch_add_explicit(&share->next_task, pool.claim_size, memory_order_relaxed);
            for (int64_t end = int_min(task + pool.claim_size, share->end_task); task < end;
                 task++) {
                if (may_be_cancelled)
                    pass_on_cancellation();
                if (rt_pool_is_cancelled())
                    return;
                pool.run(pool.context, task, thread);
            }
        }
    }
}

/* Linux may start or wake a worker on the caller's core, and leave it there for a second while
 * another core idles. Narrowing its affinity for a moment moves it. */
static void leave_callers_core(member *self)
{
    int core = atomic_load_explicit(&pool.callers_core, memory_order_relaxed);
    if (core < 0 || core >= CPU_SETSIZE || sched_getcpu() != core ||
        clock_seconds() < self->next_migration_time)
        return;
    self->next_migration_time = clock_seconds() + SECONDS_BETWEEN_MIGRATIONS;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        CPU_COUNT(&allowed) <= self - pool.members)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        (void)sched_setaffinity(0, sizeof allowed, &allowed);
}

static void await_offer(member *self)
{
    leave_callers_core(self);
    double deadline = clock_seconds() + SPIN_SECONDS;
    while (!spin_while(self, WORKER_IDLE)) {
        if (clock_seconds() < deadline || !change_state(self, WORKER_IDLE, WORKER_ASLEEP))
            continue;
        while (atomic_load(&self->state) == WORKER_ASLEEP)
            futex(&self->state, FUTEX_WAIT_PRIVATE, WORKER_ASLEEP);
        return;
    }
}

static void *worker_main(void *argument)
{
    member *self = argument;
    for (;;) {
        await_offer(self);
        leave_callers_core(self);
        if (!change_state(self, WORKER_OFFERED, WORKER_RUNNING))
            continue;
        /* Use the caller's mode, so that flushing of denormals does not vary with the thread. */
        set_float_mode(pool.float_mode);
        run_shares((int)(self - pool.members), false);
        atomic_store_explicit(&self->state, WORKER_IDLE, memory_order_release);
    }
    return NULL;
}

static void reset_after_fork(void)
{
    rt_recount_cores();
    pool.started = 0;
    callers = call_depth > 0;
    atomic_store(&pool.is_busy, false);
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, reset_after_fork);
}

/* Starts workers up to `count`, or as many as the system allows. */
static void start_workers(int count)
{
    cpu_set_t cores;
    bool knows_cores = rt_process_cores(&cores);
    for (; pool.started < count; pool.started++) {
        member *worker = &pool.members[pool.started + 1];
        atomic_store(&worker->state, WORKER_IDLE);
        pthread_t thread;
        /* A worker must not inherit the affinity of a caller that is pinned to one core. */
        if (!thread_start_on(knows_cores ? &cores : NULL, &thread, worker_main, worker))
            break;
        pthread_detach(thread);
    }
}

static void partition_tasks(int threads, int64_t tasks)
{
    pool.threads = threads;
    pool.claim_size = 1 + tasks / threads / MAX_CLAIMS_PER_SHARE;
    int64_t begin = 0;
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&pool.members[i].next_task, begin, memory_order_relaxed);
        begin += tasks / threads + (i < tasks % threads);
        pool.members[i].end_task = begin;
    }
}

static bool try_acquire_pool(int threads)
{
    return threads > 1 && !atomic_exchange_explicit(&pool.is_busy, true, memory_order_acquire);
}

static void offer_job(int threads, int64_t tasks, rt_task_fn run, void *context)
{
    atomic_store_explicit(&pool.callers_core, sched_getcpu(), memory_order_relaxed);
    if (pool.started < threads - 1)
        start_workers(threads - 1);
    threads = (int)int_min(threads, pool.started + 1);
    pool.run = run;
    pool.context = context;
    pool.float_mode = get_float_mode();
    atomic_store_explicit(&pool.is_cancelled, false, memory_order_relaxed);
    partition_tasks(threads, tasks);
    for (int i = 1; i < threads; i++)
        if (atomic_exchange(&pool.members[i].state, WORKER_OFFERED) == WORKER_ASLEEP)
            futex(&pool.members[i].state, FUTEX_WAKE_PRIVATE, 1);
}

/* Returns whether the job was cancelled. */
static bool finish_job(bool may_be_cancelled)
{
    run_shares(0, may_be_cancelled);
    for (int i = 1; i < pool.threads; i++) {
        bool finished = change_state(&pool.members[i], WORKER_OFFERED, WORKER_IDLE);
        while (!finished && !spin_while(&pool.members[i], WORKER_RUNNING))
            pass_on_cancellation();
    }
    bool was_cancelled = rt_pool_is_cancelled();
    atomic_store_explicit(&pool.is_busy, false, memory_order_release);
    return was_cancelled;
}

void rt_pool_enter_call(void)
{
    if (call_depth++ == 0)
        atomic_fetch_add_explicit(&callers, 1, memory_order_relaxed);
}

void rt_pool_leave_call(void)
{
    if (--call_depth == 0)
        atomic_fetch_sub_explicit(&callers, 1, memory_order_relaxed);
}

/* Leaves a core for each other calling thread, which a worker would only compete with. */
static int threads_for_free_cores(int threads)
{
    int others = atomic_load_explicit(&callers, memory_order_relaxed) - (call_depth > 0);
    if (threads == 1 || others <= 0)
        return threads;
    return (int)int_max(int_min(threads, rt_thread_count(0) - others), 1);
}

void rt_parallel_for(int threads, int64_t tasks, rt_task_fn run, void *context)
{
    bool may_be_cancelled = cancel_is_possible();
    threads = threads_for_free_cores((int)int_min(int_min(threads, RT_MAX_THREADS), tasks));
    if (!try_acquire_pool(threads)) {
        for (int64_t task = 0; task < tasks; task++) {
            if (may_be_cancelled)
                cancel_point();
            run(context, task, 0);
        }
        return;
    }
    offer_job(threads, tasks, run, context);
    if (finish_job(may_be_cancelled))
        cancel_point();
}

bool rt_pool_start(int threads, rt_task_fn run, void *context)
{
    threads = (int)int_min(threads, RT_MAX_THREADS);
    if (!try_acquire_pool(threads))
        return false;
    offer_job(threads, threads, run, context);
    return true;
}

void rt_pool_join(void)
{
    (void)finish_job(false);
}

void rt_recount_cores(void)
{
    counted_cores = 0;
}

int rt_thread_count(int requested)
{
    if (requested <= 0)
        requested = atomic_load_explicit(&counted_cores, memory_order_relaxed);
    if (requested <= 0)
        counted_cores = requested = rt_count_cores();
    return (int)int_min(int_max(requested, 1), RT_MAX_THREADS);
}
