/* Runs the model exported as "net" over the samples in inputs.bin, and writes outputs.bin and labels.bin. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

#ifndef INPUT
#define INPUT float
#endif

int main(void)
{
    /* Blocks of exactly the stated sizes, so that a sanitizer sees any access beyond them. */
    void *arena = malloc(NET_ARENA_BYTES);
    INPUT *input = malloc(NET_INPUT_SIZE * sizeof(INPUT));
    float *output = malloc(NET_OUTPUT_SIZE * sizeof(float));
    FILE *inputs = fopen("inputs.bin", "rb"), *outputs = fopen("outputs.bin", "wb");
    FILE *labels = fopen("labels.bin", "wb");
    if (!arena || !input || !output || !inputs || !outputs || !labels) return 1;
    if (net_selftest(arena) != 0) {
        fputs("The self-test failed.\n", stderr);
        return 2;
    }
    while (fread(input, sizeof(INPUT), NET_INPUT_SIZE, inputs) == NET_INPUT_SIZE) {
        const int32_t label = net_predict(input, output, arena);
        fwrite(output, sizeof(float), NET_OUTPUT_SIZE, outputs);
        fwrite(&label, sizeof label, 1, labels);
    }
    free(arena);
    free(input);
    free(output);
    return fclose(inputs) | fclose(outputs) | fclose(labels);
}
