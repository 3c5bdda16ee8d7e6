/*
 * Runs the model exported as "net" on QEMU's Arm and RISC-V boards, for board.py. It reads job.bin and writes
 * results.bin. It calls no library, so whatever else is linked or runs belongs to the model.
 */
#include <stdint.h>

int net_predict(const void *input, float *output, void *arena);
int net_selftest(void *arena) __attribute__((weak));

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x20 };   /* semihosting calls */
enum { DONE, FAULT = 3, SELFTEST_FAILED = 4 };         /* exit statuses */
enum { FENCE_BYTES = 256, STACK_WORDS = 16384, PAINT = 0x5A };

extern uint8_t board_heap[], board_stack[];
void board_main(void), board_reset(void), board_fault(void);

#ifdef __riscv
__asm__(".section .reset, \"ax\"\n"
        ".option arch, +zicsr\n"
        ".globl board_reset\n"
        "board_reset: la sp, board_stack\n la t0, board_trap\n csrw mtvec, t0\n j board_main\n"
        ".balign 4\n"
        "board_trap: j board_fault\n"
        ".balign 16\n .option push\n .option norvc\n"
        "board_host: slli zero, zero, 0x1f\n ebreak\n srai zero, zero, 7\n ret\n"
        ".option pop\n .text");
uintptr_t board_host(uintptr_t call, const uintptr_t *arguments);
#define READ_CLOCK(ticks) __asm__ volatile("csrr %0, minstret" : "=r"(ticks)::"memory")
#else
__attribute__((section(".vectors"), used)) static void *const vectors[] = {
    board_stack, board_reset, board_fault, board_fault};

void board_reset(void)
{
#ifdef __ARM_ARCH_6M__
    *(volatile uint32_t *)0xE000ED14 |= 8; /* CCR: the board's M3 faults on unaligned access, as an M0 does */
#endif
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: switch the FPU on */
#endif
    __asm__ volatile("dsb\n isb");
    board_main();
}

static uintptr_t board_host(uintptr_t call, const uintptr_t *arguments)
{
    register uintptr_t r0 __asm__("r0") = call;
    register const uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
#define READ_CLOCK(ticks) ticks = *(volatile uint32_t *)COUNTER
#endif

static uintptr_t board_call(uintptr_t call, uintptr_t a, uintptr_t b, uintptr_t c)
{
    const uintptr_t arguments[] = {a, b, c};
    return board_host(call, arguments);
}

static void board_exit(int status) { board_call(EXIT, 0x20026, status, 0); }

void board_fault(void) { board_exit(FAULT); }

/* A block between fences. All of it is painted, as a model may expect nothing of its arena. */
static uint8_t *board_block(uint8_t **heap, uint32_t bytes, uint32_t offset)
{
    uint8_t *const block = *heap + FENCE_BYTES + offset;
    for (volatile uint8_t *p = *heap; p < block + bytes + FENCE_BYTES; p++) *p = PAINT;
    *heap += (offset + bytes + 2 * FENCE_BYTES + 15) & ~15u;
    return block;
}

static uint32_t board_strays(const volatile uint8_t *block, uint32_t bytes)
{
    uint32_t count = 0;
    for (int i = 0; i < FENCE_BYTES; i++) count += (block[-1 - i] != PAINT) + (block[bytes + i] != PAINT);
    return count;
}

static int board_nothing(const void *input, float *output, void *arena) { return 0; }

struct result { int32_t label; uint32_t ticks, stack_bytes, strays; };

static __attribute__((noipa)) void board_measure(int (*predict)(const void *, float *, void *), void *input,
                                                 void *output, void *arena, int paints, struct result *result)
{
    uint32_t *top, before, after;
#ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(top));
#else
    __asm__ volatile("mov %0, sp" : "=r"(top));
#endif
    volatile uint32_t *const bottom = paints ? top - STACK_WORDS : top, *p;
    for (p = bottom; p < top; p++) *p = PAINT * 0x01010101u;
    READ_CLOCK(before);
    result->label = predict(input, output, arena);
    READ_CLOCK(after);
    for (p = bottom; p < top && *p == PAINT * 0x01010101u;) p++;
    result->ticks = after - before;
    result->stack_bytes = 4 * (top - p);
}

void board_main(void)
{
    struct { uint32_t samples, item_bytes, input_bytes, output_bytes, arena_bytes, checks; } job;
    const uintptr_t from = board_call(OPEN, (uintptr_t) "job.bin", 1, 7);
    const uintptr_t to = board_call(OPEN, (uintptr_t) "results.bin", 5, 11);
    board_call(READ, from, (uintptr_t)&job, sizeof job);

    /* Inputs and outputs are aligned no better than their types promise. */
    uint8_t *heap = board_heap;
    uint8_t *const input = board_block(&heap, job.input_bytes, job.item_bytes);
    uint8_t *const output = board_block(&heap, job.output_bytes, 4);
    uint8_t *const arena = board_block(&heap, job.arena_bytes, 0);
    if (job.checks && net_selftest && net_selftest(arena)) board_exit(SELFTEST_FAILED);

    struct result idle, result;
    board_measure(board_nothing, input, output, arena, 0, &idle);
    for (uint32_t i = 0; i < job.samples; i++) {
        board_call(READ, from, (uintptr_t)input, job.input_bytes);
        board_measure(net_predict, input, output, arena, job.checks && i < 4, &result);
        result.ticks -= idle.ticks;
        result.strays = board_strays(input, job.input_bytes) + board_strays(output, job.output_bytes) +
                        board_strays(arena, job.arena_bytes);
        board_call(WRITE, to, (uintptr_t)&result, sizeof result);
        board_call(WRITE, to, (uintptr_t)output, job.output_bytes);
    }
    board_exit(DONE);
}
