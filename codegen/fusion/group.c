/* Groups stages into kernels, last stage first. A stage joins the first kernel that reads it, if
 * that reads it row by row. This one rule turns softmax, the norms and attention into one kernel
 * each, however the model writes them. */
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/position.h"

#define MAX_STAGES 16
#define MAX_PRODUCTS 2

/* A chain is several convolution layers in one kernel. Its tasks split only the rows, so it needs
 * large images, which layers with this few weights have. */
#define MAX_CHAIN_WEIGHTS 16384

/* Limits on a layer that fills a line buffer. With so few terms, storing its result takes about as
 * long as computing it. With more, recomputing the lines at the ends of each thread's share would
 * cost more than the buffer saves. */
#define MAX_LINE_BUFFER_TERMS 27
#define MIN_LINE_BUFFER_IMAGE_SIDE 48

static sym product_rows(const fused_node *product)
{
    return shape_product(&product->shape, 0, product->shape.rank - 1);
}

static sym rows_of_a_batch(const fused_node *product)
{
    return product->shape.sizes[product->shape.rank - 2];
}

static fused_stage *new_stage(const fused_graph *fused, stage_kind kind, fused_node *node)
{
    fused_stage *stage = ARENA_NEW(fused->arena, fused_stage);
    *stage = (fused_stage){.kind = kind, .node = node, .domain = &node->shape};
    if (kind == STAGE_REDUCE)
        stage->domain = &node->operands[0]->shape;
    else if (kind == STAGE_SCATTER || node->op == IR_OVERWRITE)
        stage->domain = &node->operands[1]->shape;
    else if (node->product)
        stage->domain = &node->product->shape;
    return stage;
}

/* Whether the stage's operation determines its rows. If so, sets `*rows`. */
static bool find_required_rows(const fused_stage *stage, sym *rows)
{
    if (stage->kind == STAGE_REDUCE)
        *rows = shape_numel(&stage->node->shape);
    else if (stage->kind == STAGE_MAP && stage->node->product)
        *rows = product_rows(stage->node->product);
    else
        return false;
    return true;
}

static bool is_read_by_row(const fused_graph *fused, const fused_node *node,
                           const fused_kernel *kernel, sym rows)
{
    for (int i = 0; i < node->readers.count; i++) {
        if (node->readers.items[i]->kernel != kernel)
            continue;
        fused_read_vec reads = fused_stage_reads(fused->arena, node->readers.items[i], rows);
        for (int r = 0; r < reads.count; r++)
            if (reads.items[r].node == node && !reads.items[r].in_row)
                return false;
    }
    return true;
}

static bool involves_reduction(const fused_graph *fused, const fused_stage *stage, sym rows)
{
    fused_read_vec reads = fused_stage_reads(fused->arena, stage, rows);
    for (int i = 0; i < reads.count; i++)
        if (reads.items[i].in_row && reads.items[i].node->is_statistic)
            return true;
    return stage->kind == STAGE_REDUCE;
}

static bool is_private_to_kernel(const fused_node *node, const fused_kernel *kernel)
{
    for (int i = 0; i < node->readers.count; i++)
        if (node->readers.items[i]->kernel != kernel)
            return false;
    return node->storage == STORAGE_WORKSPACE;
}

static int64_t count_weights(const windowed_product *windows)
{
    return shape_numel(&windows->taps).value * windows->inputs * windows->outputs;
}

/* A float32 convolution by constant filters, with its epilogue. */
static bool is_layer(const fused_stage *stage)
{
    const fused_node *node = stage->node;
    const fused_node *product = node->product;
    return stage->kind == STAGE_MAP && node->dtype == DG_FLOAT32 && product && product->windows &&
           product->weights && product->dtype == node->dtype &&
           shape_same(&node->shape, &product->shape);
}

/* A depthwise or pointwise layer, or elementwise ops such as the scaling of squeeze-and-excite. */
static bool may_be_in_chain(const fused_stage *stage)
{
    const fused_node *node = stage->node;
    if (node->product)
        return is_layer(stage) &&
               (node->product->windows->is_depthwise || fused_is_pointwise(node->product));
    return stage->kind == STAGE_MAP && node->dtype == DG_FLOAT32 && ir_is_elementwise(node->op) &&
           node->is_plain;
}

/* Stages are in reverse order until all kernels exist. */
static const fused_stage *first_stage(const fused_kernel *kernel)
{
    return kernel->stages.items[kernel->stages.count - 1];
}

static bool has_few_weights(const fused_stage *stage, const fused_kernel *kernel)
{
    const fused_node *product = stage->node->product;
    int64_t weights = product ? count_weights(product->windows) : 0;
    for (int i = 0; i < kernel->stages.count; i++)
        weights += count_weights(kernel->stages.items[i]->node->product->windows);
    return weights <= MAX_CHAIN_WEIGHTS;
}

/* Whether the stage feeds the kernel's first layer, which is pointwise, and nothing outside the
 * kernel. Its result then never has to be written out. */
static bool extends_chain(const fused_stage *stage, const fused_kernel *kernel)
{
    const fused_node *reader = first_stage(kernel)->node->product;
    return may_be_in_chain(stage) && reader && reader->weights && fused_is_pointwise(reader) &&
           reader->operands[0] == stage->node && has_few_weights(stage, kernel) &&
           is_private_to_kernel(stage->node, kernel);
}

/* Whether the image may be large, and each output line reads adjacent input lines, at a constant
 * stride. */
static bool slides_down_lines(const fused_node *product)
{
    const window_parts *parts = &product->windows->parts;
    const ir_view_map *view = &parts->view;
    /* After a reshape, the windows' lines are not those that the layer before computes. */
    if (!shape_same(&parts->source->shape, &product->operands[0]->shape) ||
        parts->source->shape.rank != 4 || product->shape.rank != 4 ||
        product->windows->taps.rank != 2 || windows_are_padded(parts, 0))
        return false;
    for (int axis = 1; axis <= 2; axis++)
        if (view->axes[axis] != axis || view->axes[axis + 2] != axis ||
            sym_range_of(parts->source->shape.sizes[axis]).max < MIN_LINE_BUFFER_IMAGE_SIDE)
            return false;
    return view->axes[0] <= 0 && view->axes[5] == 3 && sym_is(view->steps[3], 1) &&
           sym_is_const(view->steps[1]) && view->steps[1].value >= 1;
}

/* Whether the stage is a shallow layer that only the windows of the kernel's first layer read, and
 * that layer is depthwise. A few lines of its result are then enough. */
static bool may_fill_lines(const fused_graph *fused, const fused_stage *stage,
                           const fused_kernel *kernel)
{
    const fused_node *node = stage->node;
    const fused_stage *next = first_stage(kernel);
    const fused_node *reader = next->node->product;
    if (!is_layer(stage) || !is_layer(next) || reader->operands[0] != node ||
        !reader->windows->is_depthwise || !slides_down_lines(reader) ||
        node->storage != STORAGE_WORKSPACE || node->readers.count != 1)
        return false;
    fused_read_vec reads = fused_stage_reads(fused->arena, next, kernel->rows);
    for (int i = 0; i < reads.count; i++)
        if (reads.items[i].node == node && !reads.items[i].in_windows)
            return false;
    const windowed_product *windows = node->product->windows;
    return !windows->is_depthwise && windows->groups == 1 &&
           count_weights(windows) <= MAX_LINE_BUFFER_TERMS * windows->outputs &&
           has_few_weights(stage, kernel);
}

/* Whether the products of the stage and the kernel allow joining them. A matmul does best alone,
 * tiled in both directions. Only batches of small matmuls with reductions between them gain more
 * from keeping their rows in the cache. */
static bool suits_products(const fused_graph *fused, const fused_stage *stage,
                           const fused_kernel *kernel)
{
    const fused_node *last = kernel->stages.items[0]->node->product;
    const fused_node *product = stage->node->product;
    if (!last)
        return !product;
    if (last->windows)
        return extends_chain(stage, kernel);
    if (product && product->windows)
        return false;
    int products = 0;
    bool reduces = false;
    for (int i = 0; i < kernel->stages.count; i++) {
        products += kernel->stages.items[i]->node->product != NULL;
        reduces |= kernel->stages.items[i]->kind == STAGE_REDUCE;
    }
    if (last->shares_right || !(reduces || involves_reduction(fused, stage, kernel->rows)))
        return false;
    return !product || (!product->shares_right && products < MAX_PRODUCTS &&
                        sym_same(rows_of_a_batch(product), rows_of_a_batch(last)));
}

static bool works_by_row(const fused_stage *stage)
{
    return (stage->kind == STAGE_REDUCE && !stage->node->is_partial) ||
           (stage->kind == STAGE_MAP && !fused_updates_base(stage->node) &&
            !fused_reduces_columns(stage->node));
}

static bool is_long(const fused_stage *stage)
{
    return sym_range_of(shape_numel(stage->domain)).max > MAX_UNSPLIT_ROW_LENGTH;
}

static bool try_to_join(const fused_graph *fused, fused_stage *stage, fused_kernel *kernel)
{
    if (first_stage(kernel)->fills_lines)
        return false;
    if (may_fill_lines(fused, stage, kernel)) {
        stage->fills_lines = true;
        stage->kernel = kernel;
        return true;
    }
    sym rows = kernel->rows;
    bool requires_rows = find_required_rows(stage, &rows);
    if (!requires_rows && !kernel->has_rows && stage->node->is_statistic) {
        rows = shape_numel(&stage->node->shape);
        requires_rows = true;
    }
    if (!works_by_row(stage) || !works_by_row(kernel->stages.items[0]) ||
        kernel->stages.count >= MAX_STAGES || !(kernel->has_rows || requires_rows) ||
        (kernel->has_rows && !sym_same(rows, kernel->rows)))
        return false;
    if (sym_is(rows, 1) && (is_long(stage) || is_long(kernel->stages.items[0])))
        return false;
    if (!suits_products(fused, stage, kernel) || !is_read_by_row(fused, stage->node, kernel, rows))
        return false;
    kernel->has_rows = true;
    kernel->rows = rows;
    stage->kernel = kernel;
    return true;
}

/* The stage's `feeds_next`. */
static bool feeds(const fused_graph *fused, const fused_stage *stage, const fused_stage *next)
{
    return stage->kind == STAGE_MAP && next->kind == STAGE_REDUCE &&
           shape_same(stage->domain, next->domain) &&
           shape_same(stage->domain, &stage->node->shape) &&
           fused_reads_in_place(fused->arena, next, stage->node);
}

/* Positions count from the end until all kernels exist. */
static fused_kernel *first_reader(const fused_node *node)
{
    fused_kernel *first = NULL;
    for (int i = 0; i < node->readers.count; i++)
        if (!first || node->readers.items[i]->kernel->position > first->position)
            first = node->readers.items[i]->kernel;
    return first;
}

static void add_stage(fused_graph *fused, stage_kind kind, fused_node *node)
{
    fused_stage *stage = new_stage(fused, kind, node);
    fused_kernel *kernel = first_reader(node);
    if (kernel && try_to_join(fused, stage, kernel)) {
        stage->feeds_next = feeds(fused, stage, first_stage(kernel));
        if (is_private_to_kernel(node, kernel))
            node->storage = STORAGE_LOCAL;
    } else {
        stage->kernel = kernel = ARENA_NEW(fused->arena, fused_kernel);
        kernel->position = fused->kernels.count;
        kernel->has_rows = find_required_rows(stage, &kernel->rows);
        VEC_PUSH(fused->arena, &fused->kernels, kernel);
    }
    VEC_PUSH(fused->arena, &kernel->stages, stage);
    fused_read_vec reads = fused_stage_reads(fused->arena, stage, sym_const(1));
    for (int i = 0; i < reads.count; i++)
        VEC_PUSH(fused->arena, &reads.items[i].node->readers, stage);
}

static void add_stages(fused_graph *fused, fused_node *node)
{
    if (fused_is_row_result(node))
        return;
    if (node->is_live && (node->storage == STORAGE_OUTPUT || node->storage == STORAGE_WORKSPACE)) {
        if (node->op == IR_SCATTER && !shape_is_empty(&node->operands[1]->shape))
            add_stage(fused, STAGE_SCATTER, node);
        if (node->op == IR_SCAN)
            add_stage(fused, STAGE_SCAN, node);
        else if (node->op == IR_ARGSORT)
            add_stage(fused, STAGE_SORT, node);
        else
            add_stage(fused, fused_reduces_rows(node) ? STAGE_REDUCE : STAGE_MAP, node);
    }
    if (node->is_live && node->storage == STORAGE_APPENDED &&
        !shape_is_empty(&node->operands[1]->shape))
        add_stage(fused, node->op == IR_SCATTER ? STAGE_SCATTER : STAGE_MAP, node);
    if (fused_is_effect(node))
        add_stage(fused, STAGE_EFFECT, node);
}

#define REVERSE(vec)                                                                               \
    for (int low = 0, high = (vec).count - 1; low < high; low++, high--) {                         \
        void *swapped = (vec).items[low];                                                          \
        (vec).items[low] = (vec).items[high];                                                      \
        (vec).items[high] = swapped;                                                               \
    }

void fusion_group_stages(fused_graph *fused)
{
    for (int i = fused->nodes.count - 1; i >= 0; i--)
        add_stages(fused, fused->nodes.items[i]);
    REVERSE(fused->kernels)
    for (int i = 0; i < fused->kernels.count; i++) {
        fused->kernels.items[i]->position = i;
        REVERSE(fused->kernels.items[i]->stages)
    }
}
