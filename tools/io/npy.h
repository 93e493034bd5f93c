/* NumPy's array format, versions 1 to 3. */
#ifndef DIMGUARD_TOOLS_IO_NPY_H
#define DIMGUARD_TOOLS_IO_NPY_H

#include "base/file.h"
#include "runtime/tensor.h"

bool npy_has_signature(file_bytes bytes);

/* A contiguous copy in this machine's byte order, whose buffer the arena holds. `origin` names the
 * bytes in errors. */
rt_tensor npy_read(arena *owner, file_bytes bytes, const char *origin);

/* The format has no bfloat16, so that is written as float32, which holds it exactly. */
void npy_write(const char *path, const rt_tensor *tensor);

#endif
