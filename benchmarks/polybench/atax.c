void kernel(const double a[restrict M][N], const double x[restrict N], double y[restrict N]) {
    static double ax[M];
    for (int i = 0; i < M; i++) {
        ax[i] = 0.0;
        for (int j = 0; j < N; j++) ax[i] += a[i][j] * x[j];
        for (int j = 0; j < N; j++) y[j] += a[i][j] * ax[i];
    }
}
