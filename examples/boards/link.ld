/* Everything lies in 16 MB of RAM at board_origin. Data gets pages of its own, which keeps QEMU fast. */
ENTRY(board_reset)
SECTIONS {
    .vectors 0 : { KEEP(*(.vectors)) }
    . = board_origin;
    .text : { KEEP(*(.reset)) *(.text*) }
    .rodata : { *(.rodata* .srodata*) }
    .data ALIGN(4096) : { *(.data* .sdata*) }
    .bss : { *(.bss* .sbss* COMMON) }
    board_heap = ALIGN(4096);
    board_stack = board_origin + 0x1000000;
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame*) }
}
