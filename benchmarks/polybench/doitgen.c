void kernel(double a[restrict NR][NQ][NP], const double c4[restrict NP][NP]) {
    static double sum[NP];
    for (int r = 0; r < NR; r++) {
        for (int q = 0; q < NQ; q++) {
            for (int p = 0; p < NP; p++) {
                sum[p] = 0.0;
                for (int s = 0; s < NP; s++) sum[p] += a[r][q][s] * c4[s][p];
            }
            for (int p = 0; p < NP; p++) a[r][q][p] = sum[p];
        }
    }
}
