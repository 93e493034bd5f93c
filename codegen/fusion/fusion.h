/* Fusion decides which values are stored in memory, and which kernel computes each.
 *
 * A stored value is computed by a stage. A value that is not stored is computed inline, in the
 * stage that reads it. Stages that read each other only within a row share a kernel. A "product" is
 * a matmul, a convolution or a pool. */
#ifndef DIMGUARD_CODEGEN_FUSION_FUSION_H
#define DIMGUARD_CODEGEN_FUSION_FUSION_H

#include "codegen/fusion/stored_numbers.h"
#include "codegen/rewrite/windows.h"
#include "codegen/target/target.h"

typedef enum fused_storage {
    STORAGE_NONE,
    STORAGE_GIVEN, /* An input, a constant, an IR_RESULT or an IR_APPEND. */
    STORAGE_OUTPUT,
    STORAGE_APPENDED, /* In the memory of its first operand, which an IR_APPEND gave. */
    STORAGE_WORKSPACE,
    STORAGE_LOCAL, /* Only the rows that a task is working on exist. */
} fused_storage;

typedef struct fused_node fused_node;
typedef struct fused_kernel fused_kernel;
struct position;

/* Block-quantised weights, (code + offset - zero point) * scale, where each block along the depth
 * has one scale and zero point. Compared bytewise, so it must have no padding. */
typedef struct block_quantization {
    int bits;   /* Per code: 2, 4 or 8. 0 if the weights are not block-quantised. */
    int offset; /* Makes signed codes unsigned. Added to the zero points too. */
    int size;   /* Of a block. */
    int zero;   /* The zero point, unless each block has its own. */
    int has_zeros;
    dg_dtype zero_dtype; /* This and `scale_dtype` are the narrowest exact dtypes. */
    dg_dtype scale_dtype;
    dg_dtype precision; /* The dtype that a dequantised weight is rounded to. */
} block_quantization;

/* A block's size is a multiple of MIN_BLOCK_SIZE. Kernels take DEFAULT_BLOCK_SIZE at a time if they
 * can. */
#define MIN_BLOCK_SIZE 16
#define DEFAULT_BLOCK_SIZE 32

enum {
    PART_CODES,
    PART_SCALES,
    PART_ZEROS,
    PART_COUNT
};

/* A matmul's right operand that is known when compiling: element (k, n) is the source's at
 * start + k * depth_step + n * column_step, each an index by axis. A convolution's filters are
 * their source as it is. */
typedef struct fused_weights {
    const ir_node *source;
    int64_t start[DG_MAX_RANK];
    int64_t depth_step[DG_MAX_RANK];
    int64_t column_step[DG_MAX_RANK];

    /* For block-quantised weights, `source` holds the codes, and `parts` locates the codes, scales
     * and zero points. The depth of the scales and zero points is counted in blocks. */
    block_quantization blocks;
    stored_numbers parts[PART_COUNT];
} fused_weights;

struct fused_node {
    int id;
    const ir_node *ir; /* For its attributes. */
    ir_op op;          /* An effect that returns its operand counts as an IR_RESHAPE. */
    dg_dtype dtype;
    dg_shape shape; /* Simplified, so that sizes known to be equal have one form. */
    int operand_count;
    fused_node **operands;

    fused_storage storage;
    int output;          /* For STORAGE_OUTPUT: the output's index. */
    fused_node *product; /* The product whose epilogue this stored node is, or NULL. */
    const fused_node
        *overwritten_by; /* The scatter that updates this node's memory in place, or NULL. */
    VEC(const fused_node *) results; /* Of a loop over batch rows. */

    /* For products, which are always STORAGE_LOCAL. */
    bool shares_right;               /* Every batch has the same right operand. */
    const fused_weights *weights;    /* Or NULL. */
    const windowed_product *windows; /* Or NULL. If set, operand 0 is the windows' stored source. */

    /* For a constant that is only gathered from: a product whose packed weights contain all of it,
     * or NULL. The gather then reads those weights. */
    const fused_node *tied_product;

    sym top_k;       /* IR_ARGSORT: how many leading positions of each fiber are read. */
    bool is_partial; /* IR_REDUCE: it has a result for each chunk of its source. */

    /* The access pattern of computing this node from stored values. */
    int flat_from;   /* The axes from here on can be flattened into one loop. */
    bool is_strided; /* Neighbouring elements read memory that is far apart. */
    bool is_plain;   /* It compiles to short vector code, on contiguous elements. */
    bool is_ragged;  /* The last axis is merged from several that cannot be flattened. */

    /* Private to fusion. */
    bool is_derived;   /* Added by fusion, so `ir` does not describe it. */
    bool is_frozen;    /* Depends only on constants. */
    int free_cost;     /* Ops to compute it without reading an array, if few do; else 0. */
    bool is_statistic; /* Has one value for each row of a reduction. */
    bool is_live;
    bool is_shared;       /* Its elements are needed more than once. */
    bool is_read_whole;   /* Has a use other than as the source of a gather. */
    bool is_pinned;       /* The host or a convolution reads it, so it must be stored. */
    fused_node *root;     /* The stored node that computes it. */
    int stage_code;       /* The code size of a stored node's stage. */
    int divisions;        /* The most index-dividing reshapes on any path from a stored node. */
    fused_node *consumer; /* The user that needs each element once, via elementwise ops alone. */
    VEC(struct fused_stage *) readers; /* In reverse order. */
};

typedef enum stage_kind {
    STAGE_MAP,    /* Every element on its own, after the node's product if it has one. */
    STAGE_REDUCE, /* One result from each row. */
    STAGE_SCAN,
    STAGE_SORT,
    /* Writes the updates. A STAGE_MAP has copied the base, unless this `replaces` it. */
    STAGE_SCATTER,
    STAGE_EFFECT, /* Done by the host. */
} stage_kind;

typedef struct fused_read {
    fused_node *node;
    bool in_row;           /* Each row reads only the same row. */
    bool at_same_position; /* Each element reads only the same element. */
    bool in_windows;       /* It is the source of a product's windows. */
} fused_read;

typedef VEC(fused_read) fused_read_vec;

typedef struct fused_stage {
    stage_kind kind;
    fused_node *node;
    const dg_shape *domain; /* The iteration space. */
    fused_kernel *kernel;
    const fused_node *replaces; /* A value whose memory this one takes over, or NULL. */
    bool feeds_next;            /* It runs inside the loop of the next stage, a reduction. */
    bool fills_lines; /* It computes only the image lines that the next stage's windows reach. */
} fused_stage;

struct fused_kernel {
    int position; /* Its index in the graph's kernels. */
    VEC(fused_stage *) stages;
    bool has_rows; /* False for a lone stage that may be tiled in any way. */
    sym rows; /* Unless a stage `fills_lines`, its domain starts with axes of this many elements. */
};

typedef struct fused_graph {
    arena *arena;
    const ir_graph *graph;
    const codegen_target *target;
    VEC(fused_node *) nodes;
    fused_node **outputs; /* The node stored in each output, perhaps reshaped. */
    VEC(fused_kernel *) kernels;
} fused_graph;

fused_graph *fuse_graph(arena *owner, const ir_graph *graph, const codegen_target *target);

static inline bool fused_is_effect(const fused_node *node)
{
    return !node->is_derived && ir_is_effect(node->ir->op);
}

/* Whether the node is a result of a loop over batch rows. Its memory is planned as for a kernel's
 * result. */
static inline bool fused_is_row_result(const fused_node *node)
{
    return node->op == IR_RESULT && ir_is_row_loop(ir_producer(node->ir));
}

static inline bool fused_is_product(const fused_node *node)
{
    return node->op == IR_MATMUL || node->windows;
}

/* Whether the node is a convolution whose windows are the rows of its operand, in order. */
bool fused_is_pointwise(const fused_node *node);

/* The last of the sequence of in-place scatters on this node. Memory is allocated for that one. */
static inline const fused_node *fused_memory_owner(const fused_node *node)
{
    while (node->overwritten_by)
        node = node->overwritten_by;
    return node;
}

/* Whether the whole node is in one array at run time. */
static inline bool fused_is_array(const fused_node *node)
{
    return node->is_live && node->storage != STORAGE_NONE && node->storage != STORAGE_LOCAL;
}

/* For a node that the stored node `root` reads, or `root` itself: whether its stage computes it. */
static inline bool fused_is_computed_in(const fused_node *node, const fused_node *root)
{
    return node == root || node->storage == STORAGE_NONE;
}

/* Whether the node is where the epilogue `root` takes its product's sums. */
static inline bool fused_is_sum_of(const fused_node *node, const fused_node *root)
{
    return fused_is_computed_in(node, root) && node->op == IR_COPY &&
           node->operands[0] == root->product;
}

static inline bool fused_reduces_axis(const fused_node *reduction, int axis)
{
    return reduction->ir->axes >> axis & 1;
}

/* Whether the node's stage writes only part of it, and the rest comes from its first operand. */
static inline bool fused_updates_base(const fused_node *node)
{
    return node->op == IR_SCATTER || node->op == IR_OVERWRITE;
}

/* Whether the node casts a 16-bit float to float32. */
static inline bool fused_widens(const fused_node *node)
{
    return node->op == IR_CAST && node->dtype == DG_FLOAT32 &&
           dtype_is_half(node->operands[0]->dtype);
}

static inline bool fused_pads_axis(const fused_node *pad, int axis)
{
    return !sym_is(pad->ir->pad_before[axis], 0) ||
           !sym_same(pad->shape.sizes[axis], pad->operands[0]->shape.sizes[axis]);
}

/* How many operands the node reads at run time. */
static inline int fused_read_count(const fused_node *node)
{
    return node->weights ? 1 : node->operand_count;
}

/* The node in whose memory the host finds an effect's operand; NULL if that has no elements. */
fused_node *fused_effect_source(const fused_node *effect, int operand);

/* A reduction's source's sizes along the reduced axes, and 1 along the others. */
dg_shape fused_window(const fused_node *reduction);

/* A single row longer than MAX_UNSPLIT_ROW_LENGTH is spread over threads, in chunks of
 * CHUNK_ELEMENTS or more. */
#define MAX_UNSPLIT_ROW_LENGTH 65536
#define CHUNK_ELEMENTS 16384

/* The accumulator dtype for a reduction or scan of up to `count` elements. */
dg_dtype fused_total_dtype(const fused_node *node, sym count);

/* Whether the node reduces columns that may be long. It then gets a kernel of its own. */
bool fused_reduces_columns(const fused_node *node);

/* The element of a node that is a broadcast scalar constant, or NULL. */
const void *fused_scalar(const fused_node *node);

/* fused_scalar as a number, or NaN if there is none. */
double fused_number(const fused_node *node);

/* Which part of a product's packed weights (codes or scales) a constant is, and its column
 * length. */
typedef struct tied_part {
    int part; /* -1 if the weights do not contain all of the constant. */
    int64_t column_length;
    bool is_transposed; /* The constant is [depth, columns], and not [columns, depth]. */
} tied_part;

tied_part fused_tied_part(const fused_node *product, const ir_node *constant);

/* The operand that a matmul can convert as it packs it, or NULL. That is a view that the node
 * widens or multiplies by something cheap, bytes that it widens to int16, or such widened bytes
 * from which it subtracts one zero point. */
const fused_node *fused_converted_view(const fused_node *node);

/* The distinct source locations of the nodes that the kernel computes. */
string_vec fused_kernel_locations(arena *owner, const fused_kernel *kernel);

/* The rest is private to codegen/fusion/. */

void fusion_choose_storage(fused_graph *fused);
void fusion_describe_right(const fused_graph *fused, fused_node *product);
void fusion_find_tied_weights(fused_graph *fused);
void fusion_describe_access(fused_node *node);
void fusion_group_stages(fused_graph *fused);
void fusion_find_aliases(fused_graph *fused);

/* Fills in `weights` if the constant `node` is block-quantised. `pos` is a position in it,
 * expressed in the indices `depth` and `column`. */
bool fusion_match_blocks(const fused_node *node, const struct position *pos, sym depth, sym column,
                         const fused_node *product, fused_weights *weights);

/* Whether the node reduces trailing axes that may be long, and so needs a STAGE_REDUCE. */
bool fused_reduces_rows(const fused_node *node);

/* The stored nodes that the stage reads, some perhaps more than once. */
fused_read_vec fused_stage_reads(arena *owner, const fused_stage *stage, sym rows);

/* Whether each element of the stage reads only the same element of the node. */
bool fused_reads_in_place(arena *owner, const fused_stage *stage, const fused_node *node);

#endif
