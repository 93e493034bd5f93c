#include "codegen/nvptx/panel.h"

#include "base/integer.h"

/* The 32 banks of shared memory span 128 bytes, which is eight 16-byte chunks. */
#define BANK_BYTES 128
#define CHUNK_INDEX_MASK (BANK_BYTES - CHUNK_BYTES)

/* A row here is the panel's contiguous run: a fiber if `is_depth_contiguous`, and otherwise one
 * depth index. Its chunks are permuted by an XOR of the byte offset with ((row >> shift) & mask) *
 * scale. */
typedef struct swizzle {
    int shift;
    int mask;
    int scale;
} swizzle;

/* Each case's comment says what is read at once, and so must fall in distinct banks. */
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

/* The per-thread and constant parts share no bit, so each is swizzled separately. Only the
 * constant's chunk index needs an XOR at run time. The rest is an immediate offset. */
loop_value *panel_address(const panel *in, coordinate fiber, coordinate depth)
{
    loop_function *fn = in->fn;
    int size = (int)dg_dtype_size(in->dtype);
    int row_bytes = size * (in->is_depth_contiguous ? in->depth : in->fibers);
    coordinate row = in->is_depth_contiguous ? fiber : depth;
    coordinate column = in->is_depth_contiguous ? depth : fiber;
    swizzle by = swizzle_of(in, row_bytes);
    int fixed = (row.fixed * row_bytes + column.fixed * size) ^
                (row.fixed >> by.shift & by.mask) * by.scale;
    loop_value *per_thread = loop_fma(fn, row.per_thread, loop_index(fn, row_bytes),
                                      loop_with_int(fn, LOOP_MUL, column.per_thread, size));
    int flipped = by.mask ? fixed & CHUNK_INDEX_MASK : 0;
    if (by.mask) {
        loop_value *bits = loop_with_int(
            fn, LOOP_AND, loop_with_int(fn, LOOP_SHR, row.per_thread, by.shift), by.mask);
        per_thread =
            loop_binary(fn, LOOP_XOR, per_thread, loop_with_int(fn, LOOP_MUL, bits, by.scale));
        per_thread = loop_with_int(fn, LOOP_XOR, per_thread, flipped);
    }
    return loop_address(fn, loop_address(fn, in->base, DG_UINT8, per_thread), DG_UINT8,
                        loop_index(fn, fixed - flipped));
}
