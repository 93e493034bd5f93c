#include "runtime/random.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "runtime/custom/context.h"
#include "runtime/device.h"
#include "runtime/workspace.h"

/* For eager mode, which runs in no function. */
static rt_generator eager_generator;

void rt_generator_seed(rt_generator *generator, uint64_t seed)
{
    generator->seed = seed;
    generator->draws = 0;
    generator->is_seeded = true;
}

static dg_status draw_key(dg_op_context *call, const dg_kernel_arg *args, int count, void *user)
{
    (void)count;
    (void)user;
    rt_generator *generator =
        call->buffer_pool ? rt_buffer_pool_generator(call->buffer_pool) : &eager_generator;
    uint64_t key[RT_KEY_LENGTH];
    /* An unseeded generator keeps no state, so that forked workers do not draw the same keys. */
    if (generator->is_seeded || args[0].integer) {
        key[0] = generator->seed ^ (uint64_t)args[1].integer;
        key[1] = generator->draws++;
    } else if (getentropy(key, sizeof key) != 0) {
        raise_error(DG_ERROR_DEVICE, "the system gives no random numbers: %s", strerror(errno));
    }
    rt_tensor drawn = rt_tensor_describe(DG_UINT64, 1, &(int64_t){RT_KEY_LENGTH});
    drawn.data = key;
    rt_device_copy(rt_context_allocate(call, DG_UINT64, 1, drawn.sizes), &drawn);
    return DG_OK;
}

static const rt_callback kernel = {.function = (void (*)(void))draw_key};

/* Artifacts name it by this schema. */
const dg_op rt_random_key_op = {
    .info = {"dimguard::random_key", "dimguard", "random_key", "",
             "dimguard::random_key(bool has_seed, int seed) -> Tensor",
             .tags = DG_TAG_NONDETERMINISTIC},
    .callbacks = {[RT_CPU_KERNEL] = &kernel, [RT_GPU_KERNEL] = &kernel},
};
