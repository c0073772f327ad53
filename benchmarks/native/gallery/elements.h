// What each program of the gallery does for one element. loops.c and kernels.cu share it.

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define ELEMENT static inline __device__
#define SIMD_SUM(...)
#else
#define ELEMENT static inline
#define PRAGMA(text) _Pragma(#text)
#define SIMD_SUM(...) PRAGMA(omp simd reduction(+ : __VA_ARGS__))
ELEMENT float rsqrtf(float x) { return 1 / sqrtf(x); }
#endif

#define PI 3.14159265358979f

typedef struct { float x, y, z; } Vec3;
typedef struct { Vec3 position, velocity; float mass; } Body;
typedef struct { Vec3 centre; float radius; Vec3 colour; float mirror; } Sphere;
typedef struct { float re, im; } Complex;
typedef struct { int64_t first, second; float distance; int64_t size; } Merge;
typedef struct { int32_t store, quantity; float price; } Sale;

ELEMENT Vec3 of(float x, float y, float z) { return (Vec3){x, y, z}; }
ELEMENT Vec3 minus(Vec3 a, Vec3 b) { return of(a.x - b.x, a.y - b.y, a.z - b.z); }
ELEMENT Vec3 plus(Vec3 a, float by, Vec3 b) { return of(a.x + by * b.x, a.y + by * b.y, a.z + by * b.z); }
ELEMENT float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
ELEMENT Vec3 unit(Vec3 a) {
    const float factor = rsqrtf(dot(a, a));
    return of(factor * a.x, factor * a.y, factor * a.z);
}

ELEMENT int clamped(int index, int size) { return index < 0 ? 0 : index >= size ? size - 1 : index; }

static inline void gaussian(float *weights, int side) {
    const float sigma = side / 6.0f;
    float total = 0;
    for (int at = 0; at < side * side; at++) {
        const int i = at / side - side / 2, j = at % side - side / 2;
        total += weights[at] = expf(-(i * i + j * j) / (2 * sigma * sigma));
    }
    for (int at = 0; at < side * side; at++) weights[at] /= total;
}

ELEMENT uint8_t blurred_sample(const uint8_t *image, const float *weights, int radius, int height, int width,
                               int channels, int y, int x, int c) {
    const int side = 2 * radius + 1;
    float sum = 0;
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++) {
            const int row = clamped(y + i - radius, height), column = clamped(x + j - radius, width);
            sum += weights[i * side + j] * image[(row * width + column) * channels + c];
        }
    return (uint8_t)roundf(sum);
}

ELEMENT int steps_to_escape(int y, int x, double pixel, int limit) {
    double re = 0, im = 0;
    int steps = 0;
    for (; steps < limit && re * re + im * im <= 4; steps++) {
        const double next = re * re - im * im + (x * pixel - 2);
        im = 2 * re * im + (y * pixel - 1.5);
        re = next;
    }
    return steps;
}

ELEMENT void accelerate(Body *bodies, float dt, int n, int i) {
    const Vec3 own = bodies[i].position;
    float x = 0, y = 0, z = 0;
    SIMD_SUM(x, y, z)
    for (int j = 0; j < n; j++) {
        const Vec3 *other = &bodies[j].position;
        const float dx = other->x - own.x, dy = other->y - own.y, dz = other->z - own.z;
        const float closeness = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        const float pull = bodies[j].mass * closeness * closeness * closeness;
        x += pull * dx, y += pull * dy, z += pull * dz;
    }
    bodies[i].velocity = plus(bodies[i].velocity, dt, of(x, y, z));
}

ELEMENT float normal_cdf(float x) { return 0.5f * erfcf(-x * sqrtf(0.5f)); }

ELEMENT void price_option(float spot, float strike, float years, float rate, float volatility, float *call,
                          float *put) {
    const float spread = volatility * sqrtf(years), discounted = strike * expf(-rate * years);
    const float d = logf(spot / discounted) / spread + 0.5f * spread;
    const float price = spot * normal_cdf(d) - discounted * normal_cdf(d - spread);
    *call = price, *put = price - spot + discounted;
}

// Philox4x32-10 and the Box-Muller transform, as in std/random.het.
ELEMENT float normal(uint32_t seed, uint32_t index) {
    uint32_t a = index, b = 0, c = 0, d = 0;
    for (uint32_t turn = 0; turn < 10; turn++) {
        const uint64_t first = (uint64_t)a * 0xd2511f53, second = (uint64_t)c * 0xcd9e8d57;
        a = (uint32_t)(second >> 32) ^ b ^ (seed + turn * 0x9e3779b9), b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ (turn * 0xbb67ae85), d = (uint32_t)first;
    }
    return sqrtf(-2 * logf(1 - (b >> 8) / 16777216.0f)) * cosf(2 * PI * ((d >> 8) / 16777216.0f));
}

ELEMENT double payoff(float spot, float strike, float rate, float volatility, int steps, int path) {
    const float dt = 1.0f / steps, drift = (rate - 0.5f * volatility * volatility) * dt, shock = volatility * sqrtf(dt);
    float share = spot, average = 0;
    for (int t = 0; t < steps; t++) {
        share *= expf(drift + shock * normal(2024, path * steps + t));
        average += share * dt;
    }
    return fmaxf(average - strike, 0) * expf(-rate);
}

ELEMENT void summarise(double sum, double squares, int paths, double *price, double *error) {
    *price = sum / paths;
    *error = sqrt((squares / paths - *price * *price) / paths);
}

ELEMENT Complex frequency(const Complex *signal, int n, int k) {
    const float turn = -2 * PI / n;
    Complex sum = {0, 0};
    for (int t = 0; t < n; t++) {
        const float angle = turn * (k * t % n), cosine = cosf(angle), sine = sinf(angle);
        sum.re += signal[t].re * cosine - signal[t].im * sine;
        sum.im += signal[t].re * sine + signal[t].im * cosine;
    }
    return sum;
}

ELEMENT float squared_distance(const float *a, const float *b, int dims) {
    float squared = 0;
    SIMD_SUM(squared)
    for (int d = 0; d < dims; d++) squared += (a[d] - b[d]) * (a[d] - b[d]);
    return squared;
}

ELEMENT int nearest(const float *point, const float *centres, int k, int dims) {
    int best = 0;
    float least = INFINITY;
    for (int c = 0; c < k; c++) {
        const float squared = squared_distance(point, centres + c * dims, dims);
        if (squared < least) best = c, least = squared;
    }
    return best;
}

ELEMENT float first_distance(const float *points, int dims, int i, int j) {
    return i == j ? INFINITY : sqrtf(squared_distance(points + i * dims, points + j * dims, dims));
}

// The closest pair in a part of a row. The least key is the first of the least distances.
ELEMENT unsigned long long closest_key(const float *between, int n, int i, int start, int step) {
    union { float distance; uint32_t bits; } least = {INFINITY};
    int at = 0;
    for (int j = start; j < i; j += step)
        if (between[i * n + j] < least.distance) least.distance = between[i * n + j], at = i * n + j;
    return (unsigned long long)least.bits << 32 | at;
}

ELEMENT void record_merge(Merge *merge, const float *between, int *name, int *size, int n, int m, int a, int b) {
    const int low = name[a] < name[b] ? name[a] : name[b];
    size[a] += size[b];
    *merge = (Merge){low, name[a] + name[b] - low, between[a * n + b], size[a]};
    name[a] = n + m;
}

// After `record_merge`.
ELEMENT void update_distances(float *between, const int *size, int n, int a, int b, int i) {
    const float share = (float)(size[a] - size[b]) / size[a];
    const float mean = i == a || i == b ? INFINITY : share * between[a * n + i] + (1 - share) * between[b * n + i];
    between[a * n + i] = between[i * n + a] = mean;
    between[b * n + i] = between[i * n + b] = INFINITY;
}

ELEMENT float reach(Vec3 from, Vec3 direction, const Sphere *sphere) {
    const Vec3 gap = minus(sphere->centre, from);
    const float along = dot(gap, direction), inside = sphere->radius * sphere->radius - dot(gap, gap) + along * along;
    return along > 0 && inside > 0 ? along - sqrtf(inside) : INFINITY;
}

ELEMENT Vec3 trace(Vec3 direction, const Sphere *spheres, int n) {
    const Vec3 to_sun = {-0.48f, 0.64f, -0.6f};
    Vec3 point = {0, 0, 0}, light = {0, 0, 0};
    float weight = 1;
    for (int bounce = 0; bounce < 4; bounce++) {
        int hit = 0;
        float distance = INFINITY;
        for (int s = 0; s < n; s++) {
            const float far = reach(point, direction, spheres + s);
            if (far < distance) hit = s, distance = far;
        }
        if (distance == INFINITY) {
            const float up = fmaxf(direction.y, 0);
            return plus(light, weight, of(0.7f - 0.6f * up, 0.8f - 0.5f * up, 1));
        }
        const Sphere sphere = spheres[hit];
        point = plus(point, distance, direction);
        const Vec3 outwards = unit(minus(point, sphere.centre));
        int s = 0;
        while (s < n && reach(point, to_sun, spheres + s) == INFINITY) s++;
        const float sun = s < n ? 0 : fmaxf(dot(outwards, to_sun), 0);
        light = plus(light, weight * (1 - sphere.mirror) * (0.15f + 0.85f * sun), sphere.colour);
        weight *= sphere.mirror;
        direction = plus(direction, -2 * dot(direction, outwards), outwards);
    }
    return light;
}

ELEMENT uint8_t sample(float light) { return (uint8_t)fminf(roundf(255 * sqrtf(light)), 255); }

ELEMENT void render_pixel(const Sphere *spheres, int n, int height, int width, int y, int x, uint8_t *image) {
    const Vec3 light = trace(unit(of(x - width / 2, height / 2 - y, width)), spheres, n);
    uint8_t *pixel = image + (y * width + x) * 3;
    pixel[0] = sample(light.x), pixel[1] = sample(light.y), pixel[2] = sample(light.z);
}
