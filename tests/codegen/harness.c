#include "tests/codegen/harness.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "codegen/state.h"
#include "ir/interpret.h"
#include "runtime/cuda/memory.h"
#include "runtime/device.h"
#include "tests/emulated/exchange.h"
#include "tests/support/files.h"

void fill_small(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)input, (void)place;
    int64_t value = dtype == DG_BOOL ? rng_between(random, 0, 1) : rng_between(random, -4, 4);
    element_convert(dtype, element, DG_INT64, &value);
}

void fill_fractions(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (dtype_is_float(dtype))
        element_store_float(dtype, element, rng_uniform(random, -2, 2));
    else
        fill_small(random, input, dtype, place, element);
}

void fill_extremes(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    static const double special[] = {0,      1,       0.5,     1.5,      2.5,    255.5,  65504,
                                     65520,  0x1p-24, 0x1p-25, 0x1p31,   0x1p63, 0x1p64, 1e-40,
                                     1e-310, FLT_MAX, DBL_MAX, INFINITY, NAN};
    int64_t kind = rng_between(random, 0, 2);
    if (kind == 0) {
        fill_small(random, input, dtype, place, element);
    } else if (dtype_is_float(dtype)) {
        double size = kind == 1 ? special[rng_between(random, 0, COUNT_OF(special) - 1)]
                                : exp2(rng_uniform(random, -20, 20));
        element_store_float(dtype, element, rng_between(random, 0, 1) ? size : -size);
    } else {
        uint64_t bits = (uint64_t)(rng_between(random, 0, 1) ? dtype_min(dtype) : dtype_max(dtype));
        if (kind == 2)
            bits = (uint64_t)rng_between(random, 0, INT64_MAX - 1) << rng_between(random, 0, 1);
        memcpy(element, &bits, dg_dtype_size(dtype)); /* Even a bool may hold any byte. */
    }
}

static const char *emulated_target(void)
{
    return getenv("DIMGUARD_TEST_TARGET");
}

codegen_context *graph_test_context(const char *target)
{
    return codegen_context_new(
        scratch(), (codegen_options){.target = target ? target : emulated_target(), .threads = 2});
}

graph_test *graph_test_new(codegen_context *context)
{
    graph_test *test = ARENA_NEW(scratch(), graph_test);
    test->context = context ? context : graph_test_context(NULL);
    test->env = sym_env_new(scratch());
    test->graph = ir_graph_new(scratch(), test->env, false);
    test->fill = fill_small;
    test->label = "the graph";
    return test;
}

sym graph_test_dim(graph_test *test, const char *name, int64_t min, int64_t max)
{
    return sym_new_backed(test->env, name, (sym_range){min, max}, min);
}

void graph_test_output(graph_test *test, ir_node *node)
{
    VEC_PUSH(scratch(), &test->outputs, node);
}

static void fill_tensor(graph_test *test, input_filler fill, int input, const rt_tensor *tensor)
{
    size_t size = dg_dtype_size((dg_dtype)tensor->dtype);
    for (int64_t i = 0, count = rt_tensor_numel(tensor); i < count; i++)
        fill(&test->random, input, (dg_dtype)tensor->dtype, i,
             (char *)tensor->data + (size_t)i * size);
}

static rt_tensor allocate_tensor(dg_dtype dtype, const dg_shape *sizes, const int64_t *symbols)
{
    int64_t values[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < sizes->rank; axis++)
        assert_true(sym_evaluate(sizes->sizes[axis], symbols, &values[axis]));
    rt_tensor tensor = rt_tensor_allocate(dtype, sizes->rank, values);
    rt_buffer_defer(scratch(), tensor.buffer);
    return tensor;
}

ir_node *graph_test_constant(graph_test *test, dg_dtype dtype, const dg_shape *sizes)
{
    rt_tensor tensor = allocate_tensor(dtype, sizes, NULL);
    fill_tensor(test, fill_small, -1, &tensor);
    return ir_constant(test->graph, dtype, sizes, tensor.data, tensor.buffer);
}

void graph_test_compile(graph_test *test)
{
    ir_graph_finish(test->graph, test->outputs.items, test->outputs.count);
    ir_graph_verify(test->graph);
    test->compiled = codegen_compile(test->context, test->graph, test->dump_dir, "graph_test");
    rt_program_defer(scratch(), test->compiled.program);
}

const char *graph_test_listing(graph_test *test, const char *ending)
{
    const char *const endings[] = {"loops.txt", "ll",
                                   codegen_context_device(test->context) == RT_CPU ? "s" : "ptx"};
    char *folder = arena_strdup(scratch(), P_tmpdir "/dimguard-dump-XXXXXX");
    test->dump_dir = mkdtemp(folder);
    assert_non_null(test->dump_dir);
    graph_test_compile(test);
    file_bytes file =
        file_map(scratch(), arena_format(scratch(), "%s/graph_test.%s", folder, ending));
    for (int i = 0; i < COUNT_OF(endings); i++)
        assert_int_equal(unlink(arena_format(scratch(), "%s/graph_test.%s", folder, endings[i])),
                         0);
    assert_int_equal(rmdir(folder), 0);
    return arena_strndup(scratch(), (const char *)file.data, file.size);
}

const char *graph_test_launches(const graph_test *test)
{
    text kinds = {.owner = scratch()};
    for (int i = 0; i < rt_program_launch_count(test->compiled.program); i++) {
        const char *name = rt_program_launch_time(test->compiled.program, i).kernel;
        text_separate(&kinds, " ");
        text_add_bytes(&kinds, name, strcspn(name, "_"));
    }
    return text_string(&kinds);
}

static size_t fenced_bytes(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) / page * page + 2 * page;
}

static void unmap_fenced(void *context)
{
    const rt_buffer *buffer = context;
    size_t page = (size_t)getpagesize();
    char *data = buffer->data;
    (void)munmap(data - (uintptr_t)data % page - page, fenced_bytes(buffer->bytes));
}

static rt_buffer *allocate_fenced(size_t bytes, bool at_end)
{
    size_t page = (size_t)getpagesize();
    size_t inside = fenced_bytes(bytes) - 2 * page;
    char *start = mmap(NULL, fenced_bytes(bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(start != MAP_FAILED);
    assert_int_equal(mprotect(start + page, inside, PROT_READ | PROT_WRITE), 0);
    memset(start + page, 0x7b, inside);
    rt_buffer *buffer =
        rt_buffer_wrap(start + page + (at_end ? inside - bytes : 0), bytes, unmap_fenced, NULL);
    buffer->context = buffer;
    return buffer;
}

static rt_buffer *allocate_at_start(size_t bytes)
{
    return allocate_fenced(bytes, false);
}

static rt_buffer *allocate_at_end(size_t bytes)
{
    return allocate_fenced(bytes, true);
}

static rt_tensor *keep_outputs(const graph_test *test, rt_tensor *outputs)
{
    for (int i = 0; i < test->outputs.count; i++)
        rt_buffer_defer(scratch(), outputs[i].buffer);
    return outputs;
}

static rt_buffer *allocate_on_gpu(size_t bytes)
{
    return cuda_allocate_uncached(RT_FIRST_GPU, bytes);
}

static file_bytes *input_bytes(const graph_test *test, const rt_call *call)
{
    const ir_graph *graph = test->graph;
    int64_t *symbols = ARENA_ARRAY(scratch(), int64_t, sym_symbol_count(test->env));
    for (int i = 0; call->symbols && i < graph->parameters.count; i++)
        symbols[graph->parameters.items[i]->id] = call->symbols[i];
    file_bytes *inputs = ARENA_ARRAY(scratch(), file_bytes, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        const ir_node *node = graph->inputs.items[i];
        rt_tensor like = allocate_tensor(node->dtype, &node->shape, symbols);
        inputs[i] = (file_bytes){call->inputs[i], rt_tensor_bytes(&like)};
    }
    return inputs;
}

static bool is_emulated(const graph_test *test)
{
    return emulated_target() && !test->context->target.runs_here;
}

bool graph_test_can_run(const graph_test *test)
{
    const codegen_target *target = &test->context->target;
    if (!is_emulated(test))
        return target->runs_here;
    codegen_target emulated = cpu_target_find(scratch(), emulated_target());
    return strcmp(target->machine.triple, emulated.machine.triple) == 0 &&
           target->vector_bytes == emulated.vector_bytes;
}

static void run_emulated(const graph_test *test, const rt_call *call)
{
    const char *folder = temporary_folder();
    char *request = arena_format(scratch(), "%s/request", folder);
    char *reply = arena_format(scratch(), "%s/reply", folder);
    archive *io = archive_for_writing(scratch());
    rt_program_write(io, test->compiled.program);
    exchange_call(io, &(exchanged_call){call->symbols, test->graph->parameters.count,
                                        input_bytes(test, call), test->graph->inputs.count});
    archive_save(io, request);

    char *words[] = {"sh",    "-c",  "exec ${DIMGUARD_TEST_RUNNER:?} \"$0\" \"$1\"",
                     request, reply, NULL};
    pid_t child = 0;
    int status = 0;
    assert_int_equal(posix_spawnp(&child, words[0], NULL, NULL, words, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    exchange_outputs(archive_for_reading(scratch(), file_map(scratch(), reply), reply),
                     call->outputs, test->outputs.count);
}

/* The emulator and compute-sanitizer fence every allocation of the driver's. */
static void move_to_gpu(const graph_test *test, rt_call *call)
{
    const file_bytes *given = input_bytes(test, call);
    const void **inputs = ARENA_ARRAY(scratch(), const void *, test->graph->inputs.count);
    for (int i = 0; i < test->graph->inputs.count; i++) {
        rt_buffer *copy = rt_buffer_defer(scratch(), allocate_on_gpu(given[i].size));
        cuda_upload(call->device, copy->data, call->inputs[i], copy->bytes);
        inputs[i] = copy->data;
    }
    call->inputs = inputs;
    call->allocate = call->allocate ? allocate_on_gpu : NULL;
}

static rt_tensor *run_call(const graph_test *test, rt_call call)
{
    call.device = codegen_context_device(test->context);
    call.threads = test->has_one_thread ? 1 : call.threads;
    if (call.device != RT_CPU)
        move_to_gpu(test, &call);
    call.outputs = ARENA_ARRAY(scratch(), rt_tensor, test->outputs.count);
    if (is_emulated(test)) {
        run_emulated(test, &call);
        return call.outputs;
    }
    rt_program_run(test->compiled.program, &call);
    keep_outputs(test, call.outputs);
    for (int i = 0; i < test->outputs.count; i++)
        call.outputs[i] = rt_tensor_on_device(&call.outputs[i], RT_CPU);
    return keep_outputs(test, call.outputs);
}

rt_tensor *graph_test_run(const graph_test *test, const int64_t *sizes, const void *const *inputs)
{
    return run_call(test, (rt_call){.symbols = sizes, .inputs = inputs, .threads = 2});
}

static rt_tensor *run_on_copies(const graph_test *test, rt_call call,
                                const rt_tensor *const *inputs)
{
    const void **data = ARENA_ARRAY(scratch(), const void *, test->graph->inputs.count);
    for (int i = 0; i < test->graph->inputs.count; i++) {
        size_t bytes = rt_tensor_bytes(inputs[i]);
        /* Without fences, the copy is misaligned instead. */
        char *copy = call.allocate ? rt_buffer_defer(scratch(), call.allocate(bytes))->data
                                   : ARENA_ARRAY(scratch(), char, bytes + 1) + 1;
        data[i] = memcpy(copy, inputs[i]->data, bytes);
    }
    call.inputs = data;
    return run_call(test, call);
}

static bool elements_match(dg_dtype dtype, const void *got, const void *wanted, double tolerance)
{
    if (!dtype_is_float(dtype))
        return element_load_int(dtype, got) == element_load_int(dtype, wanted);
    double a = element_load_float(dtype, got);
    double b = element_load_float(dtype, wanted);
    return a == b || (isnan(a) && isnan(b)) ||
           (isfinite(b) && fabs(a - b) <= tolerance * fmax(1, fabs(b)));
}

static void compare(const graph_test *test, const char *run, const rt_tensor *got,
                    const rt_tensor *wanted, double tolerance)
{
    for (int i = 0; i < test->outputs.count; i++) {
        assert_int_equal(got[i].dtype, wanted[i].dtype);
        assert_int_equal(got[i].rank, wanted[i].rank);
        assert_memory_equal(got[i].sizes, wanted[i].sizes, sizeof(int64_t) * (size_t)got[i].rank);
        dg_dtype dtype = (dg_dtype)got[i].dtype;
        for (size_t at = 0, end = rt_tensor_bytes(&got[i]); at < end; at += dg_dtype_size(dtype)) {
            const char *a = (const char *)got[i].data + at;
            const char *b = (const char *)wanted[i].data + at;
            if (!elements_match(dtype, a, b, tolerance))
                fail_msg("%s: element %zu of output %d (%s) is %.17g, not %.17g, in\n%s", run,
                         at / dg_dtype_size(dtype), i, ir_op_name(test->outputs.items[i]->op),
                         element_load_float(dtype, a), element_load_float(dtype, b),
                         ir_graph_text(test->graph));
        }
    }
}

void graph_test_check(graph_test *test, const int64_t *sizes)
{
    CATCH(frame)
        raise_again();
    const ir_graph *graph = test->graph;
    text run = {.owner = scratch()};
    text_add(&run, test->label);
    int64_t *symbols = ARENA_ARRAY(scratch(), int64_t, sym_symbol_count(test->env));
    for (int i = 0; i < graph->parameters.count; i++) {
        symbols[graph->parameters.items[i]->id] = sizes[i];
        text_format(&run, " %s=%" PRId64, graph->parameters.items[i]->name, sizes[i]);
    }
    const rt_tensor **inputs = ARENA_ARRAY(scratch(), const rt_tensor *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        const ir_node *node = graph->inputs.items[i];
        rt_tensor input = allocate_tensor(node->dtype, &node->shape, symbols);
        fill_tensor(test, test->fill, i, &input);
        inputs[i] = ARENA_COPY(scratch(), rt_tensor, &input, 1);
    }
    rt_tensor *wanted = ARENA_ARRAY(scratch(), rt_tensor, test->outputs.count);
    ir_interpret(graph, sizes, inputs, wanted);
    keep_outputs(test, wanted);

    const rt_tensor *first = run_on_copies(test, (rt_call){.symbols = sizes, .threads = 2}, inputs);
    compare(test, text_string(&run), first, wanted, test->tolerance);
    const rt_call fenced[] = {{.symbols = sizes, .threads = 1, .allocate = allocate_at_start},
                              {.symbols = sizes, .threads = 3, .allocate = allocate_at_end}};
    text_add(&run, " between fences");
    for (int i = 0; i < COUNT_OF(fenced) && !is_emulated(test) && !test->runs_once; i++)
        compare(test, text_string(&run), run_on_copies(test, fenced[i], inputs), first, 0);
}

/* Another target's vectors and tiles, in this machine's instructions. */
static codegen_context *scheduled_for(const char *name)
{
    codegen_context *context = graph_test_context(NULL);
    codegen_target other = cpu_target_find(scratch(), name);
    context->target.vector_bytes = other.vector_bytes;
    context->target.vector_registers = other.vector_registers;
    /* LLVM splits products of pairs to fit the registers, but not those of bytes. */
    if (!context->target.gpu_architecture)
        context->target.products_per_lane = other.products_per_lane > 1 ? 2 : 1;
    context->target.has_signed_byte_dots = false;
    return context;
}

void graph_test_each_seed(int usual_count, void (*check)(codegen_context *context, int seed))
{
    const char *range = getenv("DIMGUARD_SEEDS");
    char *colon = NULL;
    int first = range ? (int)strtol(range, &colon, 10) : 0;
    int end = colon && *colon ? (int)strtol(colon + 1, NULL, 10) : first + usual_count;
    codegen_context *host = graph_test_context(NULL);
    codegen_context *sessions[] = {
        host, host, host, scheduled_for("x86-64-v4"), scheduled_for("aarch64"), host};
#if defined(__x86_64__)
    sessions[COUNT_OF(sessions) - 1] = graph_test_context("x86-64");
#endif
    for (int seed = first; seed < end; seed++)
        check(emulated_target() ? host : sessions[seed % COUNT_OF(sessions)], seed);
}
