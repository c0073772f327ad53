void kernel(const double a[restrict NI][NK], const double b[restrict NK][NJ], const double c[restrict NJ][NM],
            const double d[restrict NM][NL], double g[restrict NI][NL]) {
    static double e[NI][NJ];
    static double f[NJ][NL];
    for (int i = 0; i < NI; i++) {
        for (int j = 0; j < NJ; j++) {
            e[i][j] = 0.0;
            for (int k = 0; k < NK; k++) e[i][j] += a[i][k] * b[k][j];
        }
    }
    for (int i = 0; i < NJ; i++) {
        for (int j = 0; j < NL; j++) {
            f[i][j] = 0.0;
            for (int k = 0; k < NM; k++) f[i][j] += c[i][k] * d[k][j];
        }
    }
    for (int i = 0; i < NI; i++) {
        for (int j = 0; j < NL; j++) {
            g[i][j] = 0.0;
            for (int k = 0; k < NJ; k++) g[i][j] += e[i][k] * f[k][j];
        }
    }
}
