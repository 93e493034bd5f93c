/* The common header of the files that define ops. CONTRIBUTING.md says how to add an op. */
#ifndef DIMGUARD_FRONTEND_OPS_FAMILY_H
#define DIMGUARD_FRONTEND_OPS_FAMILY_H

#include "frontend/ops/common/elementary.h"
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/common/strides.h"

#endif
