#include "codegen/nvptx/panel.h"

#include "base/integer.h"

/* The banks hold eight chunks side by side. */
#define BANK_BYTES 128
#define CHUNK_BITS (BANK_BYTES - CHUNK_BYTES)

/* The chunks of a row are permuted by an XOR with ((row >> shift) & mask) * scale. */
typedef struct swizzle {
    int shift;
    int mask;
    int scale;
} swizzle;

static swizzle swizzle_of(const panel *in, int row_bytes)
{
    int chunks = (int)int_min(row_bytes, BANK_BYTES) / CHUNK_BYTES;
    int shift = __builtin_ctz((unsigned)(BANK_BYTES / CHUNK_BYTES / chunks));
    if (!in->is_depth_contiguous && !in->on_tensor_cores) /* A warp reads one row at a time. */
        return (swizzle){0};
    if (!in->is_depth_contiguous &&
        in->dtype == DG_FLOAT32) /* Two chunks from each of four rows. */
        return (swizzle){shift, chunks / 2 - 1, 2 * CHUNK_BYTES};
    if (in->is_right && !in->on_tensor_cores) /* A chunk from every fourth row. */
        return (swizzle){2, chunks - 1, CHUNK_BYTES};
    return (swizzle){shift, chunks - 1, CHUNK_BYTES}; /* A chunk from each of eight rows. */
}

/* The XOR distributes over the two parts, so a few registers serve all constant parts. */
loop_value *panel_address(const panel *in, coordinate line, coordinate depth)
{
    loop_function *fn = in->fn;
    int size = (int)dg_dtype_size(in->dtype);
    int row_bytes = size * (in->is_depth_contiguous ? in->depth : in->lines);
    coordinate row = in->is_depth_contiguous ? line : depth;
    coordinate column = in->is_depth_contiguous ? depth : line;
    swizzle by = swizzle_of(in, row_bytes);
    int fixed = (row.fixed * row_bytes + column.fixed * size) ^
                (row.fixed >> by.shift & by.mask) * by.scale;
    loop_value *own = loop_fma(fn, row.own, loop_index(fn, row_bytes),
                               loop_with_int(fn, LOOP_MUL, column.own, size));
    int flipped = by.mask ? fixed & CHUNK_BITS : 0;
    if (by.mask) {
        loop_value *bits =
            loop_with_int(fn, LOOP_AND, loop_with_int(fn, LOOP_SHR, row.own, by.shift), by.mask);
        own = loop_binary(fn, LOOP_XOR, own, loop_with_int(fn, LOOP_MUL, bits, by.scale));
        own = loop_with_int(fn, LOOP_XOR, own, flipped);
    }
    return loop_address(fn, loop_address(fn, in->base, DG_UINT8, own), DG_UINT8,
                        loop_index(fn, fixed - flipped));
}
