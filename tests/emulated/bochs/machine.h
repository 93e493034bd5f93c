/* The emulated machine's memory, from the bottom up. bochsrc and rom.ld repeat some of these. */
#ifndef DIMGUARD_TESTS_EMULATED_BOCHS_MACHINE_H
#define DIMGUARD_TESTS_EMULATED_BOCHS_MACHINE_H

#define ROM 0xf0000
#define STACK 0x400000 /* It grows down, and a static program is linked to start here. */
#define BREAK 0x800000
#define IMAGE 0x1000000 /* The program's file and then its input. Mappings follow. */
#define OUTPUT 0x6000000
#define MEMORY_END 0x8000000

#endif
