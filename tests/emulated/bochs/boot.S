/* The start of a ROM that takes the place of the BIOS and of Linux. It turns on 64-bit mode and
 * AVX-512, and calls system.c. There are no handlers, so a fault stops Bochs. */
#include "tests/emulated/bochs/machine.h"

#define CR0_PE_MP_NE_PG 0x80000023
#define CR4_PAE_OSFXSR_OSXMMEXCPT_OSXSAVE 0x40620
#define EFER 0xc0000080
#define EFER_SCE_LME 0x101
#define STAR 0xc0000081
#define LSTAR 0xc0000082
#define XCR0_X87_TO_ZMM 0xe7
#define CODE_SEGMENT 8
#define RED_ZONE 128
#define BOCHS_BLOCK 0x20000

    .section .reset, "ax"
    .code16
    ljmp $ROM >> 4, $start16 - ROM

    .text
start16:
    lgdtl %cs:descriptors - ROM
    mov $CR4_PAE_OSFXSR_OSXMMEXCPT_OSXSAVE, %eax
    mov %eax, %cr4
    mov $pages, %eax
    mov %eax, %cr3
    mov $EFER, %ecx
    mov $EFER_SCE_LME, %eax
    xor %edx, %edx
    wrmsr
    mov $CR0_PE_MP_NE_PG, %eax
    mov %eax, %cr0
    ljmpl $CODE_SEGMENT, $start64

    .code64
start64:
    /* Bochs 2.7 reads an image into consecutive blocks of the host's memory, yet gives those out in
     * the order of their first use. So the image must be the first memory to be used. */
    mov $IMAGE, %eax
1:  testb $0, (%rax)
    add $BOCHS_BLOCK, %eax
    cmp $MEMORY_END, %eax
    jb 1b

    mov $STAR, %ecx
    xor %eax, %eax
    mov $CODE_SEGMENT, %edx
    wrmsr
    mov $LSTAR, %ecx
    mov $on_syscall, %eax
    xor %edx, %edx
    wrmsr
    xor %ecx, %ecx
    mov $XCR0_X87_TO_ZMM, %eax
    xsetbv
    fninit
    mov $STACK, %esp
    call start_program

/* The program runs in ring 0 too, so this stays on its stack and returns by a jump. */
on_syscall:
    sub $RED_ZONE, %rsp
    .irp saved, rcx, r11, r9, r8, r10, rdx, rsi, rdi
    push %\saved
    .endr
    mov %rax, %rdi
    mov %rsp, %rsi
    call system_call
    .irp saved, rdi, rsi, rdx, r10, r8, r9, r11, rcx
    pop %\saved
    .endr
    add $RED_ZONE, %rsp
    jmp *%rcx

/* All are marked as accessed and dirty, since a ROM cannot be written. */
    .section .rodata
    .balign 4096
pages:
    .quad gigabytes + 0x63
    .balign 4096
gigabytes:
    .quad 0xe3 /* The first is at its own address. */
    .balign 4096
segments:
    .quad 0, 0x00af9b000000ffff
descriptors:
    .word descriptors - segments - 1
    .long segments

    .section .note.GNU-stack
