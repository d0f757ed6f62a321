/* A sum of Pauli strings, spread over ranks and buckets by a hash that is linear over GF(2).
 *
 * The hash of a product is the XOR of its factors' hashes. So multiplying by one string sends all
 * of a rank's terms to one rank, perhaps itself, and all of a bucket's terms to one bucket. */
#pragma once

#include <allmesh.h>

enum { MOST_QUBITS = 64 };

/* Qubit q holds X, Z, or with both bits Y. */
struct term {
    uint64_t x, z;
    uint64_t hash;
    double coefficient;
};

struct terms {
    struct term *list;
    size_t count, room;
};

struct sum {
    am_comm *comm;
    int rank_bits, bucket_bits; /* the hash's lowest bits name a rank, and the next a bucket */
    struct terms *buckets;
    size_t own_count;
    uint64_t count;       /* on all ranks */
    struct terms *outbox; /* by rank */
};

uint64_t hash_of_x(int qubit);
uint64_t hash_of_z(int qubit);

/* The sum that is Z on one qubit. */
struct sum open_sum(am_comm *comm, int qubit);
void close_sum(struct sum *sum);

static inline size_t bucket_count(const struct sum *sum)
{
    return (size_t)1 << sum->bucket_bits;
}

static inline int owner_of(const struct sum *sum, uint64_t hash)
{
    return (int)(hash & ((1u << sum->rank_bits) - 1));
}

/* Keeps a term back until `settle`. */
void emit(struct sum *sum, struct term term);

/* Collective. Adds what was emitted, drops terms below the threshold, and counts the rest. Without
 * `travels`, every rank has emitted only terms of its own. Returns the passes spent on refining. */
int settle(struct sum *sum, bool travels, double threshold);
