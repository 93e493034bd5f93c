#include <math.h>

#include "codegen/llvm/llvm.h"
#include "runtime/abi.h"
#include "runtime/loader.h"
#include "tests/support/testing.h"

/* callee(x) + 0.1, which refers to an import and to a constant. */
static file_bytes compile_object(const char *entry, const char *callee)
{
    loop_function *fn = loop_function_new(scratch(), DG_FLOAT64);
    loop_value *called = loop_library(fn, callee, loop_parameter(fn, DG_FLOAT64), NULL);
    loop_return(fn, loop_with_number(fn, LOOP_ADD, called, 0.1));
    llvm_target host = llvm_host(scratch());
    return llvm_compile(llvm_compiler_new(scratch(), &host), scratch(), &(llvm_source){entry, fn},
                        1, LLVM_OUTPUT_OBJECT);
}

TEST(loaded_code_reaches_its_constants_and_imports)
{
    file_bytes object = compile_object(RT_ENTRY_NAME, "tanh");
    const rt_buffer *code = rt_buffer_defer(scratch(), rt_load_object(object.data, object.size));
    double (*function)(double) = NULL;
    memcpy((void *)&function, (const void *)&code->data, sizeof function);
    assert_true(fabs(function(0.5) - (tanh(0.5) + 0.1)) < 1e-15);
}

TEST(other_imports_and_a_missing_entry_are_refused)
{
    file_bytes object = compile_object(RT_ENTRY_NAME, "lgamma");
    assert_raises(DG_ERROR_DAMAGED, rt_load_object(object.data, object.size));
    assert_contains(dg_last_error()->message, "lgamma");
    object = compile_object("other", "tanh");
    assert_raises(DG_ERROR_DAMAGED, rt_load_object(object.data, object.size));
}

static dg_status try_loading(const unsigned char *bytes, size_t size)
{
    CATCH(frame)
        return error_status();
    rt_buffer_release(rt_load_object(arena_copy(scratch(), bytes, size), size));
    return DG_OK;
}

TEST(a_cut_or_changed_object_never_crashes_the_loader)
{
    file_bytes object = compile_object(RT_ENTRY_NAME, "tanh");
    unsigned char *bytes = arena_copy(scratch(), object.data, object.size);
    for (size_t place = 0; place < object.size; place++) {
        assert_status(try_loading(bytes, place), DG_ERROR_DAMAGED);
        for (unsigned flip = 1; flip < 256; flip = flip * 8 + 7) {
            bytes[place] ^= flip;
            dg_status status = try_loading(bytes, object.size);
            assert_true(status == DG_OK || status == DG_ERROR_DAMAGED);
            bytes[place] ^= flip;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loaded_code_reaches_its_constants_and_imports),
        cmocka_unit_test(other_imports_and_a_missing_entry_are_refused),
        cmocka_unit_test(a_cut_or_changed_object_never_crashes_the_loader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
