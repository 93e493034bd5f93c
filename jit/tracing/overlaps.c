#include "jit/tracing/overlaps.h"

#include "base/error.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/captured_tensors.h"
#include "ir/build.h"
#include "jit/tracing/effects.h"

/* A member of a group of tensors whose memory overlaps. */
typedef struct overlap {
    int spec;            /* The input spec, or -1 for a captured storage. */
    dg_tensor *captured; /* A whole captured storage, or NULL for an input. */
    int group;
    int64_t offset; /* In elements, from the lowest address in the group. */
} overlap;

typedef VEC(overlap) overlap_vec;

struct overlaps {
    overlap_vec members;
};

/* The memory of an input or of a captured storage. */
typedef struct operand {
    overlap member;
    const char *name;
    const rt_tensor *memory;
    bool is_written;
} operand;

typedef VEC(operand) operand_vec;

static operand *operand_of_captured(operand_vec *operands, dg_tensor *captured)
{
    for (int i = 0; i < operands->count; i++) {
        const dg_tensor *known = operands->items[i].member.captured;
        if (known && known->plain.data == captured->plain.data && known->dtype == captured->dtype &&
            sym_same(known->storage->length, captured->storage->length))
            return &operands->items[i];
    }
    VEC_PUSH(scratch(), operands,
             (operand){
                 {-1, captured, operands->count, 0}, "a captured tensor", &captured->plain, false});
    return &operands->items[operands->count - 1];
}

static operand_vec list_operands(const leaf_vec *leaves, const path_vec *paths)
{
    operand_vec operands = {0};
    for (int i = 0; i < leaves->count; i++)
        VEC_PUSH(scratch(), &operands,
                 (operand){{i, NULL, i, 0}, leaves->items[i].name, &leaves->items[i].plain, false});
    for (int p = 0; p < paths->count; p++) {
        const traced *each = paths->items[p]->traced;
        for (int i = 0; each->effects && i < leaves->count + each->trace.captured_storages.count;
             i++) {
            operand *touched =
                i < leaves->count
                    ? &operands.items[i]
                    : operand_of_captured(
                          &operands, each->trace.captured_storages.items[i - leaves->count].real);
            touched->is_written |= each->effects->write_count > 0 && each->effects->writes[i].count;
        }
    }
    return operands;
}

static void merge_groups(operand_vec *operands, int from, int to)
{
    for (int i = 0; i < operands->count; i++) {
        if (operands->items[i].member.group == from)
            operands->items[i].member.group = to;
    }
}

/* A group is written back as a whole, so whatever overlaps a member must join the group. */
static bool merge_overlaps(operand_vec *operands)
{
    bool has_merged = false;
    for (int i = 0; i < operands->count; i++) {
        const operand *a = &operands->items[i];
        for (int k = 0; a->is_written && a->memory->data && k < operands->count; k++) {
            operand *b = &operands->items[k];
            if (a->member.group != b->member.group && rt_tensors_overlap(a->memory, b->memory)) {
                merge_groups(operands, b->member.group, a->member.group);
                b->is_written = has_merged = true;
            }
        }
    }
    return has_merged;
}

static int64_t offset_from(const operand *lowest, const operand *member)
{
    int64_t bytes = (const char *)member->memory->data - (const char *)lowest->memory->data;
    int64_t element = (int64_t)dg_dtype_size((dg_dtype)member->memory->dtype);
    if (member->memory->dtype != lowest->memory->dtype || bytes % element != 0)
        raise_error(DG_ERROR_OVERLAP,
                    "%s and %s overlap and one is changed in place, but their elements do not "
                    "line up; pass a clone of one",
                    lowest->name, member->name);
    return bytes / element;
}

const overlaps *overlaps_find(const leaf_vec *leaves, const path_vec *paths)
{
    operand_vec operands = list_operands(leaves, paths);
    while (merge_overlaps(&operands))
        continue;
    overlap_vec members = {0};
    for (int i = 0; i < operands.count; i++) {
        operand *each = &operands.items[i];
        const operand *lowest = NULL;
        int size = 0;
        for (int k = 0; each->is_written && k < operands.count; k++) {
            const operand *other = &operands.items[k];
            size += other->member.group == each->member.group;
            if (other->member.group == each->member.group &&
                (!lowest || (uintptr_t)other->memory->data < (uintptr_t)lowest->memory->data))
                lowest = other;
        }
        if (lowest && size > 1) {
            each->member.offset = offset_from(lowest, each);
            VEC_PUSH(scratch(), &members, each->member);
        }
    }
    return members.count ? ARENA_COPY(scratch(), overlaps, &(overlaps){members}, 1) : NULL;
}

static dg_tensor *storage_for_group(const overlap_vec *members, int group, dg_tensor *const *inputs)
{
    sym length = sym_const(0);
    dg_dtype dtype = DG_FLOAT32;
    for (int i = 0; i < members->count; i++) {
        const overlap *each = &members->items[i];
        const dg_tensor *member = each->captured ? each->captured : inputs[each->spec];
        if (each->group == group) {
            length = sym_max(length, sym_offset(member->storage->length, each->offset));
            dtype = member->dtype;
        }
    }
    dg_tensor *shared = tensor_new_fake(
        ir_broadcast(ir_int(trace_graph(), dtype, 0), &(dg_shape){1, {length}}), NULL);
    shared->storage->is_external = true;
    return shared;
}

void overlaps_apply(const overlaps *groups, trace *active, dg_tensor **inputs)
{
    if (!groups)
        return;
    const overlap_vec *members = &groups->members;
    dg_tensor **shared = ARENA_ARRAY(scratch(), dg_tensor *, members->count);
    for (int i = 0; i < members->count; i++) {
        int first = 0;
        while (members->items[first].group != members->items[i].group)
            first++;
        shared[i] =
            first < i ? shared[first] : storage_for_group(members, members->items[i].group, inputs);
    }
    for (int i = 0; i < members->count; i++) {
        const overlap *each = &members->items[i];
        if (each->captured) {
            capture_storage_at(active, each->captured, shared[i], each->offset);
            continue;
        }
        const dg_tensor *original = inputs[each->spec];
        tensor_layout layout = original->layout;
        layout.offset = sym_const(each->offset);
        fake_storage_add(shared[i]->storage, original->value, &layout);
        inputs[each->spec] = tensor_new_view(shared[i], &original->shape, &layout, original->value);
    }
}
