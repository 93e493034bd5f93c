#include "codegen/schedule/checkpoint.h"

#include "runtime/abi.h"

/* About 1 ms of work between checks, and about 0.1 s for a loop that gets none. */
#define ELEMENTS_BETWEEN_CHECKPOINTS (1 << 20)
#define MAX_ELEMENTS_WITHOUT_CHECKPOINT (1 << 27)

static void open_if_many(loop_function *fn, loop_value *elements)
{
    loop_if(fn, loop_binary(fn, LOOP_LE, loop_index(fn, ELEMENTS_BETWEEN_CHECKPOINTS), elements));
}

/* The scratch header holds a callback or NULL, and in the next word the callback's answer. */
static void return_if_cancelled(loop_function *fn)
{
    loop_value *header = fn->parameters.items[2];
    loop_value *word = loop_address(fn, header, DG_INT64, loop_index(fn, RT_CHECKPOINT_WORD));
    loop_if(fn, loop_with_int(fn, LOOP_NE, loop_load_ordered(fn, word, DG_INT64), 0));
    loop_call(fn, loop_load_ordered(fn, word, LOOP_POINTER), &header, 1);
    loop_value *answer = loop_address(fn, word, DG_INT64, loop_index(fn, 1));
    loop_if(fn, loop_with_int(fn, LOOP_NE, loop_load_ordered(fn, answer, DG_INT64), 0));
    loop_return(fn, NULL);
    loop_end(fn);
    loop_end(fn);
}

loop_value *checkpoint_begin(lowering *lower, sym elements)
{
    if (sym_range_of(elements).max <= MAX_ELEMENTS_WITHOUT_CHECKPOINT)
        return NULL;
    (void)lower_scratch(lower, DG_UINT8, sym_const(0)); /* Reserves the header. */
    return loop_variable(lower->fn, loop_index(lower->fn, 0));
}

void checkpoint_after(lowering *lower, loop_value *count, sym elements)
{
    if (!count)
        return;
    loop_function *fn = lower->fn;
    loop_value *done =
        loop_binary(fn, LOOP_ADD, loop_get(fn, count), lower_scalar(lower, elements));
    loop_set(fn, count, done);
    open_if_many(fn, done);
    loop_set(fn, count, loop_index(fn, 0));
    return_if_cancelled(fn);
    loop_end(fn);
}

void checkpoint_if_many(loop_function *fn, loop_value *elements)
{
    open_if_many(fn, elements);
    return_if_cancelled(fn);
    loop_end(fn);
}
