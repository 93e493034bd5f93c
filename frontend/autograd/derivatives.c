#include "frontend/autograd/derivatives.h"

#include "base/dtype.h"
#include "frontend/dispatch/tape.h"
#include "frontend/ops/views/strided_gradients.h"

static void differentiate_op(const grad_node *node, const grad_step *step)
{
    const taped_call *tape = node->context;
    const op_call *call = &tape->call;
    CATCH(frame)
        raise_again();
    /* A built-in op's gradient requires only what its `check` implied. A custom op's may have
     * requirements of its own, like any model. */
    if (!call->op->run)
        sym_expect_implied();
    dg_tensor **grads = ARENA_COPY(scratch(), dg_tensor *, step->results, call->result_count);
    for (int i = 0; i < call->result_count; i++) {
        const dg_tensor *result = tape->results[i].tensor;
        if (!grads[i] && result && dtype_is_float(result->dtype))
            grads[i] = dg_zeros(sizes_of(result), result->dtype);
    }
    void *memo = NULL;
    for (int arg = 0, edge = 0; arg < call->arg_count; arg++) {
        dg_tensors tensors = op_arg_tensors(&call->args[arg]);
        for (int item = 0; item < tensors.count; item++, edge++) {
            dg_tensor *grad =
                step->is_wanted[edge]
                    ? call->op->gradient(&(op_backward){call, grads, arg, item, &memo})
                    : NULL;
            if (grad)
                require_sizes(grad, sizes_of(tensors.items[item]), "a gradient");
            step->edges[edge] = grad;
        }
    }
}

void grad_node_differentiate(const grad_node *node, const grad_step *step)
{
    const view_pair *pair = node->context;
    switch (node->kind) {
    case GRAD_END:
        break;
    case GRAD_REFUSED:
        raise_error(DG_ERROR_NO_GRADIENT,
                    "%s has no gradient; register one if it is a custom op, or detach its operands",
                    node->name);
    case GRAD_OP:
        differentiate_op(node, step);
        break;
    case GRAD_OVERWRITE:
        step->edges[0] = step->results[0];
        break;
    case GRAD_VIEW:
        step->edges[0] = gradient_of_view(step->results[0], pair->base, pair->view);
        break;
    case GRAD_VIEW_WRITE:
        step->edges[0] = gradient_of_write(step->results[0], pair->base, pair->view,
                                           step->is_wanted[1] ? &step->edges[1] : NULL);
        break;
    case GRAD_CALLBACK:
        node->differentiate(node, step);
        break;
    }
}
