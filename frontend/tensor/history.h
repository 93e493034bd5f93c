/* The autograd graph. A tensor's history is the edge that links it to the node that produced it. */
#ifndef DIMGUARD_FRONTEND_TENSOR_HISTORY_H
#define DIMGUARD_FRONTEND_TENSOR_HISTORY_H

#include <dimguard/autograd.h>

#include "frontend/tensor/tensor.h"

/* One node's step in a backward pass: from its results' gradients to those of its edges. */
typedef struct grad_step {
    dg_tensor *const *results; /* Each result's gradient, or NULL if it was not used. */
    const bool *is_wanted;     /* Whether each edge's gradient is needed. */
    dg_tensor **edges; /* The output: each edge's gradient. NULL, as at first, means zero. */
} grad_step;

/* How gradients pass through a node. frontend/autograd/derivatives.c computes them. */
typedef enum grad_kind {
    GRAD_END,       /* They stop: a leaf, or a tensor whose history is outside the trace. */
    GRAD_REFUSED,   /* An op that has no gradient. */
    GRAD_OP,        /* By the op's rule. The context is a taped_call. */
    GRAD_OVERWRITE, /* Unchanged, to what was written over the whole tensor. */
    GRAD_VIEW,      /* From a view to its base. The context is a view_pair. */
    /* From a base to what was written to its view, and to the base's earlier value. The context is
     * a view_pair. */
    GRAD_VIEW_WRITE,
    GRAD_CALLBACK, /* By the node's `differentiate`, as for a compiled function. */
} grad_kind;

typedef struct view_pair {
    const dg_tensor *base;
    const dg_tensor *view;
} view_pair;

typedef struct grad_node {
    atomic_int references;
    int64_t sequence; /* The creation order. Edges lead to older nodes. */
    arena arena;
    const char *name;
    const char *where;
    int result_count;
    int edge_count;
    grad_edge *edges;

    grad_kind kind;
    void (*differentiate)(const struct grad_node *node, const grad_step *step); /* It may raise. */
    void *context;

    bool is_leaf;
    bool is_external; /* It stands for an input or a captured tensor of a compiled function. */
    dg_tensor *grad;  /* A leaf's accumulated gradient. */
    struct grad_node *next_to_free;
} grad_node;

/* A node with an edge to each operand, which may be NULL. The scratch arena holds its reference. */
grad_node *grad_node_new(const char *name, dg_tensors operands, int result_count);

/* Both accept NULL. */
grad_node *grad_node_retain(grad_node *node);
void grad_node_release(grad_node *node);

/* A tensor saved for the backward pass: its storage and version, without its history. */
typedef struct saved_tensor {
    dg_tensor *tensor;
    int64_t version;
} saved_tensor;

saved_tensor grad_node_save(grad_node *node, const dg_tensor *tensor);

/* Raises DG_ERROR_SAVED_CHANGED if it has changed in place. */
dg_tensor *grad_node_unpack(const grad_node *node, saved_tensor saved);

/* Whether gradients flow to the tensor. Never for an inference tensor, whatever its flag says. */
bool history_is_tracked(const dg_tensor *tensor);

bool history_is_leaf(const dg_tensor *tensor);

/* Whether autograd must record an op on these operands in the current modes. An item may be
 * NULL. */
bool history_should_record(dg_tensors operands);

/* The tensor's gradient edge. A view's edge is rebuilt if its storage has been written since. That
 * raises if the view was made with grad off or in inference mode. */
grad_edge history_edge(dg_tensor *tensor);

/* An edge to a result of the node, with the dtype and device of `like`. */
static inline grad_edge history_edge_to(grad_node *node, int result, const dg_tensor *like)
{
    return (grad_edge){node, result, like->dtype, like->storage->device};
}

/* Points the tensor's edge at that result of the node. A NULL node clears it. */
void history_set(dg_tensor *tensor, grad_node *node, int result);

/* Records that a new tensor is a view of another, made in the current modes. */
void history_note_view(dg_tensor *view, dg_tensor *parent);

/* Notes that the target has been overwritten by a tensor with this edge. If it is a view, the
 * history of its base changes. */
void history_note_write(dg_tensor *target, grad_edge value, const char *name);

/* All that ops can observe of a tensor's history, for guards. */
typedef uint8_t history_state;

enum {
    HISTORY_REQUIRES_GRAD = 1,
    HISTORY_HAS_NODE = 2,
    HISTORY_NOT_LEAF = 4,
    HISTORY_LEAF_OR_LEAF_VIEW = 8,
    HISTORY_INFERENCE = 16,
    HISTORY_STALE = 32,    /* A view whose edge is out of date and cannot be rebuilt. */
    HISTORY_CREATION = 64, /* Multiplied by a dg_creation_meta. */
};

static inline dg_creation_meta history_creation(history_state state)
{
    return (dg_creation_meta)(state / HISTORY_CREATION);
}

history_state history_state_of(const dg_tensor *tensor);

/* Gives a new fake tensor that state. */
void history_set_state(dg_tensor *fake, history_state state);

#endif
