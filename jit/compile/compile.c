#include "jit/compile/compile.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "guards/evidence/evidence.h"
#include "guards/evidence/findings.h"
#include "guards/prove/prove.h"
#include "jit/compile/backward_pass.h"
#include "jit/compile/batches.h"
#include "jit/compile/states.h"
#include "jit/function/selector.h"
#include "runtime/miss.h"

static void dump(const dg_function *function, int id, const char *stage, const char *contents)
{
    file_write_text(function->options.dump_dir, arena_format(scratch(), "variant%d.%s", id, stage),
                    contents);
}

static variant *describe_path(const dg_function *function, const proof *proven, int index, int id)
{
    const path *taken = proven->paths.items[index];
    variant *result =
        variant_new(function->model, proven->signature, taken, function->options.validate);
    result->info.id = id;
    if (function->options.dump_dir) {
        dump(function, id, "graph.txt", text_string(taken->traced->trace.ops));
        dump(function, id, "primitives.txt", ir_graph_text(taken->graph));
        dump(function, id, "smt2",
             evidence_of_path(function_tracer(function), &result->proven, id));
    }
    return result;
}

static void add_guards(text *out, const dg_guard_list *list)
{
    for (int i = 0; i < list->count; i++)
        text_format(out, "%s\n", list->items[i]->expr);
}

/* A digest of the graph (without source locations), the declarations and the guards. */
static digest variant_digest(const variant *described, const ir_graph *graph)
{
    text out = {.owner = scratch()};
    for (const char *line = ir_graph_text(graph); *line; line += strspn(line, "\n")) {
        text_add_bytes(&out, line, strcspn(line, "#\n"));
        line += strcspn(line, "\n");
    }
    add_guards(&out, &described->info.declarations);
    add_guards(&out, &described->info.guards);
    return hash_of(text_string(&out), out.length);
}

static codegen_result generate_code(const dg_function *function, variant *described,
                                    ir_graph *graph)
{
    code_cache *cache = function->cache;
    int64_t misses = cache ? cache->misses : 0;
    if (cache)
        cache->variant = variant_digest(described, graph);
    codegen_result code = codegen_compile(function->codegen, graph, function->options.dump_dir,
                                          arena_format(scratch(), "variant%d", described->info.id));
    described->info.is_from_cache = cache && cache->misses == misses;
    return code;
}

static variant *compile_path(const dg_function *function, const proof *proven, int index, int id)
{
    double start = clock_seconds();
    const path *taken = proven->paths.items[index];
    variant *result = describe_path(function, proven, index, id);
    double described_at = clock_seconds();
    codegen_result code = generate_code(function, result, taken->traced->trace.graph);
    variant_set_code(result, taken, &code);
    if (result->effects->is_recorded)
        result->effects->backward_pass = backward_pass_new(function, result, &taken->traced->trace);
    dg_stage_seconds *seconds = &result->info.seconds;
    seconds->trace = proven->trace_seconds / proven->paths.count;
    seconds->prove = proven->prove_seconds / proven->paths.count;
    seconds->total = seconds->trace + seconds->prove + clock_seconds() - start;
    seconds->prove += described_at - start;
    return result;
}

static void log_guards(int id, const char *label, const dg_guard_list *list)
{
    for (int i = 0; i < list->count; i++) {
        const dg_guard_info *each = list->items[i];
        log_line(LOG_GUARDS, "variant %d %s %s  (%s%s%s)", id, label, each->expr,
                 each->where ? each->where : "", each->where ? ": " : "", each->why);
    }
}

static void log_and_notify(const dg_function *function, const dg_variant_info *info)
{
    log_line(LOG_RECOMPILES, "variant %d %s in %.1f ms%s%s", info->id,
             info->is_from_cache ? "taken from the cache" : "compiled", 1e3 * info->seconds.total,
             info->reason ? " because " : "", info->reason ? info->reason : "");
    log_guards(info->id, "is declared for", &info->declarations);
    log_guards(info->id, "guards", &info->guards);
    log_guards(info->id, "requires", &info->requirements);
    log_guards(info->id, "asserts", &info->assertions);
    log_guards(info->id, "made a dynamic dim constant:", &info->specialized);
    if (info->guards.count == 0)
        log_line(LOG_GUARDS, "variant %d has no guards on sizes", info->id);
    if (function->options.on_compile)
        function->options.on_compile(info, function->options.user);
}

/* Variants that are about to be added to a function. Until they are published, their arena is a
 * child of the scratch arena. */
typedef struct pending_variants {
    double start;
    arena *owner;
    const char *reason;
    const rt_program *specializes; /* For hot sizes: the general variant's program. */
    proof proven;
} pending_variants;

static dg_call_info add_variants(dg_function *function, const pending_variants *added)
{
    arena *owner = added->owner;
    const proof *proven = &added->proven;
    int first = function->variants.count;
    variant_vec variants = {0};
    for (int id = 0; id < first + proven->paths.count; id++)
        VEC_PUSH(owner, &variants,
                 id < first ? function->variants.items[id]
                            : compile_path(function, proven, id - first, id));
    ENSURE(variants.count > first && variants.items);
    dg_variant_info *first_info = &variants.items[first]->info;
    first_info->reason = added->reason;
    variants.items[first]->is_for_hot_sizes = added->specializes != NULL;
    variants.items[first]->specializes = added->specializes;
    double guards_start = clock_seconds();
    const rt_variant_selector *selector = selector_new(owner, &variants);
    first_info->seconds.llvm += clock_seconds() - guards_start;
    first_info->seconds.total += clock_seconds() - guards_start;
    for (int assembly = 0; function->options.dump_dir && assembly < 2; assembly++)
        file_write_text(function->options.dump_dir, assembly ? "guards.s" : "guards.ll",
                        selector_listing(scratch(), &variants, assembly));
    size_contract contract = function->contract;
    const space *declared = function->declared;
    if (proven->contract.marked_axes.count > contract.marked_axes.count) {
        contract = contract_copy(function->arena, &proven->contract);
        declared = space_of_declarations(function->arena, &contract.declarations);
    }
    arena_move_child(owner, scratch(), &function->compiled);

    /* Nothing can fail from here until `log_and_notify`, so the variants are published all or
     * none. */
    dg_call_info call = {.reason = added->reason,
                         .compile_seconds = clock_seconds() - added->start};
    for (int id = first; id < variants.count; id++) {
        call.compiled = call.compiled || !variants.items[id]->info.is_from_cache;
        function->compiles += !variants.items[id]->info.is_from_cache;
    }
    function->contract = contract;
    function->declared = declared;
    function->variants = variants;
    if (!added->specializes)
        function->stale_reason = NULL;
    function->compile_seconds += call.compile_seconds;
    function->selector = selector;
    for (int id = first; id < variants.count; id++)
        log_and_notify(function, &variants.items[id]->info);
    return call;
}

dg_call_info compile_for_call(dg_function *function, dg_tensor *const *inputs, const rt_miss *miss)
{
    pending_variants added = {clock_seconds(), .owner = arena_new_child(scratch())};
    added.reason = arena_strdup(added.owner, miss->reason);
    proof_subject subject = function_proof_subject(function, inputs);
    added.proven = prove_call(&subject, added.owner, miss->reason ? miss : NULL);
    batches_expect_no_leak(&added.proven, function->options.padding);
    return add_variants(function, &added);
}

void compile_specialized(dg_function *function, const hot_call *call)
{
    pending_variants added = {clock_seconds(), arena_new_child(scratch()),
                              "calls often have these sizes", .specializes = call->program};
    added.proven = prove_specialized(function, added.owner, call);
    if (added.proven.paths.count > 0)
        (void)add_variants(function, &added);
}

int compile_count_variants(dg_function *function, dg_tensor *const *inputs)
{
    CATCH(frame)
        raise_again();
    function_lock(function);
    proof_subject subject = function_proof_subject(function, inputs);
    proof proven = prove_call(&subject, scratch(), NULL);
    batches_expect_no_leak(&proven, function->options.padding);
    return proven.paths.count;
}

dg_status dg_prove(dg_function *function, dg_tensor *const *inputs, const dg_proof **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    if (trace_graph())
        raise_error(DG_ERROR_ARGUMENT, "a function cannot be proven inside a trace");
    function_lock(function);
    arena *owner = arena_new_child(scratch());
    proof_subject subject = function_proof_subject(function, inputs);
    check_result result = prove_check(&subject, owner);
    proof proven = result.proven;
    batches_expect_no_leak(&proven, function->options.padding);
    const dg_variant_info **infos = ARENA_ARRAY(owner, const dg_variant_info *, proven.paths.count);
    codegen_memory *memories = ARENA_ARRAY(scratch(), codegen_memory, proven.paths.count);
    for (int id = 0; id < proven.paths.count; id++) {
        const path *taken = proven.paths.items[id];
        variant *created = describe_path(function, &proven, id, id);
        memories[id] = codegen_measure(function->codegen, taken->traced->trace.graph);
        variant_set_memory(created, taken, memories[id]);
        infos[id] = &created->info;
    }
    dg_proof *created = ARENA_NEW(owner, dg_proof);
    *created = (dg_proof){proven.paths.count, .variants = infos};
    findings_describe(&result, created);
    states_describe(owner, &function->model->info, &proven, memories, created);
    batches_describe(owner, &proven, function->options.padding, memories, created);
    arena_move_child(owner, scratch(), scope_arena());
    *out = created;
    return DG_OK;
}
