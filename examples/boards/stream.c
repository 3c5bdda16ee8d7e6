/*
 * A device that listens: it pushes the readings in readings.bin, and prints each event as the reading's
 * number, the class and its probability. On the emulated Cortex-M4 a last line has the timer's ticks.
 */
#include <stdio.h>

#include "net.h"

#ifndef READING
#define READING float /* int16_t for an export with counts */
#endif
#if NET_CLASS_COUNT
#define RESULT stream.smoothed[event]
#else
#define RESULT stream.latest[0]
#endif
#ifdef __ARM_ARCH_7EM__
#define TIMER (*(volatile uint32_t *)0x40028018)
#else
#define TIMER 0
#endif

static net_stream stream;
static unsigned char arena[NET_STREAM_ARENA_BYTES] __attribute__((aligned(16)));

int main(void)
{
    if (net_stream_selftest(&stream, arena)) return 4;
    net_stream_init(&stream);

    FILE *file = fopen("readings.bin", "rb");
    READING reading[NET_READING_SIZE];
    double ticks = 0;
    for (long position = 0; fread(reading, sizeof reading, 1, file) == 1; position++) {
        const uint32_t before = TIMER;
        const int event = net_stream_push(&stream, reading, arena);
        ticks += TIMER - before;
        if (event >= 0) printf("%ld %d %.9g\n", position, event, (double)RESULT);
    }
    printf("%.0f\n", ticks);
    return fclose(file);
}
