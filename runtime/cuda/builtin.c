#include "runtime/cuda/builtin.h"

#include "runtime/abi.h"
#include "runtime/cuda/kernel.h"
#include "runtime/device.h"

/* A unit is what one thread copies, in one load and one store. */
#define MAX_UNIT_BYTES 16

_Static_assert(RT_GPU_THREADS == 128 && CUDA_BUILTIN_ARGUMENTS == 56, "the PTX spells these out");

/* Each thread takes item number %item, and returns if that is not below the first argument or if a
 * check has failed. */
#define PROLOGUE                                                                                   \
    ".version 7.8\n.target sm_80\n.address_size 64\n"                                              \
    ".visible .entry " RT_ENTRY_NAME "(.param .align 8 .b8 arguments[448], .param .u64 first,\n"   \
    "  .param .u64 scratch, .param .u64 scratch_bytes, .param .u64 failure)\n"                     \
    "{\n"                                                                                          \
    "  .reg .pred %p;\n"                                                                           \
    "  .reg .b32 %word;\n"                                                                         \
    "  .reg .b64 %item, %failure, %to, %from, %axis, %left, %a, %b;\n"                             \
    "  mov.u32 %word, %ctaid.x;\n"                                                                 \
    "  cvt.u64.u32 %a, %word;\n"                                                                   \
    "  ld.param.u64 %b, [first];\n"                                                                \
    "  add.u64 %a, %a, %b;\n"                                                                      \
    "  mov.u32 %word, %tid.x;\n"                                                                   \
    "  cvt.u64.u32 %b, %word;\n"                                                                   \
    "  mad.lo.u64 %item, %a, 128, %b;\n"                                                           \
    "  ld.param.u64 %a, [arguments];\n"                                                            \
    "  setp.ge.u64 %p, %item, %a;\n"                                                               \
    "  @%p ret;\n"                                                                                 \
    "  ld.param.u64 %failure, [failure];\n"                                                        \
    "  setp.ne.u64 %p, %failure, 0;\n"                                                             \
    "  @%p ld.global.u64 %a, [%failure];\n"                                                        \
    "  @%p setp.ne.u64 %p, %a, 0;\n"                                                               \
    "  @%p ret;\n"

#define MOVE_IF(bytes, type, registers)                                                            \
    "  setp.eq.u64 %p, %left, " bytes ";\n"                                                        \
    "  @%p ld.global." type " " registers ", [%from];\n"                                           \
    "  @%p st.global." type " [%to], " registers ";\n"

/* The copy kernel's arguments. */
enum {
    COPY_ITEMS,
    COPY_TO,
    COPY_FROM,
    COPY_UNIT,
    COPY_RANK,
    COPY_AXES /* For each axis, innermost first: its size and both tensors' strides in bytes. */
};

_Static_assert(COPY_AXES + 3 * (DG_MAX_RANK + 1) <= CUDA_BUILTIN_ARGUMENTS, "all axes must fit");

// clang-format off
static const char copy_ptx[] = PROLOGUE
    "  ld.param.u64 %to, [arguments+8];\n"
    "  ld.param.u64 %from, [arguments+16];\n"
    "  ld.param.u64 %left, [arguments+32];\n"
    "  mov.u64 %axis, arguments;\n"
    "next_axis:\n"
    "  ld.param.u64 %a, [%axis+40];\n"
    "  rem.u64 %b, %item, %a;\n"
    "  div.u64 %item, %item, %a;\n"
    "  ld.param.u64 %a, [%axis+48];\n"
    "  mad.lo.u64 %to, %b, %a, %to;\n"
    "  ld.param.u64 %a, [%axis+56];\n"
    "  mad.lo.u64 %from, %b, %a, %from;\n"
    "  add.u64 %axis, %axis, 24;\n"
    "  sub.u64 %left, %left, 1;\n"
    "  setp.ne.u64 %p, %left, 0;\n"
    "  @%p bra next_axis;\n"
    "  ld.param.u64 %left, [arguments+24];\n"
    MOVE_IF("1", "u8", "%word")
    MOVE_IF("2", "u16", "%word")
    MOVE_IF("4", "u32", "%word")
    MOVE_IF("8", "u64", "%a")
    MOVE_IF("16", "v2.u64", "{%a, %b}")
    "  ret;\n"
    "}\n";

/* The check's arguments are the count, the address, the lowest index, the limit and the mark. */
static const char check_ptx[] = PROLOGUE
    "  ld.param.u64 %from, [arguments+8];\n"
    "  mad.lo.u64 %from, %item, 8, %from;\n"
    "  ld.global.u64 %a, [%from];\n"
    "  ld.param.u64 %left, [arguments+32];\n"
    "  ld.param.u64 %b, [arguments+16];\n"
    "  setp.lt.s64 %p, %a, %b;\n"
    "  ld.param.u64 %b, [arguments+24];\n"
    "  @!%p setp.ge.s64 %p, %a, %b;\n"
    "  @%p st.global.u64 [%failure], %left;\n"
    "  ret;\n"
    "}\n";
// clang-format on

/* A kernel stays loaded for the life of the process. The first argument counts the items. */
static cuda_builtin launch_of(cuda_kernel *kernel, const char *ptx, const int64_t *arguments)
{
    cuda_lock();
    if (!kernel->ptx)
        *kernel = (cuda_kernel){ptx, .threads = RT_GPU_THREADS};
    cuda_unlock();
    cuda_builtin result = {
        {(intptr_t)kernel, (arguments[0] + RT_GPU_THREADS - 1) / RT_GPU_THREADS}};
    for (int i = 0; i < CUDA_BUILTIN_ARGUMENTS; i++)
        result.operands[3 + i] = arguments[i];
    return result;
}

cuda_builtin cuda_builtin_copy(const rt_tensor *to, const rt_tensor *from)
{
    static cuda_kernel kernels[RT_MAX_GPUS];
    int64_t size = (int64_t)dg_dtype_size((dg_dtype)to->dtype);
    int64_t arguments[CUDA_BUILTIN_ARGUMENTS] = {
        0, (intptr_t)to->data, (intptr_t)from->data, 1, 1, size, 1, 1};
    /* The innermost axis counts bytes. Axes that are contiguous in both tensors are merged. */
    int64_t *byte_axis = &arguments[COPY_AXES];
    int64_t *last_axis = byte_axis;
    int64_t low_bits = MAX_UNIT_BYTES | arguments[COPY_TO] | arguments[COPY_FROM];
    for (int axis = (int)to->rank - 1; axis >= 0; axis--) {
        int64_t byte_strides[] = {to->strides[axis] * size, from->strides[axis] * size};
        if (to->sizes[axis] == 1 || (byte_strides[0] == last_axis[0] * last_axis[1] &&
                                     byte_strides[1] == last_axis[0] * last_axis[2])) {
            last_axis[0] *= to->sizes[axis];
            continue;
        }
        last_axis += 3;
        last_axis[0] = to->sizes[axis];
        last_axis[1] = byte_strides[0];
        last_axis[2] = byte_strides[1];
        low_bits |= byte_strides[0] | byte_strides[1];
        arguments[COPY_RANK]++;
    }
    int64_t unit = INT64_C(1) << __builtin_ctzll((uint64_t)(low_bits | byte_axis[0]));
    byte_axis[0] /= unit;
    arguments[COPY_UNIT] = byte_axis[1] = byte_axis[2] = unit;
    arguments[COPY_ITEMS] = rt_tensor_numel(to) * size / unit;
    return launch_of(&kernels[to->device - RT_FIRST_GPU], copy_ptx, arguments);
}

cuda_builtin cuda_builtin_check(int64_t device, const int64_t *operands, int64_t mark)
{
    static cuda_kernel kernels[RT_MAX_GPUS];
    return launch_of(&kernels[device - RT_FIRST_GPU], check_ptx,
                     (int64_t[CUDA_BUILTIN_ARGUMENTS]){operands[1], operands[0], operands[2],
                                                       operands[3], mark});
}
