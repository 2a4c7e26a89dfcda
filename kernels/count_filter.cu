// Whether each feature is expressed in each problem, and whether it varies there.
//
// `counts` is (n_features, n_samples), and `thresholds` is (n_samples, n_problems), infinite for a held-out
// sample. `bits` is (2, bytes, n_features), where problem p is bit p % 8 of byte p / 8. A warp owns one
// feature in 32 problems, so it reads one count and consecutive thresholds. A thread stops as soon as
// its feature has passed every test.

#include "blocks.cuh"

constexpr double HELD_OUT_ABOVE = 1e308;

__global__ void __launch_bounds__(BLOCK)
count_filter(const double* __restrict__ counts, const double* __restrict__ thresholds,
             const long long* __restrict__ needed, double least_total, long long n_features, long long n_samples,
             long long n_problems, unsigned char* __restrict__ bits) {
    const long long warps_per_feature = (n_problems + WARP - 1) / WARP, warp = grid_thread() / WARP;
    const int lane = threadIdx.x % WARP;
    const long long feature = warp / warps_per_feature, problem = warp % warps_per_feature * WARP + lane;
    if (feature >= n_features) return;

    bool expressed = false, varies = false;
    if (problem < n_problems) {
        long long lacking = needed[problem];
        double total = 0, previous = 0;
        bool seen = false;
        for (long long i = 0; i < n_samples && !(expressed && varies); ++i) {
            const double count = counts[feature * n_samples + i], threshold = thresholds[i * n_problems + problem];
            if (threshold > HELD_OUT_ABOVE) continue;
            lacking -= count >= threshold;
            total += count;
            expressed = lacking <= 0 && total >= least_total;
            varies |= seen && count != previous;
            previous = count;
            seen = true;
        }
    }

    const unsigned all_expressed = __ballot_sync(WHOLE_WARP, expressed);
    const unsigned all_varying = __ballot_sync(WHOLE_WARP, varies);
    if (lane % 8 || problem >= n_problems) return;
    const long long n_bytes = (n_problems + 7) / 8;
    bits[problem / 8 * n_features + feature] = (all_expressed >> lane) & 255;
    bits[(n_bytes + problem / 8) * n_features + feature] = (all_varying >> lane) & 255;
}
