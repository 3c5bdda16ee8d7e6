#include <zephyr/drivers/sensor.h>

/* The board's accelerometer. If the devicetree has no alias accel0, add one in an overlay. */
static const struct device *const sensor = DEVICE_DT_GET(DT_ALIAS(accel0));

static bool begin_sensor(void)
{
    const struct sensor_value rate = {.val1 = (int32_t)(@NAME@_SAMPLE_RATE_HZ + 0.999)};
    if (!device_is_ready(sensor)) return false;
    /* Some sensors rest until they get a rate. Those whose rate is fixed refuse this. */
    (void)sensor_attr_set(sensor, SENSOR_CHAN_ACCEL_XYZ, SENSOR_ATTR_SAMPLING_FREQUENCY, &rate);
    (void)sensor_attr_set(sensor, SENSOR_CHAN_GYRO_XYZ, SENSOR_ATTR_SAMPLING_FREQUENCY, &rate);
    return true;
}

static bool read_axes(enum sensor_channel channel, double factor, float *axes)
{
    struct sensor_value values[3];
    if (sensor_channel_get(sensor, channel, values) != 0) return false;
    for (int axis = 0; axis < 3; axis++) axes[axis] = (float)(sensor_value_to_double(&values[axis]) * factor);
    return true;
}

/* Zephyr gives metres a second squared, and radians a second. */
static bool read_motion(float *motion)
{
    return sensor_sample_fetch(sensor) == 0 && @zephyr_reads@;
}
