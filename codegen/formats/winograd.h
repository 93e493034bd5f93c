/* Winograd's minimal filtering F(m, 3): m outputs of a 3-tap filter from m + 2 products. In two
 * dimensions a tile of 4 by 4 outputs then takes 36 products in place of 144, and one of 2 by 2
 * takes 16 in place of 36. */
#ifndef DIMGUARD_CODEGEN_FORMATS_WINOGRAD_H
#define DIMGUARD_CODEGEN_FORMATS_WINOGRAD_H

#include "codegen/formats/formats.h"

#define WINOGRAD_TAPS 3 /* Along one axis of an untransformed filter. */
#define WINOGRAD_MAX_SIDE 6

/* An image with fewer tiles is computed directly, since the larger filters would take longer to
 * read. */
#define MIN_IMAGE_TILES 8

/* The transform matrices. Each is applied along both axes, and each row gives one result. */
typedef struct winograd_matrices {
    int tile; /* The side of an output tile. */
    int side; /* The side of an input tile, and of its products. */
    double inputs[WINOGRAD_MAX_SIDE][WINOGRAD_MAX_SIDE];
    double filters[WINOGRAD_MAX_SIDE][WINOGRAD_MAX_SIDE];
    double outputs[WINOGRAD_MAX_SIDE][WINOGRAD_MAX_SIDE];
} winograd_matrices;

/* The tile is 2 or 4. */
winograd_matrices winograd_matrices_of(int tile);

/* The tile that suits a product with constant weights, or 0. */
int winograd_tile_for(const fused_node *product);

static inline int64_t winograd_tap_elements(const panel_layout *layout)
{
    return panel_count(layout) * layout->inputs * layout->width;
}

/* The offset of the untransformed filters. 0 for any other format. */
static inline int64_t winograd_plain_start(const panel_layout *layout)
{
    int64_t side = layout->format->tile + WINOGRAD_TAPS - 1;
    return layout->format->tile ? side * side * winograd_tap_elements(layout) : 0;
}

#endif
