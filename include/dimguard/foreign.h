/* Models that another framework's tracer records. Such a tracer needs example sizes, which are
 * hidden from other models, so it must report what it assumed about them. Each assumption becomes a
 * guard, and sizes that fail one are captured again. Equivalent captures are merged into one
 * variant, as those at sizes 0 and 1 usually are. */
#ifndef DIMGUARD_FOREIGN_H
#define DIMGUARD_FOREIGN_H

#include <dimguard/model.h>

/* The result of one capture. The library zeroes it, and may add fields at its end. What it points
 * to must last until the tracer's next `capture` on that thread. */
typedef struct dg_capture {
    /* What was recorded, for `replay`. It must last as long as the model. Equal recordings merge
     * sooner if they are one pointer. NULL, with no refusal, stops the compile. */
    void *program;
    const char *refusal; /* Instead of a program: why the model fails at such sizes. */

    /* Every condition on sizes that the program or refusal depends on. They hold at the example
     * sizes. */
    int assumption_count;
    const dg_cond *assumptions;
    const char *const *origins; /* For each its "file:line". May be NULL. */
} dg_capture;

typedef struct dg_tracer {
    size_t size; /* sizeof(dg_tracer) */

    /* Records the model, or finds an earlier recording whose assumptions hold. `example` has the
     * sizes of each input in turn, and for one that is an integer or bool number, its value. */
    void (*capture)(dg_tensor *const *inputs, const int64_t *example, int example_count,
                    dg_capture *out, void *user);

    /* Interprets the program: calls its ops, as a dg_model_fn does. It may be given sizes outside
     * its capture's assumptions, in order to compare it with another capture at those sizes. False
     * stops the compile. */
    bool (*replay)(void *program, dg_tensor *const *inputs, dg_tensor **outputs, void *user);

    void *user;
} dg_tracer;

/* As dg_model_new, for a model that the tracer records. The struct is copied. */
DG_API dg_status dg_model_new_captured(const dg_tracer *tracer, int input_count, int output_count,
                                       dg_model **out);

/* Calls the ops of one side of a branch (the then side if `holds`), and sets every output. It may
 * use no tensor or symbolic size from outside but `inputs`, which it must not change. False stops
 * the compile. */
typedef bool (*dg_side_fn)(bool holds, dg_tensor *const *inputs, dg_tensor **outputs, void *user);

/* A branch on a bool tensor of one element. Unless the flag is known while tracing, both sides are
 * compiled, and each call runs one. Their outputs must agree in dtypes and ranks; a size in which
 * they differ becomes an unbacked symbol. */
DG_API dg_status dg_if_else_at(const char *where, dg_tensor *flag, dg_tensor *const *inputs,
                               int input_count, dg_side_fn side, void *user, dg_tensor **outputs,
                               int output_count);

#endif
