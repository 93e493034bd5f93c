/* Replays every row of the tables of views, layouts and promotions, on real tensors and on fake
 * ones with concrete and symbolic sizes. */
#include <dimguard/dimguard.h>

#include "base/dtype.h"
#include "frontend/ops/unexported.h"
#include "tests/frontend/ops/sample.h"
#include "tests/support/tables.h"
#include "tests/support/testing.h"

typedef enum input_kind {
    REAL,
    FAKE,
    GROWING, /* Fake, and each size above 1 is a symbol that may be larger. */
    FREE,    /* Fake, and each size is a symbol from 0 up. Strides and offsets are symbols too. */
} input_kind;

typedef struct replay {
    json_t *row;
    input_kind kind;
    dg_dtype dtype;
    int symbols;
} replay;

static bool agrees_on(bool (*agrees)(replay *self), replay self)
{
    if (self.kind == REAL)
        return agrees(&self);
    dg_fake_options options = {.size = sizeof options};
    assert_ok(dg_shape_env_new(&options.environment));
    assert_ok(dg_fake_mode_begin(&options));
    bool agreed = agrees(&self);
    assert_ok(dg_mode_end());
    dg_shape_env_free(options.environment);
    return agreed;
}

static bool agrees_up_to(input_kind last, bool (*agrees)(replay *self), json_t *row)
{
    for (input_kind kind = REAL; kind <= last; kind++) {
        if (!agrees_on(agrees, (replay){row, kind, DG_FLOAT32, 0})) {
            print_error("on inputs of kind %d, ", kind);
            return false;
        }
    }
    return true;
}

static dg_int number(replay *self, int64_t value, bool is_size)
{
    const char *name = arena_format(scratch(), "n%d", self->symbols++);
    if (self->kind == FREE)
        return dg_fake_dim(name, is_size ? 0 : value, value + 1, value);
    return self->kind == GROWING && is_size && value > 1
               ? dg_fake_dim(name, value, value + 8, value)
               : DG_INT(value);
}

static dg_tensor *strided(replay *self, json_t *spec, dg_dtype dtype)
{
    dg_shape sizes = list_at(spec, "sizes");
    dg_shape strides = list_at(spec, "strides");
    dg_int offset = number(self, int_at(spec, "offset", 0), false);
    for (int axis = 0; axis < sizes.rank; axis++) {
        sizes.sizes[axis] = number(self, sizes.sizes[axis].value, true);
        strides.sizes[axis] = number(self, strides.sizes[axis].value, false);
    }
    dg_tensor *storage = dg_ones(DG_SHAPE(int_at(spec, "storage", 0)), dtype);
    dg_tensor *x = dg_as_strided(storage, sizes, strides, offset);
    assert_ok(dg_tensor_status(x));
    assert_int_equal(dg_is_fake(x), self->kind != REAL);
    return x;
}

/* Strides count only where they are significant, and offsets where there are elements. */
static bool has_geometry(const dg_tensor *tensor, json_t *spec)
{
    dg_shape sizes = list_at(spec, "sizes");
    dg_shape strides = list_at(spec, "strides");
    bool is_alike = dg_tensor_status(tensor) == DG_OK && dg_rank(tensor) == sizes.rank;
    for (int axis = 0; is_alike && axis < sizes.rank; axis++)
        is_alike = dg_int_eq(dg_size(tensor, axis), sizes.sizes[axis]);
    if (!is_alike || dg_int_eq(dg_numel(tensor), 0))
        return is_alike;
    for (int axis = 0; axis < sizes.rank; axis++)
        is_alike &=
            sym_is(sizes.sizes[axis], 1) || dg_int_eq(dg_stride(tensor, axis), strides.sizes[axis]);
    return is_alike && dg_int_eq(dg_storage_offset(tensor), int_at(spec, "offset", 0));
}

static bool is_refused(const dg_tensor *tensor)
{
    dg_status status = dg_tensor_status(tensor);
    return status == DG_ERROR_SHAPE || status == DG_ERROR_ARGUMENT;
}

static dg_index index_from(json_t *item)
{
    if (json_is_integer(item))
        return DG_AT(json_integer_value(item));
    if (!json_is_array(item))
        return json_is_null(item) ? DG_NEW_AXIS : DG_ELLIPSIS;
    json_t *end = json_array_get(item, 1);
    return DG_SLICE(json_integer_value(json_array_get(item, 0)),
                    json_is_null(end) ? DG_END : json_integer_value(end),
                    json_integer_value(json_array_get(item, 2)));
}

static dg_tensor *getitem(dg_tensor *x, json_t *listed)
{
    int count = (int)json_array_size(listed);
    dg_index *items = ARENA_ARRAY(scratch(), dg_index, count);
    for (int i = 0; i < count; i++)
        items[i] = index_from(json_array_get(listed, i));
    return dg_getitem(x, ((dg_indices){count, items}));
}

static dg_tensor *squeeze(dg_tensor *x, json_t *args)
{
    dg_shape axes = list_at(args, "dims");
    if (axes.rank == 0 && json_is_array(json_object_get(args, "dims")))
        return op_apply(DG_HERE, op_find("aten::squeeze.dims"),
                        OP_ARGS(arg_tensor(x), arg_ints(&axes)));
    return axes.rank == 1 ? dg_squeeze(x, (int)axes.sizes[0].value) : dg_squeeze_axes(x, axes);
}

static dg_memory_format format_in(json_t *args)
{
    if (has_text(args, "format", "preserve"))
        return DG_PRESERVE_FORMAT;
    return has_text(args, "format", "contiguous") ? DG_CONTIGUOUS_FORMAT : DG_CHANNELS_LAST;
}

#define INT(key) ((int)int_at(args, key, 0))
#define LIST(key) list_at(args, key)
#define FOR_OP(name, call)                                                                         \
    if (has_text(row, "op", name))                                                                 \
    return call

static dg_tensor *single_view(json_t *row, json_t *args, dg_tensor *x)
{
    FOR_OP("view", dg_view(x, LIST("shape")));
    FOR_OP("reshape", dg_reshape(x, LIST("shape")));
    FOR_OP("flatten", dg_flatten(x, INT("start_dim"), INT("end_dim")));
    FOR_OP("unflatten", dg_unflatten(x, INT("dim"), LIST("shape")));
    FOR_OP("permute", dg_permute(x, LIST("dims")));
    FOR_OP("transpose", dg_transpose(x, INT("dim0"), INT("dim1")));
    FOR_OP("t", dg_t(x));
    FOR_OP("movedim", dg_movedim(x, LIST("source"), LIST("destination")));
    FOR_OP("squeeze", squeeze(x, args));
    FOR_OP("unsqueeze", dg_unsqueeze(x, INT("dim")));
    FOR_OP("expand", dg_expand(x, LIST("shape")));
    FOR_OP("select", dg_select(x, INT("dim"), INT("index")));
    FOR_OP("narrow", dg_narrow(x, INT("dim"), INT("start"), INT("length")));
    FOR_OP("slice",
           dg_slice(x, INT("dim"), INT("start"), int_at(args, "end", DG_END), INT("step")));
    FOR_OP("diagonal", dg_diagonal(x, INT("offset"), INT("dim1"), INT("dim2")));
    FOR_OP("unfold", dg_unfold(x, INT("dim"), INT("size"), INT("step")));
    FOR_OP("as_strided",
           dg_as_strided(x, LIST("sizes"), LIST("strides"), int_at(args, "offset", DG_OWN_OFFSET)));
    FOR_OP("contiguous", dg_contiguous_as(x, format_in(args)));
    FOR_OP("clone", dg_clone_as(x, format_in(args)));
    FOR_OP("getitem", getitem(x, json_object_get(args, "index")));
    raise_error(DG_ERROR_UNSUPPORTED, "the table has an op that this test does not know");
}

static dg_tensors views(json_t *row, json_t *args, dg_tensor *x)
{
    FOR_OP("chunk", dg_chunk(x, INT("chunks"), INT("dim")));
    FOR_OP("unbind", dg_unbind(x, INT("dim")));
    FOR_OP("split", json_object_get(args, "sizes")
                        ? dg_split_with_sizes(x, LIST("sizes"), INT("dim"))
                        : dg_split(x, INT("size"), INT("dim")));
    dg_tensor *view = single_view(row, args, x);
    return (dg_tensors){1, ARENA_COPY(scratch(), dg_tensor *, &view, 1)};
}

static bool view_agrees(replay *self)
{
    json_t *row = self->row;
    dg_tensor *x = strided(self, json_object_get(row, "input"), self->dtype);
    dg_tensors got = views(row, json_object_get(row, "args"), x);
    json_t *wanted = json_object_get(row, "results");
    if (!wanted)
        return got.count == 1 && is_refused(got.items[0]);
    bool is_alike = (size_t)got.count == json_array_size(wanted);
    for (int i = 0; is_alike && i < got.count; i++) {
        json_t *spec = json_array_get(wanted, i);
        is_alike = dg_shares_storage(got.items[i], x) ==
                       json_is_true(json_object_get(spec, "aliases_input")) &&
                   has_geometry(got.items[i], spec) && dg_dtype_of(got.items[i]) == self->dtype;
    }
    return is_alike;
}

static bool view_agrees_throughout(json_t *row)
{
    bool agreed = true;
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        agreed &= agrees_on(view_agrees, (replay){row, REAL, (dg_dtype)dtype, 0});
    /* A copy keeps the order of the strides, which free symbols do not have. */
    bool keeps_order = has_text(json_object_get(row, "args"), "format", "preserve");
    return agreed && agrees_up_to(keeps_order ? GROWING : FREE, view_agrees, row);
}

TEST(views_have_the_strides_of_pytorch)
{
    replay_table("views.jsonl", view_agrees_throughout);
}

static dg_tensor *conv2d(dg_tensor *x, dg_tensor *weight, json_t *args)
{
    CATCH(frame)
        return tensor_poison();
    op_window window = {.strides = LIST("stride"),
                        .dilations = LIST("dilation"),
                        .before = LIST("padding"),
                        .after = LIST("padding")};
    return op_convolution(x, weight, NULL, &window, sym_const(INT("groups")));
}

static dg_tensor *computed(json_t *row, json_t *args, dg_tensors inputs)
{
    dg_tensor *const *x = inputs.items;
    bool keeps = json_is_true(json_object_get(args, "keepdim"));
    FOR_OP("neg", dg_neg(x[0]));
    FOR_OP("exp", dg_exp(x[0]));
    FOR_OP("relu", dg_relu(x[0]));
    FOR_OP("add", dg_add(x[0], x[1]));
    FOR_OP("mul", dg_mul(x[0], x[1]));
    FOR_OP("div", dg_div(x[0], x[1]));
    FOR_OP("where", dg_where(x[0], x[1], x[2]));
    FOR_OP("sum", dg_sum(x[0], LIST("dims"), keeps));
    FOR_OP("amax", dg_amax(x[0], LIST("dims"), keeps));
    FOR_OP("cat", dg_cat(inputs, INT("dim")));
    FOR_OP("matmul", dg_matmul(x[0], x[1]));
    FOR_OP("softmax", dg_softmax(x[0], INT("dim")));
    FOR_OP("to", dg_to(x[0], dtype_named(json_string_value(json_object_get(args, "dtype")))));
    FOR_OP("conv2d", conv2d(x[0], x[1], args));
    raise_error(DG_ERROR_UNSUPPORTED, "the table has an op that this test does not know");
}

static bool layout_agrees(replay *self)
{
    json_t *row = self->row;
    json_t *inputs = json_object_get(row, "inputs");
    int count = (int)json_array_size(inputs);
    dg_tensor **x = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        x[i] = strided(self, json_array_get(inputs, i),
                       i == 0 && has_text(row, "op", "where") ? DG_BOOL : self->dtype);
    dg_tensor *got = computed(row, json_object_get(row, "args"), (dg_tensors){count, x});
    json_t *wanted = json_object_get(row, "result");
    return wanted ? has_geometry(got, wanted) : is_refused(got);
}

static bool layout_agrees_throughout(json_t *row)
{
    return agrees_up_to(GROWING, layout_agrees, row);
}

TEST(results_have_the_layouts_of_pytorch)
{
    replay_table("layouts.jsonl", layout_agrees_throughout);
}

static dg_tensor *operand(replay *self, size_t index)
{
    json_t *row = self->row;
    const char *name = json_string_value(json_array_get(json_object_get(row, "operands"), index));
    if (strcmp(name, "py:bool") == 0)
        return dg_bool(true);
    if (name[0] == 'p')
        return strcmp(name, "py:int") == 0 ? dg_integer(2) : dg_float(2.5);
    return dg_ones(name[0] == 'd' ? DG_SHAPE(number(self, 2, true)) : DG_NO_SIZES,
                   dtype_named(strchr(name, ':') + 1));
}

static dg_tensor *promoted(replay *self)
{
    json_t *row = self->row;
    dg_tensor *a = operand(self, 0);
    FOR_OP("sum", dg_sum(a, DG_ALL_AXES, false));
    FOR_OP("mean", dg_mean(a, DG_ALL_AXES, false));
    dg_tensor *b = operand(self, 1);
    FOR_OP("add", dg_add(a, b));
    FOR_OP("true_divide", dg_div(a, b));
    FOR_OP("floor_divide", dg_floor_divide(a, b));
    FOR_OP("pow", dg_pow(a, b));
    FOR_OP("eq", dg_eq(a, b));
    FOR_OP("where", dg_where(dg_ones(DG_SHAPE(2), DG_BOOL), a, b));
    raise_error(DG_ERROR_UNSUPPORTED, "the table has an op that this test does not know");
}

static bool promotion_agrees(replay *self)
{
    json_t *row = self->row;
    dg_tensor *got = promoted(self);
    if (json_object_get(row, "error"))
        return dg_tensor_status(got) == DG_ERROR_DTYPE;
    return dg_tensor_status(got) == DG_OK &&
           has_text(row, "dtype", dg_dtype_name(dg_dtype_of(got)));
}

static bool promotion_agrees_throughout(json_t *row)
{
    return agrees_up_to(GROWING, promotion_agrees, row);
}

TEST(dtypes_promote_as_in_pytorch)
{
    replay_table("promotion.jsonl", promotion_agrees_throughout);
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
