#include "runtime/program.h"

#include "base/error.h"
#include "runtime/cpu.h"
#include "runtime/custom/registry.h"
#include "runtime/device.h"
#include "runtime/program_parts.h"
#include "runtime/workspace.h"

rt_program *rt_program_new(arena *parent, arena *owner, const rt_host_program *host,
                           const void *const *resources, const rt_bodies *bodies,
                           rt_buffer *buffer_pool)
{
    rt_program *program = ARENA_NEW(owner, rt_program);
    *program =
        (rt_program){owner,
                     host,
                     resources,
                     bodies,
                     buffer_pool,
                     ARENA_ARRAY(owner, launch_timer, host->launch_count),
                     arena_strdup(owner, rt_cpu_missing_feature(host->cpu_needs)),
                     host->gpu_architecture ? cuda_program_new(owner, host, buffer_pool) : NULL,
                     .ops = ARENA_ARRAY(owner, const dg_op *, host->op_call_count)};
    for (int i = 0; i < host->op_call_count; i++)
        program->ops[i] = rt_op_expect(host->op_calls[i].schema);
    arena_undefer(parent, owner);
    return program;
}

void rt_program_expect_runnable(const rt_program *program, int64_t device)
{
    if (program->missing_feature)
        raise_error(DG_ERROR_DEVICE,
                    "the code was compiled for a CPU with %s, which this one lacks",
                    program->missing_feature);
    if ((device != RT_CPU) != (program->gpu != NULL))
        raise_error(DG_ERROR_DEVICE, "the code was compiled for a %s, and cannot run on the %s",
                    program->gpu ? "GPU" : "CPU", program->gpu ? "CPU" : "GPU");
}

const rt_host_program *rt_program_host(const rt_program *program)
{
    return program->host;
}

const rt_bodies *rt_program_bodies(const rt_program *program)
{
    return program->bodies;
}

struct rt_generator *rt_program_generator(const rt_program *program)
{
    return rt_buffer_pool_generator(program->buffer_pool);
}

void rt_program_release(rt_program *program)
{
    if (program)
        arena_free(program->owner);
}

void rt_program_defer(arena *owner, rt_program *program)
{
    arena_defer(owner, arena_free, program->owner);
}

int rt_program_launch_count(const rt_program *program)
{
    const rt_host_program *host = program->host;
    int count = host->launch_count;
    for (int i = 0; i < host->control_count; i++)
        for (int body = 0; body < rt_control_body_count(&host->controls[i]); body++)
            count += rt_program_launch_count(program->bodies[i].programs[body]);
    return count;
}

dg_kernel_time rt_program_launch_time(const rt_program *program, int launch)
{
    const rt_host_program *host = program->host;
    for (int i = 0, body_launch = launch - host->launch_count; body_launch >= 0; i++) {
        for (int body = 0; body < rt_control_body_count(&host->controls[i]); body++) {
            const rt_program *inner = program->bodies[i].programs[body];
            if (body_launch < rt_program_launch_count(inner))
                return rt_program_launch_time(inner, body_launch);
            body_launch -= rt_program_launch_count(inner);
        }
    }
    const rt_launch *described = &program->host->launches[launch];
    launch_timer *timer = &program->timers[launch];
    return (dg_kernel_time){.kernel = described->kernel,
                            .node_count = described->node_count,
                            .nodes = described->nodes,
                            .calls = atomic_load(&timer->calls),
                            .seconds = 1e-9 * (double)atomic_load(&timer->nanoseconds)};
}

int64_t rt_program_skipped_positions(const rt_program *program)
{
    return program->skipped_positions;
}
