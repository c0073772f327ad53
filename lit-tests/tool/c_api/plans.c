#include <assert.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>

#include "planned.h"

#define API(name) het_planned_##name
#define OK(call) assert(API(call) == 0)
#define FAILS(status, text, call) assert(API(call) == status && strstr(API(error)(), text))

enum { THREADS = 4, CALLS = 50 };
static const int64_t THREE[] = {3};
static const float X[] = {1, 2, 3};

static bool holds(API(array) array, float first, float second, float third) {
    float values[3];
    OK(array_read(array, values, sizeof values));
    return values[0] == first && values[1] == second && values[2] == third;
}

static void resident_arrays(API(plan) plan) {
    API(array) x, y;
    API(call) call;
    bool is_done = false;
    float host[] = {10, 20, 30};
    OK(upload_f32(plan, X, 1, THREE, &x));
    OK(zeros_f32(plan, 1, THREE, &y));
    OK(saxpy_warm_up(plan, 5, x, y));
    assert(holds(y, 0, 0, 0));
    OK(saxpy_call(plan, 1, x, y));
    OK(saxpy_submit(plan, 2, x, y, NULL));
    OK(saxpy_submit(plan, 1, API(view_f32)(host, 1, THREE), y, &call));
    host[0] = 100;
    OK(call_wait(call));
    assert(API(call_is_done)(call, &is_done) == 0 && is_done && holds(y, 13, 26, 39));
    API(call_close)(call);

    OK(saxpy_call(plan, 1, y, API(view_mut_f32)(host, 1, THREE)));
    assert(host[0] == 113 && host[2] == 69);
    OK(array_write(y, X, sizeof X));
    OK(saxpy_keep_fastest(plan, 1, x, y, "cpu;opencl"));
    OK(plan_move_to(plan, "cpu"));
    OK(plan_limit_memory(plan, 1 << 26));
    assert(holds(y, 1, 2, 3));
    API(array_close)(x);
    API(array_close)(y);
}

static void results(API(plan) plan) {
    const int16_t a[] = {1, 2, 3, 4, 5, -6};
    const int64_t shape[] = {2, 3};
    int64_t sizes[2], count = 0;
    int16_t *back;
    API(array) t, counted;
    OK(transpose_on_device(plan, API(view_i16)(a, 2, shape), &t, &count));
    assert(API(array_shape)(t, sizes) == 0 && sizes[0] == 3 && sizes[1] == 2 && count == 6);
    OK(transpose_call(plan, t, &back, sizes, NULL));
    assert(sizes[0] == 2 && memcmp(back, a, sizeof a) == 0);
    API(free)(back);
    OK(transpose_submit(plan, t, NULL, &counted, NULL));
    count = 0;
    assert(API(array_read)(counted, &count, sizeof count) == 0 && count == 6);

    const API(Segment) segment = {{{1, {0.5, 1.5}}, {2, {2.5, 3.5}}}, true};
    API(Point) end;
    API(array) calls;
    uint32_t times = 0;
    OK(zeros_u32(plan, 0, NULL, &calls));
    OK(last_end_call(plan, API(view_Segment)(&segment, 0, NULL), -2, calls, &end));
    assert(end.tag == 2 && end.at[0] == 0.5 && API(array_read)(calls, &times, sizeof times) == 0 && times == 1);
}

static void split_structs(API(plan) plan) {
    const int32_t row[] = {7, 8, 9};
    int64_t *each, count, total;
    API(array) starts, values;
    OK(one_row_submit(plan, API(view_i32)(row, 1, THREE), &starts, &values, NULL));
    OK(lengths_call(plan, starts, values, 100, &each, &count, &total));
    assert(count == 1 && each[0] == 3 && total == 103);
    API(free)(each);
    FAILS(2, "`rows.starts`", lengths_call(plan, values, values, 0, NULL, NULL, NULL));
}

static void failures(API(plan) plan) {
    const int64_t at[] = {0, 3, 1}, nine[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1}, negative[] = {-1};
    float y[3];
    API(array) x, indices, picked, none;
    API(call) call;
    const API(array) view = API(view_f32)(X, 1, THREE);
    memset(&none, 0, sizeof none);
    OK(upload_f32(plan, X, 1, THREE, &x));
    OK(upload_i64(plan, at, 1, THREE, &indices));

    FAILS(2, "`x`", saxpy_call(plan, 1, indices, x));
    FAILS(2, "`x`", saxpy_call(plan, 1, none, x));
    FAILS(2, "`x`", saxpy_call(plan, 1, API(view_i64)(at, 1, THREE), x));
    FAILS(2, "`x`", saxpy_call(plan, 1, API(view_f32)(X, 9, nine), x));
    FAILS(2, "`x`", saxpy_call(plan, 1, API(view_f32)(NULL, 1, THREE), x));
    FAILS(2, "`y`", saxpy_call(plan, 1, x, view));
    FAILS(2, "`y`", saxpy_submit(plan, 1, x, API(view_mut_f32)(y, 1, THREE), NULL));
    FAILS(2, "view", array_read(view, y, sizeof y));
    FAILS(2, "NULL", upload_f32(plan, NULL, 1, THREE, &picked));
    FAILS(2, "rank", zeros_f32(plan, 9, nine, &picked));
    FAILS(2, "", zeros_f32(plan, 1, negative, &picked));
    FAILS(2, "", array_read(x, y, sizeof y - 1));
    assert(holds(x, 1, 2, 3) && !*API(error)());

    /* A reader hears once of a refusal, unless a wait has told it. */
    OK(saxpy_submit(plan, 1, API(view_f32)(X, 1, nine), x, NULL));
    FAILS(2, "`y`", array_read(x, y, sizeof y));
    assert(holds(x, 1, 2, 3));
    OK(saxpy_submit(plan, 1, API(view_f32)(X, 1, nine), x, NULL));
    FAILS(2, "`y`", plan_wait(plan));
    assert(holds(x, 1, 2, 3));

    OK(gather_submit(plan, x, indices, &picked, &call));
    FAILS(3, "planned.het:26:", call_wait(call));
    FAILS(3, "planned.het:26:", array_read(picked, y, sizeof y));
    API(array_close)(x);
    API(array_close)(x);
    FAILS(2, "", array_read(x, y, sizeof y));
}

struct Shared {
    API(plan) plan;
    API(array) total;
};

static void *add_repeatedly(void *context) {
    const struct Shared *shared = (const struct Shared *)context;
    for (int call = 0; call < CALLS; call++) {
        OK(saxpy_submit(shared->plan, 1, API(view_f32)(X, 1, THREE), shared->total, NULL));
    }
    return NULL;
}

static void threads(API(plan) plan) {
    struct Shared shared;
    pthread_t started[THREADS];
    const char *profile;
    shared.plan = plan;
    OK(zeros_f32(plan, 1, THREE, &shared.total));
    OK(plan_time_kernels(plan, true));
    for (int thread = 0; thread < THREADS; thread++) {
        assert(pthread_create(&started[thread], NULL, add_repeatedly, &shared) == 0);
    }
    for (int thread = 0; thread < THREADS; thread++) assert(pthread_join(started[thread], NULL) == 0);
    OK(plan_wait(plan));
    assert(holds(shared.total, THREADS * CALLS, 2 * THREADS * CALLS, 3 * THREADS * CALLS));
    assert(API(plan_take_profile)(plan, &profile) == 0 && strstr(profile, "\"kernel_launches\""));
}

int main(void) {
    const char *devices[] = {"cpu", "opencl"}, *device;
    API(plan) plan;
    for (int index = 0; index < 2; index++) {
        OK(plan_open(devices[index], 0, &plan));
        assert(API(plan_device)(plan, &device) == 0 && strstr(device, devices[index]));
        threads(plan);
        results(plan);
        split_structs(plan);
        failures(plan);
        resident_arrays(plan);
        API(plan_close)(plan);
        FAILS(2, "", plan_wait(plan));
    }
    FAILS(2, "abacus", plan_open("abacus", 0, &plan));
    OK(use_device("opencl"));
    assert(API(plan_default)(&plan) == 0 && API(plan_device)(plan, &device) == 0 && strstr(device, "opencl"));
    return 0;
}
