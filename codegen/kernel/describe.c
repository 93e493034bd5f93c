/* Builds the kernel IR for a fused kernel: names its axes, and expresses its stages in them. */
#include <string.h>

#include "base/integer.h"
#include "codegen/kernel/kernel.h"

/* Sets of a shape's axes, a bit each. */
#define AXES_BEFORE(end) ((1U << (end)) - 1)
#define AXES_FROM(first) (~AXES_BEFORE(first))

typedef struct describer {
    kernel_ir *kernel;
    const kernel_axis *batch;
    const kernel_axis *row;
    int64_t group;   /* How many of the graph's batches share a right operand and form one batch. */
    const sym *keys; /* For attention: the depth of its last product. Otherwise NULL. */
    const fused_node *last_product;
} describer;

kernel_axis *kernel_new_axis(kernel_ir *kernel, const char *name, sym extent)
{
    int same_name_count = 0;
    for (int i = 0; i < kernel->axes.count; i++)
        same_name_count += strncmp(kernel->axes.items[i]->name, name, strlen(name)) == 0 &&
                           !sym_is(kernel->axes.items[i]->extent, 1);
    kernel_axis *axis = ARENA_NEW(kernel->arena, kernel_axis);
    axis->name =
        same_name_count ? arena_format(kernel->arena, "%s%d", name, same_name_count + 1) : name;
    axis->index = position_new_index(kernel->env, axis->name, extent);
    axis->extent = extent;
    VEC_PUSH(kernel->arena, &kernel->axes, axis);
    return axis;
}

/* Stages that run over the same axis share it. */
static kernel_axis *shared_axis(kernel_ir *kernel, const char *name, sym extent)
{
    for (int i = 0; i < kernel->axes.count; i++) {
        kernel_axis *axis = kernel->axes.items[i];
        if (strncmp(axis->name, name, strlen(name)) == 0 && sym_same(axis->extent, extent) &&
            !axis_has_own_bounds(axis))
            return axis;
    }
    return kernel_new_axis(kernel, name, extent);
}

static dg_shape only_axes(const dg_shape *sizes, uint32_t axes)
{
    dg_shape part = *sizes;
    for (int axis = 0; axis < part.rank; axis++)
        if (!(axes >> axis & 1))
            part.sizes[axis] = sym_const(1);
    return part;
}

/* Adds a stage. `parts` has the axes of the domain that each role runs over, in row-major order. */
static kernel_stage *add_stage(describer *out, stage_op op, const dg_shape *domain,
                               const uint32_t parts[ROLE_COUNT], bool may_have_keys)
{
    static const char *const names[] = {"batch", "row", "outer", "column", "depth"};
    kernel_ir *kernel = out->kernel;
    kernel_stage *stage = ARENA_NEW(kernel->arena, kernel_stage);
    *stage = (kernel_stage){op, .axes = {out->batch}};
    for (axis_role role = ROLE_ROW; role < ROLE_COUNT; role++) {
        dg_shape part = only_axes(domain, parts[role]);
        sym extent = shape_numel(&part);
        bool is_key =
            role == ROLE_COLUMN && may_have_keys && out->keys && sym_same(extent, *out->keys);
        stage->axes[role] = role == ROLE_ROW && out->row
                                ? out->row
                                : shared_axis(kernel, is_key ? "key" : names[role], extent);
        sym index = stage->axes[role]->index;
        if (role == ROLE_ROW)
            index = sym_add(sym_mul(out->batch->index, stage_extent(stage, ROLE_ROW)), index);
        position pos = {0};
        position_unflatten(&pos, &part, 0, part.rank, index);
        for (int axis = 0; axis < part.rank; axis++)
            if (parts[role] >> axis & 1)
                stage->pos.at[axis] = pos.at[axis];
    }
    VEC_PUSH(kernel->arena, &kernel->stages, stage);
    return stage;
}

static kernel_operand *add_operand(kernel_stage *stage, const fused_node *node)
{
    stage->operands[stage->operand_count] = (kernel_operand){node, .pos = stage->pos};
    return &stage->operands[stage->operand_count++];
}

static const kernel_axis *find_contiguous_axis(const kernel_operand *operand,
                                               const kernel_axis *last, const kernel_axis *other)
{
    if (fused_is_contiguous_along(operand->node, operand->pos, last->index))
        return last;
    return fused_is_contiguous_along(operand->node, operand->pos, other->index) ? other : NULL;
}

/* Adds a matmul's left and right operands. */
static void add_factors(const describer *out, kernel_stage *stage, const fused_node *product)
{
    int last = product->shape.rank - 1;
    const kernel_axis *depth = stage->axes[ROLE_DEPTH];
    kernel_operand *left = add_operand(stage, product->operands[0]);
    kernel_operand *right = add_operand(stage, product->operands[1]);
    left->pos.at[last] = depth->index;
    right->pos = (position){0};
    if (!product->shares_right)
        position_unflatten(&right->pos, &product->shape, 0, last - 1,
                           sym_scale(out->batch->index, out->group));
    right->pos.at[last - 1] = depth->index;
    right->pos.at[last] = stage->axes[ROLE_COLUMN]->index;
    left->contiguous_axis = find_contiguous_axis(left, depth, out->row);
    if (!product->weights)
        right->contiguous_axis = find_contiguous_axis(right, stage->axes[ROLE_COLUMN], depth);
}

static void add_product(describer *out, const fused_node *product)
{
    kernel_ir *kernel = out->kernel;
    const windowed_product *windows = product->windows;
    int last = product->shape.rank - 1;
    bool takes_keys = out->keys && product == out->last_product;
    uint32_t parts[ROLE_COUNT] = {[ROLE_ROW] = AXES_BEFORE(last), [ROLE_COLUMN] = AXES_FROM(last)};
    kernel_stage *stage = add_stage(out, KERNEL_PRODUCT, &product->shape, parts, !takes_keys);
    stage->result = (kernel_operand){product, .pos = stage->pos};
    sym depth = windows ? sym_const(windows->inputs) : product->operands[0]->shape.sizes[last];
    stage->axes[ROLE_DEPTH] = shared_axis(kernel, takes_keys ? "key" : "depth", depth);
    if (windows) /* The microkernel computes the windows' positions itself. */
        stage->axes[ROLE_OUTER] = shared_axis(kernel, "tap", shape_numel(&windows->taps));
    else
        add_factors(out, stage, product);
    for (int i = 0; windows && i < product->operand_count; i++)
        add_operand(stage, product->operands[i])->pos = (position){0};
    if (product->weights)
        stage->operands[1].weights = weights_in_format(kernel->target, product);
}

/* The axes from this one on can be flattened into one loop. */
static int flat_axis(const fused_stage *stage)
{
    if (stage->node->product)
        return stage->domain->rank - 1;
    if (stage->kind == STAGE_MAP)
        return stage->node->flat_from;
    const fused_node *source = stage->node->operands[0];
    return source->storage == STORAGE_NONE ? source->flat_from : 0;
}

/* The views in a map that are contiguous along one same axis, other than its last. */
typedef struct transposes {
    const fused_node *root;
    int last;
    int axis;
    int count;
    const fused_node *views[MAX_STAGE_OPERANDS];
    map seen;
} transposes;

/* Looks through elementwise ops, which do not change the position. */
static void find_transposes(const kernel_ir *kernel, transposes *search, const fused_node *node)
{
    void **visit = map_at_pointer(kernel->arena, &search->seen, node);
    if (*visit || !node->is_strided || (node != search->root && node->storage != STORAGE_NONE))
        return;
    *visit = search;
    for (int i = 0; ir_is_elementwise(node->op) && i < node->operand_count; i++)
        find_transposes(kernel, search, node->operands[i]);
    if (!fused_is_view(node))
        return;
    position pos = position_of_any(kernel->env, &node->shape);
    position in_source = position_in_source(node, &pos);
    int axis = node->shape.rank - 1;
    while (axis >= 0 && !fused_is_contiguous_along(node->operands[0], in_source, pos.at[axis]))
        axis--;
    if (axis < 0 || axis == search->last || search->count == MAX_STAGE_OPERANDS ||
        (search->count > 0 && axis != search->axis))
        return;
    search->axis = axis;
    search->views[search->count++] = node;
}

/* Adds a map whose outer axis is the contiguous axis of its transposed views. NULL unless there are
 * whole squares to transpose. */
static kernel_stage *add_transposing_map(describer *out, const fused_node *node)
{
    const codegen_target *target = out->kernel->target;
    const dg_shape *sizes = &node->shape;
    transposes search = {node, .last = shape_previous_axis(sizes, sizes->rank)};
    if (target->transposes && !node->product && node->op != IR_OVERWRITE)
        find_transposes(out->kernel, &search, node);
    if (search.count == 0 || sym_range_of(sizes->sizes[search.axis]).max < target_lanes(target) ||
        sym_range_of(sizes->sizes[search.last]).max < target_lanes(target))
        return NULL;
    uint32_t parts[ROLE_COUNT] = {[ROLE_OUTER] = 1U << search.axis,
                                  [ROLE_COLUMN] = 1U << search.last};
    parts[ROLE_ROW] = ~(parts[ROLE_OUTER] | parts[ROLE_COLUMN]);
    kernel_stage *stage = add_stage(out, KERNEL_MAP, sizes, parts, false);
    for (int i = 0; i < search.count; i++)
        add_operand(stage, search.views[i])->contiguous_axis = stage->axes[ROLE_OUTER];
    return stage;
}

/* The rows are the chunks. Each takes its share of the outer axis, or of the columns if that has
 * extent 1. */
static void take_chunks(kernel_stage *stage)
{
    const kernel_axis *chunks = stage->axes[ROLE_ROW];
    sym outer_extent = stage_extent(stage, ROLE_OUTER);
    kernel_axis *divided =
        (kernel_axis *)stage->axes[sym_is(outer_extent, 1) ? ROLE_COLUMN : ROLE_OUTER];
    divided->chunk = sym_is(outer_extent, 1) ? sym_const(CHUNK_ELEMENTS)
                                             : sym_ceil_div(outer_extent, chunks->extent);
}

/* A map, a reduction of rows, or a map and the reduction that it feeds. */
static void add_pass(describer *out, const fused_stage *first, const fused_stage *last)
{
    const dg_shape *domain = first->domain;
    const fused_kernel *source = first->kernel;
    int split = flat_axis(first);
    if (source->has_rows && !first->node->product)
        split = first->node->is_partial ? 0 : shape_split(domain, source->rows);
    int flat = (int)int_max(split, int_max(flat_axis(first), flat_axis(last)));
    uint32_t parts[ROLE_COUNT] = {0, AXES_BEFORE(split), AXES_BEFORE(flat) & AXES_FROM(split),
                                  AXES_FROM(flat)};
    bool reduces = last->kind == STAGE_REDUCE;
    kernel_stage *stage =
        source->stages.count == 1 && !reduces ? add_transposing_map(out, first->node) : NULL;
    if (!stage)
        stage = add_stage(out, reduces ? KERNEL_REDUCE : KERNEL_MAP, domain, parts,
                          first->node->product != out->last_product);
    stage->code_size = first->node->stage_code + (last == first ? 0 : last->node->stage_code);
    stage->is_plain = first->node->is_plain && last->node->is_plain;
    if (first->kind == STAGE_MAP) {
        stage->mapped = (kernel_operand){first->node, stage->pos, .alias = first->replaces};
        const ir_node *ir = first->node->ir;
        if (first->node->op == IR_OVERWRITE)
            stage->mapped.pos.at[ir->axis] =
                sym_add(stage->pos.at[ir->axis], sym_simplify(ir->start));
        else if (!shape_same(domain, &first->node->shape))
            stage->mapped.pos = position_reshape(&stage->pos, domain, &first->node->shape);
    }
    if (!reduces)
        return;
    add_operand(stage, last->node->operands[0]);
    stage->result.node = last->node;
    position_unflatten(&stage->result.pos, &last->node->shape, 0, domain->rank,
                       sym_add(sym_mul(out->batch->index, out->row->extent), out->row->index));
    if (last->node->is_partial)
        take_chunks(stage);
    else if (last == first)
        kernel_find_limit(out->kernel, stage);
}

static void add_column_reduction(describer *out, const fused_node *node)
{
    uint32_t rows = AXES_BEFORE(node->flat_from);
    uint32_t parts[ROLE_COUNT] = {0, rows & ~node->ir->axes, 0, ~rows, rows & node->ir->axes};
    kernel_stage *stage = add_stage(out, KERNEL_REDUCE, &node->operands[0]->shape, parts, false);
    add_operand(stage, node->operands[0]);
    position total = position_substitute(stage->pos, stage->axes[ROLE_DEPTH]->index, sym_const(0));
    stage->result = (kernel_operand){node, .pos = total};
    stage->is_plain = node->is_plain;
}

/* A scan, a sort or a scatter. */
static void add_ordered(describer *out, const fused_stage *source, stage_op op)
{
    const fused_node *node = source->node;
    int axis = node->ir->axis;
    uint32_t parts[ROLE_COUNT] = {0, AXES_BEFORE(axis), 0, AXES_FROM(axis + 1), 1U << axis};
    kernel_stage *stage = add_stage(out, op, source->domain, parts, false);
    for (int i = op == KERNEL_SCATTER; i < node->operand_count; i++)
        add_operand(stage, node->operands[i]);
    stage->result = (kernel_operand){node, stage->pos, .alias = source->replaces};
}

static void add_stages(describer *out, const fused_kernel *source)
{
    static const stage_op ordered[] = {
        [STAGE_SCAN] = KERNEL_SCAN, [STAGE_SORT] = KERNEL_SORT, [STAGE_SCATTER] = KERNEL_SCATTER};
    const kernel_axis *row = out->row;
    for (int i = 0; i < source->stages.count; i++) {
        const fused_stage *first = source->stages.items[i];
        i += first->feeds_next;
        out->row = first->fills_lines
                       ? kernel_new_axis(out->kernel, "pixel", shape_product(first->domain, 0, 3))
                       : row;
        if (first->node->product)
            add_product(out, first->node->product);
        if (first->kind >= STAGE_SCAN)
            add_ordered(out, first, ordered[first->kind]);
        else if (fused_reduces_columns(first->node))
            add_column_reduction(out, first->node);
        else
            add_pass(out, first, source->stages.items[i]);
    }
}

static const char *kind_of(const fused_kernel *source, const fused_stage *last)
{
    static const char *const names[] = {[STAGE_MAP] = "map",
                                        [STAGE_REDUCE] = "reduce",
                                        [STAGE_SCAN] = "scan",
                                        [STAGE_SORT] = "sort",
                                        [STAGE_SCATTER] = "scatter"};
    const fused_node *product = last->node->product;
    if (product && product->windows)
        return product->op == IR_REDUCE ? "pool" : "convolution";
    if (product)
        return source->stages.count > 1 ? "attention" : "matmul";
    return source->stages.count > 1 ? "rows" : names[last->kind];
}

kernel_ir *kernel_describe(arena *owner, const fused_graph *fused, const fused_kernel *source)
{
    const fused_stage *last = source->stages.items[source->stages.count - 1];
    const fused_node *product = last->node->product;
    kernel_ir *kernel = ARENA_NEW(owner, kernel_ir);
    *kernel =
        (kernel_ir){owner, fused->graph->env, fused->target, source, .kind = kind_of(source, last)};
    describer out = {kernel, .group = 1, .last_product = product};
    int batch_rank = product && !product->shares_right ? product->shape.rank - 2 : 0;
    if (batch_rank)
        out.group = kernel_find_group(kernel);
    out.batch = kernel_new_axis(
        kernel, "batch", sym_div(shape_product(last->domain, 0, batch_rank), sym_const(out.group)));
    if (source->has_rows)
        out.row = kernel_new_axis(kernel, "row",
                                  batch_rank ? sym_scale(last->domain->sizes[batch_rank], out.group)
                                             : source->rows);
    if (product && !product->windows && source->stages.count > 1)
        out.keys = &product->operands[0]->shape.sizes[product->shape.rank - 1];
    add_stages(&out, source);
    if (out.keys)
        kernel_find_online_softmax(kernel);
    return kernel;
}
