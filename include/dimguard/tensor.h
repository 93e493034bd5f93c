/* Tensors, and the scopes that own them.
 *
 * An op or a constructor never returns NULL. On failure it returns a poison tensor, which
 * holds the error and which later ops pass on, so that a model reads as formulas. */
#ifndef DIMGUARD_TENSOR_H
#define DIMGUARD_TENSOR_H

#include <dimguard/sizes.h>

typedef struct dg_tensor dg_tensor;

/* Scopes nest, and each thread has its own. A new tensor belongs to the innermost one; outside any,
 * it lives until its thread ends. */
DG_API dg_status dg_scope_begin(void);

/* Releases what belongs to the scope. Returns the first error that was met inside it by an op, by
 * another function of this header, or by dg_call. */
DG_API dg_status dg_scope_end(void);

/* Makes a tensor outlive its scope, until dg_release. Returns the tensor. */
DG_API dg_tensor *dg_keep(dg_tensor *tensor);

/* Undoes one dg_keep. NULL does nothing, and a tensor with no dg_keep to undo is an error. */
DG_API void dg_release(dg_tensor *tensor);

/* A contiguous tensor with a copy of `data`, or with zeros if that is NULL. */
DG_API dg_tensor *dg_tensor_new(dg_dtype dtype, int rank, const int64_t *sizes, const void *data);

/* A tensor over the caller's memory, which must outlive it. Strides count elements and are not
 * negative; NULL means contiguous. A compiled model that wraps memory reads it on every call. */
DG_API dg_tensor *dg_tensor_wrap(dg_dtype dtype, int rank, const int64_t *sizes,
                                 const int64_t *strides, void *data);

/* A scalar, which takes part in type promotion as Python's numbers do in PyTorch: it never widens a
 * tensor of its own kind (bool, integer or float). */
DG_API dg_tensor *dg_float(double value);

/* The same for a bool. */
DG_API dg_tensor *dg_bool(bool value);

/* The same for an integer or a size. As an input of a compiled function, it is treated like a
 * dim. */
DG_API dg_tensor *dg_integer_at(const char *where, dg_int value);
#define dg_integer(n) dg_integer_at(DG_HERE, DG_INT(n))

/* Promises that the data will not change until dg_refresh, so that compiled functions that capture
 * the tensor may fold and pack it. Otherwise they read it on every call. In-place ops refuse it.
 * Returns the tensor. */
DG_API dg_tensor *dg_freeze(dg_tensor *tensor);

/* DG_OK, or the kind of a poison tensor's error, which then becomes dg_last_error. */
DG_API dg_status dg_tensor_status(const dg_tensor *tensor);

/* Whether the tensor has metadata but no data, as in a trace or in fake mode. */
DG_API bool dg_is_fake(const dg_tensor *tensor);

/* The type of its elements. */
DG_API dg_dtype dg_dtype_of(const dg_tensor *tensor);

/* The number of its axes. */
DG_API int dg_rank(const dg_tensor *tensor);

/* The size of an axis. A negative one counts from the end. */
DG_API dg_int dg_size_at(const char *where, const dg_tensor *tensor, int axis);
#define dg_size(tensor, axis) dg_size_at(DG_HERE, tensor, axis)

/* The stride of an axis, in elements. */
DG_API dg_int dg_stride_at(const char *where, const dg_tensor *tensor, int axis);
#define dg_stride(tensor, axis) dg_stride_at(DG_HERE, tensor, axis)

/* The product of its sizes. */
DG_API dg_int dg_numel(const dg_tensor *tensor);

/* A tensor and its views share a storage, in which each starts at this offset, in elements. */
DG_API dg_int dg_storage_offset(const dg_tensor *tensor);

/* Whether the two are views of one storage. A traced model cannot ask this about two of its
 * inputs. */
DG_API bool dg_shares_storage(dg_tensor *a, dg_tensor *b);

/* The value of an integer or bool tensor with one element. While tracing it is an unbacked symbol
 * (u0, u1, ...), which compiled code learns at run time; dg_check can narrow its range. */
DG_API dg_int dg_item_at(const char *where, dg_tensor *tensor);
#define dg_item(tensor) dg_item_at(DG_HERE, tensor)

/* Copies the elements out in row-major order. `bytes` must be exactly their size. */
DG_API dg_status dg_read(const dg_tensor *tensor, void *out, size_t bytes);

/* The first element, laid out by the tensor's strides. NULL, with an error, if there is no data. */
DG_API void *dg_data(const dg_tensor *tensor);

/* A wrapper around named inner tensors, such as quantised values and their scales. It has the dtype
 * and sizes of the first. Ops take its parts; a compiled function takes it whole, but cannot return
 * one. */
DG_API dg_tensor *dg_composite(const char *const *names, dg_tensor *const *parts, int count);

/* The named part, borrowed from the composite. */
DG_API dg_tensor *dg_part_at(const char *where, dg_tensor *composite, const char *name);
#define dg_part(composite, name) dg_part_at(DG_HERE, composite, name)

#endif
