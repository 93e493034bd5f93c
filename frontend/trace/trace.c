#include "frontend/trace/trace.h"

#include "base/dtype.h"
#include "base/error.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/capture.h"
#include "frontend/trace/fake_mode.h"
#include "ir/build.h"

/* Enough for any list of sizes; one unbacked symbol an element would not do for data. */
#define MOST_UNBACKED_ELEMENTS 256

static const dg_error escaped = {
    .kind = DG_ERROR_FOREIGN_FAKE,
    .message = "a fake tensor is used after the trace that made it has ended",
};

static _Thread_local trace *active;

static void deactivate(void *resource)
{
    trace *ended = resource;
    for (int i = 0; i < ended->fakes.count; i++) {
        dg_tensor *fake = ended->fakes.items[i];
        fake->poison = &escaped;
        fake->value = NULL;
        dg_release(fake);
    }
    ended->fakes.count = 0;
    active = ended->outer;
}

void trace_activate(arena *until, trace *tracing)
{
    tracing->outer = active;
    arena_defer(until, deactivate, tracing);
    active = tracing;
}

trace *trace_active(void)
{
    return active;
}

bool trace_is_compiling(void)
{
    return active && !active->keeper;
}

ir_graph *trace_graph(void)
{
    return active ? active->graph : NULL;
}

void trace_give_value(dg_tensor *tensor, ir_node *value)
{
    ENSURE(active && value->graph == active->graph);
    sym count = active->keeper ? shape_numel(&value->shape) : sym_const(0);
    if (value->origin == IR_FROM_CONSTANTS && count.value > FAKE_MOST_KNOWN_ELEMENTS)
        value = ir_input(active->graph, value->dtype, &value->shape);
    if (!active->keeper) {
        VEC_PUSH(active->owner, &active->fakes, tensor);
        dg_keep(tensor);
    }
    tensor->value = value;
    tensor->value_version = tensor->storage->version;
}

dg_tensor *trace_admit(dg_tensor *tensor)
{
    tensor_expect_single(tensor);
    fake_mode_join(tensor);
    if (tensor->value || !active)
        return tensor;
    if (active->refuse_real && !tensor->is_number &&
        !(modes_now().in_op && tensor->storage->frozen))
        raise_error(DG_ERROR_REAL_IN_FAKE_MODE,
                    "this fake mode refuses real tensors; convert this one with dg_to_fake");
    if (!active->keeper)
        tensor_expect_plain(tensor);
    return capture_tensor(active, tensor);
}

ir_node *trace_value(dg_tensor *tensor)
{
    ENSURE(active);
    return fake_value(tensor->value ? tensor : trace_admit(tensor));
}

static void note_tensors(text *out, dg_tensor *const *tensors, int count, bool with_types)
{
    arena *owner = active->graph->arena;
    for (int i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        if (!tensors[i]) {
            text_add(out, "None");
            continue;
        }
        bool with_type = with_types || !tensors[i]->value;
        if (tensors[i]->value) {
            void **name = map_at_pointer(owner, &active->numbers, tensors[i]);
            with_type = with_type || !*name;
            if (!*name)
                *name = arena_format(owner, "t%zu", active->numbers.count - 1);
            text_format(out, "%s%s", (const char *)*name, with_type ? ": " : "");
        }
        if (with_type)
            text_format(out, "%s%s", dg_dtype_name(tensors[i]->dtype),
                        shape_text(&tensors[i]->shape));
    }
}

void trace_note_op(const char *name, dg_tensor *const *operands, int operand_count,
                   dg_tensor *const *results, int result_count)
{
    if (!active || !active->ops)
        return;
    text call = {.owner = scratch()};
    note_tensors(&call, operands, operand_count, false);
    note_tensors(active->ops, results, result_count, true);
    text_format(active->ops, " = %s(%s)  # %s\n", name, text_string(&call),
                current_where() ? current_where() : "");
}

sym trace_unknown_item(ir_node *element)
{
    dg_dtype dtype = element->dtype == DG_UINT64 ? DG_INT64 : element->dtype;
    return ir_bind(element, (sym_range){dtype_min(dtype), dtype_max(dtype)});
}

sym trace_item(ir_node *value)
{
    sym first[DG_MAX_RANK] = {0};
    sym known;
    if (value->origin <= IR_FROM_SIZES &&
        ir_element(value, first, &(ir_element_rules){.tables = IR_EXACT_TABLES}, &known))
        return known;
    return trace_unknown_item(value);
}

static rt_tensor packed_copy(const dg_tensor *tensor)
{
    rt_tensor copy = rt_tensor_allocate(tensor->dtype, tensor->shape.rank, tensor->plain.sizes);
    rt_buffer_defer(scratch(), copy.buffer);
    rt_tensor_copy(&copy, &tensor->plain);
    return copy;
}

/* The contiguous data of a tensor that is known now, or false. */
static bool known_data(dg_tensor *tensor, rt_tensor *out)
{
    tensor_expect_plain(tensor);
    if (!tensor->value && capture_is_known(tensor))
        *out = packed_copy(tensor);
    else if (trace_value(tensor)->origin == IR_FROM_CONSTANTS)
        *out = *ir_constant_value(trace_value(tensor));
    else
        return false;
    return true;
}

static int64_t listed_count(const dg_tensor *tensor)
{
    int64_t count = sym_specialize(shape_numel(&tensor->shape), IR_LISTED_WHY);
    if (count > INT32_MAX / 2)
        raise_error(DG_ERROR_LIMIT, "a tensor is too large to be read as a list");
    return count;
}

static void expect_integers(const dg_tensor *tensor)
{
    tensor_expect_plain(tensor);
    if (dtype_is_float(tensor->dtype))
        raise_error(DG_ERROR_DTYPE, "sizes, axes and counts must be integers, not %s",
                    dg_dtype_name(tensor->dtype));
}

static const sym *backed_elements(dg_tensor *tensor)
{
    rt_tensor data;
    if (!known_data(tensor, &data)) {
        const ir_node *value = trace_value(tensor);
        return value->origin == IR_FROM_DATA ? NULL : ir_elements(value, &active->rules);
    }
    sym *elements = ARENA_ARRAY(scratch(), sym, rt_tensor_numel(&data));
    for (int64_t i = 0, count = rt_tensor_numel(&data); i < count; i++)
        elements[i] =
            sym_const(element_load_int(tensor->dtype, element_at(tensor->dtype, data.data, i)));
    return elements;
}

bool trace_ints_are_backed(dg_tensor *tensor)
{
    expect_integers(tensor);
    const sym *elements = backed_elements(tensor);
    for (int64_t i = 0, count = elements ? listed_count(tensor) : 0; i < count; i++) {
        if (sym_newest_unbacked(elements[i]))
            return false;
    }
    return elements != NULL;
}

sym_vec trace_ints(dg_tensor *tensor)
{
    expect_integers(tensor);
    int count = (int)listed_count(tensor);
    const sym *backed = backed_elements(tensor);
    if (backed)
        return (sym_vec){(sym *)backed, count, count};
    if (count > MOST_UNBACKED_ELEMENTS)
        raise_error(DG_ERROR_LIMIT, "%d sizes come from one tensor's data; the limit is %d", count,
                    MOST_UNBACKED_ELEMENTS);
    ir_node *flat = ir_reshape(trace_value(tensor), &(shape){1, {sym_const(count)}});
    sym_vec elements = {0};
    for (int i = 0; i < count; i++) {
        /* In a list such as [batch, count_from_data], the first is still known. */
        sym element = sym_const(i);
        if (!ir_element(flat, &element, &active->rules, &element))
            element =
                trace_unknown_item(ir_slice(flat, 0, sym_const(i), sym_const(1), sym_const(1)));
        VEC_PUSH(scratch(), &elements, element);
    }
    return elements;
}

const double *trace_constant_floats(dg_tensor *tensor, int *count)
{
    rt_tensor data;
    if (!known_data(tensor, &data))
        return NULL;
    *count = (int)listed_count(tensor);
    double *elements = ARENA_ARRAY(scratch(), double, *count);
    for (int i = 0; i < *count; i++)
        elements[i] = element_load_float(tensor->dtype, element_at(tensor->dtype, data.data, i));
    return elements;
}

dg_tensor *trace_tensor_of_ints(const shape *sizes, const sym *elements)
{
    if (active)
        return tensor_new_fake(ir_ints(active->graph, sizes, elements), NULL);
    dg_tensor *tensor = tensor_new_real(DG_INT64, sizes, NULL);
    for (int64_t i = 0, count = rt_tensor_numel(&tensor->plain); i < count; i++)
        ((int64_t *)tensor->plain.data)[i] = elements[i].value;
    return tensor;
}
