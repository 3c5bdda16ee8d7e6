/*
 * Runs the model @name@, and prints its answers at 115200 baud. @name@.h describes the input.
 * Put the library's folder into your sketchbook's libraries/, and find this sketch under File > Examples.
 */
#include <@name@.h>

#define SAY(text) Serial.println(F(text))
#define STOP(text) do { SAY(text); delay(2000); } while (true) /* again and again, for a monitor that opens late */

static inline void say_value(float value) { Serial.println(value, 4); }

@period@
static uint32_t last_reading;

static void start_clock(void) { last_reading = micros(); }

/* Waits for the next reading's time, and gives the periods that have passed. */
static uint32_t wait_for_clock(void)
{
    while ((uint32_t)(micros() - last_reading) < period_us) yield();
    const uint32_t periods = (uint32_t)(micros() - last_reading) / period_us;
    last_reading += periods * period_us;
    return periods;
}

@sensor@
@application@
void setup()
{
    Serial.begin(115200);
    if (period_us == 0) STOP("The model does not know its sample rate. Set period_us.");
    begin_model();
}

void loop() { take_reading(); }
