/* Shares tensors with other libraries through DLPack 1, on the CPU or a GPU, without copies.
 * Include dlpack/dlpack.h for the struct's fields. */
#ifndef DIMGUARD_DLPACK_H
#define DIMGUARD_DLPACK_H

#include <dimguard/tensor.h>

struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* Takes over `managed`, whose deleter is called once nothing uses the data, or at once on failure.
 * Work on a GPU's data must have finished, or be ordered before the stream that calls use: by
 * default, the legacy default stream will do. Data with a negative stride is copied, and the copy
 * is read-only. */
DG_API dg_tensor *dg_from_dlpack(struct DLManagedTensorVersioned *managed);

/* The result keeps the data alive until its deleter is called, except memory from dg_tensor_wrap.
 * The data is ready for any stream, and the deleter may be called while one still uses it. NULL,
 * with an error, on failure. */
DG_API struct DLManagedTensorVersioned *dg_to_dlpack(const dg_tensor *tensor);

/* As dg_from_dlpack, for the struct from before DLPack 1. */
DG_API dg_tensor *dg_from_legacy_dlpack(struct DLManagedTensor *managed);

/* As dg_to_dlpack, for the struct from before DLPack 1. That cannot mark data as read-only, so a
 * frozen tensor is refused. */
DG_API struct DLManagedTensor *dg_to_legacy_dlpack(const dg_tensor *tensor);

#endif
