/* dimguard: a JIT compiler for tensor programs whose sizes vary within bounds. */
#ifndef DIMGUARD_DIMGUARD_H
#define DIMGUARD_DIMGUARD_H

#include <dimguard/artifact.h>
#include <dimguard/autograd.h>
#include <dimguard/buffer.h>
#include <dimguard/custom.h>
#include <dimguard/device.h>
#include <dimguard/dlpack.h>
#include <dimguard/error.h>
#include <dimguard/foreign.h>
#include <dimguard/function.h>
#include <dimguard/inspect.h>
#include <dimguard/io.h>
#include <dimguard/marks.h>
#include <dimguard/model.h>
#include <dimguard/modes.h>
#include <dimguard/ops.h>
#include <dimguard/registry.h>
#include <dimguard/replay.h>
#include <dimguard/report.h>
#include <dimguard/rules.h>
#include <dimguard/runtime.h>
#include <dimguard/sizes.h>
#include <dimguard/tensor.h>

#endif
