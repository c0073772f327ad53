void kernel(const double a[restrict N][N], double x1[restrict N], double x2[restrict N], const double y1[restrict N],
            const double y2[restrict N]) {
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) x1[i] += a[i][j] * y1[j];
    }
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) x2[i] += a[j][i] * y2[j];
    }
}
