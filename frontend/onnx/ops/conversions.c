/* Casts, Identity and the ops on optional values. */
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

/* An optional value is represented by its element, or by an omitted input if it is empty. */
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

/* `saturate` and `round_mode` concern only the 8-bit floats. */
const onnx_op onnx_conversions[] = {
    {"Cast", cast, 1, "to saturate round_mode", .since = 6},
    {"CastLike", cast_like, 2, .attributes = "saturate round_mode"},
    {"Identity", identity, 1, .takes_sequences = true},
    {"Optional", wrap_element, 1, "type", .takes_sequences = true},
    {"OptionalGetElement", identity, 1, .takes_sequences = true},
    {"OptionalHasElement", has_element, 1, .takes_sequences = true},
    {0},
};
