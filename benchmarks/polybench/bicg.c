void kernel(const double a[restrict N][M], const double p[restrict M], const double r[restrict N], double s[restrict M],
            double q[restrict N]) {
    for (int i = 0; i < N; i++) {
        q[i] = 0.0;
        for (int j = 0; j < M; j++) {
            s[j] += r[i] * a[i][j];
            q[i] += a[i][j] * p[j];
        }
    }
}
