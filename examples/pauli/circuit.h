/* A kicked Ising chain. Each step turns every qubit about X by the angle, and then every pair of
 * neighbours about ZZ by -pi/2, which is a Clifford gate. An observable goes through it backwards.
 */
#pragma once

#include "sum.h"

struct circuit {
    int qubits, steps;
    double angle;
    double threshold; /* terms no larger are dropped */
};

void propagate(struct sum *sum, const struct circuit *circuit);
