#include "runtime/miss.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/text.h"
#include "runtime/arithmetic.h"
#include "runtime/writes.h"

static bool layout_fits(const input_spec *spec, const rt_tensor *tensor)
{
    if (spec->layout == LAYOUT_PERMUTED)
        return is_contiguous_in_order(tensor, spec->order);
    return spec->layout != LAYOUT_CONTIGUOUS || rt_tensor_is_contiguous(tensor);
}

static const char *spec_mismatch(const input_spec *spec, const rt_argument *argument)
{
    const char *name = spec->name;
    const rt_tensor *tensor = argument->tensor;
    if (!leaf_key_same(&spec->key, &argument->key))
        return arena_format(scratch(), "the input is %s, not %s", argument->name, name);
    if (argument->is_number != spec->is_number)
        return arena_format(scratch(), "%s is a %s", name,
                            spec->is_number ? "tensor, not a number" : "number, not a tensor");
    if (tensor->dtype != spec->dtype)
        return arena_format(scratch(), "the dtype of %s is %s, not %s", name,
                            dg_dtype_name((dg_dtype)tensor->dtype), dg_dtype_name(spec->dtype));
    if (tensor->rank != spec->rank)
        return arena_format(scratch(), "the rank of %s is %" PRId64 ", not %d", name, tensor->rank,
                            spec->rank);
    if (!layout_fits(spec, tensor))
        return arena_format(scratch(), "the layout of %s, with the strides %s, is not %s", name,
                            rt_sizes_text(tensor->strides, spec->rank),
                            spec_layout_text(scratch(), spec));
    return NULL;
}

static const char *specs_mismatch(const rt_route *route, const rt_argument *arguments, int count)
{
    if (count != route->spec_count)
        return arena_format(scratch(), "the call has %d tensors, not %d", count, route->spec_count);
    const char *reason = NULL;
    for (int i = 0; !reason && i < count; i++)
        reason = spec_mismatch(&route->specs[i], &arguments[i]);
    return reason;
}

/* As in the guard function, a condition whose arithmetic overflows is false. `point` has the value
 * of each of the route's dims. */
static bool holds(const rt_condition *condition, const int64_t *point)
{
    int64_t *values = ARENA_ARRAY(scratch(), int64_t, condition->step_count);
    for (int i = 0; i < condition->step_count; i++) {
        const rt_step *step = &condition->steps[i];
        const int *operands = condition->operands;
        if (step->operand_count == 0)
            values[i] = step->opcode == RT_PARAMETER ? point[step->immediate] : step->immediate;
        else if (!rt_calculate(step->opcode, values[operands[step->first_operand]],
                               values[operands[step->first_operand + 1]], &values[i]))
            return false;
    }
    return values[condition->result] != 0;
}

static const rt_condition *first_failed(const rt_condition_vec *list, const int64_t *point)
{
    for (int i = 0; i < list->count; i++) {
        if (!holds(&list->items[i], point))
            return &list->items[i];
    }
    return NULL;
}

static const char *values_text(const rt_route *route, const rt_condition *condition,
                               const int64_t *point)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < condition->dim_count; i++) {
        int id = condition->dims[i];
        text_separate(&out, ", ");
        text_format(&out, "%s=%" PRId64, route->dims.items[id].name, point[id]);
    }
    return text_string(&out);
}

/* The counterexample is the strict dims, and those of the condition. */
static dg_error error_at(const rt_route *route, const rt_condition *failed, const int64_t *point,
                         dg_status kind, const char *message)
{
    const char **names = ARENA_ARRAY(scratch(), const char *, route->dims.count);
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, route->dims.count);
    int count = 0;
    for (int id = 0, next = 0; id < route->dims.count; id++) {
        bool is_read = next < failed->dim_count && failed->dims[next] == id;
        next += is_read;
        if (is_read || route->dims.items[id].is_strict) {
            names[count] = route->dims.items[id].name;
            sizes[count++] = point[id];
        }
    }
    const char *where = failed->where;
    if (!where && failed->dim_count > 0)
        where = route->specs[route->dims.items[failed->dims[0]].source.spec].name;
    return (dg_error){.kind = kind,
                      .message = message,
                      .where = where,
                      .counterexample_count = count,
                      .counterexample_dims = names,
                      .counterexample_sizes = sizes};
}

static rt_miss recompile_miss(const char *reason)
{
    const char *message = arena_format(
        scratch(), "the call needs a recompile, which an artifact cannot do: %s", reason);
    return (rt_miss){reason, {.kind = DG_ERROR_RECOMPILE, .message = message}};
}

/* Why the axis does not match its fixed size or its dim's value, or NULL if it does. */
static const char *axis_mismatch(const rt_route *route, const input_spec *spec, int axis,
                                 int64_t size, const int64_t *point)
{
    int id = spec->size_dims[axis];
    if (size == (id == NO_DIM ? spec->fixed_sizes[axis] : point[id]))
        return NULL;
    if (id == NO_DIM)
        return arena_format(scratch(), "%s[%d] is %" PRId64 ", not %" PRId64, spec->name, axis,
                            size, spec->fixed_sizes[axis]);
    const rt_dim *shared = &route->dims.items[id];
    return arena_format(scratch(),
                        "the dim '%s' is %" PRId64 " at %s[%d] but %" PRId64 " at %s[%d]",
                        shared->name, point[id], route->specs[shared->source.spec].name,
                        shared->source.index, size, spec->name, axis);
}

static const char *reason_when_guards_hold(const rt_route *route, const rt_argument *arguments)
{
    const rt_tensor **tensors = ARENA_ARRAY(scratch(), const rt_tensor *, route->spec_count);
    for (int i = 0; i < route->spec_count; i++)
        tensors[i] = arguments[i].tensor;
    if (!rt_overlaps_as_traced(route, tensors, NULL))
        return "a tensor that is changed in place overlaps others in a new way";
    return "the arithmetic of a guard overflows at these sizes";
}

static rt_miss sizes_mismatch(const rt_route *route, const rt_argument *arguments)
{
    int64_t *point = ARENA_ARRAY(scratch(), int64_t, route->dims.count);
    for (int id = 0; id < route->dims.count; id++) {
        dim_source source = route->dims.items[id].source;
        point[id] = dim_source_read(source, arguments[source.spec].tensor);
    }
    for (int i = 0; i < route->spec_count; i++) {
        const input_spec *spec = &route->specs[i];
        for (int axis = 0; axis < spec->rank; axis++) {
            const char *reason =
                axis_mismatch(route, spec, axis, arguments[i].tensor->sizes[axis], point);
            if (reason)
                return (rt_miss){reason,
                                 {.kind = DG_ERROR_SHAPE, .message = reason, .where = spec->name}};
        }
    }
    const rt_condition *failed_declaration = first_failed(&route->declared, point);
    const rt_condition *failed =
        failed_declaration ? failed_declaration : first_failed(&route->guards, point);
    if (!failed)
        return recompile_miss(reason_when_guards_hold(route, arguments));
    const char *reason = arena_format(scratch(), "%s is false at %s", failed->text,
                                      values_text(route, failed, point));
    if (!failed_declaration)
        return (rt_miss){reason, error_at(route, failed, point, DG_ERROR_RECOMPILE,
                                          recompile_miss(reason).error.message)};
    const char *message = arena_format(scratch(), "the call has %s, which is outside what is %s",
                                       values_text(route, failed, point), failed->why);
    return (rt_miss){reason,
                     error_at(route, failed, point, DG_ERROR_CONSTRAINT_VIOLATION, message)};
}

rt_miss rt_explain_miss(const rt_variant_selector *selector, const rt_argument *arguments,
                        int count)
{
    const rt_route *routes = selector->routes.items;
    for (int i = selector->routes.count - 1; i >= 0; i--) {
        if (!specs_mismatch(&routes[i], arguments, count))
            return sizes_mismatch(&routes[i], arguments);
    }
    return recompile_miss(specs_mismatch(&routes[selector->routes.count - 1], arguments, count));
}
