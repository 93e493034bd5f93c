/* The public functions that read a model's inputs from files, and write its outputs. */
#include <dimguard/io.h>

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/model_files.h"
#include "base/text.h"
#include "frontend/onnx/proto.h"
#include "frontend/tensor/tensor.h"
#include "frontend/trace/trace.h"
#include "tools/io/array.h"
#include "tools/io/array_set.h"
#include "tools/io/npy.h"
#include "tools/io/printable.h"

/* The implicit conversions. In each, NumPy often produces the stored dtype by default, or lacks the
 * wanted one. */
static const struct {
    dg_dtype stored;
    dg_dtype wanted;
} conversions[] = {{DG_INT32, DG_INT64}, {DG_FLOAT64, DG_FLOAT32}, {DG_FLOAT32, DG_BFLOAT16}};

typedef struct loader {
    const dg_model_info *model;
    const char *path;
    dg_tensor **tensors;
    string_vec notices;
} loader;

dg_tensor *dg_tensor_load(const char *path)
{
    CATCH(frame)
        return tensor_poison();
    EXPECT_NOT_NULL(path);
    rt_tensor array = npy_read(scratch(), file_read(scratch(), path), path);
    return tensor_from_descriptor(&array);
}

static void save_array(const dg_tensor *tensor, const char *path)
{
    tensor_expect_on_cpu(tensor);
    npy_write(path, tensor_expect_data(tensor));
}

dg_status dg_tensor_save(const dg_tensor *tensor, const char *path)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(path);
    save_array(tensor, path);
    return DG_OK;
}

static void expect_no_overflow(const rt_tensor *wide, const rt_tensor *narrow, const char *origin)
{
    const double *before = wide->data;
    const float *after = narrow->data;
    for (int64_t i = 0, count = rt_tensor_numel(wide); i < count; i++)
        if (isinf(after[i]) && !isinf(before[i]))
            raise_error(DG_ERROR_DTYPE, "%s holds %g, which does not fit the model's float32",
                        origin, before[i]);
}

/* Applies the implicit conversions. Any other dtype mismatch is left for the call to refuse. */
static void set_input(loader *load, int index, rt_tensor array, const char *origin)
{
    const dg_tensor_info *input = load->model->inputs[index];
    for (int i = 0; i < COUNT_OF(conversions) && input->has_dtype; i++) {
        if (array.dtype != conversions[i].stored || input->dtype != conversions[i].wanted)
            continue;
        rt_tensor converted = array_convert(scratch(), &array, input->dtype);
        if (array.dtype == DG_FLOAT64)
            expect_no_overflow(&array, &converted, origin);
        VEC_PUSH(scope_arena(), &load->notices,
                 arena_format(scope_arena(), "%s was converted from %s to %s", origin,
                              dg_dtype_name(conversions[i].stored), dg_dtype_name(input->dtype)));
        array = converted;
    }
    load->tensors[index] = tensor_from_descriptor(&array);
}

static int find_input(const dg_model_info *model, const char *name)
{
    for (int index = 0; name && index < model->input_count; index++)
        if (strcmp(model->inputs[index]->name, name) == 0)
            return index;
    return -1;
}

static const char *proto_path(const loader *load, int number)
{
    return arena_format(scratch(), "%s/input_%d.pb", load->path, number);
}

/* A tensor is matched to an input by its name, or failing that by its file's number. */
static void load_protos(loader *load)
{
    int count = load->model->input_count;
    if (access(proto_path(load, count), F_OK) == 0)
        raise_error(DG_ERROR_INPUT, "%s is one too many: the model has %d input%s",
                    proto_path(load, count), count, count == 1 ? "" : "s");
    for (int number = 0; number < count; number++) {
        const char *path = proto_path(load, number);
        if (access(path, F_OK) != 0 && errno == ENOENT)
            raise_error(DG_ERROR_INPUT, "%s is missing: the model has %d inputs", path, count);
        const char *name = NULL;
        const dg_tensor *tensor = onnx_read_tensor_file(path, &name);
        int index = find_input(load->model, name) < 0 ? number : find_input(load->model, name);
        if (load->tensors[index])
            raise_error(DG_ERROR_INPUT, "%s is a second tensor for the input %s", path,
                        load->model->inputs[index]->name);
        set_input(load, index, array_convert(scratch(), &tensor->plain, tensor->dtype), path);
    }
}

static void expect_all_inputs(const loader *load, const array_set *set)
{
    text missing = {.owner = scratch()};
    int count = 0;
    for (int index = 0; index < load->model->input_count; index++) {
        const char *name = load->model->inputs[index]->name;
        if (!array_set_find(set, name))
            text_format(&missing, "%s%s", count++ ? ", " : "", name);
    }
    if (count == 0)
        return;
    text present = {.owner = scratch()};
    for (int i = 0; i < set->entries.count; i++)
        text_format(&present, "%s%s", i ? ", " : "", set->entries.items[i].name);
    bool has_slash = strchr(text_string(&missing), '/') != NULL;
    raise_error(DG_ERROR_INPUT, "%s lacks the input%s %s; it holds %s%s", load->path,
                count == 1 ? "" : "s", text_string(&missing),
                set->entries.count ? text_string(&present) : "no .npy arrays",
                has_slash && set->is_folder ? " (a name with a slash needs an .npz file)" : "");
}

/* A single unnamed array can only be meant for a model's only input. */
static bool is_sole_input(const loader *load, const array_set *set)
{
    if (load->model->input_count != 1 || set->entries.count != 1 || set->is_folder)
        return false;
    return !set->archive || strcmp(set->entries.items[0].name, "arr_0") == 0;
}

static void load_arrays(loader *load, array_set *set)
{
    if (is_sole_input(load, set))
        set->entries.items[0].name = load->model->inputs[0]->name;
    expect_all_inputs(load, set);
    for (int i = 0; i < set->entries.count; i++) {
        const array_entry *entry = &set->entries.items[i];
        int index = find_input(load->model, entry->name);
        if (index >= 0)
            set_input(load, index, array_set_read(scratch(), set, entry), entry->origin);
        else
            VEC_PUSH(scope_arena(), &load->notices,
                     arena_format(scope_arena(), "%s is not an input of the model, and is not used",
                                  entry->origin));
    }
}

dg_status dg_inputs_load(const dg_model *model, const char *path, const dg_inputs **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(model);
    EXPECT_NOT_NULL(path);
    EXPECT_NOT_NULL(out);
    loader load = {.model = dg_model_get_info(model), .path = path};
    load.tensors = ARENA_ARRAY(scope_arena(), dg_tensor *, load.model->input_count);
    array_set set = array_set_open(scratch(), path);
    bool has_arrays = false;
    for (int i = 0; i < set.entries.count; i++)
        has_arrays |= find_input(load.model, set.entries.items[i].name) >= 0;
    if (set.is_folder && !has_arrays && access(proto_path(&load, 0), F_OK) == 0)
        load_protos(&load);
    else
        load_arrays(&load, &set);

    dg_inputs *inputs = ARENA_NEW(scope_arena(), dg_inputs);
    for (int i = 0; i < load.notices.count; i++)
        load.notices.items[i] = arena_strdup(scope_arena(), printable(load.notices.items[i]));
    *inputs = (dg_inputs){load.tensors, load.notices.count, load.notices.items};
    *out = inputs;
    return DG_OK;
}

static void remove_path(void *path)
{
    (void)remove(path);
}

dg_status dg_outputs_save(dg_tensor *const *outputs, int count, const char *folder)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(folder);
    if (count > 0)
        EXPECT_NOT_NULL(outputs);
    char *new_folder = access(folder, F_OK) == 0 ? NULL : arena_strdup(scratch(), folder);
    file_make_folders(folder);
    if (new_folder)
        arena_defer(scratch(), remove_path, new_folder);

    char **paths = ARENA_ARRAY(scratch(), char *, count);
    char **temporary_paths = ARENA_ARRAY(scratch(), char *, count);
    for (int i = 0; i < count; i++) {
        paths[i] = arena_format(scratch(), "%s/output_%d.npy", folder, i);
        struct stat status;
        if (stat(paths[i], &status) == 0 && S_ISDIR(status.st_mode))
            raise_error(DG_ERROR_UNWRITABLE, "cannot write %s: %s", paths[i], strerror(EISDIR));
        temporary_paths[i] = arena_format(scratch(), "%s.part", paths[i]);
        model_files_expect_not_loaded(paths[i], false);
        model_files_expect_not_loaded(temporary_paths[i], false);
        arena_defer(scratch(), remove_path, temporary_paths[i]);
        save_array(outputs[i], temporary_paths[i]);
    }
    for (int i = 0; i < count; i++)
        if (rename(temporary_paths[i], paths[i]) != 0)
            raise_error(DG_ERROR_UNWRITABLE, "cannot write %s: %s", paths[i], strerror(errno));
    if (new_folder)
        arena_undefer(scratch(), new_folder);
    return DG_OK;
}
