#include <dimguard/marks.h>

#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "frontend/trace/trace.h"
#include "guards/space/declarations.h"

static void place_mark(dg_tensor *tensor, int axis, const declaration *mark)
{
    /* Reuse an equal mark, since a loop may mark one tensor before every call and a replaced mark
     * is not freed. */
    const declaration *earlier = tensor->marks[axis];
    if (!earlier || earlier->kind != mark->kind ||
        strcmp(declaration_text(earlier), declaration_text(mark)) != 0) {
        declaration *kept = ARENA_NEW(&tensor->metadata_arena, declaration);
        *kept = declaration_copy(&tensor->metadata_arena, mark);
        tensor->marks[axis] = kept;
    }
    for (int i = 0; i < tensor->part_count; i++) {
        if (tensor->parts[i].tensor->shape.rank == tensor->shape.rank)
            place_mark(tensor->parts[i].tensor, axis, mark);
    }
}

static void mark_axes(dg_tensor *tensor, const int *axes, int count, declaration mark)
{
    if (trace_is_compiling())
        raise_error(DG_ERROR_MARK_IN_TRACE,
                    "a dim cannot be marked inside a trace; mark the input before the call");
    tensor_expect_valid(tensor);
    if (count < 1 || !axes)
        raise_error(DG_ERROR_DECLARATION, "a mark needs at least one axis");
    int rank = tensor->shape.rank;
    for (int i = 0; i < count; i++) {
        if (axes[i] < -rank || axes[i] >= rank)
            raise_error(DG_ERROR_DECLARATION, "a tensor of rank %d has no axis %d to mark", rank,
                        axes[i]);
    }
    declaration_normalize(scratch(), &mark);
    for (int i = 0; i < count; i++)
        place_mark(tensor, tensor_wrap_axis(axes[i], rank), &mark);
}

static declaration from_options(const dg_mark_options *user_options)
{
    dg_mark_options options;
    options_read(&options, sizeof options, user_options, "dg_mark_options");
    bool has_range = options.min || options.max || options.step;
    bool has_set = options.size_count != 0;
    if (has_range + has_set + !!options.equals + options.is_static + options.is_hint > 1)
        raise_error(
            DG_ERROR_DECLARATION,
            "a mark takes only one of a range, a set of sizes, a relation, is_static and is_hint");
    declaration mark = {.name = options.name, .kind = DECLARED_RELAXED};
    if (has_range)
        mark = declaration_of_range(options.min, options.max ? options.max : DG_UNBOUNDED,
                                    options.step ? options.step : 1);
    if (has_set)
        mark = (declaration){
            .kind = DECLARED_SET, .sizes = options.sizes, .size_count = options.size_count};
    if (options.equals)
        mark = (declaration){.kind = DECLARED_DERIVED, .equals = options.equals};
    if (options.is_static || options.is_hint)
        mark.kind = options.is_static ? DECLARED_STATIC : DECLARED_FREE;
    mark.name = options.name;
    return mark;
}

dg_status dg_mark(dg_tensor *tensor, const int *axes, int axis_count,
                  const dg_mark_options *options)
{
    CATCH(frame)
        return scope_note_error();
    mark_axes(tensor, axes, axis_count, from_options(options));
    return DG_OK;
}

dg_status dg_mark_dynamic(dg_tensor *tensor, int axis, int64_t min, int64_t max)
{
    CATCH(frame)
        return scope_note_error();
    mark_axes(tensor, &axis, 1, declaration_of_range(min, max, 1));
    return DG_OK;
}

dg_status dg_mark_relaxed(dg_tensor *tensor, int axis)
{
    return dg_mark(tensor, &axis, 1, NULL);
}

dg_status dg_mark_static(dg_tensor *tensor, int axis)
{
    dg_mark_options options = {.size = sizeof options, .is_static = true};
    return dg_mark(tensor, &axis, 1, &options);
}
