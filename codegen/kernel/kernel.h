/* The kernel IR: what one kernel computes, as stages over named axes. The order of the loops is
 * left to a schedule. What a stage computes at one position is an expression of fused nodes. */
#ifndef DIMGUARD_CODEGEN_KERNEL_KERNEL_H
#define DIMGUARD_CODEGEN_KERNEL_KERNEL_H

#include "codegen/formats/formats.h"
#include "codegen/fusion/position.h"

typedef struct kernel_axis kernel_axis;

/* A node's element at a position, which is expressed in the axes' indices. */
typedef struct kernel_operand {
    const fused_node *node;
    position pos;
    const kernel_axis *contiguous_axis; /* The axis along which it is contiguous, or NULL. */
    packed_weights *weights;            /* Its storage format, if it is packed at compile time. */
    const fused_node *alias;            /* For a result: the value whose memory it overwrites. */
} kernel_operand;

struct kernel_axis {
    const char *name;
    sym index; /* 0 if the extent is 1. */
    sym extent;

    /* Bounds that differ from row to row. Either the axis ends at an element of `limit` plus the
     * bias, or each row takes only its own block of size `chunk`. */
    kernel_operand limit;
    int limit_bias;
    sym chunk;

    /* For an axis that schedule_fuse made: it runs over `outer`, and inside that over `inner`,
     * `lanes` at a time. */
    const kernel_axis *outer;
    const kernel_axis *inner;
    int lanes;
};

/* The role of an axis in a stage. A role that the stage does not use has an axis of extent 1. */
typedef enum axis_role {
    ROLE_BATCH, /* Each batch has its own right operand. Stages share this and ROLE_ROW, unless they
                   fill a line buffer. */
    ROLE_ROW,
    ROLE_OUTER,  /* The axes within a row that cannot be flattened with its columns; or taps. */
    ROLE_COLUMN, /* Contiguous in memory. A reduction of rows reduces this and ROLE_OUTER. */
    ROLE_DEPTH,  /* Reduced by a product or a reduction of columns, or scanned. */
    ROLE_COUNT,
} axis_role;

typedef enum stage_op {
    KERNEL_MAP,     /* Stores `mapped`. Its operands are any transposing views that it reads. */
    KERNEL_REDUCE,  /* Reduces its operand, after storing `mapped` if it has one. */
    KERNEL_PRODUCT, /* Sums products of two operands, or pools one. The next stage stores them. */
    KERNEL_RESCALE, /* Rescales a carried product to the current block of keys. */
    KERNEL_SCAN,
    KERNEL_SORT,
    KERNEL_SCATTER, /* Its operands are the indices and the updates. */
} stage_op;

#define MAX_STAGE_OPERANDS 4

typedef struct kernel_stage {
    stage_op op;
    const kernel_axis *axes[ROLE_COUNT];
    position pos; /* In the stage's iteration space. */
    int operand_count;
    kernel_operand operands[MAX_STAGE_OPERANDS];
    kernel_operand mapped; /* Computed and stored at each position. Its node may be NULL. */
    kernel_operand result; /* What its op gives. The node is NULL for a map. */

    int code_size; /* As fused_node's `stage_code`. */
    bool is_plain; /* As fused_node's. */
} kernel_stage;

/* The attention mask: what hides keys from a row of scores, so that their weights are exactly 0. */
typedef struct kernel_mask {
    kernel_operand operand; /* Its node is NULL if there is no mask. */
    bool hides_if;          /* A bool mask hides a key where it has this value. */
    double hiding;          /* An additive mask hides a key where it is at most this. */
} kernel_mask;

/* Online softmax, as in FlashAttention: a softmax and the product that it weights, as one reduction
 * over the keys. It carries the maximum score, the sum of the exponentials, and the weighted
 * sum. */
typedef struct online_softmax {
    const kernel_axis *keys; /* NULL if the kernel has none. */
    const kernel_stage *maximum;
    const kernel_stage *sum;
    const kernel_stage *product;
    kernel_mask mask;
} online_softmax;

typedef struct kernel_ir {
    arena *arena;
    sym_env *env;
    const codegen_target *target;
    const fused_kernel *source;
    const char *kind; /* Such as "map" or "attention". */
    VEC(kernel_axis *) axes;
    VEC(kernel_stage *) stages;
    online_softmax softmax;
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

/* The rest is private to codegen/kernel/. */

kernel_axis *kernel_new_axis(kernel_ir *kernel, const char *name, sym extent);

/* Ends a reduction's columns early, if a comparison with their index makes all later elements the
 * identity. */
void kernel_find_limit(kernel_ir *kernel, kernel_stage *reduction);

/* How many neighbouring batches have the same right operand in each of the kernel's products, as
 * the query heads of one group do. */
int64_t kernel_find_group(const kernel_ir *kernel);

/* The mask of the scores that the stage takes the maximum of. Its operand may read values that the
 * kernel itself computes. */
kernel_mask kernel_find_mask(const kernel_stage *maximum);

/* Fills in `softmax`, if the stages over the keys can run a block of them at a time. */
void kernel_find_online_softmax(kernel_ir *kernel);

#endif
