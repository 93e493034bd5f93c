#include "frontend/foreign/foreign.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/options.h"
#include "frontend/model/model.h"
#include "frontend/tensor/tensor.h"
#include "frontend/trace/trace.h"
#include "symbolic/example.h"

typedef VEC(int64_t) example_vec;

/* The example values of the inputs' sizes, and of the inputs that are integer or bool numbers. */
static example_vec example_of(dg_tensor *const *inputs, int count)
{
    example_vec values = {0};
    for (int i = 0; i < count; i++) {
        dg_tensor *input = inputs[i];
        tensor_expect_single(input);
        if (input->is_number && !dtype_is_float(input->dtype))
            VEC_PUSH(scratch(), &values, sym_reveal_example(size_expect_valid(dg_item(input))));
        for (int axis = 0; axis < input->shape.rank; axis++)
            VEC_PUSH(scratch(), &values, sym_reveal_example(input->shape.sizes[axis]));
    }
    return values;
}

static sym later_assumptions(const dg_capture *capture, int index)
{
    sym rest = sym_const(1);
    for (int i = index + 1; i < capture->assumption_count; i++)
        rest = sym_and(rest, size_expect_valid(capture->assumptions[i].truth));
    return rest;
}

static void rely_on_assumption(const dg_capture *capture, int index)
{
    CATCH(frame)
        raise_again();
    frame.where = capture->origins ? capture->origins[index] : NULL;
    sym assumed = size_expect_valid(capture->assumptions[index].truth);
    /* In a refused capture, an assumption that implies all the later ones caused the refusal. So
     * the model requires its negation. */
    if (capture->refusal && sym_prove(sym_implies(assumed, later_assumptions(capture, index))))
        SYM_REQUIRE(sym_not(assumed), "%s", capture->refusal);
    if (!sym_branch(assumed, "the capture assumed it"))
        raise_error(DG_ERROR_ARGUMENT, "a capture assumed %s, which is false at its own example",
                    sym_text(assumed));
}

void *capture_program(const captured_model *model, dg_tensor *const *inputs)
{
    dg_capture capture = {0};
    example_vec example = example_of(inputs, model->input_count);
    model->tracer.capture(inputs, example.items, example.count, &capture, model->tracer.user);
    if (!capture.program && !capture.refusal)
        raise_error(DG_ERROR_ARGUMENT, "the tracer gave no program");
    if (capture.assumption_count > 0)
        EXPECT_NOT_NULL(capture.assumptions);
    for (int i = 0; i < capture.assumption_count; i++)
        rely_on_assumption(&capture, i);
    if (capture.refusal)
        raise_error(DG_ERROR_SHAPE, "%s", capture.refusal);
    return capture.program;
}

void interpret_program(const captured_model *model, void *program, dg_tensor *const *inputs,
                       dg_tensor **outputs)
{
    if (!model->tracer.replay(program, inputs, outputs, model->tracer.user))
        raise_error(DG_ERROR_ARGUMENT, "the tracer could not interpret its program");
}

static void run_captured(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    CATCH(frame) {
        scope_note_error();
        return;
    }
    interpret_program(user, capture_program(user, inputs), inputs, outputs);
}

const captured_model *captured_model_of(const dg_model *model)
{
    return model->body == run_captured ? model->user : NULL;
}

dg_status dg_model_new_captured(const dg_tracer *tracer, int input_count, int output_count,
                                dg_model **out)
{
    CATCH(frame)
        return error_status();
    captured_model captured = {.input_count = input_count};
    options_read(&captured.tracer, sizeof captured.tracer, tracer, "dg_tracer");
    tracer = &captured.tracer; /* Errors name the caller's argument. */
    EXPECT_NOT_NULL(tracer->capture);
    EXPECT_NOT_NULL(tracer->replay);
    EXPECT_NOT_NULL(out);
    dg_model *model = NULL;
    if (dg_model_new(run_captured, input_count, output_count, NULL, &model) != DG_OK)
        raise_again();
    model_defer(scratch(), model);
    model->user = ARENA_COPY(model->arena, captured_model, &captured, 1);
    arena_undefer(scratch(), model);
    *out = model;
    return DG_OK;
}
