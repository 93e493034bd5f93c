/* Decides which values are stored. The rule is that no element is computed twice, unless that is
 * nearly free. This also keeps a kernel's size linear in the nodes that it covers. */
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/position.h"
#include "codegen/rewrite/rewrite.h"

/* A value that takes at most this many ops, and reads no array, is recomputed wherever it is
 * read. */
#define MAX_FREE_COST 12

/* LLVM's time is superlinear in a function's size. Stages of this size also tend to repeat. */
#define MAX_STAGE_CODE 128

static bool is_cheap(const fused_node *node)
{
    return ir_is_elementwise(node->op) && !(node->op >= IR_SQRT && node->op <= IR_ERF) &&
           !(node->op >= IR_DIV && node->op <= IR_POW);
}

static int free_cost(const fused_node *node)
{
    if (node->op == IR_IOTA)
        return 1;
    if (node->op == IR_INTS || node->op == IR_CONSTANT)
        return sym_is(shape_numel(&node->shape), 1);
    bool is_scalar_op = ir_is_elementwise(node->op) && sym_is(shape_numel(&node->shape), 1);
    if (!fused_is_view(node) && !is_cheap(node) && !is_scalar_op)
        return 0;
    int cost = 1;
    for (int i = 0; i < node->operand_count; i++) {
        if (node->operands[i]->free_cost == 0)
            return 0;
        cost += node->operands[i]->free_cost;
    }
    return cost <= MAX_FREE_COST ? cost : 0;
}

static bool is_fixed_view(const ir_node *view)
{
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->view->axes[axis] >= 0 && !sym_is_const(view->view->steps[axis]))
            return false;
    for (int axis = 0; axis < view->operands[0]->shape.rank; axis++)
        if (!sym_is_const(view->view->starts[axis]))
            return false;
    return true;
}

static bool is_frozen(const fused_node *node)
{
    if (node->is_derived || fused_is_effect(node) || !shape_is_fixed(&node->ir->shape))
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!node->operands[i]->is_frozen)
            return false;
    if (node->op == IR_VIEW)
        return is_fixed_view(node->ir);
    return node->op == IR_CONSTANT || node->op == IR_RESHAPE || node->op == IR_CONCAT ||
           ir_is_elementwise(node->op);
}

static bool widens_bytes(const fused_node *node)
{
    return node->op == IR_CAST && node->dtype == DG_INT16 &&
           dg_dtype_size(node->operands[0]->dtype) == 1;
}

const fused_node *fused_converted_view(const fused_node *node)
{
    if (widens_bytes(node) || (node->op == IR_SUB && widens_bytes(node->operands[0]) &&
                               node_is_broadcast_along(node->operands[1]->ir, 0, node->shape.rank)))
        return node->operands[0];
    if (fused_widens(node) && fused_is_view(node->operands[0]))
        return node->operands[0];
    for (int i = 0; node->op == IR_MUL && i < 2; i++)
        if (fused_is_view(node->operands[i]) && node->operands[1 - i]->free_cost > 0)
            return node->operands[i];
    return NULL;
}

static bool is_statistic(const fused_node *node)
{
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->is_statistic &&
            sym_same(shape_numel(&node->shape), shape_numel(&node->operands[i]->shape)))
            return true;
    return fused_reduces_rows(node) && !node->is_partial;
}

static bool repeats_elements(const fused_node *view)
{
    uint32_t used = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (sym_is(view->shape.sizes[axis], 1))
            continue;
        int source = view->ir->view->axes[axis];
        if (source < 0 || (used >> source & 1))
            return true;
        sym_range step = sym_range_of(view->ir->view->steps[axis]);
        if (step.min <= 0 && step.max >= 0)
            return true;
        used |= 1U << source;
    }
    return false;
}

static bool reads_repeatedly(const fused_node *node, int operand)
{
    switch (node->op) {
    case IR_VIEW:
        return repeats_elements(node);
    case IR_CONCAT: /* Many parts are better computed apart, where equal ones share a kernel. */
        return node->operand_count == MAX_CONCAT_PARTS;
    case IR_PAD:
        return operand == 1;
    case IR_GATHER: /* A cast or dequantised table is computed only where it is gathered. */
        return operand == 0 && !node->operands[0]->is_frozen;
    default:
        return fused_is_product(node);
    }
}

/* How far along the sort's axis the user reads. Only a slice from the start stops early, and
 * only one whose length is sure to be known before the sort runs. */
static sym positions_read(const fused_node *user, const fused_node *sort)
{
    int axis = sort->ir->axis;
    sym end = sym_const(1);
    if (user->op != IR_VIEW || !sym_is(user->ir->view->starts[axis], 0))
        return sort->shape.sizes[axis];
    for (int view_axis = 0; view_axis < user->shape.rank; view_axis++) {
        if (user->ir->view->axes[view_axis] != axis)
            continue;
        if (!sym_is(user->ir->view->steps[view_axis], 1))
            return sort->shape.sizes[axis];
        end = sym_add(end, sym_offset(user->shape.sizes[view_axis], -1));
    }
    return sym_newest_unbacked(end) ? sort->shape.sizes[axis] : end;
}

static void note_use(fused_node *user, int slot)
{
    fused_node *operand = user->operands[slot];
    if (shape_is_empty(&operand->shape))
        return;
    bool is_inline = user->storage == STORAGE_NONE;
    bool at_same_position = ir_is_elementwise(user->op);
    fused_node *consumer = is_inline && at_same_position ? user->consumer : user;
    if ((is_inline && user->is_shared) || reads_repeatedly(user, slot) ||
        (operand->consumer && (operand->consumer != consumer || !at_same_position)))
        operand->is_shared = true;
    if (operand->op == IR_ARGSORT)
        operand->top_k = sym_max(operand->top_k, positions_read(user, operand));
    int divisions = (is_inline ? user->divisions : 0) + fused_divides_indices(user);
    if (divisions > operand->divisions)
        operand->divisions = divisions;
    if (user->op != IR_GATHER || slot != 0)
        operand->is_read_whole |= !is_inline || user->is_read_whole;
    operand->consumer = consumer;
    operand->is_live = true;
    operand->root = is_inline ? user->root : user;
}

/* The stored node that the matmul's value reaches elementwise, unless that has a product
 * already. */
static fused_node *find_epilogue(fused_node *node)
{
    while (node->storage == STORAGE_NONE) {
        if (node->is_shared || !(ir_is_elementwise(node->op) || node->op == IR_RESHAPE))
            return NULL;
        node = node->consumer;
    }
    return ir_is_elementwise(node->op) && !node->product ? node : NULL;
}

/* A rough count of simple ops. */
static int code_size(const fused_node *node)
{
    if (node->op == IR_CONCAT || node->op == IR_PAD)
        return 4 * node->operand_count;
    if (node->storage == STORAGE_GIVEN || node->free_cost > 0)
        return 0;
    return node->op >= IR_EXP && node->op <= IR_ERF ? 10 : 1;
}

/* Whether inlining the node would give its stage too much code, or too many index divisions. A lone
 * view adds next to no code. */
static bool overfills_stage(const fused_node *node)
{
    if (node->divisions >= MAX_DIVIDING_RESHAPES && fused_divides_indices(node))
        return true;
    if (fused_is_view(node) && !fused_is_view(node->operands[0]))
        return false;
    return node->root->stage_code + code_size(node) > MAX_STAGE_CODE;
}

static bool must_be_stored(const fused_graph *fused, const fused_node *node)
{
    if (node->is_pinned || node->op == IR_SCATTER || node->op == IR_SCAN ||
        node->op == IR_ARGSORT || fused_reduces_rows(node) || fused_reduces_columns(node))
        return true;
    if (node->free_cost > 0 || node->op == IR_INTS)
        return false;
    /* A matmul that copies its operands anyway can scale or widen them on the way. */
    bool is_only_read = fused_is_view(node) ||
                        (fused->target->multiplies_halves && fused_widens(node)) ||
                        (fused->target->packs_operands && node->consumer->op == IR_MATMUL &&
                         fused_converted_view(node));
    return (node->is_shared && !is_only_read) || overfills_stage(node);
}

/* All of the node's users must have been decided. */
static void decide_storage(const fused_graph *fused, fused_node *node)
{
    if (fused_is_product(node))
        node->storage = STORAGE_LOCAL;
    if (node->op == IR_MATMUL)
        fusion_describe_right(fused, node);
    if (node->op == IR_ARGSORT && (node->storage == STORAGE_OUTPUT || node->is_pinned))
        node->top_k = node->shape.sizes[node->ir->axis];
    if (node->storage == STORAGE_NONE && must_be_stored(fused, node))
        node->storage = STORAGE_WORKSPACE;
    if (node->op == IR_COPY && fused_is_product(node->operands[0])) {
        fused_node *epilogue = find_epilogue(node);
        if (!epilogue) {
            node->storage = STORAGE_WORKSPACE;
            epilogue = node;
        }
        epilogue->product = node->operands[0];
    }
    (node->storage == STORAGE_NONE ? node->root : node)->stage_code += code_size(node);
    for (int i = 0; i < fused_read_count(node); i++)
        note_use(node, i);
}

void fusion_choose_storage(fused_graph *fused)
{
    for (int i = 0; i < fused->nodes.count; i++) {
        fused_node *node = fused->nodes.items[i];
        node->is_frozen = is_frozen(node);
        node->free_cost = free_cost(node);
        node->is_statistic = is_statistic(node);
        node->is_live = (node->storage == STORAGE_OUTPUT || node->storage == STORAGE_APPENDED) &&
                        !shape_is_empty(&node->shape);
        for (int j = 0; fused_is_effect(node) && j < node->operand_count; j++) {
            fused_node *source = fused_effect_source(node, j);
            if (source)
                source->is_live = source->is_pinned = true;
        }
    }
    for (int i = fused->nodes.count - 1; i >= 0; i--)
        if (fused->nodes.items[i]->is_live)
            decide_storage(fused, fused->nodes.items[i]);
}
