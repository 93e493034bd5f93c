#include "runtime/recorded_loop.h"

#include <string.h>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/integer.h"
#include "runtime/pool.h"
#include "runtime/program_parts.h"
#include "runtime/tasks.h"

/* The first iteration reads the initial state. The next four give two even iterations and two odd
 * ones. */
#define RECORDED_ITERATIONS 5

/* Sharing a launch among threads, and moving its results between their caches, takes about as long
 * as this many of the smallest tasks. */
#define PARALLEL_LAUNCH_COST 3

typedef struct recorded_launch {
    int first_word; /* Where its operands start in one iteration's words. */
    int number;     /* Its index in the body's launches. */
} recorded_launch;

struct rt_recorded_loop {
    const rt_control *control;
    rt_program *body;
    const rt_tensor *operands;
    int64_t iterations;
    rt_results *results;
    rt_tensor *spare_state; /* By result, the second buffer. The last iteration writes `results`. */
    arena *owner;
    rt_workspace *workspace;
    int64_t iteration; /* The one being recorded. */

    VEC(recorded_launch) launches; /* Those of one iteration that have tasks. */
    VEC(int64_t) words;            /* Their operands, for each recorded iteration. */
    int iteration_words;
    int64_t *current; /* The words of the iteration being run. */
    char *scratch;
};

/* How a step's value depends on the iteration. */
typedef enum dependence {
    INVARIANT,
    AFFINE,
    IRREGULAR
} dependence;

static dependence max_dependence(const dependence *steps, const int *operands, int count)
{
    dependence max = INVARIANT;
    for (int i = 0; i < count; i++)
        max = steps[operands[i]] > max ? steps[operands[i]] : max;
    return max;
}

static dependence dependence_of(const rt_host_program *body, const rt_step *step,
                                const dependence *steps, int iteration_symbol)
{
    const int *operands = body->operands + step->first_operand;
    dependence max = max_dependence(steps, operands, step->operand_count);
    switch (step->opcode) {
    case RT_PARAMETER:
        return step->immediate == iteration_symbol ? AFFINE : INVARIANT;
    case RT_ADD:
        return max;
    case RT_MUL:
        return steps[operands[0]] && steps[operands[1]] ? IRREGULAR : max;
    case RT_LAUNCH:
        return max_dependence(steps, operands, RT_LAUNCH_ARGUMENTS) ? IRREGULAR : INVARIANT;
    case RT_SEGMENT:
    case RT_SUBALLOCATE:
    case RT_OUTPUT:
        return max ? IRREGULAR : INVARIANT;
    default: /* The opcodes after RT_CHECK read memory, or make results of their own. */
        return max || step->opcode > RT_CHECK ? IRREGULAR : INVARIANT;
    }
}

bool rt_loop_is_recordable(const rt_control *control, const rt_host_program *body,
                           const rt_control_call *call)
{
    if (!control->is_loop || control->may_stop || control->varying_count > 0 ||
        body->gpu_architecture || call->integers[0] <= RECORDED_ITERATIONS)
        return false;
    dependence *steps = ARENA_ARRAY(scratch(), dependence, body->step_count);
    for (int i = 0; i < body->step_count; i++) {
        steps[i] = dependence_of(body, &body->steps[i], steps, call->integer_count - 1);
        if (steps[i] == IRREGULAR)
            return false;
    }
    return true;
}

static void allocate(const rt_recorded_loop *loop, rt_tensor *tensor)
{
    tensor->buffer = rt_buffer_pool_acquire(loop->body->buffer_pool, rt_tensor_bytes(tensor));
    tensor->data = tensor->buffer->data;
}

static void allocate_result(rt_recorded_loop *loop, int number, const rt_tensor *body_output)
{
    rt_tensor *result = &loop->results->tensors.items[number];
    if (number < loop->control->collected_count) {
        int64_t sizes[1 + DG_MAX_RANK] = {loop->iterations};
        memcpy(sizes + 1, body_output->sizes, (size_t)body_output->rank * sizeof *sizes);
        *result =
            rt_tensor_describe((dg_dtype)body_output->dtype, (int)body_output->rank + 1, sizes);
    } else {
        *result = loop->spare_state[number] = *body_output;
        allocate(loop, &loop->spare_state[number]);
        (void)rt_buffer_defer(loop->owner, loop->spare_state[number].buffer);
    }
    allocate(loop, result);
}

/* The buffer that holds a state tensor after that iteration. */
static void *state_after(const rt_recorded_loop *loop, int number, int64_t iteration)
{
    return ((loop->iterations - iteration) % 2 ? loop->results->tensors.items
                                               : loop->spare_state)[number]
        .data;
}

void *rt_recorded_loop_output(rt_recorded_loop *loop, int number, const rt_tensor *described)
{
    if (loop->iteration == 0)
        allocate_result(loop, number, described);
    if (number >= loop->control->collected_count)
        return state_after(loop, number, loop->iteration);
    return (char *)loop->results->tensors.items[number].data +
           (size_t)loop->iteration * rt_tensor_bytes(described);
}

void rt_recorded_loop_launch(rt_recorded_loop *loop, const int64_t *operands, int count, int number)
{
    if (operands[RT_LAUNCH_TASKS] == 0 || loop->iteration >= RECORDED_ITERATIONS)
        return;
    if (loop->iteration == 0) {
        VEC_PUSH(loop->owner, &loop->launches, (recorded_launch){loop->iteration_words, number});
        loop->iteration_words += count;
    }
    for (int i = 0; i < count; i++)
        VEC_PUSH(loop->owner, &loop->words, operands[i]);
}

/* The last iteration is executed too: if its sizes do not overflow, no earlier iteration's do. */
static void record_iterations(const rt_deferred_loops *deferred, rt_recorded_loop *loop,
                              const rt_control_call *call)
{
    const rt_control *control = loop->control;
    int64_t *symbols = ARENA_ARRAY(loop->owner, int64_t, call->integer_count);
    memcpy(symbols, call->integers + 1, (size_t)(call->integer_count - 1) * sizeof *symbols);
    const void **inputs = ARENA_ARRAY(loop->owner, const void *, control->operand_count);
    for (int i = 0; i < control->operand_count; i++)
        inputs[i] = call->operands[i].data;
    rt_call recording = {symbols, inputs + control->collected_count,
                         ARENA_ARRAY(loop->owner, rt_tensor, control->result_count),
                         .threads = deferred->threads, .recording = loop};
    for (int iteration = 0; iteration <= RECORDED_ITERATIONS; iteration++) {
        loop->iteration = iteration < RECORDED_ITERATIONS ? iteration : loop->iterations - 1;
        symbols[call->integer_count - 1] = loop->iteration;
        for (int i = control->collected_count; iteration > 0 && i < control->result_count; i++)
            inputs[i] = state_after(loop, i, loop->iteration - 1);
        deferred->record(loop->body, &recording, loop->workspace);
    }
}

static bool overlaps_any(const rt_tensor *tensors, int count, const rt_results *results)
{
    for (int i = 0; i < count; i++)
        for (int r = 0; r < results->tensors.count; r++)
            if (rt_tensors_overlap(&tensors[i], &results->tensors.items[r]))
                return true;
    return false;
}

bool rt_deferred_loops_access(const rt_deferred_loops *deferred, const rt_results *results)
{
    for (int i = 0; i < deferred->loops.count; i++) {
        const rt_recorded_loop *loop = deferred->loops.items[i];
        if (loop->results == results ||
            overlaps_any(loop->operands, loop->control->operand_count, results))
            return true;
    }
    return false;
}

rt_results *rt_deferred_loops_add(rt_deferred_loops *deferred, const rt_control *control,
                                  rt_program *body, const rt_control_call *call)
{
    for (int i = 0; i < deferred->loops.count; i++)
        if (overlaps_any(call->operands, control->operand_count, deferred->loops.items[i]->results))
            rt_deferred_loops_finish(deferred);
    rt_results *results = rt_results_new(scratch(), "a region", control->where);
    for (int i = 0; i < control->result_count; i++)
        rt_results_add(results, &(rt_tensor){0});
    if (!deferred->owner)
        deferred->owner = arena_new_child(scratch());
    arena *owner = deferred->owner;
    rt_recorded_loop *loop = ARENA_NEW(owner, rt_recorded_loop);
    *loop = (rt_recorded_loop){control,        body,
                               call->operands, call->integers[0],
                               results,        ARENA_ARRAY(owner, rt_tensor, control->result_count),
                               .owner = owner};
    int scratch_block = deferred->workspace_blocks + body->host->segment_count;
    int count = deferred->loops.count;
    loop->workspace = rt_workspace_nested(count ? deferred->loops.items[count - 1]->workspace
                                                : deferred->workspace,
                                          scratch_block + 1);
    record_iterations(deferred, loop, call);

    int64_t scratch_bytes = 0;
    for (int i = 0; i < loop->launches.count; i++) {
        const int64_t *launch = loop->words.items + loop->launches.items[i].first_word;
        scratch_bytes = int_max(
            scratch_bytes, int_checked_mul(launch[RT_LAUNCH_SCRATCH_BYTES],
                                           int_min(launch[RT_LAUNCH_TASKS], deferred->threads)));
    }
    loop->scratch = rt_workspace_block(loop->workspace, scratch_block, scratch_bytes);
    /* Padded, so that two loops' threads write no cache line in common. */
    loop->current = ARENA_ARRAY(owner, int64_t, loop->iteration_words + 16) + 8;
    VEC_PUSH(owner, &deferred->loops, loop);
    return results;
}

/* The iteration's launch operands, extrapolated from two recorded iterations of equal parity. */
static const int64_t *words_of_iteration(const rt_recorded_loop *loop, int64_t iteration)
{
    int count = loop->iteration_words;
    if (iteration == 0)
        return loop->words.items;
    const int64_t *first = loop->words.items + (1 + (iteration - 1) % 2) * count;
    uint64_t stride_count = (uint64_t)(iteration - 1) / 2;
    for (int i = 0; i < count; i++) {
        uint64_t stride = (uint64_t)first[2 * count + i] - (uint64_t)first[i];
        loop->current[i] = (int64_t)((uint64_t)first[i] + stride_count * stride);
    }
    return loop->current;
}

typedef struct deferred_job {
    const rt_deferred_loops *deferred;
    bool may_be_cancelled;
    bool runs_concurrently; /* Each loop is a pool task. Otherwise each launch uses the pool. */
} deferred_job;

/* Returns false if the call is cancelled. */
static bool run_launch(const deferred_job *job, const rt_recorded_loop *loop, const int64_t *launch,
                       int thread)
{
    if (job->runs_concurrently)
        return rt_tasks_run_inline(launch, thread, loop->scratch, job->may_be_cancelled);
    int threads = (int)int_min(job->deferred->threads, launch[RT_LAUNCH_TASKS]);
    char *scratches[RT_MAX_THREADS];
    for (int i = 0; i < threads; i++)
        scratches[i] = loop->scratch + i * launch[RT_LAUNCH_SCRATCH_BYTES];
    rt_tasks_run_on_pool(launch, threads, scratches, job->may_be_cancelled);
    return true;
}

static void run_iterations(void *context, int64_t task, int thread)
{
    const deferred_job *job = context;
    /* In reverse order, so that an undetected dependence gives wrong results on one thread too. */
    const rt_recorded_loop *loop =
        job->deferred->loops.items[job->deferred->loops.count - 1 - task];
    bool profile = job->deferred->profile;
    for (int64_t iteration = 0; loop->launches.count > 0 && iteration < loop->iterations;
         iteration++) {
        const int64_t *words = words_of_iteration(loop, iteration);
        for (int i = 0; i < loop->launches.count; i++) {
            recorded_launch launch = loop->launches.items[i];
            double start = profile ? clock_seconds() : 0;
            if (!run_launch(job, loop, words + launch.first_word, thread))
                return;
            if (profile)
                launch_timer_add(&loop->body->timers[launch.number], clock_seconds() - start);
        }
    }
}

/* An estimate of the loop's time on that many threads, in tasks. */
static double cost_on(const rt_recorded_loop *loop, int threads)
{
    double cost = 0;
    for (int i = 0; i < loop->launches.count; i++) {
        int64_t tasks = loop->words.items[loop->launches.items[i].first_word + RT_LAUNCH_TASKS];
        int64_t rounds = 1 + (tasks - 1) / threads;
        cost += (double)rounds + (rounds < tasks ? PARALLEL_LAUNCH_COST : 0);
    }
    return cost * (double)loop->iterations;
}

static bool is_faster_concurrently(const rt_deferred_loops *deferred)
{
    double sequential = 0;
    double longest = 0;
    for (int i = 0; i < deferred->loops.count; i++) {
        double alone = cost_on(deferred->loops.items[i], 1);
        longest = alone > longest ? alone : longest;
        sequential += cost_on(deferred->loops.items[i], deferred->threads);
    }
    int rounds = 1 + (deferred->loops.count - 1) / deferred->threads;
    return deferred->loops.count > 1 && longest * rounds < sequential;
}

void rt_deferred_loops_finish(rt_deferred_loops *deferred)
{
    if (!deferred->owner)
        return;
    deferred_job job = {deferred, cancel_is_possible(), is_faster_concurrently(deferred)};
    if (job.runs_concurrently)
        rt_parallel_for(deferred->threads, deferred->loops.count, run_iterations, &job);
    for (int i = 0; !job.runs_concurrently && i < deferred->loops.count; i++)
        run_iterations(&job, i, 0);
    cancel_point(); /* A cancelled loop has returned early. */
    arena_undefer(scratch(), deferred->owner);
    arena_free(deferred->owner);
    deferred->owner = NULL;
    memset(&deferred->loops, 0, sizeof deferred->loops);
}
