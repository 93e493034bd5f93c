/* Values that follow from constants alone, such as dequantised weights, computed while compiling.
 */
#ifndef DIMGUARD_CODEGEN_WEIGHTS_FROZEN_H
#define DIMGUARD_CODEGEN_WEIGHTS_FROZEN_H

#include "codegen/codegen.h"

/* All that the node follows from, operands first, and then itself. In the scratch arena. */
ir_node_vec frozen_steps(const ir_node *node);

/* Both give a tensor in the scratch arena. Any thread may call the first. */
const rt_tensor *frozen_interpret(const ir_node *node);
const rt_tensor *frozen_compile_and_run(codegen_session *session, const ir_node *node);

/* Whether compiling is possible, and is worth its time. */
bool frozen_is_worth_compiling(const codegen_session *session, const ir_node *node);

/* Lets go of the pages of the constants that it follows from; see rt_buffer_page_out. */
void frozen_page_out(const ir_node *node);

#endif
