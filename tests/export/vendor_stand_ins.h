/* The few declarations of ESP-IDF and Zephyr that the examples use. They show no more than that the C is sound. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ESP_OK, pdTRUE, portMAX_DELAY, I2C_CLK_SRC_DEFAULT, I2C_ADDR_BIT_LEN_7 };
typedef struct task *TaskHandle_t;
typedef struct timer *esp_timer_handle_t;
typedef struct bus *i2c_master_bus_handle_t;
typedef struct slave *i2c_master_dev_handle_t;
typedef int gpio_num_t;
typedef struct { void (*callback)(void *), *arg; } esp_timer_create_args_t;
typedef struct {
    int i2c_port, sda_io_num, scl_io_num, clk_source, glitch_ignore_cnt;
    struct { bool enable_internal_pullup; } flags;
} i2c_master_bus_config_t;
typedef struct { int dev_addr_length, device_address, scl_speed_hz; } i2c_device_config_t;
void ESP_ERROR_CHECK(int), vTaskDelay(uint32_t), xTaskNotifyGive(TaskHandle_t);
uint32_t pdMS_TO_TICKS(uint32_t), ulTaskNotifyTake(int, uint32_t);
TaskHandle_t xTaskGetCurrentTaskHandle(void);
int esp_timer_create(const esp_timer_create_args_t *, esp_timer_handle_t *), esp_timer_stop(esp_timer_handle_t);
int esp_timer_start_periodic(esp_timer_handle_t, uint64_t);
int i2c_new_master_bus(const i2c_master_bus_config_t *, i2c_master_bus_handle_t *);
int i2c_master_bus_add_device(i2c_master_bus_handle_t, const i2c_device_config_t *, i2c_master_dev_handle_t *);
int i2c_master_transmit(i2c_master_dev_handle_t, const uint8_t *, size_t, int);
int i2c_master_transmit_receive(i2c_master_dev_handle_t, const uint8_t *, size_t, uint8_t *, size_t, int);

#define DEVICE_DT_GET(node) NULL
typedef struct { int64_t ticks; } k_timeout_t;
struct k_timer { int status; };
struct device;
struct sensor_value { int32_t val1, val2; };
enum sensor_channel { SENSOR_CHAN_ACCEL_XYZ, SENSOR_CHAN_GYRO_XYZ };
enum sensor_attribute { SENSOR_ATTR_SAMPLING_FREQUENCY };
k_timeout_t K_USEC(uint32_t);
void k_msleep(int32_t), k_timer_init(struct k_timer *, void *, void *);
void k_timer_start(struct k_timer *, k_timeout_t, k_timeout_t);
uint32_t k_timer_status_sync(struct k_timer *), k_ticks_to_us_floor32(uint32_t), k_us_to_ticks_ceil32(uint32_t);
bool device_is_ready(const struct device *);
int sensor_attr_set(const struct device *, enum sensor_channel, enum sensor_attribute, const struct sensor_value *);
int sensor_sample_fetch(const struct device *);
int sensor_channel_get(const struct device *, enum sensor_channel, struct sensor_value *);
double sensor_value_to_double(const struct sensor_value *);
