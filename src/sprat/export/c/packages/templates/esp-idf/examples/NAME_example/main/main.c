/* Runs the model @name@ on ESP-IDF 5.2 or later: idf.py flash monitor. @name@.h describes the input. */
#include "esp_timer.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

@stdio@
#define STOP(text) do { SAY(text); vTaskDelay(pdMS_TO_TICKS(2000)); } while (true)

@period@
static esp_timer_handle_t timer; /* as the ticks of FreeRTOS are too coarse */

static void on_timer(void *task) { xTaskNotifyGive((TaskHandle_t)task); }

static void start_clock(void)
{
    esp_timer_stop(timer);
    ulTaskNotifyTake(pdTRUE, 0);
    ESP_ERROR_CHECK(esp_timer_start_periodic(timer, period_us));
}

/* Waits for the next reading's time, and gives the periods that have passed. */
static uint32_t wait_for_clock(void)
{
    uint32_t periods = 0;
    while (periods == 0) periods = ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
    return periods;
}

@sensor@
@application@
void app_main(void)
{
    const esp_timer_create_args_t settings = {.callback = on_timer, .arg = xTaskGetCurrentTaskHandle()};
    if (period_us == 0) STOP("The model does not know its sample rate. Set period_us.");
    ESP_ERROR_CHECK(esp_timer_create(&settings, &timer));
    begin_model();
    for (;;) take_reading();
}
