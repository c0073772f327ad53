#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "planned.h"

#define API(name) het_planned_##name
#define OK(call) assert(API(call) == 0)
#define INHERITED(call) assert(API(call) == 2 && strstr(API(error)(), "forked"))

static const int64_t ONE[] = {1};
static const float X[] = {1};

static float count_to(API(plan) plan, int count, API(array) *total, API(call) *last) {
    float value;
    OK(zeros_f32(plan, 1, ONE, total));
    while (count-- > 0) OK(saxpy_submit(plan, 1, API(view_f32)(X, 1, ONE), *total, last));
    OK(array_read(*total, &value, sizeof value));
    return value;
}

static void forked(void) {
    API(plan) used, unused;
    API(array) total;
    API(call) call;
    int status;
    OK(plan_open("cpu", 0, &used));
    OK(plan_open("cpu", 0, &unused));
    assert(count_to(used, 3, &total, &call) == 3);
    if (fork() == 0) {
        alarm(60);
        INHERITED(saxpy_submit(used, 1, total, total, NULL));
        INHERITED(array_shape(total, NULL));
        INHERITED(call_wait(call));
        INHERITED(plan_move_to(used, "cpu"));
        API(array_close)(total);
        API(plan_close)(used);
        _exit(count_to(unused, 5, &total, NULL) != 5);
    }
    assert(wait(&status) > 0 && status == 0 && count_to(used, 4, &total, NULL) == 4);
}

static long resident_bytes(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    assert(file && fscanf(file, "%*s %ld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static void closing_frees_the_arrays(void) {
    const int64_t shape[] = {32 << 20};
    float *zeros = calloc(shape[0], sizeof *zeros);
    API(plan) plan;
    API(array) large;
    OK(plan_open("cpu", 0, &plan));
    OK(upload_f32(plan, zeros, 1, shape, &large));
    long before = resident_bytes();
    API(plan_close)(plan);
    assert(before - resident_bytes() > 100 << 20);
    free(zeros);
}

static void warming_up_runs_where_the_call_will(void) {
    API(plan) plan;
    API(array) y;
    const char *profile;
    OK(plan_open("auto", 0, &plan));
    OK(zeros_f32(plan, 1, ONE, &y));
    OK(saxpy_warm_up(plan, 1, API(view_f32)(X, 1, ONE), y));
    assert(API(plan_take_profile)(plan, &profile) == 0 && strstr(profile, "opencl"));
    API(plan_close)(plan);
}

int main(void) {
    forked();
    closing_frees_the_arrays();
    warming_up_runs_where_the_call_will();
    return 0;
}
