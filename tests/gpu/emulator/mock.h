/* A stand-in for libcuda.so.1 that interprets PTX: what it pretends to be, and what it has seen.
 * It uses only the C library, so any process can load it in the driver's place. */
#ifndef DIMGUARD_TESTS_GPU_EMULATOR_MOCK_H
#define DIMGUARD_TESTS_GPU_EMULATOR_MOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOCK_API __attribute__((visibility("default")))

/* A non-blocking stream, as PyTorch makes them: no other stream waits for it, nor it for them. */
#define MOCK_SIDE_STREAM 3

/* Instructions count once for each warp. */
typedef struct gpu_counts {
    int64_t launches;
    int64_t blocks;
    int64_t instructions;
    int64_t matrix_loads; /* ldmatrix */
    int64_t matrix_products;
    int64_t bank_conflicts; /* Passes through shared memory beyond the fewest possible. */
    int64_t sectors;        /* Of 32 bytes of global memory, that each instruction touched. */
    int64_t global_bytes;   /* What their threads asked for. */
    int64_t waits;
} gpu_counts;

typedef struct mock_gpu {
    bool is_installed;
    int version;
    int device_count;
    int architecture;
    size_t free_bytes;
    void (*on_load)(const char *ptx); /* May be NULL. */

    int blocks_held;
    int modules_held;
    int graph_launches;
    size_t uploaded_bytes;
    size_t downloaded_bytes;
    gpu_counts counts;
} mock_gpu;

MOCK_API extern mock_gpu mock;

#endif
