// TMM's sifting of the features of each pair of a reference and a sample.
//
// `counts` and `logs` are (n_samples, n_features); `others` and `other_logs` are (n_references, n_features). Pairs are
// numbered by reference, then by sample. A pair's `margins` are two sets of four, for the ratio and for the product of
// a feature's two counts: just under and just over the low edge, then the same for the high edge. A feature with both
// counts positive is
//   kept, if both lie between the inner margins. `sums` (n_pairs, 2) gets its weight, the inverse of
//     1/count + 1/other - inverse_size, and that times its log ratio;
//   doubtful, if either lies between the two margins of an edge.
//
// A block owns one pair. It appends the doubtful features to `entries` (capacity, 3), as pair, feature and repeats, in
// no fixed order. Most that repeat the counts of another join its entry, through a hash table in shared memory.
// `n_entries` starts at 0 and ends as their number, even if that exceeds the capacity. Sums are added in a fixed order.

#include "launch.cuh"

constexpr int WARP = 32;
constexpr int SLOT_BITS = 12;
constexpr int SLOTS = 1 << SLOT_BITS;
constexpr int EMPTY = -1;

enum Side { BEYOND, WITHIN, NEAR };

template <typename T>
__device__ __forceinline__ Side side_of(T value, const T* margins) {
    if (value < margins[0] || value > margins[3]) return BEYOND;
    return value > margins[1] && value < margins[2] ? WITHIN : NEAR;
}

__device__ __forceinline__ unsigned slot_of(float own, float other) {
    return (__float_as_uint(own) * 0x9E3779B1u + __float_as_uint(other) * 0x85EBCA6Bu) >> (32 - SLOT_BITS);
}

__device__ __forceinline__ void append(int feature, int repeats, long long capacity, long long* entries,
                                       unsigned long long* n_entries) {
    const long long index = atomicAdd(n_entries, 1ull);
    if (index >= capacity) return;
    entries[3 * index] = blockIdx.x;
    entries[3 * index + 1] = feature;
    entries[3 * index + 2] = repeats;
}

template <typename T>
__global__ void sift(const T* __restrict__ counts, const double* __restrict__ logs, const T* __restrict__ others,
                     const double* __restrict__ other_logs, const T* __restrict__ margins,
                     const double* __restrict__ inverse_sizes, int n_samples, int n_features, long long capacity,
                     double* __restrict__ sums, long long* entries, unsigned long long* n_entries) {
    __shared__ int feature_in_slot[SLOTS], repeats_in_slot[SLOTS];
    __shared__ double warp_totals[WARP][2];

    const long long pair = blockIdx.x;
    const long long own_row = pair % n_samples * n_features, other_row = pair / n_samples * n_features;
    const double inverse_size = inverse_sizes[pair];
    margins += 8 * pair;
    for (int slot = threadIdx.x; slot < SLOTS; slot += blockDim.x)
        feature_in_slot[slot] = EMPTY, repeats_in_slot[slot] = 0;
    __syncthreads();

    double total_weight = 0, total = 0;
    for (int feature = threadIdx.x; feature < n_features; feature += blockDim.x) {
        const T own = counts[own_row + feature], other = others[other_row + feature];
        if (!(own * other > 0)) continue;
        const Side m = side_of(own / other, margins), a = side_of(own * other, margins + 4);
        if (m == NEAR || a == NEAR) {
            const unsigned slot = slot_of(own, other);
            const int first = atomicCAS(&feature_in_slot[slot], EMPTY, feature);
            if (first == EMPTY || (counts[own_row + first] == own && others[other_row + first] == other))
                atomicAdd(&repeats_in_slot[slot], 1);
            else
                append(feature, 1, capacity, entries, n_entries);
        } else if (m == WITHIN && a == WITHIN) {
            const double product = double(own) * other;
            const double weight = product / (double(own) + other - product * inverse_size);
            total_weight += weight;
            total += weight * (logs[own_row + feature] - other_logs[other_row + feature]);
        }
    }

    for (int step = WARP / 2; step > 0; step /= 2) {
        total_weight += __shfl_xor_sync(~0u, total_weight, step);
        total += __shfl_xor_sync(~0u, total, step);
    }
    if (threadIdx.x % WARP == 0) {
        warp_totals[threadIdx.x / WARP][0] = total_weight;
        warp_totals[threadIdx.x / WARP][1] = total;
    }
    __syncthreads();

    for (int slot = threadIdx.x; slot < SLOTS; slot += blockDim.x)
        if (feature_in_slot[slot] != EMPTY)
            append(feature_in_slot[slot], repeats_in_slot[slot], capacity, entries, n_entries);
    if (threadIdx.x >= 2) return;
    double sum = 0;
    for (int warp = 0; warp < blockDim.x / WARP; ++warp) sum += warp_totals[warp][threadIdx.x];
    sums[2 * pair + threadIdx.x] = sum;
}
