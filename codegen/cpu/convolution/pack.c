/* Constant filters, packed while compiling. */
#include "base/integer.h"
#include "codegen/cpu/convolution/direct.h"
#include "codegen/cpu/strided.h"

int64_t direct_packed_bytes(const cpu_target *target, const fused_node *convolution)
{
    direct_layout layout = direct_layout_of(target, convolution);
    int64_t elements = int_checked_mul(layout.groups * layout.panels, layout.panel_elements);
    return lower_aligned_bytes(layout.form.filter, sym_const(elements)).value;
}

/* `filters` starts at the panel's first output. */
static void pack_panel(const direct_layout *layout, const rt_tensor *filters, int64_t count,
                       char *panel)
{
    int64_t size = (int64_t)dg_dtype_size(layout->form.filter);
    int64_t step = layout->form.step;
    int last = (int)filters->rank - 1;
    strided_copy copy = {count, step * size,
                         filters->strides[layout->form.is_depthwise ? 0 : last] * size};
    int64_t tap_bytes = layout->panel_elements / layout->taps * size;
    if (count < layout->panel_width || layout->form.leftover)
        memset(panel, 0, (size_t)(layout->panel_elements * size));
    int64_t tap[DG_MAX_RANK] = {0};
    do {
        const char *from = rt_tensor_element(filters, tap);
        for (int64_t input = 0; input < layout->inputs; input++) {
            int64_t in_step = input & (step - 1);
            copy_elements(panel + ((input - in_step) * layout->panel_width + in_step) * size,
                          from + input * filters->strides[last - 1] * size, copy, (size_t)size);
        }
        panel += tap_bytes;
    } while (rt_next_index(last - 2, filters->sizes + 1, tap + 1));
}

void direct_pack(const cpu_target *target, const fused_node *convolution, const rt_tensor *filters,
                 char *packed)
{
    direct_layout layout = direct_layout_of(target, convolution);
    int outputs_axis = layout.form.is_depthwise ? 0 : (int)filters->rank - 1;
    for (int64_t group = 0; group < layout.groups; group++) {
        for (int64_t output = 0; output < layout.outputs; output += layout.panel_width) {
            int64_t corner[DG_MAX_RANK] = {group};
            corner[outputs_axis] = output;
            rt_tensor part = *filters;
            part.data = rt_tensor_element(filters, corner);
            pack_panel(&layout, &part, int_min(layout.panel_width, layout.outputs - output),
                       packed);
            packed += layout.panel_elements * (int64_t)dg_dtype_size(layout.form.filter);
        }
    }
}
