// The CPU peers. All take the same parameters, and ignore those that they do not need: `x` is m by n, or has n
// elements, and `y` is n by p.

#include <stdint.h>

#define PEER(name) \
    void name(const float *restrict x, const float *restrict y, float *restrict out, float a, int64_t m, int64_t n, \
              int64_t p)

PEER(saxpy) {
#pragma omp parallel for simd
    for (int64_t i = 0; i < n; i++) out[i] += a * x[i];
}

PEER(sum) {
    float total = 0;
#pragma omp parallel for simd reduction(+ : total)
    for (int64_t i = 0; i < n; i++) total += x[i];
    *out = total;
}

PEER(dot) {
    float total = 0;
#pragma omp parallel for simd reduction(+ : total)
    for (int64_t i = 0; i < n; i++) total += x[i] * y[i];
    *out = total;
}

PEER(row_sums_along) {
#pragma omp parallel for
    for (int64_t i = 0; i < m; i++) {
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (int64_t j = 0; j < n; j++) total += x[i * n + j];
        out[i] = total;
    }
}

PEER(row_sums_across) {
#pragma omp parallel for simd
    for (int64_t i = 0; i < m; i++) {
        float total = 0;
        for (int64_t j = 0; j < n; j++) total += x[i * n + j];
        out[i] = total;
    }
}

PEER(column_sums_ij) {
    for (int64_t j = 0; j < n; j++) out[j] = 0;
#pragma omp parallel for reduction(+ : out[:n])
    for (int64_t i = 0; i < m; i++) {
#pragma omp simd
        for (int64_t j = 0; j < n; j++) out[j] += x[i * n + j];
    }
}

PEER(column_sums_ji) {
    for (int64_t j = 0; j < n; j++) {
        float total = 0;
#pragma omp parallel for simd reduction(+ : total)
        for (int64_t i = 0; i < m; i++) total += x[i * n + j];
        out[j] = total;
    }
}

PEER(matmul_ikj) {
#pragma omp parallel for
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < p; j++) out[i * p + j] = 0;
        for (int64_t k = 0; k < n; k++) {
#pragma omp simd
            for (int64_t j = 0; j < p; j++) out[i * p + j] += x[i * n + k] * y[k * p + j];
        }
    }
}
