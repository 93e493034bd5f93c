/* Replays the tables recorded from PyTorch, for the ops and arguments that the library has. */
#include <jansson.h>
#include <stdlib.h>

#include "tests/frontend/ops/sample.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

static void release_json(void *value)
{
    json_decref(value);
}

/* Calls `replay` on each row, and gives the number that it could replay. */
static int replay_table(const char *name, bool (*replay)(json_t *row, const char *line))
{
    const char *folder = getenv("DIMGUARD_TABLES");
    const char *path =
        arena_format(scratch(), "%s/%s", folder ? folder : TESTS_FOLDER "/tables", name);
    int replayed = 0;
    for (char *rest = (char *)file_contents(path); rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        json_t *row = json_loads(line, 0, NULL);
        assert_non_null(row);
        arena_defer(scratch(), release_json, row);
        assert_ok(dg_scope_begin());
        replayed += replay(row, line);
        dg_scope_end();
    }
    return replayed;
}

static bool has_text(json_t *object, const char *key, const char *wanted)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, wanted) == 0;
}

static int64_t int_at(json_t *object, const char *key, int64_t otherwise)
{
    json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

static dg_shape list_at(json_t *object, const char *key)
{
    json_t *values = json_object_get(object, key);
    dg_shape list = {.rank = (int)json_array_size(values)};
    for (int i = 0; i < list.rank; i++)
        list.sizes[i] = sym_const(json_integer_value(json_array_get(values, i)));
    return list;
}

static dg_tensor *strided(json_t *spec, dg_dtype dtype)
{
    int64_t length = int_at(spec, "storage", 0);
    dg_shape sizes = list_at(spec, "sizes");
    tensor_layout layout = {.offset = sym_const(int_at(spec, "offset", 0))};
    dg_shape strides = list_at(spec, "strides");
    memcpy(layout.strides, strides.sizes, sizeof layout.strides);
    shape own = shape_of(sizes.rank, sizes.sizes);
    return tensor_new_view(dg_tensor_new(dtype, 1, &length, NULL), &own, &layout, NULL);
}

/* Strides count only where they are significant, and offsets where there are elements. */
static bool has_geometry(const dg_tensor *tensor, json_t *spec, bool with_strides)
{
    dg_shape sizes = list_at(spec, "sizes");
    dg_shape strides = list_at(spec, "strides");
    shape wanted = shape_of(sizes.rank, sizes.sizes);
    bool is_alike = !tensor->poison && shape_same(&tensor->shape, &wanted);
    if (!is_alike || !with_strides || sym_is(shape_numel(&wanted), 0))
        return is_alike;
    for (int axis = 0; axis < sizes.rank; axis++)
        is_alike &= sym_is(sizes.sizes[axis], 1) ||
                    sym_same(tensor->layout.strides[axis], strides.sizes[axis]);
    return is_alike && sym_is(tensor->layout.offset, int_at(spec, "offset", 0));
}

static dg_tensor *squeezed(dg_tensor *x, json_t *args)
{
    dg_shape axes = list_at(args, "dims");
    return axes.rank == 1 ? dg_squeeze(x, (int)axes.sizes[0].value) : NULL;
}

/* NULL if the library has no such call. */
static dg_tensor *single_view(json_t *row, dg_tensor *x)
{
    json_t *args = json_object_get(row, "args");
    int axis = (int)int_at(args, "dim", 0);
    if (has_text(row, "op", "view"))
        return dg_view(x, list_at(args, "shape"));
    if (has_text(row, "op", "reshape"))
        return dg_reshape(x, list_at(args, "shape"));
    if (has_text(row, "op", "flatten"))
        return dg_flatten(x, (int)int_at(args, "start_dim", 0), (int)int_at(args, "end_dim", -1));
    if (has_text(row, "op", "permute"))
        return dg_permute(x, list_at(args, "dims"));
    if (has_text(row, "op", "transpose"))
        return dg_transpose(x, (int)int_at(args, "dim0", 0), (int)int_at(args, "dim1", 0));
    if (has_text(row, "op", "squeeze"))
        return squeezed(x, args);
    if (has_text(row, "op", "unsqueeze"))
        return dg_unsqueeze(x, axis);
    if (has_text(row, "op", "expand"))
        return dg_expand(x, list_at(args, "shape"));
    if (has_text(row, "op", "select"))
        return dg_select(x, axis, int_at(args, "index", 0));
    if (has_text(row, "op", "narrow"))
        return dg_narrow(x, axis, int_at(args, "start", 0), int_at(args, "length", 0));
    if (has_text(row, "op", "slice"))
        return dg_slice(x, axis, int_at(args, "start", 0), int_at(args, "end", DG_END),
                        int_at(args, "step", 1));
    if (has_text(row, "op", "unfold"))
        return dg_unfold(x, axis, int_at(args, "size", 0), int_at(args, "step", 0));
    if (has_text(row, "op", "contiguous") && has_text(args, "format", "contiguous"))
        return dg_contiguous(x);
    return has_text(row, "op", "clone") && has_text(args, "format", "preserve") ? dg_clone(x)
                                                                                : NULL;
}

static dg_tensors pieces(json_t *args, dg_tensor *x)
{
    int axis = (int)int_at(args, "dim", 0);
    return json_object_get(args, "sizes") ? dg_split_with_sizes(x, list_at(args, "sizes"), axis)
                                          : dg_split(x, int_at(args, "size", 0), axis);
}

static bool replay_view(json_t *row, const char *line)
{
    dg_tensor *x = strided(json_object_get(row, "input"), DG_FLOAT32);
    dg_tensor *single = single_view(row, x);
    if (!single && !has_text(row, "op", "split"))
        return false;
    dg_tensors got = single ? (dg_tensors){1, &single} : pieces(json_object_get(row, "args"), x);
    json_t *wanted = json_object_get(row, "results");
    bool is_alike = wanted ? (size_t)got.count == json_array_size(wanted)
                           : dg_tensor_status(got.items[0]) != DG_OK;
    for (int i = 0; wanted && is_alike && i < got.count; i++) {
        json_t *spec = json_array_get(wanted, i);
        is_alike = has_geometry(got.items[i], spec, true) &&
                   (got.items[i]->storage == x->storage) ==
                       json_is_true(json_object_get(spec, "aliases_input"));
    }
    if (!is_alike)
        fail_msg("differs from %s", line);
    return true;
}

TEST(views_have_the_strides_of_pytorch)
{
    assert_true(replay_table("views.jsonl", replay_view) > 800);
}

static dg_tensor *computed(json_t *row, dg_tensor **x, int count)
{
    json_t *args = json_object_get(row, "args");
    const char *name = json_string_value(json_object_get(row, "op"));
    const op_def *unary = op_find(arena_format(scratch(), "aten::%s", name));
    const op_def *binary = op_find(arena_format(scratch(), "aten::%s.Tensor", name));
    bool keeps = json_is_true(json_object_get(args, "keepdim"));
    if (has_text(row, "op", "where"))
        return dg_where(x[0], x[1], x[2]);
    if (has_text(row, "op", "sum"))
        return dg_sum(x[0], list_at(args, "dims"), keeps);
    if (has_text(row, "op", "amax"))
        return dg_amax(x[0], list_at(args, "dims"), keeps);
    if (has_text(row, "op", "cat"))
        return dg_cat(((dg_tensors){count, x}), (int)int_at(args, "dim", 0));
    if (has_text(row, "op", "matmul"))
        return dg_matmul(x[0], x[1]);
    if (has_text(row, "op", "softmax"))
        return dg_softmax(x[0], (int)int_at(args, "dim", 0));
    if (has_text(row, "op", "to"))
        return dg_to(x[0], dtype_named(json_string_value(json_object_get(args, "dtype"))));
    if (binary)
        return op_apply(name, binary, OP_ARGS(arg_tensor(x[0]), arg_tensor(x[1])));
    return unary ? op_apply(name, unary, OP_ARGS(arg_tensor(x[0]))) : NULL;
}

static bool replay_layout(json_t *row, const char *line)
{
    json_t *inputs = json_object_get(row, "inputs");
    int count = (int)json_array_size(inputs);
    dg_tensor **x = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        x[i] = strided(json_array_get(inputs, i),
                       i == 0 && has_text(row, "op", "where") ? DG_BOOL : DG_FLOAT32);
    dg_tensor *got = computed(row, x, count);
    json_t *wanted = json_object_get(row, "result");
    /* A cat is always contiguous here, where PyTorch keeps channels last. */
    if (got && !(wanted ? has_geometry(got, wanted, !has_text(row, "op", "cat")) : !!got->poison))
        fail_msg("differs from %s", line);
    return got != NULL;
}

TEST(results_have_the_layouts_of_pytorch)
{
    assert_true(replay_table("layouts.jsonl", replay_layout) > 450);
}

static dg_tensor *operand(json_t *row, size_t index)
{
    const char *name = json_string_value(json_array_get(json_object_get(row, "operands"), index));
    if (strcmp(name, "py:bool") == 0)
        return dg_bool(true);
    if (name[0] == 'p')
        return strcmp(name, "py:int") == 0 ? dg_integer(2) : dg_float(2.5);
    return dg_ones(name[0] == 'd' ? DG_SHAPE(2) : DG_NO_SIZES, dtype_named(strchr(name, ':') + 1));
}

static dg_tensor *promoted(json_t *row)
{
    dg_tensor *a = operand(row, 0);
    if (has_text(row, "op", "sum"))
        return dg_sum(a, DG_ALL_AXES, false);
    if (has_text(row, "op", "mean"))
        return dg_mean(a, DG_ALL_AXES, false);
    dg_tensor *b = operand(row, 1);
    if (has_text(row, "op", "add"))
        return dg_add(a, b);
    if (has_text(row, "op", "true_divide"))
        return dg_div(a, b);
    if (has_text(row, "op", "floor_divide"))
        return dg_floor_divide(a, b);
    if (has_text(row, "op", "pow"))
        return dg_pow(a, b);
    return has_text(row, "op", "eq") ? dg_eq(a, b) : dg_where(dg_ones(DG_SHAPE(2), DG_BOOL), a, b);
}

static bool replay_promotion(json_t *row, const char *line)
{
    dg_tensor *got = promoted(row);
    if (json_object_get(row, "error")
            ? dg_tensor_status(got) != DG_ERROR_DTYPE
            : got->poison || !has_text(row, "dtype", dg_dtype_name(got->dtype)))
        fail_msg("differs from %s", line);
    return true;
}

TEST(dtypes_promote_as_in_pytorch)
{
    assert_int_equal(replay_table("promotion.jsonl", replay_promotion), 3160);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_have_the_strides_of_pytorch),
        cmocka_unit_test(results_have_the_layouts_of_pytorch),
        cmocka_unit_test(dtypes_promote_as_in_pytorch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
