/* Elementwise functions that have no primitive, in forms that stay accurate near 0 and do not
 * overflow before their result does. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_ELEMENTARY_H
#define DIMGUARD_FRONTEND_OPS_COMMON_ELEMENTARY_H

#include "frontend/ops/common/nodes.h"

ir_node *node_sign(ir_node *x);
ir_node *node_trunc(ir_node *x);
ir_node *node_reciprocal(ir_node *x);
ir_node *node_rsqrt(ir_node *x);
ir_node *node_expm1(ir_node *x);
ir_node *node_log1p(ir_node *x);
ir_node *node_tan(ir_node *x);
ir_node *node_asin(ir_node *x);
ir_node *node_acos(ir_node *x);
ir_node *node_atan(ir_node *x);
ir_node *node_atan2(ir_node *y, ir_node *x);
ir_node *node_sinh(ir_node *x);
ir_node *node_cosh(ir_node *x);
ir_node *node_asinh(ir_node *x);
ir_node *node_acosh(ir_node *x);
ir_node *node_atanh(ir_node *x);
ir_node *node_isnan(ir_node *x);
ir_node *node_isinf(ir_node *x);

#endif
