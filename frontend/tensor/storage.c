#include "frontend/tensor/storage.h"

#include "base/error.h"
#include "ir/build.h"
#include "runtime/device.h"

typedef struct written_part {
    fake_view_value piece;
    const struct written_part *earlier;
} written_part;

/* The contents of a fake storage at one version. `flat`, all of it as a vector, is built lazily
 * from `pieces`, since most storages are read only through tensors that already have a value. */
struct fake_elements {
    fake_piece_vec pieces;
    ir_node *flat;
    bool is_all_written;
    const written_part *latest; /* The newest partial write; NULL if `is_all_written`. */
};

/* Whether the stride expressions show that the tensor is dense in some order of its axes. Gives
 * that order, outermost first. */
static bool find_dense_order(const dg_shape *sizes, const tensor_layout *layout, int *order)
{
    uint32_t placed = 0;
    sym count = sym_const(1);
    sym stride = count;
    for (int index = sizes->rank - 1; index >= 0; index--) {
        int axis = sizes->rank - 1;
        while (axis >= 0 && (placed >> axis & 1 || !(sym_is(sizes->sizes[axis], 1) ||
                                                     sym_same(layout->strides[axis], stride) ||
                                                     sym_same(layout->strides[axis], count))))
            axis--;
        if (axis < 0)
            return false;
        order[index] = axis;
        placed |= 1U << axis;
        count = sym_mul(count, sizes->sizes[axis]);
        stride = sym_mul(stride, sym_max(sizes->sizes[axis], sym_const(1)));
    }
    return true;
}

sym tensor_extent(const dg_shape *sizes, const tensor_layout *layout)
{
    int order[DG_MAX_RANK];
    if (find_dense_order(sizes, layout, order))
        return sym_add(layout->offset, shape_numel(sizes));
    sym span = sym_const(1);
    for (int axis = 0; axis < sizes->rank; axis++)
        span = sym_add(span, sym_mul(sym_offset(sizes->sizes[axis], -1), layout->strides[axis]));
    return sym_add(layout->offset, sym_mul(span, sym_ne(shape_numel(sizes), sym_const(0))));
}

static bool fills_storage(const tensor_storage *storage, const dg_shape *sizes,
                          const tensor_layout *layout, int *order)
{
    return sym_is(layout->offset, 0) && sym_same(shape_numel(sizes), storage->length) &&
           find_dense_order(sizes, layout, order);
}

bool tensor_fills_storage(const dg_tensor *tensor)
{
    int order[DG_MAX_RANK];
    return fills_storage(tensor->storage, &tensor->shape, &tensor->layout, order);
}

void fake_storage_add(tensor_storage *storage, ir_node *value, const tensor_layout *layout)
{
    arena *owner = value->graph->arena;
    if (!storage->elements)
        storage->elements = ARENA_NEW(owner, struct fake_elements);
    VEC_PUSH(owner, &storage->elements->pieces,
             ARENA_COPY(owner, fake_view_value, (&(fake_view_value){value, *layout}), 1));
}

static ir_node *flattened(ir_node *x)
{
    return ir_reshape(x, &(dg_shape){1, {shape_numel(&x->shape)}});
}

static ir_node *scatter_piece(ir_node *flat, const fake_view_value *part)
{
    ir_node *positions =
        ir_as_strided(ir_iota(flat->graph, flat->shape.sizes[0]), &part->value->shape,
                      part->layout.strides, part->layout.offset);
    return ir_scatter(flat, flattened(positions), flattened(part->value), 0, IR_SELECT);
}

ir_node *fake_storage_value(const dg_tensor *tensor)
{
    const tensor_storage *storage = tensor->storage;
    struct fake_elements *contents = storage->elements;
    if (contents->flat)
        return contents->flat;
    const fake_view_value *first = contents->pieces.items[0];
    int order[DG_MAX_RANK];
    bool is_whole = fills_storage(storage, &first->value->shape, &first->layout, order);
    dg_shape sizes = {1, {storage->length}};
    ir_node *flat = is_whole ? flattened(ir_permute(first->value, order))
                             : ir_broadcast(ir_int(first->value->graph, tensor->dtype, 0), &sizes);
    for (int i = is_whole; i < contents->pieces.count; i++)
        flat = scatter_piece(flat, contents->pieces.items[i]);
    contents->flat = flat;
    return flat;
}

static bool matches_piece(const dg_shape *sizes, const tensor_layout *layout,
                          const fake_view_value *part)
{
    bool same =
        shape_same(sizes, &part->value->shape) && sym_same(layout->offset, part->layout.offset);
    for (int axis = 0; same && axis < sizes->rank; axis++)
        same = sym_same(layout->strides[axis], part->layout.strides[axis]);
    return same;
}

ir_node *fake_value(dg_tensor *tensor)
{
    const tensor_storage *storage = tensor->storage;
    if (tensor->value && tensor->value_version == storage->version)
        return tensor->value;
    const struct fake_elements *contents = storage->elements;
    tensor->value = contents->pieces.count == 1 && matches_piece(&tensor->shape, &tensor->layout,
                                                                 contents->pieces.items[0])
                        ? contents->pieces.items[0]->value
                        : ir_as_strided(fake_storage_value(tensor), &tensor->shape,
                                        tensor->layout.strides, tensor->layout.offset);
    tensor->value_version = storage->version;
    return tensor->value;
}

static void write_fake(const dg_tensor *target, ir_node *value)
{
    arena *owner = value->graph->arena;
    const struct fake_elements *contents = target->storage->elements;
    /* The sizes are equal, but their expressions may differ. */
    ir_view_map identity = ir_identity_map(target->shape.rank);
    written_part *written = ARENA_NEW(owner, written_part);
    *written = (written_part){{ir_view(value, &target->shape, &identity), target->layout},
                              contents->latest};
    struct fake_elements *next = ARENA_NEW(owner, struct fake_elements);
    bool is_whole = tensor_fills_storage(target);
    if (is_whole)
        VEC_PUSH(owner, &next->pieces, &written->piece);
    else
        next->flat = scatter_piece(fake_storage_value(target), &written->piece);
    next->is_all_written = is_whole || contents->is_all_written;
    next->latest = next->is_all_written ? NULL : written;
    target->storage->elements = next;
}

fake_piece_vec fake_storage_written_parts(const tensor_storage *storage)
{
    fake_piece_vec newest_first = {0};
    for (const written_part *each = storage->elements->latest; each; each = each->earlier) {
        const fake_view_value *part = &each->piece;
        bool is_hidden = false;
        for (int i = 0; !is_hidden && i < newest_first.count; i++)
            is_hidden = matches_piece(&part->value->shape, &part->layout, newest_first.items[i]);
        if (!is_hidden)
            VEC_PUSH(scratch(), &newest_first, part);
    }
    fake_piece_vec parts = {0};
    while (newest_first.count > 0)
        VEC_PUSH(scratch(), &parts, newest_first.items[--newest_first.count]);
    return parts;
}

void tensor_write(dg_tensor *target, dg_tensor *value)
{
    ENSURE(target->dtype == value->dtype && !target->value == !value->value);
    if (target->value)
        write_fake(target, fake_value(value));
    else
        rt_device_copy(&target->plain, &value->plain);
    target->storage->version++;
}
