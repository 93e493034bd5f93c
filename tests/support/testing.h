/* What every C test includes. */
#ifndef DIMGUARD_TESTS_SUPPORT_TESTING_H
#define DIMGUARD_TESTS_SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/memory.h"

/* Defines a test that runs under a CATCH, so that it has a scratch arena and an error fails it. */
#define TEST(name)                                                                                 \
    static void name##_body(void);                                                                 \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        testing_run(name##_body);                                                                  \
    }                                                                                              \
    static void name##_body(void)

void testing_run(void (*body)(void));

/* Asserts that the statement raises an error of this kind. */
#define assert_raises(kind, ...)                                                                   \
    do {                                                                                           \
        CATCH(expected_) {                                                                         \
            testing_expect_status(error_status(), kind, __FILE__, __LINE__);                       \
            break;                                                                                 \
        }                                                                                          \
        __VA_ARGS__;                                                                               \
        testing_expect_status(DG_OK, kind, __FILE__, __LINE__);                                    \
    } while (0)

/* On a mismatch these print the latest error. */
#define assert_status(status, kind) testing_expect_status(status, kind, __FILE__, __LINE__)
#define assert_ok(status) assert_status(status, DG_OK)
void testing_expect_status(dg_status got, dg_status wanted, const char *file, int line);

#define assert_contains(whole, part) testing_expect_contains(whole, part, __FILE__, __LINE__)
void testing_expect_contains(const char *whole, const char *part, const char *file, int line);

/* Defines what the linker's --wrap=NAME puts in a function's place, and declares real_NAME. */
#define WRAPPED(type, name, ...)                                                                   \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                     \
    type wrapped_##name(__VA_ARGS__)

/* A seeded generator. Start one as `rng random = {seed}`. */
typedef struct rng {
    uint64_t state;
} rng;

int64_t rng_between(rng *random, int64_t min, int64_t max); /* Inclusive. */
double rng_uniform(rng *random, double min, double max);

#endif
