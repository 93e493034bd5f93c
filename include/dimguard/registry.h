/* Finding built-in and custom ops by name, and calling them with boxed arguments. */
#ifndef DIMGUARD_REGISTRY_H
#define DIMGUARD_REGISTRY_H

#include <dimguard/custom.h>
#include <dimguard/lists.h>

/* By qualified name; the overload "default" stands for none. NULL, with an error, if there is no
 * such op. */
DG_API dg_op *dg_op_find(const char *name);

/* Every op in turn, from index 0: the built-in ones, then the custom ones as they were defined.
 * NULL past the last. */
DG_API dg_op *dg_op_by_index(int index);

/* A boxed argument. It borrows what it points to. Only the fields of its kind are read. */
typedef struct dg_value {
    dg_value_kind kind;
    int count; /* Of `items`. */
    const struct dg_value *items;
    dg_tensor *tensor;
    dg_int integer; /* An int or a bool. */
    double real;
    const char *string;
    const char *keyword; /* The argument's name, or NULL to pass it by position. */
} dg_value;

/* Checks the arguments against the schema, fills in the defaults, and runs or traces the op.
 *
 * A number is accepted for a `Tensor`, an int for a `float`, and one value for a list of fixed
 * length. The results come in one list, and a result that is a number in the schema is a tensor of
 * rank 0. After an error the list holds one poison tensor. */
DG_API dg_tensors dg_op_call_at(const char *where, const dg_op *op, const dg_value *args,
                                int count);

/* As in `dg_op_call(op, dg_box_tensor(x), dg_keyword("by", dg_box_float(3)))`. */
#ifdef __cplusplus
static inline dg_tensors dg_op_call_listed(const char *where, const dg_op *op,
                                           std::initializer_list<dg_value> args)
{
    return dg_op_call_at(where, op, args.begin(), static_cast<int>(args.size()));
}
#define dg_op_call(op, ...) dg_op_call_listed(DG_HERE, op, {__VA_ARGS__})
#else
#define dg_op_call(op, ...)                                                                        \
    dg_op_call_at(DG_HERE, op, (dg_value[]){__VA_ARGS__},                                          \
                  (int)(sizeof((dg_value[]){__VA_ARGS__}) / sizeof(dg_value)))
#endif

/* None, for an optional argument. */
static inline dg_value dg_box_none(void)
{
    dg_value value = {DG_VALUE_NONE, 0, NULL, NULL, {NULL, 0}, 0, NULL, NULL};
    return value;
}

/* A tensor. NULL is None. */
static inline dg_value dg_box_tensor(dg_tensor *tensor)
{
    dg_value value = dg_box_none();
    value.kind = tensor ? DG_VALUE_TENSOR : DG_VALUE_NONE;
    value.tensor = tensor;
    return value;
}

/* A size, or through dg_box_int any integer or a dtype. */
static inline dg_value dg_box_size(dg_int size)
{
    dg_value value = dg_box_none();
    value.kind = DG_VALUE_INT;
    value.integer = size;
    return value;
}
#define dg_box_int(n) dg_box_size(DG_INT(n))

/* A `float`. */
static inline dg_value dg_box_float(double real)
{
    dg_value value = dg_box_none();
    value.kind = DG_VALUE_FLOAT;
    value.real = real;
    return value;
}

/* A `bool`. */
static inline dg_value dg_box_bool(bool truth)
{
    dg_value value = dg_box_size(dg_int_from(truth ? 1 : 0));
    value.kind = DG_VALUE_BOOL;
    return value;
}

/* A `str` or a `Device`. */
static inline dg_value dg_box_string(const char *string)
{
    dg_value value = dg_box_none();
    value.kind = DG_VALUE_STRING;
    value.string = string;
    return value;
}

/* A list of boxed values. */
static inline dg_value dg_box_list(const dg_value *items, int count)
{
    dg_value value = dg_box_none();
    value.kind = DG_VALUE_LIST;
    value.count = count;
    value.items = items;
    return value;
}

/* The value, to be passed by name. */
static inline dg_value dg_keyword(const char *name, dg_value value)
{
    value.keyword = name;
    return value;
}

#endif
