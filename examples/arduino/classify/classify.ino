// Classifies motion on an Arduino Nano 33 BLE, with the library Arduino_LSM9DS1.
//
// Put the model beside this sketch first:
//     sprat export model.safetensors --int8 logs/ --name motion --out examples/arduino/classify
// motion.h lists the channels, their units and the sample rate. Read the sensor as the logger did.
#include <Arduino_LSM9DS1.h>

#include "motion.h"

constexpr int CHANNELS = 6;  // acceleration in g, then rotation in degrees a second
static_assert(MOTION_INPUT_SIZE % CHANNELS == 0, "The model was trained on other channels.");

alignas(16) static unsigned char arena[MOTION_ARENA_BYTES];
static float window[MOTION_INPUT_SIZE];
static int filled = 0;

void setup() {
  Serial.begin(115200);
  while (!Serial) {}
  if (!IMU.begin()) Serial.println("The sensor does not answer.");
  if (motion_selftest(arena) != 0) Serial.println("This chip does not agree with Python.");
}

void loop() {
  if (!IMU.accelerationAvailable() || !IMU.gyroscopeAvailable()) return;
  float *reading = window + filled;
  IMU.readAcceleration(reading[0], reading[1], reading[2]);
  IMU.readGyroscope(reading[3], reading[4], reading[5]);
  filled += CHANNELS;
  if (filled < MOTION_INPUT_SIZE) return;

  float probabilities[MOTION_OUTPUT_SIZE];
  Serial.println(motion_classes[motion_predict(window, probabilities, arena)]);
  filled = 0;
}
