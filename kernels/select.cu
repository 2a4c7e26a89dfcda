// Order statistics of the products  counts[s] * multipliers[m],  by radix selection.
//
// `counts` is (n_samples, n_features) and `multipliers` is (n_multipliers, n_features); none is negative.
// `values` is (n_multipliers, n_samples, n_values): first the products at the multiplier's `n_places` places of the
// rising order, then, if there is room, the two ends that are left after cutting `trim` off each end of the positive
// products. `ties` has two numbers for each value: how many positive products are less, and how many are no greater.
// `n_positive` is (n_multipliers, n_samples).
//
// A block owns one value. The bits of numbers that are not negative rise as the numbers do, so each pass over the
// features fixes eight more bits, from a histogram of the products that match those already fixed.

#include "launch.cuh"

constexpr int DIGIT_BITS = 8;
constexpr int DIGITS = 1 << DIGIT_BITS;

template <typename Bits, typename T>
__device__ __forceinline__ Bits bits_of(T product) {
    Bits bits;
    memcpy(&bits, &product, sizeof bits);
    return product > 0 ? bits : 0;
}

template <typename T, typename Bits>
__global__ void select_value(const T* __restrict__ counts, const T* __restrict__ multipliers,
                             const long long* __restrict__ places, double trim, int n_samples, int n_features,
                             int n_places, int n_values, T* __restrict__ values, long long* __restrict__ ties,
                             long long* __restrict__ n_positive) {
    __shared__ int histogram[DIGITS];
    __shared__ int n_zeros;
    __shared__ Bits fixed_bits;

    const int k = blockIdx.x % n_values;
    const long long pair = blockIdx.x / n_values, row = pair / n_samples;
    const T* own = counts + pair % n_samples * n_features;
    const T* multiplier = multipliers + row * n_features;

    constexpr int TOP = 8 * sizeof(Bits) - DIGIT_BITS;
    // Thread 0 keeps these. They count positive products, so the place of a zero is negative.
    int place = 0, n_less = 0, n_matching = 0;
    if (threadIdx.x == 0) n_zeros = 0, fixed_bits = 0;
    for (int digit = threadIdx.x; digit < DIGITS; digit += blockDim.x) histogram[digit] = 0;

    for (int shift = TOP; shift >= 0; shift -= DIGIT_BITS) {
        __syncthreads();
        const Bits fixed = fixed_bits, mask = shift == TOP ? 0 : ~Bits(0) << (shift + DIGIT_BITS);
        int own_zeros = 0;
#pragma unroll 4
        for (int feature = threadIdx.x; feature < n_features; feature += blockDim.x) {
            const Bits bits = bits_of<Bits>(own[feature] * multiplier[feature]);
            own_zeros += bits == 0;
            if (bits != 0 && (bits & mask) == fixed) atomicAdd(&histogram[bits >> shift & (DIGITS - 1)], 1);
        }
        if (shift == TOP) atomicAdd(&n_zeros, own_zeros);
        __syncthreads();
        if (threadIdx.x != 0) continue;

        if (shift == TOP) {
            const int n = n_features - n_zeros, n_trimmed = int(trim * n);
            if (k < n_places)
                place = int(places[row * n_places + k]) - n_zeros;
            else
                place = k == n_places ? min(n_trimmed, n - 1) : n - 1 - n_trimmed;
            if (k == 0) n_positive[pair] = n;
        }
        int found = 0;
        while (found < DIGITS - 1 && n_less + histogram[found] <= place) n_less += histogram[found++];
        n_matching = place < 0 ? 0 : histogram[found];
        fixed_bits = fixed | Bits(found) << shift;
        for (int digit = 0; digit < DIGITS; ++digit) histogram[digit] = 0;
    }
    if (threadIdx.x != 0) return;
    const Bits bits = fixed_bits;
    T value;
    memcpy(&value, &bits, sizeof value);
    values[blockIdx.x] = value;
    ties[2ll * blockIdx.x] = n_less;
    ties[2ll * blockIdx.x + 1] = n_less + n_matching;
}
