/* What branches and loops are both built from. */
#ifndef DIMGUARD_IR_REGIONS_BODY_H
#define DIMGUARD_IR_REGIONS_BODY_H

#include "ir/calls.h"
#include "ir/internal.h"
#include "ir/regions.h"
#include "symbolic/nested.h"

/* An empty body, which runs only where `entered` holds. */
ir_body *body_new(const ir_graph *outer, sym entered);

/* Returns the error by which the body fails at every size, or NULL, and raises any other. */
const dg_error *body_build(ir_body *body, const ir_body_builder *builder);

/* Finishes its graph, and makes its guards the outer one's. */
void body_finish(ir_graph *outer, ir_body *body);

/* A size of the body's as one of the outer graph's, which is not negative even if the body does not
 * run. False if it depends on what only the body knows. */
bool body_size_outside(sym size, sym *out);

/* Adds the node and its results, as ir_add_results does. It fills in the region's integers, of
 * which `control` is the first, and the form's place and number of operands. */
ir_node **region_add(ir_graph *graph, ir_region region, sym control, const ir_node_vec *operands,
                     const ir_type *types, int first_symbol);

#endif
