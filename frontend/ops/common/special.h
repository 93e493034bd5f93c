/* Special functions that have no primitive. Each computes in float64, and gives its operand's
 * dtype. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_SPECIAL_H
#define DIMGUARD_FRONTEND_OPS_COMMON_SPECIAL_H

#include "frontend/ops/common/nodes.h"

/* Exact at the powers of the base, where models round them. */
ir_node *node_log2(ir_node *x);
ir_node *node_log10(ir_node *x);

ir_node *node_erfc(ir_node *input);
ir_node *node_erfcx(ir_node *input);
ir_node *node_erfinv(ir_node *input);
ir_node *node_ndtri(ir_node *input);
ir_node *node_lgamma(ir_node *input);
ir_node *node_digamma(ir_node *input);

/* The Hurwitz zeta function: the sum of (shift + k)^-exponent over k = 0, 1, ... */
ir_node *node_zeta(ir_node *exponent, ir_node *shift);

#endif
