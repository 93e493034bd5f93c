/* A PTX module with one kernel, decoded, and the machine that runs it a warp at a time. */
#ifndef DIMGUARD_TESTS_GPU_EMULATOR_PTX_H
#define DIMGUARD_TESTS_GPU_EMULATOR_PTX_H

#include <setjmp.h>
#include <string.h>

#include "tests/gpu/emulator/mock.h"

#define WARP 32
#define ALL_LANES UINT32_MAX
#define MAX_OPERANDS 14
#define MAX_PARAMETERS 8
#define MAX_PARAMETER_BYTES 4096
#define MAX_THREADS 256
#define DEFAULT_SHARED_BYTES (48 << 10)
#define MAX_SHARED_BYTES (99 << 10) /* That of sm_86 and sm_89, which have the least. */

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `lane`.
#define EACH_LANE(lane, lanes)                                                                     \
    for (uint32_t left_ = (lanes), lane = 0; left_ && ((lane) = __builtin_ctz(left_), true);       \
         left_ &= left_ - 1)
// NOLINTEND(bugprone-macro-parentheses)

/* For loops over lanes, which are several times as fast with wide vectors and fused products. */
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

/* From shfl on, all of a warp's threads must come to the instruction. */
// clang-format off
#define PTX_OPS(X) \
    X(add) X(sub) X(mul) X(mad) X(div) X(rem) X(neg) X(abs) X(min) X(max) X(and) X(or) X(xor) \
    X(not) X(shl) X(shr) X(shf) X(bfe) X(bfi) X(prmt) X(popc) X(clz) X(fma) X(rcp) X(sqrt) \
    X(ex2) X(copysign) X(setp) X(selp) X(mov) X(cvt) X(cvta) X(ld) X(st) X(cp) X(bra) X(ret) \
    X(shfl) X(ldmatrix) X(mma) X(bar)

#define PTX_MODIFIERS(X) \
    X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan) \
    X(global) X(shared) X(param) X(local) X(rn) X(rna) X(rni) X(rzi) X(rmi) X(rpi) X(approx) \
    X(ftz) X(lo) X(hi) X(wide) X(to) X(NaN) X(relu) X(l) X(r) X(wrap) X(clamp) X(v2) X(v4) \
    X(uni) X(nc) X(sync) X(aligned) X(idx) X(async) X(cg) X(commit_group) X(wait_group) \
    X(wait_all) X(m8n8) X(x4) X(trans) X(row) X(col) X(m16n8k16) X(m16n8k8)
// clang-format on

// NOLINTBEGIN(readability-identifier-naming): they are spelled as in PTX.
#define AS_OP(name) OP_##name,
#define AS_MODIFIER(name) MOD_##name,
typedef enum ptx_op {
    PTX_OPS(AS_OP) OP_COUNT
} ptx_op;
typedef enum ptx_modifier {
    PTX_MODIFIERS(AS_MODIFIER) MOD_COUNT
} ptx_modifier;
// NOLINTEND(readability-identifier-naming)

#define HAS(instruction, name) ((instruction)->modifiers >> MOD_##name & 1)

typedef enum type_kind {
    TYPE_UNSIGNED,
    TYPE_SIGNED,
    TYPE_FLOAT,
    TYPE_BFLOAT,
    TYPE_TF32
} type_kind;

typedef struct ptx_type {
    type_kind kind;
    int bits;
    bool is_pair;
} ptx_type;

/* One register of each of a warp's threads. Bits above its width mean nothing. */
typedef uint64_t ptx_row[WARP];

enum {
    ROW_THREAD,
    ROW_BLOCK,
    ROW_FIRST_FREE
};

/* An operand is a row of registers; constants have rows too. Vectors are spread out. */
typedef struct ptx_instruction {
    ptx_op op;
    uint64_t modifiers;
    ptx_type types[2];
    int guard; /* The row of its predicate, or -1. */
    bool is_guard_negated;
    int operand_count;
    int first_count; /* How many of them its first operand gave. */
    int operands[MAX_OPERANDS];
    int64_t offsets[2]; /* Of its addresses, in their order. */
    const char *line;
} ptx_instruction;

typedef struct ptx_constant {
    int row;
    uint64_t value;
} ptx_constant;

typedef struct ptx_kernel {
    char *text;
    ptx_instruction *code;
    int instruction_count;
    ptx_constant *constants;
    int constant_count;
    int row_count;
    int parameter_count;
    size_t parameter_ends[MAX_PARAMETERS];
    size_t shared_bytes; /* Static. Dynamic shared memory follows it. */
    size_t local_bytes;
    unsigned max_threads;
    size_t max_dynamic_bytes;
} ptx_kernel;

typedef struct ptx_launch {
    const ptx_kernel *kernel;
    unsigned blocks;
    unsigned threads;
    size_t dynamic_bytes;
    _Alignas(16) char parameters[MAX_PARAMETER_BYTES];
} ptx_launch;

/* NULL if it has anything that the emulator does not know, and then `log` says what. */
ptx_kernel *ptx_parse(const char *ptx, char *log, size_t log_bytes);
void ptx_free(ptx_kernel *kernel);

/* Returns what went wrong, or NULL. One runs at a time. */
const char *ptx_run(const ptx_launch *launch);

/* For the files of this folder. */

/* Zeroed. It aborts if there is no memory. */
void *ptx_allocate(size_t count, size_t size);

/* Ends the launch. */
_Noreturn void ptx_fault(const char *what);

typedef struct ptx_warp {
    const ptx_launch *launch;
    int first_thread;
    ptx_row *rows;
    char *local;
} ptx_warp;

static inline uint64_t *row_of(const ptx_warp *warp, const ptx_instruction *at, int operand)
{
    return warp->rows[at->operands[operand]];
}

static inline uint64_t low_bits(int count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* To 64 bits, as the type says. */
static inline uint64_t extended(uint64_t value, ptx_type type)
{
    uint64_t sign = type.kind == TYPE_SIGNED ? UINT64_C(1) << (type.bits - 1) : 0;
    return ((value & low_bits(type.bits)) ^ sign) - sign;
}

static inline float float_of(uint64_t bits)
{
    float value = 0;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

/* A GPU keeps no NaN's payload. */
static inline uint64_t bits_of_float(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? INT32_MAX : bits;
}

double ptx_real(uint64_t bits, ptx_type type);

/* An instruction before OP_ld, for those lanes. */
void ptx_calculate(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes);

/* ld, st or cp. */
void ptx_access(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes);

/* The 16 bytes of shared memory that each thread of an ldmatrix names. */
void ptx_read_matrix_rows(const ptx_warp *warp, const ptx_instruction *at, uint16_t *rows);

void ptx_load_matrices(const ptx_warp *warp, const ptx_instruction *at);
void ptx_multiply_matrices(const ptx_warp *warp, const ptx_instruction *at);

/* A generic address has its space in its top byte, unless that is global. */
uint64_t ptx_window(const ptx_instruction *at);

/* Shared memory fails any access whose result would depend on how threads are scheduled. */
void shared_begin_block(size_t bytes);
void shared_pass_barrier(void);
char *shared_read(int thread, uint64_t address, size_t bytes);
char *shared_write(int thread, uint64_t address, size_t bytes);
void shared_start_copy(int thread, uint64_t address, const char *from, size_t bytes);
void shared_commit_copies(int thread);
void shared_await_copies(int thread, int pending_groups);

/* Where the host keeps that range of the GPU's memory; NULL unless one allocation has all of it. */
char *device_locate(uint64_t address, size_t bytes);

/* The address is one that the host cannot read. It is 0 if there is no room. */
uint64_t device_allocate(size_t bytes);
bool device_free(uint64_t address);

#endif
