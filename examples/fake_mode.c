/* Checks a 100 GB network on a GPU that need not exist, in a few megabytes. */
#include <stdio.h>

#include <dimguard/dimguard.h>

#define WIDTH 50000
#define LAYERS 20

static dg_tensor *on_gpu(dg_shape sizes)
{
    return dg_to_device(dg_zeros(sizes, DG_BFLOAT16), "cuda");
}

static void check_network(void *user)
{
    (void)user;
    dg_int batch = dg_fake_dim("batch", 1, 64, 8); /* From 1 to 64; branches are decided at 8. */
    dg_tensor *x = on_gpu(DG_SHAPE(batch, WIDTH));
    for (int layer = 0; layer < LAYERS; layer++)
        x = dg_gelu(dg_linear(x, on_gpu(DG_SHAPE(WIDTH, WIDTH)), NULL));
    printf("the output is %s[%s, %s] on cuda:%d\n", dg_dtype_name(dg_dtype_of(x)),
           dg_int_text(dg_size(x, 0)), dg_int_text(dg_size(x, 1)), dg_gpu_of(x));
    printf("its infinities number %s\n", dg_int_text(dg_size(dg_nonzero(dg_isinf(x)), 0)));
}

int main(void)
{
    if (dg_with_fake_mode(NULL, check_network, NULL) == DG_OK)
        return 0;
    (void)fprintf(stderr, "%s: %s\n", dg_last_error()->where, dg_last_error()->message);
    return 1;
}
