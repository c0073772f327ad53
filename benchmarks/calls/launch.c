// launch ROUNDS CALLS: the launch itself, as the CUDA driver makes it of a kernel that does nothing.

#include <stdint.h>

#include "clock.h"

// Declared here, so that no toolkit is needed.
int cuInit(unsigned flags);
int cuDeviceGet(int *device, int ordinal);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamSynchronize(void *stream);
int cuLaunchKernel(void *function, unsigned groups_x, unsigned groups_y, unsigned groups_z, unsigned threads_x,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream, void **parameters,
                   void **extra);

enum { STREAM_NON_BLOCKING = 1 };

static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                          ".visible .entry nothing(.param .u64 a, .param .u64 x, .param .u64 y, .param .u64 n) { ret; }\n";

static void check(int status) {
    if (status != 0) {
        fprintf(stderr, "CUDA error %d\n", status);
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const int rounds = atoi(argv[1]), calls = atoi(argv[2]);
    int device;
    uint64_t word = 0;
    void *context, *module, *function, *stream, *parameters[] = {&word, &word, &word, &word};
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, PTX));
    check(cuModuleGetFunction(&function, module, "nothing"));
    check(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    for (int round = 0; round < rounds; round++) {
        double start = now();
        for (int call = 0; call < calls; call++) {
            check(cuLaunchKernel(function, 1, 1, 1, ELEMENTS, 1, 1, 0, stream, parameters, NULL));
        }
        double queued = now();
        check(cuStreamSynchronize(stream));
        report(start, queued, calls);
    }
    return 0;
}
