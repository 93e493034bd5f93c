/* Winograd convolution for 3 by 3 filters on CPUs. A task transforms a chunk of its tiles,
 * multiplies them tap by tap with the matmul microkernel, and transforms the products back. Tiles
 * start at an image's corner, so a result depends on neither the batch nor the threads. */
#ifndef DIMGUARD_CODEGEN_CPU_CONVOLUTION_WINOGRAD_H
#define DIMGUARD_CODEGEN_CPU_CONVOLUTION_WINOGRAD_H

#include "codegen/cpu/convolution/direct.h"
#include "codegen/formats/winograd.h"

/* The step's `amount` is the most tiles per chunk. The task's rows must be whole lines of
 * images. */
extern const step_routine winograd_tiles;

/* The parameters of both transforms, whose config has the tile's size as its `rows`. */
enum {
    WINOGRAD_TABLE,       /* For each tile, the addresses of its inputs and then of its outputs. */
    WINOGRAD_TRANSFORMED, /* [taps, tiles, channels] */
    WINOGRAD_FILTERS,     /* Untransformed. This and the next are for the direct fallback. */
    WINOGRAD_INPUT_CHANNELS,
    WINOGRAD_TILES,
    WINOGRAD_CHANNELS, /* A multiple of the lanes. */
    WINOGRAD_TILE_STRIDE,
    WINOGRAD_TAP_STRIDE,
    WINOGRAD_PARAMETER_COUNT,
};

void winograd_transform_inputs(loop_function *fn, const microkernel_config *config);

/* The transform turns an infinity into NaN. So a tile whose result is not finite is computed again,
 * directly. */
void winograd_transform_products(loop_function *fn, const microkernel_config *config);

static inline int winograd_table_stride(int tile)
{
    int side = tile + WINOGRAD_TAPS - 1;
    return side * side + tile * tile;
}

#endif
