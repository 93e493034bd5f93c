/* This thread's grad, inference and cross-check modes. */
#ifndef DIMGUARD_FRONTEND_TENSOR_MODES_H
#define DIMGUARD_FRONTEND_TENSOR_MODES_H

#include <dimguard/modes.h>

#include "base/arena.h"

typedef struct modes {
    bool no_grad;
    bool inference;
    bool cross_checks;
    /* Inside an op or a gradient, so nested ops skip the inference and device checks. */
    bool in_op;
} modes;

modes modes_now(void);

/* Whether autograd records ops. */
bool modes_grad_enabled(void);

/* Sets the modes until the scratch arena is cleared. A user's dg_mode_end cannot end them, and any
 * mode that the user begins meanwhile ends with them. */
void modes_set_scoped(modes wanted);

/* Begins a mode that dg_mode_end ends. `owner` is a child of the scratch arena. The mode takes it
 * over, and frees it when it ends. */
void modes_begin(arena *owner, modes wanted);

/* Ends the innermost mode, which must come from modes_begin. */
void modes_end(void);

#endif
