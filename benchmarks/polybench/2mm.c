void kernel(double alpha, double beta, const double a[restrict NI][NK], const double b[restrict NK][NJ],
            const double c[restrict NJ][NL], double d[restrict NI][NL]) {
    static double ab[NI][NJ];
    for (int i = 0; i < NI; i++) {
        for (int j = 0; j < NJ; j++) {
            ab[i][j] = 0.0;
            for (int k = 0; k < NK; k++) ab[i][j] += alpha * a[i][k] * b[k][j];
        }
    }
    for (int i = 0; i < NI; i++) {
        for (int j = 0; j < NL; j++) {
            d[i][j] *= beta;
            for (int k = 0; k < NJ; k++) d[i][j] += ab[i][k] * c[k][j];
        }
    }
}
