/* Finds where a random walk on a ring ends up, by squaring its matrix of transitions. Only the last power comes down.
 *
 *     hetc compile examples/matmul.het -o out
 *     cc examples/c/powers.c -Iout -Lout -lmatmul -Wl,-rpath,out -o powers && ./powers [DEVICE]
 */

#include <stdio.h>
#include <stdlib.h>

#include "matmul.h"

enum { PLACES = 16, SQUARINGS = 10 };

static void check(int status) {
    if (status != 0) {
        fprintf(stderr, "error: %s\n", het_matmul_error());
        exit(status);
    }
}

int main(int argc, char **argv) {
    float walk[PLACES][PLACES] = {{0}};
    for (int place = 0; place < PLACES; place++) {
        walk[place][place] = 0.5f;
        walk[place][(place + 1) % PLACES] = walk[(place + 1) % PLACES][place] = 0.25f;
    }

    const int64_t shape[] = {PLACES, PLACES};
    het_matmul_plan plan;
    het_matmul_array power, square;
    check(het_matmul_plan_open(argc > 1 ? argv[1] : "auto", 0, &plan));
    check(het_matmul_upload_f32(plan, walk[0], 2, shape, &power));
    for (int squaring = 0; squaring < SQUARINGS; squaring++) {
        check(het_matmul_matmul_submit(plan, power, power, &square, NULL));
        /* The queued call keeps what it needs. */
        het_matmul_array_close(power);
        power = square;
    }
    check(het_matmul_array_read(power, walk, sizeof walk));
    printf("after %d steps, the chance of the opposite place is %.4f\n", 1 << SQUARINGS, walk[0][PLACES / 2]);
    het_matmul_plan_close(plan);
    return 0;
}
