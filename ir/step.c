#include "ir/step.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/cancel.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "ir/scalar.h"

#define FOR_EACH_INDEX(index, tensor)                                                              \
    for (int64_t index[DG_MAX_RANK] = {0}, more_ = rt_tensor_numel(tensor) > 0; more_;             \
         cancel_point(), more_ = rt_next_index((int)(tensor)->rank, (tensor)->sizes, index))

int64_t step_evaluate(sym a, const int64_t *symbols)
{
    int64_t value = 0;
    if (!sym_evaluate(a, symbols, &value))
        raise_error(DG_ERROR_OVERFLOW, "%s overflows 64 bits at %s", sym_text(a),
                    sym_values_text(a, symbols));
    return value;
}

static scalar load(const rt_tensor *tensor, const int64_t *index)
{
    return scalar_load((dg_dtype)tensor->dtype, rt_tensor_element(tensor, index));
}

static void store(const rt_tensor *tensor, const int64_t *index, scalar value)
{
    scalar_store((dg_dtype)tensor->dtype, rt_tensor_element(tensor, index), value);
}

static void move(const rt_tensor *to, const int64_t *to_index, const rt_tensor *from,
                 const int64_t *from_index)
{
    memcpy(rt_tensor_element(to, to_index), rt_tensor_element(from, from_index),
           dg_dtype_size((dg_dtype)to->dtype));
}

static void run_elementwise(const step *s)
{
    const ir_node *node = s->node;
    dg_dtype from = node->operands[0]->dtype;
    for (int i = 0; i < node->operand_count; i++)
        ENSURE(memcmp(s->in[i]->sizes, s->out->sizes, sizeof(int64_t) * s->out->rank) == 0);
    FOR_EACH_INDEX(i, s->out) {
        if (node->op == IR_CAST || node->op == IR_COPY)
            element_convert(node->dtype, rt_tensor_element(s->out, i), from,
                            rt_tensor_element(s->in[0], i));
        else if (node->op == IR_SELECT)
            move(s->out, i, s->in[load(s->in[0], i).whole ? 1 : 2], i);
        else
            store(s->out, i,
                  scalar_apply(node->op, from, load(s->in[0], i),
                               load(s->in[node->operand_count - 1], i)));
    }
}

void step_view(const step *s, rt_tensor *view)
{
    const rt_tensor *source = s->in[0];
    const ir_view_map *mapping = s->node->view;
    view->data = source->data;
    if (rt_tensor_numel(view) == 0)
        return;
    int64_t first[DG_MAX_RANK] = {0};
    for (int from = 0; from < source->rank; from++) {
        first[from] = step_evaluate(mapping->starts[from], s->symbols);
        int64_t ends[2] = {first[from], first[from]};
        for (int axis = 0; axis < view->rank; axis++) {
            if (mapping->axes[axis] != from || view->sizes[axis] == 1)
                continue;
            int64_t stride = step_evaluate(mapping->steps[axis], s->symbols);
            ends[stride > 0] += int_checked_mul(stride, view->sizes[axis] - 1);
            view->strides[axis] = stride * source->strides[from];
        }
        ENSURE(ends[0] >= 0 && ends[1] < source->sizes[from]);
    }
    for (int axis = 0; axis < view->rank; axis++)
        view->strides[axis] = mapping->axes[axis] < 0 ? 0 : view->strides[axis];
    view->data = rt_tensor_element(source, first);
}

static void run_reshape(const step *s)
{
    ENSURE(rt_tensor_numel(s->in[0]) == rt_tensor_numel(s->out));
    rt_tensor packed = rt_tensor_describe(s->node->dtype, (int)s->in[0]->rank, s->in[0]->sizes);
    packed.data = s->out->data;
    rt_tensor_copy(&packed, s->in[0]);
}

static void place_at(const rt_tensor *whole, const int64_t *corner, const rt_tensor *part)
{
    if (rt_tensor_numel(part) == 0)
        return;
    rt_tensor window = *whole;
    for (int axis = 0; axis < whole->rank; axis++) {
        ENSURE(corner[axis] >= 0 && corner[axis] + part->sizes[axis] <= whole->sizes[axis]);
        window.sizes[axis] = part->sizes[axis];
    }
    window.data = rt_tensor_element(whole, corner);
    rt_tensor_copy(&window, part);
}

static void run_concat(const step *s)
{
    int64_t corner[DG_MAX_RANK] = {0};
    for (int i = 0; i < s->node->operand_count; i++) {
        place_at(s->out, corner, s->in[i]);
        corner[s->node->axis] += s->in[i]->sizes[s->node->axis];
    }
}

static void run_pad(const step *s)
{
    FOR_EACH_INDEX(i, s->out)
        move(s->out, i, s->in[1], i);
    int64_t corner[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < s->out->rank; axis++)
        corner[axis] = step_evaluate(s->node->pad_before[axis], s->symbols);
    place_at(s->out, corner, s->in[0]);
}

static void run_gather_or_scatter(const step *s)
{
    const ir_node *node = s->node;
    if (node->op == IR_SCATTER)
        rt_tensor_copy(s->out, s->in[0]);
    FOR_EACH_INDEX(i, s->in[1]) {
        int64_t index[DG_MAX_RANK];
        memcpy(index, i, sizeof index);
        index[node->axis] = load(s->in[1], i).whole;
        ENSURE(index[node->axis] >= 0 && index[node->axis] < s->in[0]->sizes[node->axis]);
        if (node->op == IR_GATHER)
            move(s->out, i, s->in[0], index);
        else if (node->combine == IR_SELECT)
            move(s->out, index, s->in[2], i);
        else
            store(s->out, index,
                  scalar_apply(node->combine, node->dtype, load(s->out, index), load(s->in[2], i)));
    }
}

/* The subtensor along `axes` that starts at `index`, which must be 0 on those axes. */
static rt_tensor subtensor_at(const rt_tensor *tensor, const int64_t *index, uint32_t axes)
{
    rt_tensor subtensor = {.dtype = tensor->dtype, .data = rt_tensor_element(tensor, index)};
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (axes >> axis & 1) {
            subtensor.sizes[subtensor.rank] = tensor->sizes[axis];
            subtensor.strides[subtensor.rank++] = tensor->strides[axis];
        }
    }
    return subtensor;
}

static void run_reduce(const step *s)
{
    const ir_node *node = s->node;
    FOR_EACH_INDEX(i, s->out) {
        scalar total = scalar_identity(node->combine, node->dtype);
        rt_tensor subtensor = subtensor_at(s->in[0], i, node->axes);
        for (int64_t j[DG_MAX_RANK] = {0}, left = rt_tensor_numel(&subtensor); left > 0; left--) {
            total = scalar_apply(node->combine, node->dtype, total, load(&subtensor, j));
            rt_next_index((int)subtensor.rank, subtensor.sizes, j);
        }
        store(s->out, i, total);
    }
}

static void scan_line(const ir_node *node, const rt_tensor *in, const rt_tensor *out)
{
    scalar total = scalar_identity(node->combine, node->dtype);
    for (int64_t j = 0; j < in->sizes[0]; j++) {
        total = scalar_apply(node->combine, node->dtype, total, load(in, &j));
        store(out, &j, total);
    }
}

typedef struct sort_entry {
    scalar key;
    int64_t position;
} sort_entry;

static bool sorts_before(dg_dtype dtype, scalar a, scalar b)
{
    if (dtype_is_float(dtype) && isnan(b.real))
        return !isnan(a.real);
    return scalar_apply(IR_LT, dtype, a, b).whole != 0;
}

static int compare_entries(const void *left, const void *right, void *context)
{
    const ir_node *node = context;
    const sort_entry *a = left;
    const sort_entry *b = right;
    dg_dtype dtype = node->operands[0]->dtype;
    int order = sorts_before(dtype, b->key, a->key) - sorts_before(dtype, a->key, b->key);
    if (order == 0)
        return a->position < b->position ? -1 : 1;
    return node->descending ? -order : order;
}

static void sort_line(const ir_node *node, const rt_tensor *in, const rt_tensor *out)
{
    CATCH(frame)
        raise_again();
    sort_entry *entries = ARENA_ARRAY(scratch(), sort_entry, in->sizes[0]);
    for (int64_t j = 0; j < in->sizes[0]; j++)
        entries[j] = (sort_entry){load(in, &j), j};
    qsort_r(entries, (size_t)in->sizes[0], sizeof *entries, compare_entries, (void *)node);
    for (int64_t j = 0; j < in->sizes[0]; j++)
        store(out, &j, (scalar){.whole = entries[j].position});
}

static void run_scan_or_sort(const step *s)
{
    rt_tensor starts = *s->out;
    starts.sizes[s->node->axis] = int_min(starts.sizes[s->node->axis], 1);
    FOR_EACH_INDEX(i, &starts) {
        rt_tensor in = subtensor_at(s->in[0], i, 1U << s->node->axis);
        rt_tensor out = subtensor_at(s->out, i, 1U << s->node->axis);
        (s->node->op == IR_SCAN ? scan_line : sort_line)(s->node, &in, &out);
    }
}

/* The sum of a[i] * b[i] over the indices of `b`. `a` may be larger. */
static scalar sum_of_products(dg_dtype dtype, const rt_tensor *a, const rt_tensor *b)
{
    scalar total = scalar_identity(IR_ADD, dtype);
    FOR_EACH_INDEX(i, b)
        total =
            scalar_apply(IR_ADD, dtype, total, scalar_apply(IR_MUL, dtype, load(a, i), load(b, i)));
    return total;
}

static void run_matmul(const step *s)
{
    int columns = (int)s->out->rank - 1;
    int rows = columns - 1;
    ENSURE(s->in[0]->sizes[columns] == s->in[1]->sizes[rows]);
    FOR_EACH_INDEX(i, s->out) {
        int64_t a[DG_MAX_RANK];
        int64_t b[DG_MAX_RANK];
        memcpy(a, i, sizeof a);
        memcpy(b, i, sizeof b);
        a[columns] = b[rows] = 0;
        rt_tensor row = subtensor_at(s->in[0], a, 1U << columns);
        rt_tensor column = subtensor_at(s->in[1], b, 1U << rows);
        store(s->out, i, sum_of_products(s->node->dtype, &row, &column));
    }
}

/* The last axes of the tensor, from the index on. */
static rt_tensor trailing_part(const rt_tensor *tensor, const int64_t *index, int first_axis)
{
    return subtensor_at(tensor, index, UINT32_MAX << first_axis);
}

static void run_convolution(const step *s)
{
    int last = (int)s->out->rank - 1;
    int outputs_axis = (int)s->in[1]->rank - 1;
    int64_t outputs = s->in[1]->sizes[outputs_axis];
    int64_t inputs = s->in[1]->sizes[outputs_axis - 1];
    FOR_EACH_INDEX(i, s->out) {
        int64_t corner[DG_MAX_RANK] = {0};
        memcpy(corner, i, sizeof *i * (size_t)last);
        corner[s->in[0]->rank - 1] = i[last] / outputs * inputs;
        int64_t filter_index[DG_MAX_RANK] = {i[last] / outputs};
        filter_index[outputs_axis] = i[last] % outputs;
        rt_tensor window = trailing_part(s->in[0], corner, last);
        rt_tensor filter = trailing_part(s->in[1], filter_index, 1);
        filter.rank--;
        store(s->out, i, sum_of_products(s->node->dtype, &window, &filter));
    }
}

void step_check_index(const step *s)
{
    int64_t limit = step_evaluate(s->node->check.limit, s->symbols);
    int64_t min = s->node->check.wraps ? -limit : 0;
    FOR_EACH_INDEX(i, s->in[0]) {
        int64_t index = load(s->in[0], i).whole;
        if (index < min || index >= limit)
            raise_at(s->node->where, DG_ERROR_INDEX,
                     "the index %" PRId64 " is out of range for a size of %" PRId64, index, limit);
    }
}

static void run_generator(const step *s)
{
    int64_t *elements = s->out->data;
    for (int64_t i = 0, count = rt_tensor_numel(s->out); i < count; i++)
        elements[i] = s->node->op == IR_IOTA ? i : step_evaluate(s->node->ints[i], s->symbols);
}

void step_compute(const step *s)
{
    static void (*const runners[IR_OP_COUNT])(const step *) = {
        [IR_INTS] = run_generator,
        [IR_IOTA] = run_generator,
        [IR_RESHAPE] = run_reshape,
        [IR_CONCAT] = run_concat,
        [IR_PAD] = run_pad,
        [IR_GATHER] = run_gather_or_scatter,
        [IR_SCATTER] = run_gather_or_scatter,
        [IR_REDUCE] = run_reduce,
        [IR_SCAN] = run_scan_or_sort,
        [IR_ARGSORT] = run_scan_or_sort,
        [IR_MATMUL] = run_matmul,
        [IR_CONVOLUTION] = run_convolution,
    };
    (ir_is_elementwise(s->node->op) ? run_elementwise : runners[s->node->op])(s);
}
