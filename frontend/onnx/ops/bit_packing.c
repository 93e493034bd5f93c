/* Pack and Unpack. Along an axis, each group of codes is read as the digits of one number in base
 * `radix`. The numbers' bits are concatenated, and cut into words of 8 or 32 bits. The least
 * significant digit or bit always comes first. */
#include "frontend/onnx/translate.h"

typedef struct packing {
    int64_t radix;
    int64_t group; /* Codes per number. */
    int64_t width; /* Bits per number. */
} packing;

static packing packing_of(const onnx_call *call)
{
    if (onnx_find_attribute(call, "bits")) {
        int64_t bits = positive_attribute(call, "bits");
        if (bits > 8 || onnx_find_attribute(call, "radix") ||
            onnx_find_attribute(call, "group_size"))
            malformed(call, "needs either 1 to 8 bits, or a radix and a group_size");
        return (packing){(int64_t)1 << bits, 1, bits};
    }
    packing form = {positive_attribute(call, "radix"), positive_attribute(call, "group_size"), 0};
    if (form.radix < 2 || form.radix > UINT8_MAX + 1)
        malformed(call, "needs a radix from 2 to 256");
    int64_t numbers = 1;
    for (int64_t i = 0; i < form.group; i++) {
        if (__builtin_mul_overflow(numbers, form.radix, &numbers))
            malformed(call, "has groups that do not fit 63 bits");
    }
    while ((numbers - 1) >> form.width)
        form.width++;
    return form;
}

static dg_tensor *place_values(int64_t radix, int64_t count)
{
    return dg_pow(dg_integer(radix), dg_arange(0, count, 1));
}

/* Along the last axis, each number becomes `count` digits. */
static dg_tensor *to_digits(dg_tensor *numbers, int64_t radix, int64_t count)
{
    dg_tensor *quotients = dg_floor_divide(dg_unsqueeze(numbers, -1), place_values(radix, count));
    return dg_flatten(dg_remainder(quotients, dg_integer(radix)), -2, -1);
}

/* The inverse of to_digits. It first truncates or zero-pads the last axis to `length` numbers. */
static dg_tensor *from_digits(dg_tensor *digits, int64_t radix, int64_t count, sym length)
{
    digits = dg_pad(digits, DG_SHAPE(0, sym_sub(sym_scale(length, count), size_of(digits, -1))), 0);
    digits = dg_unflatten(digits, -1, DG_SHAPE(length, count));
    return dg_sum(dg_mul(digits, place_values(radix, count)), DG_AXES(-1), false);
}

static int64_t word_bits(const onnx_call *call, dg_dtype dtype)
{
    if (dtype != DG_UINT8 && dtype != DG_UINT32)
        refuse(call, "words of %s", dg_dtype_name(dtype));
    return 8 * (int64_t)dg_dtype_size(dtype);
}

static void pack(onnx_call *call)
{
    dg_tensor *x = integer_input(call, 0);
    int axis = axis_attribute(call, "axis", -1, rank_of(x));
    packing form = packing_of(call);
    dg_dtype dtype = dtype_attribute(call, "output_type", DG_UINT8);
    int64_t word = word_bits(call, dtype);
    x = converted(move_axis(x, axis, -1), DG_INT64);
    sym groups = sym_ceil_div(size_of(x, -1), sym_const(form.group));
    dg_tensor *bits = to_digits(from_digits(x, form.radix, form.group, groups), 2, form.width);
    dg_tensor *words = from_digits(bits, 2, word, sym_ceil_div(size_of(bits, -1), sym_const(word)));
    call->outputs[0] = converted(move_axis(words, -1, axis), dtype);
}

static void unpack(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", -1, rank_of(x));
    packing form = packing_of(call);
    int64_t word = word_bits(call, x->dtype);
    sym count = input_int(call, 1);
    require_nonnegative_size(count);
    sym groups = sym_ceil_div(count, sym_const(form.group));
    sym words = sym_ceil_div(sym_scale(groups, form.width), sym_const(word));
    SYM_REQUIRE(sym_eq(size_of(x, axis), words), "for %s codes, axis %d of %s must have %s words",
                sym_text(count), axis, shape_text(&x->shape), sym_text(words));
    dg_tensor *bits = to_digits(converted(move_axis(x, axis, -1), DG_INT64), 2, word);
    dg_tensor *codes = to_digits(from_digits(bits, 2, form.width, groups), form.radix, form.group);
    call->outputs[0] = converted(move_axis(dg_narrow(codes, -1, 0, count), -1, axis), DG_UINT8);
}

const onnx_op onnx_bit_packing[] = {
    {"Pack", pack, 1, .attributes = "axis bits group_size output_type radix"},
    {"Unpack", unpack, 2, .attributes = "axis bits group_size radix"},
    {0},
};
