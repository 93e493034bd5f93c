/* The definition of dg_tensor. A tensor is real (has data), fake (has a graph node), composite (has
 * named parts) or poison (has an error). */
#ifndef DIMGUARD_FRONTEND_TENSOR_TENSOR_H
#define DIMGUARD_FRONTEND_TENSOR_TENSOR_H

#include <dimguard/autograd.h>

#include "ir/graph.h"
#include "runtime/tensor.h"

/* What a tensor shares with its views. */
typedef struct tensor_storage {
    atomic_int references;
    atomic_llong version; /* Counts the writes. */
    sym length;           /* In elements. */
    int64_t device;
    rt_buffer *buffer; /* If fake: its fake mode's `keep_alive`, or NULL. */
    void *data;        /* Where offset 0 lies. */

    bool is_inference;
    bool frozen; /* Compiled code may fold and pack the data. */
    bool is_read_only;
    bool is_local; /* Made by the model while it was traced, so its data is a constant. */

    /* The rest is only for a fake storage. */
    const struct trace *owning_trace;
    struct fake_elements *elements;
    bool is_external;          /* It stands for an input or for a captured storage. */
    bool uses_storage_offsets; /* The model has used offsets in it, as dg_as_strided does. */
} tensor_storage;

/* A tensor's strides and offset in its storage, in elements. */
typedef struct tensor_layout {
    sym strides[DG_MAX_RANK];
    sym offset;
} tensor_layout;

typedef struct tensor_part {
    const char *name;
    dg_tensor *tensor;
} tensor_part;

/* Where a gradient goes: to a result of a node. */
typedef struct grad_edge {
    struct grad_node *node;
    int result;
    dg_dtype dtype;
    int64_t device;
} grad_edge;

/* A tensor's autograd state. See history.h. */
typedef struct tensor_history {
    grad_edge edge;
    bool requires_grad; /* A view also requires grad if its base does. */
    /* It is a leaf that requires grad, or stands in for a view of one. */
    bool is_leaf_or_leaf_view;
    dg_tensor *base; /* For a view: the root tensor, which is not a view. */
    dg_creation_meta creation;
    int64_t version; /* For a view: its storage's version when `edge` was made. */
} tensor_history;

struct dg_tensor {
    atomic_int references;
    atomic_int keep_count; /* The references from dg_keep, the only ones that dg_release drops. */
    const dg_error *poison;

    dg_dtype dtype;
    dg_shape shape;
    tensor_layout layout;
    tensor_storage *storage;
    bool is_number; /* A scalar from dg_float, dg_integer or dg_bool: weak in type promotion. */

    rt_tensor plain; /* If real: the runtime's descriptor, with concrete sizes. */
    ir_node *value;  /* If fake: its elements when the storage's version was `value_version`. */
    int64_t value_version;
    bool is_external; /* It stands for an input or a captured tensor. */
    tensor_history history;

    int part_count; /* Above 0 for a composite, which has no storage. */
    tensor_part *parts;

    const struct declaration *marks[DG_MAX_RANK]; /* By axis, from dg_mark; or NULL. */
    arena metadata_arena;                         /* Holds the parts, marks and poison error. */
};

/* Row-major strides, as PyTorch gives them: a size of 0 counts as 1. */
tensor_layout tensor_contiguous_layout(const dg_shape *sizes);

/* The constructors raise, and give tensors that belong to the innermost scope. */

/* A real tensor in new storage, not zeroed. A NULL layout is contiguous. */
dg_tensor *tensor_new_real(dg_dtype dtype, const dg_shape *sizes, const tensor_layout *layout);

/* A contiguous real tensor with a copy of the data, or with zeros if that is NULL. */
dg_tensor *tensor_new_filled(dg_dtype dtype, const dg_shape *sizes, const void *data);

/* A real tensor over the descriptor's data. It retains the buffer, if there is one. */
dg_tensor *tensor_from_descriptor(const rt_tensor *plain);

/* A fake tensor in new storage, with the value's dtype and sizes. Only while tracing. */
dg_tensor *tensor_new_fake(ir_node *value, const tensor_layout *layout);

/* A view in the base's storage. If it is fake and `value` is NULL, its value is derived from the
 * storage's. */
dg_tensor *tensor_new_view(const dg_tensor *base, const dg_shape *sizes,
                           const tensor_layout *layout, ir_node *value);

/* A new tensor with the same storage and layout, and no history. */
dg_tensor *tensor_new_alias(const dg_tensor *tensor);

dg_tensor *tensor_new_composite(const tensor_part *parts, int count);

/* Both accept NULL. */
dg_tensor *tensor_retain(dg_tensor *tensor);
void tensor_release(dg_tensor *tensor);

/* Hands one reference to the arena. */
void tensor_defer(arena *owner, dg_tensor *tensor);

/* Raises a poison tensor's error, and DG_ERROR_ARGUMENT for NULL. */
void tensor_expect_valid(const dg_tensor *tensor);

/* The same, and refuses a composite. */
void tensor_expect_single(const dg_tensor *tensor);

/* The same, and refuses one that is on a GPU. */
void tensor_expect_on_cpu(const dg_tensor *tensor);

/* Requires exactly these sizes. `role` names the tensor in the message, as in "the seed". */
void require_sizes(const dg_tensor *tensor, dg_shape sizes, const char *role);

dg_shape sizes_of(const dg_tensor *tensor);

/* Numbers and frozen tensors, which may be mixed with both inference and normal tensors. */
static inline bool tensor_is_constant(const dg_tensor *tensor)
{
    return tensor->is_number || tensor->storage->frozen;
}

/* The axis counted from the front. Raises DG_ERROR_SHAPE unless it is in [-rank, rank). */
int tensor_wrap_axis(int64_t axis, int rank);

/* For a public function's CATCH: these record the latest error in the innermost scope, unless it
 * has one already, and return a result that carries it. They never raise. */
dg_tensor *tensor_poison(void);
dg_tensors tensors_poison(int count); /* The list has at least one item. */
dg_int size_poison(void);
dg_status scope_note_error(void);

/* The poison tensor to return when no other can be allocated. It is never freed. */
extern dg_tensor tensor_no_memory;

/* Poison whose error no scope records until the tensor is used. */
dg_tensor *tensor_quiet_poison(void);

/* Raises a poison size's error. */
void size_expect_no_poison(dg_int size);

/* Memory that lives as long as the innermost scope. */
arena *scope_arena(void);

#endif
