/* Sizes that carry an error, as poison tensors do. */
#include "base/error.h"
#include "frontend/tensor/tensor.h"

/* A poison size's `expr` points here. Its value is a serial number * ERROR_KIND_LIMIT + its error's
 * kind. The kind is stored in the size because a size may outlive the scope that holds the full
 * error. */
static const sym_expr poison_marker;
#define ERROR_KIND_LIMIT 256

typedef struct size_error {
    const struct size_error *earlier;
    int64_t value;
    const dg_tensor *poison;
} size_error;

static _Thread_local const size_error *latest;

static void forget(void *error)
{
    latest = ((const size_error *)error)->earlier;
}

static void remember(int64_t value, const dg_tensor *poison)
{
    CATCH(frame)
        return;
    size_error *added = ARENA_NEW(scope_arena(), size_error);
    *added = (size_error){latest, value, poison};
    arena_defer(scope_arena(), forget, added);
    latest = added;
}

dg_int size_poison(void)
{
    static atomic_llong serial;
    const dg_tensor *poison = tensor_poison();
    int64_t value = atomic_fetch_add(&serial, 1) * ERROR_KIND_LIMIT + poison->poison->kind;
    remember(value, poison);
    return (dg_int){&poison_marker, value};
}

static _Noreturn void raise_error_of(int64_t value)
{
    for (const size_error *each = latest; each; each = each->earlier) {
        if (each->value == value)
            raise_described(each->poison->poison);
    }
    raise_error(
        (dg_status)(value % ERROR_KIND_LIMIT),
        "a size comes from a call that failed, in a scope that has ended or on another thread");
}

void size_expect_no_poison(dg_int size)
{
    if (size.expr == &poison_marker)
        raise_error_of(size.value);
}
