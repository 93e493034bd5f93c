/* Tests that a custom op behaves as its definition says. */
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "frontend/custom/context.h"
#include "frontend/custom/fake.h"
#include "frontend/ops/common/broadcast.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/fake_mode.h"
#include "ir/build.h"
#include "runtime/device.h"

/* The most elements that the pointwise test recomputes one at a time. */
#define MAX_POSITIONS_TRIED 8

static rt_tensor on_host(const dg_tensor *tensor)
{
    rt_tensor host_copy = rt_tensor_on_device(tensor_expect_data(tensor), RT_CPU);
    rt_buffer_defer(scratch(), host_copy.buffer);
    return host_copy;
}

static dg_tensor *copy_on(int64_t device, const rt_tensor *source)
{
    rt_tensor copy = rt_tensor_describe((dg_dtype)source->dtype, (int)source->rank, source->sizes);
    size_t bytes = (size_t)rt_tensor_numel(&copy) * dg_dtype_size((dg_dtype)copy.dtype);
    copy.device = device;
    copy.buffer = rt_buffer_defer(scratch(), rt_device_allocate(device, bytes));
    copy.data = copy.buffer->data;
    rt_device_copy(&copy, source);
    return tensor_from_descriptor(&copy);
}

static custom_args copy_of(const custom_args *sample)
{
    return custom_args_new(scratch(), sample->op, sample->values, sample->count);
}

/* Runs the kernel on copies, and checks that it changed no argument that it does not declare as
 * mutated. */
static dg_tensors run_checking_mutations(const custom_args *sample)
{
    custom_args args = copy_of(sample);
    for (int i = 0; i < args.operands.count; i++)
        args.operands.items[i].value->tensor =
            copy_on(custom_device(sample), tensor_expect_data(custom_tensor(sample, i)));
    dg_tensors results = custom_run_kernel(&args);
    for (int i = 0; i < args.operands.count; i++) {
        rt_tensor before = on_host(custom_tensor(sample, i));
        size_t bytes = (size_t)rt_tensor_numel(&before) * dg_dtype_size((dg_dtype)before.dtype);
        if (bytes > 0 && memcmp(before.data, on_host(custom_tensor(&args, i)).data, bytes) != 0)
            raise_error(DG_ERROR_UNDECLARED_MUTATION,
                        "the kernel of %s changed `%s`; list it in `mutates_args` and write it as "
                        "Tensor(a!), or work on a copy",
                        args.op->info.qualified_name, args.operands.items[i].name);
    }
    return results;
}

/* Floats may differ by rounding, since threads and vector code can reorder a sum. */
static bool elements_agree(dg_dtype dtype, const void *a, const void *b)
{
    if (memcmp(a, b, dg_dtype_size(dtype)) == 0)
        return true;
    double x = element_load_float(dtype, a);
    double y = element_load_float(dtype, b);
    double tolerance = dtype_is_half(dtype) ? 2e-2 : 1e-4;
    return dtype_is_float(dtype) &&
           ((isnan(x) && isnan(y)) || fabs(x - y) <= tolerance * fmin(fabs(x), fabs(y)) + 1e-7);
}

static bool tensors_agree(const dg_tensor *a, const dg_tensor *b)
{
    bool agree = a->dtype == b->dtype && shape_same(&a->shape, &b->shape);
    rt_tensor x = on_host(a);
    rt_tensor y = on_host(b);
    for (int64_t i = 0, count = rt_tensor_numel(&x); agree && i < count; i++)
        agree = elements_agree(a->dtype, element_at(a->dtype, x.data, i),
                               element_at(a->dtype, y.data, i));
    return agree;
}

static bool lists_agree(dg_tensors a, dg_tensors b)
{
    bool agree = a.count == b.count;
    for (int i = 0; agree && i < a.count; i++)
        agree = tensors_agree(a.items[i], b.items[i]);
    return agree;
}

/* The element that broadcasts to the flat index `position` of `sizes`, as a tensor of rank 1 or 0.
 */
static dg_tensor *single_element(const dg_tensor *tensor, const dg_shape *sizes, int64_t position)
{
    rt_tensor whole = on_host(tensor);
    int64_t index[DG_MAX_RANK] = {0};
    for (int axis = sizes->rank - 1, source_axis = (int)whole.rank - 1; source_axis >= 0;
         axis--, source_axis--) {
        index[source_axis] =
            whole.sizes[source_axis] == 1 ? 0 : int_floor_mod(position, sizes->sizes[axis].value);
        position = int_floor_div(position, sizes->sizes[axis].value);
    }
    rt_tensor one = rt_tensor_describe(tensor->dtype, whole.rank > 0, (int64_t[]){1});
    one.data = rt_tensor_element(&whole, index);
    return copy_on(tensor->storage->device, &one);
}

static bool is_pointwise(const custom_args *sample, dg_tensors results)
{
    dg_shape sizes = {0};
    for (int i = 0; i < sample->operands.count; i++) {
        require_broadcast(&sizes, &custom_tensor(sample, i)->shape);
        sizes = broadcast_shape(&sizes, &custom_tensor(sample, i)->shape);
    }
    for (int i = 0; i < results.count; i++) {
        if (!shape_same(&results.items[i]->shape, &sizes))
            return false;
    }
    if (sample->op->info.tags & DG_TAG_NONDETERMINISTIC)
        return true;
    int64_t count = shape_numel(&sizes).value;
    for (int64_t index = count - 1; index >= 0; index -= 1 + count / MAX_POSITIONS_TRIED) {
        custom_args args = copy_of(sample);
        for (int i = 0; i < args.operands.count; i++)
            args.operands.items[i].value->tensor =
                single_element(custom_tensor(sample, i), &sizes, index);
        dg_tensor **wanted = ARENA_ARRAY(scratch(), dg_tensor *, results.count);
        for (int i = 0; i < results.count; i++)
            wanted[i] = single_element(results.items[i], &sizes, index);
        if (!lists_agree(custom_run_kernel(&args), (dg_tensors){results.count, wanted}))
            return false;
    }
    return true;
}

static void check_tags(const custom_args *sample, dg_tensors results)
{
    const dg_op_info *info = &sample->op->info;
    if (!(info->tags & DG_TAG_NONDETERMINISTIC) &&
        !lists_agree(run_checking_mutations(sample), results))
        raise_error(DG_ERROR_WRONG_TAG,
                    "%s gave other results the second time; tag it DG_TAG_NONDETERMINISTIC, or its "
                    "calls will be merged",
                    info->qualified_name);
    if (info->tags & DG_TAG_POINTWISE && !is_pointwise(sample, results))
        raise_error(DG_ERROR_WRONG_TAG,
                    "%s does not compute each element from that element of its tensors alone; "
                    "remove DG_TAG_POINTWISE",
                    info->qualified_name);
}

/* Maps a symbol to its value in the sample, or to itself if that is not known. */
static sym value_in_sample(const sym_symbol *symbol, void *values)
{
    const sym *known = map_get_pointer(values, symbol);
    return known ? *known : symbol->self;
}

static void set_value(map *values, sym symbol, int64_t value)
{
    sym known = sym_const(value);
    *map_at_pointer(scratch(), values, sym_as_symbol(symbol)) =
        ARENA_COPY(scratch(), sym, &known, 1);
}

static dg_tensor *fake_like(const dg_tensor *real, const char *name, map *values)
{
    ir_graph *graph = trace_graph();
    dg_shape sizes = real->shape;
    for (int axis = 0; name && axis < sizes.rank; axis++) {
        int64_t example = real->plain.sizes[axis];
        sizes.sizes[axis] =
            sym_new_backed(graph->env, arena_format(scratch(), "%s[%d]", name, axis),
                           (sym_range){0, INT64_MAX}, example);
        set_value(values, sizes.sizes[axis], example);
    }
    dg_tensor *fake = tensor_new_fake(ir_input(graph, real->dtype, &sizes), NULL);
    fake->storage->device = real->storage->device;
    return fake;
}

static void expect_predicted_type(const rt_results *real, int index, const ir_type *type,
                                  map *values)
{
    int64_t sizes[DG_MAX_RANK];
    for (int axis = 0; axis < type->shape.rank; axis++) {
        sym size = sym_map(type->shape.sizes[axis], value_in_sample, values);
        sizes[axis] = sym_is_const(size) ? size.value : rt_results_size(real, index, axis);
        if (sym_as_symbol(size))
            set_value(values, size, sizes[axis]);
    }
    (void)rt_results_expect(real, index, type->dtype, type->shape.rank, sizes);
}

static void check_fake_rule(const custom_args *sample, dg_tensors results, bool is_symbolic)
{
    CATCH(frame)
        raise_again();
    rt_results *real = rt_results_new(scratch(), sample->op->info.qualified_name, NULL);
    real->mutated_count = custom_mutated_count(sample);
    for (int i = 0; i < results.count; i++)
        rt_results_add(real, &results.items[i]->plain);

    fake_mode_enter_private();
    map values = {0};
    custom_args args = copy_of(sample);
    for (int i = 0; i < args.operands.count; i++) {
        const char *name = is_symbolic ? arena_format(scratch(), "x%d", i) : NULL;
        args.operands.items[i].value->tensor = fake_like(custom_tensor(sample, i), name, &values);
    }
    fake_results predicted = custom_run_fake_rule(&args);
    rt_results_expect_count(real, predicted.types.count);
    for (int i = 0; i < predicted.types.count; i++)
        expect_predicted_type(real, i, &predicted.types.items[i], &values);
    const sym_predicate_vec *predicates = sym_predicates(trace_graph()->env);
    for (int i = 0; i < predicates->count; i++) {
        if (sym_is(sym_map(predicates->items[i].condition, value_in_sample, &values), 0))
            raise_error(DG_ERROR_FAKE_RULE, "%s, and the kernel's results break that; correct one",
                        predicates->items[i].why);
    }
}

dg_status dg_opcheck(const dg_op *op, const dg_value *args, int count)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(op);
    arena_defer(scratch(), scope_end_through, scope_begin_callback());
    value_vec bound = bind_arguments(op, args, count);
    if (!op->info.is_custom || trace_graph())
        raise_error(
            DG_ERROR_ARGUMENT,
            "dg_opcheck takes a custom op and real tensors, outside any trace or fake mode");
    custom_args sample = custom_args_new(scratch(), op, bound.items, bound.count);
    context_refuse_aliases();
    dg_tensors results = run_checking_mutations(&sample);
    check_tags(&sample, results);
    check_fake_rule(&sample, results, false);
    check_fake_rule(&sample, results, true);
    return DG_OK;
}
