/* A kernel's arguments, its scratch memory, and the addresses of stored values. */
#include "base/error.h"
#include "base/memory.h"
#include "codegen/lower/lower.h"
#include "runtime/abi.h"

typedef struct local_buffer {
    memory_ref row;
    int split;
    sym column;
} local_buffer;

void lower_begin(lowering *lower, arena *owner, const codegen_target *target, sym_env *env)
{
    loop_function *fn = target_new_function(owner, target);
    *lower = (lowering){.arena = owner, .env = env, .target = target, .fn = fn, .lanes = 1};
    /* LLVM's loop strength reduction takes a fifth of its time. If addresses can scale an index for
     * free, only microkernels gain from it. */
    fn->hides_indices = target->scales_indices;
    lower->kernel = ARENA_NEW(fn->arena, lowered_kernel);
    lower->kernel->tasks = sym_const(1);
    lower->kernel->function = fn;
    lower->argument_list = loop_parameter(fn, LOOP_POINTER);
    loop_value *task = loop_parameter(fn, DG_INT64);
    lower->scratch = loop_parameter(fn, LOOP_POINTER);
    lower->task = loop_parallel(fn, task);
}

lowered_kernel *lower_finish(lowering *lower)
{
    loop_end(lower->fn);
    ENSURE(lower->fn->current == lower->fn->body);
    return lower->kernel;
}

loop_value *lower_add_argument(lowering *lower, kernel_argument argument)
{
    intptr_t key[] = {argument.kind, (intptr_t)argument.size.expr, (intptr_t)argument.referent};
    void **known = map_at(lower->arena, &lower->arguments, key, sizeof key);
    if (!*known) {
        loop_function *fn = lower->fn;
        loop_value *slot = loop_address(fn, lower->argument_list, DG_INT64,
                                        loop_index(fn, lower->kernel->arguments.count));
        *known =
            loop_load_invariant(fn, slot, argument.kind == ARGUMENT_SIZE ? DG_INT64 : LOOP_POINTER);
        VEC_PUSH(lower->arena, &lower->kernel->arguments, argument);
    }
    return *known;
}

loop_value *lower_argument(lowering *lower, argument_kind kind, const void *referent)
{
    return lower_add_argument(lower, (kernel_argument){.kind = kind, .referent = referent});
}

sym lower_aligned_bytes(dg_dtype dtype, sym count)
{
    sym bytes = sym_scale(count, (int64_t)dg_dtype_size(dtype));
    return lower_round_up(bytes, MEMORY_ALIGNMENT);
}

sym lower_round_up(sym a, int64_t multiple)
{
    if (sym_known_divisor(a) % multiple == 0)
        return a;
    return sym_scale(sym_ceil_div(a, sym_const(multiple)), multiple);
}

loop_value *lower_scratch(lowering *lower, dg_dtype dtype, sym count)
{
    sym *end = &lower->kernel->scratch_bytes;
    sym start = sym_is(*end, 0) ? sym_const(RT_SCRATCH_HEADER_BYTES) : *end;
    *end = sym_add(start, lower_aligned_bytes(dtype, count));
    return loop_address(lower->fn, lower->scratch, DG_UINT8, lower_scalar(lower, start));
}

void lower_declare_local(lowering *lower, const fused_node *node, memory_ref row, int split,
                         sym column)
{
    *map_at_pointer(lower->arena, &lower->locals, node) =
        ARENA_COPY(lower->arena, local_buffer, (&(local_buffer){row, split, column}), 1);
}

void lower_replace_local(lowering *lower, const fused_node *node, const fused_node *old)
{
    *map_at_pointer(lower->arena, &lower->locals, node) = map_get_pointer(&lower->locals, old);
}

memory_ref lower_locate(lowering *lower, const fused_node *node, const position *pos)
{
    const dg_shape *sizes = &node->shape;
    if (node->storage != STORAGE_LOCAL)
        return (memory_ref){lower_argument(lower, ARGUMENT_BUFFER, node),
                            position_flatten(pos, sizes, 0, sizes->rank)};
    /* Fusion has made sure that this is the current row, and for a product the current column. */
    const local_buffer *local = map_get_pointer(&lower->locals, node);
    ENSURE(local);
    sym column = fused_is_product(node) ? local->column
                                        : position_flatten(pos, sizes, local->split, sizes->rank);
    return (memory_ref){local->row.base, sym_add(local->row.offset, column)};
}
