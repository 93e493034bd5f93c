/* The part of loading that depends on the instruction set. */
#ifndef DIMGUARD_RUNTIME_RELOCATE_H
#define DIMGUARD_RUNTIME_RELOCATE_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#define RT_ELF_MACHINE EM_X86_64
#else
#define RT_ELF_MACHINE EM_AARCH64
#endif

#define RT_JUMP_BYTES 16

/* Writes code that jumps to any address, for calls that cannot reach that far. */
void rt_write_jump(char *address, uint64_t target);

/* Applies a relocation to the four bytes at `address`. False if the type is unknown. */
bool rt_relocate(uint32_t type, char *address, uint64_t target);

#endif
