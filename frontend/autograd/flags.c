/* The public ways to read and set what autograd keeps for a tensor. */
#include "base/dtype.h"
#include "base/error.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/dependencies.h"
#include "frontend/trace/trace.h"

/* The tensor that holds the autograd state. While tracing, that is a real tensor's stand-in. */
static dg_tensor *autograd_tensor(dg_tensor *tensor)
{
    tensor = trace_admit(tensor);
    trace_note_autograd_use();
    return tensor;
}

/* Like `autograd_tensor`, but returns NULL after an error, which the scope records. */
static dg_tensor *autograd_tensor_or_null(dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    return autograd_tensor(tensor);
}

static bool requires_grad(const dg_tensor *tensor)
{
    return tensor->history.requires_grad || history_is_tracked(tensor);
}

static void expect_settable(const dg_tensor *tensor, bool wanted)
{
    if (wanted && !dtype_is_float(tensor->dtype))
        raise_error(DG_ERROR_DTYPE, "only a float tensor can require grad, and this is %s",
                    dg_dtype_name(tensor->dtype));
    if (!history_is_leaf(tensor))
        raise_error(DG_ERROR_ARGUMENT, "only a leaf can stop requiring grad; use dg_detach");
    if (wanted && tensor->storage->frozen)
        raise_error(DG_ERROR_FROZEN, "a frozen tensor cannot require grad; use a clone of it");
    if (wanted && tensor->storage->is_inference && !modes_now().inference)
        raise_error(DG_ERROR_NEEDS_INFERENCE_MODE,
                    "an inference tensor cannot be made to require grad outside inference mode; "
                    "use a clone of it");
    if (tensor->is_external && trace_is_compiling())
        raise_error(DG_ERROR_UNSUPPORTED,
                    "a compiled function cannot change whether an input or a captured tensor "
                    "requires grad; set it before the call, or on a dg_detach of the tensor");
}

/* The tensor stops being a view for autograd, since gradients now end at it. */
static void make_leaf(dg_tensor *tensor, bool wanted)
{
    grad_node *node = NULL;
    if (wanted && !tensor->storage->is_inference) {
        node = grad_node_new("a leaf", (dg_tensors){0}, 1);
        node->is_leaf = true;
    }
    history_set(tensor, node, 0);
    tensor_release(tensor->history.base);
    tensor->history.base = NULL;
    tensor->history.creation = DG_CREATION_DEFAULT;
    tensor->history.requires_grad = tensor->history.is_leaf_or_leaf_view = wanted;
}

dg_tensor *dg_set_requires_grad_at(const char *where, dg_tensor *tensor, bool requires)
{
    CATCH(frame)
        return tensor_poison();
    frame.where = where;
    dg_tensor *admitted = autograd_tensor(tensor);
    bool has_edge = admitted->history.requires_grad || !history_is_leaf(admitted);
    if (requires ? !has_edge : requires_grad(admitted)) {
        expect_settable(admitted, requires);
        make_leaf(admitted, requires);
    }
    return tensor;
}

bool dg_requires_grad(dg_tensor *tensor)
{
    tensor = autograd_tensor_or_null(tensor);
    return tensor && requires_grad(tensor);
}

bool dg_is_leaf(dg_tensor *tensor)
{
    tensor = autograd_tensor_or_null(tensor);
    return tensor && history_is_leaf(tensor);
}

bool dg_is_inference(dg_tensor *tensor)
{
    tensor = autograd_tensor_or_null(tensor);
    return tensor && tensor->storage->is_inference;
}

dg_creation_meta dg_creation_meta_of(dg_tensor *tensor)
{
    tensor = autograd_tensor_or_null(tensor);
    return tensor ? tensor->history.creation : DG_CREATION_DEFAULT;
}

dg_status dg_grad_fn(dg_tensor *tensor, const char **name)
{
    CATCH(frame)
        return scope_note_error();
    EXPECT_NOT_NULL(name);
    const grad_node *node = history_edge(autograd_tensor(tensor)).node;
    *name = node && !node->is_leaf ? arena_strdup(scope_arena(), node->name) : NULL;
    return DG_OK;
}

dg_status dg_version_counter(dg_tensor *tensor, int64_t *version)
{
    CATCH(frame)
        return scope_note_error();
    EXPECT_NOT_NULL(version);
    const tensor_storage *storage = autograd_tensor(tensor)->storage;
    if (storage->is_inference)
        raise_error(DG_ERROR_NO_VERSION, "an inference tensor has no version counter; a clone "
                                         "made outside inference mode has one");
    if (storage->is_external && trace_is_compiling())
        raise_error(DG_ERROR_DATA_DEPENDENT,
                    "the version of an input or a captured tensor differs from call to call; "
                    "read it outside the compiled function");
    *version = storage->version;
    return DG_OK;
}

static grad_node *leaf_node(dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    grad_node *node = autograd_tensor(tensor)->history.edge.node;
    if (node && node->is_external && trace_is_compiling())
        raise_error(DG_ERROR_UNSUPPORTED, "a compiled function cannot use the dg_grad of an input "
                                          "or a captured tensor; pass the gradient as an input");
    return node && node->is_leaf ? node : NULL;
}

dg_tensor *dg_grad(dg_tensor *leaf)
{
    CATCH(frame)
        return tensor_poison();
    const grad_node *node = leaf_node(leaf);
    return node && node->grad ? scope_adopt(tensor_retain(node->grad)) : NULL;
}

void dg_clear_grad(dg_tensor *leaf)
{
    grad_node *node = leaf_node(leaf);
    if (node) {
        tensor_release(node->grad);
        node->grad = NULL;
    }
}
