/* A minimal ELF loader, which makes a compiled object runnable without LLVM or a system linker. */
#ifndef DIMGUARD_RUNTIME_LOADER_H
#define DIMGUARD_RUNTIME_LOADER_H

#include "runtime/dispatch.h"

/* Loads a relocatable ELF object for this machine that holds only code and constants, and calls
 * nothing but a few functions of the C library. The buffer's `data` is the function RT_ENTRY_NAME,
 * and its reference is the caller's. Raises DG_ERROR_DAMAGED for any other object. */
rt_buffer *rt_load_object(const void *object, size_t bytes);

/* The code lives until the arena is cleared. */
rt_guard_fn rt_load_guards(arena *owner, file_bytes object);

#endif
