#include <math.h>

void kernel(double rate, const float image[restrict W][H], float out[restrict W][H]) {
    const float alpha = rate;
    const float k =
        (1.0f - expf(-alpha)) * (1.0f - expf(-alpha)) / (1.0f + 2.0f * alpha * expf(-alpha) - expf(2.0f * alpha));
    const float a1 = k;
    const float a2 = k * expf(-alpha) * (alpha - 1.0f);
    const float a3 = k * expf(-alpha) * (alpha + 1.0f);
    const float a4 = -k * expf(-2.0f * alpha);
    const float b1 = powf(2.0f, -alpha);
    const float b2 = -expf(-2.0f * alpha);

    static float y1[W][H];
    static float y2[W][H];
    for (int i = 0; i < W; i++) {
        float ym1 = 0.0f;
        float ym2 = 0.0f;
        float xm1 = 0.0f;
        for (int j = 0; j < H; j++) {
            y1[i][j] = a1 * image[i][j] + a2 * xm1 + b1 * ym1 + b2 * ym2;
            xm1 = image[i][j];
            ym2 = ym1;
            ym1 = y1[i][j];
        }
    }
    for (int i = 0; i < W; i++) {
        float yp1 = 0.0f;
        float yp2 = 0.0f;
        float xp1 = 0.0f;
        float xp2 = 0.0f;
        for (int j = H - 1; j >= 0; j--) {
            y2[i][j] = a3 * xp1 + a4 * xp2 + b1 * yp1 + b2 * yp2;
            xp2 = xp1;
            xp1 = image[i][j];
            yp2 = yp1;
            yp1 = y2[i][j];
        }
    }
    for (int i = 0; i < W; i++) {
        for (int j = 0; j < H; j++) out[i][j] = y1[i][j] + y2[i][j];
    }
    for (int j = 0; j < H; j++) {
        float xm1 = 0.0f;
        float ym1 = 0.0f;
        float ym2 = 0.0f;
        for (int i = 0; i < W; i++) {
            y1[i][j] = a1 * out[i][j] + a2 * xm1 + b1 * ym1 + b2 * ym2;
            xm1 = out[i][j];
            ym2 = ym1;
            ym1 = y1[i][j];
        }
    }
    for (int j = 0; j < H; j++) {
        float xp1 = 0.0f;
        float xp2 = 0.0f;
        float yp1 = 0.0f;
        float yp2 = 0.0f;
        for (int i = W - 1; i >= 0; i--) {
            y2[i][j] = a3 * xp1 + a4 * xp2 + b1 * yp1 + b2 * yp2;
            xp2 = xp1;
            xp1 = out[i][j];
            yp2 = yp1;
            yp1 = y2[i][j];
        }
    }
    for (int i = 0; i < W; i++) {
        for (int j = 0; j < H; j++) out[i][j] = y1[i][j] + y2[i][j];
    }
}
