/* Trains "net" on the batches in batches.bin and prints each loss. Saves the state, then a prediction. */
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

int main(void)
{
    static net_state state;
    static float x[NET_BATCH_SIZE * NET_INPUT_SIZE], y[NET_BATCH_SIZE * NET_TARGET_SIZE], output[NET_OUTPUT_SIZE];
    void *arena = malloc(NET_TRAIN_ARENA_BYTES);
    FILE *batches = fopen("batches.bin", "rb"), *saved = fopen("state.bin", "wb");
    net_init(&state);
    while (fread(x, sizeof x, 1, batches) && fread(y, sizeof y, 1, batches))
        printf("%.7g\n", (double)net_train(&state, x, y, NET_LEARNING_RATE, arena));
    net_predict_trained(&state, x, output, arena);
    fwrite(&state, NET_SAVED_BYTES, 1, saved);
    fwrite(output, sizeof output, 1, saved);
    const int failed = net_selftest(arena);
    free(arena);
    return failed | fclose(batches) | fclose(saved);
}
