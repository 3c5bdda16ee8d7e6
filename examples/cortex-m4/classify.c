/*
 * Runs the model exported as "net" over the samples in inputs.bin, on a host or on the emulated board.
 * It writes outputs.bin and labels.bin, and on the board prints the instructions of one prediction.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

#ifdef __ARM_ARCH_7EM__
/* With -icount shift=0, QEMU's SysTick counts down once in 40 instructions. */
static volatile uint32_t *const systick = (volatile uint32_t *)0xE000E010;

static void start_clock(void)
{
    systick[1] = 0xFFFFFF;
    systick[2] = 0;
    systick[0] = 5;
    while (systick[2] == 0) {
    }
}

static unsigned long instructions(void) { return 40ul * (0xFFFFFF - systick[2]); }
#else
static void start_clock(void) {}
static unsigned long instructions(void) { return 0; }
#endif

int main(void)
{
    /* Blocks of exactly the stated sizes, so that a sanitizer sees any access beyond them. */
    void *arena = malloc(NET_ARENA_BYTES);
    float *input = malloc(NET_INPUT_SIZE * sizeof(float)), *output = malloc(NET_OUTPUT_SIZE * sizeof(float));
    FILE *inputs = fopen("inputs.bin", "rb"), *outputs = fopen("outputs.bin", "wb");
    FILE *labels = fopen("labels.bin", "wb");
    unsigned long spent = 0;
    if (!arena || !input || !output || !inputs || !outputs || !labels) return 1;
    if (net_selftest(arena) != 0) {
        fputs("The self-test failed.\n", stderr);
        return 2;
    }
    for (int first = 1; fread(input, sizeof(float), NET_INPUT_SIZE, inputs) == NET_INPUT_SIZE; first = 0) {
        if (first) start_clock();
        const unsigned long before = first ? instructions() : 0;
        const int32_t label = net_predict(input, output, arena);
        if (first) spent = instructions() - before;
        fwrite(output, sizeof(float), NET_OUTPUT_SIZE, outputs);
        fwrite(&label, sizeof label, 1, labels);
    }
    printf("%lu\n", spent);
    free(arena);
    free(input);
    free(output);
    return fclose(inputs) | fclose(outputs) | fclose(labels);
}
