/* As much of Linux as a static runner needs. It has one thread, and never gets memory back. Every
 * file is a pipe, from the input that follows the program in the image, or to the output. */
#include <asm/prctl.h>
#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/emulated/bochs/machine.h"

#define PAGE 4096
#define PIPE 3
#define CONSOLE_PORT 0xe9
#define FS_BASE 0xc0000100

/* For boot.S. */
_Noreturn void start_program(uint32_t program_bytes, uint32_t input_bytes);
int64_t system_call(int64_t number, const uint64_t *arguments);

static uint64_t input, input_end, output_bytes, program_break, unmapped;

static void *at(uint64_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static uint64_t whole_pages(uint64_t bytes)
{
    return (bytes + PAGE - 1) / PAGE * PAGE;
}

/* Bochs takes as long for a word as for a byte. */
static void copy(uint64_t to, uint64_t from, uint64_t bytes)
{
    uint64_t words = bytes / 8;
    __asm__ volatile("rep movsq; mov %3, %%rcx; rep movsb"
                     : "+&D"(to), "+&S"(from), "+&c"(words)
                     : "r"(bytes % 8)
                     : "memory");
}

_Noreturn void start_program(uint32_t program_bytes, uint32_t input_bytes)
{
    const Elf64_Ehdr *file = at(IMAGE);
    /* NOLINTNEXTLINE(clang-analyzer-core.FixedAddressDereference) */
    const Elf64_Phdr *parts = at(IMAGE + file->e_phoff);
    for (const Elf64_Phdr *part = parts; part < parts + file->e_phnum; part++)
        if (part->p_type == PT_LOAD)
            copy(part->p_vaddr, IMAGE + part->p_offset, part->p_filesz);
    input = IMAGE + program_bytes;
    input_end = input + input_bytes;
    unmapped = whole_pages(input_end);
    program_break = BREAK;

    _Alignas(16) const struct {
        uint64_t count;
        const char *words[4];
        const char *environment[1];
        Elf64_auxv_t facts[5];
    } stack = {3,
               {"runner", "request", "reply"},
               .facts = {{AT_PHDR, {(uint64_t)parts}},
                         {AT_PHNUM, {file->e_phnum}},
                         {AT_PAGESZ, {PAGE}},
                         {AT_RANDOM, {IMAGE}}}};
    __asm__ volatile("mov %0, %%rsp; jmp *%1"
                     :
                     : "r"(&stack), "r"(file->e_entry), "d"(0)
                     : "memory");
    __builtin_unreachable();
}

static int64_t read_input(uint64_t to, uint64_t most)
{
    uint64_t bytes = most < input_end - input ? most : input_end - input;
    copy(to, input, bytes);
    input += bytes;
    return (int64_t)bytes;
}

static int64_t write_output(uint64_t descriptor, uint64_t from, uint64_t bytes)
{
    if (descriptor == PIPE) {
        if (bytes > MEMORY_END - OUTPUT - output_bytes)
            return -ENOSPC;
        copy(OUTPUT + output_bytes, from, bytes);
        output_bytes += bytes;
    } else {
        for (uint64_t i = 0; i < bytes; i++)
            __asm__ volatile("outb %0, %1" : : "a"(*(char *)at(from + i)), "N"(CONSOLE_PORT));
    }
    return (int64_t)bytes;
}

static int64_t map(uint64_t bytes, uint64_t flags)
{
    /* The runtime does without the address space that it would only reserve. */
    if (flags & MAP_NORESERVE || unmapped + bytes > OUTPUT)
        return -ENOMEM;
    unmapped += whole_pages(bytes);
    return (int64_t)(unmapped - whole_pages(bytes));
}

static int64_t describe_pipe(struct stat *status)
{
    *status = (struct stat){.st_mode = S_IFIFO};
    return 0;
}

/* Bochs' debugger takes over at the exchange, and saves the output. Without one, this faults. */
static _Noreturn void stop(uint64_t status)
{
    if (status == 0 && output_bytes > 0)
        __asm__ volatile("xchg %%bx, %%bx" : : "S"(OUTPUT), "d"(output_bytes));
    __builtin_trap();
}

int64_t system_call(int64_t number, const uint64_t *arguments)
{
    switch (number) {
    case SYS_openat:
        return PIPE;
    case SYS_fstat:
        return describe_pipe(at(arguments[1]));
    case SYS_newfstatat:
        return describe_pipe(at(arguments[2]));
    case SYS_read:
        return read_input(arguments[1], arguments[2]);
    case SYS_write:
        return write_output(arguments[0], arguments[1], arguments[2]);
    case SYS_mmap:
        return map(arguments[1], arguments[3]);
    case SYS_brk:
        /* It never shrinks, since memory that came back would have to be cleared. */
        if (arguments[0] > program_break && arguments[0] <= IMAGE)
            program_break = arguments[0];
        return (int64_t)program_break;
    case SYS_arch_prctl:
        if (arguments[0] != ARCH_SET_FS)
            return -EINVAL;
        __asm__ volatile("wrmsr" : : "c"(FS_BASE), "a"(arguments[1]), "d"(0));
        return 0;
    case SYS_close:
    case SYS_futex:
    case SYS_mprotect:
    case SYS_munmap:
        return 0;
    case SYS_exit_group:
        stop(arguments[0]);
    case SYS_tgkill: /* From abort, which would go on to halt the CPU for ever. */
        stop(1);
    default:
        return -ENOSYS;
    }
}
