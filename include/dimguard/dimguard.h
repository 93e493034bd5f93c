/* dimguard: a JIT compiler for tensor programs whose sizes vary within bounds.
 *
 * Include this header, or <dimguard/runtime.h> to link libdimguard_rt alone. These rules hold in
 * all the headers that it includes:
 *
 * Errors      A function that can fail returns a dg_status, and gives its result through its last
 *             parameter, which is not to be read after a failure. One that returns a tensor or a
 *             dg_int returns poison instead, and one that returns any other pointer NULL.
 *             dg_last_error then says what went wrong. A getter that cannot fail gives NULL, 0 or
 *             false for NULL or poison, and sets no error.
 * Poison      A tensor or dg_int that holds an error, which later ops pass on.
 * Ownership   A type with a `_free` function is yours to free, and freeing NULL does nothing. Any
 *             other result belongs to the innermost scope, unless it is said to be borrowed from
 *             something. Arguments are only borrowed, unless they are said to be taken over.
 * Scopes      dg_scope_begin and dg_scope_end delimit one; see tensor.h.
 * Arguments   The object acted on comes first. An array comes before its count, but a tensor is
 *             described as dtype, rank, sizes. A callback gets its `user` pointer last.
 * Structs     One that starts with `size` may gain fields: zero it, and set `size` to its sizeof.
 *             So may one that only the library allocates. No other struct changes.
 * Enums       They may gain values, and the numbers of those that exist never change.
 * Macros      Those in capitals whose names end in an underscore are private. */
#ifndef DIMGUARD_DIMGUARD_H
#define DIMGUARD_DIMGUARD_H

#include <dimguard/autograd.h>
#include <dimguard/buffer.h>
#include <dimguard/cancel.h>
#include <dimguard/custom.h>
#include <dimguard/device.h>
#include <dimguard/dlpack.h>
#include <dimguard/error.h>
#include <dimguard/foreign.h>
#include <dimguard/function.h>
#include <dimguard/inspect.h>
#include <dimguard/io.h>
#include <dimguard/marks.h>
#include <dimguard/model.h>
#include <dimguard/modes.h>
#include <dimguard/ops.h>
#include <dimguard/random.h>
#include <dimguard/registry.h>
#include <dimguard/replay.h>
#include <dimguard/report.h>
#include <dimguard/rules.h>
#include <dimguard/runtime.h>
#include <dimguard/sizes.h>
#include <dimguard/tensor.h>

#endif
