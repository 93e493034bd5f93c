/* The definition of dg_model, for the code that creates or runs one. */
#ifndef DIMGUARD_FRONTEND_MODEL_MODEL_H
#define DIMGUARD_FRONTEND_MODEL_MODEL_H

#include <stdatomic.h>

#include <dimguard/model.h>

#include "base/vec.h"

struct dg_model {
    atomic_int references;
    arena *arena; /* Holds the model itself, and is freed with it. */
    dg_model_info info;
    dg_model_fn body; /* Must not raise: it reports errors through poison, as a user's does. */
    void *user;
    const struct archive *saved; /* An artifact's saved variants, in place of a body. */
    bool from_file;              /* The default policy is then dynamic. */
    string_vec exported_dims;    /* The bounds that its exporter recorded, as --dim takes them. */
    /* Identifies a model with no file in call records; 0 until assigned. */
    atomic_int record_number;
};

/* A zeroed model in `owner`, a child of the scratch arena. Once the model is complete, its creator
 * detaches that arena with arena_undefer. */
dg_model *model_new(arena *owner);

dg_model *model_retain(dg_model *model);

/* Hands one reference to the arena. */
void model_defer(arena *owner, dg_model *model);

/* Raises DG_ERROR_UNSUPPORTED with a list of the model's unsupported ops, if it has any. */
void model_expect_supported(const dg_model *model);

/* Raises DG_ERROR_UNSUPPORTED for an artifact, which cannot be traced or run eagerly. */
void model_expect_body(const dg_model *model);

/* Raises unless the real tensor has the dtype, rank and fixed sizes that the model describes. */
void model_expect_input(const dg_tensor_info *described, const dg_tensor *input);

/* Runs the body in a scope of its own, and raises the first error that it met. The outputs belong
 * to the caller's scope. */
void model_invoke(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs);

/* Checks the inputs against their descriptions, and then invokes the model. */
void model_run(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs);

/* Raises DG_ERROR_ARGUMENT if a pointer that a call needs is NULL. */
void model_expect_arrays(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs);

/* For a call's CATCH: makes each output poison, and returns the error's kind. */
dg_status model_poison_outputs(const dg_model *model, dg_tensor **outputs);

#endif
