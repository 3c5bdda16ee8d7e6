/* Learns a new normal from the samples in normal.bin and saves it. Then explains each sample in others.bin. */
#include <stdio.h>

#include "net.h"

static net_normal normal;
static float arena[NET_ARENA_BYTES / 4] __attribute__((aligned(16)));
static float sample[NET_INPUT_SIZE];

int main(void)
{
    FILE *own = fopen("normal.bin", "rb"), *others = fopen("others.bin", "rb");
    FILE *saved = fopen("state.bin", "wb");
    net_finding finding;
    if (net_selftest(arena) || net_learn_selftest(&normal, arena)) return 1;

    net_learn_init(&normal);
    while (fread(sample, sizeof sample, 1, own)) net_learn(&normal, sample, arena);
    fwrite(&normal, sizeof normal, 1, saved);

    while (fread(sample, sizeof sample, 1, others)) {
        const int is_anomaly = net_explain(&normal, sample, &finding, arena);
        printf("%d %.7g %d %d %d %.7g %.7g %.7g\n", is_anomaly, (double)finding.score, (int)finding.channel,
               finding.trait, finding.band, (double)finding.low_hz, (double)finding.high_hz,
               (double)finding.deviation);
    }
    return fclose(own) | fclose(others) | fclose(saved);
}
