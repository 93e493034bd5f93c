/* The loop IR: functions of nested loops over scalar and vector values, which schedules build and
 * the emitter turns into LLVM IR. It mentions neither the graph nor its symbols, so a function's
 * text identifies it, and any thread can compile it.
 *
 * The builder does the only optimisation: it eliminates common subexpressions, and hoists each
 * value to the outermost block that its operands allow. */
#ifndef DIMGUARD_CODEGEN_LOOP_LOOP_H
#define DIMGUARD_CODEGEN_LOOP_LOOP_H

#include "base/dtype.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

/* The types beyond dg_dtype's. A bool is a byte in memory, and a half (float16 or bfloat16) is only
 * its bits. */
#define LOOP_POINTER ((dg_dtype)DTYPE_COUNT)
#define LOOP_VOID ((dg_dtype)(DTYPE_COUNT + 1))

static inline bool loop_is_float(dg_dtype dtype)
{
    return dtype == DG_FLOAT32 || dtype == DG_FLOAT64;
}

#define LOOP_MAX_OPERANDS 18

typedef enum loop_op {
    LOOP_CONST,     /* `bits` in every lane: an int64, or a double's. */
    LOOP_PARAMETER, /* The function's parameter number `bits`. */
    LOOP_LANE,      /* 0, 1, 2, ... */
    LOOP_SPLAT,
    LOOP_ROTATE,       /* Lane i takes lane i + `bits`. */
    LOOP_EXTRACT,      /* Lane number `bits`. */
    LOOP_PART,         /* The lanes from number `bits` on. */
    LOOP_DEINTERLEAVE, /* See loop_deinterleave. */
    LOOP_INTERLEAVE,   /* See loop_interleave. */
    LOOP_ZIP,          /* See loop_zip. */
    LOOP_ALTERNATE,    /* The even lanes of one operand, then the odd lanes of the other. */
    LOOP_ANY,          /* Whether any lane is true. */

    /* The machine's own arithmetic, signed or not as the dtype is. Integers wrap. */
    LOOP_ADD,
    LOOP_SUB,
    LOOP_MUL,
    LOOP_DIV, /* DIV and REM truncate. Integer operands must be unable to trap. */
    LOOP_REM,
    LOOP_AND,
    LOOP_OR,
    LOOP_XOR,
    LOOP_SHL,
    LOOP_SHR,
    LOOP_EQ, /* From here to LOOP_MUL_OVERFLOWS the result is bool. Only NE holds for a NaN. */
    LOOP_NE,
    LOOP_LT,
    LOOP_LE,
    LOOP_ADD_OVERFLOWS,
    LOOP_MUL_OVERFLOWS,
    LOOP_NEG, /* From here to LOOP_LIBRARY: floats only. */
    LOOP_ABS,
    LOOP_SQRT,
    LOOP_FLOOR,
    LOOP_CEIL,
    LOOP_ROUND,
    LOOP_FMA,      /* a * b + c, fused where the target can. */
    LOOP_LIBRARY,  /* The C library's function `name`, lane by lane. */
    LOOP_DOT,      /* See loop_dot. */
    LOOP_BYTE_DOT, /* See loop_byte_dot. */
    LOOP_SIGNED_BYTE_DOT,
    LOOP_SELECT,
    /* Never to bool. To or from a half only with `converts_float16`. Float to integer saturates,
     * with NaN as 0. A pointer gives its address as an int64. */
    LOOP_CONVERT,
    LOOP_TRUNCATE, /* A float to an int32, which must hold it. */
    LOOP_BITCAST,
    LOOP_OPAQUE, /* Its operand, hidden from LLVM, which then cannot recompute or fold it. */

    /* Memory need not be aligned, except to its element on a GPU. A load or store may have a mask
     * as one more operand. */
    LOOP_ADDRESS,  /* pointer, offset in units of `bits` bytes */
    LOOP_LOAD,     /* pointer */
    LOOP_GATHER,   /* pointer, offsets in elements */
    LOOP_STORE,    /* pointer, value */
    LOOP_PREFETCH, /* pointer, which need not be valid */

    LOOP_VARIABLE,
    LOOP_GET, /* variable */
    LOOP_SET, /* variable, value */

    LOOP_CALL,   /* pointer to a function, arguments... */
    LOOP_RETURN, /* value, unless the function gives none */
    LOOP_FOR,    /* begin, end, with a step of `bits`. Inside its body, its value is the index. */
    LOOP_IF,     /* condition */

    /* Only in GPU kernels. */
    LOOP_THREAD,       /* threadIdx.x */
    LOOP_BLOCK,        /* blockIdx.x */
    LOOP_SHARED,       /* The block's shared array of `bits` bytes; for 0, the dynamic one. */
    LOOP_BARRIER,      /* All of the block's threads wait for each other. */
    LOOP_WARP_SHUFFLE, /* word, lane. The word that this lane of the warp supplies. */
    /* shared pointer, global pointer, bytes. Starts to fill 16 aligned bytes of shared memory:
     * `bytes` from the global pointer, and then zeros. */
    LOOP_ASYNC_COPY,
    LOOP_COMMIT_COPIES, /* The thread's copies since the last one become a group. */
    LOOP_AWAIT_COPIES,  /* Waits until at most `bits` of the thread's groups are pending. */
    LOOP_LOAD_MATRICES, /* shared pointer. PTX's ldmatrix of four, transposed if `bits`. */
    LOOP_MAXIMUM,       /* Of floats. NaN if either is. */
    LOOP_PACK_HALVES,   /* low, high. Two float32 as one word of halves of the dtype `bits`. */
    LOOP_APPROX_EXP2,   /* 2^x for float32, within 2 ulps. Denormals are flushed to 0. */
    LOOP_MMA, /* words..., sums... A warp's 16 by 8 product of the dtype `bits`, as in PTX. */
    LOOP_OP_COUNT,
} loop_op;

typedef enum loop_tag {
    LOOP_SERIAL,
    LOOP_VECTOR,   /* Its body handles a step's worth of elements, one in each lane. */
    LOOP_PARALLEL, /* Its iterations are a launch's tasks. The one operand is this task's number. */
} loop_tag;

typedef struct loop_value loop_value;

typedef struct loop_block {
    struct loop_block *parent;
    loop_value *header; /* The LOOP_FOR or LOOP_IF; NULL for a function's body. */
    int depth;
    bool closed;
    VEC(loop_value *) values;
} loop_block;

struct loop_value {
    int id; /* Counts from 0 in its function. */
    loop_op op;
    dg_dtype dtype;
    int lanes;
    int operand_count;
    loop_value *operands[LOOP_MAX_OPERANDS];
    int64_t bits; /* The op's immediate; see loop_op. */
    const char *name;
    loop_tag tag;
    loop_block *block;
    loop_block *body;
};

typedef struct loop_function {
    arena *arena;
    dg_dtype result;
    VEC(loop_value *) parameters;
    loop_block *body;
    int value_count;

    bool converts_float16; /* The target converts it to and from float32 in hardware. */
    bool has_mask_registers;
    bool has_byte_dots;
    bool has_signed_byte_dots;
    bool hides_indices; /* LLVM is kept from rewriting the loops' induction variables. */
    bool is_gpu_kernel;
    int argument_count; /* For a GPU kernel, whose first parameter holds them by value. */
    int threads;        /* Per block. Goes into RT_GPU_NEEDS, with the two fields below. */
    int shared_bytes;
    bool uses_partials;
    bool has_approx_exp; /* A softmax may use LOOP_APPROX_EXP2. */

    /* If set, loop_library emits inline code through this instead of calling the C library. */
    loop_value *(*library)(struct loop_function *fn, const char *name, loop_value *a,
                           loop_value *b);

    /* Private to the builder. */
    loop_block *current;
    map known; /* The values so far, for common subexpression elimination. */
} loop_function;

loop_function *loop_function_new(arena *owner, dg_dtype result);
loop_value *loop_parameter(loop_function *fn, dg_dtype dtype);

/* Both results are in the function's arena. Equal keys mean equal functions, and a key is quicker
 * to build than the text. */
const char *loop_function_text(const loop_function *fn);
text loop_function_key(const loop_function *fn);

/* Values. Where one operand is a vector, a scalar one is splat. */

loop_value *loop_int(loop_function *fn, dg_dtype dtype, int64_t value);
loop_value *loop_index(loop_function *fn, int64_t value); /* An int64. */
loop_value *loop_number(loop_function *fn, dg_dtype dtype, double value);
loop_value *loop_lane(loop_function *fn, dg_dtype dtype, int lanes);
loop_value *loop_splat(loop_function *fn, loop_value *x, int lanes);
loop_value *loop_shuffle(loop_function *fn, loop_op op, loop_value *x, int lane);
loop_value *loop_part(loop_function *fn, loop_value *x, int first, int lanes);

loop_value *loop_vector(loop_function *fn, loop_value *const *scalars, int lanes);

/* Interleaves groups of `width` lanes from a and b: the even groups of each, or the odd ones. */
loop_value *loop_interleave(loop_function *fn, loop_value *a, loop_value *b, int width, bool odd);

/* Alternates the lanes of a and b. The result's pieces of 16 bytes go round-robin to `parts`
 * vectors, and this gives number `part`. With two parts, no lane leaves its piece, which is
 * quickest. */
loop_value *loop_zip(loop_function *fn, loop_value *a, loop_value *b, int part, int parts);

/* Deinterleaves each group of 4 * `ways` lanes: lane i goes to part i % `ways`, and the parts
 * follow one another. */
loop_value *loop_deinterleave(loop_function *fn, loop_value *x, int ways);

/* Loads every other element, and reads nothing past the last of them. Hoisted as loop_load is. */
loop_value *loop_load_alternate(loop_function *fn, loop_value *pointer, dg_dtype dtype, int lanes);

loop_value *loop_any(loop_function *fn, loop_value *mask);

loop_value *loop_unary(loop_function *fn, loop_op op, loop_value *x);
loop_value *loop_binary(loop_function *fn, loop_op op, loop_value *a, loop_value *b);
loop_value *loop_fma(loop_function *fn, loop_value *a, loop_value *b, loop_value *c);
loop_value *loop_select(loop_function *fn, loop_value *condition, loop_value *yes, loop_value *no);
loop_value *loop_convert(loop_function *fn, loop_value *x, dg_dtype dtype);
loop_value *loop_truncate(loop_function *fn, loop_value *x);
loop_value *loop_bitcast(loop_function *fn, loop_value *x, dg_dtype dtype); /* The same bytes. */

/* Each int32 of `words` is two int16 or four uint8, matching the int16 or int8 lanes of `factors`.
 * Each result lane is the dot product of one word with as many adjacent factors. An int8 must be
 * from -64 to 64, and the target's `products_per_lane` must allow four. */
loop_value *loop_dot(loop_function *fn, loop_value *words, loop_value *factors);

/* All three operands are int32. Adds to each lane of `sums` the dot product of four unsigned bytes
 * with four signed bytes. Unless the function `has_byte_dots`, each lane of `sums` is two int16,
 * which take two products each and must not overflow. */
loop_value *loop_byte_dot(loop_function *fn, loop_value *unsigned_bytes, loop_value *signed_bytes,
                          loop_value *sums);

/* The same for two sets of signed bytes, in a function that `has_signed_byte_dots`. */
loop_value *loop_signed_byte_dot(loop_function *fn, loop_value *a, loop_value *b, loop_value *sums);

/* With a constant of a's dtype as the second operand. */
loop_value *loop_with_int(loop_function *fn, loop_op op, loop_value *a, int64_t b);
loop_value *loop_with_number(loop_function *fn, loop_op op, loop_value *a, double b);

/* If either is NaN, these give `a`. */
loop_value *loop_min(loop_function *fn, loop_value *a, loop_value *b);
loop_value *loop_max(loop_function *fn, loop_value *a, loop_value *b);

/* `name` is that of the float64 function, and `b` may be NULL. */
loop_value *loop_library(loop_function *fn, const char *name, loop_value *a, loop_value *b);

/* The value of a LOOP_CONST of a float dtype. */
double loop_const_number(const loop_value *constant);

/* Memory. A mask may be NULL. */

loop_value *loop_address(loop_function *fn, loop_value *pointer, dg_dtype element,
                         loop_value *offset);

/* These two loads may be reused, and hoisted out of loops up to the innermost LOOP_IF. So nothing
 * in that block may write what they read, except after them in the same iteration. */
loop_value *loop_load(loop_function *fn, loop_value *pointer, dg_dtype dtype, int lanes,
                      loop_value *mask);
loop_value *loop_gather(loop_function *fn, loop_value *pointer, dg_dtype dtype,
                        loop_value *offsets);

/* Loads a scalar that is never written and always valid to read. It is hoisted out of any block. */
loop_value *loop_load_invariant(loop_function *fn, loop_value *pointer, dg_dtype dtype);

/* Loads that stay in order with stores. */
loop_value *loop_load_ordered(loop_function *fn, loop_value *pointer, dg_dtype dtype);
loop_value *loop_load_vector_ordered(loop_function *fn, loop_value *pointer, dg_dtype dtype,
                                     int lanes);

void loop_store(loop_function *fn, loop_value *pointer, loop_value *value, loop_value *mask);
void loop_prefetch(loop_function *fn, loop_value *pointer);

/* Variables and control. */

loop_value *loop_variable(loop_function *fn, loop_value *initial);
loop_value *loop_get(loop_function *fn, loop_value *variable);
void loop_set(loop_function *fn, loop_value *variable, loop_value *value);

void loop_call(loop_function *fn, loop_value *function, loop_value *const *arguments, int count);
void loop_return(loop_function *fn, loop_value *value);

/* Each of these opens a block, which loop_end closes. The first two return the index. */
loop_value *loop_for(loop_function *fn, loop_tag tag, loop_value *begin, loop_value *end, int step);
loop_value *loop_parallel(loop_function *fn, loop_value *task);
void loop_if(loop_function *fn, loop_value *condition);
void loop_end(loop_function *fn);

/* GPUs. */

#define LOOP_MMA_WORDS 6 /* Four of the left operand, and two of the right. */
#define LOOP_MMA_OPERANDS (LOOP_MMA_WORDS + 4)

loop_value *loop_coordinate(loop_function *fn, loop_op op); /* LOOP_THREAD or LOOP_BLOCK */
loop_value *loop_shared(loop_function *fn, int bytes);

/* LOOP_BARRIER or LOOP_COMMIT_COPIES. Only a LOOP_IF keeps loads from moving across it. */
void loop_synchronise(loop_function *fn, loop_op op);
void loop_await_copies(loop_function *fn, int pending_groups);

loop_value *loop_warp_shuffle(loop_function *fn, loop_value *word, loop_value *member);

/* Where the condition is false, writes zeros, and `from` need not be valid. */
void loop_async_copy(loop_function *fn, loop_value *to, loop_value *from, loop_value *condition);

loop_value *loop_pack_halves(loop_function *fn, dg_dtype dtype, loop_value *low, loop_value *high);

/* Loads four words per thread. Each thread supplies the address of one 16-byte row, and each eight
 * rows are a matrix. */
loop_value *loop_load_matrices(loop_function *fn, loop_value *row, bool transposes);

/* Gives the four sums as a vector. float32 is rounded to TF32. */
loop_value *loop_mma(loop_function *fn, dg_dtype dtype, loop_value *const *operands);

#endif
