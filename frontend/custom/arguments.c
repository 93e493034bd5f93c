#include "frontend/custom/arguments.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "frontend/trace/trace.h"
#include "runtime/custom/invoke.h"
#include "runtime/device.h"

static dg_value *copy_values(arena *owner, const dg_value *values, int count)
{
    dg_value *copy = ARENA_COPY(owner, dg_value, values, count);
    for (int i = 0; i < count; i++) {
        copy[i].string = arena_strdup(owner, values[i].string);
        copy[i].keyword = arena_strdup(owner, values[i].keyword);
        if (values[i].kind == DG_VALUE_LIST)
            copy[i].items = copy_values(owner, values[i].items, values[i].count);
    }
    return copy;
}

custom_args custom_args_new(arena *owner, const dg_op *op, const dg_value *bound, int count)
{
    custom_args args = {op, copy_values(owner, bound, count), .count = count};
    for (int i = 0; i < count; i++) {
        dg_value *parameter = &args.values[i];
        bool is_list = parameter->kind == DG_VALUE_LIST;
        dg_value *items = is_list ? (dg_value *)parameter->items : parameter;
        for (int item = 0; item < (is_list ? parameter->count : 1); item++) {
            if (items[item].kind == DG_VALUE_TENSOR)
                VEC_PUSH(owner, &args.operands,
                         (custom_operand){&items[item], parameter->keyword, rt_op_mutates(op, i)});
        }
    }
    return args;
}

int custom_mutated_count(const custom_args *args)
{
    int count = 0;
    for (int i = 0; i < args->operands.count; i++)
        count += args->operands.items[i].is_mutated;
    return count;
}

int64_t custom_device(const custom_args *args)
{
    int64_t device = RT_CPU;
    for (int i = 0; i < args->operands.count && device == RT_CPU; i++)
        device = custom_tensor(args, i)->storage->device;
    return device;
}

static const dg_kernel_arg *describe_values(const dg_value *values, int count, sym_vec *integers)
{
    dg_kernel_arg *plain = ARENA_ARRAY(scratch(), dg_kernel_arg, count);
    for (int i = 0; i < count; i++) {
        const dg_value *value = &values[i];
        plain[i] = (dg_kernel_arg){value->kind, .count = value->count, .real = value->real,
                                   .string = value->string};
        if (value->kind == DG_VALUE_LIST)
            plain[i].items = describe_values(value->items, value->count, integers);
        if (rt_is_integer(&plain[i]))
            VEC_PUSH(scratch(), integers, value->integer);
        if (value->kind == DG_VALUE_TENSOR) {
            plain[i].dtype = value->tensor->dtype;
            plain[i].rank = value->tensor->shape.rank;
        }
    }
    return plain;
}

ir_call custom_describe(const custom_args *args)
{
    ir_call call = {args->op, .attributes = {args->op->info.schema, current_where(),
                                             .argument_count = args->count}};
    call.attributes.arguments = describe_values(args->values, args->count, &call.integers);
    return call;
}

dg_tensors custom_run_kernel(const custom_args *args)
{
    ir_call call = custom_describe(args);
    rt_tensor *tensors = ARENA_ARRAY(scratch(), rt_tensor, args->operands.count);
    int64_t *integers = ARENA_ARRAY(scratch(), int64_t, call.integers.count);
    for (int i = 0; i < args->operands.count; i++)
        tensors[i] = *tensor_expect_data(custom_tensor(args, i));
    for (int i = 0; i < call.integers.count; i++)
        integers[i] = call.integers.items[i].value;
    const rt_results *new_results =
        rt_op_invoke(scratch(), args->op, &call.attributes,
                     &(rt_op_inputs){tensors, integers, custom_device(args), NULL});
    int count = new_results->tensors.count;
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        results[i] = tensor_from_descriptor(&new_results->tensors.items[i]);
    custom_expect_results(
        args->op,
        (dg_tensors){count - new_results->mutated_count, results + new_results->mutated_count},
        false);
    return (dg_tensors){count, results};
}

static bool is_tensor_list(const schema_type *type)
{
    return type->base == SCHEMA_TENSOR && type->is_list;
}

/* How many of the `result_count` new tensors belong to this result of the schema. Negative if there
 * are too few. */
static int tensor_count_of(const dg_op *op, int result, int result_count)
{
    const schema_fields *fields = &op->schema.results;
    if (!is_tensor_list(&fields->items[result].type))
        return rt_op_returned_argument(op, result) < 0;
    for (int other = 0; other < fields->count; other++)
        result_count -= other == result ? 0 : tensor_count_of(op, other, 0);
    return result_count;
}

static bool is_of_type(const dg_tensor *result, const schema_type *type)
{
    dg_value_kind kind = dtype_is_float(result->dtype) ? DG_VALUE_FLOAT
                         : result->dtype == DG_BOOL    ? DG_VALUE_BOOL
                                                       : DG_VALUE_INT;
    return schema_base_accepts(type->base, kind) && result->shape.rank == type->is_list;
}

void custom_expect_results(const dg_op *op, dg_tensors new_results, bool are_fake)
{
    const schema_fields *fields = &op->schema.results;
    dg_status kind = are_fake ? DG_ERROR_FAKE_RULE : DG_ERROR_KERNEL;
    const char *producer = are_fake ? "fake rule" : "kernel";
    int wanted = 0;
    for (int i = 0; i < fields->count; i++)
        wanted += (int)int_max(tensor_count_of(op, i, new_results.count), 0);
    if (wanted != new_results.count && !fields->is_open)
        raise_error(kind,
                    "the %s of %s must give %d new result%s, and gave %d; it gives none for an "
                    "argument that the op returns",
                    producer, op->info.schema, wanted, wanted == 1 ? "" : "s", new_results.count);
    for (int i = 0, used = 0; i < fields->count;
         used += tensor_count_of(op, i++, new_results.count)) {
        const schema_type *type = &fields->items[i].type;
        if (type->base != SCHEMA_TENSOR && !is_of_type(new_results.items[used], type))
            raise_error(kind,
                        "the %s of %s gave %s%s as result %d; give a %s as a tensor of rank %d "
                        "with such elements",
                        producer, op->info.schema, dg_dtype_name(new_results.items[used]->dtype),
                        shape_text(&new_results.items[used]->shape), i, schema_type_text(type),
                        type->is_list);
    }
}

dg_tensors custom_all_results(const custom_args *args, dg_tensors new_results)
{
    const dg_op *op = args->op;
    if (op->schema.results.is_open)
        return new_results;
    VEC(dg_tensor *) all = {0};
    for (int i = 0, used = 0; i < op->schema.results.count; i++) {
        int argument = rt_op_returned_argument(op, i);
        if (argument >= 0)
            VEC_PUSH(scratch(), &all, args->values[argument].tensor);
        for (int left = tensor_count_of(op, i, new_results.count); left > 0; left--)
            VEC_PUSH(scratch(), &all, new_results.items[used++]);
    }
    return (dg_tensors){all.count, all.items};
}
