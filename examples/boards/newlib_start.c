/* Start-up code for QEMU's mps2-an386 board, a Cortex-M4 with a floating-point unit. */
#include <stdint.h>

extern void _start(void);

static void reset(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: switch the FPU on */
    __asm__ volatile("dsb\n isb");
    _start();
}

/* The first stack pointer, then the reset handler. */
__attribute__((section(".vectors"), used)) const uintptr_t vectors[] = {0x20400000, (uintptr_t)reset};
