/* An MPU-6050 on I2C: wake it, and choose 2000 degrees a second and 16 g. */
static bool begin_sensor(void)
{
    return begin_bus() && write_register(0x6B, 0x01) && write_register(0x1B, 0x18) && write_register(0x1C, 0x18);
}

static bool read_motion(float *motion)
{
    uint8_t bytes[14]; /* acceleration, temperature and rotation, with the high byte first */
    if (!read_registers(0x3B, bytes, sizeof bytes)) return false;
    for (int axis = 0; axis < 3; axis++) {
        const uint8_t *const pair = bytes + 2 * axis;
        motion[axis] = (int16_t)(pair[0] * 256u + pair[1]) / 2048.0f;
        motion[3 + axis] = (int16_t)(pair[8] * 256u + pair[9]) / 16.4f;
    }
    return true;
}
