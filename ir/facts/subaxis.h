/* Follows a part of an index through the primitives. It is the fact behind independent rows,
 * padding and dead slices: along which axes place i of a result depends only on place i of an
 * operand. */
#ifndef DIMGUARD_IR_FACTS_SUBAXIS_H
#define DIMGUARD_IR_FACTS_SUBAXIS_H

#include "ir/graph.h"

/* An axis, or a factor of one that a reshape merged with others. The axis's index is
 * (outer * extent + i) * inner + rest, and i stands for the place offset + i. */
typedef struct subaxis {
    int axis;
    bool is_whole; /* It is all of its axis. */
    sym inner;
    sym extent;
    sym offset;
} subaxis;

/* What a node does along an operand's subaxis. */
typedef enum subaxis_fate {
    SUBAXIS_KEPT,     /* Each place stays apart. */
    SUBAXIS_SCANNED,  /* Each place also reads those before it. */
    SUBAXIS_COMBINED, /* All places are reduced, or contracted in a matmul. */
    SUBAXIS_PICKED,   /* One place is read, by a view or through a gather's index. */
    SUBAXIS_MIXED,    /* Anything else. */
} subaxis_fate;

/* Where a subaxis of a node comes from. */
typedef enum subaxis_source {
    SUBAXIS_SAME,
    SUBAXIS_ABSENT, /* Each place reads the same elements of the operand. */
    SUBAXIS_UNKNOWN,
} subaxis_source;

subaxis subaxis_whole(const shape *sizes, int axis);

/* `out` is set if it is kept or scanned. A slice keeps it, with another extent and offset. */
subaxis_fate subaxis_forward(const ir_node *node, int operand, subaxis from, subaxis *out);

/* `out` is set if it is the same. Here too a slice changes the extent and offset. */
subaxis_source subaxis_backward(const ir_node *node, int operand, subaxis at, subaxis *out);

/* Whether the node is seen to have the same elements at each place, as a broadcast has. `known`
 * keeps the answers, in the scratch arena. */
bool subaxis_repeats(map *known, const ir_node *node, subaxis along);

/* A part of one factor's contracted axis, as a part of the other's. */
subaxis subaxis_in_other_factor(const ir_node *matmul, int operand, subaxis contracted);

static inline bool subaxis_same(subaxis a, subaxis b)
{
    return a.axis == b.axis && sym_same(a.inner, b.inner) && sym_same(a.extent, b.extent);
}

/* Four syms that tell it from any other, for a map's key. */
static inline void subaxis_write_key(subaxis part, sym *key)
{
    key[0] = sym_const(part.axis);
    key[1] = part.inner;
    key[2] = part.extent;
    key[3] = part.offset;
}

/* Whether it is a factor of its axis by form, and the sizes have room to be split there. */
bool subaxis_lies_in(const shape *sizes, subaxis part);

/* Whether they are different factors of a shape. */
bool subaxis_apart(subaxis a, subaxis b);

#define MOST_SUBAXES 3

/* A shape in which each of some subaxes is an axis. */
typedef struct split_shape {
    shape sizes;
    int axes[MOST_SUBAXES];   /* By subaxis. */
    int origins[DG_MAX_RANK]; /* The axis that each is a factor of. */
    int original_rank;
} split_shape;

/* The subaxes are apart. Raises DG_ERROR_LIMIT above DG_MAX_RANK. */
split_shape subaxis_split(const shape *sizes, const subaxis *parts, int count);

/* Merges the factors again, perhaps after their sizes were changed. */
shape subaxis_join(const split_shape *split);

/* A copy of a view, a reshape or another node, over operands whose subaxes have new extents. */
ir_node *subaxis_copy_resized(ir_graph *graph, const ir_node *node, const shape *sizes,
                              ir_node **operands);

#endif
