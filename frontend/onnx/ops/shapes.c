/* Ops that rearrange whole tensors. */
#include "frontend/onnx/translate.h"

/* In Reshape's target, 0 stands for the input's size along that axis. */
static sym resolve_zero(const dg_tensor *x, int axis, sym size)
{
    sym is_zero = sym_eq(size, sym_const(0));
    if (axis >= rank_of(x)) {
        SYM_REQUIRE(sym_not(is_zero),
                    "size %d of the target, %s, must not be 0: %s has none to copy", axis,
                    sym_text(size), shape_text(&x->shape));
        return size;
    }
    sym input_size = size_of(x, axis);
    if (sym_same(size, input_size) ||
        sym_prove(sym_implies(is_zero, sym_eq(input_size, sym_const(0)))))
        return size;
    /* With an upper bound, one variant has to serve the size 0 too. Without one, 0 is rare, and a
     * guard keeps every later size simple. */
    if (sym_range_of(size).max == INT64_MAX && !sym_newest_unbacked(size))
        return sym_branch(is_zero, "a 0 in a reshape's target copies the input's size") ? input_size
                                                                                        : size;
    return sym_select(is_zero, input_size, size);
}

static void reshape(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    sym_vec listed = required_ints(call, NULL, 1);
    dg_shape target = shape_of(listed.count, listed.items);
    for (int axis = target.rank - 1; axis >= 0 && !flag_attribute(call, "allowzero", false); axis--)
        target.sizes[axis] = resolve_zero(x, axis, target.sizes[axis]);
    call->outputs[0] = dg_reshape(x, target);
}

static void flatten(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int rank = rank_of(x);
    int axis =
        int_attribute(call, "axis", 1) == rank ? rank : axis_attribute(call, "axis", 1, rank);
    call->outputs[0] =
        dg_reshape(x, DG_SHAPE(numel_between(x, 0, axis), numel_between(x, axis, rank)));
}

/* Requires each listed axis to have size 1. It runs before the axes are specialised, so that a bad
 * axis from an input is not blamed on the sizes. */
static void require_unit_axes(const dg_tensor *x, sym_vec axes)
{
    for (int i = 0; i < axes.count; i++) {
        sym is_single = sym_const(0);
        for (int axis = -rank_of(x); axis < rank_of(x); axis++)
            is_single = sym_or(is_single, sym_and(sym_eq(axes.items[i], sym_const(axis)),
                                                  sym_eq(size_of(x, axis), sym_const(1))));
        SYM_REQUIRE(is_single, "to be squeezed, axis %s of %s must have size 1",
                    sym_text(axes.items[i]), shape_text(&x->shape));
    }
}

static void squeeze(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    require_count(call, 1, 0, rank_of(x));
    sym_vec listed;
    optional_ints(call, "axes", 1, &listed);
    require_unit_axes(x, listed);
    dg_shape axes;
    optional_axes(call, "axes", 1, rank_of(x), &axes);
    for (int axis = rank_of(x) - 1; axis >= 0; axis--) {
        if (axes.rank == 0 || axis_bits(&axes) >> axis & 1)
            x = dg_squeeze(x, axis);
    }
    call->outputs[0] = x;
}

static void unsqueeze(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    sym_vec listed = required_ints(call, "axes", 1);
    int rank = shape_join(sizes_of(x), shape_of(listed.count, listed.items)).rank;
    dg_shape axes;
    optional_axes(call, "axes", 1, rank, &axes);
    for (int axis = 0; axis < rank; axis++) {
        if (axis_bits(&axes) >> axis & 1)
            x = dg_unsqueeze(x, axis);
    }
    call->outputs[0] = x;
}

static void transpose(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_shape order;
    if (!optional_axes(call, "perm", -1, rank_of(x), &order)) {
        for (int axis = rank_of(x) - 1; axis >= 0; axis--)
            shape_append(&order, sym_const(axis));
    }
    call->outputs[0] = dg_permute(x, order);
}

static void expand(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    sym_vec listed = required_ints(call, NULL, 1);
    dg_shape target = shape_of(listed.count, listed.items);
    for (int axis = 0; axis < target.rank; axis++)
        require_nonnegative_size(target.sizes[axis]);
    require_broadcast(&x->shape, &target);
    target = broadcast_shape(&x->shape, &target);
    call->outputs[0] = dg_expand(x, target);
}

static void tile(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    sym_vec repeats = counted_ints(call, NULL, 1, rank_of(x));
    call->outputs[0] = dg_repeat(x, shape_of(repeats.count, repeats.items));
}

/* The condition that the tensors differ in a declared size other than along `axis`. Undeclared
 * sizes are left out, so they must always match: a guard on them would double the variants at each
 * cache of a decoder. */
static sym differs_off_axis(const dg_tensor *leading, const dg_tensor *x, int axis)
{
    sym differs = sym_const(0);
    for (int other = 0; other < rank_of(x); other++) {
        sym a = size_of(leading, other);
        sym b = size_of(x, other);
        if (other != axis && sym_is_strict(a) && sym_is_strict(b))
            differs = sym_or(differs, sym_ne(a, b));
    }
    return differs;
}

/* Whether `x` differs from `leading` off the axis, while the condition `is_allowed` holds. It may
 * record a guard. */
static bool ignores_mismatch(const dg_tensor *leading, const dg_tensor *x, int axis, sym is_allowed)
{
    sym ignores = sym_is(is_allowed, 0) ? is_allowed
                                        : sym_and(is_allowed, differs_off_axis(leading, x, axis));
    return !sym_newest_unbacked(ignores) &&
           sym_branch(ignores, "an empty input need not match the others");
}

/* Whether a declared size of `x` is 0, other than along `axis`, or along any axis if that is -1. */
static sym is_empty_off_axis(const dg_tensor *x, int axis)
{
    sym any = sym_const(0);
    for (int other = 0; other < rank_of(x); other++) {
        if (other != axis && sym_is_strict(size_of(x, other)))
            any = sym_or(any, sym_eq(size_of(x, other), sym_const(0)));
    }
    return any;
}

/* Whether the parts' sizes differ off the axis, but every part is empty and so is the result, which
 * takes those sizes from the first part. ONNX Runtime allows that. For a result that is not empty
 * it would leave elements unwritten, so that case is excluded. */
static bool is_empty_mismatch(dg_tensors parts, int axis)
{
    const dg_tensor *first = parts.items[0];
    sym has_no_elements = is_empty_off_axis(first, axis);
    sym differs = sym_const(0);
    for (int i = 1; i < parts.count && !sym_is(has_no_elements, 0); i++) {
        const dg_tensor *x = parts.items[i];
        if (rank_of(x) != rank_of(first))
            return false;
        has_no_elements = sym_and(has_no_elements, is_empty_off_axis(x, -1));
        differs = sym_or(differs, differs_off_axis(first, x, axis));
    }
    return sym_branch(sym_and(has_no_elements, differs),
                      "an empty input need not match the others");
}

dg_tensor *joined_ignoring_empty(dg_tensors parts, int axis)
{
    if (parts.count > 1 && is_empty_mismatch(parts, axis)) {
        sym length = sym_const(0);
        for (int i = 0; i < parts.count; i++)
            length = sym_add(length, size_of(parts.items[i], axis));
        dg_shape sizes = sizes_of(parts.items[0]);
        sizes.sizes[axis] = length;
        return dg_zeros(sizes, parts.items[0]->dtype);
    }
    dg_tensor **kept = ARENA_ARRAY(scratch(), dg_tensor *, parts.count);
    int count = 0;
    sym all_empty = sym_const(1);
    for (int i = 0; i < parts.count; i++) {
        dg_tensor *x = parts.items[i];
        if (rank_of(x) != rank_of(parts.items[0]))
            return dg_cat(parts, axis);
        sym is_empty = sym_eq(size_of(x, axis), sym_const(0));
        if (count && (sym_is(is_empty, 1) || ignores_mismatch(kept[0], x, axis, is_empty)))
            continue;
        if (count && (ignores_mismatch(kept[0], x, axis, sym_and(all_empty, sym_not(is_empty))) ||
                      sym_is(all_empty, 1))) {
            sym is_empty_elsewhere = is_empty_off_axis(x, axis);
            SYM_REQUIRE(sym_not(sym_and(is_empty_elsewhere, differs_off_axis(kept[0], x, axis))),
                        "to be joined, the empty %s and %s must be equal off axis %d",
                        shape_text(&kept[0]->shape), shape_text(&x->shape), axis);
            count = 0;
        }
        all_empty = sym_and(all_empty, is_empty);
        kept[count++] = x;
    }
    return dg_cat(((dg_tensors){count, kept}), axis);
}

static void concat(onnx_call *call)
{
    expect_one_dtype(call, 0);
    int rank = rank_of(input(call, 0));
    int axis = tensor_wrap_axis(required_int_attribute(call, "axis"), rank);
    for (int i = 0; i < call->input_count; i++)
        (void)input_of_rank(call, i, rank, rank);
    call->outputs[0] = joined_ignoring_empty((dg_tensors){call->input_count, call->inputs}, axis);
}

static void triangle(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    sym diagonal = optional_input(call, 1) ? input_int(call, 1) : sym_const(0);
    call->outputs[0] =
        flag_attribute(call, "upper", true) ? dg_triu(x, diagonal) : dg_tril(x, diagonal);
}

static void depth_to_space(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 4, 4);
    int64_t block = positive_attribute(call, "blocksize");
    sym batch = size_of(x, 0);
    sym depth = divided_size(x, 1, sym_const(block * block));
    sym height = size_of(x, 2);
    sym width = size_of(x, 3);
    if (choice_attribute(call, "mode", "DCR CRD") == 0)
        x = dg_permute(dg_reshape(x, DG_SHAPE(batch, block, block, depth, height, width)),
                       DG_AXES(0, 3, 4, 1, 5, 2));
    else
        x = dg_permute(dg_reshape(x, DG_SHAPE(batch, depth, block, block, height, width)),
                       DG_AXES(0, 1, 4, 2, 5, 3));
    call->outputs[0] = dg_flatten(dg_flatten(x, 4, 5), 2, 3);
}

static void space_to_depth(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 4, 4);
    int64_t block = positive_attribute(call, "blocksize");
    sym height = divided_size(x, 2, sym_const(block));
    sym width = divided_size(x, 3, sym_const(block));
    x = dg_reshape(x, DG_SHAPE(size_of(x, 0), size_of(x, 1), height, block, width, block));
    bool depth_last = choice_attribute(call, "mode", "DCR CRD") == 0;
    x = dg_permute(x, depth_last ? DG_AXES(0, 3, 5, 1, 2, 4) : DG_AXES(0, 1, 3, 5, 2, 4));
    call->outputs[0] = dg_flatten(x, 1, 3);
}

const onnx_op onnx_shapes[] = {
    {"Reshape", reshape, 2, "allowzero", .since = 5},
    {"Flatten", flatten, 1, .attributes = "axis"},
    {"Squeeze", squeeze, 2, .attributes = "axes"},
    {"Unsqueeze", unsqueeze, 2, .attributes = "axes"},
    {"Transpose", transpose, 1, .attributes = "perm"},
    {"Expand", expand, .max_inputs = 2},
    {"Tile", tile, 2, .since = 6},
    {"Concat", concat, ANY_NUMBER, "axis", .since = 4},
    {"Trilu", triangle, 2, .attributes = "upper"},
    {"DepthToSpace", depth_to_space, 1, .attributes = "blocksize mode"},
    {"SpaceToDepth", space_to_depth, 1, .attributes = "blocksize mode"},
    {0},
};
