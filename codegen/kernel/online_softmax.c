/* Decides whether attention can use online softmax, taking its keys a block at a time. Each block
 * then runs all the stages with the running maximum and sum, and the earlier blocks' results are
 * rescaled to them. That is valid if the weights are a softmax, and all that follows it is
 * linear. */
#include <math.h>

#include "codegen/kernel/kernel.h"

/* With no more keys than this, looking for hidden ones does not pay. */
#define MIN_SKIPPED_KEYS 64

#define MAX_MASK_STEPS 10

/* The role of a value in the softmax. */
typedef enum term {
    TERM_OTHER,
    TERM_FREE,  /* Reads nothing that exists only one block at a time. */
    TERM_SCORE, /* Reads such a value, but neither the maximum nor the sum. */
    TERM_MAXIMUM,
    TERM_SHIFTED, /* A score less the maximum. */
    TERM_EXPONENTIAL,
    TERM_SUM,
    TERM_WEIGHT,          /* A probability, perhaps times a number from -1 to 1. */
    TERM_IS_FULLY_MASKED, /* A test for a fully masked row: a maximum of -inf, or a NaN weight. */
} term;

typedef struct stored_term {
    term kind;
    bool has_keys;
} stored_term;

typedef struct analysis {
    const kernel_ir *kernel;
    online_softmax softmax;
    map stored; /* The kernel's own values, by node. */
    map computed;
} analysis;

static bool is_plain_score(term kind)
{
    return kind == TERM_FREE || kind == TERM_SCORE;
}

/* A larger factor could overflow in an early block, whose keys weigh more than they will in the
 * end. */
static bool is_small_factor(const fused_node *node)
{
    while (fused_is_view(node))
        node = node->operands[0];
    if (node->op == IR_CAST)
        return node->operands[0]->dtype == DG_BOOL;
    return fabs(fused_number(node)) <= 1;
}

/* Whether the position is at the current key. Fusion has checked the row. `pos` is NULL if
 * unknown. */
static bool is_at_key(const analysis *info, const fused_node *node, const position *pos)
{
    const dg_shape *sizes = &node->shape;
    int split = shape_split(sizes, info->kernel->source->rows);
    return pos && split >= 0 &&
           sym_same(position_flatten(pos, sizes, split, sizes->rank), info->softmax.keys->index);
}

static term term_of_op(const analysis *info, const fused_node *node, const position *pos,
                       const term *operand_terms)
{
    fused_node *const *operands = node->operands;
    if (node->op == IR_SUB && operand_terms[1] == TERM_MAXIMUM && is_at_key(info, node, pos) &&
        operands[0] == info->softmax.maximum->operands[0].node)
        return TERM_SHIFTED;
    if (node->op == IR_EXP && operand_terms[0] == TERM_SHIFTED)
        return TERM_EXPONENTIAL;
    if (node->op == IR_DIV && operand_terms[0] == TERM_EXPONENTIAL && operand_terms[1] == TERM_SUM)
        return TERM_WEIGHT;
    if ((node->op == IR_EQ && operand_terms[0] == TERM_MAXIMUM &&
         fused_number(operands[1]) == -INFINITY) ||
        (node->op == IR_NE && operand_terms[0] == TERM_WEIGHT && operands[0] == operands[1]))
        return TERM_IS_FULLY_MASKED;
    if (node->op == IR_SELECT && operand_terms[0] == TERM_IS_FULLY_MASKED &&
        fused_number(operands[1]) == 0 && operand_terms[2] == TERM_WEIGHT)
        return operand_terms[2];
    if ((node->op == IR_CAST || node->op == IR_COPY) && dtype_is_float(node->dtype) &&
        operand_terms[0] == TERM_WEIGHT)
        return operand_terms[0];
    for (int i = 0; node->op == IR_MUL && i < 2; i++)
        if (operand_terms[i] == TERM_WEIGHT && is_plain_score(operand_terms[1 - i]) &&
            is_small_factor(operands[1 - i]))
            return TERM_WEIGHT;
    return TERM_OTHER;
}

static term term_read(analysis *info, const fused_node *node, const position *pos);

static term term_computed(analysis *info, const fused_node *node, const position *pos)
{
    if (fused_is_view(node) && pos) {
        position in_source = position_in_source(node, pos);
        return term_read(info, node->operands[0], &in_source);
    }
    bool at_same_position = ir_is_elementwise(node->op);
    term operand_terms[3] = {0};
    term highest = TERM_FREE;
    for (int i = 0; i < node->operand_count; i++) {
        term kind = term_read(info, node->operands[i], at_same_position ? pos : NULL);
        if (kind == TERM_OTHER || (!at_same_position && kind != TERM_FREE))
            return TERM_OTHER;
        operand_terms[at_same_position ? i : 0] = kind;
        highest = kind > highest ? kind : highest;
    }
    return is_plain_score(highest) ? highest : term_of_op(info, node, pos, operand_terms);
}

static term term_read(analysis *info, const fused_node *node, const position *pos)
{
    if (!node->is_live || node->storage != STORAGE_NONE) {
        const stored_term *entry = map_get_pointer(&info->stored, node);
        if (entry && entry->has_keys && !fused_is_product(node) && !is_at_key(info, node, pos))
            return TERM_OTHER;
        return entry ? entry->kind : TERM_FREE;
    }
    /* An elementwise expression can reach a node along many paths. */
    sym key[1 + DG_MAX_RANK] = {sym_const(pos ? node->id : -1 - node->id)};
    for (int axis = 0; pos && axis < node->shape.rank; axis++)
        key[1 + axis] = pos->at[axis];
    arena *owner = info->kernel->arena;
    void **known = map_at(owner, &info->computed, key, sizeof key);
    if (!*known)
        *known = ARENA_COPY(owner, term, (term[]){term_computed(info, node, pos)}, 1);
    return *(const term *)*known;
}

/* Returns whether online softmax allows the value. One that differs from block to block must stay
 * inside the kernel. */
static bool record_stored_term(analysis *info, const fused_node *node, term kind, bool has_keys)
{
    arena *owner = info->kernel->arena;
    stored_term entry = {kind == TERM_FREE && has_keys ? TERM_SCORE : kind, has_keys};
    *map_at_pointer(owner, &info->stored, node) = ARENA_COPY(owner, stored_term, &entry, 1);
    return kind != TERM_OTHER && (entry.kind == TERM_FREE || node->storage == STORAGE_LOCAL);
}

static term term_of_reduction(analysis *info, const kernel_stage *stage, term source, bool has_keys)
{
    online_softmax *softmax = &info->softmax;
    if (!has_keys)
        return source == TERM_FREE && !stage->axes[ROLE_COLUMN]->limit.node ? TERM_FREE
                                                                            : TERM_OTHER;
    if (stage_combine(stage) == IR_MAX && is_plain_score(source) && !softmax->maximum) {
        softmax->maximum = stage;
        return TERM_MAXIMUM;
    }
    if (stage_combine(stage) == IR_ADD && source == TERM_EXPONENTIAL && !softmax->sum) {
        softmax->sum = stage;
        return TERM_SUM;
    }
    return TERM_OTHER;
}

static bool suits_online_softmax(analysis *info, const kernel_stage *stage)
{
    bool has_keys = stage->axes[ROLE_COLUMN] == info->softmax.keys;
    const kernel_operand *mapped = &stage->mapped;
    if (has_keys && !sym_is(stage_extent(stage, ROLE_OUTER), 1))
        return false;
    if (mapped->node &&
        !record_stored_term(info, mapped->node, term_computed(info, mapped->node, &mapped->pos),
                            has_keys))
        return false;
    if (stage->op == KERNEL_MAP)
        return true;
    term source = term_read(info, stage->operands[0].node, &stage->operands[0].pos);
    if (stage == info->softmax.product)
        return source == TERM_WEIGHT;
    if (stage->op == KERNEL_PRODUCT)
        return source == TERM_FREE &&
               record_stored_term(info, stage->result.node, TERM_FREE, has_keys);
    return record_stored_term(info, stage->result.node,
                              term_of_reduction(info, stage, source, has_keys), false);
}

/* Whether the node can be computed before any of the kernel's stages has run. */
static bool is_independent_of_kernel(const kernel_ir *kernel, const fused_node *node, int steps)
{
    for (int i = 0; i < kernel->source->stages.count; i++)
        if (kernel->source->stages.items[i]->node == node)
            return false;
    for (int i = 0; node->storage == STORAGE_NONE && i < node->operand_count; i++)
        if (steps == 0 || !is_independent_of_kernel(kernel, node->operands[i], steps - 1))
            return false;
    return !fused_is_product(node);
}

void kernel_find_online_softmax(kernel_ir *kernel)
{
    kernel_stage *epilogue = kernel->stages.items[kernel->stages.count - 1];
    kernel_stage *product = kernel->stages.items[kernel->stages.count - 2];
    int64_t max_keys = sym_range_of(stage_extent(product, ROLE_DEPTH)).max;
    bool prefers_online = kernel->target->prefers_online_softmax;
    if (max_keys <= (prefers_online ? 1 : MIN_SKIPPED_KEYS))
        return;
    analysis info = {kernel, .softmax = {product->axes[ROLE_DEPTH], .product = product}};
    for (int i = 0; i < kernel->stages.count; i++)
        if (!suits_online_softmax(&info, kernel->stages.items[i]))
            return;
    kernel_mask mask = kernel_find_mask(info.softmax.maximum);
    const fused_node *mask_node = mask.operand.node;
    if (max_keys > MIN_SKIPPED_KEYS && mask_node &&
        is_independent_of_kernel(kernel, mask_node, MAX_MASK_STEPS))
        info.softmax.mask = mask;
    int rank = mask_node ? mask_node->shape.rank : 0;
    bool may_be_causal = info.softmax.mask.operand.node && rank > 1 &&
                         !node_is_broadcast_along(mask_node->ir, rank - 2, rank - 1);
    if (!prefers_online &&
        max_keys <= (may_be_causal ? MIN_SKIPPED_KEYS : kernel->target->key_block))
        return;
    kernel->softmax = info.softmax;
    kernel_stage rescale = {KERNEL_RESCALE, .pos = product->pos, .result = product->result,
                            .is_plain = true};
    for (axis_role role = 0; role < ROLE_COUNT; role++)
        rescale.axes[role] = epilogue->axes[role];
    kernel->stages.count -= 2;
    VEC_PUSH(kernel->arena, &kernel->stages, ARENA_COPY(kernel->arena, kernel_stage, &rescale, 1));
    VEC_PUSH(kernel->arena, &kernel->stages, product);
    VEC_PUSH(kernel->arena, &kernel->stages, epilogue);
}
