/* Lowers a kernel's indices and elements to the loop IR. A schedule opens loops and binds index
 * symbols to them. This folder then computes elements at positions expressed in those symbols. */
#ifndef DIMGUARD_CODEGEN_LOWER_LOWER_H
#define DIMGUARD_CODEGEN_LOWER_LOWER_H

#include "codegen/fusion/position.h"
#include "codegen/loop/loop.h"

typedef enum argument_kind {
    ARGUMENT_SIZE,
    ARGUMENT_BUFFER,
    ARGUMENT_WEIGHTS,
    ARGUMENT_MICROKERNEL,
    ARGUMENT_PARTIALS, /* `size` bytes of workspace, the same for all of a kernel's launches. */
} argument_kind;

typedef struct kernel_argument {
    argument_kind kind;
    sym size;
    const void *referent; /* By kind: a fused_node, packed_weights or a microkernel_config. */
} kernel_argument;

/* A kernel's code, and all that the host needs to launch it. */
typedef struct lowered_kernel {
    loop_function *function; /* An rt_kernel_fn. */
    VEC(kernel_argument) arguments;
    sym tasks;
    sym scratch_bytes;
    bool uses_partials; /* On a GPU: it uses the buffer of partial results. */
} lowered_kernel;

typedef struct lowering {
    arena *arena;
    sym_env *env;
    const codegen_target *target;
    lowered_kernel *kernel;
    loop_function *fn;
    loop_value *argument_list;
    loop_value *task;
    loop_value *scratch;

    /* Inside a vector loop, its index stands for the first lane and is a multiple of `lanes`. */
    const sym_symbol *lane_symbol;
    int lanes;
    loop_value *mask; /* NULL if all lanes are active; at least one always is. */

    /* While a loop copies rows that lie far apart: its index. Loads then prefetch a later row. */
    const sym_symbol *prefetched_row;

    map arguments;
    map indices;
    map indexed_atoms; /* Memoises lower_atom_uses_index. */
    map locals;
    map elements;     /* The values computed so far, by node and position. */
    map in_registers; /* By local node: its value at the current position, or NULL. */
    map inlined;      /* The nodes given to lower_inline. */
    map tied_weights; /* Packed weights, by their product. */
} lowering;

/* Starts a kernel, and opens its parallel loop. */
void lower_begin(lowering *lower, arena *owner, const codegen_target *target, sym_env *env);
lowered_kernel *lower_finish(lowering *lower);

/* Adds a kernel argument, unless the kernel has it already, and returns its value. */
loop_value *lower_add_argument(lowering *lower, kernel_argument argument);
loop_value *lower_argument(lowering *lower, argument_kind kind, const void *referent);

sym lower_round_up(sym a, int64_t multiple);
sym lower_aligned_bytes(dg_dtype dtype, sym count);

/* Sets aside scratch memory. */
loop_value *lower_scratch(lowering *lower, dg_dtype dtype, sym count);

typedef struct memory_ref {
    loop_value *base;
    sym offset;
} memory_ref;

/* Declares where a local node's current row is stored. The node's first `split` axes number the
 * rows. A product is read only at the current column, so `column` is its offset in the row. */
void lower_declare_local(lowering *lower, const fused_node *node, memory_ref row, int split,
                         sym column);

void lower_replace_local(lowering *lower, const fused_node *node, const fused_node *old);

/* Indices. */

/* Gives an index a value, which holds until it is given another. */
void lower_set_index(lowering *lower, sym index, loop_value *value);

/* A new index symbol for a value, which must be below `extent` wherever it matters. */
sym lower_bind(lowering *lower, const char *name, loop_value *value, sym extent);

/* The expression's value in the first lane, as an int64. */
loop_value *lower_scalar(lowering *lower, sym a);

/* The expression's value in every lane, or a scalar if they agree. It is an int32 if its range
 * fits. */
loop_value *lower_integer(lowering *lower, sym a);
loop_value *lower_condition(lowering *lower, sym condition);

/* 0, stride, 2 * stride, ... */
loop_value *lower_lane_steps(lowering *lower, sym stride, dg_dtype dtype);

/* The element at that offset, in every lane. */
loop_value *lower_load(lowering *lower, loop_value *base, dg_dtype dtype, sym offset);
loop_value *lower_address(lowering *lower, loop_value *base, dg_dtype dtype, sym offset);

/* Prefetches the same element in a later row, if it is linear in `prefetched_row`. */
void lower_prefetch_later_row(lowering *lower, memory_ref element, dg_dtype dtype);

/* Stores neighbouring elements from the active lanes. */
void lower_store(lowering *lower, loop_value *base, sym offset, loop_value *value);

/* Opens a serial loop from 0 to the extent, and returns its index. No load is hoisted to where it
 * would run for an empty loop. */
sym lower_loop(lowering *lower, const char *name, sym extent);
void lower_loop_end(lowering *lower, sym extent);

/* Elements. */

/* The address of an element of a stored node. */
memory_ref lower_locate(lowering *lower, const fused_node *node, const position *pos);

/* Reads the element if the node is stored, and otherwise computes it. */
loop_value *lower_element(lowering *lower, const fused_node *node, const position *pos);

/* Computes the element even if the node is stored. */
loop_value *lower_compute(lowering *lower, const fused_node *node, const position *pos);

/* Reads an element of a constant from the packed weights of its `tied_product`. */
loop_value *lower_tied_weight(lowering *lower, const fused_node *constant, const position *pos);

/* An elementwise node's element, if what is known of its operands saves work; otherwise NULL. */
loop_value *lower_strength_reduce(lowering *lower, const fused_node *node, const position *pos);

/* Records the value as that element, until the current block ends. */
void lower_provide(lowering *lower, const fused_node *node, const position *pos, loop_value *value);

/* For local nodes that get no memory. After lower_hold, every read of the node gives `value`. After
 * lower_inline, the node is recomputed wherever it is read. */
void lower_hold(lowering *lower, const fused_node *node, loop_value *value);
void lower_inline(lowering *lower, const fused_node *node);

/* Clears the cached elements. Needed when an index or a held node changes value within one
 * block. */
void lower_forget_elements(lowering *lower);

/* Computes and stores the element of a stored node. */
void lower_produce(lowering *lower, const fused_node *node, const position *pos);

/* A running reduction, separate in each lane. A wider vector is folded before it is added. */
typedef struct accumulator {
    ir_op combine;
    loop_value *variable;
} accumulator;

accumulator accumulator_new(lowering *lower, ir_op combine, dg_dtype dtype, int lanes);
void accumulator_add(lowering *lower, const accumulator *total, loop_value *value,
                     loop_value *mask);
loop_value *accumulator_across_lanes(lowering *lower, const accumulator *total);

#endif
