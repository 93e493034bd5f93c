/* What loops need of sequences, in order to append to them at run time. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_SEQUENCES_H
#define DIMGUARD_FRONTEND_ONNX_OPS_SEQUENCES_H

#include "frontend/onnx/translate.h"

/* A sequence whose items are unknown. Any use but appending to it raises DG_ERROR_UNSUPPORTED. */
dg_tensor *sequence_unknown(void);

/* The one item that has been appended to `unknown` to give `sequence`, or NULL. */
dg_tensor *sequence_appended(const dg_tensor *unknown, const dg_tensor *sequence);

/* The sequence followed by each row of the tensor; NULL unless all its items are known to have the
 * rows' sizes. */
dg_tensor *sequence_extended(const dg_tensor *sequence, dg_tensor *rows);

#endif
