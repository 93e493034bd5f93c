/* Ops that give their input again, perhaps in another dtype. */
#include "frontend/onnx/translate.h"

static void cast(onnx_call *call)
{
    positive_attribute(call, "to");
    call->outputs[0] = converted(input(call, 0), dtype_attribute(call, "to", DG_FLOAT32));
}

static void cast_like(onnx_call *call)
{
    call->outputs[0] = converted(input(call, 0), input(call, 1)->dtype);
}

static void identity(onnx_call *call)
{
    call->outputs[0] = input(call, 0);
}

/* An optional value is its element, or an input that is left out. */
static void wrap_element(onnx_call *call)
{
    if (!optional_input(call, 0))
        refuse(call, "no element");
    identity(call);
}

static void has_element(onnx_call *call)
{
    call->outputs[0] = size_tensor(sym_const(optional_input(call, 0) != NULL), DG_BOOL);
}

static bool is_known_zero(dg_tensor *x)
{
    int count = 0;
    const double *values = x ? trace_constant_floats(x, &count) : NULL;
    return values && count == 1 && values[0] == 0;
}

static void dropout(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *training = optional_input(call, 2);
    if (training && !is_known_zero(training) && !is_known_zero(optional_input(call, 1)))
        refuse(call, "training_mode");
    call->outputs[0] = x;
    if (wants_output(call, 1))
        call->outputs[1] = dg_ones(sizes_of(x), call->node->opset < 10 ? x->dtype : DG_BOOL);
}

/* `saturate` and `round_mode` concern only the 8-bit floats. */
const onnx_op onnx_conversions[] = {
    {"Cast", cast, 1, "to saturate round_mode", .since = 6},
    {"CastLike", cast_like, 2, .attributes = "saturate round_mode"},
    {"Identity", identity, 1, .takes_sequences = true},
    {"Optional", wrap_element, 1, "type", .takes_sequences = true},
    {"OptionalGetElement", identity, 1, .takes_sequences = true},
    {"OptionalHasElement", has_element, 1, .takes_sequences = true},
    {"Dropout", dropout, 3, "ratio seed", .since = 7},
    {0},
};
