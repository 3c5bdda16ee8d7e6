#if defined(ARDUINO_ARDUINO_NANO33BLE) && @suits_lsm9ds1@ /* its own sensor, which gives 119 readings a second */
#include <Arduino_LSM9DS1.h>

static bool begin_sensor(void) { return IMU.begin(); }

static bool read_motion(float *motion)
{
    return IMU.readAcceleration(motion[0], motion[1], motion[2]) &&
           IMU.readGyroscope(motion[3], motion[4], motion[5]);
}
#else
#include <Wire.h>

static const uint8_t mpu_address = 0x68;

static bool begin_bus(void)
{
    Wire.begin();
    Wire.setClock(400000);
    return true;
}

static bool write_register(uint8_t number, uint8_t value)
{
    Wire.beginTransmission(mpu_address);
    Wire.write(number);
    Wire.write(value);
    const bool is_sent = Wire.endTransmission() == 0;
    delay(50);
    return is_sent;
}

static bool read_registers(uint8_t first, uint8_t *bytes, uint8_t count)
{
    Wire.beginTransmission(mpu_address);
    Wire.write(first);
    if (Wire.endTransmission(false) != 0 || Wire.requestFrom(mpu_address, count) != count) return false;
    for (uint8_t i = 0; i < count; i++) bytes[i] = Wire.read();
    return true;
}

@mpu6050@
#endif
