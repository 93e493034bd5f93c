/* Sequences inside a graph. Their lengths, and the places that are read or changed, are
 * specialised.
 *
 * A sequence is a composite tensor. That needs a part, so its items follow one that is not used. */
#include "frontend/onnx/translate.h"

static dg_tensor *sequence_of(dg_tensor *const *items, int count)
{
    tensor_part *parts = ARENA_ARRAY(scratch(), tensor_part, count + 1);
    for (int i = 0; i <= count; i++) {
        parts[i] = (tensor_part){"", i == 0 ? dg_bool(false) : items[i - 1]};
        tensor_expect_plain(parts[i].tensor);
    }
    return tensor_new_composite(parts, count + 1);
}

/* The items of the first input, with room for one more. */
static dg_tensor **items_of(const onnx_call *call, int *count)
{
    const dg_tensor *sequence = input(call, 0);
    if (sequence->part_count == 0)
        malformed(call, "takes a sequence, not a tensor");
    *count = sequence->part_count - 1;
    dg_tensor **items = ARENA_ARRAY(scratch(), dg_tensor *, *count + 1);
    for (int i = 0; i < *count; i++)
        items[i] = sequence->parts[i + 1].tensor;
    return items;
}

/* A place up to `last`, which is also the default. A negative one counts back from `count`. */
static int place_in(const onnx_call *call, int index, int count, int last)
{
    sym place = optional_input(call, index) ? input_int(call, index) : sym_const(last);
    SYM_REQUIRE(sym_and(sym_ge(place, sym_const(-count)), sym_le(place, sym_const(last))),
                "the place %s must lie within a sequence of %d", sym_text(place), count);
    int fixed = (int)sym_specialize(place, "it is a place in a sequence");
    return fixed < 0 ? fixed + count : fixed;
}

static void construct(onnx_call *call)
{
    call->outputs[0] = sequence_of(call->inputs, call->input_count);
}

static void length(onnx_call *call)
{
    int count = 0;
    items_of(call, &count);
    call->outputs[0] = size_tensor(sym_const(count), DG_INT64);
}

static void at(onnx_call *call)
{
    int count = 0;
    dg_tensor **items = items_of(call, &count);
    call->outputs[0] = items[place_in(call, 1, count, count - 1)];
}

static void insert(onnx_call *call)
{
    int count = 0;
    dg_tensor **items = items_of(call, &count);
    int place = place_in(call, 2, count, count);
    for (int i = count; i > place; i--)
        items[i] = items[i - 1];
    items[place] = input(call, 1);
    call->outputs[0] = sequence_of(items, count + 1);
}

static void erase(onnx_call *call)
{
    int count = 0;
    dg_tensor **items = items_of(call, &count);
    for (int i = place_in(call, 1, count, count - 1); i < count; i++)
        items[i] = items[i + 1];
    call->outputs[0] = sequence_of(items, count - 1);
}

static void concatenate(onnx_call *call)
{
    dg_tensors parts = {0};
    parts.items = items_of(call, &parts.count);
    if (parts.count == 0)
        raise_error(DG_ERROR_SHAPE, "a sequence must have items to be joined");
    bool stacks = flag_attribute(call, "new_axis", false);
    int axis =
        tensor_wrap_axis(required_int_attribute(call, "axis"), rank_of(parts.items[0]) + stacks);
    call->outputs[0] = stacks ? dg_stack(parts, axis) : dg_cat(parts, axis);
}

static void split_to_sequence(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, rank_of(x));
    dg_tensor *given = optional_input(call, 1);
    if (given && rank_of(given) > 0) {
        sym_vec lengths = required_ints(call, NULL, 1);
        call->outputs[0] = sequence_of(pieces_of(x, axis, lengths), lengths.count);
        return;
    }
    dg_tensors pieces = {0};
    if (sym_branch(sym_gt(size_of(x, axis), sym_const(0)), "an empty axis gives no pieces"))
        pieces = dg_split(x, given ? input_int(call, 1) : sym_const(1), axis);
    dg_tensor **items = ARENA_ARRAY(scratch(), dg_tensor *, pieces.count);
    bool drops_axis = !given && !flag_attribute(call, "keepdims", true);
    for (int i = 0; i < pieces.count; i++)
        items[i] = drops_axis ? dg_select(pieces.items[i], axis, 0) : pieces.items[i];
    call->outputs[0] = sequence_of(items, pieces.count);
}

const onnx_op onnx_sequences[] = {
    {"SequenceEmpty", construct, 0, .attributes = "dtype"},
    {"SequenceConstruct", construct, .most_inputs = ANY_NUMBER},
    {"SequenceLength", length, 1, .takes_sequences = true},
    {"SequenceAt", at, 2, .takes_sequences = true},
    {"SequenceInsert", insert, 3, .takes_sequences = true},
    {"SequenceErase", erase, 2, .takes_sequences = true},
    {"ConcatFromSequence", concatenate, 1, "axis new_axis", .takes_sequences = true},
    {"SplitToSequence", split_to_sequence, 2, .attributes = "axis keepdims"},
    {0},
};
