/* Arrays in files. Results belong to the innermost scope. */
#ifndef DIMGUARD_IO_H
#define DIMGUARD_IO_H

#include <dimguard/model.h>

/* An .npy file of any version, order and byte order. Pickled arrays are refused. */
DG_API dg_tensor *dg_tensor_load(const char *path);

/* Writes an .npy file, atomically. The format lacks bfloat16, which becomes float32. */
DG_API dg_status dg_tensor_save(const dg_tensor *tensor, const char *path);

/* Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_inputs {
    dg_tensor *const *tensors; /* In the model's order. */
    int notice_count;
    const char *const *notices; /* What was converted or left unused, safe to print. */
} dg_inputs;

/* One call's inputs from a folder of NAME.npy files, a folder of input_K.pb files, an .npz file or,
 * for a model of one input, an .npy file. int32 is converted where the model wants int64, float64
 * where it wants float32, and float32 where it wants bfloat16. */
DG_API dg_status dg_inputs_load(const dg_model *model, const char *path, const dg_inputs **out);

/* Writes FOLDER/output_J.npy for each tensor, all of them or none, making the folder. */
DG_API dg_status dg_outputs_save(dg_tensor *const *outputs, int count, const char *folder);

#endif
