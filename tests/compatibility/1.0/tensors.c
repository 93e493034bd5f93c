/* Ops, indexing, autograd and modes, through the macros. It is built both as C and as C++. */
#include <dimguard/dimguard.h>

#include "check.h"

static void print(const char *label, dg_tensor *tensor)
{
    dg_tensor *flat = dg_reshape(dg_to(tensor, DG_FLOAT64), DG_SHAPE(-1));
    double values[16];
    int64_t count = dg_int_value(dg_numel(flat));
    CHECK(dg_read(flat, values, (size_t)count * sizeof *values));
    printf("%s:", label);
    for (int64_t i = 0; i < count; i++)
        printf(" %g", values[i]);
    printf("\n");
}

static void count_on_fakes(void *unused)
{
    (void)unused;
    dg_int n = dg_fake_dim("n", 1, 64, 8);
    dg_tensor *x = dg_zeros(DG_SHAPE(n, 4), DG_FLOAT16);
    dg_int joined = dg_size(dg_cat(DG_TENSORS(x, x), 0), 0);
    printf("fake: %d, proven: %d\n", dg_is_fake(x),
           dg_is_proven(dg_compare(joined, DG_EQ, dg_int_mul(n, 2))));
}

int main(void)
{
    CHECK(dg_scope_begin());
    dg_tensor *x = dg_to(dg_reshape(dg_arange(0, 6, 1), DG_SHAPE(2, 3)), DG_FLOAT32);
    print("x[..., 1:]", dg_getitem(x, DG_INDICES(DG_ELLIPSIS, DG_SLICE(1, DG_END, 1))));
    print("x @ x.T", dg_matmul(x, dg_t(x)));
    print("top", dg_topk(x, 1, -1, true).indices);
    print("by name",
          dg_op_call(dg_op_find("aten::mul.Tensor"), dg_box_tensor(x), dg_box_float(2)).items[0]);

    dg_tensor *leaf = dg_set_requires_grad(dg_clone(x), true);
    CHECK(dg_backward(dg_sum(dg_mul(leaf, leaf), DG_ALL_AXES, false), NULL));
    print("gradient", dg_grad(leaf));

    CHECK(dg_inference_mode_begin(true));
    dg_tensor *made_inside = dg_ones(DG_SHAPE(2), DG_FLOAT32);
    CHECK(dg_mode_end());
    CHECK(dg_with_fake_mode(NULL, count_on_fakes, NULL));
    dg_zero_(made_inside);
    printf("%s\n", dg_status_name(dg_scope_end()));
    return 0;
}
