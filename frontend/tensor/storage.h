/* Reading and writing elements through a storage. While tracing, mutation is functionalised: a
 * write gives the storage a new value, and each view is recomputed from that when it is next
 * read. */
#ifndef DIMGUARD_FRONTEND_TENSOR_STORAGE_H
#define DIMGUARD_FRONTEND_TENSOR_STORAGE_H

#include "frontend/tensor/tensor.h"

/* Copies `value` into `target` and bumps the version counter. They have the same dtype and sizes,
 * may overlap, and are both real or both fake. It checks no rule of autograd. */
void tensor_write(dg_tensor *target, dg_tensor *value);

/* A fake tensor's elements as they are now. */
ir_node *fake_value(dg_tensor *tensor);

/* Every element of a fake tensor's storage, as a node of rank 1. */
ir_node *fake_storage_value(const dg_tensor *tensor);

/* Sets the initial contents of a part of a fake storage, before any read or write. */
void fake_storage_add(tensor_storage *storage, ir_node *value, const tensor_layout *layout);

/* A tensor's elements, and their layout in a fake storage. */
typedef struct fake_view_value {
    ir_node *value;
    tensor_layout layout;
} fake_view_value;

typedef VEC(const fake_view_value *) fake_piece_vec;

/* The latest write to each distinct view of a fake storage, oldest first, in the scratch arena.
 * Empty if some write covered the whole storage. */
fake_piece_vec fake_storage_written_parts(const tensor_storage *storage);

/* The length of the smallest storage that holds a tensor with this layout. */
sym tensor_extent(const dg_shape *sizes, const tensor_layout *layout);

/* Whether the stride expressions show that the tensor covers each storage element exactly once. */
bool tensor_fills_storage(const dg_tensor *tensor);

#endif
