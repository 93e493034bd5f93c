/* Prints a kernel: its axes, and then each stage, preceded by the values that it is first to
 * use. */
#include "base/text.h"
#include "codegen/kernel/kernel.h"

typedef struct printer {
    text out;
    map printed;
} printer;

static void print_definition(printer *print, const fused_node *node, bool is_stage_root)
{
    static const char *const storage_names[] = {[STORAGE_NONE] = "",
                                                [STORAGE_GIVEN] = " given",
                                                [STORAGE_OUTPUT] = " in an output",
                                                [STORAGE_APPENDED] = " in place",
                                                [STORAGE_WORKSPACE] = " in the workspace",
                                                [STORAGE_LOCAL] = " local"};
    void **is_printed = map_at_pointer(print->out.owner, &print->printed, node);
    if (*is_printed)
        return;
    *is_printed = print;
    bool is_computed = node->is_live && (is_stage_root || node->storage == STORAGE_NONE);
    for (int i = 0; is_computed && i < node->operand_count; i++)
        print_definition(print, node->operands[i], false);
    text_format(&print->out, "  %%%d %s%s%s", node->id, dg_dtype_name(node->dtype),
                shape_text(&node->shape), storage_names[node->storage]);
    if (is_computed)
        text_format(&print->out, " = %s", ir_op_name(node->op));
    for (int i = 0; is_computed && i < node->operand_count; i++)
        text_format(&print->out, " %%%d", node->operands[i]->id);
    text_add(&print->out, "\n");
}

static void print_operand(text *out, const char *before, const kernel_operand *operand,
                          bool has_position)
{
    text_format(out, "%s%%%d", before, operand->node->id);
    if (has_position)
        text_add(out,
                 shape_text((dg_shape[]){shape_of(operand->node->shape.rank, operand->pos.at)}));
    const packed_weights *weights = operand->weights;
    if (weights && weights->layout.format->bits)
        text_format(out, " as %s of %d with %s scales", weights->layout.format->name,
                    weights->from.blocks.size, dg_dtype_name(weights->from.blocks.scale_dtype));
    else if (weights)
        text_format(out, " as %s %s panels", weights->layout.format->name,
                    dg_dtype_name(weights->from.source->dtype));
    if (operand->alias)
        text_format(out, " over %%%d", operand->alias->id);
}

static void print_stage(printer *print, const kernel_stage *stage, int number)
{
    static const char *const names[] = {"map",  "reduce", "product", "rescale",
                                        "scan", "sort",   "scatter"};
    text *out = &print->out;
    if (stage->mapped.node)
        print_definition(print, stage->mapped.node, true);
    if (stage->axes[ROLE_COLUMN]->limit.node)
        print_definition(print, stage->axes[ROLE_COLUMN]->limit.node, false);
    for (int i = 0; i < stage->operand_count; i++)
        if (!stage->operands[i].weights)
            print_definition(print, stage->operands[i].node, false);
    if (stage->result.node)
        print_definition(print, stage->result.node, false);
    text_format(out, "  stage %d: %s", number, names[stage->op]);
    if (stage->result.node && (stage->op == KERNEL_REDUCE || stage->op == KERNEL_SCAN))
        text_format(out, " %s", ir_op_name(stage_combine(stage)));
    for (axis_role role = 0; role < ROLE_COUNT; role++)
        if (!sym_is(stage_extent(stage, role), 1))
            text_format(out, " %s", stage->axes[role]->name);
    bool has_positions = !stage->result.node || !stage->result.node->windows;
    for (int i = 0; i < stage->operand_count; i++)
        print_operand(out, "\n    reads ", &stage->operands[i], has_positions);
    if (stage->mapped.node)
        print_operand(out, "\n    writes ", &stage->mapped, true);
    if (stage->result.node)
        print_operand(out, "\n    writes ", &stage->result, true);
    text_add(out, "\n");
}

const char *kernel_text(const kernel_ir *kernel)
{
    printer print = {.out.owner = kernel->arena};
    text *out = &print.out;
    for (int i = 0; i < kernel->axes.count; i++) {
        const kernel_axis *axis = kernel->axes.items[i];
        if (sym_is(axis->extent, 1) || axis->inner)
            continue;
        text_format(out, "  axis %s < %s", axis->name, sym_text(axis->extent));
        if (axis->limit.node)
            print_operand(out, axis->limit_bias ? ", and <= " : ", and < ", &axis->limit, true);
        if (!sym_is(axis->chunk, 0))
            text_format(out, ", %s for each row", sym_text(axis->chunk));
        text_add(out, "\n");
    }
    for (int i = 0; i < kernel->stages.count; i++)
        print_stage(&print, kernel->stages.items[i], i);
    const online_softmax *softmax = &kernel->softmax;
    if (softmax->keys)
        text_format(out, "  carries %%%d, %%%d and %%%d over %s\n",
                    softmax->maximum->result.node->id, softmax->sum->result.node->id,
                    softmax->product->result.node->id, softmax->keys->name);
    if (softmax->mask.operand.node)
        text_format(out, "  %%%d hides keys\n", softmax->mask.operand.node->id);
    return text_string(out);
}
