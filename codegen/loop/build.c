/* The builder of the loop IR. */
#include "codegen/loop/loop.h"

#include <string.h>

#include "base/error.h"

/* Where a new value goes. */
typedef enum placement {
    PLACE_OUTERMOST, /* The outermost block that its operands allow. */
    PLACE_INSIDE_IF, /* Likewise, but not outside the innermost LOOP_IF. */
    PLACE_HERE,      /* The current block. It is never shared. */
} placement;

static loop_value *new_value(loop_function *fn, const loop_value *draft)
{
    loop_value *value = ARENA_COPY(fn->arena, loop_value, draft, 1);
    value->id = fn->value_count++;
    return value;
}

static loop_value *append(loop_function *fn, loop_block *block, loop_value *value)
{
    value->block = block;
    VEC_PUSH(fn->arena, &block->values, value);
    return value;
}

static loop_block *innermost_if(loop_block *block)
{
    while (block->header && block->header->op != LOOP_IF)
        block = block->parent;
    return block;
}

static loop_value **find_known(loop_function *fn, const loop_value *draft)
{
    int64_t key[4 + LOOP_MAX_OPERANDS] = {draft->op, draft->dtype, draft->lanes, draft->bits};
    for (int i = 0; i < draft->operand_count; i++)
        key[4 + i] = draft->operands[i]->id;
    return (loop_value **)map_at(fn->arena, &fn->known, key,
                                 sizeof key[0] * (size_t)(4 + draft->operand_count));
}

static loop_value *add(loop_function *fn, placement where, loop_value draft)
{
    while (draft.operand_count < LOOP_MAX_OPERANDS && draft.operands[draft.operand_count])
        ENSURE(!draft.operands[draft.operand_count++]->block->closed);
    if (where == PLACE_HERE)
        return append(fn, fn->current, new_value(fn, &draft));
    loop_value **known = find_known(fn, &draft);
    if (*known && !(*known)->block->closed)
        return *known;
    loop_block *block = where == PLACE_INSIDE_IF ? innermost_if(fn->current) : fn->body;
    for (int i = 0; i < draft.operand_count; i++)
        if (draft.operands[i]->block->depth > block->depth)
            block = draft.operands[i]->block;
    return *known = append(fn, block, new_value(fn, &draft));
}

static loop_value draft_of(loop_op op, dg_dtype dtype, int lanes, loop_value *a, loop_value *b,
                           loop_value *c)
{
    return (loop_value){.op = op, .dtype = dtype, .lanes = lanes, .operands = {a, b, c}};
}

static loop_value *add_with_bits(loop_function *fn, loop_value draft, int64_t bits)
{
    draft.bits = bits;
    return add(fn, PLACE_OUTERMOST, draft);
}

/* An op on up to three operands, lane by lane. */
static loop_value lanewise(loop_function *fn, loop_op op, dg_dtype dtype, loop_value *a,
                           loop_value *b, loop_value *c)
{
    loop_value draft = draft_of(op, dtype, 1, a, b, c);
    for (int i = 0; draft.operands[i]; i++)
        if (draft.operands[i]->lanes > draft.lanes)
            draft.lanes = draft.operands[i]->lanes;
    for (int i = 0; draft.operands[i]; i++)
        draft.operands[i] = loop_splat(fn, draft.operands[i], draft.lanes);
    return draft;
}

loop_function *loop_function_new(arena *owner, dg_dtype result)
{
    loop_function *fn = ARENA_NEW(owner, loop_function);
    fn->arena = owner;
    fn->result = result;
    fn->current = fn->body = ARENA_NEW(owner, loop_block);
    return fn;
}

loop_value *loop_parameter(loop_function *fn, dg_dtype dtype)
{
    loop_value *parameter = add_with_bits(fn, draft_of(LOOP_PARAMETER, dtype, 1, NULL, NULL, NULL),
                                          fn->parameters.count);
    VEC_PUSH(fn->arena, &fn->parameters, parameter);
    return parameter;
}

static loop_value *constant(loop_function *fn, dg_dtype dtype, int lanes, int64_t bits)
{
    return add_with_bits(fn, draft_of(LOOP_CONST, dtype, lanes, NULL, NULL, NULL), bits);
}

loop_value *loop_int(loop_function *fn, dg_dtype dtype, int64_t value)
{
    if (loop_is_float(dtype))
        return loop_number(fn, dtype, (double)value);
    int64_t wrapped = 0;
    element_store_int(dtype, &wrapped, value);
    return constant(fn, dtype, 1, element_load_int(dtype, &wrapped));
}

loop_value *loop_index(loop_function *fn, int64_t value)
{
    return constant(fn, DG_INT64, 1, value);
}

loop_value *loop_number(loop_function *fn, dg_dtype dtype, double value)
{
    ENSURE(loop_is_float(dtype));
    int64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return constant(fn, dtype, 1, bits);
}

double loop_const_number(const loop_value *constant)
{
    double value = 0;
    memcpy(&value, &constant->bits, sizeof value);
    return value;
}

loop_value *loop_lane(loop_function *fn, dg_dtype dtype, int lanes)
{
    return add(fn, PLACE_OUTERMOST, draft_of(LOOP_LANE, dtype, lanes, NULL, NULL, NULL));
}

loop_value *loop_splat(loop_function *fn, loop_value *x, int lanes)
{
    if (x->lanes == lanes)
        return x;
    ENSURE(x->lanes == 1);
    if (x->op == LOOP_CONST)
        return constant(fn, x->dtype, lanes, x->bits);
    return add(fn, PLACE_OUTERMOST, draft_of(LOOP_SPLAT, x->dtype, lanes, x, NULL, NULL));
}

loop_value *loop_shuffle(loop_function *fn, loop_op op, loop_value *x, int lane)
{
    if (x->lanes == 1)
        return x;
    int lanes = op == LOOP_EXTRACT ? 1 : x->lanes;
    return add_with_bits(fn, draft_of(op, x->dtype, lanes, x, NULL, NULL), lane);
}

loop_value *loop_part(loop_function *fn, loop_value *x, int first, int lanes)
{
    ENSURE(lanes > 1 && first + lanes <= x->lanes);
    return add_with_bits(fn, draft_of(LOOP_PART, x->dtype, lanes, x, NULL, NULL), first);
}

loop_value *loop_vector(loop_function *fn, loop_value *const *scalars, int lanes)
{
    loop_value *vector = scalars[0];
    for (int i = 1; i < lanes; i++)
        vector = loop_select(fn, loop_with_int(fn, LOOP_EQ, loop_lane(fn, DG_INT32, lanes), i),
                             scalars[i], vector);
    return vector;
}

loop_value *loop_interleave(loop_function *fn, loop_value *a, loop_value *b, int width, bool odd)
{
    ENSURE(a->lanes == b->lanes && width < a->lanes);
    return add_with_bits(fn, draft_of(LOOP_INTERLEAVE, a->dtype, a->lanes, a, b, NULL),
                         odd ? -width : width);
}

loop_value *loop_zip(loop_function *fn, loop_value *a, loop_value *b, int part, int parts)
{
    ENSURE(a->lanes == b->lanes && part < parts && parts <= 2);
    return add_with_bits(fn, draft_of(LOOP_ZIP, a->dtype, 2 * a->lanes / parts, a, b, NULL), part);
}

loop_value *loop_deinterleave(loop_function *fn, loop_value *x, int ways)
{
    ENSURE(x->lanes % (4 * ways) == 0);
    return ways == 1 ? x : loop_shuffle(fn, LOOP_DEINTERLEAVE, x, ways);
}

loop_value *loop_load_alternate(loop_function *fn, loop_value *pointer, dg_dtype dtype, int lanes)
{
    loop_value *low = loop_load(fn, pointer, dtype, lanes, NULL);
    loop_value *high = loop_load(fn, loop_address(fn, pointer, dtype, loop_index(fn, lanes - 1)),
                                 dtype, lanes, NULL);
    return add_with_bits(fn, draft_of(LOOP_ALTERNATE, dtype, lanes, low, high, NULL), 0);
}

loop_value *loop_any(loop_function *fn, loop_value *mask)
{
    if (mask->lanes == 1)
        return mask;
    return add(fn, PLACE_OUTERMOST, draft_of(LOOP_ANY, DG_BOOL, 1, mask, NULL, NULL));
}

loop_value *loop_unary(loop_function *fn, loop_op op, loop_value *x)
{
    return add(fn, PLACE_OUTERMOST, lanewise(fn, op, x->dtype, x, NULL, NULL));
}

static bool is_int(const loop_value *x, int64_t value)
{
    return x->op == LOOP_CONST && !loop_is_float(x->dtype) && x->bits == value;
}

/* Whether `x op identity` is x. */
static bool is_identity(loop_op op, const loop_value *identity)
{
    if (op == LOOP_MUL || op == LOOP_DIV || (op == LOOP_AND && identity->dtype == DG_BOOL))
        return is_int(identity, 1);
    return (op == LOOP_ADD || op == LOOP_SUB || op == LOOP_OR) && is_int(identity, 0);
}

loop_value *loop_binary(loop_function *fn, loop_op op, loop_value *a, loop_value *b)
{
    ENSURE(a->dtype == b->dtype);
    bool compares = op >= LOOP_EQ && op <= LOOP_MUL_OVERFLOWS;
    loop_value draft = lanewise(fn, op, compares ? DG_BOOL : a->dtype, a, b, NULL);
    if (is_identity(op, b))
        return draft.operands[0];
    if (op != LOOP_SUB && op != LOOP_DIV && is_identity(op, a))
        return draft.operands[1];
    return add(fn, PLACE_OUTERMOST, draft);
}

loop_value *loop_with_int(loop_function *fn, loop_op op, loop_value *a, int64_t b)
{
    return loop_binary(fn, op, a, loop_int(fn, a->dtype, b));
}

loop_value *loop_with_number(loop_function *fn, loop_op op, loop_value *a, double b)
{
    return loop_binary(fn, op, a, loop_number(fn, a->dtype, b));
}

loop_value *loop_fma(loop_function *fn, loop_value *a, loop_value *b, loop_value *c)
{
    if (!loop_is_float(a->dtype))
        return loop_binary(fn, LOOP_ADD, loop_binary(fn, LOOP_MUL, a, b), c);
    return add(fn, PLACE_OUTERMOST, lanewise(fn, LOOP_FMA, a->dtype, a, b, c));
}

loop_value *loop_dot(loop_function *fn, loop_value *words, loop_value *factors)
{
    ENSURE(words->dtype == DG_INT32 && (factors->dtype == DG_INT16 || factors->dtype == DG_INT8));
    int lanes = factors->lanes * (int)dg_dtype_size(factors->dtype) / (int)sizeof(int32_t);
    return add(fn, PLACE_OUTERMOST,
               draft_of(LOOP_DOT, DG_INT32, lanes, loop_splat(fn, words, lanes), factors, NULL));
}

loop_value *loop_byte_dot(loop_function *fn, loop_value *unsigned_bytes, loop_value *signed_bytes,
                          loop_value *sums)
{
    return add_with_bits(fn,
                         lanewise(fn, LOOP_BYTE_DOT, DG_INT32, unsigned_bytes, signed_bytes, sums),
                         fn->has_byte_dots);
}

loop_value *loop_signed_byte_dot(loop_function *fn, loop_value *a, loop_value *b, loop_value *sums)
{
    ENSURE(fn->has_signed_byte_dots);
    return add(fn, PLACE_OUTERMOST, lanewise(fn, LOOP_SIGNED_BYTE_DOT, DG_INT32, a, b, sums));
}

loop_value *loop_select(loop_function *fn, loop_value *condition, loop_value *yes, loop_value *no)
{
    ENSURE(condition->dtype == DG_BOOL && yes->dtype == no->dtype);
    return add(fn, PLACE_OUTERMOST, lanewise(fn, LOOP_SELECT, yes->dtype, condition, yes, no));
}

loop_value *loop_min(loop_function *fn, loop_value *a, loop_value *b)
{
    return loop_select(fn, loop_binary(fn, LOOP_LT, b, a), b, a);
}

loop_value *loop_max(loop_function *fn, loop_value *a, loop_value *b)
{
    return loop_select(fn, loop_binary(fn, LOOP_LT, a, b), b, a);
}

loop_value *loop_convert(loop_function *fn, loop_value *x, dg_dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    return add(fn, PLACE_OUTERMOST, lanewise(fn, LOOP_CONVERT, dtype, x, NULL, NULL));
}

loop_value *loop_truncate(loop_function *fn, loop_value *x)
{
    return add(fn, PLACE_OUTERMOST, lanewise(fn, LOOP_TRUNCATE, DG_INT32, x, NULL, NULL));
}

loop_value *loop_bitcast(loop_function *fn, loop_value *x, dg_dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    int bytes = x->lanes * (int)dg_dtype_size(x->dtype);
    int size = (int)dg_dtype_size(dtype);
    ENSURE(bytes % size == 0);
    return add(fn, PLACE_OUTERMOST, draft_of(LOOP_BITCAST, dtype, bytes / size, x, NULL, NULL));
}

loop_value *loop_library(loop_function *fn, const char *name, loop_value *a, loop_value *b)
{
    if (fn->library)
        return fn->library(fn, name, a, b);
    loop_value draft = lanewise(fn, LOOP_LIBRARY, a->dtype, a, b, NULL);
    draft.name = arena_format(fn->arena, "%s%s", name, a->dtype == DG_FLOAT32 ? "f" : "");
    return add(fn, PLACE_HERE, draft);
}

loop_value *loop_address(loop_function *fn, loop_value *pointer, dg_dtype element,
                         loop_value *offset)
{
    ENSURE(pointer->dtype == LOOP_POINTER && offset->dtype == DG_INT64 && offset->lanes == 1);
    if (is_int(offset, 0))
        return pointer;
    return add_with_bits(fn, draft_of(LOOP_ADDRESS, LOOP_POINTER, 1, pointer, offset, NULL),
                         (int64_t)dg_dtype_size(element));
}

loop_value *loop_load(loop_function *fn, loop_value *pointer, dg_dtype dtype, int lanes,
                      loop_value *mask)
{
    /* LLVM 22 folds a masked load into an op that has the same mask, and may then unfold it without
     * the mask. So hide from it that the masks are the same. */
    if (mask && mask->lanes > 1 && fn->has_mask_registers)
        mask = loop_unary(fn, LOOP_OPAQUE, mask);
    return add(fn, PLACE_INSIDE_IF, draft_of(LOOP_LOAD, dtype, lanes, pointer, mask, NULL));
}

loop_value *loop_gather(loop_function *fn, loop_value *pointer, dg_dtype dtype, loop_value *offsets)
{
    return add(fn, PLACE_INSIDE_IF,
               draft_of(LOOP_GATHER, dtype, offsets->lanes, pointer, offsets, NULL));
}

loop_value *loop_load_invariant(loop_function *fn, loop_value *pointer, dg_dtype dtype)
{
    return add(fn, PLACE_OUTERMOST, draft_of(LOOP_LOAD, dtype, 1, pointer, NULL, NULL));
}

loop_value *loop_load_ordered(loop_function *fn, loop_value *pointer, dg_dtype dtype)
{
    return loop_load_vector_ordered(fn, pointer, dtype, 1);
}

loop_value *loop_load_vector_ordered(loop_function *fn, loop_value *pointer, dg_dtype dtype,
                                     int lanes)
{
    return add(fn, PLACE_HERE, draft_of(LOOP_LOAD, dtype, lanes, pointer, NULL, NULL));
}

void loop_store(loop_function *fn, loop_value *pointer, loop_value *value, loop_value *mask)
{
    ENSURE(!mask || mask->lanes == value->lanes);
    /* Where LLVM 22 sees a mask of one lane, it writes a narrowed integer at its former width. */
    if (mask && mask->lanes > 1 && fn->has_mask_registers && value->dtype != DG_FLOAT32 &&
        dg_dtype_size(value->dtype) < sizeof(int64_t))
        mask = loop_unary(fn, LOOP_OPAQUE, mask);
    add(fn, PLACE_HERE, draft_of(LOOP_STORE, LOOP_VOID, 1, pointer, value, mask));
}

void loop_prefetch(loop_function *fn, loop_value *pointer)
{
    add(fn, PLACE_HERE, draft_of(LOOP_PREFETCH, LOOP_VOID, 1, pointer, NULL, NULL));
}

loop_value *loop_variable(loop_function *fn, loop_value *initial)
{
    loop_value *variable = add(
        fn, PLACE_HERE, draft_of(LOOP_VARIABLE, initial->dtype, initial->lanes, NULL, NULL, NULL));
    loop_set(fn, variable, initial);
    return variable;
}

loop_value *loop_get(loop_function *fn, loop_value *variable)
{
    return add(fn, PLACE_HERE,
               draft_of(LOOP_GET, variable->dtype, variable->lanes, variable, NULL, NULL));
}

void loop_set(loop_function *fn, loop_value *variable, loop_value *value)
{
    ENSURE(variable->dtype == value->dtype);
    value = loop_splat(fn, value, variable->lanes);
    add(fn, PLACE_HERE, draft_of(LOOP_SET, LOOP_VOID, 1, variable, value, NULL));
}

void loop_call(loop_function *fn, loop_value *function, loop_value *const *arguments, int count)
{
    ENSURE(count < LOOP_MAX_OPERANDS);
    loop_value draft = draft_of(LOOP_CALL, LOOP_VOID, 1, function, NULL, NULL);
    for (int i = 0; i < count; i++)
        draft.operands[1 + i] = arguments[i];
    add(fn, PLACE_HERE, draft);
}

void loop_return(loop_function *fn, loop_value *value)
{
    add(fn, PLACE_HERE, draft_of(LOOP_RETURN, LOOP_VOID, 1, value, NULL, NULL));
}

/* The header is added to its parent only at loop_end, so that values hoisted meanwhile precede
 * it. */
static loop_value *open_block(loop_function *fn, loop_value draft)
{
    draft.operand_count = draft.operands[1] ? 2 : 1;
    loop_value *header = new_value(fn, &draft);
    loop_block *body = ARENA_NEW(fn->arena, loop_block);
    *body = (loop_block){.parent = fn->current, .header = header, .depth = fn->current->depth + 1};
    fn->current = header->block = header->body = body;
    return header;
}

loop_value *loop_for(loop_function *fn, loop_tag tag, loop_value *begin, loop_value *end, int step)
{
    loop_value draft = draft_of(LOOP_FOR, DG_INT64, 1, begin, end, NULL);
    draft.tag = tag;
    draft.bits = step;
    return open_block(fn, draft);
}

loop_value *loop_parallel(loop_function *fn, loop_value *task)
{
    return loop_for(fn, LOOP_PARALLEL, task, NULL, 1);
}

void loop_if(loop_function *fn, loop_value *condition)
{
    ENSURE(condition->dtype == DG_BOOL && condition->lanes == 1);
    open_block(fn, draft_of(LOOP_IF, LOOP_VOID, 1, condition, NULL, NULL));
}

void loop_end(loop_function *fn)
{
    loop_block *body = fn->current;
    body->closed = true;
    fn->current = body->parent;
    VEC_PUSH(fn->arena, &fn->current->values, body->header);
}

loop_value *loop_coordinate(loop_function *fn, loop_op op)
{
    return add(fn, PLACE_OUTERMOST, draft_of(op, DG_INT64, 1, NULL, NULL, NULL));
}

loop_value *loop_shared(loop_function *fn, int bytes)
{
    return add_with_bits(fn, draft_of(LOOP_SHARED, LOOP_POINTER, 1, NULL, NULL, NULL), bytes);
}

void loop_synchronise(loop_function *fn, loop_op op)
{
    add(fn, PLACE_HERE, draft_of(op, LOOP_VOID, 1, NULL, NULL, NULL));
}

loop_value *loop_warp_shuffle(loop_function *fn, loop_value *word, loop_value *member)
{
    return add(fn, PLACE_HERE, draft_of(LOOP_WARP_SHUFFLE, DG_UINT32, 1, word, member, NULL));
}

void loop_await_copies(loop_function *fn, int pending_groups)
{
    add(fn, PLACE_HERE,
        (loop_value){
            .op = LOOP_AWAIT_COPIES, .dtype = LOOP_VOID, .lanes = 1, .bits = pending_groups});
}

void loop_async_copy(loop_function *fn, loop_value *to, loop_value *from, loop_value *condition)
{
    loop_value *bytes =
        loop_select(fn, condition, loop_int(fn, DG_INT32, 16), loop_int(fn, DG_INT32, 0));
    add(fn, PLACE_HERE, draft_of(LOOP_ASYNC_COPY, LOOP_VOID, 1, to, from, bytes));
}

loop_value *loop_pack_halves(loop_function *fn, dg_dtype dtype, loop_value *low, loop_value *high)
{
    return add_with_bits(fn, draft_of(LOOP_PACK_HALVES, DG_UINT32, 1, low, high, NULL), dtype);
}

loop_value *loop_load_matrices(loop_function *fn, loop_value *row, bool transposes)
{
    loop_value draft = draft_of(LOOP_LOAD_MATRICES, DG_UINT32, 4, row, NULL, NULL);
    draft.bits = transposes;
    return add(fn, PLACE_HERE, draft);
}

loop_value *loop_mma(loop_function *fn, dg_dtype dtype, loop_value *const *operands)
{
    loop_value draft =
        draft_of(LOOP_MMA, DG_FLOAT32, LOOP_MMA_OPERANDS - LOOP_MMA_WORDS, NULL, NULL, NULL);
    draft.bits = dtype;
    for (int i = 0; i < LOOP_MMA_OPERANDS; i++)
        draft.operands[i] = operands[i];
    return add(fn, PLACE_HERE, draft);
}
