/*
 * Runs the model @name@ on the numbers of its standard input, and prints the answers:
 *
 *     cmake -S . -B build && cmake --build build && build/@name@_example < readings.csv
 */
#include <stdlib.h>

@stdio@
#define STOP(text) do { fprintf(stderr, "%s\n", text); exit(1); } while (false)

/* A log needs no pacing. On a chip, wait here for a timer at @NAME@_SAMPLE_RATE_HZ. */
static void start_clock(void) {}
static uint32_t wait_for_clock(void) { return 1; }

static bool begin_sensor(void) { return true; }

@reading_comment@
static bool read_sensor(@type@ *reading)
{
    for (int32_t c = 0; c < @reading_size@; c++) {
        const int found = scanf("@scan_format@%*[,;]", &reading[c]);
        if (found == EOF && c == 0) exit(0);
        if (found != 1) STOP("Expected a number for each input channel, with no header and no other columns.");
    }
    return true;
}

@application@
int main(void)
{
    begin_model();
    for (;;) take_reading();
}
