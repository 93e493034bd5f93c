/* Packs block-quantised weights into the layout that formats/formats.h describes. */
#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "codegen/weights/weights.h"

/* One panel, with the outputs that it has. */
typedef struct panel {
    const packed_weights *weights;
    block_layout layout;
    const void *codes;
    int64_t first;
    int64_t count;
    char *to;
} panel;

static int64_t stored_bits(const stored_numbers *numbers)
{
    return numbers->field_bits ? numbers->field_bits
                               : CHAR_BIT * (int64_t)dg_dtype_size(numbers->source->dtype);
}

/* Whether each output's codes are stored as whole bytes in order of depth, as a run needs them. */
static bool lie_in_runs(const stored_numbers *codes, int bits)
{
    int in_a_byte = CHAR_BIT / bits;
    int64_t source_bits = stored_bits(codes);
    return source_bits == bits && codes->depth_step == 1 && codes->start % in_a_byte == 0 &&
           codes->column_step % in_a_byte == 0;
}

#define SIDE 4
#define WORD_BYTES ((int64_t)sizeof(uint32_t))

typedef uint32_t words __attribute__((vector_size(SIDE * sizeof(uint32_t))));

static inline void transpose_square(uint32_t *to, int64_t width, const char *from, int64_t stride,
                                    uint32_t flipped)
{
    words a;
    words b;
    words c;
    words d;
    memcpy(&a, from, sizeof a);
    memcpy(&b, from + stride, sizeof b);
    memcpy(&c, from + 2 * stride, sizeof c);
    memcpy(&d, from + 3 * stride, sizeof d);
#pragma GCC unroll 4
    for (int i = 0; i < SIDE; i++) {
        words column = (words){a[i], b[i], c[i], d[i]} ^ flipped;
        memcpy(to + i * width, &column, sizeof column);
    }
}

/* Returns how many runs it copied. Flipping a code's highest bit adds the offset. */
static int64_t copy_runs(const panel *part)
{
    const stored_numbers *codes = &part->weights->from.parts[PART_CODES];
    const block_quantization *quantization = &part->weights->from.blocks;
    const panel_layout *layout = &part->weights->layout;
    if (!lie_in_runs(codes, quantization->bits))
        return 0;
    int64_t runs = layout->inputs / layout->format->run;
    int64_t width = layout->width;
    uint32_t flipped =
        (uint32_t)quantization->offset * (UINT32_MAX / ((1U << quantization->bits) - 1));
    const char *first = (const char *)part->codes +
                        stored_offset(codes, 0, part->first) * quantization->bits / CHAR_BIT;
    int64_t stride = codes->column_step * quantization->bits / CHAR_BIT;
    uint32_t *to = (uint32_t *)part->to;
    int64_t square_runs = runs - runs % SIDE;
    int64_t square_outputs = part->count - part->count % SIDE;
    for (int64_t output = 0; output < square_outputs; output += SIDE)
        for (int64_t run = 0; run < square_runs; run += SIDE)
            transpose_square(to + run * width + output, width,
                             first + output * stride + run * WORD_BYTES, stride, flipped);
    for (int64_t output = 0; output < part->count; output++) {
        for (int64_t run = output < square_outputs ? square_runs : 0; run < runs; run++) {
            uint32_t word = 0;
            memcpy(&word, first + output * stride + run * WORD_BYTES, sizeof word);
            to[run * width + output] = word ^ flipped;
        }
    }
    return runs;
}

/* A code's low bits are all that is needed of it, and they come first. */
static void gather_runs(const panel *part, int64_t first_run)
{
    const stored_numbers codes = part->weights->from.parts[PART_CODES];
    const block_quantization quantization = part->weights->from.blocks;
    const panel_layout *layout = &part->weights->layout;
    int64_t run = layout->format->run;
    int64_t source_bits = stored_bits(&codes);
    const uint8_t *bytes = part->codes;
    for (int64_t depth = first_run * run; depth < layout->inputs; depth++) {
        uint32_t *to = (uint32_t *)part->to + depth / run * layout->width;
        int64_t shift = depth % run * quantization.bits;
        uint64_t bit = (uint64_t)(stored_offset(&codes, depth, part->first) * source_bits);
        for (int64_t output = 0, count = part->count; output < count; output++) {
            uint32_t code =
                (uint32_t)(bytes[bit / CHAR_BIT] >> bit % CHAR_BIT) + (uint32_t)quantization.offset;
            to[output] |= (code & ((1U << quantization.bits) - 1)) << shift;
            bit += (uint64_t)(codes.column_step * source_bits);
        }
    }
}

/* The scales have their own dtype, or are the upper halves of float32. */
static void copy_scales(const panel *part)
{
    const stored_numbers scales = part->weights->from.parts[PART_SCALES];
    int64_t size = (int64_t)dg_dtype_size(part->weights->from.blocks.scale_dtype);
    int64_t stored_size = (int64_t)dg_dtype_size(scales.source->dtype);
    const char *from = (const char *)scales.source->constant.data + stored_size - size;
    int64_t step = scales.column_step * stored_size;
    for (int64_t block = 0; block < part->layout.blocks; block++) {
        char *to = part->to + part->layout.starts[PART_SCALES] +
                   block * part->weights->layout.width * size;
        const char *first = from + stored_offset(&scales, block, part->first) * stored_size;
        for (int64_t output = 0, count = part->count; output < count; output++) {
            const char *scale = first + output * step;
            if (size == sizeof(float))
                memcpy(to + output * size, scale, sizeof(float));
            else
                memcpy(to + output * size, scale, sizeof(uint16_t));
        }
    }
}

static void copy_zeros(const panel *part)
{
    const stored_numbers *zeros = &part->weights->from.parts[PART_ZEROS];
    const block_quantization *quantization = &part->weights->from.blocks;
    char *to = part->to + part->layout.starts[PART_ZEROS];
    for (int64_t block = 0; block < part->layout.blocks; block++) {
        for (int64_t output = 0; output < part->count; output++) {
            int64_t index = block * part->weights->layout.width + output;
            double zero = stored_number_at(zeros, zeros->source->constant.data,
                                           stored_offset(zeros, block, part->first + output));
            if (quantization->zero_dtype == DG_UINT8)
                ((uint8_t *)to)[index] = (uint8_t)(zero + quantization->offset);
            else
                ((float *)to)[index] = (float)zero;
        }
    }
}

/* Pages out each band once it is packed, so that a large output head is never resident twice. */
static void page_out_columns(const stored_numbers *numbers, int64_t first, int64_t end)
{
    const ir_node *source = numbers->source;
    if (source->op != IR_CONSTANT || numbers->depth_step != 1 || numbers->column_step <= 0)
        return;
    int64_t bits = stored_bits(numbers);
    rt_buffer_page_out(source->constant.buffer,
                       (const char *)source->constant.data +
                           stored_offset(numbers, 0, first) * bits / CHAR_BIT,
                       (size_t)((end - 1 - first) * numbers->column_step * bits / CHAR_BIT));
}

void blocks_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                  int64_t end_output, char *packed)
{
    ENSURE(rt_tensor_is_contiguous(source));
    int64_t width = weights->layout.width;
    panel part = {weights, block_layout_of(weights), .codes = source->data};
    memory_populate(packed + first_output / width * part.layout.panel_bytes,
                    (size_t)((end_output - first_output) / width * part.layout.panel_bytes));
    for (part.first = first_output; part.first < end_output; part.first += width) {
        part.count = int_min(width, end_output - part.first);
        part.to = packed + part.first / width * part.layout.panel_bytes;
        memset(part.to, 0, (size_t)part.layout.panel_bytes);
        gather_runs(&part, copy_runs(&part));
        copy_scales(&part);
        if (weights->from.blocks.has_zeros)
            copy_zeros(&part);
    }
    bool is_band = end_output - first_output < weights->layout.outputs;
    for (int i = PART_CODES; is_band && i <= PART_SCALES; i++)
        page_out_columns(&weights->from.parts[i], first_output, end_output);
}
