/* Depthwise convolution and pooling along an image's lines. Neighbouring windows overlap, so a tile
 * of them loads each input once and adds it to every sum that it belongs to. */
#ifndef DIMGUARD_CODEGEN_CPU_CONVOLUTION_SLIDING_H
#define DIMGUARD_CODEGEN_CPU_CONVOLUTION_SLIDING_H

#include "codegen/cpu/convolution/direct.h"

/* The outputs in a tile. Their sums and a line of the filter fit sixteen registers, and the usual
 * widths of images are multiples of it. */
#define SLIDING_TILE 7

/* Changes the config to the sliding microkernel's, if the product's windows suit that. */
void sliding_adapt_config(const fused_node *product, microkernel_config *config);

extern const step_routine sliding_tiles;

#endif
