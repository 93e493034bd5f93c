/* Definitions that every other header needs. */
#ifndef DIMGUARD_CORE_H
#define DIMGUARD_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define DG_API extern "C" __attribute__((visibility("default")))
#else
#define DG_API extern __attribute__((visibility("default")))
#endif

/* The version of these headers. */
#define DG_VERSION "1.1.0"

/* The version of the library that is running, which may be newer. */
DG_API const char *dg_version(void);

/* Makes this thread queue its GPU work on that cudaStream_t, after what is queued there already.
 * Calls remain synchronous. The stream must belong to the GPU's primary context. Returns the
 * previous stream, which at first is cudaStreamPerThread. */
DG_API uintptr_t dg_use_gpu_stream(uintptr_t stream);

#define DG_MAX_RANK 16

#define DG_TEXT_(text) #text
#define DG_QUOTE_(text) DG_TEXT_(text)

/* The caller's "file:line". Each function named `NAME_at` takes such a string first, and has a
 * macro `NAME` that supplies it. Errors and guards report it as their `where`. */
#define DG_HERE __FILE__ ":" DG_QUOTE_(__LINE__)

typedef enum dg_dtype {
    DG_FLOAT32 = 0,
    DG_FLOAT64 = 1,
    DG_FLOAT16 = 2,
    DG_BFLOAT16 = 3,
    DG_BOOL = 4,
    DG_INT8 = 5,
    DG_INT16 = 6,
    DG_INT32 = 7,
    DG_INT64 = 8,
    DG_UINT8 = 9,
    DG_UINT16 = 10,
    DG_UINT32 = 11,
    DG_UINT64 = 12,
} dg_dtype;

/* NumPy's name for the dtype, such as "float32". */
DG_API const char *dg_dtype_name(dg_dtype dtype);

/* Bytes per element, or 0 for an invalid dtype. */
DG_API size_t dg_dtype_size(dg_dtype dtype);

/* An input or output. Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_tensor_info {
    const char *name;
    bool has_dtype;
    dg_dtype dtype;
    int rank;                /* -1 where unknown. */
    const int64_t *sizes;    /* For each axis its fixed size, or -1. */
    const char *const *dims; /* For each axis that is not fixed its dim's name, else NULL. */

    /* Set for a variant's inputs: "contiguous", "strided", "any", or an order of the axes in
     * memory, such as "order 1,0". */
    const char *layout;

    /* Set where an ONNX file gives the shape: each axis's name as it is written there, which may be
     * empty or a placeholder such as "?". */
    const char *const *written_dims;
} dg_tensor_info;

#endif
