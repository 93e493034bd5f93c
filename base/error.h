/* Inside the library an error unwinds to the innermost CATCH, so code between needs no status
 * checks. Whatever must be released on the way is held by an arena. Every public function that can
 * fail has a CATCH, so nothing unwinds through a user's frames; nor may it through LLVM's or Z3's.
 */
#ifndef DIMGUARD_BASE_ERROR_H
#define DIMGUARD_BASE_ERROR_H

#include <setjmp.h>

#include <dimguard/error.h>

#include "base/arena.h"

typedef struct catch_frame {
    jmp_buf target;
    struct catch_frame *outer;
    arena scratch;
    const char *where; /* What errors and guards inside are blamed on; starts as the outer one's. */
    bool caught;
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

/* Passes the latest error on to the next frame out. */
_Noreturn void raise_again(void);

/* The same, unless the error is an overflow or a limit. For a CATCH whose work can be done without.
 */
void raise_unless_too_large(void);

/* For what would be a fault in dimguard itself, whatever the input. */
#define ENSURE(condition)                                                                          \
    ((condition) ? (void)0                                                                         \
                 : raise_error(DG_ERROR_INTERNAL, "internal check failed at %s:%d: %s", __FILE__,  \
                               __LINE__, #condition))

/* For a pointer that a public function needs. */
#define EXPECT_GIVEN(argument)                                                                     \
    ((argument) ? (void)0 : raise_error(DG_ERROR_ARGUMENT, "`%s` must not be NULL", #argument))

/* The kind of this thread's latest error. */
dg_status error_status(void);

/* Makes a copy of the error this thread's latest, without raising. Returns its kind. */
dg_status error_set(const dg_error *error);

/* A deep copy in one block. It never fails: without memory it gives a shared error that says so. */
const dg_error *error_clone(const dg_error *error);
void error_free(const dg_error *clone);

/* A deep copy that the arena owns. */
const dg_error *error_keep(arena *owner, const dg_error *error);

#endif
