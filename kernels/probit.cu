// Expectation propagation's site for each sample of a probit model, from its cavity. The formulas, and the
// body for NumPy, are in omicsgpu/primitives/probit.py.
//
// `cavities` is (n_problems, 2, n_samples), `units` is (n_problems), `signs` is (n_problems, n_samples), and
// `sites` is (3, n_problems, n_samples). A thread owns one sample, and a block consecutive ones.

#include "launch.cuh"

__global__ void probit_sites(const double* __restrict__ cavities, const double* __restrict__ units,
                             const double* __restrict__ signs, double least_curvature, double widest,
                             long long n_sites, long long n_samples, double* __restrict__ sites) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x, problem = i / n_samples;
    if (i >= n_sites) return;
    const double margin = cavities[i + problem * n_samples];
    const double width = min(max(cavities[i + (problem + 1) * n_samples], 0.0), widest);
    const double variance = expm1(2 * width) * units[problem];
    const double hazard = sqrt(2 / 3.141592653589793) / erfcx(-sqrt(0.5) * margin);
    const double curvature = min(max(fabs(signs[i]) * hazard * (margin + hazard), least_curvature), 1.0);
    sites[i] = (1 + variance) / curvature - variance;
    sites[n_sites + i] = signs[i] * sqrt(1 + variance) * (margin + 1 / (margin + hazard));
    sites[2 * n_sites + i] = variance;
}
