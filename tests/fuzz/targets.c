#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <string.h>

#include <zip.h>

#include <dimguard/dimguard.h>

#include "base/dtype.h"
#include "base/hash.h"
#include "base/memory.h"
#include "runtime/custom/schema.h"
#include "tests/jit/harness.h"
#include "tests/jit/models.h"
#include "tests/support/files.h"
#include "tools/io/array_set.h"
#include "tools/io/npy.h"
#include "tools/io/shapes_file.h"

#define MAX_EXAMPLE_ELEMENTS 20000

static void check(dg_status status)
{
    if (status != DG_OK)
        raise_again();
}

/* Written plainly, since waiting for the disk would take most of a fuzzer's time. */
static const char *as_file(file_bytes input, const char *folder, const char *name)
{
    const char *path = arena_format(scratch(), "%s/%s", folder, name);
    (void)remove(path);
    FILE *file = fopen(path, "wb");
    ENSURE(file);
    size_t written = input.size ? fwrite(input.data, 1, input.size, file) : 0;
    ENSURE(fclose(file) == 0 && written == input.size);
    return path;
}

static char *as_text(file_bytes input)
{
    return arena_strndup(scratch(), (const char *)input.data, input.size);
}

static void add_file(seed_vec *seeds, const char *path)
{
    VEC_PUSH(scratch(), seeds, file_map(scratch(), path));
}

static void add_texts(seed_vec *seeds, const char *const *texts, int count)
{
    for (int i = 0; i < count; i++)
        VEC_PUSH(scratch(), seeds, (file_bytes){(const unsigned char *)texts[i], strlen(texts[i])});
}

#define ADD_TEXTS(seeds, ...) add_texts(seeds, WORDS(__VA_ARGS__), COUNT_OF(WORDS(__VA_ARGS__)))

static void free_model(void *model)
{
    dg_model_free(model);
}

static void free_function(void *function)
{
    dg_function_free(function);
}

static dg_model *loaded(const char *path)
{
    dg_model *model = NULL;
    check(dg_model_load(path, &model));
    arena_defer(scratch(), free_model, model);
    const char *report = NULL;
    dg_report_options as_json = {.size = sizeof as_json, .format = DG_FORMAT_JSON};
    check(dg_report_model(model, &as_json, &report));
    return model;
}

static dg_function *function_of(dg_model *model, const dg_options *options)
{
    dg_function *function = NULL;
    check(dg_compile(model, options, &function));
    arena_defer(scratch(), free_function, function);
    return function;
}

/* Everything but LLVM: tracing, proving, fusing and scheduling. */
static void prove(dg_model *model, const dg_options *options, dg_tensor *const *example)
{
    const dg_proof *proof = NULL;
    check(dg_prove(function_of(model, options), example, &proof));
}

static void seed_onnx(seed_vec *seeds)
{
    add_file(seeds, TESTS_FOLDER "/frontend/onnx/mixed.onnx");
}

/* Ones, with every dim at 2. Without an example the solver would take most of the time. */
static dg_tensor *example_of(const dg_tensor_info *input)
{
    int64_t sizes[DG_MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++)
        sizes[axis] = input->dims[axis] ? 2 : input->sizes[axis];
    rt_tensor described = rt_tensor_describe(input->dtype, input->rank, sizes);
    int64_t count = rt_tensor_numel(&described);
    if (count > MAX_EXAMPLE_ELEMENTS)
        raise_error(DG_ERROR_LIMIT, "the example would be too large");
    char *data = arena_alloc(scratch(), (size_t)count, dg_dtype_size(input->dtype));
    for (int64_t i = 0; i < count; i++)
        element_store_float(input->dtype, data + i * dg_dtype_size(input->dtype), 1);
    return dg_tensor_new(input->dtype, input->rank, sizes, data);
}

static void parse_onnx(file_bytes input, const char *folder)
{
    dg_model *model = loaded(as_file(input, folder, "model.onnx"));
    const dg_model_info *info = dg_model_get_info(model);
    dg_tensor **example = ARENA_ARRAY(scratch(), dg_tensor *, info->input_count);
    for (int i = 0; i < info->input_count; i++)
        example[i] = example_of(info->inputs[i]);
    prove(model, NULL, example);
}

static void seed_npy(seed_vec *seeds)
{
    dg_tensor *arrays[] = {sample(2, 3), sample(0), dg_gt(sample(1, 2, 2), dg_float(0)),
                           dg_integer(7)};
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        const char *path = temporary_file("x.npy", "", 0);
        check(dg_tensor_save(arrays[i], path));
        add_file(seeds, path);
    }
}

static void parse_npy(file_bytes input, const char *folder)
{
    (void)folder;
    (void)npy_read(scratch(), input, "x.npy");
}

static void seed_npz(seed_vec *seeds)
{
    seed_vec members = {0};
    seed_npy(&members);
    const int methods[] = {ZIP_CM_STORE, ZIP_CM_DEFLATE};
    for (int m = 0; m < COUNT_OF(methods); m++) {
        const char *path = arena_format(scratch(), "%s/x.npz", temporary_folder());
        zip_t *archive = zip_open(path, ZIP_CREATE, NULL);
        for (int i = 0; i < members.count; i++) {
            zip_source_t *source =
                zip_source_buffer(archive, members.items[i].data, members.items[i].size, 0);
            ENSURE(zip_file_add(archive, arena_format(scratch(), "x%d.npy", i), source, 0) == i);
            zip_set_file_compression(archive, (uint64_t)i, methods[m], 0);
        }
        ENSURE(zip_close(archive) == 0);
        add_file(seeds, path);
    }
}

static void parse_npz(file_bytes input, const char *folder)
{
    array_set set = array_set_open(scratch(), as_file(input, folder, "x.npz"));
    for (int i = 0; i < set.entries.count; i++)
        (void)array_set_read(scratch(), &set, array_set_find(&set, set.entries.items[i].name));
}

static void seed_shapes(seed_vec *seeds)
{
    ADD_TEXTS(seeds, "batch,seq\n1,16\n2,9\n", "\xef\xbb\xbf\"seq\";note\r\n16.0;\"a;\"\"b\"\r\n",
              "Traffic\n\nbatch\tseq\n4\t1e3\n", "{\"batch\": 1, \"seq\": 16}\n{\"seq\": \"7\"}\n");
}

static void parse_shapes(file_bytes input, const char *folder)
{
    shape_columns columns = {2, WORDS("batch", "seq"),
                             .defaults = (const int64_t[]){1, NO_DEFAULT_SIZE}};
    shapes_file log = shapes_file_read(scratch(), as_file(input, folder, "shapes"), &columns);
    ENSURE(log.sizes.count == 2 * log.line_numbers.count);
    for (int i = 0; i < log.sizes.count; i++)
        ENSURE(log.sizes.items[i] >= 0);
}

static void seed_declarations(seed_vec *seeds)
{
    ADD_TEXTS(seeds, "a=4:64\nb=8:64:8", "a=1,2,4\nb=2*a+1", "a=dynamic\nx[1]=static",
              "a=4:\nb=:9\n?a + b <= 12 and not a % 3 == 1",
              "a=5:9\n?min(a, `b`) // 2 > 1 or max(a - b, -1) * b != 4");
}

/* A line is a dim's declaration, or after a question mark an assumption. */
static void parse_declarations(file_bytes input, const char *folder)
{
    (void)folder;
    string_vec lists[2] = {0};
    for (char *rest = as_text(input); rest;) {
        const char *line = strsep(&rest, "\n");
        VEC_PUSH(scratch(), &lists[*line == '?'], line + (*line == '?'));
    }
    dg_model *model = NULL;
    check(dg_model_new_unary(branch_on_three, &model));
    arena_defer(scratch(), free_model, model);
    check(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "a, b"));
    prove(model,
          OPTIONS(.dims = lists[0].items, .dim_count = lists[0].count, .cover = true,
                  .assumptions = lists[1].items, .assumption_count = lists[1].count),
          NULL);
}

static void seed_schemas(seed_vec *seeds)
{
    ADD_TEXTS(seeds, "f(Tensor x) -> Tensor", "n::f(...) -> ...",
              "n::f.out(Tensor(a|b! -> *) x, *, int[2] k=[1, -2], str s=\"a\\\"\") -> Tensor(a!)",
              "f(Tensor?[] x, Tensor! y, SymInt n=3, float e=1e-5, bool b=True, ScalarType? t=None)"
              " -> (Tensor values, Tensor[] rest)");
}

static const char *spelled_again(const char *spelled)
{
    CATCH(frame)
        raise_error(DG_ERROR_INTERNAL, "%s cannot be read back", spelled);
    schema again = schema_parse(scratch(), spelled);
    return strcmp(schema_text(&again), spelled) == 0 ? spelled : NULL;
}

static void parse_schema(file_bytes input, const char *folder)
{
    (void)folder;
    schema parsed = schema_parse(scratch(), as_text(input));
    ENSURE(spelled_again(schema_text(&parsed)));
}

static void seed_artifact(seed_vec *seeds)
{
    subject f = compile_unary(branch_on_three, OPTIONS(.cover = true, ASSUME("`x0[0]` != 7")));
    check(dg_prepare(f.function, INPUTS(bounded(sample(4, 2), 1, 9))));
    const char *path = temporary_file("model.dimguard", "", 0);
    check(dg_function_save(f.function, path));
    add_file(seeds, path);
}

/* With its length and checksum put right, damage reaches what lies behind them. */
static file_bytes resealed(file_bytes input)
{
    enum {
        BLOB_BYTES = 2,
        FIELD_BYTES = 3,
        CHECKSUM = 4,
        HEADER_WORDS = 8
    };
    uint64_t *words = arena_copy(scratch(), input.data, input.size);
    file_bytes copy = {(const unsigned char *)words, input.size};
    if (input.size >= sizeof *words * HEADER_WORDS) {
        words[FIELD_BYTES] = input.size - sizeof *words * HEADER_WORDS - words[BLOB_BYTES];
        words[CHECKSUM] = 0;
        words[CHECKSUM] = hash_parts(&copy, 1).low;
    }
    return copy;
}

/* Nothing is called: an artifact's code is trusted, and this one's is not. */
static void parse_artifact(file_bytes input, const char *folder)
{
    const char *path = as_file(resealed(input), folder, "model.dimguard");
    dg_artifact *artifact = NULL;
    ENSURE(dg_artifact_load(path, NULL, &artifact) != DG_ERROR_INTERNAL);
    dg_artifact_free(artifact);
    const char *report = NULL;
    dg_report_options options = {.size = sizeof options, .format = DG_FORMAT_JSON};
    check(dg_report_guards(function_of(loaded(path), NULL), &options, &report));
}

const fuzz_target fuzz_targets[] = {
    {"onnx", seed_onnx, parse_onnx},
    {"npy", seed_npy, parse_npy},
    {"npz", seed_npz, parse_npz},
    {"shapes", seed_shapes, parse_shapes},
    {"declarations", seed_declarations, parse_declarations},
    {"schemas", seed_schemas, parse_schema},
    {"artifact", seed_artifact, parse_artifact},
    {0},
};

static dg_status status_of(const fuzz_target *target, file_bytes input, const char *folder)
{
    CATCH(frame)
        return error_status();
    target->parse(input, folder);
    return DG_OK;
}

dg_status fuzz_run(const fuzz_target *target, file_bytes input, const char *folder)
{
    check(dg_scope_begin());
    dg_status status = status_of(target, input, folder);
    dg_scope_end();
    return status;
}
