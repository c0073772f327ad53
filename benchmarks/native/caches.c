// What timing a peer on the CPU needs.

#include <omp.h>
#include <stdint.h>

int threads(void) { return omp_get_max_threads(); }

// Flushes every core's L2 cache, by reading a byte of each line.
int flush(const uint8_t *ballast, int64_t bytes) {
    int all = 0;
#pragma omp parallel for reduction(^ : all)
    for (int64_t i = 0; i < bytes; i += 64) all ^= ballast[i];
    return all;
}
