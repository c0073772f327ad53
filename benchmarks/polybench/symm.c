void kernel(double alpha, double beta, const double a[restrict M][M], const double b[restrict M][N],
            double c[restrict M][N]) {
    double temp2 = 0.0;
    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            temp2 = 0.0;
            for (int k = 0; k < i; k++) {
                c[k][j] += alpha * b[i][j] * a[i][k];
                temp2 += b[k][j] * a[i][k];
            }
            c[i][j] = beta * c[i][j] + alpha * b[i][j] * a[i][i] + alpha * temp2;
        }
    }
}
