/* The kernel IR: what one kernel computes, as stages over named axes. It leaves the order of the
 * loops to a schedule. What a stage computes at one place is an expression of fused nodes. */
#ifndef DIMGUARD_CODEGEN_KERNEL_KERNEL_H
#define DIMGUARD_CODEGEN_KERNEL_KERNEL_H

#include "codegen/formats/formats.h"
#include "codegen/fusion/position.h"

typedef struct kernel_axis kernel_axis;

/* A node's element at a place, which is written in the axes' indices. */
typedef struct kernel_operand {
    const fused_node *node;
    position place;
    const kernel_axis *lies_along; /* It steps to the next element in memory; or NULL. */
    packed_weights *weights;       /* Its storage format, if it is packed while compiling. */
    const fused_node *alias;       /* Of a result: the value whose memory it is stored in. */
} kernel_operand;

struct kernel_axis {
    const char *name;
    sym index; /* 0 if the extent is 1. */
    sym extent;

    /* Bounds that differ from row to row. It ends at an element of `limit`, plus the bias. Or a row
     * takes only its own block, of the size `chunk`. */
    kernel_operand limit;
    int limit_bias;
    sym chunk;

    /* Made by a schedule: it runs over `outer`, and then over `inner` so many lanes at a time. */
    const kernel_axis *outer;
    const kernel_axis *inner;
    int lanes;
};

/* What an axis is to a stage. One that a stage has no use for has the extent 1. */
typedef enum axis_role {
    ROLE_BATCH, /* All stages share it and the next. Each batch has its own right operand. */
    ROLE_ROW,
    ROLE_LINE,   /* The part of a row that cannot be walked as one with its columns; or taps. */
    ROLE_COLUMN, /* Neighbours lie side by side. A reduction of rows takes it and the lines. */
    ROLE_DEPTH,  /* What a product or a reduction of columns takes, or a scan runs along. */
    ROLE_COUNT,
} axis_role;

typedef enum stage_op {
    KERNEL_MAP,     /* Stores `mapped`. Its operands are the transposing views in that. */
    KERNEL_REDUCE,  /* Reduces its operand, after storing `mapped` if it has one. */
    KERNEL_PRODUCT, /* Sums products of two operands, or pools one. The next stage stores them. */
    KERNEL_RESCALE, /* Brings a carried product to the scale of this block of keys. */
    KERNEL_SCAN,
    KERNEL_SORT,
    KERNEL_SCATTER, /* Its operands are the places and the updates. */
} stage_op;

#define MOST_STAGE_OPERANDS 4

typedef struct kernel_stage {
    stage_op op;
    const kernel_axis *axes[ROLE_COUNT];
    position place;
    int operand_count;
    kernel_operand operands[MOST_STAGE_OPERANDS];
    kernel_operand mapped; /* Its node may be NULL, like the next one's. */
    kernel_operand result;

    int code_size; /* As fused_node's `stage_code`. */
    bool is_plain; /* As fused_node's. */
} kernel_stage;

/* What hides keys from a row of scores, so that their weights are exactly 0. */
typedef struct kernel_mask {
    kernel_operand operand; /* Its node is NULL if nothing does. */
    bool hides_if;          /* Of a bool. Otherwise it is added, and hides if at most the next. */
    double hiding;
} kernel_mask;

/* A softmax and the product that it weighs, as one reduction over the keys with three values: the
 * highest score so far, the sum of the powers, and the weighted sum. */
typedef struct kernel_stream {
    const kernel_axis *keys; /* NULL if the kernel has none. */
    const kernel_stage *maximum;
    const kernel_stage *sum;
    const kernel_stage *product;
    kernel_mask mask;
} kernel_stream;

typedef struct kernel_ir {
    arena *arena;
    sym_env *env;
    const codegen_target *target;
    const fused_kernel *source;
    const char *kind; /* Such as "map" or "attention". */
    VEC(kernel_axis *) axes;
    VEC(kernel_stage *) stages;
    kernel_stream stream;
} kernel_ir;

kernel_ir *kernel_describe(arena *owner, const fused_graph *fused, const fused_kernel *source);

/* In the kernel's arena. */
const char *kernel_text(const kernel_ir *kernel);

static inline sym stage_extent(const kernel_stage *stage, axis_role role)
{
    return stage->axes[role]->extent;
}

static inline ir_op stage_combine(const kernel_stage *stage)
{
    const fused_node *node = stage->result.node;
    return node->windows ? node->windows->combine
                         : (fused_is_product(node) ? IR_ADD : node->ir->combine);
}

static inline bool axis_has_own_bounds(const kernel_axis *axis)
{
    return axis->limit.node || !sym_is(axis->chunk, 0);
}

/* For the files of this folder. */

kernel_axis *kernel_new_axis(kernel_ir *kernel, const char *name, sym extent);

/* Ends a reduction's columns where a comparison with their index says that only the identity is
 * left. */
void kernel_find_limit(kernel_ir *kernel, kernel_stage *reduction);

/* How many neighbouring batches have the same right operand in each of the kernel's products, as
 * the query heads of one group do. */
int64_t kernel_find_group(const kernel_ir *kernel);

/* Of the scores that the stage takes the maximum of. Its operand may read the kernel's own values.
 */
kernel_mask kernel_find_mask(const kernel_stage *maximum);

/* Fills in `stream`, if the stages over the keys can run a block of them at a time. */
void kernel_find_stream(kernel_ir *kernel);

#endif
