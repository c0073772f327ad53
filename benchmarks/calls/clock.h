// What the timing programs share. Each prints one line for each round: the seconds that a call took on average until
// the last was queued, and until the last had ended.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ELEMENTS = 256 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void report(double start, double queued, int calls) {
    printf("%.6e %.6e\n", (queued - start) / calls, (now() - start) / calls);
}
