/* PyTorch's dynamo exporter records its dims' ranges, as "{s0: VR[2, 512], s1: VR[0, int_oo]}". */
#ifndef DIMGUARD_FRONTEND_ONNX_EXPORTED_RANGES_H
#define DIMGUARD_FRONTEND_ONNX_EXPORTED_RANGES_H

#include <dimguard/model.h>

#include "frontend/onnx/proto.h"

/* The ranges that have an upper bound and unambiguously belong to one dim, in the syntax of --dim.
 * In the file's arena. */
string_vec onnx_exported_ranges(const onnx_file *file, const dg_model_info *info);

#endif
