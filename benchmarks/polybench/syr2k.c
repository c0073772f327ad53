void kernel(double alpha, double beta, const double a[restrict N][M], const double b[restrict N][M],
            double c[restrict N][N]) {
    for (int i = 0; i < N; i++) {
        for (int j = 0; j <= i; j++) c[i][j] *= beta;
        for (int k = 0; k < M; k++) {
            for (int j = 0; j <= i; j++) c[i][j] += a[j][k] * alpha * b[i][k] + b[j][k] * alpha * a[i][k];
        }
    }
}
