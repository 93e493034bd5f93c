/* A merge sort in which each element finds its own place, by bisecting the neighbouring run. A
 * thread block sorts a chunk of a fiber in shared memory. Each later round is a launch, with a
 * thread for each element, and keeps only the part of a run that a top-k wants. */
#include "codegen/schedule/sort.h"
#include "codegen/nvptx/schedule.h"

#define CHUNK_BITS 10
#define INDEX_BITS 32

/* A round of merges, on runs of 2^`bits` elements. */
typedef struct merge_round {
    const sorter *sort;
    loop_value *bits;
    loop_value *kept; /* How many of each run's first elements there are. */
    loop_value *half; /* The half of the result that holds the runs; NULL if `sort->from` does. */
} merge_round;

static loop_value *index_at(const merge_round *merge, loop_value *place)
{
    const sorter *sort = merge->sort;
    return merge->half ? loop_load_ordered(sort->fn, sort_half_at(sort->nest, place, merge->half),
                                           DG_UINT32)
                       : array_read(sort->fn, sort->from, DG_INT64, place);
}

/* Where the element at `place`, whose index is `own_index`, goes in this round. */
static loop_value *merged_place(const merge_round *merge, loop_value *place, loop_value *own_index)
{
    const sorter *sort = merge->sort;
    loop_function *fn = sort->fn;
    loop_value *width = loop_binary(fn, LOOP_SHL, loop_index(fn, 1), merge->bits);
    loop_value *in_run = loop_binary(fn, LOOP_AND, place, loop_with_int(fn, LOOP_SUB, width, 1));
    loop_value *start = loop_binary(fn, LOOP_SUB, place, in_run);
    loop_value *other_start = loop_binary(fn, LOOP_XOR, start, width);
    loop_value *other_end =
        loop_min(fn, loop_binary(fn, LOOP_ADD, other_start, merge->kept), sort->length);
    loop_value *is_later = loop_binary(fn, LOOP_LT, other_start, start);

    loop_value *passed = loop_variable(fn, loop_index(fn, 0));
    loop_value *halving = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                                   loop_with_int(fn, LOOP_ADD, merge->bits, 1), 1);
    loop_value *more =
        loop_binary(fn, LOOP_ADD, loop_get(fn, passed), loop_binary(fn, LOOP_SHR, width, halving));
    loop_value *probe =
        loop_with_int(fn, LOOP_SUB, loop_binary(fn, LOOP_ADD, other_start, more), 1);
    loop_if(fn, loop_binary(fn, LOOP_LT, probe, other_end));
    loop_value *other = index_at(merge, probe);
    /* Of equal keys, that of the earlier run comes first. */
    loop_value *later = loop_select(fn, is_later, own_index, other);
    loop_value *swaps = (merge->half ? sorter_index_precedes : sorter_precedes)(
        sort, later, loop_select(fn, is_later, other, own_index));
    loop_set(
        fn, passed,
        loop_select(fn, loop_binary(fn, LOOP_NE, swaps, is_later), more, loop_get(fn, passed)));
    loop_end(fn);
    loop_end(fn);

    loop_value *merged = loop_binary(fn, LOOP_ADD, loop_min(fn, start, other_start), in_run);
    return loop_binary(fn, LOOP_ADD, merged, loop_get(fn, passed));
}

/* Opens a loop over the thread's elements. No load is hoisted to where it would run if there are
 * none. */
static loop_value *open_element_loop(const sorter *sort)
{
    loop_value *first = team_member(sort->fn, sort->nest->team);
    loop_if(sort->fn, loop_binary(sort->fn, LOOP_LT, first, sort->length));
    return loop_for(sort->fn, LOOP_SERIAL, first, sort->length, sort->nest->team);
}

static void close_element_loop(const sorter *sort)
{
    loop_end(sort->fn);
    loop_end(sort->fn);
    loop_synchronise(sort->fn, LOOP_BARRIER);
}

static void merge_in_block(const sorter *sort, loop_value *bits)
{
    loop_function *fn = sort->fn;
    merge_round merge = {sort, bits, .kept = loop_binary(fn, LOOP_SHL, loop_index(fn, 1), bits)};
    loop_value *place = open_element_loop(sort);
    loop_value *own_index = index_at(&merge, place);
    array_write(fn, sort->to, merged_place(&merge, place, own_index), own_index);
    close_element_loop(sort);
}

static void take_key(const sorter *sort, loop_value *index)
{
    const kernel_stage *stage = sort->nest->stage;
    span chunk = nest_span(sort->nest, ROLE_DEPTH);
    lower_set_index(&sort->nest->lower, chunk.index,
                    loop_binary(sort->fn, LOOP_ADD, chunk.begin, index));
    array_write(sort->fn, sort->keys, index,
                lower_element(&sort->nest->lower, stage->operands[0].node, &stage->pos));
    array_write(sort->fn, sort->orders, index, index);
}

static void emit_chunk(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    sorter sort = sorter_new(nest);
    take_key(&sort, open_element_loop(&sort));
    close_element_loop(&sort);
    loop_value *sorted = sorter_merge_all(&sort, merge_in_block);
    sorter_store_result(&sort, sorted, open_element_loop(&sort));
    close_element_loop(&sort);
}

/* Opens a block for the thread's element, unless its place in its run is `kept` or later. */
static loop_value *open_kept_element(loop_nest *nest, loop_value *run_mask, loop_value *kept)
{
    loop_function *fn = nest->lower.fn;
    span part = nest_span(nest, ROLE_DEPTH);
    loop_value *place = loop_binary(fn, LOOP_ADD, part.begin, team_member(fn, fn->threads));
    loop_value *is_kept =
        loop_binary(fn, LOOP_LT, loop_binary(fn, LOOP_AND, place, run_mask), kept);
    loop_if(fn, loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_LT, place, part.end), is_kept));
    return place;
}

/* The step's amount is the round. As an argument, it lets all rounds share their code. */
static void emit_round(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = nest->stage->result.node;
    loop_value *round =
        lower_add_argument(lower, (kernel_argument){ARGUMENT_SIZE, .size = step->amount});
    loop_value *bits = loop_with_int(fn, LOOP_ADD, round, CHUNK_BITS);
    loop_value *width = loop_binary(fn, LOOP_SHL, loop_index(fn, 1), bits);
    sorter sort = {nest, fn, .descending = node->ir->descending,
                   .length = lower_scalar(lower, stage_extent(nest->stage, ROLE_DEPTH))};
    merge_round merge = {&sort, bits, loop_min(fn, width, lower_scalar(lower, node->top_k)),
                         loop_with_int(fn, LOOP_AND, round, 1)};
    loop_value *place = open_kept_element(nest, loop_with_int(fn, LOOP_SUB, width, 1), merge.kept);
    loop_value *own_index = index_at(&merge, place);
    place = merged_place(&merge, place, own_index);
    loop_store(fn, sort_half_at(nest, place, loop_with_int(fn, LOOP_XOR, merge.half, 1)), own_index,
               NULL);
    loop_end(fn);
}

/* The step's amount is the number of rounds that have run. */
static void emit_widening(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    loop_value *half = loop_with_int(fn, LOOP_AND, lower_scalar(lower, step->amount), 1);
    loop_value *place = open_kept_element(nest, loop_index(fn, -1),
                                          lower_scalar(lower, nest->stage->result.node->top_k));
    loop_value *index = loop_load_ordered(fn, sort_half_at(nest, place, half), DG_UINT32);
    loop_store(fn, sort_result_at(nest, place), loop_convert(fn, index, DG_INT64), NULL);
    loop_end(fn);
}

static const step_routine sorted_chunk = {"block sort", emit_chunk};
static const step_routine merged_runs = {"merge round", emit_round};
static const step_routine widened_indices = {"widened indices", emit_widening};

static void add_launch(schedule *first, sym condition, sym elements, const step_routine *routine,
                       sym amount)
{
    schedule *sched = schedule_launch_if(first, condition);
    if (!sched)
        return;
    ADD_STEP(sched, PARALLEL, ROLE_DEPTH, .amount = elements);
    gpu_add_items(sched, sched->threads, 1);
    ADD_STEP(sched, MICROKERNEL, .routine = routine, .amount = amount);
}

void gpu_add_sort(schedule *first)
{
    sym length = schedule_extent(first, ROLE_DEPTH);
    sym fits = sym_le(length, sym_const(INT64_C(1) << INDEX_BITS));
    sym chunk = sym_max(sym_const(1 << CHUNK_BITS), sym_mul(sym_not(fits), length));
    sym rounds = sym_const(0);
    add_launch(first, sym_const(1), chunk, &sorted_chunk, rounds);
    for (int round = 0; CHUNK_BITS + round < INDEX_BITS; round++) {
        sym has_pairs =
            sym_and(fits, sym_gt(length, sym_const(INT64_C(1) << (CHUNK_BITS + round))));
        add_launch(first, has_pairs, sym_const(first->threads), &merged_runs, sym_const(round));
        rounds = sym_add(rounds, has_pairs);
    }
    add_launch(first, sym_gt(rounds, sym_const(0)), sym_const(first->threads), &widened_indices,
               rounds);
}
