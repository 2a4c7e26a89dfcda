// The five criteria of each feature in each contrast. Side 1 is the contrast's class and side 0 the rest, with
// sizes n1 and n0, variances v1 and v0, a difference of means d, and Mann and Whitney's U from mid-ranks:
//
//   ttest          |d| / sqrt(v1/n1 + v0/n0)
//   entropy        (v1/v0 + v0/v1 - 2)/2 + d^2 (1/v1 + 1/v0)/2
//   bhattacharyya  d^2 / (4 (v1 + v0)) + ln((v1 + v0) / (2 sqrt(v1 v0)))/2
//   wilcoxon       |U - n1 n0/2| / sqrt(n1 n0 (n^3 - sum of t^3) / (12 n (n - 1))),  over runs of t ties
//   roc            |U/(n1 n0) - 1/2|
//
// `values` is (n_features, n_samples), `order` is as order.cuh describes, `by_sample` is (n_samples,
// n_contrasts), and `scores` is (5, n_features, n_contrasts). A team of 1 to 32 neighbouring threads owns one
// contrast of one feature, and a block owns consecutive teams: with one contrast a warp shares the samples, and
// with many each thread walks its own while the warp reads one address. Teams add by shuffles, in a fixed order.

#include "order.cuh"

constexpr signed char REST = 1, CLASS = 2;

struct Team {
    int size, member;

    __device__ double sum(double value) const {
        for (int flip = 1; flip < size; flip *= 2) value += __shfl_xor_sync(WHOLE_WARP, value, flip);
        return value;
    }

    // The values of the members before this one, combined; 0 for the first.
    template <typename Combine>
    __device__ long long before(long long value, Combine combine) const {
        for (int step = 1; step < size; step *= 2) {
            const long long earlier = __shfl_up_sync(WHOLE_WARP, value, step);
            if (member >= step) value = combine(earlier, value);
        }
        value = __shfl_up_sync(WHOLE_WARP, value, 1);
        return member ? value : 0;
    }
};

struct Contrast {
    const signed char* codes;
    long long stride;

    __device__ signed char operator[](unsigned sample) const { return codes[sample * stride]; }
};

struct Side {
    double size, centre, shift, squares;  // The mean is centre + shift, and the squares are taken about it.

    __device__ void add(double value) {
        const double deviation = value - centre;
        shift += deviation;
        squares += deviation * deviation;
    }

    __device__ void end_first_pass(Team team) {
        size = team.sum(size);
        centre = team.sum(centre) / size;
    }

    __device__ void end_second_pass(Team team) {
        shift = team.sum(shift) / size;
        squares = team.sum(squares) - size * shift * shift;
    }

    __device__ double variance(double negligible, double floor) const {
        return squares > negligible * (size - 1) ? squares / (size - 1) : floor;
    }
};

// Two passes, the second of which also recovers what the first lost to rounding.
__device__ __forceinline__ void find_moments(const double* __restrict__ row, unsigned n_samples,
                                             Contrast contrast, Team team, Side& rest, Side& own) {
#pragma unroll 4
    for (unsigned i = team.member; i < n_samples; i += team.size) {
        const double value = row[i];
        if (contrast[i] == REST) rest.size += 1, rest.centre += value;
        if (contrast[i] == CLASS) own.size += 1, own.centre += value;
    }
    rest.end_first_pass(team), own.end_first_pass(team);
#pragma unroll 4
    for (unsigned i = team.member; i < n_samples; i += team.size) {
        const double value = row[i];
        if (contrast[i] == REST) rest.add(value);
        if (contrast[i] == CLASS) own.add(value);
    }
    rest.end_second_pass(team), own.end_second_pass(team);
}

struct Ranks {
    double excess;  // 2 U - n1 n0: the pairs that the class wins, less those that it loses
    double spread;  // (n^3 - sum of t^3) / 3
};

// Each member walks its own stretch of the order. A sample needs only the counts below its run of ties.
__device__ __forceinline__ Ranks find_ranks(const unsigned* __restrict__ order, unsigned n_samples,
                                            int strip_bits, Contrast contrast, Team team) {
    const unsigned stretch = ((n_samples - 1) / (team.size << strip_bits) + 1) << strip_bits;
    const unsigned begin = team.member * stretch, end = min(begin + stretch, n_samples);

    // The counts at the stretch's start, and at the start of the run that it begins in. Each is two counts
    // in one word: the rest, and from bit 32 the class.
    long long seen = 0, below = 0;
    if (team.size > 1) {
        long long count = 0, at_last_run = -1;
#pragma unroll 4
        for (unsigned position = begin; position < end; ++position) {
            const unsigned entry = order[slot_of(position, strip_bits)];
            const signed char code = contrast[entry & ~STARTS_RUN];
            if (entry & STARTS_RUN) at_last_run = count;
            count += code == CLASS ? 1ll << 32 : code;
        }
        seen = team.before(count, [](long long a, long long b) { return a + b; });
        below = team.before(at_last_run < 0 ? 0 : seen + at_last_run,
                            [](long long a, long long b) { return max(a, b); });
    }

    double seen0 = unsigned(seen), seen1 = seen >> 32, below0 = unsigned(below), below1 = below >> 32;
    double excess = 0, spread = 0;
#pragma unroll 4
    for (unsigned position = begin; position < end; ++position) {
        const unsigned entry = order[slot_of(position, strip_bits)];
        const signed char code = contrast[entry & ~STARTS_RUN];
        if (entry & STARTS_RUN) below0 = seen0, below1 = seen1;
        // Over a run of t ties above b samples this adds b t (b + t), which is ((b + t)^3 - b^3 - t^3) / 3.
        if (code) spread += (below0 + below1) * (2 * (seen0 + seen1) - (below0 + below1) + 1);
        if (code == REST) seen0 += 1, excess -= below1;
        if (code == CLASS) seen1 += 1, excess += below0;
    }
    return {team.sum(excess), team.sum(spread)};
}

// A side whose standard deviation is at most `rounding` times the feature's magnitude is given
// `floor_share` of the feature's variance over the contrast.
__global__ void __launch_bounds__(BLOCK)
score_contrasts(const double* __restrict__ values, const unsigned* __restrict__ order,
                const signed char* __restrict__ by_sample, long long n_features, unsigned n_samples,
                long long n_contrasts, unsigned pitch, int strip_bits, int team_size, double floor_share,
                double rounding, bool is_signed, double* __restrict__ scores) {
    const Team team = {team_size, int(threadIdx.x % team_size)};
    const long long n_tasks = n_features * n_contrasts, task = grid_thread() / team_size;
    // Threads past the end repeat the last feature, since shuffles need the whole warp.
    const long long feature = min(task / n_contrasts, n_features - 1);
    const Contrast contrast = {by_sample + task % n_contrasts, n_contrasts};

    Side rest = {}, own = {};
    find_moments(values + feature * n_samples, n_samples, contrast, team, rest, own);
    const Ranks ranks = find_ranks(order + feature * pitch, n_samples, strip_bits, contrast, team);
    if (team.member > 0 || task >= n_tasks) return;

    const double n0 = rest.size, n1 = own.size, n = n0 + n1;
    const double d = (own.centre - rest.centre) + (own.shift - rest.shift);
    const double variance = (rest.squares + own.squares + d * d * (n0 * n1 / n)) / (n - 1);
    const double negligible =
        rounding * rounding * max(max(rest.centre * rest.centre, own.centre * own.centre), variance);
    const double v0 = rest.variance(negligible, floor_share * variance);
    const double v1 = own.variance(negligible, floor_share * variance);
    // v1/v0 + v0/v1 - 2, in a form that keeps its digits when the variances are close.
    const double unequal = (v1 - v0) / v1 * ((v1 - v0) / v0);

    const bool varies = n0 * n1 > 0 && variance > negligible, shifted = ranks.excess != 0;
    scores[task] = varies ? fabs(d) / sqrt(v1 / n1 + v0 / n0) : 0;
    scores[n_tasks + task] = varies ? (unequal + d * d / v1 + d * d / v0) / 2 : 0;
    scores[2 * n_tasks + task] = varies ? (d * d / (v1 + v0) + log1p(unequal / 4)) / 4 : 0;
    scores[3 * n_tasks + task] = shifted ? fabs(ranks.excess) / sqrt(n0 * n1 * ranks.spread / (n * (n - 1))) : 0;
    scores[4 * n_tasks + task] = shifted ? (is_signed ? ranks.excess : fabs(ranks.excess)) / (2 * n0 * n1) : 0;
}
