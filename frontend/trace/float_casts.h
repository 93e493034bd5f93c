/* Checks on integers that are computed from sizes through floats. A cast gives NaN the value 0 and
 * saturates, so without them a meaningless size would pass for a real one. */
#ifndef DIMGUARD_FRONTEND_TRACE_FLOAT_CASTS_H
#define DIMGUARD_FRONTEND_TRACE_FLOAT_CASTS_H

#include "ir/graph.h"

/* Requires that the scalar's value depends on no cast of NaN, and on no saturated int32. Adds
 * nothing where bounds rule those out, or where the scalar depends on inputs. */
void require_defined_casts(ir_node *element);

#endif
