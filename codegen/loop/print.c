/* Prints the loop IR: as text, which --dump shows, and as a key that identifies a function. */
#include <inttypes.h>
#include <string.h>

#include "codegen/loop/loop.h"

static const char *const op_names[LOOP_OP_COUNT] = {
    [LOOP_CONST] = "const",
    [LOOP_PARAMETER] = "parameter",
    [LOOP_LANE] = "lane",
    [LOOP_SPLAT] = "splat",
    [LOOP_ROTATE] = "rotate",
    [LOOP_EXTRACT] = "extract",
    [LOOP_PART] = "part",
    [LOOP_DEINTERLEAVE] = "deinterleave",
    [LOOP_INTERLEAVE] = "interleave",
    [LOOP_ZIP] = "zip",
    [LOOP_ALTERNATE] = "alternate",
    [LOOP_ANY] = "any",
    [LOOP_ADD] = "add",
    [LOOP_SUB] = "sub",
    [LOOP_MUL] = "mul",
    [LOOP_DIV] = "div",
    [LOOP_REM] = "rem",
    [LOOP_AND] = "and",
    [LOOP_OR] = "or",
    [LOOP_XOR] = "xor",
    [LOOP_SHL] = "shl",
    [LOOP_SHR] = "shr",
    [LOOP_EQ] = "eq",
    [LOOP_NE] = "ne",
    [LOOP_LT] = "lt",
    [LOOP_LE] = "le",
    [LOOP_ADD_OVERFLOWS] = "add_overflows",
    [LOOP_MUL_OVERFLOWS] = "mul_overflows",
    [LOOP_NEG] = "neg",
    [LOOP_ABS] = "abs",
    [LOOP_SQRT] = "sqrt",
    [LOOP_FLOOR] = "floor",
    [LOOP_CEIL] = "ceil",
    [LOOP_ROUND] = "round",
    [LOOP_FMA] = "fma",
    [LOOP_LIBRARY] = "library",
    [LOOP_DOT] = "dot",
    [LOOP_BYTE_DOT] = "byte_dot",
    [LOOP_SIGNED_BYTE_DOT] = "signed_byte_dot",
    [LOOP_SELECT] = "select",
    [LOOP_CONVERT] = "convert",
    [LOOP_TRUNCATE] = "truncate",
    [LOOP_BITCAST] = "bitcast",
    [LOOP_OPAQUE] = "opaque",
    [LOOP_ADDRESS] = "address",
    [LOOP_LOAD] = "load",
    [LOOP_GATHER] = "gather",
    [LOOP_STORE] = "store",
    [LOOP_PREFETCH] = "prefetch",
    [LOOP_VARIABLE] = "variable",
    [LOOP_GET] = "get",
    [LOOP_SET] = "set",
    [LOOP_CALL] = "call",
    [LOOP_RETURN] = "return",
    [LOOP_FOR] = "for",
    [LOOP_IF] = "if",
    [LOOP_THREAD] = "thread",
    [LOOP_BLOCK] = "block",
    [LOOP_SHARED] = "shared",
    [LOOP_BARRIER] = "barrier",
    [LOOP_WARP_SHUFFLE] = "warp_shuffle",
    [LOOP_ASYNC_COPY] = "async_copy",
    [LOOP_COMMIT_COPIES] = "commit_copies",
    [LOOP_AWAIT_COPIES] = "await_copies",
    [LOOP_LOAD_MATRICES] = "load_matrices",
    [LOOP_MAXIMUM] = "maximum",
    [LOOP_PACK_HALVES] = "pack_halves",
    [LOOP_APPROX_EXP2] = "approx_exp2",
    [LOOP_MMA] = "mma",
};

static const char *const tag_names[] = {
    [LOOP_SERIAL] = "serial", [LOOP_VECTOR] = "vector", [LOOP_PARALLEL] = "parallel"};

static void print_type(text *out, const loop_value *value)
{
    text_add(out, value->dtype == LOOP_POINTER ? "pointer" : dg_dtype_name(value->dtype));
    if (value->lanes > 1)
        text_format(out, "x%d", value->lanes);
}

/* A constant is printed where it is used. */
static void print_operand(text *out, const loop_value *value)
{
    if (value->op != LOOP_CONST) {
        text_format(out, "v%d", value->id);
        return;
    }
    if (loop_is_float(value->dtype))
        text_format(out, "%.17g", loop_const_number(value));
    else
        text_format(out, "%" PRId64, value->bits);
    if (value->dtype != DG_INT64 || value->lanes > 1) {
        text_add(out, ":");
        print_type(out, value);
    }
}

static void print_value(text *out, const loop_value *value)
{
    if (value->op == LOOP_FOR) {
        text_format(out, "for %s v%d =", tag_names[value->tag], value->id);
    } else if (value->dtype == LOOP_VOID) {
        text_add(out, op_names[value->op]);
    } else {
        text_format(out, "v%d: ", value->id);
        print_type(out, value);
        text_format(out, " = %s", value->name ? value->name : op_names[value->op]);
    }
    for (int i = 0; i < value->operand_count; i++) {
        text_add(out, i == 0 ? " " : ", ");
        print_operand(out, value->operands[i]);
    }
    if (value->bits != 0)
        text_format(out, " [%" PRId64 "]", value->bits);
    text_add(out, "\n");
}

static void print_block(text *out, const loop_block *block)
{
    for (int i = 0; i < block->values.count; i++) {
        const loop_value *value = block->values.items[i];
        if (value->op == LOOP_CONST)
            continue;
        text_format(out, "%*s", 2 * block->depth + 4, "");
        print_value(out, value);
        if (value->body)
            print_block(out, value->body);
    }
}

const char *loop_function_text(const loop_function *fn)
{
    text out = {.owner = fn->arena};
    print_block(&out, fn->body);
    return text_string(&out);
}

static void add_block_key(text *key, const loop_block *block)
{
    text_add_bytes(key, &block->values.count, sizeof block->values.count);
    for (int i = 0; i < block->values.count; i++) {
        const loop_value *value = block->values.items[i];
        int words[6 + LOOP_MAX_OPERANDS] = {value->id,    value->op,  value->dtype,
                                            value->lanes, value->tag, value->operand_count};
        for (int k = 0; k < value->operand_count; k++)
            words[6 + k] = value->operands[k]->id;
        text_add_bytes(key, words, sizeof(int) * (size_t)(6 + value->operand_count));
        text_add_bytes(key, &value->bits, sizeof value->bits);
        if (value->name)
            text_add_bytes(key, value->name, strlen(value->name) + 1);
        if (value->body)
            add_block_key(key, value->body);
    }
}

text loop_function_key(const loop_function *fn)
{
    text key = {.owner = fn->arena};
    int needs[] = {fn->threads, fn->shared_bytes, fn->uses_partials};
    text_add_bytes(&key, needs, sizeof needs);
    add_block_key(&key, fn->body);
    return key;
}
