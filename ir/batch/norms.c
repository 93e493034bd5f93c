/* Bounds a matmul by the Euclidean norms of its operands' rows and columns (Cauchy-Schwarz). An
 * additive mask of -10000 hides a key only while scores stay below about 5000 in magnitude, and
 * intervals overestimate a real model's scores by a factor of 10^4. Norms need the query and key
 * weights to be read, so they are tried only where intervals fail. */
#include <math.h>
#include <string.h>

#include "base/cancel.h"
#include "base/dtype.h"
#include "base/error.h"
#include "ir/axes.h"
#include "ir/batch/values.h"
#include "ir/build.h"
#include "ir/fold.h"

#define MAX_STEPS 24
#define MAX_BLOCK_LENGTH 256
#define MAX_CONTRACTED_LENGTH 8192

/* This factor covers the rounding of a sum of MAX_CONTRACTED_LENGTH terms, and a few casts to 16
 * bits. */
#define SLACK 1.02

/* How many times the Gram matrix is squared. Each squaring tightens the bound that its row sums
 * give on its largest eigenvalue. */
#define SQUARINGS 3

#define TILE 4

/* Consecutive blocks of `length` elements along an axis, from `first` up to `end`, such as
 * attention's heads. */
typedef struct blocks {
    int axis;
    int64_t length;
    int64_t first;
    int64_t end;
} blocks;

/* A float32 constant as a function of two of a node's axes. */
typedef struct constant_matrix {
    const char *data;
    int64_t row_step;
    int64_t column_step;
} constant_matrix;

static double entry(const constant_matrix *matrix, int64_t row, int64_t column)
{
    float value = 0;
    int64_t position = row * matrix->row_step + column * matrix->column_step;
    memcpy(&value, matrix->data + position * (int64_t)sizeof value, sizeof value);
    return value;
}

/* Reads the node as a float32 constant matrix over the axes `rows` and `columns`. Returns false
 * unless it is one, broadcast along all other axes. `rows` is -1 for a vector. */
static bool find_constant(const ir_node *node, int rows, int columns, constant_matrix *out)
{
    const ir_node *source = node->op == IR_VIEW ? node->operands[0] : node;
    if (source->origin != IR_FROM_CONSTANTS || source->dtype != DG_FLOAT32)
        return false;
    ir_view_map mapping = source == node ? ir_identity_map(node->shape.rank) : *node->view;
    int64_t steps[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node_is_broadcast_along(node, axis, axis + 1))
            continue;
        if ((axis != rows && axis != columns) || mapping.steps[axis].expr)
            return false;
        steps[axis] =
            mapping.steps[axis].value *
            shape_product(&source->shape, mapping.axes[axis] + 1, source->shape.rank).value;
    }
    int64_t start = 0;
    for (int axis = 0; axis < source->shape.rank; axis++) {
        if (mapping.starts[axis].expr)
            return false;
        start = start * source->shape.sizes[axis].value + mapping.starts[axis].value;
    }
    *out = (constant_matrix){element_at(DG_FLOAT32, ir_constant_value(source)->data, start),
                             rows < 0 ? 0 : steps[rows], steps[columns]};
    return true;
}

/* Sets a tile of the Gram matrix, and its mirror image. The sums stay in registers. */
static void gram_tile(const double *matrix, int64_t rows, int64_t side, int64_t top, int64_t left,
                      double *gram)
{
    double sums[TILE * TILE] = {0};
    for (const double *row = matrix; row < matrix + rows * side; row += side) {
#pragma GCC unroll 16
        for (int i = 0; i < TILE * TILE; i++)
            sums[i] += row[top + i / TILE] * row[left + i % TILE];
    }
    for (int i = 0; i < TILE * TILE; i++) {
        gram[(top + i / TILE) * side + left + i % TILE] = sums[i];
        gram[(left + i % TILE) * side + top + i / TILE] = sums[i];
    }
}

/* The matrix's transpose times the matrix. `side` counts its columns, a multiple of TILE. */
static void gram_matrix(const double *matrix, int64_t rows, int64_t side, double *gram)
{
    for (int64_t top = 0; top < side; top += TILE)
        for (int64_t left = 0; left <= top; left += TILE)
            gram_tile(matrix, rows, side, top, left, gram);
}

/* An upper bound on the largest eigenvalue of a symmetric matrix, which is overwritten. */
static double largest_eigenvalue(double *matrix, double *spare, int64_t side)
{
    double bound = 1;
    for (int iteration = 0;; iteration++) {
        double max_row_sum = 0;
        for (int64_t i = 0; i < side; i++) {
            double sum = 0;
            for (int64_t j = 0; j < side; j++)
                sum += fabs(matrix[i * side + j]);
            max_row_sum = isnan(sum) ? INFINITY : fmax(max_row_sum, sum);
        }
        bound *= pow(max_row_sum, 1.0 / (1 << iteration));
        if (iteration == SQUARINGS || max_row_sum == 0 || isinf(max_row_sum))
            return bound;
        gram_matrix(matrix, side, side, spare);
        for (int64_t i = 0; i < side * side; i++)
            matrix[i] = spare[i] / max_row_sum / max_row_sum;
    }
}

/* scale * x + shift, with constants along the last axis, where the norm of x is at most `norm`. */
typedef struct affine_rows {
    double norm;
    constant_matrix scale;
    constant_matrix shift;
} affine_rows;

/* A bound on the norm of a row of `left` times the weights, over `columns` columns from `first`. */
static double norm_of_projection(const affine_rows *left, const constant_matrix *weights,
                                 int64_t depth, int64_t first, int64_t columns)
{
    CATCH(frame)
        raise_again();
    cancel_point();
    int64_t side = (columns + TILE - 1) / TILE * TILE; /* Columns of zeros change no norm. */
    double *scaled = ARENA_ARRAY(scratch(), double, depth *side);
    double shifted[MAX_BLOCK_LENGTH] = {0};
    double uncancelled = 0;
    for (int64_t k = 0; k < depth; k++) {
        double scale = left->scale.data ? entry(&left->scale, 0, k) : 1;
        double shift = left->shift.data ? entry(&left->shift, 0, k) : 0;
        double magnitudes = 0;
        for (int64_t i = 0; i < columns; i++) {
            double weight = entry(weights, k, first + i);
            scaled[k * side + i] = scale * weight;
            shifted[i] += shift * weight;
            magnitudes += fabs(weight);
        }
        uncancelled += fabs(shift) * magnitudes;
    }
    double offset = 0;
    for (int64_t i = 0; i < columns; i++)
        offset = hypot(offset, shifted[i]);
    double *gram = ARENA_ARRAY(scratch(), double, 2 * side * side);
    gram_matrix(scaled, depth, side, gram);
    return left->norm * sqrt(largest_eigenvalue(gram, gram + side * side, side)) + offset +
           uncancelled / 256;
}

static double norm_along(masked_values *values, const ir_node *node, blocks along, int steps);

/* Looks through up to two float casts or reshapes that keep the last axis. */
static const ir_node *skip_reshapes_and_casts(const ir_node *node)
{
    for (int steps = 0; steps < 2 && (node->op == IR_RESHAPE || node->op == IR_CAST); steps++) {
        const ir_node *source = node->operands[0];
        if (!dtype_is_float(source->dtype) || source->shape.rank == 0 ||
            !sym_same(source->shape.sizes[source->shape.rank - 1],
                      node->shape.sizes[node->shape.rank - 1]))
            break;
        node = source;
    }
    return node;
}

/* The other operand, if the node is that op with a constant along its last axis; else the node. */
static const ir_node *skip_constant_op(const ir_node *node, ir_op op, constant_matrix *out)
{
    for (int i = 0; node->op == op && i < 2; i++)
        if (find_constant(node->operands[i], -1, node->shape.rank - 1, out))
            return node->operands[1 - i];
    return node;
}

static double norm_of_matmul(masked_values *values, const ir_node *node, blocks along, int steps)
{
    int last = node->shape.rank - 1;
    sym depth = sym_simplify(node->operands[0]->shape.sizes[last]);
    constant_matrix weights;
    if (along.axis != last || depth.expr || depth.value > MAX_CONTRACTED_LENGTH ||
        along.length > MAX_BLOCK_LENGTH ||
        !find_constant(node->operands[1], last - 1, last, &weights))
        return INFINITY;
    affine_rows left = {0};
    const ir_node *x = skip_reshapes_and_casts(skip_reshapes_and_casts(node->operands[0]));
    x = skip_constant_op(skip_constant_op(x, IR_ADD, &left.shift), IR_MUL, &left.scale);
    left.norm =
        norm_along(values, x, (blocks){x->shape.rank - 1, depth.value, 0, depth.value}, steps);
    double largest = 0;
    for (int64_t first = along.first; first < along.end && isfinite(left.norm);
         first += along.length) {
        double norm = norm_of_projection(&left, &weights, depth.value, first, along.length);
        largest = isnan(norm) ? INFINITY : fmax(largest, norm);
    }
    return isfinite(left.norm) ? SLACK * largest : INFINITY;
}

static double norm_of_constant(const constant_matrix *line, blocks along)
{
    double largest = 0;
    for (int64_t first = along.first; first < along.end; first += along.length) {
        double norm = 0;
        for (int64_t i = 0; i < along.length; i++)
            norm = hypot(norm, entry(line, 0, first + i));
        largest = isnan(norm) ? INFINITY : fmax(largest, norm);
    }
    return largest;
}

/* Maps the blocks to the same elements in the operand of a view or reshape, if it can. */
static bool blocks_in_source(const ir_node *node, blocks *along)
{
    subaxis part = subaxis_whole(&node->shape, along->axis);
    subaxis source;
    if (node->op == IR_RESHAPE) {
        part.is_whole = sym_is(part.extent, along->length);
        part.extent = sym_const(along->length);
    }
    if (!subaxis_lies_in(&node->shape, part) ||
        subaxis_backward(node, 0, part, &source) != SUBAXIS_SAME || !sym_is(source.inner, 1))
        return false;
    sym size = sym_simplify(node->operands[0]->shape.sizes[source.axis]);
    if (size.expr || source.offset.expr || (node->op == IR_RESHAPE && along->first % along->length))
        return false;
    *along = node->op == IR_RESHAPE
                 ? (blocks){source.axis, along->length, 0, size.value}
                 : (blocks){source.axis, along->length, along->first - source.offset.value,
                            along->end - source.offset.value};
    return true;
}

static double magnitude(masked_values *values, const ir_node *node)
{
    number_range range = masked_range(values, node, &(position_query){0});
    return fmax(-range.min, range.max);
}

static double norm_by_rule(masked_values *values, const ir_node *node, blocks along, int steps)
{
    ir_node *const *operands = node->operands;
    constant_matrix line;
    if (find_constant(node, -1, along.axis, &line))
        return norm_of_constant(&line, along);
    double normalised = norm_from_relation(node, along.axis);
    if (isfinite(normalised) || steps == 0 || !dtype_is_float(node->dtype))
        return normalised;
    switch (node->op) {
    case IR_VIEW:
    case IR_RESHAPE:
        return blocks_in_source(node, &along) ? norm_along(values, operands[0], along, steps - 1)
                                              : INFINITY;
    case IR_CAST:
        return (1 + 0x1p-8) * norm_along(values, operands[0], along, steps - 1);
    case IR_ADD:
        return norm_along(values, operands[0], along, steps / 2) +
               norm_along(values, operands[1], along, steps / 2);
    case IR_MUL: {
        int factor = labels_at(values->labels, operands[1])->is_shared;
        return norm_along(values, operands[!factor], along, steps - 1) *
               magnitude(values, operands[factor]);
    }
    case IR_DIV: {
        double min = masked_range(values, operands[1], &(position_query){0}).min;
        return min > 0 ? norm_along(values, operands[0], along, steps - 1) / min : INFINITY;
    }
    case IR_MATMUL:
        return norm_of_matmul(values, node, along, steps - 1);
    default:
        return INFINITY;
    }
}

/* A bound on the Euclidean norm of each of the blocks. `steps` limits the recursion. */
static double norm_along(masked_values *values, const ir_node *node, blocks along, int steps)
{
    double norm = norm_by_rule(values, node, along, steps);
    return isfinite(norm) ? norm : sqrt((double)along.length) * magnitude(values, node);
}

double bound_by_norms(masked_values *values, const ir_node *matmul)
{
    int last = matmul->shape.rank - 1;
    sym depth = sym_simplify(matmul->operands[0]->shape.sizes[last]);
    if (depth.expr || depth.value < 1 || depth.value > MAX_BLOCK_LENGTH)
        return INFINITY;
    void **known = map_at_pointer(scratch(), &values->products, matmul);
    if (!*known) {
        double bound = SLACK;
        for (int i = 0; i < 2; i++)
            bound *= norm_along(values, matmul->operands[i],
                                (blocks){last - i, depth.value, 0, depth.value}, MAX_STEPS);
        *known = ARENA_COPY(scratch(), double, (double[]){isnan(bound) ? INFINITY : bound}, 1);
    }
    return *(const double *)*known;
}
