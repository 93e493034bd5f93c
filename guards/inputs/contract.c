#include "guards/inputs/contract.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "guards/space/space.h"

size_contract contract_copy(arena *owner, const size_contract *contract)
{
    size_contract copy = {.declarations = declarations_copy(owner, &contract->declarations)};
    for (int i = 0; i < contract->marked_axes.count; i++) {
        const marked_axis *each = &contract->marked_axes.items[i];
        VEC_PUSH(owner, &copy.marked_axes,
                 (marked_axis){arena_strdup(owner, each->axis), arena_strdup(owner, each->dim)});
    }
    return copy;
}

static const char *axis_name(const leaf *tensor, int64_t axis)
{
    return arena_format(scratch(), "%s[%" PRId64 "]", tensor->name, axis);
}

/* The name that the user gave to this particular axis, or NULL. */
static const char *explicit_name(const size_contract *contract, const leaf *tensor, int axis)
{
    const char *name = axis_name(tensor, axis);
    const declaration *stated = declarations_find(&contract->declarations, name);
    if (!stated)
        stated = declarations_find(&contract->declarations,
                                   axis_name(tensor, axis - tensor->plain.rank));
    for (int i = 0; !stated && i < contract->marked_axes.count; i++) {
        if (strcmp(contract->marked_axes.items[i].axis, name) == 0)
            return contract->marked_axes.items[i].dim;
    }
    return stated ? stated->name : NULL;
}

const char *contract_dim_name(const size_contract *contract, const leaf *tensor, int axis)
{
    const char *from_user = explicit_name(contract, tensor, axis);
    if (!tensor->described || tensor->described->rank < 0)
        return from_user ? from_user : axis_name(tensor, axis);
    const char *described = tensor->described->dims[axis];
    if (from_user && !described)
        raise_at(tensor->name, DG_ERROR_DECLARATION,
                 "%s cannot be declared, because the model fixes it at %" PRId64,
                 axis_name(tensor, axis), tensor->described->sizes[axis]);
    return from_user ? from_user : described;
}

/* Adds a mark as a declaration. The first `known_count` declarations were in the contract before
 * this call's marks, and take precedence. */
static void adopt_mark(size_contract *contract, int known_count, declaration mark)
{
    declaration *earlier = declarations_find(&contract->declarations, mark.name);
    if (earlier && (earlier - contract->declarations.dims.items < known_count ||
                    mark.kind == DECLARED_RELAXED))
        return;
    /* A mark with only a name yields to another mark that gives the dim bounds. */
    if (earlier && earlier->kind == DECLARED_RELAXED)
        *earlier = mark;
    else
        declarations_add(scratch(), &contract->declarations, &mark);
}

/* Whether a declaration or assumption mentions the axis's dim. Renaming the axis would then exempt
 * it from them. */
static bool is_declared_or_assumed(const space *declared, const leaf *tensor, int axis)
{
    const dg_tensor_info *described = tensor->described;
    const char *name =
        described && described->rank >= 0 ? described->dims[axis] : axis_name(tensor, axis);
    return name && space_find_dim(declared, name);
}

size_contract contract_with_marks(const size_contract *known, const leaf_vec *leaves,
                                  bool ignores_marks)
{
    size_contract contract = contract_copy(scratch(), known);
    const space *declared = space_of_declarations(scratch(), &known->declarations);
    for (int i = 0; i < leaves->count; i++) {
        const leaf *each = &leaves->items[i];
        for (int axis = 0; each->has_example && axis < each->plain.rank; axis++) {
            if (!each->marks[axis] || explicit_name(&contract, each, axis))
                continue;
            declaration mark = *each->marks[axis];
            if (mark.kind == DECLARED_STATIC && !contract_dim_name(&contract, each, axis))
                continue;
            if (ignores_marks && mark.kind != DECLARED_STATIC)
                mark = (declaration){.kind = DECLARED_FREE};
            if (!mark.name || is_declared_or_assumed(declared, each, axis))
                mark.name = contract_dim_name(&contract, each, axis);
            if (!mark.name)
                mark.name = axis_name(each, axis);
            VEC_PUSH(scratch(), &contract.marked_axes,
                     (marked_axis){axis_name(each, axis), mark.name});
            adopt_mark(&contract, known->declarations.dims.count, mark);
        }
    }
    return contract;
}
