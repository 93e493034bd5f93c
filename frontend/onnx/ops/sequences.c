/* ONNX sequences, represented as composite tensors. The first part stacks the leading items as
 * rows, so that their number can be symbolic, and each further item is a part of its own. The
 * number of rows is specialised only for an op that needs the items one by one. */
#include "frontend/onnx/ops/sequences.h"

#include "frontend/onnx/ops/slices.h"

#define MAX_ITEMS 65536

/* The possible names of the first part, which holds no items unless it is named ROWS. */
#define NO_ROWS "no rows"
#define ROWS "rows"
#define UNKNOWN_ROWS "unknown rows"

static dg_tensor *sequence_from(tensor_part first, dg_tensor *const *items, int count)
{
    tensor_part *parts = ARENA_ARRAY(scratch(), tensor_part, count + 1);
    for (int i = 0; i <= count; i++) {
        parts[i] = i == 0 ? first : (tensor_part){"", items[i - 1]};
        tensor_expect_on_cpu(parts[i].tensor);
    }
    return tensor_new_composite(parts, count + 1);
}

static dg_tensor *sequence_of(dg_tensor *const *items, int count)
{
    return sequence_from((tensor_part){NO_ROWS, dg_bool(false)}, items, count);
}

static dg_tensor *sequence_of_rows(dg_tensor *rows)
{
    return sequence_from((tensor_part){ROWS, rows}, NULL, 0);
}

static bool starts_with(const dg_tensor *sequence, const char *kind)
{
    return strcmp(sequence->parts[0].name, kind) == 0;
}

dg_tensor *sequence_unknown(void)
{
    return sequence_from((tensor_part){UNKNOWN_ROWS, dg_zeros(DG_NO_SIZES, DG_BOOL)}, NULL, 0);
}

dg_tensor *sequence_appended(const dg_tensor *unknown, const dg_tensor *sequence)
{
    bool follows =
        sequence->part_count == 2 && sequence->parts[0].tensor == unknown->parts[0].tensor;
    return follows ? sequence->parts[1].tensor : NULL;
}

static bool rows_match(const dg_tensor *a, const dg_tensor *b)
{
    bool matches = a->dtype == b->dtype && rank_of(a) == rank_of(b);
    for (int axis = 1; matches && axis < rank_of(a); axis++)
        matches = sym_prove(sym_eq(size_of(a, axis), size_of(b, axis)));
    return matches;
}

/* Stacks all the items as rows, followed by `more` unless that is NULL. Returns NULL if their sizes
 * may differ. */
static dg_tensor *joined_rows(const dg_tensor *sequence, dg_tensor *more)
{
    if (starts_with(sequence, UNKNOWN_ROWS))
        return NULL;
    dg_tensor **blocks = ARENA_ARRAY(scratch(), dg_tensor *, sequence->part_count + 1);
    int count = 0;
    if (starts_with(sequence, ROWS))
        blocks[count++] = sequence->parts[0].tensor;
    for (int i = 1; i < sequence->part_count; i++)
        blocks[count++] = dg_unsqueeze(sequence->parts[i].tensor, 0);
    if (more)
        blocks[count++] = more;
    for (int i = 1; i < count; i++) {
        if (!rows_match(blocks[i], blocks[0]))
            return NULL;
    }
    return dg_cat(((dg_tensors){count, blocks}), 0);
}

dg_tensor *sequence_extended(const dg_tensor *sequence, dg_tensor *rows)
{
    dg_tensor *all = joined_rows(sequence, rows);
    return all ? sequence_of_rows(all) : NULL;
}

static const dg_tensor *sequence_input(const onnx_call *call)
{
    if (input(call, 0)->part_count == 0)
        malformed(call, "takes a sequence, not a tensor");
    return input(call, 0);
}

/* The first input's items as rows. NULL unless it starts with rows and all its items can be
 * stacked. */
static dg_tensor *rows_of(const onnx_call *call)
{
    return starts_with(sequence_input(call), ROWS) ? joined_rows(input(call, 0), NULL) : NULL;
}

/* The items of the first input, with room for one more. */
static dg_tensor **items_of(const onnx_call *call, int *count)
{
    const dg_tensor *sequence = sequence_input(call);
    if (starts_with(sequence, UNKNOWN_ROWS))
        refuse(call, "a sequence that a loop on data carries");
    dg_tensor *rows = sequence->parts[0].tensor;
    int64_t row_count = starts_with(sequence, ROWS)
                            ? sym_specialize(size_of(rows, 0), "it is a sequence's length")
                            : 0;
    if (row_count > MAX_ITEMS)
        refuse(call, "a sequence of more than %d items", MAX_ITEMS);
    *count = (int)row_count + sequence->part_count - 1;
    dg_tensor **items = ARENA_ARRAY(scratch(), dg_tensor *, *count + 1);
    for (int i = 0; i < *count; i++)
        items[i] =
            i < row_count ? dg_select(rows, 0, i) : sequence->parts[i - row_count + 1].tensor;
    return items;
}

/* Reads a position of at most `last`, which is also the default. A negative position counts back
 * from `count`. */
static int read_position(const onnx_call *call, int index, int count, int last)
{
    sym position = optional_input(call, index) ? input_int(call, index) : sym_const(last);
    SYM_REQUIRE(sym_and(sym_ge(position, sym_const(-count)), sym_le(position, sym_const(last))),
                "the place %s must lie within a sequence of %d", sym_text(position), count);
    int fixed = (int)sym_specialize(position, "it is a place in a sequence");
    return fixed < 0 ? fixed + count : fixed;
}

static void construct(onnx_call *call)
{
    call->outputs[0] = sequence_of(call->inputs, call->input_count);
}

static void length(onnx_call *call)
{
    dg_tensor *rows = rows_of(call);
    int count = 0;
    if (!rows)
        items_of(call, &count);
    call->outputs[0] = size_tensor(rows ? size_of(rows, 0) : sym_const(count), DG_INT64);
}

static void at(onnx_call *call)
{
    dg_tensor *rows = rows_of(call);
    if (rows) {
        call->outputs[0] = op_take(rows, 0, as_scalar(input(call, 1)));
        return;
    }
    int count = 0;
    dg_tensor **items = items_of(call, &count);
    call->outputs[0] = items[read_position(call, 1, count, count - 1)];
}

static void append(onnx_call *call)
{
    const dg_tensor *sequence = sequence_input(call);
    int count = sequence->part_count;
    dg_tensor **items = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 1; i <= count; i++)
        items[i - 1] = i < count ? sequence->parts[i].tensor : input(call, 1);
    call->outputs[0] = sequence_from(sequence->parts[0], items, count);
}

static void insert(onnx_call *call)
{
    if (!optional_input(call, 2)) {
        append(call);
        return;
    }
    int count = 0;
    dg_tensor **items = items_of(call, &count);
    int index = read_position(call, 2, count, count);
    for (int i = count; i > index; i--)
        items[i] = items[i - 1];
    items[index] = input(call, 1);
    call->outputs[0] = sequence_of(items, count + 1);
}

static void erase(onnx_call *call)
{
    int count = 0;
    dg_tensor **items = items_of(call, &count);
    for (int i = read_position(call, 1, count, count - 1); i < count; i++)
        items[i] = items[i + 1];
    call->outputs[0] = sequence_of(items, count - 1);
}

static void concatenate(onnx_call *call)
{
    bool stacks = flag_attribute(call, "new_axis", false);
    int64_t raw_axis = required_int_attribute(call, "axis");
    dg_tensor *rows = rows_of(call);
    dg_tensors parts = {0};
    if (!rows)
        parts.items = items_of(call, &parts.count);
    SYM_REQUIRE(sym_gt(rows ? size_of(rows, 0) : sym_const(parts.count), sym_const(0)),
                "a sequence must have items to be joined");
    int axis =
        tensor_wrap_axis(raw_axis, (rows ? rank_of(rows) - 1 : rank_of(parts.items[0])) + stacks);
    if (rows)
        call->outputs[0] = dg_flatten(move_axis(rows, 0, axis), axis, axis + !stacks);
    else
        call->outputs[0] = stacks ? dg_stack(parts, axis) : joined_ignoring_empty(parts, axis);
}

static void split_to_sequence(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, rank_of(x));
    dg_tensor *split = optional_input(call, 1);
    if (split && rank_of(split) > 0) {
        sym_vec lengths = required_ints(call, NULL, 1);
        call->outputs[0] = sequence_of(split_pieces(x, axis, lengths), lengths.count);
        return;
    }
    sym size = split ? input_int(call, 1) : sym_const(1);
    /* The specification ignores keepdims if a size is given, but PyTorch's export of unbind relies
     * on it. */
    bool keeps_axis = flag_attribute(call, "keepdims", true);
    if (sym_is(size, 1)) {
        dg_tensor *rows = move_axis(x, axis, 0);
        call->outputs[0] = sequence_of_rows(keeps_axis ? dg_unsqueeze(rows, axis + 1) : rows);
        return;
    }
    if (!keeps_axis)
        refuse(call, "keepdims = 0 and a size other than 1");
    dg_tensors pieces = {0};
    if (sym_branch(sym_gt(size_of(x, axis), sym_const(0)), "an empty axis gives no pieces"))
        pieces = dg_split(x, size, axis);
    call->outputs[0] = sequence_of(pieces.items, pieces.count);
}

const onnx_op onnx_sequences[] = {
    {"SequenceEmpty", construct, 0, .attributes = "dtype"},
    {"SequenceConstruct", construct, .max_inputs = ANY_NUMBER},
    {"SequenceLength", length, 1, .takes_sequences = true},
    {"SequenceAt", at, 2, .takes_sequences = true},
    {"SequenceInsert", insert, 3, .takes_sequences = true},
    {"SequenceErase", erase, 2, .takes_sequences = true},
    {"ConcatFromSequence", concatenate, 1, "axis new_axis", .takes_sequences = true},
    {"SplitToSequence", split_to_sequence, 2, .attributes = "axis keepdims"},
    {0},
};
