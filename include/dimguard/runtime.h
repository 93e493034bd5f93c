/* Running an artifact without the compiler. libdimguard_rt has the functions of this header and of
 * those that it includes, and needs only the C library. libdimguard has them too. */
#ifndef DIMGUARD_RUNTIME_H
#define DIMGUARD_RUNTIME_H

#include <dimguard/buffer.h>
#include <dimguard/cancel.h>
#include <dimguard/custom.h>
#include <dimguard/session.h>

typedef struct dg_artifact dg_artifact;

/* Zero is the default of every field but `size`. */
typedef struct dg_artifact_options {
    size_t size;        /* sizeof(dg_artifact_options) */
    int threads;        /* For each call. The default is the cores that the process may use. */
    const char *device; /* "cpu", "cuda" or "cuda:N"; by default the first that suits the code. */

    /* If true, maps the file in place of copying it, so that processes share its memory. While it
     * is loaded, replace it only by renaming another over it. */
    int64_t share_weights;
} dg_artifact_options;

/* Reads the file and checks it. An artifact is executable code: load only one that you would trust
 * as a shared library. `options` may be NULL. */
DG_API dg_status dg_artifact_load(const char *path, const dg_artifact_options *options,
                                  dg_artifact **out);

/* Frees it. No call may be under way. */
DG_API void dg_artifact_free(dg_artifact *artifact);

/* Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_artifact_info {
    int input_count; /* Each part of a composite counts as one. A number has rank 0. */
    const dg_tensor_info *const *inputs;
    int output_count;
    const dg_tensor_info *const *outputs; /* As the model annotates them. */
} dg_artifact_info;

/* Its inputs and outputs, borrowed from the artifact. */
DG_API const dg_artifact_info *dg_artifact_get_info(const dg_artifact *artifact);

/* As dg_function_seed: makes its random ops repeatable. No call may be under way. */
DG_API dg_status dg_artifact_seed(dg_artifact *artifact, uint64_t seed);

/* As dg_call_buffers, with a buffer for each input and output that dg_artifact_get_info counts.
 * Sizes outside the artifact's declarations are a constraint violation, and a call that no variant
 * accepts is an error that names the guard. Many threads may call at once. */
DG_API dg_status dg_artifact_call(dg_artifact *artifact, const dg_buffer *inputs,
                                  dg_buffer *outputs);

/* A session of the artifact. `options` may be NULL. */
DG_API dg_status dg_artifact_session(dg_artifact *artifact, const dg_session_options *options,
                                     dg_session **out);

#endif
