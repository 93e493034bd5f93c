/* The files that a model was read from. The process knows those of all its loaded models, so that
 * it never writes over one. */
#ifndef DIMGUARD_BASE_MODEL_FILES_H
#define DIMGUARD_BASE_MODEL_FILES_H

#include <dimguard/model.h>

#include "base/hash.h"
#include "base/vec.h"

/* Set the first three fields to start one. */
typedef struct model_files {
    arena *owner; /* The model's. The files count as loaded until it is cleared. */
    bool is_artifact;
    bool are_shared; /* They are mapped, and not copied. */
    VEC(const dg_model_file *) list;
    size_t bytes; /* Of all in the list. */
} model_files;

/* Adds the file. Its bytes are the holder's, which must last as long as the owner. */
file_bytes model_files_read(model_files *files, arena *holder, const char *path);

/* Of the contents of all the model's files. */
digest model_files_digest(const dg_model_info *model);

/* These raise DG_ERROR_UNWRITABLE. */

/* If the path leads to a file of any loaded model. A new artifact may replace a loaded one, which
 * is how a server is updated. */
void model_files_expect_spared(const char *path, bool writes_artifact);

/* If the path leads to a file of this model. */
void model_files_expect_not_own(const dg_model_info *model, const char *path);

#endif
