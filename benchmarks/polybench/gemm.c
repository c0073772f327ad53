void kernel(double alpha, double beta, const double a[restrict NI][NK], const double b[restrict NK][NJ],
            double c[restrict NI][NJ]) {
    for (int i = 0; i < NI; i++) {
        for (int j = 0; j < NJ; j++) c[i][j] *= beta;
        for (int k = 0; k < NK; k++) {
            for (int j = 0; j < NJ; j++) c[i][j] += alpha * a[i][k] * b[k][j];
        }
    }
}
