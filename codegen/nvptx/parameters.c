/* The parameters of a GPU kernel, and the location of its scratch memory. */
#include "base/error.h"
#include "codegen/nvptx/schedule.h"

/* These follow the parameters that a CPU kernel has too. */
enum {
    PARAMETER_SCRATCH_BYTES = 3,
    PARAMETER_FAILURE,
    PARAMETER_PARTIALS
};

/* The last two parameters take the space of two arguments. */
#define MAX_ARGUMENTS (RT_GPU_MAX_ARGUMENTS - 2)

sym gpu_loop_rows(const schedule *sched)
{
    return sched->kernel->source->stages.items[0]->node->ir->graph->loop_rows;
}

static loop_value *load_word(loop_function *fn, loop_value *list, int word, dg_dtype dtype)
{
    return loop_load_invariant(fn, loop_address(fn, list, DG_INT64, loop_index(fn, word)), dtype);
}

/* In a loop over single batch rows, finds the block's batch row, and takes the arguments from its
 * record. */
static void enter_row(lowering *lower)
{
    loop_function *fn = lower->fn;
    loop_value *list = lower->argument_list;
    loop_value *tasks_per_row = load_word(fn, list, RT_GPU_ROW_TASKS, DG_INT64);
    loop_value *row = loop_binary(fn, LOOP_DIV, lower->task, tasks_per_row);
    loop_value *record = loop_address(
        fn, load_word(fn, list, RT_GPU_ROW_TABLE, LOOP_POINTER), DG_INT64,
        loop_binary(fn, LOOP_MUL, row, load_word(fn, list, RT_GPU_ROW_WORDS, DG_INT64)));
    lower->task = loop_binary(fn, LOOP_REM, lower->task, tasks_per_row);
    loop_if(fn, loop_binary(fn, LOOP_LE, load_word(fn, record, 0, DG_INT64), lower->task));
    loop_return(fn, NULL);
    loop_end(fn);
    lower->argument_list = loop_address(fn, record, DG_INT64, loop_index(fn, 1));
}

/* A task is a thread block, and its scratch is shared memory. */
static void begin_block(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    fn->is_gpu_kernel = true;
    fn->library = gpu_library;
    for (int i = PARAMETER_SCRATCH_BYTES; i <= PARAMETER_PARTIALS; i++)
        (void)loop_parameter(fn, i == PARAMETER_SCRATCH_BYTES ? DG_INT64 : LOOP_POINTER);
    /* Does nothing if the launch was given a failure flag, and that is set. */
    loop_value *failure = fn->parameters.items[PARAMETER_FAILURE];
    loop_if(fn, loop_with_int(fn, LOOP_NE, loop_convert(fn, failure, DG_INT64), 0));
    loop_if(fn, loop_with_int(fn, LOOP_NE, loop_load_ordered(fn, failure, DG_INT64), 0));
    loop_return(fn, NULL);
    loop_end(fn);
    loop_end(fn);
    lower->scratch = loop_shared(fn, 0);
    lower->task = loop_binary(fn, LOOP_ADD, lower->task, loop_coordinate(fn, LOOP_BLOCK));
    if (!sym_is(gpu_loop_rows(nest->sched), 0))
        enter_row(lower);
}

loop_value *gpu_partials(loop_function *fn)
{
    fn->uses_partials = true;
    return fn->parameters.items[PARAMETER_PARTIALS];
}

/* As begin_block, but the scratch is global memory in a call for which shared memory is too
 * small. */
static void begin_large_block(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    loop_value *global = lower->scratch;
    begin_block(nest);
    loop_value *bytes = fn->parameters.items[PARAMETER_SCRATCH_BYTES];
    loop_value *start = loop_binary(fn, LOOP_MUL, loop_coordinate(fn, LOOP_BLOCK), bytes);
    global =
        loop_address(fn, global, DG_UINT8, loop_with_int(fn, LOOP_AND, start, -RT_GPU_ALIGNMENT));
    lower->scratch = loop_select(fn, loop_with_int(fn, LOOP_LE, bytes, RT_GPU_SHARED_SCRATCH_BYTES),
                                 lower->scratch, global);
}

/* Code is faster if it knows that its scratch is shared memory. Whether the scratch always fits
 * there is known only after the kernel is built, so it may be built twice. */
lowered_kernel *gpu_apply(const schedule *sched)
{
    lowered_kernel *built = schedule_apply(sched, begin_block);
    if (sym_range_of(built->scratch_bytes).max > RT_GPU_SHARED_SCRATCH_BYTES)
        built = schedule_apply(sched, begin_large_block);
    if (built->arguments.count > MAX_ARGUMENTS)
        raise_at(sched->kernel->source->stages.items[0]->node->ir->where, DG_ERROR_LIMIT,
                 "a GPU kernel takes at most %d arrays and sizes, and this one needs %d",
                 MAX_ARGUMENTS, built->arguments.count);
    built->function->argument_count =
        sym_is(gpu_loop_rows(sched), 0) ? built->arguments.count : RT_GPU_ROW_ARGUMENTS;
    built->uses_partials = built->function->uses_partials;
    return built;
}
