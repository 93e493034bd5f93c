/* The layout of DLPack 1's structs. */
#ifndef DIMGUARD_FRONTEND_TENSOR_API_DLPACK_H
#define DIMGUARD_FRONTEND_TENSOR_API_DLPACK_H

#include <dimguard/dlpack.h>

enum {
    DLPACK_MAJOR = 1,
    DLPACK_CPU = 1,
    DLPACK_CUDA = 2,
    DLPACK_PINNED = 3,
    DLPACK_MANAGED = 13,
    DLPACK_READ_ONLY = 1,
};

typedef struct dlpack_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *sizes;
    int64_t *strides;
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct DLManagedTensorVersioned {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_managed;

typedef struct DLManagedTensor {
    dlpack_tensor tensor;
    void *manager;
    void (*deleter)(struct DLManagedTensor *self);
} dlpack_legacy;

#endif
