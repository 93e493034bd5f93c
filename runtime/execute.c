/* Runs a host program's steps. */
#include <inttypes.h>
#include <string.h>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/integer.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/arithmetic.h"
#include "runtime/control.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/row_recorder.h"
#include "runtime/custom/invoke.h"
#include "runtime/destination.h"
#include "runtime/device.h"
#include "runtime/pool.h"
#include "runtime/program_parts.h"
#include "runtime/recorded_loop.h"
#include "runtime/row_groups.h"
#include "runtime/tasks.h"
#include "runtime/workspace.h"

/* The blocks of a call's workspace. */
enum {
    BLOCK_VALUES,
    BLOCK_THREAD_SCRATCH,
    BLOCK_FIRST_SEGMENT
};

/* The interpreter's state during one run of a host program. */
typedef struct host_interpreter {
    rt_program *program;
    const rt_call *call;
    rt_workspace *workspace;
    int threads;
    bool may_be_cancelled;
    int step;
    int64_t *values;   /* By step. */
    int64_t *operands; /* The values of the current step's operands. */
    int64_t *capacity; /* The capacity that the latest RT_APPEND gave. */
    cuda_run *gpu;
    rt_deferred_loops *deferred; /* Loops that are recorded and have not run yet. */
} host_interpreter;

static int64_t from_address(const void *address)
{
    return (int64_t)(intptr_t)address;
}

static char *to_address(int64_t value)
{
    char *address = NULL;
    memcpy((void *)&address, &value, sizeof value);
    return address;
}

static void check_indices(const host_interpreter *run, const rt_check *check);

/* Waits for the GPU. If an index check failed there, the host repeats it to name the bad index. */
static void await_gpu(const host_interpreter *run)
{
    const cuda_check *failed = run->gpu ? cuda_run_finish(run->gpu) : NULL;
    if (!failed)
        return;
    const rt_host_program *host = run->program->host;
    host_interpreter at_failure = *run;
    at_failure.step = failed->step;
    at_failure.operands =
        ARENA_COPY(scratch(), int64_t, failed->operands, COUNT_OF(failed->operands));
    check_indices(&at_failure, &host->checks[host->steps[at_failure.step].immediate]);
    raise_error(DG_ERROR_INDEX, "an index was out of range, and has since been changed");
}

/* A host address for `count` int64s at `address`, after the launches so far have written them. */
static int64_t host_readable(const host_interpreter *run, int64_t address, int64_t count)
{
    if (!run->gpu)
        return address;
    await_gpu(run);
    int64_t *copy = ARENA_ARRAY(scratch(), int64_t, count);
    cuda_download(run->call->device, copy, to_address(address), sizeof *copy * (size_t)count);
    return from_address(copy);
}

static int64_t read_int64(int64_t address, int64_t index)
{
    int64_t value = 0;
    memcpy(&value, to_address(address) + index * (int64_t)sizeof value, sizeof value);
    return value;
}

/* The counterexample is every symbol that has a value by now. */
static _Noreturn void fail(const host_interpreter *run, dg_status kind, const char *where,
                           const char *message)
{
    await_gpu(run); /* An earlier GPU failure takes precedence. */
    const rt_host_program *host = run->program->host;
    const char **names = ARENA_ARRAY(scratch(), const char *, host->symbol_count);
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, host->symbol_count);
    int count = 0;
    for (; count < host->symbol_count && host->symbols[count].step < run->step; count++) {
        names[count] = host->symbols[count].name;
        sizes[count] = run->values[host->symbols[count].step];
    }
    raise_described(&(dg_error){.kind = kind,
                                .message = message,
                                .where = where,
                                .counterexample_count = count,
                                .counterexample_dims = names,
                                .counterexample_sizes = sizes});
}

static _Noreturn void fail_check(const host_interpreter *run, const rt_check *check)
{
    text message = {.owner = scratch()};
    text_add(&message, check->message);
    for (int i = 0; i < check->symbol_count; i++) {
        const rt_symbol *symbol = &run->program->host->symbols[check->symbols[i]];
        text_format(&message, "%s%s=%" PRId64, i == 0 ? " at " : ", ", symbol->name,
                    run->values[symbol->step]);
    }
    fail(run, check->kind, check->where, text_string(&message));
}

static void check_indices(const host_interpreter *run, const rt_check *check)
{
    int64_t count = run->operands[1];
    int64_t lowest = run->operands[2];
    int64_t limit = run->operands[3];
    int64_t indices = host_readable(run, run->operands[0], count);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = read_int64(indices, i);
        if (index < lowest || index >= limit)
            fail(run, check->kind, check->where,
                 arena_format(scratch(),
                              "the index %" PRId64 " is out of range for a size of %" PRId64, index,
                              limit));
    }
}

static int64_t calculate(const host_interpreter *run, rt_opcode opcode, int64_t a, int64_t b)
{
    int64_t result = 0;
    if (!rt_calculate(opcode, a, b, &result))
        fail(run, DG_ERROR_OVERFLOW, NULL, "a size that this call needs does not fit 64 bits");
    return result;
}

static char *allocate_separately(const host_interpreter *run, int64_t bytes)
{
    return rt_buffer_defer(scratch(), run->call->allocate((size_t)bytes))->data;
}

/* Allocates an output, or places it where the call asks. */
static void *allocate_output(const host_interpreter *run, int number,
                             const int64_t *dtype_and_sizes, int rank)
{
    rt_tensor *output = &run->call->outputs[number];
    rt_tensor_init(output, (dg_dtype)dtype_and_sizes[0], rank, dtype_and_sizes + 1);
    size_t bytes = rt_tensor_bytes(output);
    output->device = run->call->device;
    if (run->call->recording)
        return rt_recorded_loop_output(run->call->recording, number, output);
    if (run->call->cursors) {
        output->data = run->call->cursors[number];
        run->call->cursors[number] += bytes;
        return output->data;
    }
    if (number < run->call->destination_count && !run->gpu)
        return output->data = rt_destination_reserve(run->call->destinations, number, output,
                                                     run->program->buffer_pool);
    if (run->call->allocate)
        output->buffer = run->call->allocate(bytes);
    else
        output->buffer = run->gpu ? cuda_allocate(output->device, bytes)
                                  : rt_buffer_pool_acquire(run->program->buffer_pool, bytes);
    output->data = output->buffer->data;
    return output->data;
}

/* Runs an RT_APPEND: in place for a session's state, and otherwise by copying the input. */
static void *append(const host_interpreter *run, const rt_step *step)
{
    enum {
        INPUT,
        INPUT_LENGTH,
        FIRST,
        END,
        DTYPE
    };
    const rt_append *attributes = &run->program->host->appends[step->immediate];
    const int64_t *operands = run->operands;
    int rank = step->operand_count - DTYPE - 1;
    rt_tensor tensor;
    rt_tensor_init(&tensor, (dg_dtype)operands[DTYPE], rank, operands + DTYPE + 1);
    tensor.device = run->call->device;
    rt_state *state = run->call->session ? run->call->session->by_output[attributes->output] : NULL;
    if (state && state->append == attributes) {
        rt_state_append(state, &tensor, operands[FIRST], operands[END], run->threads);
        *run->capacity = state->next.capacity;
        return state->next.tensor.data;
    }
    *run->capacity = tensor.sizes[attributes->axis];
    tensor.sizes[attributes->axis] = operands[INPUT_LENGTH];
    rt_tensor input = rt_tensor_describe((dg_dtype)tensor.dtype, rank, tensor.sizes);
    input.data = to_address(operands[INPUT]);
    void *data = allocate_output(run, attributes->output, operands + DTYPE, rank);
    const rt_tensor *output = &run->call->outputs[attributes->output];
    if (run->gpu) {
        rt_tensor prefix = rt_tensor_slice(output, attributes->axis, 0, operands[INPUT_LENGTH]);
        cuda_run_copy(run->gpu, &prefix, &input);
    } else {
        rt_copy_prefix(output, &input, attributes->axis, run->threads);
    }
    return data;
}

static void *allocate_segment(const host_interpreter *run, int segment, int64_t bytes)
{
    limit_bytes("a workspace", bytes);
    if (run->call->row_recorder)
        return to_address(cuda_row_recorder_allocate(run->call->row_recorder, bytes));
    if (run->gpu)
        return rt_buffer_defer(scratch(), cuda_allocate(run->call->device, (size_t)bytes))->data;
    return rt_workspace_block(run->workspace, BLOCK_FIRST_SEGMENT + segment, bytes);
}

static void launch(const host_interpreter *run)
{
    int64_t tasks = run->operands[RT_LAUNCH_TASKS];
    int64_t scratch_bytes = run->operands[RT_LAUNCH_SCRATCH_BYTES];
    if (tasks == 0)
        return;
    if (run->gpu) {
        cuda_run_launch(run->gpu, run->operands,
                        run->program->host->steps[run->step].operand_count);
        return;
    }
    int threads = (int)int_min(run->threads, tasks);
    char *scratches[RT_MAX_THREADS];
    char *block = rt_workspace_block(run->workspace, BLOCK_THREAD_SCRATCH,
                                     calculate(run, RT_MUL, scratch_bytes, threads));
    for (int i = 0; i < threads; i++)
        scratches[i] = run->call->allocate ? allocate_separately(run, scratch_bytes)
                                           : block + i * scratch_bytes;
    rt_tasks_run_on_pool(run->operands, threads, scratches, run->may_be_cancelled);
}

static void time_gpu_queue(const host_interpreter *run, launch_timer *timer)
{
    double start = clock_seconds();
    await_gpu(run);
    launch_timer_add(timer, clock_seconds() - start);
}

static void launch_timed(const host_interpreter *run, launch_timer *timer)
{
    await_gpu(run);
    double start = clock_seconds();
    launch(run);
    if (!run->gpu)
        launch_timer_add(timer, clock_seconds() - start);
    else if (run->operands[RT_LAUNCH_TASKS] >
             0) /* A launch whose condition fails at these sizes has no tasks. */
        time_gpu_queue(run, timer);
}

static rt_results *call_op(const host_interpreter *run, const rt_step *step)
{
    const rt_program *program = run->program;
    cancel_point();
    await_gpu(run);
    return rt_op_invoke_step(
        scratch(), program->ops[step->immediate], &program->host->op_calls[step->immediate],
        run->operands, step->operand_count,
        (rt_op_inputs){.device = run->call->device, .buffer_pool = program->buffer_pool});
}

static void run_body(const void *context, int body, const int64_t *symbols, const rt_tensor *inputs,
                     rt_tensor *outputs)
{
    const host_interpreter *run = context;
    int64_t number = run->program->host->steps[run->step].immediate;
    const rt_control *control = &run->program->host->controls[number];
    int end = control->is_loop || body ? control->operand_count : control->else_operand;
    int count = end - rt_control_first_operand(control, body);
    const void **addresses = ARENA_ARRAY(scratch(), const void *, count);
    for (int i = 0; i < count; i++)
        addresses[i] = inputs[i].data;
    const rt_call *outer = run->call;
    rt_program_run(run->program->bodies[number].programs[body],
                   &(rt_call){symbols, addresses, outputs, outer->threads, outer->profile,
                              outer->allocate, .device = outer->device});
}

static rt_results *run_control(const host_interpreter *run, const rt_step *step)
{
    await_gpu(run);
    const rt_control *control = &run->program->host->controls[step->immediate];
    rt_tensor *tensors = ARENA_ARRAY(scratch(), rt_tensor, control->operand_count);
    const int64_t *next = run->operands;
    for (int i = 0; i < control->operand_count; next += 3 + next[1], i++) {
        tensors[i] = rt_tensor_describe((dg_dtype)next[0], (int)next[1], next + 3);
        tensors[i].data = to_address(next[2]);
        tensors[i].device = run->call->device;
    }
    int integer_count = step->operand_count - (int)(next - run->operands);
    rt_control_call call = {tensors, next, integer_count, run->call->device, run_body, run};
    rt_program *body = run->program->bodies[step->immediate].programs[0];
    if (!run->call->allocate && rt_loop_is_recordable(control, body->host, &call))
        return rt_deferred_loops_add(run->deferred, control, body, &call);
    rt_deferred_loops_finish(run->deferred);
    return rt_control_run(scratch(), control, &call);
}

static void execute_all(rt_program *program, const rt_call *call, rt_workspace *workspace);

/* Runs the body on each group of rows. `needed_positions` is the host's copy of the positions that
 * each row needs, or NULL. With a recorder it is the enclosing loop's copy. `recorder` may be NULL.
 */
static void run_groups(const host_interpreter *run, const rt_step *step,
                       const void *needed_positions, cuda_row_recorder *recorder)
{
    const rt_control *control = &run->program->host->controls[step->immediate];
    rt_program *body = run->program->bodies[step->immediate].programs[0];
    int address_count = control->operand_count + control->result_count;
    int64_t *symbols_end = run->operands + step->operand_count - address_count;

    /* No kernel of this program runs during the loop, so its scratch block can hold the
     * addresses. */
    size_t address_bytes = (size_t)address_count * sizeof(char *);
    char **addresses = (char **)rt_workspace_block(
        run->workspace, BLOCK_THREAD_SCRATCH,
        (int64_t)(address_bytes + (size_t)control->result_count * sizeof(rt_tensor)));
    memcpy((void *)addresses, symbols_end, address_bytes);
    rt_call call = {run->operands + RT_ROWS_INTEGERS,
                    (const void *const *)addresses,
                    (rt_tensor *)(addresses + address_count),
                    run->threads,
                    run->call->profile,
                    run->call->allocate,
                    run->call->device,
                    .cursors = addresses + control->operand_count,
                    .needed_positions = needed_positions,
                    .row_recorder = recorder};
    rt_row_groups groups =
        rt_row_groups_begin(run->operands, needed_positions, run->gpu ? 1 : run->threads);
    if (needed_positions && groups.budget > 0)
        run->program->skipped_positions +=
            run->operands[RT_ROWS_COUNT] * run->operands[RT_ROWS_LENGTH] - groups.positions_left;
    rt_workspace *nested =
        rt_workspace_nested(run->workspace, BLOCK_FIRST_SEGMENT + body->host->segment_count);
    while (rt_row_groups_next(&groups)) {
        cancel_point();
        memcpy(symbols_end - RT_GROUP_SYMBOLS, groups.current, sizeof groups.current);
        if (run->gpu && !recorder) /* This frees the group's GPU memory for the next. */
            rt_program_run(body, &call);
        else
            execute_all(body, &call, nested);
    }
}

/* On a GPU, for a loop whose budget is 0: records every row's launches, and then launches each of
 * the body's kernels once for all rows. */
static void run_as_grouped_launches(const host_interpreter *run, const rt_step *step)
{
    rt_program *body = run->program->bodies[step->immediate].programs[0];
    cuda_row_recorder recorder = {scratch(), cuda_run_begin(body->gpu, run->call),
                                  .launches = NULL};
    if (body->host->segment_count > 0) { /* A first pass adds up the rows' workspaces. */
        run_groups(run, step, run->call->needed_positions, &recorder);
        limit_bytes("a workspace", recorder.workspace_used);
        recorder.workspace = cuda_run_row_workspace(run->gpu, (size_t)recorder.workspace_used);
        recorder.workspace_used = 0;
    }
    recorder.launches = ARENA_ARRAY(scratch(), cuda_grouped_launch, body->host->launch_count);
    run_groups(run, step, run->call->needed_positions, &recorder);
    if (run->call->profile)
        await_gpu(run);
    for (int i = 0; i < body->host->launch_count; i++) {
        if (recorder.launches[i].rows == 0)
            continue;
        cuda_grouped_launch_enqueue(&recorder.launches[i], run->gpu);
        if (run->call->profile)
            time_gpu_queue(run, &body->timers[i]);
    }
}

static void run_rows(const host_interpreter *run, const rt_step *step)
{
    if (run->gpu && run->operands[RT_ROWS_BUDGET] == 0) {
        run_as_grouped_launches(run, step);
        return;
    }
    const rt_control *control = &run->program->host->controls[step->immediate];
    int first_input = step->operand_count - control->operand_count - control->result_count;
    int64_t needed_positions = control->skips_padding
                                   ? host_readable(run, run->operands[first_input],
                                                   RT_NEEDED_COLUMNS * run->operands[RT_ROWS_COUNT])
                                   : 0;
    run_groups(run, step, to_address(needed_positions), NULL);
}

static int64_t run_results_step(const host_interpreter *run, const rt_step *step)
{
    rt_results *results = NULL;
    memcpy((void *)&results, run->operands, sizeof *run->operands);
    int index = (int)step->immediate;
    if (step->opcode == RT_RESULT_SIZE)
        return rt_results_size(results, index, (int)run->operands[1]);
    if (step->opcode == RT_RESULT)
        return from_address(rt_results_expect(results, index, (dg_dtype)run->operands[1],
                                              step->operand_count - 2, run->operands + 2)
                                ->data);
    await_gpu(run);
    if (rt_deferred_loops_access(run->deferred, results))
        rt_deferred_loops_finish(run->deferred);
    rt_results_release(results);
    return 0;
}

static int64_t execute(const host_interpreter *run, const rt_step *step)
{
    const rt_program *program = run->program;
    const int64_t *operands = run->operands;
    switch (step->opcode) {
    case RT_NUMBER:
        return step->immediate;
    case RT_PARAMETER:
        return run->call->symbols[step->immediate];
    case RT_INPUT:
        return from_address(run->call->inputs[step->immediate]);
    case RT_RESOURCE:
        return from_address(run->gpu ? cuda_run_resource(run->gpu, (int)step->immediate)
                                     : program->resources[step->immediate]);
    case RT_CHECK:
        if (operands[0] == 0)
            fail_check(run, &program->host->checks[step->immediate]);
        return 0;
    case RT_CHECK_INDEX:
        if (!run->gpu || !cuda_run_check(run->gpu, (cuda_check){run->step,
                                                                {operands[0], operands[1],
                                                                 operands[2], operands[3]}}))
            check_indices(run, &program->host->checks[step->immediate]);
        return 0;
    case RT_READ:
        return read_int64(host_readable(run, operands[0], 1), 0);
    case RT_SEGMENT:
        return from_address(allocate_segment(run, (int)step->immediate, operands[0]));
    case RT_SUBALLOCATE:
        return run->call->allocate ? from_address(allocate_separately(run, operands[2]))
                                   : operands[0] + operands[1];
    case RT_OUTPUT:
        return from_address(
            allocate_output(run, (int)step->immediate, operands, step->operand_count - 1));
    case RT_APPEND:
        return from_address(append(run, step));
    case RT_CAPACITY:
        return *run->capacity;
    case RT_WANTED:
        return run->call->session && run->call->session->trimmed_output == step->immediate
                   ? int_min(operands[0], 1)
                   : operands[0];
    case RT_LAUNCH:
        if (run->call->row_recorder)
            cuda_row_recorder_add(run->call->row_recorder, (int)step->immediate, operands,
                                  step->operand_count);
        else if (run->call->recording)
            rt_recorded_loop_launch(run->call->recording, operands, step->operand_count,
                                    (int)step->immediate);
        else if (run->call->profile)
            launch_timed(run, &program->timers[step->immediate]);
        else
            launch(run);
        return 0;
    case RT_CALL:
        return from_address(call_op(run, step));
    case RT_CONTROL:
        return from_address(run_control(run, step));
    case RT_ROWS:
        run_rows(run, step);
        return 0;
    case RT_RESULT_SIZE:
    case RT_RESULT:
    case RT_RELEASE:
        return run_results_step(run, step);
    default:
        return calculate(run, step->opcode, operands[0], operands[1]);
    }
}

/* Whether the step may run while deferred loops are pending: either it touches no tensor's
 * elements, or it finishes the loops that it depends on itself. */
static bool may_run_before_deferred_loops(rt_opcode opcode)
{
    return opcode <= RT_CHECK || (opcode >= RT_SEGMENT && opcode <= RT_OUTPUT) ||
           (opcode >= RT_CONTROL && opcode <= RT_RELEASE);
}

static void execute_all(rt_program *program, const rt_call *call, rt_workspace *workspace)
{
    const rt_host_program *host = program->host;
    host_interpreter run = {program,
                            call,
                            workspace,
                            .threads = rt_thread_count(call->threads),
                            .may_be_cancelled = cancel_is_possible(),
                            .capacity = &(int64_t){0}};
    rt_deferred_loops deferred = {.workspace = workspace,
                                  .threads = run.threads,
                                  .profile = call->profile,
                                  .record = execute_all,
                                  .workspace_blocks = BLOCK_FIRST_SEGMENT};
    run.deferred = &deferred;
    run.values =
        rt_workspace_block(workspace, BLOCK_VALUES,
                           (int64_t)sizeof(int64_t) * (host->step_count + host->max_operands));
    run.operands = run.values + host->step_count;
    if (program->gpu)
        run.gpu =
            call->row_recorder ? call->row_recorder->body_run : cuda_run_begin(program->gpu, call);
    for (; run.step < host->step_count; run.step++) {
        const rt_step *step = &host->steps[run.step];
        for (int i = 0; i < step->operand_count; i++)
            run.operands[i] = run.values[host->operands[step->first_operand + i]];
        if (deferred.owner && !may_run_before_deferred_loops(step->opcode))
            rt_deferred_loops_finish(&deferred);
        run.values[run.step] = execute(&run, step);
    }
    rt_deferred_loops_finish(&deferred);
    await_gpu(&run);
}

void rt_program_run(rt_program *program, const rt_call *call)
{
    const rt_host_program *host = program->host;
    cancel_point();
    rt_program_expect_runnable(program, call->device);
    for (int i = 0; i < host->output_count; i++)
        call->outputs[i].buffer = NULL;
    rt_workspace *workspace = rt_buffer_pool_take_workspace(
        program->buffer_pool, BLOCK_FIRST_SEGMENT + host->segment_count);
    rt_pool_enter_call();
    CATCH(frame) {
        rt_pool_leave_call();
        for (int i = 0; i < host->output_count; i++) {
            rt_buffer_release(call->outputs[i].buffer);
            call->outputs[i] = (rt_tensor){0};
        }
        rt_buffer_pool_put_workspace(program->buffer_pool, workspace);
        raise_again();
    }
    execute_all(program, call, workspace);
    rt_pool_leave_call();
    rt_buffer_pool_put_workspace(program->buffer_pool, workspace);
}
