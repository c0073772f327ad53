// The kernel of examples/tiled_matmul.het, line for line, with the 32-bit indices that CUDA C would use.

constexpr int SIDE = 16, WORK = 4, BLOCK = SIDE * WORK;

__global__ void multiply_blocks(const float *__restrict__ a, const float *__restrict__ b, float *__restrict__ product,
                                int m, int k, int n) {
    __shared__ float a_tile[BLOCK][SIDE], b_tile[SIDE][BLOCK];
    const int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * BLOCK, left = blockIdx.x * BLOCK;
    float sums[WORK][WORK] = {};

    for (int start = 0; start < k; start += SIDE) {
        for (int i = 0; i < WORK; i++) {
            const int row = i * SIDE + y, column = i * SIDE + x;
            a_tile[row][x] = top + row < m && start + x < k ? a[(top + row) * k + start + x] : 0.0f;
            b_tile[y][column] = start + y < k && left + column < n ? b[(start + y) * n + left + column] : 0.0f;
        }
        __syncthreads();
        for (int p = 0; p < SIDE; p++)
            for (int i = 0; i < WORK; i++)
                for (int j = 0; j < WORK; j++)
                    sums[i][j] += a_tile[i * SIDE + y][p] * b_tile[p][j * SIDE + x];
        __syncthreads();
    }

    for (int i = 0; i < WORK; i++)
        for (int j = 0; j < WORK; j++) {
            const int row = top + i * SIDE + y, column = left + j * SIDE + x;
            if (row < m && column < n)
                product[row * n + column] = sums[i][j];
        }
}

extern "C" int tiled_matmul(const float *a, const float *b, float *product, int m, int k, int n) {
    const dim3 groups((n + BLOCK - 1) / BLOCK, (m + BLOCK - 1) / BLOCK);
    multiply_blocks<<<groups, dim3(SIDE, SIDE)>>>(a, b, product, m, k, n);
    return cudaGetLastError();
}
