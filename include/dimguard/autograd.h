/* Reverse-mode autograd, and what it keeps for each tensor. Gradients are computed by ordinary ops,
 * so they work on fake tensors and in compiled functions. They cannot be differentiated again. */
#ifndef DIMGUARD_AUTOGRAD_H
#define DIMGUARD_AUTOGRAD_H

#include <dimguard/lists.h>

/* Sets whether gradients are wanted for a leaf of a float dtype. Returns the tensor. */
DG_API dg_tensor *dg_set_requires_grad_at(const char *where, dg_tensor *tensor, bool requires_grad);
#define dg_set_requires_grad(tensor, on) dg_set_requires_grad_at(DG_HERE, tensor, on)

/* Whether gradients flow to it, as a leaf or through recorded ops. */
DG_API bool dg_requires_grad(dg_tensor *tensor);

/* Whether no recorded op made it. */
DG_API bool dg_is_leaf(dg_tensor *tensor);

/* Gives the name of the recorded op that made it, or NULL for a leaf. The scope owns the name. */
DG_API dg_status dg_grad_fn(dg_tensor *tensor, const char **name);

/* Whether its storage was made in inference mode. */
DG_API bool dg_is_inference(dg_tensor *tensor);

/* Gives the count of in-place changes to its storage. An inference tensor has none. */
DG_API dg_status dg_version_counter(dg_tensor *tensor, int64_t *version);

/* The mode in which a view was created. A tensor that is not a view has the default. */
typedef enum dg_creation_meta {
    DG_CREATION_DEFAULT = 0,
    DG_CREATION_NO_GRAD_MODE = 1,
    DG_CREATION_INFERENCE_MODE = 2,
} dg_creation_meta;

/* Gives the tensor's dg_creation_meta. */
DG_API dg_creation_meta dg_creation_meta_of(dg_tensor *tensor);

/* A leaf that shares the tensor's storage and version counter, and does not require grad. */
DG_API dg_tensor *dg_detach_at(const char *where, dg_tensor *x);
#define dg_detach(x) dg_detach_at(DG_HERE, x)

/* The gradient of sum(output * seed) for each of the inputs, which must require grad; zeros where
 * there is no path. The seed has the output's sizes, and may be NULL if that has one element. The
 * list always has an item for each input; after an error they are poison. */
DG_API dg_tensors dg_gradients_at(const char *where, dg_tensor *output, dg_tensor *seed,
                                  dg_tensors inputs);
#define dg_gradients(output, seed, inputs) dg_gradients_at(DG_HERE, output, seed, inputs)

/* Adds that gradient, in place, to the dg_grad of each leaf that the output depends on. No two
 * threads may do so for one leaf at once. In a compiled function it cannot reach inputs or captured
 * tensors. */
DG_API dg_status dg_backward_at(const char *where, dg_tensor *output, dg_tensor *seed);
#define dg_backward(output, seed) dg_backward_at(DG_HERE, output, seed)

/* What dg_backward has added up for a leaf since dg_clear_grad, or NULL if that is nothing. */
DG_API dg_tensor *dg_grad(dg_tensor *leaf);

/* Forgets the leaf's dg_grad. */
DG_API void dg_clear_grad(dg_tensor *leaf);

#endif
