/* Finds the input axes that run over the rows and the positions. A symbolic size identifies its
 * axis. A static size may match by chance, so it counts where the axis is tied to the mask's (see
 * ties.h). */
#include "base/error.h"
#include "ir/batch/labels.h"
#include "ir/batch/ties.h"

typedef struct finder {
    batch_labels *labels;
    axis_ties row_ties;      /* Set only if the number of rows is static. */
    axis_ties position_ties; /* Set only if the length is static. */
    bool has_tied_rows;      /* Some other input's first axis is tied to the mask's. */
    int position_class; /* The tie class of the position axes if the length is static, or -1. */
    bool position_class_is_guessed;
} finder;

/* The axis that has as many elements as there are rows, or -1. */
static int row_axis(const batch_labels *labels, const ir_node *input)
{
    for (int axis = 0; axis < input->shape.rank && (labels->rows.expr || axis == 0); axis++)
        if (sym_same(size_at(input, axis), labels->rows))
            return axis;
    return -1;
}

static bool may_have_positions(const batch_labels *labels, const ir_node *input, int axis)
{
    int rows = row_axis(labels, input);
    return input->input != labels->mask && rows >= 0 && axis != rows &&
           sym_same(size_at(input, axis), labels->length) && !sym_is(shape_numel(&input->shape), 0);
}

/* A model that never applies its mask to its tokens ties nothing to it. Then the first axis that
 * could have the positions is taken, with those that are tied to it. */
static void choose_position_class(finder *f)
{
    const batch_labels *labels = f->labels;
    f->position_ties = ties_find(labels->graph, labels->length);
    int mask_class = ties_class(f->position_ties, labels->mask, 1);
    for (int i = 0; i < labels->graph->inputs.count; i++) {
        const ir_node *input = labels->graph->inputs.items[i];
        for (int axis = 0; axis < input->shape.rank; axis++) {
            int axis_class = ties_class(f->position_ties, i, axis);
            if (may_have_positions(labels, input, axis) &&
                (axis_class == mask_class || f->position_class < 0))
                f->position_class = axis_class;
        }
    }
    f->position_class_is_guessed = f->position_class != mask_class;
}

static bool is_read(const ir_node *input)
{
    const ir_graph *graph = input->graph;
    for (int id = input->id + 1; id < graph->nodes.count; id++)
        for (int i = 0; i < graph->nodes.items[id]->operand_count; i++)
            if (graph->nodes.items[id]->operands[i] == input)
                return true;
    for (int i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i] == input)
            return true;
    return false;
}

static void add_static_positions(finder *f, const ir_node *input, label_set *set)
{
    bool has_untied = false;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        bool is_candidate = may_have_positions(f->labels, input, axis);
        bool is_tied =
            is_candidate && ties_class(f->position_ties, input->input, axis) == f->position_class;
        if (is_tied || (input->input == f->labels->mask && axis == 1))
            (void)label_set_add_positions(set, subaxis_whole(&input->shape, axis));
        has_untied |= is_candidate && !is_tied;
    }
    if (has_untied && (set->position_count == 0 || f->position_class_is_guessed) && is_read(input))
        f->labels->ambiguous_input = input;
}

/* Labels each axis whose size is that of the new tokens, of the KV cache, or of both together. */
static void add_symbolic_positions(const batch_labels *labels, const ir_node *input, label_set *set)
{
    sym past = sym_sub(labels->length, labels->new_positions);
    for (int axis = 0; axis < input->shape.rank; axis++) {
        subaxis part = subaxis_whole(&input->shape, axis);
        if (sym_same(part.extent, labels->new_positions))
            part.offset = past;
        else if (!sym_same(part.extent, labels->length) && !sym_same(part.extent, past))
            continue;
        if (part.extent.expr || (axis == 1 && part.extent.value > 1))
            (void)label_set_add_positions(set, part);
    }
}

static bool rows_are_tied(const finder *f, int input)
{
    return ties_class(f->row_ties, input, 0) == ties_class(f->row_ties, f->labels->mask, 0);
}

static label_set label_input(finder *f, const ir_node *input)
{
    const batch_labels *labels = f->labels;
    label_set set = {0};
    int rows = row_axis(labels, input);
    if (rows < 0)
        return set;
    if (!sym_is(labels->rows, 1))
        (void)label_set_add_rows(&set, subaxis_whole(&input->shape, rows));
    if (f->position_ties.parents)
        add_static_positions(f, input, &set);
    else if (labels->mask >= 0)
        add_symbolic_positions(labels, input, &set);
    /* A weight may be an input, with as many rows as the batch. */
    if (set.position_count == 0 && f->has_tied_rows && !rows_are_tied(f, input->input))
        set.has_rows = false;
    return set;
}

void labels_find_inputs(batch_labels *labels)
{
    const ir_node_vec *inputs = &labels->graph->inputs;
    finder f = {labels, .position_class = -1};
    if (labels->mask >= 0 && !labels->rows.expr && labels->rows.value > 1) {
        f.row_ties = ties_find(labels->graph, labels->rows);
        for (int i = 0; i < inputs->count; i++)
            f.has_tied_rows |= i != labels->mask && rows_are_tied(&f, i);
    }
    if (labels->mask >= 0 && !labels->length.expr && labels->length.value > 1)
        choose_position_class(&f);
    labels->inputs = ARENA_ARRAY(scratch(), label_set, inputs->count);
    for (int i = 0; i < inputs->count; i++)
        labels->inputs[i] = label_input(&f, inputs->items[i]);
}
