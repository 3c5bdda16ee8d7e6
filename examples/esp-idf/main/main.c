/*
 * Checks a model on an ESP32, then classifies a window each second.
 *
 *     sprat export model.safetensors --int8 logs/ --name motion --out examples/esp-idf/main
 *     idf.py -C examples/esp-idf flash monitor
 */
#include <stdio.h>

#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "motion.h"

static _Alignas(16) unsigned char arena[MOTION_ARENA_BYTES];
static float window[MOTION_INPUT_SIZE];

/* Replace this with your sensor's driver. motion.h lists the channels, their units and the sample rate. */
static void read_window(float *values)
{
    vTaskDelay(pdMS_TO_TICKS(1000));
    for (int i = 0; i < MOTION_INPUT_SIZE; i++) values[i] = 0;
}

void app_main(void)
{
    if (motion_selftest(arena) != 0) {
        puts("This chip does not agree with Python.");
        return;
    }
    for (;;) {
        float probabilities[MOTION_OUTPUT_SIZE];
        read_window(window);
        puts(motion_classes[motion_predict(window, probabilities, arena)]);
    }
}
