/*
 * A device that adapts to its wearer: it scores itself on check.bin, learns from the samples in
 * learn.bin, and scores itself again. A record is the input and then the class index, all floats.
 */
#include <stdio.h>

#include "net.h"

static net_state state;
static _Alignas(16) unsigned char arena[NET_TRAIN_ARENA_BYTES];
static float record[NET_INPUT_SIZE + 1];

static int next_record(FILE *file) { return file && fread(record, sizeof record, 1, file) == 1; }

static int right_answers(void)
{
    FILE *file = fopen("check.bin", "rb");
    float probabilities[NET_OUTPUT_SIZE];
    int right = 0;
    while (next_record(file))
        right += net_predict_trained(&state, record, probabilities, arena) == (int)record[NET_INPUT_SIZE];
    fclose(file);
    return right;
}

int main(void)
{
    net_init(&state);
    const int before = right_answers();

    FILE *file = fopen("learn.bin", "rb");
    while (next_record(file)) net_train(&state, record, record + NET_INPUT_SIZE, NET_LEARNING_RATE, arena);
    fclose(file);
    printf("%d %d\n", before, right_answers());

    file = fopen("state.bin", "wb"); /* for sprat.load_c_weights */
    fwrite(&state, NET_SAVED_BYTES, 1, file);
    return fclose(file);
}
