/* Loops that measure a core's peak FMA rate and memory bandwidth, for machine.py. */
#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

/* Enough independent sums to hide the latency of every unit. */
#if defined(__aarch64__)
#define SUMS 24
#else
#define SUMS 12
#endif

/* One stream of reads leaves part of a core's bandwidth unused. */
#define STREAMS 4

typedef float vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(float))));

int64_t multiply_add(int64_t rounds, float *result);
void read_memory(const float *data, int64_t count, float *result);

/* Returns the number of floating-point operations. */
int64_t multiply_add(int64_t rounds, float *result)
{
    vector factor = (vector){0} + *result;
    vector sums[SUMS];
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        sums[i] = factor + (float)i;
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * factor + factor;
    }
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        *result += sums[i][0] + sums[i][VECTOR_BYTES / sizeof(float) - 1];
    return rounds * SUMS * 2 * (int64_t)(VECTOR_BYTES / sizeof(float));
}

void read_memory(const float *data, int64_t count, float *result)
{
    const vector *vectors = (const vector *)data;
    int64_t length = count / (int64_t)(VECTOR_BYTES / sizeof(float)) / STREAMS;
    vector sums[STREAMS] = {0};
    for (int64_t i = 0; i < length; i++) {
#pragma GCC unroll 4
        for (int stream = 0; stream < STREAMS; stream++)
            sums[stream] += vectors[stream * length + i];
    }
    for (int stream = 0; stream < STREAMS; stream++)
        *result += sums[stream][0] + sums[stream][VECTOR_BYTES / sizeof(float) - 1];
}
