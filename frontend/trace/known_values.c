/* Reading a tensor's elements as data, sizes or constants, where a trace can know them. */
#include "base/dtype.h"
#include "base/error.h"
#include "frontend/trace/captured_tensors.h"
#include "frontend/trace/fake_mode.h"
#include "frontend/trace/float_casts.h"
#include "ir/build.h"
#include "ir/facts/facts.h"

/* Each element needs an unbacked symbol. This is enough for any list of sizes, but not for bulk
 * data. */
#define MAX_UNBACKED_ELEMENTS 256

/* Limits the size of an assumed expression, since it is part of every later solver query about its
 * symbols. */
#define MAX_ASSUMPTION_WEIGHT 40

static void assume_unless_heavy(sym fact)
{
    if (sym_newest_unbacked(fact) && sym_weight(fact) <= MAX_ASSUMPTION_WEIGHT)
        sym_assume(fact);
}

sym trace_unbacked_item(ir_node *element)
{
    dg_dtype dtype = element->dtype == DG_UINT64 ? DG_INT64 : element->dtype;
    sym item = ir_bind(element, (sym_range){dtype_min(dtype), dtype_max(dtype)});
    interval known = ir_bounds(ir_cast(element, DG_INT64));
    assume_unless_heavy(sym_ge(item, known.min));
    assume_unless_heavy(sym_le(item, known.max));
    require_defined_casts(element);
    return item;
}

sym trace_item(ir_node *value)
{
    sym first[DG_MAX_RANK] = {0};
    sym known;
    if (value->origin <= IR_FROM_SIZES &&
        ir_element(value, first, &(ir_element_rules){.tables = IR_EXACT_TABLES}, &known))
        return known;
    return trace_unbacked_item(value);
}

static rt_tensor contiguous_copy(const dg_tensor *tensor)
{
    rt_tensor copy = rt_tensor_allocate(tensor->dtype, tensor->shape.rank, tensor->plain.sizes);
    rt_buffer_defer(scratch(), copy.buffer);
    rt_tensor_copy(&copy, &tensor->plain);
    return copy;
}

/* Sets `out` to a tensor's contiguous data if that is known while tracing, or returns false. */
static bool known_data(dg_tensor *tensor, rt_tensor *out)
{
    tensor_expect_on_cpu(tensor);
    if (!tensor->value && captured_tensor_is_known(tensor))
        *out = contiguous_copy(tensor);
    else if (trace_value(tensor)->origin == IR_FROM_CONSTANTS)
        *out = *ir_constant_value(trace_value(tensor));
    else
        return false;
    return true;
}

static int64_t specialized_numel(const dg_tensor *tensor)
{
    int64_t count = sym_specialize(shape_numel(&tensor->shape), IR_LISTED_WHY);
    if (count > INT32_MAX / 2)
        raise_error(DG_ERROR_LIMIT, "a tensor is too large to be read as a list");
    return count;
}

static void expect_integers(const dg_tensor *tensor)
{
    tensor_expect_on_cpu(tensor);
    if (dtype_is_float(tensor->dtype))
        raise_error(DG_ERROR_DTYPE, "sizes, axes and counts must be integers, not %s",
                    dg_dtype_name(tensor->dtype));
}

/* The elements as constants or expressions, or NULL if reading them needs new unbacked symbols. */
static const sym *backed_elements(dg_tensor *tensor)
{
    rt_tensor data;
    if (!known_data(tensor, &data)) {
        const ir_node *value = trace_value(tensor);
        return value->origin == IR_FROM_DATA ? NULL : ir_elements(value, &trace_active()->rules);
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
    for (int64_t i = 0, count = elements ? specialized_numel(tensor) : 0; i < count; i++) {
        if (sym_newest_unbacked(elements[i]))
            return false;
    }
    return elements != NULL;
}

/* The `rounded` rule of ir_element_rules: an unbacked symbol for an element of a cast, the same on
 * every read. For float16, it ORs into `*saturated` the condition that the float was infinite. */
static sym rounded_size(const ir_node *cast, const int64_t *index, bool is_float16, void *saturated)
{
    ir_node *element = cast->graph->nodes.items[cast->id];
    for (int axis = 0; axis < cast->shape.rank; axis++)
        element = ir_slice(element, axis, sym_const(index[axis]), sym_const(1), sym_const(1));
    trace *active = trace_active();
    void **slot = map_at_pointer(active->owner, &active->rounded_sizes, element);
    if (!*slot)
        *slot = ARENA_COPY(active->owner, sym, (sym[]){trace_unbacked_item(element)}, 1);
    sym size = *(const sym *)*slot;
    if (is_float16)
        *(sym *)saturated = sym_or(*(sym *)saturated, sym_ge(size, sym_const(INT32_MAX)));
    return size;
}

/* The element at a row-major position, sliced from the operand of a concatenation that holds it, so
 * that it has no false dependency on the other operands. */
static ir_node *isolate_element(ir_node *list, int64_t position)
{
    while (list->op == IR_RESHAPE || (list->op == IR_CONCAT && list->shape.rank == 1)) {
        int part = 0;
        sym count = shape_numel(&list->operands[0]->shape);
        int64_t inside = position;
        for (; sym_is_const(count) && inside >= count.value;
             count = shape_numel(&list->operands[++part]->shape))
            inside -= count.value;
        if (!sym_is_const(count))
            break;
        list = list->operands[part];
        position = inside;
    }
    ir_node *flat = ir_reshape(list, &(dg_shape){1, {shape_numel(&list->shape)}});
    return ir_slice(flat, 0, sym_const(position), sym_const(1), sym_const(1));
}

/* Reads one element at a time, so that in a list such as [batch, count_from_data] the first stays
 * an expression in the dims. */
static sym list_element(ir_node *flat, int index)
{
    sym saturated = sym_const(0);
    ir_element_rules rules = trace_active()->rules;
    rules.rounded = rounded_size;
    rules.rounded_context = &saturated;
    sym element = sym_const(index);
    if (!ir_element(flat, &element, &rules, &element))
        element = trace_unbacked_item(isolate_element(flat, index));
    /* Without this check, an infinity would become a huge size, and only its allocation would
     * fail. */
    if (!sym_is(saturated, 0))
        SYM_REQUIRE(sym_implies(saturated, sym_lt(element, sym_const(INT32_MAX))),
                    "a size that is computed in float16 must not overflow");
    return element;
}

sym_vec trace_ints(dg_tensor *tensor)
{
    expect_integers(tensor);
    int count = (int)specialized_numel(tensor);
    const sym *backed = backed_elements(tensor);
    if (backed)
        return (sym_vec){(sym *)backed, count, count};
    if (count > MAX_UNBACKED_ELEMENTS)
        raise_error(DG_ERROR_LIMIT, "%d sizes come from one tensor's data; the limit is %d", count,
                    MAX_UNBACKED_ELEMENTS);
    ir_node *flat = ir_reshape(trace_value(tensor), &(dg_shape){1, {sym_const(count)}});
    sym_vec elements = {0};
    for (int i = 0; i < count; i++)
        VEC_PUSH(scratch(), &elements, list_element(flat, i));
    return elements;
}

const double *trace_constant_floats(dg_tensor *tensor, int *count)
{
    rt_tensor data;
    if (!known_data(tensor, &data))
        return NULL;
    *count = (int)specialized_numel(tensor);
    double *elements = ARENA_ARRAY(scratch(), double, *count);
    for (int i = 0; i < *count; i++)
        elements[i] = element_load_float(tensor->dtype, element_at(tensor->dtype, data.data, i));
    return elements;
}

dg_tensor *trace_tensor_of_ints(const dg_shape *sizes, const sym *elements)
{
    if (trace_active())
        return tensor_new_fake(ir_ints(trace_graph(), sizes, elements), NULL);
    dg_tensor *tensor = tensor_new_real(DG_INT64, sizes, NULL);
    for (int64_t i = 0, count = rt_tensor_numel(&tensor->plain); i < count; i++)
        ((int64_t *)tensor->plain.data)[i] = elements[i].value;
    return tensor;
}

static const rt_tensor *placeholder(const dg_tensor *fake)
{
    fake_mode_join(fake);
    dg_shape fixed = fake->shape;
    for (int axis = 0; axis < fixed.rank; axis++)
        fixed.sizes[axis] = sym_const(sym_specialize(fixed.sizes[axis], "a placeholder is read"));
    return &tensor_new_filled(fake->dtype, &fixed, NULL)->plain;
}

const rt_tensor *tensor_expect_data(const dg_tensor *tensor)
{
    tensor_expect_single(tensor);
    if (!tensor->value && captured_tensor_is_known(tensor))
        return &tensor->plain;
    if (trace_active() && trace_active()->give_placeholders)
        return placeholder(tensor);
    if (tensor->value || tensor->storage->is_local || !trace_is_compiling())
        raise_error(DG_ERROR_NO_DATA, "a fake tensor has no data to read; use ops, dg_item for an "
                                      "integer, or fake mode's option `give_placeholders`");
    raise_error(DG_ERROR_DATA_DEPENDENT,
                "data that is read while tracing would be fixed in the compiled code; "
                "dg_freeze the tensor if that is meant");
}
