/* Convolutions of 3 by 3 on CPUs, by Winograd's tiles. A task transforms a chunk of its tiles,
 * multiplies them tap by tap with the matmul's microkernel, and transforms the products back. Tiles
 * start at an image's corner, so a result depends on neither the batch nor the threads. */
#ifndef DIMGUARD_CODEGEN_CPU_CONVOLUTION_WINOGRAD_H
#define DIMGUARD_CODEGEN_CPU_CONVOLUTION_WINOGRAD_H

#include "codegen/cpu/convolution/direct.h"
#include "codegen/formats/winograd.h"

/* Its step's amount is the most tiles of a chunk. The task's rows are whole lines of images. */
extern const step_routine winograd_tiles;

/* The parameters of both transforms, whose form has the tile's size as its `rows`. */
enum {
    WINOGRAD_TABLE,       /* For each tile, the addresses of its inputs and then of its outputs. */
    WINOGRAD_TRANSFORMED, /* [taps, tiles, channels] */
    WINOGRAD_FILTERS,     /* Not transformed. This and the next are for direct sums. */
    WINOGRAD_INPUTS,
    WINOGRAD_TILES,
    WINOGRAD_CHANNELS, /* A multiple of the lanes. */
    WINOGRAD_TILE_STRIDE,
    WINOGRAD_TAP_STRIDE,
    WINOGRAD_PARAMETER_COUNT,
};

void winograd_transform_inputs(loop_function *fn, const microkernel_config *form);

/* The transform turns an infinity into NaN. So a tile whose result is not finite is computed again,
 * directly. */
void winograd_transform_products(loop_function *fn, const microkernel_config *form);

static inline int winograd_table_stride(int tile)
{
    int side = tile + WINOGRAD_TAPS - 1;
    return side * side + tile * tile;
}

#endif
