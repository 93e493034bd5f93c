/* A line buffer: a ring that holds as many lines of an image as a filter has. The layer that makes
 * the image computes each line just before a window first reaches it, so the whole never exists.
 * Line `y` of the padded image is line `y % filter lines` of the ring. */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_LINE_BUFFER_H
#define DIMGUARD_CODEGEN_SCHEDULE_LINE_BUFFER_H

#include "codegen/schedule/nest.h"

/* Opens a loop over the input lines that the current output line needs and the ring lacks. Returns
 * the current one, as a span of the input's pixels. */
span line_buffer_open(loop_nest *nest, const kernel_axis *pixels);
void line_buffer_close(loop_nest *nest);

/* The address of the ring, and the offset in it of an element of the product's source.
 * `padded_line` counts the padding, and `at` does not. */
memory_ref line_buffer_locate(const loop_nest *nest, const fused_node *product, sym padded_line,
                              const position *at);

#endif
