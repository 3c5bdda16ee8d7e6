#include "driver/i2c_master.h"

enum { SDA_PIN = 4, SCL_PIN = 5, TIMEOUT_MS = 100 };
static i2c_master_dev_handle_t mpu;

static bool begin_bus(void)
{
    const i2c_master_bus_config_t wiring = {
        .i2c_port = -1, .sda_io_num = (gpio_num_t)SDA_PIN, .scl_io_num = (gpio_num_t)SCL_PIN,
        .clk_source = I2C_CLK_SRC_DEFAULT, .glitch_ignore_cnt = 7, .flags.enable_internal_pullup = true};
    const i2c_device_config_t device = {
        .dev_addr_length = I2C_ADDR_BIT_LEN_7, .device_address = 0x68, .scl_speed_hz = 400000};
    i2c_master_bus_handle_t bus;
    return i2c_new_master_bus(&wiring, &bus) == ESP_OK && i2c_master_bus_add_device(bus, &device, &mpu) == ESP_OK;
}

static bool write_register(uint8_t number, uint8_t value)
{
    const uint8_t bytes[] = {number, value};
    const bool is_sent = i2c_master_transmit(mpu, bytes, sizeof bytes, TIMEOUT_MS) == ESP_OK;
    vTaskDelay(pdMS_TO_TICKS(50));
    return is_sent;
}

static bool read_registers(uint8_t first, uint8_t *bytes, uint8_t count)
{
    return i2c_master_transmit_receive(mpu, &first, 1, bytes, count, TIMEOUT_MS) == ESP_OK;
}

@mpu6050@
