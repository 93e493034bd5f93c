/* Python's x[...], as a chain of views and then perhaps one op that indexes by tensors. */
#include "base/integer.h"
#include "frontend/dispatch/admission.h"
#include "frontend/ops/common/composites.h"
#include "frontend/tensor/modes.h"
#include "frontend/trace/trace.h"

/* One view in the chain: `index` applied to an axis of `source`. */
typedef struct step {
    dg_tensor *source;
    int axis;
    dg_index index;
} step;

typedef struct subscript {
    VEC(step) steps;
    dg_tensor *view;                 /* The last view of the chain. */
    dg_tensor *tensors[DG_MAX_RANK]; /* For op_index; NULL takes a whole axis. */
    int tensor_count;
    int tensor_end; /* The view's first axis that the tensors do not cover. */
} subscript;

static int axes_consumed_by(const dg_index *index)
{
    switch (index->kind) {
    case DG_INDEX_AT:
    case DG_INDEX_SLICE:
        return 1;
    case DG_INDEX_NEW_AXIS:
    case DG_INDEX_ELLIPSIS:
        return 0;
    case DG_INDEX_TENSOR:
        tensor_expect_single(index->tensor);
        return axes_indexed_by(index->tensor);
    }
    raise_error(DG_ERROR_ARGUMENT, "%d is not a kind of index", index->kind);
}

/* The number of axes that an ellipsis stands for. */
static int ellipsis_axes(const dg_tensor *x, dg_indices indices)
{
    if (indices.count < 0 || (indices.count > 0 && !indices.items))
        raise_error(DG_ERROR_ARGUMENT, "the list of %d indices has no items", indices.count);
    int left = rank_of(x);
    int ellipses = 0;
    for (int i = 0; i < indices.count; i++) {
        left -= axes_consumed_by(&indices.items[i]);
        ellipses += indices.items[i].kind == DG_INDEX_ELLIPSIS;
        if (left < 0)
            raise_error(DG_ERROR_SHAPE, "there are more indices than %s has axes",
                        shape_text(&x->shape));
    }
    if (ellipses > 1)
        raise_error(DG_ERROR_ARGUMENT, "a list of indices may hold only one ellipsis");
    return left;
}

/* add_view and add_tensor_index return the axis that the next index applies to. */
static int add_view(subscript *self, int axis, dg_index index)
{
    VEC_PUSH(scratch(), &self->steps, {self->view, axis, index});
    if (index.kind == DG_INDEX_AT)
        self->view = dg_select(self->view, axis, index.start);
    else if (index.kind == DG_INDEX_SLICE)
        self->view = dg_slice(self->view, axis, index.start, index.end, index.step);
    else
        self->view = dg_unsqueeze(self->view, axis);
    return axis + (index.kind != DG_INDEX_AT);
}

static int add_tensor_index(subscript *self, int axis, dg_tensor *index)
{
    if (rank_of(index) == 0 && !is_mask(index)) {
        index = op_checked_index(index, size_of(self->view, axis));
        return add_view(self, axis, DG_AT(trace_ints(index).items[0]));
    }
    if (rank_of(index) == 0) {
        add_view(self, axis, DG_NEW_AXIS);
        index = dg_unsqueeze(index, 0);
    }
    self->tensor_count += axis - self->tensor_end;
    self->tensors[self->tensor_count++] = index;
    self->tensor_end = axis + axes_indexed_by(index);
    return self->tensor_end;
}

/* Applies the indices that give views, and collects the tensor indices for later. */
static subscript apply_views(dg_tensor *x, dg_indices indices)
{
    tensor_expect_single(x);
    subscript self = {.view = x};
    int ellipsis_count = ellipsis_axes(x, indices);
    for (int i = 0, axis = 0; i < indices.count; i++) {
        const dg_index *index = &indices.items[i];
        if (index->kind == DG_INDEX_ELLIPSIS)
            axis += ellipsis_count;
        else if (index->kind == DG_INDEX_TENSOR)
            axis = add_tensor_index(&self, axis, index->tensor);
        else
            axis = add_view(&self, axis, *index);
    }
    return self;
}

dg_tensor *dg_getitem_at(const char *where, dg_tensor *x, dg_indices indices)
{
    CATCH(frame)
        return tensor_poison();
    frame.where = where;
    subscript applied = apply_views(x, indices);
    if (applied.tensor_count > 0)
        return op_index(applied.view, (dg_tensors){applied.tensor_count, applied.tensors});
    return applied.steps.count > 0 ? applied.view : op_alias(x);
}

/* A copy of the step's source, with the viewed elements replaced by `part`. */
static dg_tensor *put_back(const step *view_step, dg_tensor *part)
{
    const dg_index *index = &view_step->index;
    if (index->kind == DG_INDEX_AT)
        return op_select_scatter(view_step->source, part, view_step->axis, index->start);
    if (index->kind == DG_INDEX_SLICE)
        return op_slice_scatter(view_step->source, part, view_step->axis, index->start, index->end,
                                index->step);
    return dg_squeeze(part, view_step->axis);
}

/* The rank of x[indices]. */
static int result_rank(const subscript *applied)
{
    int kept = rank_of(applied->view);
    int added = 0;
    for (int i = 0; i < applied->tensor_count; i++) {
        const dg_tensor *index = applied->tensors[i];
        if (!index)
            continue;
        kept -= axes_indexed_by(index);
        added = (int)int_max(added, is_mask(index) ? 1 : rank_of(index));
    }
    return kept + added;
}

/* Converts the values to assign. As in PyTorch, extra leading axes of size 1 are dropped before
 * broadcasting. */
static dg_tensor *values_for(const subscript *applied, dg_tensor *assigned)
{
    dg_tensor *values = dg_to(assigned, applied->view->dtype);
    int max = result_rank(applied);
    while (rank_of(values) > max || (rank_of(values) > 0 && sym_is(size_of(values, 0), 1))) {
        SYM_REQUIRE(sym_eq(size_of(values, 0), sym_const(1)),
                    "the values %s may have more than %d axes only if the first have size 1",
                    shape_text(&assigned->shape), max);
        values = dg_select(values, 0, 0);
    }
    return values;
}

/* Checks the operands as for a single functional op, so that its inner views are not checked
 * again. */
static void begin_as_one_op(dg_tensor *x, dg_indices indices, dg_tensor *values)
{
    tensor_expect_single(x);
    tensor_expect_single(values);
    ellipsis_axes(x, indices);
    dg_tensor **tensors = ARENA_ARRAY(scratch(), dg_tensor *, indices.count);
    for (int i = 0; i < indices.count; i++)
        tensors[i] = indices.items[i].kind == DG_INDEX_TENSOR ? indices.items[i].tensor : NULL;
    op_arg args[] = {arg_tensor(x), arg_tensors((dg_tensors){indices.count, tensors}),
                     arg_tensor(values)};
    op_call call = {.op = op_find("aten::index_put"), .args = args, .arg_count = COUNT_OF(args)};
    expect_no_inference_mix(&call);
    common_device(&call);
    modes wanted = modes_now();
    wanted.in_op = true;
    modes_set_scoped(wanted);
}

dg_tensor *dg_index_put_at(const char *where, dg_tensor *x, dg_indices indices, dg_tensor *values,
                           bool accumulate)
{
    CATCH(frame)
        return tensor_poison();
    frame.where = where;
    begin_as_one_op(x, indices, values);
    subscript applied = apply_views(x, indices);
    dg_tensor *part = values_for(&applied, values);
    if (applied.tensor_count > 0) {
        part = op_index_put(applied.view, (dg_tensors){applied.tensor_count, applied.tensors}, part,
                            accumulate);
    } else {
        part = dg_expand(part, sizes_of(applied.view));
        part = accumulate ? dg_add(applied.view, part) : dg_clone(part);
    }
    for (int i = applied.steps.count - 1; i >= 0; i--)
        part = put_back(&applied.steps.items[i], part);
    return part;
}

dg_tensor *dg_setitem_at(const char *where, dg_tensor *x, dg_indices indices, dg_tensor *values)
{
    CATCH(frame)
        return tensor_poison();
    frame.where = where;
    subscript applied = apply_views(x, indices);
    dg_tensor *part = values_for(&applied, values);
    if (applied.tensor_count > 0)
        part = op_index_put(applied.view, (dg_tensors){applied.tensor_count, applied.tensors}, part,
                            false);
    tensor_expect_valid(dg_copy_(applied.view, part));
    return x;
}
