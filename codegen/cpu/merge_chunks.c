/* Merges a fiber's sorted chunks in pairs, with a launch for each round. A task writes one chunk of
 * the merged run, and finds where that starts in the two runs by bisection (merge path). A top-k
 * merges only the first k of each run.
 *
 * The indices fit 32 bits, so the rounds alternate between the low and the high halves of the
 * result's elements. A last launch widens them again. */
#include "codegen/cpu/long_fibers.h"
#include "codegen/schedule/checkpoint.h"
#include "codegen/schedule/sort.h"

#define INDEX_BITS 32

/* Two neighbouring runs. One of them may be empty. */
typedef struct run_pair {
    sorter sort;
    loop_value *half; /* The one that holds the runs. */
    loop_value *starts[2];
    loop_value *lengths[2];
} run_pair;

/* Past the run's end, this gives some other index of the fiber. */
static loop_value *index_at(const run_pair *pair, int run, loop_value *offset)
{
    loop_function *fn = pair->sort.fn;
    loop_value *other = loop_select(fn, loop_with_int(fn, LOOP_EQ, pair->lengths[0], 0),
                                    pair->starts[1], pair->starts[0]);
    loop_value *depth = loop_select(fn, loop_binary(fn, LOOP_LT, offset, pair->lengths[run]),
                                    loop_binary(fn, LOOP_ADD, pair->starts[run], offset), other);
    return loop_load_ordered(fn, sort_half_at(pair->sort.nest, depth, pair->half), DG_UINT32);
}

/* How many of the merged run's first `count` come from the left run, which comes first in a tie. */
static loop_value *count_from_left(const run_pair *pair, loop_value *count)
{
    loop_function *fn = pair->sort.fn;
    loop_value *zero = loop_index(fn, 0);
    loop_value *low =
        loop_variable(fn, loop_max(fn, loop_binary(fn, LOOP_SUB, count, pair->lengths[1]), zero));
    loop_value *high = loop_variable(fn, loop_min(fn, count, pair->lengths[0]));
    (void)loop_for(fn, LOOP_SERIAL, zero, loop_index(fn, INDEX_BITS), 1);
    loop_value *min = loop_get(fn, low);
    loop_value *max = loop_get(fn, high);
    loop_if(fn, loop_binary(fn, LOOP_LT, min, max));
    loop_value *middle = loop_with_int(fn, LOOP_SHR, loop_binary(fn, LOOP_ADD, min, max), 1);
    loop_value *next = loop_with_int(fn, LOOP_ADD, middle, 1);
    loop_value *left = index_at(pair, 0, middle);
    loop_value *is_too_many = sorter_index_precedes(
        &pair->sort, index_at(pair, 1, loop_binary(fn, LOOP_SUB, count, next)), left);
    loop_set(fn, high, loop_select(fn, is_too_many, middle, max));
    loop_set(fn, low, loop_select(fn, is_too_many, min, next));
    loop_end(fn);
    loop_end(fn);
    return loop_get(fn, low);
}

static void merge_part(const run_pair *pair, loop_value *first, loop_value *end, sym max)
{
    loop_nest *nest = pair->sort.nest;
    loop_function *fn = pair->sort.fn;
    loop_value *from_left = loop_variable(fn, count_from_left(pair, first));
    loop_value *progress = checkpoint_begin(&nest->lower, max);
    loop_value *next = loop_for(fn, LOOP_SERIAL, first, end, 1);
    loop_value *left = loop_get(fn, from_left);
    loop_value *right = loop_binary(fn, LOOP_SUB, next, left);
    loop_value *a = index_at(pair, 0, left);
    loop_value *b = index_at(pair, 1, right);
    loop_value *takes_right = sorter_index_precedes(&pair->sort, b, a);
    takes_right =
        loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_LT, right, pair->lengths[1]), takes_right);
    takes_right =
        loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_LE, pair->lengths[0], left), takes_right);
    loop_value *address = sort_half_at(nest, loop_binary(fn, LOOP_ADD, pair->starts[0], next),
                                       loop_with_int(fn, LOOP_XOR, pair->half, 1));
    loop_store(fn, address, loop_select(fn, takes_right, b, a), NULL);
    loop_set(fn, from_left,
             loop_select(fn, takes_right, left, loop_with_int(fn, LOOP_ADD, left, 1)));
    checkpoint_after(&nest->lower, progress, sym_const(1));
    loop_end(fn);
}

/* How many indices the chunks from depth `begin` to `end` have sorted. */
static loop_value *count_sorted(loop_nest *nest, loop_value *begin, loop_value *end)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    fiber_chunks chunks = fiber_chunks_of(nest->sched->kernel);
    loop_value *size = lower_scalar(lower, chunks.length);
    loop_value *sum = loop_variable(fn, loop_index(fn, 0));
    loop_value *chunk = loop_for(
        fn, LOOP_SERIAL, loop_binary(fn, LOOP_DIV, begin, size),
        loop_min(fn, loop_binary(fn, LOOP_DIV, end, size), lower_scalar(lower, chunks.count)), 1);
    loop_value *in_chunk =
        loop_load_ordered(fn, fiber_slot_address(nest, AREA_COUNTS, chunk, DG_INT64), DG_INT64);
    loop_set(fn, sum, loop_binary(fn, LOOP_ADD, loop_get(fn, sum), in_chunk));
    loop_end(fn);
    return loop_get(fn, sum);
}

/* The step's amount is the round. As an argument, it lets all rounds share their code. */
static void emit_round(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = nest->stage->result.node;
    span chunk = nest_span(nest, ROLE_DEPTH);
    loop_value *round =
        lower_add_argument(lower, (kernel_argument){ARGUMENT_SIZE, .size = step->amount});
    loop_value *top_k = lower_scalar(lower, node->top_k);
    loop_value *width = loop_binary(fn, LOOP_SHL, lower_scalar(lower, chunk.block), round);
    loop_value *first =
        loop_binary(fn, LOOP_REM, chunk.begin, loop_with_int(fn, LOOP_MUL, width, 2));
    run_pair pair = {{nest, fn, .descending = node->ir->descending},
                     .half = loop_with_int(fn, LOOP_AND, round, 1)};
    pair.starts[0] = loop_binary(fn, LOOP_SUB, chunk.begin, first);
    pair.starts[1] = loop_binary(fn, LOOP_ADD, pair.starts[0], width);
    for (int run = 0; run < 2; run++) {
        loop_value *run_end = loop_binary(fn, LOOP_ADD, pair.starts[run], width);
        pair.lengths[run] = loop_min(fn, count_sorted(nest, pair.starts[run], run_end), top_k);
    }
    loop_value *end =
        loop_min(fn, loop_binary(fn, LOOP_SUB, chunk.end, pair.starts[0]),
                 loop_min(fn, loop_binary(fn, LOOP_ADD, pair.lengths[0], pair.lengths[1]), top_k));
    loop_if(fn, loop_binary(fn, LOOP_LT, first, end));
    merge_part(&pair, first, end, span_max_length(chunk));
    loop_end(fn);
}

/* The step's amount is the number of rounds that have run. */
static void emit_widening(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span chunk = nest_span(nest, ROLE_DEPTH);
    loop_value *half = loop_with_int(fn, LOOP_AND, lower_scalar(lower, step->amount), 1);
    loop_value *end = loop_min(fn, chunk.end, lower_scalar(lower, nest->stage->result.node->top_k));
    loop_if(fn, loop_binary(fn, LOOP_LT, chunk.begin, end));
    loop_value *depth = loop_for(fn, LOOP_SERIAL, chunk.begin, end, 1);
    loop_value *index = loop_load_ordered(fn, sort_half_at(nest, depth, half), DG_UINT32);
    loop_store(fn, sort_result_at(nest, depth), loop_convert(fn, index, DG_INT64), NULL);
    loop_end(fn);
    loop_end(fn);
}

static const step_routine merge_round = {"merge round", emit_round};
static const step_routine widened_indices = {"widened indices", emit_widening};

void sort_add_launch(schedule *first, sym condition, const step_routine *routine, sym amount)
{
    schedule *sched = fiber_launch(first, condition, 0, true);
    if (!sched)
        return;
    ADD_STEP(sched, PARALLEL, ROLE_COLUMN, .amount = sym_const(1));
    ADD_STEP(sched, MICROKERNEL, .routine = routine, .amount = amount);
}

void sort_add_merges(schedule *first)
{
    fiber_chunks chunks = fiber_chunks_of(first->kernel);
    sym rounds = sym_const(0);
    for (int round = 0; INT64_C(1) << round < sym_range_of(chunks.count).max; round++) {
        sym has_pairs = sym_gt(chunks.count, sym_const(INT64_C(1) << round));
        sort_add_launch(first, has_pairs, &merge_round, sym_const(round));
        rounds = sym_add(rounds, has_pairs);
    }
    sort_add_launch(first, chunks.is_split, &widened_indices, rounds);
}
