/* Chooses the size of a group of batch rows: small enough that its values stay in the cache, and
 * large enough to pay for reading the weights once more. A GPU's groups only bound its
 * workspace. */
#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "codegen/rewrite/row_groups/packing.h"
#include "ir/axes.h"

/* A group should multiply by each weight at least this often, on average. */
#define MIN_WEIGHT_USES 512

/* The cost of one batch row, or with a mask of one token. */
typedef struct row_cost {
    sym largest_bytes; /* Of any one value. */
    sym multiplications;
    int64_t weights; /* How many there are, in all products. */
    int reductions;
    int batched_products;
    int stored_values; /* Other products, scans, sorts and scatters. */
    map seen_sizes;
} row_cost;

static sym elements_of_one(const ir_node *node, const label_set *set)
{
    split_shape split = label_set_split(set, &node->shape);
    for (int i = 0; i < set->has_rows + set->position_count; i++)
        split.sizes.sizes[split.axes[i]] = sym_const(1);
    return shape_numel(&split.sizes);
}

static void count_bytes(row_cost *cost, sym elements, dg_dtype dtype)
{
    sym bytes = sym_scale(elements, (int64_t)dg_dtype_size(dtype));
    if (map_add(scratch(), &cost->seen_sizes, &bytes, sizeof bytes))
        cost->largest_bytes = sym_max(cost->largest_bytes, bytes);
}

static void count_product(row_cost *cost, const ir_node *node, sym elements)
{
    const dg_shape *right = &node->operands[1]->shape;
    sym depth = shape_product(right, node->op == IR_MATMUL ? right->rank - 2 : 1, right->rank - 1);
    sym weights = sym_mul(depth, node->shape.sizes[node->shape.rank - 1]);
    if (!sym_is_const(weights))
        return;
    cost->weights = int_checked_add(cost->weights, weights.value);
    cost->multiplications = sym_add(cost->multiplications, sym_mul(elements, depth));
}

static void count_node(row_cost *cost, const batch_labels *labels, const ir_node *node)
{
    const node_labels *labelled = labels_at(labels, node);
    bool is_product = node->op == IR_MATMUL || node->op == IR_CONVOLUTION;
    bool is_ordered = node->op == IR_SCAN || node->op == IR_ARGSORT || node->op == IR_SCATTER;
    if (labelled->is_shared ||
        !(is_product || is_ordered || node->op == IR_REDUCE || node->op == IR_INPUT))
        return;
    bool is_batched = node->op == IR_MATMUL
                          ? !node_is_broadcast_along(node->operands[1], 0, node->shape.rank - 2)
                          : is_product && !labels_at(labels, node->operands[1])->is_shared;
    cost->reductions += node->op == IR_REDUCE;
    cost->batched_products += is_batched;
    cost->stored_values += is_ordered || (is_product && !is_batched);
    /* Attention's scores are never stored. */
    if (is_batched || (labels->mask >= 0 && labelled->set.position_count != 1))
        return;
    sym elements = elements_of_one(node, &labelled->set);
    count_bytes(cost, elements, node->dtype);
    if (is_product)
        count_product(cost, node, elements);
}

/* A lone product, norm or attention is one kernel, and has no workspace to bound. */
static bool is_one_kernel(const row_cost *cost)
{
    if (cost->stored_values > 0)
        return cost->stored_values + cost->reductions + cost->batched_products == 1;
    return cost->reductions <= 2 && cost->batched_products <= (cost->reductions ? 2 : 1);
}

sym row_groups_budget(const batch_labels *labels, int64_t group_bytes)
{
    sym one = sym_const(1);
    row_cost cost = {.largest_bytes = one};
    for (int id = 0; id < labels->graph->nodes.count; id++)
        count_node(&cost, labels, labels->graph->nodes.items[id]);
    if (labels->mask < 0 && is_one_kernel(&cost))
        return sym_const(0);
    sym to_fit_cache = sym_div(sym_const(group_bytes), cost.largest_bytes);
    sym to_amortise_weights = sym_ceil_div(sym_scale(sym_const(cost.weights), MIN_WEIGHT_USES),
                                           sym_max(cost.multiplications, one));
    sym budget = sym_max(sym_max(to_fit_cache, to_amortise_weights), one);
    bool is_one_group = sym_range_of(budget).min >= sym_range_of(labels->rows).max;
    return labels->mask < 0 && is_one_group ? sym_const(0) : budget;
}
