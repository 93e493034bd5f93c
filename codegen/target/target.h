/* What the code generator knows of a CPU or a GPU. Most rewrites, fusion rules and schedules test
 * these capabilities, and not the kind of machine. */
#ifndef DIMGUARD_CODEGEN_TARGET_TARGET_H
#define DIMGUARD_CODEGEN_TARGET_TARGET_H

#include "base/dtype.h"
#include "codegen/llvm/llvm.h"

typedef struct codegen_target {
    llvm_target machine;
    int64_t device;       /* As runtime/device.h numbers them. */
    int gpu_architecture; /* Such as 90; 0 for a CPU. */
    bool is_native;       /* It has this machine's instruction set, perhaps with more extensions. */
    bool runs_here;       /* This CPU can run its code. */

    int threads;         /* Threads per task. */
    int multiprocessors; /* For a GPU: the count on a typical chip of its architecture. */
    int forced_tile[2];  /* The rows and columns that DIMGUARD_GPU_TILE gives, or zeros. */
    int vector_bytes;
    int vector_registers;
    int64_t l1_bytes; /* This and `l2_bytes` are data cache sizes per core. */
    int64_t l2_bytes;
    int products_per_lane; /* The most that LOOP_DOT sums quickly: 1, 2 or 4. */
    int key_block;         /* The most keys whose scores attention keeps at a time. */
    int64_t group_bytes;   /* About the size of the largest value in a group of batch rows. */
    bool converts_float16; /* One instruction widens it to float32, or narrows that. */
    bool has_mask_registers;
    bool scales_indices; /* A vector's address may be a base plus a scaled index, at no cost. */
    /* One instruction adds to each lane four products of an unsigned and a signed byte, or of two
     * signed ones. */
    bool has_byte_dots;
    bool has_signed_byte_dots;
    bool allows_tf32;
    bool multiplies_halves; /* A matmul reads float16 and bfloat16 directly. */
    bool packs_operands;    /* A matmul packs its operands in panels, and constants in advance. */
    bool convolves;         /* It has a microkernel that reads through sliding windows. */
    bool packs_blocks;      /* It keeps quantised weights packed, and decodes them as it goes. */
    bool prefers_online_softmax; /* It pays at any length, since scores stay in registers. */
    bool splits_long_rows;       /* Its schedules spread any long reduction, so fusion need not. */
    bool appends;                /* Its outputs can lie in memory that a session keeps. */
    bool transposes;             /* It transposes square blocks in registers. */
} codegen_target;

/* Either name may be NULL; see codegen_options. Raises DG_ERROR_ARGUMENT if the target is unknown,
 * or if the two disagree. */
codegen_target target_find(arena *owner, const char *name, const char *device, bool allows_tf32);

/* An empty function that returns nothing, and is built for the target. */
loop_function *target_new_function(arena *owner, const codegen_target *target);

/* Adds the CPUs' names, in the scratch arena. */
void cpu_target_list(string_vec *names);

/* `name` is one of those, or NULL for the host. */
codegen_target cpu_target_find(arena *owner, const char *name);

/* The CPU features that the target's code needs, as runtime/cpu.h takes them. In the scratch
 * arena. */
const char *cpu_target_needs(const codegen_target *target);

/* The vector width. It is the same for every dtype, so that one mask fits all values of a loop. */
static inline int target_lanes(const codegen_target *target)
{
    return target->vector_bytes / (int)sizeof(float);
}

/* Whether four products of bytes can be summed quickly in each lane. */
static inline bool target_multiplies_bytes(const codegen_target *target)
{
    return target->products_per_lane == 4 || target->has_signed_byte_dots;
}

/* How many vectors wide a matmul's register tile is, and so its panels. */
static inline int target_tile_vectors(const codegen_target *target)
{
    return target->vector_registers > 16 && target->vector_bytes == 16 ? 4 : 2;
}

/* Sums that are narrower than float32 fill only part of a vector. */
static inline int target_tile_lanes(const codegen_target *target, dg_dtype dtype)
{
    return dg_dtype_size(dtype) > sizeof(float) ? target_lanes(target) / 2 : target_lanes(target);
}

#define CACHE_LINE_BYTES 64

#endif
