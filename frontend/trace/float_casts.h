/* Checks on integers that are computed from sizes through floats. A cast gives NaN the value 0 and
 * saturates, so without them a meaningless size would pass for a real one. */
#ifndef DIMGUARD_FRONTEND_TRACE_FLOAT_CASTS_H
#define DIMGUARD_FRONTEND_TRACE_FLOAT_CASTS_H

#include "ir/graph.h"

/* Requires that `item`, the value of the scalar `element`, comes from no NaN and is no saturated
 * int32. Adds nothing where bounds rule those out, or where the element depends on inputs. */
void require_defined_casts(ir_node *element, sym item);

#endif
