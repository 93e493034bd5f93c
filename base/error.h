/* Exceptions, built on longjmp. Inside the library an error unwinds to the innermost CATCH, so the
 * code between needs no status checks. Arenas hold whatever must be released on the way. Every
 * public function that can fail has a CATCH, so nothing unwinds through a user's frames. Nothing
 * may unwind through LLVM's or Z3's either. */
#ifndef DIMGUARD_BASE_ERROR_H
#define DIMGUARD_BASE_ERROR_H

#include <setjmp.h>

#include <dimguard/error.h>

#include "base/arena.h"

typedef struct catch_frame {
    jmp_buf target;
    struct catch_frame *outer;
    arena scratch;
    /* The source location for errors and guards. Inherited from the outer frame. */
    const char *where;
    bool caught; /* Its handler has started, so a further raise goes to the outer frame. */
} catch_frame;

/* Runs the statement that follows if the rest of the enclosing block raises. That statement must
 * leave the block or raise, and must not read locals that changed after the CATCH:
 *
 *     CATCH(frame)
 *         return error_status();
 */
#define CATCH(frame)                                                                               \
    catch_frame frame __attribute__((cleanup(catch_leave)));                                       \
    if (setjmp(catch_enter(&(frame))->target) != 0)

catch_frame *catch_enter(catch_frame *frame);
void catch_leave(catch_frame *frame);

/* The innermost frame's arena, cleared when its block ends either way. */
arena *scratch(void);

/* The innermost frame's `where`, or NULL. */
const char *current_where(void);

__attribute__((format(printf, 2, 3))) _Noreturn void raise_error(dg_status kind, const char *format,
                                                                 ...);
__attribute__((format(printf, 3, 4))) _Noreturn void raise_at(const char *where, dg_status kind,
                                                              const char *format, ...);

bool status_is_known(dg_status status);

/* Raises a copy of the error. */
_Noreturn void raise_described(const dg_error *error);

/* Rethrows the latest error to the enclosing frame. */
_Noreturn void raise_again(void);

/* Rethrows unless the error is DG_ERROR_OVERFLOW or DG_ERROR_LIMIT. For a CATCH around optional
 * work. */
void raise_unless_too_large(void);

/* Asserts an internal invariant: a failure is a bug in dimguard, whatever the input. */
#define ENSURE(condition)                                                                          \
    ((condition) ? (void)0                                                                         \
                 : raise_error(DG_ERROR_INTERNAL, "internal check failed at %s:%d: %s", __FILE__,  \
                               __LINE__, #condition))

/* Null-checks an argument of a public function. */
#define EXPECT_NOT_NULL(argument)                                                                  \
    ((argument) ? (void)0 : raise_error(DG_ERROR_ARGUMENT, "`%s` must not be NULL", #argument))

/* The kind of this thread's latest error. */
dg_status error_status(void);

/* Sets this thread's latest error to a copy of `error`, without raising. Returns its kind. */
dg_status error_set(const dg_error *error);

/* A deep copy in one block. It never fails: without memory it returns a static out-of-memory
 * error. */
const dg_error *error_clone(const dg_error *error);
void error_free(const dg_error *clone);

/* A deep copy that the arena owns. */
const dg_error *error_keep(arena *owner, const dg_error *error);

#endif
