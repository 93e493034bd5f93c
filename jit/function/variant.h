/* A variant: one proven path through a model and, once that is compiled, its program. */
#ifndef DIMGUARD_JIT_FUNCTION_VARIANT_H
#define DIMGUARD_JIT_FUNCTION_VARIANT_H

#include <dimguard/inspect.h>

#include "codegen/codegen.h"
#include "guards/minimize/proven_path.h"
#include "jit/tracing/effects.h"

typedef struct variant {
    dg_variant_info info;
    proven_path proven;

    int write_count; /* As in its route. */
    const rt_write *writes;
    call_effects *effects; /* NULL in an artifact. */

    rt_program *program;
    int_vec parameters;                       /* The dim of each of the program's symbols. */
    VEC(const rt_tensor *) captured_storages; /* Extra inputs of the program, after the call's. */
    ir_custom_op_vec custom_ops;

    bool is_for_hot_sizes;
    /* For hot sizes, the program of the general variant. NULL if loaded from an artifact. */
    const rt_program *specializes;
} variant;

typedef VEC(variant *) variant_vec;

/* The variants in dispatch order: those for hot sizes, then the rest, oldest first. Each of the
 * rest was compiled only after all earlier ones missed, so of two that accept a call, the first is
 * never the more general. In the scratch arena. */
variant_vec variants_in_order(const variant_vec *variants);

/* Minimises the path's guards and fills in the variant's info. The signature's arena owns the
 * variant. */
variant *variant_new(const dg_model *model, signature *inputs, const path *taken, bool validates);

/* Fills in the info's inputs, declarations, guards and requirements from the variant's own. */
void variant_describe_checks(variant *subject);

void variant_set_memory(variant *subject, const path *taken, codegen_memory memory);

/* Takes ownership of the program, and keeps alive the tensors that the path captured. */
void variant_set_code(variant *subject, const path *taken, const codegen_result *code);

#endif
