/* Runs the model @name@ on Zephyr 3.5 or later: west build -b BOARD. @name@.h describes the input. */
#include <zephyr/kernel.h>

@stdio@
#define STOP(text) do { SAY(text); k_msleep(2000); } while (true)

@period@
static struct k_timer timer;

static void start_clock(void) { k_timer_start(&timer, K_USEC(period_us), K_USEC(period_us)); }

/* Waits for the next reading's time, and gives the periods that have passed. */
static uint32_t wait_for_clock(void) { return k_timer_status_sync(&timer); }

@sensor@
@application@
int main(void)
{
    if (period_us == 0) STOP("The model does not know its sample rate. Set period_us.");
    if (k_ticks_to_us_floor32(k_us_to_ticks_ceil32(period_us)) > period_us + period_us / 20)
        STOP("The kernel's ticks are too coarse for the sample rate. Raise CONFIG_SYS_CLOCK_TICKS_PER_SEC.");
    k_timer_init(&timer, NULL, NULL);
    begin_model();
    for (;;) take_reading();
    return 0;
}
