// Sorting each feature's samples by value, exactly, with its runs of ties marked.
//
// `values` is (n_features, n_samples) and `order` is (n_features, pitch), laid out as order.cuh describes.
// sort_tiles sorts up to 1,024 samples at a time; longer features then go through merge_sorted, once for
// each doubling. Neither uses shared memory.

#include "order.cuh"

constexpr double LAST_KEY = 1.7e308;

// A held-out value may be infinite or NaN. As a key it still sorts before the padding, LAST_KEY.
// Keys are doubles since 64-bit integers take two comparisons, on the unit that the swaps keep busy.
__device__ __forceinline__ double key_of(double value) { return value < 1e308 ? value : 1e308; }

struct Item {
    double key;
    unsigned sample;
};

// Compare each item i with item i ^ flip of the same thread, and put the lesser first.
template <int Strip>
__device__ __forceinline__ void exchange_within(Item (&items)[Strip], int flip) {
#pragma unroll
    for (int i = 0; i < Strip; ++i) {
        if (i > (i ^ flip)) continue;
        const Item first = items[i], second = items[i ^ flip];
        const bool swap = second.key < first.key;
        items[i] = swap ? second : first;
        items[i ^ flip] = swap ? first : second;
    }
}

// Offer an item to thread t ^ flip. Of `own` and that thread's offer, the lower thread keeps the lesser.
__device__ __forceinline__ Item exchange_across(Item own, Item offer, int flip) {
    const Item other = {__shfl_xor_sync(WHOLE_WARP, offer.key, flip),
                        __shfl_xor_sync(WHOLE_WARP, offer.sample, flip)};
    const bool lower = threadIdx.x < (threadIdx.x ^ flip);
    // Written without a branch or a choice of comparison, this compiles to two instructions.
    return ((other.key < own.key) == lower) & (other.key != own.key) ? other : own;
}

// A bitonic network. A warp owns one tile of one feature, and a thread holds one strip in registers:
// of the 55 steps for 1,024 samples, 40 stay within a thread and 15 are shuffles.
template <int StripBits>
__global__ void __launch_bounds__(BLOCK, 3)
sort_tiles(const double* __restrict__ values, long long n_features, unsigned n_samples, unsigned pitch,
           unsigned* __restrict__ order) {
    constexpr int STRIP = 1 << StripBits, TILE = WARP * STRIP;
    const long long warp = grid_thread() / WARP, feature = warp / (pitch / TILE);
    if (feature >= n_features) return;
    const unsigned first = (warp * TILE - feature * pitch) + threadIdx.x % WARP;
    const double* in = values + feature * n_samples + first;
    unsigned* out = order + warp * TILE + threadIdx.x % WARP;

    Item items[STRIP];
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
        const unsigned sample = first + i * WARP;
        items[i] = {sample < n_samples ? key_of(in[i * WARP]) : LAST_KEY, sample};
    }

    // Each round merges sorted halves: it compares the first with the second reversed, then halves the stride.
#pragma unroll
    for (int round = 1; round <= StripBits; ++round) {
        exchange_within(items, (1 << round) - 1);
#pragma unroll
        for (int bit = StripBits - 2; bit >= 0; --bit)
            if (bit <= round - 2) exchange_within(items, 1 << bit);
    }
    // These rounds stay a loop, to keep the code within the instruction cache.
#pragma unroll 1
    for (int threads = 2; threads <= WARP; threads *= 2) {
#pragma unroll
        for (int i = 0; i < STRIP / 2; ++i) {
            const Item front = items[i], back = items[STRIP - 1 - i];
            items[i] = exchange_across(front, back, threads - 1);
            items[STRIP - 1 - i] = exchange_across(back, front, threads - 1);
        }
#pragma unroll 1
        for (int stride = threads / 4; stride > 0; stride /= 2) {
#pragma unroll
            for (int i = 0; i < STRIP; ++i) items[i] = exchange_across(items[i], items[i], stride);
        }
#pragma unroll
        for (int bit = StripBits - 1; bit >= 0; --bit) exchange_within(items, 1 << bit);
    }

    double previous = __shfl_up_sync(WHOLE_WARP, items[STRIP - 1].key, 1);
    if (threadIdx.x % WARP == 0) previous = LAST_KEY;
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
        out[i * WARP] = items[i].sample | (items[i].key != previous ? STARTS_RUN : 0);
        previous = items[i].key;
    }
}

// Merge neighbouring sorted stretches of `length` positions, a power of two. A thread owns one entry, and
// moves it by the number of entries that precede it in the other stretch. Among ties the left goes first.
__global__ void __launch_bounds__(BLOCK)
merge_sorted(const double* __restrict__ values, long long n_features, unsigned n_samples, unsigned pitch,
             int strip_bits, unsigned length, const unsigned* __restrict__ order, unsigned* __restrict__ merged) {
    const long long feature = grid_thread() / n_samples;
    if (feature >= n_features) return;
    const auto entry_at = [&](unsigned position) { return order[feature * pitch + slot_of(position, strip_bits)]; };
    const auto key_at = [&](unsigned position) {
        return key_of(values[feature * n_samples + (entry_at(position) & ~STARTS_RUN)]);
    };

    const unsigned position = grid_thread() % n_samples;
    const double key = key_at(position);
    const bool is_right = position & length;
    const unsigned other = min((position ^ length) & ~(length - 1), n_samples);
    unsigned low = other, high = min(other + length, n_samples);
    while (low < high) {
        const unsigned middle = low + (high - low) / 2;
        if (is_right ? key_at(middle) <= key : key_at(middle) < key) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const bool joins_run = is_right && low > other && key_at(low - 1) == key;
    merged[feature * pitch + slot_of((position & ~length) + (low - other), strip_bits)] =
        joins_run ? entry_at(position) & ~STARTS_RUN : entry_at(position);
}
