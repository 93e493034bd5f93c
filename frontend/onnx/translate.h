/* Helpers for translating an ONNX op. A translation calls the same ops as a model in C, but here
 * they are attributed to the node, and raise instead of returning poison. */
#ifndef DIMGUARD_FRONTEND_ONNX_TRANSLATE_H
#define DIMGUARD_FRONTEND_ONNX_TRANSLATE_H

#include <limits.h>

#include "frontend/onnx/interpret.h"
#include "frontend/onnx/types.h"
#include "frontend/ops/common/composites.h"
#include "frontend/trace/trace.h"

#define ONNX_NEWEST_OPSET 29
#define ANY_NUMBER INT_MAX

typedef dg_tensor *(*unary_op)(const char *where, dg_tensor *x);
typedef dg_tensor *(*binary_op)(const char *where, dg_tensor *a, dg_tensor *b);

/* One row of a table of ops: how to translate an ONNX op, and what that supports. */
typedef struct onnx_op {
    const char *name; /* "DOMAIN::NAME" outside the default domain. */
    void (*translate)(onnx_call *call);
    int max_inputs;
    const char *attributes; /* Those that it supports, separated by spaces. Others are refused. */
    int since;              /* The oldest opset that it supports. */
    bool widens;          /* 16-bit float inputs become float32, and results are converted back. */
    int cache_input_bits; /* Bit i exempts input i from widening, so that a cache grows in place. */
    bool takes_sequences; /* Its inputs may be sequences, which are composite tensors here. */
    bool takes_narrow_weights; /* Its inputs may be weights of a narrow type, such as int4. */

    /* For a translation that serves several ops. */
    unary_op unary;
    binary_op binary;
    dg_tensor *(*reduce)(dg_tensor *x, dg_shape axes, bool keepdim);
} onnx_op;

/* Raises DG_ERROR_UNSUPPORTED: "OP with ... is not supported". */
__attribute__((format(printf, 2, 3))) _Noreturn void refuse(const onnx_call *call,
                                                            const char *format, ...);

/* Raises DG_ERROR_DAMAGED: "OP ...". */
__attribute__((format(printf, 2, 3))) _Noreturn void malformed(const onnx_call *call,
                                                               const char *format, ...);

bool is_op(const onnx_call *call, const char *op_type);

/* Inputs and outputs. */

dg_tensor *input(const onnx_call *call, int index);
dg_tensor *optional_input(const onnx_call *call, int index);
/* NULL also if the input is statically empty. */
dg_tensor *nonempty_input(const onnx_call *call, int index);
dg_tensor *input_of_rank(const onnx_call *call, int index, int min, int max);
dg_tensor *integer_input(const onnx_call *call, int index);
bool wants_output(const onnx_call *call, int index);

/* Raises DG_ERROR_DTYPE unless the inputs from `first` on have one dtype. */
void expect_one_dtype(const onnx_call *call, int first);

/* The one element of an integer or bool input. */
sym input_int(const onnx_call *call, int index);

/* The integers of the attribute, which older opsets use, or else of the input. Pass NULL or -1 if
 * the op has no such attribute or input. False if the node has neither. */
bool optional_ints(const onnx_call *call, const char *attribute, int index, sym_vec *values);

/* As optional_ints, but raises if the node has neither. */
sym_vec required_ints(const onnx_call *call, const char *attribute, int index);

/* As required_ints for a list of this length. */
sym_vec counted_ints(const onnx_call *call, const char *attribute, int index, int count);

/* Requires the input, if it is there, to have from `min` to `max` elements. Call it before reading
 * the list, which specialises its length, so that the solver can pick a valid length when there are
 * no example inputs. */
void require_count(const onnx_call *call, int index, int min, int max);

/* Specialises the axis to a constant, and wraps a negative one into [0, rank). */
int specialised_axis(sym axis, int rank);

/* As optional_ints for axes, each of which goes through specialised_axis. None may repeat. */
bool optional_axes(const onnx_call *call, const char *attribute, int index, int rank,
                   dg_shape *axes);

/* Attributes. */

/* NULL if it is absent. */
const onnx_attribute *typed_attribute(const onnx_call *call, const char *name,
                                      onnx_attribute_type type);

int64_t int_attribute(const onnx_call *call, const char *name, int64_t otherwise);
bool flag_attribute(const onnx_call *call, const char *name, bool otherwise);
int64_t required_int_attribute(const onnx_call *call, const char *name);
int64_t positive_attribute(const onnx_call *call, const char *name);
int64_t positive_attribute_or(const onnx_call *call, const char *name, int64_t otherwise);
double float_attribute(const onnx_call *call, const char *name, double otherwise);
const char *string_attribute(const onnx_call *call, const char *name, const char *otherwise);
dg_dtype dtype_attribute(const onnx_call *call, const char *name, dg_dtype otherwise);
int axis_attribute(const onnx_call *call, const char *name, int64_t otherwise, int rank);

/* The index of the attribute's value among the choices, which are separated by spaces. The first is
 * the default, and any other value is refused. */
int choice_attribute(const onnx_call *call, const char *name, const char *choices);

/* A list of `count` integers, each `otherwise` if the attribute is absent. */
dg_shape list_attribute(const onnx_call *call, const char *name, int count, int64_t otherwise);

/* Tensors. */

/* A frozen vector with a copy of the items, or a scalar if the count is negative. */
dg_tensor *frozen_list(dg_dtype dtype, int64_t count, const void *items);

/* The one element of a tensor of any rank. */
dg_tensor *as_scalar(dg_tensor *x);

/* The size of an axis divided by `parts`. The division is required to be exact. */
sym divided_size(const dg_tensor *x, int axis, sym parts);

/* For a loop along the axis, whose body is traced even if it never runs: pads a statically empty
 * axis with one slice of zeros for the body to read. */
dg_tensor *padded_if_empty(dg_tensor *x, int axis);

/* As dg_cat. But as in ONNX Runtime, a part of length 0 need not match the others' sizes. */
dg_tensor *joined_ignoring_empty(dg_tensors parts, int axis);

/* The value of an integer tensor with one element. */
sym scalar_int(dg_tensor *x);

/* Whether `x` is an integer tensor with one element that sizes and constants alone determine. */
bool follows_from_sizes(dg_tensor *x);

#endif
