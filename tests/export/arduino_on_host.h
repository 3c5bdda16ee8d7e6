/*
 * Arduino's calls on this computer, with a made-up clock and an MPU-6050 that feels 0.5 g along x and turns about
 * z at 100 degrees a second. The sensor fails after READINGS readings. Each call of the model prints its input.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define F(text) text
static uint32_t now = 0xFFFF0000u; /* it soon wraps round */
static uint32_t micros() { return now += 4; }
static void yield() {}
static void delay(long ms) { if (ms >= 1000) exit(0); now += 1000 * ms; }

static struct {
    void begin(long) {}
    void println(const char *text) { printf("say %s\n", text); }
    void println(float value, int) { printf("say %g\n", value); }
} Serial;

struct Bus {
    uint8_t registers[128], at, written;
    int readings;
    void begin() { registers[0x6B] = 0x40; }
    void setClock(long) {}
    void beginTransmission(uint8_t address) { written = 0; if (address != 0x68) abort(); }
    void write(uint8_t byte) { if (written++) registers[at++] = byte; else at = byte; }
    int endTransmission(bool = true) { return readings < READINGS ? 0 : 2; }
    void put(int number, double value) { registers[number] = lround(value) >> 8, registers[number + 1] = lround(value); }
    int requestFrom(uint8_t, uint8_t count)
    {
        const bool is_awake = !(registers[0x6B] & 0x40);
        put(0x3B, is_awake * 0.5 * (16384 >> (registers[0x1C] >> 3)));
        put(0x47, is_awake * -100 * 131.0 / (1 << (registers[0x1B] >> 3)));
        printf("read %u\n", now - 0xFFFF0000u);
        return readings++, count;
    }
    int read() { return registers[at++]; }
};
static Bus Wire __attribute__((unused));

#include "net.h"
template <typename T> static void spy(const T *input)
{
    printf("input");
    for (int c = 0; c < NET_CHANNELS; c++) printf(" %g", (double)input[c]);
    puts("");
}
#define net_predict(input, ...) (spy(input), net_predict(input, __VA_ARGS__))
#define net_stream_push(stream, input, arena) (spy(input), net_stream_push(stream, input, arena))

void setup(), loop();
int main() { for (setup();;) loop(); }
