/* The loop IR: functions of nested loops over scalar and vector values, which schedules build and
 * the emitter turns into LLVM IR. It mentions neither the graph nor its symbols, so a function's
 * text identifies it, and any thread can compile it.
 *
 * The builder does the only optimising there is: it reuses equal values, and places each in the
 * outermost block that its operands allow. */
#ifndef DIMGUARD_CODEGEN_LOOP_LOOP_H
#define DIMGUARD_CODEGEN_LOOP_LOOP_H

#include "base/dtype.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

/* The types beyond dg_dtype's. A bool is a byte in memory, and a half is only its bits. */
#define LOOP_POINTER ((dg_dtype)DTYPE_COUNT)
#define LOOP_VOID ((dg_dtype)(DTYPE_COUNT + 1))

static inline bool loop_is_float(dg_dtype dtype)
{
    return dtype == DG_FLOAT32 || dtype == DG_FLOAT64;
}

#define LOOP_MAX_OPERANDS 12

typedef enum loop_op {
    LOOP_CONST,     /* `bits` in every lane: an int64, or a double's. */
    LOOP_PARAMETER, /* The function's parameter number `bits`. */
    LOOP_LANE,      /* 0, 1, 2, ... */
    LOOP_SPLAT,
    LOOP_ROTATE,  /* Lane i takes lane i + `bits`. */
    LOOP_EXTRACT, /* Lane number `bits`. */
    LOOP_PART,    /* The lanes from number `bits` on. */
    LOOP_DEAL,    /* See loop_deal. */
    LOOP_WEAVE,   /* See loop_weave. */
    LOOP_ANY,

    /* The machine's own arithmetic, signed or not as the dtype is. Integers wrap. */
    LOOP_ADD,
    LOOP_SUB,
    LOOP_MUL,
    LOOP_DIV, /* Like the next, it truncates, and its integer operands must be unable to trap. */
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
    LOOP_SELECT,
    /* Neither to bool, nor to or from a half, but for `converts_float16`. Floats saturate, with NaN
     * as 0. A pointer gives its address as an int64. */
    LOOP_CONVERT,
    LOOP_TRUNCATE, /* A float to an int32, which must hold it. */
    LOOP_BITCAST,
    LOOP_OPAQUE, /* Its operand, which LLVM then keeps in a register instead of deriving it anew. */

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
    LOOP_THREAD,   /* Its number in its block. */
    LOOP_BLOCK,    /* Its number in its launch. */
    LOOP_SHARED,   /* The block's one array of `bits` bytes; for 0, that which the launch sizes. */
    LOOP_BARRIER,  /* All of the block's threads wait for each other. */
    LOOP_EXCHANGE, /* word, member. The word that this member of the warp gives. */
    /* shared pointer, global pointer, bytes. Starts to fill 16 aligned bytes: so many from there,
     * and then zeros. */
    LOOP_COPY_LATER,
    LOOP_COMMIT_COPIES, /* The thread's copies since the last one become a group. */
    LOOP_AWAIT_COPIES,  /* Until at most `bits` of its groups are under way. */
    LOOP_LOAD_MATRICES, /* shared pointer. PTX's ldmatrix of four, transposed if `bits`. */
    LOOP_MAXIMUM,       /* Of floats. NaN if either is. */
    LOOP_PACK_HALVES,   /* low, high. Two float32 as one word of halves of the dtype `bits`. */
    LOOP_ROUGH_EXP2,    /* Of a float32, within 2 ulps, and 0 in place of a denormal. */
    LOOP_MMA, /* words..., sums... A warp's 16 by 8 product of the dtype `bits`, as in PTX. */
    LOOP_OP_COUNT,
} loop_op;

typedef enum loop_tag {
    LOOP_SERIAL,
    LOOP_VECTOR,   /* Its body handles a step's worth of elements, one in each lane. */
    LOOP_PARALLEL, /* A launch runs its iterations; the one operand says which this one is. */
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
    int64_t bits;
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

    bool converts_float16; /* The target has instructions for it, to and from float32. */
    bool has_mask_registers;
    bool has_byte_dots;
    bool is_gpu_kernel;
    int argument_count; /* Of a GPU kernel, whose first parameter holds them by value. */
    int threads;        /* Of its block. With the next two, it goes into RT_GPU_NEEDS. */
    int shared_bytes;
    bool uses_partials;
    bool has_rough_exp; /* A softmax's powers may come from LOOP_ROUGH_EXP2. */

    /* If set, it builds what loop_library would call. */
    loop_value *(*library)(struct loop_function *fn, const char *name, loop_value *a,
                           loop_value *b);

    /* The builder's own. */
    loop_block *current;
    map known;
} loop_function;

loop_function *loop_function_new(arena *owner, dg_dtype result);
loop_value *loop_parameter(loop_function *fn, dg_dtype dtype);

/* Both are in the function's arena. Equal keys mean equal functions, and are quicker to make. */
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

/* Takes groups of `width` lanes from a and b in turn: the even ones of each, or the odd ones. */
loop_value *loop_weave(loop_function *fn, loop_value *a, loop_value *b, int width, bool odd);

/* Deals each 4 * `hands` lanes to that many hands, one lane at a time, and lists hand after hand.
 */
loop_value *loop_deal(loop_function *fn, loop_value *x, int hands);

loop_value *loop_any(loop_function *fn, loop_value *mask);

loop_value *loop_unary(loop_function *fn, loop_op op, loop_value *x);
loop_value *loop_binary(loop_function *fn, loop_op op, loop_value *a, loop_value *b);
loop_value *loop_fma(loop_function *fn, loop_value *a, loop_value *b, loop_value *c);
loop_value *loop_select(loop_function *fn, loop_value *condition, loop_value *yes, loop_value *no);
loop_value *loop_convert(loop_function *fn, loop_value *x, dg_dtype dtype);
loop_value *loop_truncate(loop_function *fn, loop_value *x);
loop_value *loop_bitcast(loop_function *fn, loop_value *x, dg_dtype dtype); /* The same bytes. */

/* Each int32 of `words` is two int16 or four uint8, as `factors` has lanes of int16 or int8. Gives
 * the sum of their products with as many neighbouring factors. An int8 must be from -64 to 64, and
 * the target's `products_per_lane` must allow four. */
loop_value *loop_dot(loop_function *fn, loop_value *words, loop_value *factors);

/* All three are int32. Adds to `sums` the products of the four unsigned bytes in each lane of the
 * first with the four signed ones of the second. Unless the function `has_byte_dots`, each lane of
 * the sums is two int16, which take two products each and must not overflow. */
loop_value *loop_byte_dot(loop_function *fn, loop_value *unsigned_bytes, loop_value *signed_bytes,
                          loop_value *sums);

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

/* These two may be reused and moved out of loops, as far as the innermost LOOP_IF. So nothing in
 * that block may write what they read, except after them in the same iteration. */
loop_value *loop_load(loop_function *fn, loop_value *pointer, dg_dtype dtype, int lanes,
                      loop_value *mask);
loop_value *loop_gather(loop_function *fn, loop_value *pointer, dg_dtype dtype,
                        loop_value *offsets);

/* A scalar that nothing writes and that is always there to read. It moves out of any block. */
loop_value *loop_load_invariant(loop_function *fn, loop_value *pointer, dg_dtype dtype);

/* Loads that stay in order with stores. */
loop_value *loop_load_now(loop_function *fn, loop_value *pointer, dg_dtype dtype);
loop_value *loop_load_vector_now(loop_function *fn, loop_value *pointer, dg_dtype dtype, int lanes);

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

loop_value *loop_exchange(loop_function *fn, loop_value *word, loop_value *member);

/* Unless the condition holds it gives zeros, and `from` need not be valid. */
void loop_copy_later(loop_function *fn, loop_value *to, loop_value *from, loop_value *condition);

loop_value *loop_pack_halves(loop_function *fn, dg_dtype dtype, loop_value *low, loop_value *high);

/* Four words. Each thread names one row of 16 bytes, and each eight rows are a matrix. */
loop_value *loop_load_matrices(loop_function *fn, loop_value *row, bool transposes);

/* Gives the four sums as a vector. float32 is rounded to TF32. */
loop_value *loop_mma(loop_function *fn, dg_dtype dtype, loop_value *const *operands);

#endif
