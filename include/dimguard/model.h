/* Models: functions from tensors to tensors, written in C or loaded from a file. */
#ifndef DIMGUARD_MODEL_H
#define DIMGUARD_MODEL_H

#include <dimguard/tensor.h>

typedef struct dg_model dg_model;

/* Runs on real tensors when eager and on fake ones when traced. It must set every output, and do
 * the same whenever its inputs are the same. */
typedef void (*dg_model_fn)(dg_tensor *const *inputs, dg_tensor **outputs, void *user);

/* A model written in C, whose inputs are named x0, x1, ... and outputs y0, y1, ... `user` must
 * last as long as the model. */
DG_API dg_status dg_model_new(dg_model_fn body, int input_count, int output_count, void *user,
                              dg_model **out);

/* A model of one input and one output. */
DG_API dg_status dg_model_new_unary(dg_tensor *(*body)(dg_tensor *), dg_model **out);

/* Loads an ONNX file, and never an artifact. It copies the file and its external data, so nothing
 * that happens to them later affects the model. A model with unsupported ops loads, so that it can
 * be described; running or compiling it is an error that lists them all. */
DG_API dg_status dg_model_load_onnx(const char *path, dg_model **out);

/* Loads an ONNX file or an artifact, told apart by their contents. An artifact is executable code,
 * so load a file that you do not trust with dg_model_load_onnx. dg_compile on an artifact's model
 * gives the saved variants, takes no declarations, and makes a miss an error. */
DG_API dg_status dg_model_load(const char *path, dg_model **out);

/* Zero is the default of every field but `size`. */
typedef struct dg_load_options {
    size_t size;    /* sizeof(dg_load_options) */
    bool onnx_only; /* Refuses an artifact, as dg_model_load_onnx does. */

    /* If true, maps the files in place of copying them, so that processes share their memory. While
     * the model lives, replace one only by renaming another over it. */
    int64_t share_weights;

    /* If true, dynamic quantisation before a matmul takes a scale for each token, and not one for
     * the whole batch. That changes the model's results, and makes its rows independent. */
    int64_t row_scales;
} dg_load_options;

/* As dg_model_load. `options` may be NULL. */
DG_API dg_status dg_model_load_with(const char *path, const dg_load_options *options,
                                    dg_model **out);

/* A model that gives only the named outputs of an ONNX file's model, in that order, and has only
 * the nodes that they need. It takes the same inputs, and after them one for each of the
 * `overridable` initialisers that `overridden` names. It keeps `model` alive, and shares its files.
 */
DG_API dg_status dg_model_extract(dg_model *model, const char *const *outputs, int output_count,
                                  const char *const *overridden, int overridden_count,
                                  dg_model **out);

/* Releases the caller's reference. Functions compiled from the model keep it alive. */
DG_API void dg_model_free(dg_model *model);

/* Sets the name, dtype and sizes of an input of a C model, so that it can be proven and compiled
 * with no example. `sizes` lists sizes and dim names, as in "batch, seq, 384". Call it before
 * dg_compile. */
DG_API dg_status dg_model_describe_input(dg_model *model, int index, const char *name,
                                         dg_dtype dtype, const char *sizes);

/* Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_model_file {
    const char *path;
    const void *data; /* Its contents, as they were read. */
    size_t bytes;
} dg_model_file;

/* What an ONNX file says about itself. A string that it lacks is empty, and a zero byte in one is
 * given as U+FFFD. Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_model_metadata {
    const char *producer;
    const char *producer_version;
    const char *domain;
    const char *description;
    const char *graph_name;
    const char *graph_description;
    bool has_version;
    int64_t version;

    /* Its `metadata_props`. A key that it repeats is listed once, with the last value. */
    int custom_count;
    const char *const *custom_keys;
    const char *const *custom_values;
} dg_model_metadata;

/* Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_model_info {
    int input_count;
    const dg_tensor_info *const *inputs; /* An axis without a name has the dim `INPUT[AXIS]`. */
    int output_count;
    const dg_tensor_info *const *outputs; /* As the file annotates them, which may be wrong. */
    int node_count;                       /* 0 for a C model, as are the fields below. */
    int64_t opset;
    int64_t weight_bytes;
    int unsupported_count;
    const char *const *unsupported; /* Each op that is not supported, once. */
    bool is_artifact;

    /* Of an artifact: the schema of each custom op that it calls. Loading needs them all to be
     * defined. */
    int custom_op_count;
    const char *const *custom_ops;

    /* Of an ONNX file: each file of external data, relative to its folder. */
    int external_file_count;
    const char *const *external_files;

    /* The file that it was loaded from, and then those of `external_files`. While the model lives,
     * the library refuses to write over them. */
    int file_count;
    const dg_model_file *const *files;

    const dg_model_metadata *metadata; /* NULL except for an ONNX file. An artifact keeps none. */

    /* Of an ONNX file: the initialisers that it also lists as inputs, which ONNX lets a caller
     * replace. They are weights, unless dg_model_extract makes them inputs. */
    int overridable_count;
    const dg_tensor_info *const *overridable;
} dg_model_info;

/* Its inputs, outputs and contents, borrowed from the model. */
DG_API const dg_model_info *dg_model_get_info(const dg_model *model);

/* Runs the model op by op on the reference interpreter, which is slow. The outputs belong to the
 * innermost scope. */
DG_API dg_status dg_model_run_eager(dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs);

#endif
