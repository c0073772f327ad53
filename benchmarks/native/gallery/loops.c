// The gallery in C, which is sequential unless it is compiled with OpenMP.
// Each function takes its program's arguments, then sizes, then room for the results, then scratch memory.

#include <string.h>

#include "elements.h"

void blur(const uint8_t *image, int radius, int height, int width, int channels, uint8_t *blurred, float *weights) {
    gaussian(weights, 2 * radius + 1);
#pragma omp parallel for
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < channels; c++)
                blurred[(y * width + x) * channels + c] =
                    blurred_sample(image, weights, radius, height, width, channels, y, x, c);
}

void mandelbrot(int size, int limit, int *image) {
#pragma omp parallel for schedule(dynamic)
    for (int y = 0; y < size; y++)
        for (int x = 0; x < size; x++) image[y * size + x] = steps_to_escape(y, x, 3.0 / size, limit);
}

void simulate(Body *bodies, float dt, int steps, int n) {
    for (int t = 0; t < steps; t++) {
#pragma omp parallel for
        for (int i = 0; i < n; i++) accelerate(bodies, dt, n, i);
#pragma omp parallel for
        for (int i = 0; i < n; i++) bodies[i].position = plus(bodies[i].position, dt, bodies[i].velocity);
    }
}

void black_scholes(const float *spot, const float *strike, const float *years, float rate, float volatility, int n,
                   float *call, float *put) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) price_option(spot[i], strike[i], years[i], rate, volatility, call + i, put + i);
}

void monte_carlo(float spot, float strike, float rate, float volatility, int paths, int steps, double *price,
                 double *error) {
    double sum = 0, squares = 0;
#pragma omp parallel for reduction(+ : sum, squares)
    for (int path = 0; path < paths; path++) {
        const double paid = payoff(spot, strike, rate, volatility, steps, path);
        sum += paid, squares += paid * paid;
    }
    summarise(sum, squares, paths, price, error);
}

void dft(const Complex *signal, int n, Complex *spectrum) {
#pragma omp parallel for
    for (int k = 0; k < n; k++) spectrum[k] = frequency(signal, n, k);
}

void kmeans(const float *points, int k, int rounds, int n, int dims, float *centres, int64_t *labels, float *sums,
            int *counts) {
    memcpy(centres, points, sizeof(float) * k * dims);
    for (int turn = 0; turn < rounds; turn++) {
        memset(sums, 0, sizeof(float) * k * dims);
        memset(counts, 0, sizeof(int) * k);
#pragma omp parallel for reduction(+ : sums[:k * dims], counts[:k])
        for (int i = 0; i < n; i++) {
            const int c = labels[i] = nearest(points + i * dims, centres, k, dims);
            counts[c]++;
            for (int d = 0; d < dims; d++) sums[c * dims + d] += points[i * dims + d];
        }
        for (int at = 0; at < k * dims; at++)
            if (counts[at / dims]) centres[at] = sums[at] / counts[at / dims];
    }
}

void cluster(const float *points, int n, int dims, Merge *merges, float *between, int *name, int *size) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
        name[i] = i, size[i] = 1;
        for (int j = 0; j < n; j++) between[i * n + j] = first_distance(points, dims, i, j);
    }
    for (int m = 0; m < n - 1; m++) {
        unsigned long long least = -1;
#pragma omp parallel for schedule(static, 8) reduction(min : least)
        for (int i = 0; i < n; i++) {
            const unsigned long long key = closest_key(between, n, i, 0, 1);
            least = key < least ? key : least;
        }
        const int a = (uint32_t)least / n, b = (uint32_t)least % n;
        record_merge(merges + m, between, name, size, n, m, a, b);
        for (int i = 0; i < n; i++) update_distances(between, size, n, a, b, i);
    }
}

void render(const Sphere *spheres, int height, int width, int n, uint8_t *image) {
#pragma omp parallel for schedule(dynamic)
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) render_pixel(spheres, n, height, width, y, x, image);
}

void bulk_sales(const Sale *sales, int least, int n, int64_t *store, int64_t *count, double *revenue, int64_t *counts,
                double *totals) {
    int stores = 0, rows = 0;
#pragma omp parallel for reduction(max : stores)
    for (int i = 0; i < n; i++) stores = sales[i].store + 1 > stores ? sales[i].store + 1 : stores;
    memset(counts, 0, sizeof(int64_t) * stores);
    memset(totals, 0, sizeof(double) * stores);
#pragma omp parallel for reduction(+ : counts[:stores], totals[:stores])
    for (int i = 0; i < n; i++)
        if (sales[i].quantity >= least) {
            counts[sales[i].store]++;
            totals[sales[i].store] += (double)sales[i].quantity * sales[i].price;
        }
    for (int s = 0; s < stores; s++)
        if (counts[s] > 0) store[rows] = s, count[rows] = counts[s], revenue[rows++] = totals[s];
}
