/* The register tile that suits a convolution, and the layout of its filters that follows. */

#include "base/integer.h"
#include "codegen/cpu/convolution/direct.h"
#include "codegen/rewrite/windows.h"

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
    register_tile tile = register_tile_of(target, form->sum);
    form->lanes = tile.lanes;
    form->vectors = tile.columns / tile.lanes;
    while (form->vectors > 1 && is_too_wide(layout, (int64_t)form->vectors * form->lanes))
        form->vectors /= 2;
    /* Beside the sums and the filters: an input, a product, and for bytes a vector of ones. */
    int others = form->vectors + (form->step == 4 ? 3 : 2);
    form->rows = (int)int_min((target->vector_registers - others) / form->vectors, TILE_MOST_ROWS);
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
