/* The commonest epilogue, a bias and a clamp, applied while the sums are still in registers. The
 * microkernel then stores the results themselves, which saves a pass over them. */
#ifndef DIMGUARD_CODEGEN_CPU_CONVOLUTION_EPILOGUE_H
#define DIMGUARD_CODEGEN_CPU_CONVOLUTION_EPILOGUE_H

#include "codegen/cpu/convolution/direct.h"

/* The packed operand that holds the clamp's bounds and the bias. */
#define EPILOGUE_OPERAND 2

/* Whether the microkernel of the product at that stage can do the next stage's work. */
bool epilogue_fits_registers(const kernel_ir *kernel, int stage, const direct_layout *layout);

/* Packs that operand. */
extern const step_routine epilogue_operands;

/* Sets the microkernel's parameters that say where and how it stores the task's tile. */
void epilogue_set_parameters(loop_nest *nest, int stage, loop_value **arguments);

/* In a microkernel: applies the epilogue, if it was given one, to `count` variables that hold the
 * sums of the outputs from `first_output` on, in rows of `config->vectors`. */
void epilogue_apply(loop_function *fn, const microkernel_config *config, loop_value *first_output,
                    loop_value *const *sums, int count);

#endif
