// CUB's algorithms. As in CUB, a call without storage only says how many bytes it needs.

#include <cstdint>

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#define PEER(name, T, ...) extern "C" int name(void *storage, size_t *bytes, const T *x, int n, __VA_ARGS__)

struct Above {
    float threshold;
    __device__ bool operator()(float x) const { return x > threshold; }
};

PEER(scan_i32, int32_t, int32_t *sums) { return cub::DeviceScan::InclusiveSum(storage, *bytes, x, sums, n); }

PEER(scan_f32, float, float *sums) { return cub::DeviceScan::InclusiveSum(storage, *bytes, x, sums, n); }

PEER(filter, float, float threshold, float *kept, int *count) {
    return cub::DeviceSelect::If(storage, *bytes, x, kept, count, n, Above{threshold});
}

PEER(histogram_u8, uint8_t, int *counts, int bins) {
    return cub::DeviceHistogram::HistogramEven(storage, *bytes, x, counts, bins + 1, 0, bins, n);
}

PEER(histogram_i32, int32_t, int *counts, int bins) {
    return cub::DeviceHistogram::HistogramEven(storage, *bytes, x, counts, bins + 1, 0, bins, n);
}

PEER(argmax, float, float *greatest, int64_t *index) {
    return cub::DeviceReduce::ArgMax(storage, *bytes, x, greatest, index, n);
}

PEER(sort_u32, uint32_t, uint32_t *sorted) { return cub::DeviceRadixSort::SortKeys(storage, *bytes, x, sorted, n); }
