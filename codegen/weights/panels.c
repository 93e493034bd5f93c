/* Copies weights into the layout that formats/formats.h describes. */
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/weights/weights.h"

/* Inputs packed at a time if the source is contiguous along the outputs, so that reads stay
 * cached. */
#define INPUT_BLOCK 16

typedef struct strided_copy {
    int64_t count;
    int64_t to_step; /* This and `from_step` are in bytes. */
    int64_t from_step;
} strided_copy;

static inline void copy_sized(char *to, const char *from, strided_copy copy, size_t size)
{
    for (int64_t i = 0; i < copy.count; i++)
        memcpy(to + i * copy.to_step, from + i * copy.from_step, size);
}

/* A constant size turns the copy of an element into a move. */
static inline void copy_elements(char *to, const char *from, strided_copy copy, size_t size)
{
    if (copy.to_step == (int64_t)size && copy.from_step == (int64_t)size)
        memcpy(to, from, (size_t)copy.count * size);
    else if (size == sizeof(float))
        copy_sized(to, from, copy, sizeof(float));
    else if (size == sizeof(int8_t))
        copy_sized(to, from, copy, sizeof(int8_t));
    else
        copy_sized(to, from, copy, size);
}

static int64_t step_along(const rt_tensor *tensor, const int64_t *direction)
{
    int64_t step = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        step += direction[axis] * tensor->strides[axis];
    return step;
}

/* The source as [groups, taps..., inputs, outputs]. */
static rt_tensor bank_of(const packed_weights *weights, const rt_tensor *source)
{
    rt_tensor bank = *source;
    if (weights->product->op == IR_MATMUL) {
        bank = (rt_tensor){.dtype = source->dtype,
                           .rank = 3,
                           .data = rt_tensor_element(source, weights->from.start),
                           .strides = {0, step_along(source, weights->from.depth_step),
                                       step_along(source, weights->from.column_step)}};
    } else if (weights->product->windows->is_depthwise) {
        bank.strides[bank.rank - 1] = bank.strides[0];
    }
    return bank;
}

/* Packs the matrix of one group and tap, whose first element is at `from`. */
static void write_matrix(const panel_layout *layout, const rt_tensor *bank, const char *from,
                         int64_t first_output, int64_t end_output, char *to)
{
    int64_t size = (int64_t)dg_dtype_size((dg_dtype)bank->dtype);
    int64_t run = layout->format->run;
    int64_t input_step = bank->strides[bank->rank - 2] * size;
    int64_t output_step = bank->strides[bank->rank - 1] * size;
    int64_t bytes_per_panel = panel_elements(layout) * size;
    int64_t block = llabs(input_step) < llabs(output_step) ? layout->inputs : INPUT_BLOCK;
    for (int64_t first = 0; first < layout->inputs; first += block) {
        char *panel = to + first_output / layout->width * bytes_per_panel;
        for (int64_t output = first_output; output < end_output;
             output += layout->width, panel += bytes_per_panel) {
            strided_copy copy = {int_min(layout->width, layout->outputs - output), run * size,
                                 output_step};
            if (first == 0 && (copy.count < layout->width || layout->inputs % run != 0))
                memset(panel, 0, (size_t)(bytes_per_panel / layout->taps));
            for (int64_t input = first; input < int_min(first + block, layout->inputs); input++) {
                int64_t in_run = input & (run - 1);
                copy_elements(panel + ((input - in_run) * layout->width + in_run) * size,
                              from + input * input_step + output * output_step, copy, (size_t)size);
            }
        }
    }
}

static void write_zipped(const panel_layout *layout, const rt_tensor *bank, int64_t first_output,
                         int64_t end_output, char *packed)
{
    int64_t size = (int64_t)dg_dtype_size((dg_dtype)bank->dtype);
    int64_t run = layout->format->run;
    int64_t lanes = layout->width / layout->zipped_vectors;
    for (int64_t output = first_output; output < end_output; output++) {
        char *panel = packed + output / layout->width * panel_elements(layout) * size;
        if (output % layout->width == 0)
            memset(panel, 0, (size_t)(panel_elements(layout) * size));
        int64_t piece = output % layout->width / ZIPPED_PIECE;
        int64_t lane = piece % layout->zipped_vectors * lanes +
                       piece / layout->zipped_vectors * ZIPPED_PIECE + output % ZIPPED_PIECE;
        int64_t index[DG_MAX_RANK] = {output};
        for (int64_t tap = 0; tap < layout->taps; tap++) {
            memcpy(panel + ((tap / run * layout->width + lane) * run + tap % run) * size,
                   rt_tensor_element(bank, index), (size_t)size);
            (void)rt_next_index((int)bank->rank - 3, bank->sizes + 1, index + 1);
        }
    }
}

void panels_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                  int64_t end_output, char *packed)
{
    const panel_layout *layout = &weights->layout;
    rt_tensor bank = bank_of(weights, source);
    if (layout->zipped_vectors) {
        write_zipped(layout, &bank, first_output, end_output, packed);
        return;
    }
    int64_t bytes_per_panel = panel_elements(layout) * (int64_t)dg_dtype_size((dg_dtype)bank.dtype);
    /* A panel's taps are adjacent, so all are written before the next panel. */
    int64_t band = layout->taps > 1 ? layout->width : end_output - first_output;
    for (int64_t group = 0; group < layout->groups; group++) {
        for (int64_t output = first_output; output < end_output; output += band) {
            char *to = packed + group * panel_count(layout) * bytes_per_panel;
            int64_t tap[DG_MAX_RANK] = {group};
            do {
                write_matrix(layout, &bank, rt_tensor_element(&bank, tap), output,
                             int_min(output + band, end_output), to);
                to += bytes_per_panel / layout->taps;
            } while (rt_next_index((int)bank.rank - 3, bank.sizes + 1, tap + 1));
        }
    }
}
