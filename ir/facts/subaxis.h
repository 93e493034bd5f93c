/* Dependence analysis along axes: whether position i of a result depends only on position i of an
 * operand. The proofs of independent rows, harmless padding and dead slices build on it. */
#ifndef DIMGUARD_IR_FACTS_SUBAXIS_H
#define DIMGUARD_IR_FACTS_SUBAXIS_H

#include "ir/graph.h"

/* An axis, or a factor of an axis that a reshape merged from several. The axis's index is (outer *
 * extent + i) * inner + rest, and i stands for the position offset + i. */
typedef struct subaxis {
    int axis;
    bool is_whole; /* The subaxis is the entire axis. */
    sym inner;
    sym extent;
    sym offset;
} subaxis;

/* What a node does along an operand's subaxis. */
typedef enum subaxis_effect {
    SUBAXIS_KEPT,     /* Positions stay independent. */
    SUBAXIS_SCANNED,  /* Each position also reads those before it. */
    SUBAXIS_COMBINED, /* All positions are reduced, or contracted in a matmul. */
    SUBAXIS_PICKED,   /* One position is read, by a view or through a gather's index. */
    SUBAXIS_MIXED,    /* Anything else. */
} subaxis_effect;

/* How a subaxis of a node maps back to an operand. */
typedef enum subaxis_source {
    SUBAXIS_SAME,   /* Each position reads its own position of the operand. */
    SUBAXIS_ABSENT, /* Every position reads the same elements of the operand. */
    SUBAXIS_UNKNOWN,
} subaxis_source;

subaxis subaxis_whole(const dg_shape *sizes, int axis);

/* `out` is set for SUBAXIS_KEPT and SUBAXIS_SCANNED. A slice keeps the subaxis, with a new extent
 * and offset. */
subaxis_effect subaxis_forward(const ir_node *node, int operand, subaxis from, subaxis *out);

/* `out` is set for SUBAXIS_SAME. A slice changes the extent and offset. */
subaxis_source subaxis_backward(const ir_node *node, int operand, subaxis at, subaxis *out);

/* Whether the node provably has the same elements at every position, as a broadcast does. `known`
 * caches the answers, in the scratch arena. */
bool subaxis_repeats(map *known, const ir_node *node, subaxis along);

/* Maps a subaxis of one matmul operand's contracted axis to the other operand. */
subaxis subaxis_in_other_factor(const ir_node *matmul, int operand, subaxis contracted);

static inline bool subaxis_same(subaxis a, subaxis b)
{
    return a.axis == b.axis && sym_same(a.inner, b.inner) && sym_same(a.extent, b.extent);
}

/* Writes four syms that identify the subaxis, as a map's key. */
static inline void subaxis_write_key(subaxis part, sym *key)
{
    key[0] = sym_const(part.axis);
    key[1] = part.inner;
    key[2] = part.extent;
    key[3] = part.offset;
}

/* Whether the subaxis syntactically divides its axis, and splitting it would not exceed
 * DG_MAX_RANK. */
bool subaxis_lies_in(const dg_shape *sizes, subaxis part);

/* Whether the two subaxes do not overlap. */
bool subaxis_disjoint(subaxis a, subaxis b);

#define MAX_SUBAXES 3

/* A shape whose axes are split so that each of the given subaxes is an axis of its own. */
typedef struct split_shape {
    dg_shape sizes;
    int axes[MAX_SUBAXES];    /* By subaxis. */
    int origins[DG_MAX_RANK]; /* For each axis, the original axis that it is a factor of. */
    int original_rank;
} split_shape;

/* The subaxes must not overlap. Raises DG_ERROR_LIMIT above DG_MAX_RANK. */
split_shape subaxis_split(const dg_shape *sizes, const subaxis *parts, int count);

/* Merges the factors again, perhaps after their sizes were changed. */
dg_shape subaxis_join(const split_shape *split);

/* Copies a node with new sizes, over operands whose subaxes have new extents. */
ir_node *subaxis_copy_resized(ir_graph *graph, const ir_node *node, const dg_shape *sizes,
                              ir_node **operands);

#endif
