#include "jit/tracing/padding.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "frontend/tensor/history.h"
#include "frontend/trace/captured_tensors.h"
#include "frontend/trace/trace.h"
#include "ir/batch/batch.h"

#define MAX_LISTED_INPUTS 8

int padding_find_input(const signature *inputs, const char *name)
{
    text names = {.owner = scratch()};
    for (int i = 0, listed = 0; i < inputs->spec_count; i++) {
        const input_spec *spec = &inputs->specs[i];
        if (spec->rank == 2 && listed < MAX_LISTED_INPUTS)
            text_format(&names, "%s%s", listed++ ? ", " : "; those of rank 2 are ", spec->name);
        if (strcmp(spec->name, name) != 0)
            continue;
        if (spec->rank != 2)
            raise_at(name, DG_ERROR_DECLARATION,
                     "a padding mask has the sizes [rows, length], and %s has the rank %d", name,
                     spec->rank);
        if (spec->layout == LAYOUT_PERMUTED || spec->layout == LAYOUT_STRIDED)
            raise_at(name, DG_ERROR_UNSUPPORTED, "the padding mask %s must be contiguous", name);
        return i;
    }
    raise_error(DG_ERROR_DECLARATION, "the padding mask '%s' is no input of the model%s", name,
                text_string(&names));
}

/* The sizes of the first input other than the mask whose rank is in the given range, or NULL. */
static const dg_shape *find_sizes(const ir_graph *graph, int mask, int min_rank, int max_rank)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const dg_shape *sizes = &graph->inputs.items[i]->shape;
        if (i != mask && sizes->rank >= min_rank && sizes->rank <= max_rank)
            return sizes;
    }
    return NULL;
}

void padding_require_sizes(const ir_graph *graph, int mask, const char *name)
{
    batch_labels labels = labels_of_mask(graph, mask);
    /* The tokens are taken to be the first other input of rank 2 or 3, and the cache the first of
     * rank 4. */
    const dg_shape *tokens = find_sizes(graph, mask, 2, 3);
    if (!tokens || labels_have_tokens(&labels))
        return;
    const dg_shape *cache = find_sizes(graph, mask, 4, 4);
    sym length = tokens->sizes[1];
    if (cache && cache->sizes[2].expr && !sym_same(length, labels.length))
        length = sym_add(length, cache->sizes[2]);
    CATCH(frame)
        raise_again();
    frame.where = name;
    SYM_REQUIRE(sym_eq(labels.rows, tokens->sizes[0]), "the padding mask must have %s rows",
                sym_text(tokens->sizes[0]));
    if (length.expr || labels.length.expr)
        SYM_REQUIRE(sym_eq(labels.length, length), "the padding mask must have the length %s",
                    sym_text(length));
}

void padding_zero_outputs(ir_graph *graph, int mask, dg_tensor **outputs, int count)
{
    ir_node **values = ARENA_ARRAY(scratch(), ir_node *, count);
    for (int i = 0; i < count; i++)
        values[i] = trace_value(outputs[i]);
    ir_node **zeroed = ARENA_COPY(scratch(), ir_node *, values, count);
    batch_zero_padding(graph, mask, zeroed, count);
    for (int i = 0; i < count; i++) {
        if (zeroed[i] == values[i])
            continue;
        if (history_state_of(outputs[i]) & HISTORY_HAS_NODE)
            raise_error(DG_ERROR_UNSUPPORTED, "declared padding is for inference, and an output "
                                              "needs a gradient; call it with gradients off");
        tensor_layout layout = tensor_contiguous_layout(&zeroed[i]->shape);
        outputs[i] = tensor_new_fake(zeroed[i], &layout);
    }
}
