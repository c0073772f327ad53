void kernel(double alpha, double beta, const double a[restrict N][N], const double b[restrict N][N],
            const double x[restrict N], double y[restrict N]) {
    static double ax[N];
    for (int i = 0; i < N; i++) {
        ax[i] = 0.0;
        y[i] = 0.0;
        for (int j = 0; j < N; j++) {
            ax[i] = a[i][j] * x[j] + ax[i];
            y[i] = b[i][j] * x[j] + y[i];
        }
        y[i] = alpha * ax[i] + beta * y[i];
    }
}
