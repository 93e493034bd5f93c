/* The instructions that take registers to registers. Each is computed for all of a warp's lanes,
 * and then stored for the active ones. */
#include <math.h>

#include "tests/gpu/emulator/ptx.h"

#define LANEWISE(...)                                                                              \
    for (int i = 0; i < WARP; i++)                                                                 \
        out[i] = (uint64_t)(__VA_ARGS__);                                                          \
    return

#define HALF_NAN 0x7fff

typedef const uint64_t *const sources[4];

double ptx_real(uint64_t bits, ptx_type type)
{
    if (type.bits == 64) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (type.bits == 32 || type.kind == TYPE_BFLOAT)
        return float_of(type.kind == TYPE_TF32 ? bits >> 13 << 13 : bits << (32 - type.bits));
    float size = float_of((bits & 0x7fff) << 13) * 0x1p112F;
    if (size >= 0x1p16F)
        size = bits & 0x3ff ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

/* To the nearest even. */
static uint64_t half_bits(double value, int fraction, int least_exponent)
{
    uint64_t infinity = HALF_NAN >> fraction << fraction;
    uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return isnan(value) ? HALF_NAN : sign | infinity;
    int exponent = fabs(value) < ldexp(1, least_exponent) ? least_exponent : ilogb(value);
    uint64_t bits = (uint64_t)nearbyint(ldexp(fabs(value), fraction - exponent)) +
                    ((uint64_t)(exponent - least_exponent) << fraction);
    return sign | (bits < infinity ? bits : infinity);
}

static inline uint64_t bits_of(double value, ptx_type type)
{
    if (type.bits == 16)
        return type.kind == TYPE_BFLOAT ? half_bits(value, 7, -126) : half_bits(value, 10, -14);
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return type.bits == 32 ? bits_of_float((float)value) : bits;
}

static inline double real(uint64_t bits, ptx_type type)
{
    return type.kind == TYPE_FLOAT && type.bits == 32 ? float_of(bits) : ptx_real(bits, type);
}

static double extreme(const ptx_instruction *at, double a, double b)
{
    if (isnan(a) || isnan(b))
        return HAS(at, NaN) ? NAN : (isnan(a) ? b : a);
    return (a < b || (a == b && signbit(a))) == (at->op == OP_min) ? a : b;
}

static double flushed(const ptx_instruction *at, double value)
{
    return HAS(at, ftz) && fabs(value) < 0x1p-126 ? 0 : value;
}

/* A float64 has so many more bits that rounding twice is harmless, but for a fused product. */
static inline void calculate_floats(const ptx_instruction *at, sources in, uint64_t *restrict out)
{
    ptx_type type = at->types[0];
#define A real(in[0][i], type)
#define B real(in[1][i], type)
    if (type.is_pair)
        ptx_fault("the emulator has no arithmetic on pairs of floats");
    switch (at->op) {
    case OP_add:
        LANEWISE(bits_of(A + B, type));
    case OP_sub:
        LANEWISE(bits_of(A - B, type));
    case OP_mul:
        LANEWISE(bits_of(A * B, type));
    case OP_div:
        LANEWISE(bits_of(A / B, type));
    case OP_rcp:
        LANEWISE(bits_of(1 / A, type));
    case OP_sqrt:
        LANEWISE(bits_of(sqrt(A), type));
    case OP_ex2:
        LANEWISE(bits_of(flushed(at, exp2(A)), type));
    case OP_neg:
        LANEWISE(bits_of(-A, type));
    case OP_abs:
        LANEWISE(bits_of(fabs(A), type));
    case OP_copysign:
        LANEWISE(bits_of(copysign(B, A), type));
    case OP_min:
    case OP_max:
        LANEWISE(bits_of(extreme(at, A, B), type));
    case OP_fma:
        LANEWISE(bits_of(fma(A, B, real(in[2][i], type)), type));
    default:
        ptx_fault("the emulator has no such instruction for floats");
    }
#undef A
#undef B
}

static inline bool is_less(uint64_t a, uint64_t b, ptx_type type)
{
    return type.kind == TYPE_SIGNED ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t high_product(uint64_t a, uint64_t b, ptx_type type)
{
    __extension__ typedef unsigned __int128 wide;
    wide product = type.kind == TYPE_SIGNED ? (wide)(int64_t)a * (wide)(int64_t)b : (wide)a * b;
    return (uint64_t)(product >> type.bits);
}

static uint64_t divide(const ptx_instruction *at, uint64_t a, uint64_t b)
{
    bool is_signed = at->types[0].kind == TYPE_SIGNED;
    if (b == 0)
        return UINT64_MAX;
    uint64_t quotient = a / b;
    if (is_signed)
        quotient = b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    return at->op == OP_div ? quotient : a - quotient * b;
}

static inline uint64_t shift_right(uint64_t a, uint32_t count, ptx_type type)
{
    if (type.kind == TYPE_SIGNED)
        return (uint64_t)((int64_t)a >> (count < 64 ? count : 63));
    return count < 64 ? a >> count : 0;
}

/* The instructions that move fields of bits. */
static uint64_t rearrange(const ptx_instruction *at, uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    ptx_type type = at->types[0];
    uint64_t both = b << 32 | (uint32_t)a;
    if (at->op == OP_shf) {
        uint32_t count = HAS(at, wrap) || (uint32_t)c < 32 ? c & 31 : 32;
        return HAS(at, l) ? both << count >> 32 : both >> count;
    }
    if (at->op == OP_bfe) {
        type.bits = (uint8_t)c < 64 ? (uint8_t)c : 64;
        return type.bits ? extended(shift_right(a, (uint8_t)b, type), type) : 0;
    }
    if (at->op == OP_bfi) {
        uint64_t field = (uint8_t)c < 64 ? low_bits((uint8_t)d) << (uint8_t)c : 0;
        return (b & ~field) | (a << (c & 63) & field);
    }
    uint64_t result = 0;
    for (int byte = 0; byte < 4; byte++, c >>= 4) {
        uint8_t picked = (uint8_t)(both >> 8 * (c & 7));
        result |= (uint64_t)(c & 8 ? (picked >> 7) * UINT8_MAX : picked) << 8 * byte;
    }
    return result;
}

static inline uint64_t bounded(const ptx_instruction *at, uint64_t a, uint64_t b)
{
    uint64_t chosen = is_less(a, b, at->types[0]) == (at->op == OP_min) ? a : b;
    return HAS(at, relu) && (int64_t)chosen < 0 ? 0 : chosen;
}

static inline void calculate_integers(const ptx_instruction *at, sources in, uint64_t *restrict out)
{
    ptx_type type = at->types[0];
#define A extended(in[0][i], type)
#define B extended(in[1][i], type)
    switch (at->op) {
    case OP_add:
        LANEWISE(in[0][i] + in[1][i]);
    case OP_sub:
        LANEWISE(in[0][i] - in[1][i]);
    case OP_mul:
        LANEWISE(HAS(at, hi) ? high_product(A, B, type) : A * B);
    case OP_mad:
        LANEWISE((HAS(at, hi) ? high_product(A, B, type) : A * B) + in[2][i]);
    case OP_div:
    case OP_rem:
        LANEWISE(divide(at, A, B));
    case OP_neg:
        LANEWISE(-in[0][i]);
    case OP_abs:
        LANEWISE((int64_t)A < 0 ? -A : A);
    case OP_min:
    case OP_max:
        LANEWISE(bounded(at, A, B));
    case OP_and:
        LANEWISE(in[0][i] & in[1][i]);
    case OP_or:
        LANEWISE(in[0][i] | in[1][i]);
    case OP_xor:
        LANEWISE(in[0][i] ^ in[1][i]);
    case OP_not:
        LANEWISE(~in[0][i]);
    case OP_shl:
        LANEWISE((uint32_t)in[1][i] < 64 ? in[0][i] << (uint32_t)in[1][i] : 0);
    case OP_shr:
        LANEWISE(shift_right(A, (uint32_t)in[1][i], type));
    case OP_popc:
        LANEWISE(__builtin_popcountll(A));
    case OP_clz:
        LANEWISE(A ? __builtin_clzll(A) - (64 - type.bits) : type.bits);
    case OP_shf:
    case OP_bfe:
    case OP_bfi:
    case OP_prmt:
        LANEWISE(rearrange(at, A, in[1][i], in[2][i], in[3][i]));
    default:
        ptx_fault("the emulator has no such instruction for integers");
    }
}

static void calculate_pairs(const ptx_instruction *at, sources in, uint64_t *restrict out)
{
    ptx_row upper[3];
    for (int i = 0; i < WARP; i++) {
        upper[0][i] = in[0][i] >> 16;
        upper[1][i] = in[1][i] >> 16;
    }
    calculate_integers(at, (sources){upper[0], upper[1], in[2], in[3]}, upper[2]);
    calculate_integers(at, in, out);
    LANEWISE((uint16_t)out[i] | upper[2][i] << 16);
}

static inline void compare(const ptx_instruction *at, sources in, uint64_t *restrict out)
{
    /* For each comparison, a bit for each outcome that it holds for. */
    enum {
        LESS = 1,
        EQUAL = 2,
        MORE = 4,
        UNORDERED = 8
    };
    static const int ordered[] = {EQUAL, LESS | MORE, LESS, LESS | EQUAL, MORE, MORE | EQUAL};
    ptx_type type = at->types[0];
    int test = __builtin_ctzll(at->modifiers);
    if (type.is_pair || test > MOD_nan)
        ptx_fault("the emulator has no such comparison");
    int holds = ordered[test % MOD_equ] | (test >= MOD_equ ? UNORDERED : 0);
    if (test >= MOD_num)
        holds = test == MOD_nan ? UNORDERED : LESS | EQUAL | MORE;
    if (type.kind < TYPE_FLOAT) {
        LANEWISE((holds & (is_less(A, B, type) ? LESS : (A == B ? EQUAL : MORE))) != 0);
    }
    for (int i = 0; i < WARP; i++) {
        double a = real(in[0][i], type);
        double b = real(in[1][i], type);
        out[i] = (holds & ((a < b) * LESS | (a == b) * EQUAL | (a > b) * MORE |
                           isunordered(a, b) * UNORDERED)) != 0;
    }
#undef A
#undef B
}

static uint64_t saturated(double value, ptx_type to, ptx_type from)
{
    int bits = to.bits - (to.kind == TYPE_SIGNED);
    if (isnan(value))
        return to.bits == 64 || from.bits == 64 ? extended(UINT64_C(1) << (to.bits - 1), to) : 0;
    if (value >= ldexp(1, bits))
        return low_bits(bits);
    if (to.kind == TYPE_SIGNED)
        return value <= -ldexp(1, bits) ? ~low_bits(bits) : (uint64_t)(int64_t)value;
    return value <= 0 ? 0 : (uint64_t)value;
}

static uint64_t convert_one(const ptx_instruction *at, uint64_t bits)
{
    ptx_type to = at->types[0];
    ptx_type from = at->types[1];
    if (from.kind < TYPE_FLOAT) {
        bits = extended(bits, from);
        if (to.bits == 32)
            return bits_of_float(from.kind == TYPE_SIGNED ? (float)(int64_t)bits : (float)bits);
        return bits_of(from.kind == TYPE_SIGNED ? (double)(int64_t)bits : (double)bits, to);
    }
    double value = real(bits, from);
    if (to.kind == TYPE_TF32)
        return isnan(value) ? INT32_MAX : (bits + 0x1000) >> 13 << 13;
    if (HAS(at, rni) || HAS(at, rzi))
        value = HAS(at, rni) ? nearbyint(value) : trunc(value);
    if (HAS(at, rmi) || HAS(at, rpi))
        value = HAS(at, rmi) ? floor(value) : ceil(value);
    return to.kind < TYPE_FLOAT ? saturated(value, to, from) : bits_of(value, to);
}

static inline void convert(const ptx_instruction *at, sources in, uint64_t *restrict out)
{
    ptx_type to = at->types[0];
    ptx_type from = at->types[1];
    if (to.kind < TYPE_FLOAT && from.kind < TYPE_FLOAT) {
        LANEWISE(extended(extended(in[0][i], from), to));
    }
    LANEWISE(to.is_pair ? convert_one(at, in[0][i]) << 16 | convert_one(at, in[1][i])
                        : convert_one(at, in[0][i]));
}

/* Result number `part` of a move, which may join its sources or split its one. */
static inline void move(const ptx_instruction *at, sources in, uint64_t *restrict out, int part)
{
    int count = at->operand_count - 1;
    int bits = at->types[0].bits / count;
    if (count == 1 || at->first_count > 1) {
        LANEWISE(in[0][i] >> part * bits);
    }
    memset(out, 0, sizeof(ptx_row));
    for (int source = 0; source < count; source++)
        for (int i = 0; i < WARP; i++)
            out[i] |= (in[source][i] & low_bits(bits)) << source * bits;
}

VECTORISED static void calculate(const ptx_instruction *at, sources in, uint64_t *restrict out,
                                 int part)
{
    ptx_type type = at->types[0];
    if (at->op == OP_fma && type.bits == 32) {
        LANEWISE(bits_of_float(fmaf(float_of(in[0][i]), float_of(in[1][i]), float_of(in[2][i]))));
    }
    if (at->op == OP_selp) {
        LANEWISE(in[2][i] & 1 ? in[0][i] : in[1][i]);
    }
    if (at->op == OP_cvta) {
        uint64_t shift = HAS(at, to) ? -ptx_window(at) : ptx_window(at);
        LANEWISE(in[0][i] + shift);
    }
    if (at->op == OP_mov)
        move(at, in, out, part);
    else if (at->op == OP_cvt)
        convert(at, in, out);
    else if (at->op == OP_setp)
        compare(at, in, out);
    else if (type.kind >= TYPE_FLOAT)
        calculate_floats(at, in, out);
    else
        (type.is_pair ? calculate_pairs : calculate_integers)(at, in, out);
}

void ptx_calculate(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes)
{
    int first = at->first_count;
    sources in = {row_of(warp, at, first), row_of(warp, at, first + 1), row_of(warp, at, first + 2),
                  row_of(warp, at, first + 3)};
    for (int part = 0; part < first; part++) {
        ptx_row result;
        calculate(at, in, result, part);
        uint64_t *to = row_of(warp, at, part);
        if (lanes == ALL_LANES)
            memcpy(to, result, sizeof result);
        else
            EACH_LANE(lane, lanes)
                to[lane] = result[lane];
    }
}
