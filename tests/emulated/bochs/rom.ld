/* A ROM of 64 KiB, whose last 16 bytes the CPU runs first. Its variables start as zeros. */
OUTPUT_FORMAT(binary)
SECTIONS {
    .bss 0x1000 (NOLOAD) : { *(.bss*) }
    .rom 0xf0000 : {
        *(.text*) *(.rodata*)
        . = 0xfff0;
        *(.reset)
        . = 0x10000;
    }
    /DISCARD/ : { *(*) }
}
