// The gallery as straightforward CUDA C: a thread for each element, and atomics for what threads share, after a
// reduction within each warp where all go to one place. The functions are those of loops.c, on device memory.

#include <vector>

#include "elements.h"

constexpr int THREADS = 256;
constexpr unsigned WARP = 0xffffffff;
using Word = unsigned long long;

template <class Body> __global__ void each(int count, Body body) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index < count) body(index);
}

template <class Body> static void for_each(int count, Body body) {
    each<<<(count + THREADS - 1) / THREADS, THREADS>>>(count, body);
}

static int whole_warps(int count) { return (count + 31) / 32 * 32; }

__device__ double sums[2];
__device__ Word closest;
__device__ int merged[2], store_count;

extern "C" {

int last_error() { return cudaGetLastError(); }

void blur(const uint8_t *image, int radius, int height, int width, int channels, uint8_t *blurred, float *weights) {
    const int side = 2 * radius + 1;
    std::vector<float> on_host(side * side);
    gaussian(on_host.data(), side);
    cudaMemcpyAsync(weights, on_host.data(), sizeof(float) * side * side, cudaMemcpyHostToDevice);
    for_each(height * width * channels, [=] __device__(int at) {
        const int y = at / channels / width, x = at / channels % width;
        blurred[at] = blurred_sample(image, weights, radius, height, width, channels, y, x, at % channels);
    });
}

void mandelbrot(int size, int limit, int *image) {
    const double pixel = 3.0 / size;
    for_each(size * size, [=] __device__(int at) { image[at] = steps_to_escape(at / size, at % size, pixel, limit); });
}

void simulate(Body *bodies, float dt, int steps, int n) {
    for (int t = 0; t < steps; t++) {
        for_each(n, [=] __device__(int i) { accelerate(bodies, dt, n, i); });
        for_each(n, [=] __device__(int i) { bodies[i].position = plus(bodies[i].position, dt, bodies[i].velocity); });
    }
}

void black_scholes(const float *spot, const float *strike, const float *years, float rate, float volatility, int n,
                   float *call, float *put) {
    for_each(n, [=] __device__(int i) {
        price_option(spot[i], strike[i], years[i], rate, volatility, call + i, put + i);
    });
}

void monte_carlo(float spot, float strike, float rate, float volatility, int paths, int steps, double *price,
                 double *error) {
    for_each(2, [] __device__(int i) { sums[i] = 0; });
    for_each(whole_warps(paths), [=] __device__(int path) {
        double sum = path < paths ? payoff(spot, strike, rate, volatility, steps, path) : 0, squares = sum * sum;
        for (int gap = 16; gap > 0; gap /= 2)
            sum += __shfl_down_sync(WARP, sum, gap), squares += __shfl_down_sync(WARP, squares, gap);
        if (path % 32 == 0) atomicAdd(sums, sum), atomicAdd(sums + 1, squares);
    });
    for_each(1, [=] __device__(int) { summarise(sums[0], sums[1], paths, price, error); });
}

void dft(const Complex *signal, int n, Complex *spectrum) {
    for_each(n, [=] __device__(int k) { spectrum[k] = frequency(signal, n, k); });
}

void kmeans(const float *points, int k, int rounds, int n, int dims, float *centres, int64_t *labels, float *totals,
            int *counts) {
    cudaMemcpyAsync(centres, points, sizeof(float) * k * dims, cudaMemcpyDeviceToDevice);
    for (int turn = 0; turn < rounds; turn++) {
        cudaMemsetAsync(totals, 0, sizeof(float) * k * dims);
        cudaMemsetAsync(counts, 0, sizeof(int) * k);
        for_each(n, [=] __device__(int i) {
            const int c = labels[i] = nearest(points + i * dims, centres, k, dims);
            atomicAdd(counts + c, 1);
            for (int d = 0; d < dims; d++) atomicAdd(totals + c * dims + d, points[i * dims + d]);
        });
        for_each(k * dims, [=] __device__(int at) {
            if (counts[at / dims]) centres[at] = totals[at] / counts[at / dims];
        });
    }
}

void cluster(const float *points, int n, int dims, Merge *merges, float *between, int *name, int *size) {
    for_each(n * n, [=] __device__(int at) {
        between[at] = first_distance(points, dims, at / n, at % n);
        if (at < n) name[at] = at, size[at] = 1;
        if (at == 0) closest = ~0ull;
    });
    for (int m = 0; m < n - 1; m++) {
        // A group for each row.
        for_each(n * THREADS, [=] __device__(int thread) {
            Word key = closest_key(between, n, thread / THREADS, thread % THREADS, THREADS);
            for (int gap = 16; gap > 0; gap /= 2) key = min(key, __shfl_down_sync(WARP, key, gap));
            if (thread % 32 == 0 && key < closest) atomicMin(&closest, key);
        });
        for_each(1, [=] __device__(int) {
            merged[0] = (uint32_t)closest / n, merged[1] = (uint32_t)closest % n, closest = ~0ull;
            record_merge(merges + m, between, name, size, n, m, merged[0], merged[1]);
        });
        for_each(n, [=] __device__(int i) { update_distances(between, size, n, merged[0], merged[1], i); });
    }
}

void render(const Sphere *spheres, int height, int width, int n, uint8_t *image) {
    for_each(height * width,
             [=] __device__(int at) { render_pixel(spheres, n, height, width, at / width, at % width, image); });
}

void bulk_sales(const Sale *sales, int least, int n, int64_t *store, int64_t *count, double *revenue, Word *counts,
                double *totals) {
    for_each(1, [] __device__(int) { store_count = 0; });
    for_each(whole_warps(n), [=] __device__(int i) {
        int most = i < n ? sales[i].store + 1 : 0;
        for (int gap = 16; gap > 0; gap /= 2) most = max(most, __shfl_down_sync(WARP, most, gap));
        if (i % 32 == 0 && most > store_count) atomicMax(&store_count, most);
    });
    int stores;
    cudaMemcpyFromSymbol(&stores, store_count, sizeof stores);
    for_each(stores, [=] __device__(int s) { counts[s] = 0, totals[s] = 0; });
    for_each(n, [=] __device__(int i) {
        const Sale sale = sales[i];
        if (sale.quantity >= least)
            atomicAdd(counts + sale.store, 1), atomicAdd(totals + sale.store, (double)sale.quantity * sale.price);
    });
    for_each(stores, [=] __device__(int s) {
        int row = 0;
        for (int before = 0; before < s; before++) row += counts[before] > 0;
        if (counts[s] > 0) store[row] = s, count[row] = counts[s], revenue[row] = totals[s];
    });
}
}
