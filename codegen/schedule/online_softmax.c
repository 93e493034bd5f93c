/* Online softmax: the values that are carried from one block of keys to the next. */
#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "codegen/loop/math.h"
#include "codegen/loop/primitive.h"
#include "codegen/schedule/nest.h"

enum {
    CARRIED_MAXIMUM,
    CARRIED_SUM,
    CARRIED_FACTOR
};

static dg_dtype carried_dtype(const loop_nest *nest)
{
    return nest->sched->kernel->softmax.sum->result.node->dtype;
}

static loop_value *address_of(loop_nest *nest, int which)
{
    return lower_address(&nest->lower, nest->carried[which].base, carried_dtype(nest),
                         nest->carried[which].offset);
}

static loop_value *load(loop_nest *nest, int which)
{
    return loop_load_ordered(nest->lower.fn, address_of(nest, which), carried_dtype(nest));
}

static loop_value *is_later_block(loop_nest *nest)
{
    return loop_with_int(nest->lower.fn, LOOP_NE,
                         nest_span_of(nest, nest->sched->kernel->softmax.keys).begin, 0);
}

static loop_value *is_last_block(loop_nest *nest)
{
    span keys = nest_span_of(nest, nest->sched->kernel->softmax.keys);
    loop_value *end =
        nest->last_key_end ? nest->last_key_end : lower_scalar(&nest->lower, keys.extent);
    return loop_binary(nest->lower.fn, LOOP_EQ, keys.end, end);
}

void softmax_begin(loop_nest *nest)
{
    sym rows = span_max_length(nest_span(nest, ROLE_ROW));
    for (int i = 0; i < COUNT_OF(nest->carried); i++)
        nest->carried[i] =
            nest_new_block(nest, carried_dtype(nest), rows, sym_const(1), (span){0}).element;
}

loop_value *softmax_runs_stage(loop_nest *nest)
{
    const kernel_ir *kernel = nest->sched->kernel;
    if (nest->stage == kernel->stages.items[kernel->stages.count - 1])
        return is_last_block(nest);
    return nest->stage->op == KERNEL_RESCALE ? is_later_block(nest)
                                             : loop_int(nest->lower.fn, DG_BOOL, 1);
}

loop_value *softmax_factor(loop_function *fn, loop_value *earlier, loop_value *maximum)
{
    loop_value *drop = loop_select(fn, loop_binary(fn, LOOP_EQ, earlier, maximum),
                                   loop_number(fn, maximum->dtype, 0),
                                   loop_binary(fn, LOOP_SUB, earlier, maximum));
    return math_exp_of_nonpositive(fn, drop);
}

loop_value *softmax_share(loop_function *fn, loop_value *part, loop_value *sum)
{
    loop_value *share = loop_binary(fn, LOOP_DIV, part, sum);
    return loop_select(fn, loop_binary(fn, LOOP_EQ, share, share), share,
                       loop_number(fn, sum->dtype, 0));
}

/* If every key so far is masked, a later one may not be, so the masked keys must weigh 0 and not
 * NaN. Weights are also halved until the last block, so that rounding cannot make their sum
 * overflow. */
loop_value *softmax_early_value(loop_function *fn, loop_value *value, bool is_sum)
{
    double lowest = value->dtype == DG_FLOAT32 ? -FLT_MAX : -DBL_MAX;
    return loop_select(fn, loop_with_number(fn, LOOP_EQ, value, is_sum ? 0 : -INFINITY),
                       loop_number(fn, value->dtype, is_sum ? 1 : lowest),
                       is_sum ? loop_binary(fn, LOOP_ADD, value, value) : value);
}

/* The earlier exponentials were relative to the earlier maximum. The factor corrects them. */
static loop_value *merge_maximum(loop_nest *nest, loop_value *value)
{
    loop_function *fn = nest->lower.fn;
    loop_value *earlier = load(nest, CARRIED_MAXIMUM);
    value = primitive_binary(fn, IR_MAX, earlier, value);
    loop_value *factor = softmax_factor(fn, earlier, value);
    loop_store(fn, address_of(nest, CARRIED_FACTOR), factor, NULL);
    return value;
}

/* The factor becomes the earlier blocks' share of the sum. Where that is NaN, so are this block's
 * probabilities, and they alone decide whether the row ends as NaN or as zeros. The last block
 * makes up for the halved weights of the others. */
static loop_value *merge_sum(loop_nest *nest, loop_value *value)
{
    loop_function *fn = nest->lower.fn;
    loop_value *earlier =
        loop_binary(fn, LOOP_MUL, load(nest, CARRIED_SUM), load(nest, CARRIED_FACTOR));
    value = loop_binary(fn, LOOP_ADD, earlier, value);
    loop_value *share = softmax_share(fn, earlier, value);
    share = loop_select(fn, is_last_block(nest), loop_binary(fn, LOOP_ADD, share, share), share);
    loop_store(fn, address_of(nest, CARRIED_FACTOR), share, NULL);
    return value;
}

loop_value *softmax_carry(loop_nest *nest, loop_value *value)
{
    loop_function *fn = nest->lower.fn;
    bool is_sum = nest->stage == nest->sched->kernel->softmax.sum;
    loop_value *joined = loop_variable(fn, value);
    loop_if(fn, is_later_block(nest));
    loop_set(fn, joined, (is_sum ? merge_sum : merge_maximum)(nest, value));
    loop_end(fn);
    value = loop_get(fn, joined);
    loop_store(fn, address_of(nest, is_sum ? CARRIED_SUM : CARRIED_MAXIMUM), value, NULL);
    loop_value *early = softmax_early_value(fn, value, is_sum);
    return loop_select(fn, is_last_block(nest), value, early);
}

void softmax_rescale(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    const fused_node *product = nest->stage->result.node;
    memory_ref sums = lower_locate(lower, product, &nest->stage->pos);
    loop_value *factor = loop_convert(lower->fn, load(nest, CARRIED_FACTOR), product->dtype);
    lower_store(lower, sums.base, sums.offset,
                loop_binary(lower->fn, LOOP_MUL, factor,
                            lower_load(lower, sums.base, product->dtype, sums.offset)));
}
