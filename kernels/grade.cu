// The grey relational grade: the sum over the five criteria c of  weight coefficient / (1 - z + coefficient),
// where z = (c - low) / (high - low), clipped to [0, 1], or 0 if high <= low.
//
// `criteria` is (5, n_features, n_contrasts), `low` and `high` are (5, n_contrasts), and `grades` is
// (n_features, n_contrasts). A thread owns one grade, and a block consecutive ones.

#include "launch.cuh"

constexpr int CRITERIA = 5;

__global__ void grade(const double* __restrict__ criteria, const double* __restrict__ low,
                      const double* __restrict__ high, const __grid_constant__ Values<double, CRITERIA> weights,
                      double coefficient, long long n_grades, long long n_contrasts,
                      double* __restrict__ grades) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x, contrast = i % n_contrasts;
    if (i >= n_grades) return;
    double total = 0;
#pragma unroll
    for (int c = 0; c < CRITERIA; ++c) {
        const double origin = low[c * n_contrasts + contrast];
        const double span = high[c * n_contrasts + contrast] - origin;
        const double z = span > 0 ? min(max((criteria[c * n_grades + i] - origin) / span, 0.0), 1.0) : 0;
        total += weights[c] * coefficient / (1 - z + coefficient);
    }
    grades[i] = total;
}
