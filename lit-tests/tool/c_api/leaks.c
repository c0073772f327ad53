#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "leaks.h"

enum { COUNT = 1024, WARMING_CALLS = 500, RUN_TIME_ERROR = 3, DEVICE_ERROR = 4 };

/* What drivers' caches may add. One lost array in each failed call comes to more. */
static const long HEAP_SLACK = 256 << 10, RESIDENT_SLACK = 4 << 20;

static long heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static long resident_bytes(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) abort();
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static void call(long calls) {
    int32_t x[COUNT], *out;
    for (int i = 0; i < COUNT; i++) x[i] = COUNT - 1 - i;
    for (long number = 0; number < calls; number++) {
        int expected = number % 16 == 1 ? RUN_TIME_ERROR : number % 16 == 2 ? DEVICE_ERROR : 0;
        int64_t shift = expected == RUN_TIME_ERROR, size = expected == DEVICE_ERROR ? 1LL << 43 : COUNT, shape[1];
        int status = het_leaks_shuffle(x, COUNT, shift, size, &out, shape);
        if (status != expected || (status == 0 && out[5] != 10)) {
            fprintf(stderr, "call %ld ended with %d: %s\n", number, status, het_leaks_error());
            exit(1);
        }
        if (status == 0) het_leaks_free(out);
    }
}

int main(int count, char **words) {
    if (count != 3 || het_leaks_use_device(words[1]) != 0) {
        fprintf(stderr, "usage: caller DEVICE CALLS\n%s\n", het_leaks_error());
        return 2;
    }
    call(WARMING_CALLS);
    long heap = heap_bytes(), resident = resident_bytes();
    call(atol(words[2]));
    heap = heap_bytes() - heap;
    resident = resident_bytes() - resident;
    if (heap <= HEAP_SLACK && resident <= RESIDENT_SLACK) return 0;
    fprintf(stderr, "%s: the heap grew by %ld bytes, and resident memory by %ld\n", words[1], heap, resident);
    return 1;
}
