/* Fusion: which values are stored, and which kernel computes each.
 *
 * A stored value is computed by a stage, and whatever is not stored is computed inside the stage
 * that reads it. Stages that read each other only within a row share a kernel. */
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

/* Weights that are (code + offset - zero point) * scale, where each block along the depth has one
 * scale and zero point. Its bytes go into keys, so it must have no padding. */
typedef struct block_form {
    int bits;   /* Of a code: 2, 4 or 8. It is 0 if the weights are not such. */
    int offset; /* It makes signed codes unsigned, and is part of the zero points too. */
    int size;   /* Of a block. */
    int zero;   /* The zero point, unless each block has its own. */
    int has_zeros;
    dg_dtype zero_dtype; /* This and the next are the narrowest that hold them exactly. */
    dg_dtype scale_dtype;
    dg_dtype precision; /* What a weight is rounded to. */
} block_form;

/* The size of a block is a multiple of the first. Kernels take the second at a time if they can. */
#define LEAST_BLOCK 16
#define USUAL_BLOCK 32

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

    /* If they are quantised in blocks, the source is that of the codes, and the parts say where
     * everything lies. The depth of the scales and zero points counts blocks. */
    block_form blocks;
    stored_numbers parts[PART_COUNT];
} fused_weights;

struct fused_node {
    int id;
    const ir_node *ir; /* For its attributes. */
    ir_op op;          /* An effect that returns its operand counts as an IR_RESHAPE. */
    dg_dtype dtype;
    shape shape; /* Simplified, so that sizes known to be equal have one form. */
    int operand_count;
    fused_node **operands;

    fused_storage storage;
    int output;                      /* STORAGE_OUTPUT: which. */
    fused_node *product;             /* The product whose epilogue this stored node is, or NULL. */
    const fused_node *heir;          /* The scatter that goes on in this node's memory, or NULL. */
    VEC(const fused_node *) results; /* Of a loop over rows. */

    /* Products, which are always local. */
    bool shares_right;               /* Every batch has the same right operand. */
    const fused_weights *weights;    /* Or NULL. */
    const windowed_product *windows; /* Or NULL. With them, operand 0 is their stored source. */

    /* Of a constant that is only gathered from: a product whose packed weights hold all of it, or
     * NULL. It is then read there. */
    const fused_node *holder;

    sym wanted;      /* IR_ARGSORT: how many places at the start of each line are read. */
    bool is_partial; /* IR_REDUCE: it has a result for each chunk of its source. */

    /* Of computing it from what is stored. */
    int flat_from;   /* The axes from here on can be walked as one. */
    bool is_strided; /* Neighbouring elements read memory that is far apart. */
    bool is_plain;   /* It is short vector code, on elements that lie side by side. */
    bool is_ragged;  /* The last axis is made of several that cannot be walked as one. */

    /* Fusion's own. */
    bool is_derived;   /* `ir` does not say what it computes. */
    bool is_frozen;    /* It follows from constants alone. */
    int free_cost;     /* The ops that compute it without reading an array; 0 if they are many. */
    bool is_statistic; /* It has one value for each row that a reduction took. */
    bool is_live;
    bool is_shared;     /* Its elements are needed more than once. */
    bool is_read_whole; /* Something other than a gather's picks leads to it. */
    bool is_pinned;     /* The host or a convolution reads it. */
    fused_node *root;   /* The stored node that computes it. */
    int stage_code;     /* The size of what a stored node computes. */
    int divisions;      /* The most reshapes that divide indices, on the way from a stored node. */
    fused_node *owner;  /* What needs each element once, through elementwise ops alone. */
    VEC(struct fused_stage *) readers; /* The last first. */
};

typedef enum stage_kind {
    STAGE_MAP,    /* Every element on its own, after the node's product if it has one. */
    STAGE_REDUCE, /* One result from each row. */
    STAGE_SCAN,
    STAGE_SORT,
    STAGE_SCATTER, /* The updates. A STAGE_MAP has copied the base, unless it `replaces` that. */
    STAGE_EFFECT,  /* Done by the host. */
} stage_kind;

typedef struct fused_read {
    fused_node *node;
    bool in_row;   /* Each row reads only the same row. */
    bool in_place; /* Each element reads only the same element. */
} fused_read;

typedef VEC(fused_read) fused_read_vec;

typedef struct fused_stage {
    stage_kind kind;
    fused_node *node;
    const shape *domain; /* What its loops run over. */
    fused_kernel *kernel;
    const fused_node *replaces; /* A value whose memory this one takes over, or NULL. */
    bool feeds_next;            /* It runs inside the loop of the next stage, a reduction. */
} fused_stage;

struct fused_kernel {
    int position;
    VEC(fused_stage *) stages;
    bool has_rows; /* False for a lone stage that may be tiled in any way. */
    sym rows;      /* Each stage's domain starts with axes that have this many elements. */
};

typedef struct fused_graph {
    arena *arena;
    const ir_graph *graph;
    const codegen_target *target;
    VEC(fused_node *) nodes;
    fused_node **outputs; /* What is stored in each, perhaps under other sizes. */
    VEC(fused_kernel *) kernels;
} fused_graph;

fused_graph *fuse_graph(arena *owner, const ir_graph *graph, const codegen_target *target);

static inline bool fused_is_effect(const fused_node *node)
{
    return !node->is_derived && ir_is_effect(node->ir->op);
}

/* A loop over rows writes it, into memory that is planned as for a kernel's result. */
static inline bool fused_is_row_result(const fused_node *node)
{
    return node->op == IR_RESULT && ir_is_row_loop(ir_maker(node->ir));
}

static inline bool fused_is_product(const fused_node *node)
{
    return node->op == IR_MATMUL || node->windows;
}

/* The node for which memory is set aside, that this one is stored in. */
static inline const fused_node *fused_last_heir(const fused_node *node)
{
    while (node->heir)
        node = node->heir;
    return node;
}

/* Whether all of it lies in one array when the program runs. */
static inline bool fused_is_array(const fused_node *node)
{
    return node->is_live && node->storage != STORAGE_NONE && node->storage != STORAGE_LOCAL;
}

static inline bool fused_reduces_axis(const fused_node *reduction, int axis)
{
    return reduction->ir->axes >> axis & 1;
}

/* Whether its stage writes only a part of it, and the rest is its first operand's. */
static inline bool fused_updates_base(const fused_node *node)
{
    return node->op == IR_SCATTER || node->op == IR_OVERWRITE;
}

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

/* How many operands it reads when the program runs. */
static inline int fused_read_count(const fused_node *node)
{
    return node->weights ? 1 : node->operand_count;
}

/* The node in whose memory the host finds an effect's operand; NULL if that has no elements. */
fused_node *fused_effect_source(const fused_node *effect, int operand);

/* A reduction's source's sizes along the reduced axes, and 1 along the others. */
shape fused_window(const fused_node *reduction);

/* A single row longer than this is spread over threads, in chunks of so many elements. */
#define LONGEST_LONE_ROW 65536
#define CHUNK_ELEMENTS 16384

/* What the reduction or scan keeps its total in, if that may take `count` elements. */
dg_dtype fused_total_dtype(const fused_node *node, sym count);

/* Whether it reduces columns that may be long. It is then stored, by a kernel of its own. */
bool fused_reduces_columns(const fused_node *node);

/* The one element of a constant that is only broadcast on its way here, or NULL. */
const void *fused_scalar(const fused_node *node);

/* That element as a number, or NaN if there is none. */
double fused_number(const fused_node *node);

/* Which part of its holder's weights a constant is, and how many of its elements make a column. */
typedef struct held_part {
    int part; /* -1 if they do not hold all of it. */
    int64_t column_length;
    bool is_transposed; /* It lies as [depth, columns], and not the other way. */
} held_part;

held_part fused_held_part(const fused_node *product, const ir_node *constant);

/* If the node widens a view, or multiplies one by what costs nothing to compute, that view.
 * Otherwise NULL. */
const fused_node *fused_converted_view(const fused_node *node);

/* The places in the model that the kernel computes, each once. */
string_vec fused_kernel_places(arena *owner, const fused_kernel *kernel);

/* For the files of this folder. */

void fusion_choose_storage(fused_graph *fused);
void fusion_describe_right(const fused_graph *fused, fused_node *product);
void fusion_find_holders(fused_graph *fused);
void fusion_describe_access(fused_node *node);
void fusion_group_stages(fused_graph *fused);
void fusion_find_aliases(fused_graph *fused);

/* Fills in the weights if they are quantised in blocks. `place` is in the frozen node, and is
 * written in the two indices. */
bool fusion_match_blocks(const fused_node *node, const struct position *place, sym depth,
                         sym column, const fused_node *product, fused_weights *weights);

bool fused_reduces_rows(const fused_node *node);

/* The stored nodes that the stage reads, some perhaps more than once. */
fused_read_vec fused_stage_reads(arena *owner, const fused_stage *stage, sym rows);

/* Whether each element of the stage reads only the same element of the node. */
bool fused_reads_in_place(arena *owner, const fused_stage *stage, const fused_node *node);

#endif
