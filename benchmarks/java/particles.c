// The loops of Timings.java, which calls these on the same memory.
#include <stdint.h>

typedef struct { float x, y, z; } Vec3;
typedef struct { Vec3 position, velocity; float mass; } Particle;

void advance(Particle *particles, int64_t count, float dt) {
    for (int64_t i = 0; i < count; i++) {
        Particle *it = &particles[i];
        it->position.x += it->velocity.x * dt;
        it->position.y += it->velocity.y * dt;
        it->position.z += it->velocity.z * dt;
    }
}

double moment(const Particle *particles, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const Vec3 *at = &particles[i].position;
        sum += particles[i].mass * (at->x * at->x + at->y * at->y + at->z * at->z);
    }
    return sum;
}
