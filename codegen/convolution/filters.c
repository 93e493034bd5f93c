/* The register tile that suits a convolution, and its filters packed for it. */
#include <string.h>

#include "base/integer.h"
#include "codegen/convolution/direct.h"
#include "codegen/convolution/rewrite.h"
#include "codegen/cpu/microkernel.h"

static int64_t round_up(int64_t a, int64_t multiple)
{
    return (a + multiple - 1) / multiple * multiple;
}

/* A narrower tile loads more for each product, so it must save an eighth of them. A depthwise one
 * would read past its inputs. */
static bool is_too_wide(const direct_layout *layout, int64_t width)
{
    if (layout->form.is_depthwise)
        return layout->outputs % width != 0;
    return 9 * round_up(layout->outputs, width / 2) < 8 * round_up(layout->outputs, width);
}

static void choose_tile(const cpu_target *target, direct_layout *layout)
{
    direct_form *form = &layout->form;
    int64_t in_a_word = (int64_t)(dg_dtype_size(form->sum) / dg_dtype_size(form->source));
    form->step = form->is_depthwise || in_a_word > target->products_per_lane ? 1 : (int)in_a_word;
    register_tile tile = microkernel_tile(target, form->sum);
    form->lanes = tile.lanes;
    form->vectors = tile.columns / tile.lanes;
    while (form->vectors > 1 && is_too_wide(layout, (int64_t)form->vectors * form->lanes))
        form->vectors /= 2;
    /* Beside the sums and the filters: an input, a product, and for bytes a vector of ones. */
    int others = form->vectors + (form->step == 4 ? 3 : 2);
    form->rows =
        (int)int_min((target->vector_registers - others) / form->vectors, DIRECT_MOST_ROWS);
    form->leftover = form->is_depthwise ? layout->outputs % form->lanes != 0
                                        : (int)(layout->inputs % form->step);
}

static direct_layout layout_of_pooling(const ir_node *node)
{
    return (direct_layout){
        {node->dtype, node->dtype, node->dtype, node->combine, .is_depthwise = true},
        .groups = 1,
        .inputs = 1,
        .outputs = node->shape.sizes[node->shape.rank - 1].value};
}

static direct_layout layout_of_filters(const ir_node *node)
{
    const shape *bank = &node->operands[1]->shape;
    direct_layout layout = {{node->operands[0]->dtype, node->operands[1]->dtype, node->dtype,
                             IR_ADD, .has_filters = true},
                            .groups = bank->sizes[0].value,
                            .inputs = bank->sizes[bank->rank - 2].value,
                            .outputs = bank->sizes[bank->rank - 1].value};
    if (layout.groups > 1 && layout.inputs == 1 && layout.outputs == 1) {
        layout.form.is_depthwise = true;
        layout.outputs = layout.groups;
        layout.groups = 1;
    }
    return layout;
}

direct_layout direct_layout_of(const cpu_target *target, const fused_node *convolution)
{
    const ir_node *node = convolution->ir;
    direct_layout layout = (node->op == IR_REDUCE ? layout_of_pooling : layout_of_filters)(node);
    shape taps = taps_of(node);
    layout.taps = shape_numel(&taps).value;
    choose_tile(target, &layout);
    layout.panel_width = (int64_t)layout.form.vectors * layout.form.lanes;
    layout.panels = round_up(layout.outputs, layout.panel_width) / layout.panel_width;
    layout.panel_elements = int_checked_mul(layout.taps * round_up(layout.inputs, layout.form.step),
                                            layout.panel_width);
    return layout;
}

int64_t direct_packed_bytes(const cpu_target *target, const fused_node *convolution)
{
    direct_layout layout = direct_layout_of(target, convolution);
    int64_t elements = int_checked_mul(layout.groups * layout.panels, layout.panel_elements);
    return lower_aligned_bytes(layout.form.filter, sym_const(elements)).value;
}

typedef struct strided_copy {
    int64_t count;
    int64_t to_step; /* In bytes, like the next. */
    int64_t from_step;
} strided_copy;

static inline void copy_sized(char *to, const char *from, strided_copy copy, size_t size)
{
    for (int64_t i = 0; i < copy.count; i++)
        memcpy(to + i * copy.to_step, from + i * copy.from_step, size);
}

/* A constant size turns the copy of an element into a move. */
static void copy_elements(char *to, const char *from, strided_copy copy, size_t size)
{
    if (size == sizeof(float))
        copy_sized(to, from, copy, sizeof(float));
    else if (size == sizeof(int8_t))
        copy_sized(to, from, copy, sizeof(int8_t));
    else
        copy_sized(to, from, copy, size);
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
