#include <assert.h>
#include <stddef.h>
#include <string.h>

#include "program.h"
#include "shapes.h"

static void arrays(void) {
    const int16_t a[] = {1, 2, 3, 4, 5, -6}, expected[] = {1, 4, 2, 5, 3, -6};
    int16_t *t = NULL;
    int64_t shape[2], count = 0;
    assert(het_shapes_transpose(a, 2, 3, &t, shape, &count) == 0);
    assert(shape[0] == 3 && shape[1] == 2 && count == 6 && memcmp(t, expected, sizeof expected) == 0);
    het_shapes_free(t);
    assert(het_shapes_transpose(a, 2, 3, NULL, NULL, NULL) == 0);
    assert(het_shapes_transpose(NULL, 0, 3, NULL, shape, &count) == 0 && shape[0] == 3 && count == 0);
    assert(het_shapes_transpose(a, -2, 3, NULL, NULL, NULL) == 2);
}

static void structs_and_scalars(void) {
    const het_shapes_Segment segment = {{{1, {0.5, 1.5}}, {2, {2.5, 3.5}}}, true};
    het_shapes_Point end;
    uint32_t calls = 41;
    uint16_t half = 0;
    assert(het_shapes_last_end(&segment, -2, &calls, &end) == 0);
    assert(end.tag == 2 && end.at[0] == 0.5 && end.at[1] == 3.5 && calls == 42);
    assert(het_shapes_halve(0x4000, true, &half) == 0 && half == 0x3c00);
}

static void failures(void) {
    const float x[] = {1, 2};
    const int32_t values[] = {7, 8};
    float y[] = {10, 20};
    int32_t picked = -1;
    assert(het_program_use_device("abacus") == 2 && het_program_use_device("cuda:99") == 4);
    assert(het_program_saxpy(2, x, 2, y, 1) == 2);
    assert(het_program_pick(values, 2, 2, &picked) == 3 && picked == -1);
    assert(strstr(het_program_error(), "program.het:11:") && !*het_shapes_error());
    assert(het_program_saxpy(2, x, 2, y, 2) == 0 && y[0] == 12 && y[1] == 24);
}

int main(void) {
    assert(het_shapes_use_device("cpu") == 0);
    arrays();
    structs_and_scalars();
    failures();
    return 0;
}
