/* Matmuls on CPUs. A microkernel multiplies rows of the left operand by panels of the right. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_MATMUL_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_MATMUL_H

#include "codegen/cpu/target.h"
#include "codegen/lower/tile.h"
#include "runtime/tensor.h"

tiling matmul_tiling(const cpu_target *target, const fused_node *product);

/* Computes the tile of the product, as a local value. */
void matmul_emit(schedule *plan, const fused_node *product);

/* Each element is summed in order of depth, so it is the same however the product is tiled. */
loop_function *matmul_microkernel(arena *owner, const cpu_target *target, dg_dtype dtype);

/* For a product that has `weights`, which follow from `source`. */
int64_t matmul_packed_bytes(const cpu_target *target, const fused_node *product);

/* Writes the panels of those columns. The first is a multiple of a panel's. */
void matmul_pack(const cpu_target *target, const fused_node *product, const rt_tensor *source,
                 int64_t first_column, int64_t end_column, char *packed);

#endif
