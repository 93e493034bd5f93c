/* Building blocks shared by branches and loops. */
#ifndef DIMGUARD_IR_REGIONS_BODY_H
#define DIMGUARD_IR_REGIONS_BODY_H

#include "ir/calls.h"
#include "ir/internal.h"
#include "ir/regions.h"
#include "symbolic/nested.h"

/* An empty body, which runs only where `entered` holds. */
ir_body *body_new(const ir_graph *outer, sym entered);

/* Builds the body. If it fails at every size, returns that shape error, else NULL. Other errors are
 * raised. */
const dg_error *body_build(ir_body *body, const ir_body_builder *builder);

/* Finishes the body's graph, and records its guards in the outer environment. */
void body_finish(ir_graph *outer, ir_body *body);

/* Translates a size to the outer graph, clamped so that it is not negative even if the body does
 * not run. False if it depends on a symbol local to the body. */
bool body_size_outside(sym size, sym *out);

/* Adds the IR_REGION and its results, as ir_add_results does. Fills in the region's integers, with
 * `control` first, and the attributes' source location and operand count. */
ir_node **region_add(ir_graph *graph, ir_region region, sym control, const ir_node_vec *operands,
                     const ir_type *types, int first_symbol);

#endif
