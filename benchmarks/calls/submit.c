// submit DEVICE ROUNDS CALLS: submits saxpy on small resident arrays.

#include "clock.h"
#include "saxpy.h"

static void check(int status) {
    if (status != 0) {
        fprintf(stderr, "%s\n", het_saxpy_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    const int rounds = atoi(argv[2]), calls = atoi(argv[3]);
    const int64_t shape[] = {ELEMENTS};
    float values[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) values[i] = 1;

    het_saxpy_plan plan;
    het_saxpy_array x, y;
    check(het_saxpy_plan_open(argv[1], 0, &plan));
    check(het_saxpy_upload_f32(plan, values, 1, shape, &x));
    check(het_saxpy_zeros_f32(plan, 1, shape, &y));
    for (int round = 0; round < rounds; round++) {
        double start = now();
        for (int call = 0; call < calls; call++) check(het_saxpy_saxpy_submit(plan, 1, x, y, NULL));
        double queued = now();
        check(het_saxpy_plan_wait(plan));
        report(start, queued, calls);
    }
    check(het_saxpy_array_read(y, values, sizeof values));
    het_saxpy_plan_close(plan);
    for (int i = 0; i < ELEMENTS; i++) {
        if (values[i] != rounds * calls) return 1;
    }
    return 0;
}
