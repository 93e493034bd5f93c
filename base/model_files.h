/* The files that a model was read from. A process-wide list holds those of every loaded model, so
 * that none is overwritten. */
#ifndef DIMGUARD_BASE_MODEL_FILES_H
#define DIMGUARD_BASE_MODEL_FILES_H

#include <dimguard/model.h>

#include "base/hash.h"
#include "base/vec.h"

/* Initialise the first three fields, and zero the rest. */
typedef struct model_files {
    arena *owner; /* The model's. The files count as loaded until it is cleared. */
    bool is_artifact;
    bool are_shared; /* Map the files instead of copying them. */
    VEC(const dg_model_file *) list;
    size_t bytes; /* The total size of the files. */
} model_files;

/* Reads and lists a file. `bytes_arena` owns the bytes, and must outlive `files->owner`. */
file_bytes model_files_read(model_files *files, arena *bytes_arena, const char *path);

/* A hash of the contents of all the model's files. */
digest model_files_digest(const dg_model_info *model);

/* These raise DG_ERROR_UNWRITABLE. */

/* Refuses a path that leads to a file of any loaded model. But a new artifact may replace a loaded
 * one, which is how a server is updated. */
void model_files_expect_not_loaded(const char *path, bool writes_artifact);

/* Refuses a path that leads to a file of this model. */
void model_files_expect_not_own(const dg_model_info *model, const char *path);

#endif
