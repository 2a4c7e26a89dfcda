// The sorted order of a feature, as sort.cu writes it and criteria.cu reads it.
//
// An entry is a sample's index, with STARTS_RUN set unless its value equals that of the entry before.
// A feature's row is a whole number of tiles. A tile is 32 strips, each of 2^strip_bits consecutive
// positions, and the strips are interleaved: when each thread of a warp walks its own strip, every
// access is coalesced. Slots of positions from n_samples on hold nothing.

#include "blocks.cuh"

constexpr unsigned STARTS_RUN = 0x80000000u;

// Where in its row a position is stored.
__device__ __forceinline__ unsigned slot_of(unsigned position, int strip_bits) {
    const unsigned tile = position & ~((WARP << strip_bits) - 1);
    return tile + (position & ((1 << strip_bits) - 1)) * WARP + (position >> strip_bits) % WARP;
}
