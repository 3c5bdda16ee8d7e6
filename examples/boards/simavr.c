/*
 * Runs the model exported as "net" on simavr's ATmega2560, for board.py. The samples come from inputs.bin, by
 * way of flash. Results leave through the serial port as lines of hex, laid out as qemu.c writes them.
 */
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>

#include "net.h"

enum { FENCE_BYTES = 16, PAINT = 0x5A };

__asm__(".section .text.samples, \"a\"\nboard_samples: .incbin \"inputs.bin\"\n.balign 2\n.text");
extern const uint8_t board_samples[];
extern uint8_t __heap_start[];
int net_selftest(void *arena) __attribute__((weak));

static struct {
    uint8_t fence0[FENCE_BYTES], input[INPUT_BYTES], fence1[FENCE_BYTES], output[4 * NET_OUTPUT_SIZE];
    uint8_t fence2[FENCE_BYTES], arena[NET_ARENA_BYTES], fence3[FENCE_BYTES];
} memory;
static volatile uint16_t overflows;

ISR(TIMER1_OVF_vect) { overflows++; }

static void put(char character)
{
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = character;
}

static void send(const void *bytes, uint16_t count)
{
    for (const uint8_t *p = bytes; count--; p++) {
        put('='), put("0123456789abcdef"[*p >> 4]), put("0123456789abcdef"[*p & 15]);
        if (count % 16 == 0) put('\n');
    }
}

static void stop(void)
{
    cli();
    sleep_mode();
}

int main(void)
{
    UCSR0B = _BV(TXEN0);
    TIMSK1 = _BV(TOIE1);
    sei();
    for (uint16_t i = 0; i < sizeof memory; i++) ((uint8_t *)&memory)[i] = PAINT;
    if (net_selftest && net_selftest(memory.arena)) put('!'), put('\n'), stop();

    uint32_t from = pgm_get_far_address(board_samples);
    for (uint16_t sample = 0; sample < SAMPLES; sample++) {
        struct { int32_t label; uint32_t cycles, stack_bytes, strays; } result = {0};
        for (uint16_t i = 0; i < INPUT_BYTES; i++) memory.input[i] = pgm_read_byte_far(from++);
        volatile uint8_t *const top = (uint8_t *)SP, *p;
        for (p = __heap_start; p < top; p++) *p = PAINT;
        overflows = TCNT1 = 0;
        TCCR1B = _BV(CS10);
        result.label = net_predict((void *)memory.input, (float *)memory.output, memory.arena);
        cli();
        const uint16_t ticks = TCNT1;
        result.cycles = (uint32_t)overflows << 16 | ticks;
        TCCR1B = 0;
        sei();
        for (p = __heap_start; p < top && *p == PAINT;) p++;
        result.stack_bytes = top - p + 1;
        for (uint8_t i = 0; i < FENCE_BYTES; i++)
            result.strays += (memory.fence0[i] != PAINT) + (memory.fence1[i] != PAINT) +
                             (memory.fence2[i] != PAINT) + (memory.fence3[i] != PAINT);
        send(&result, sizeof result);
        send(memory.output, sizeof memory.output);
    }
    stop();
}
