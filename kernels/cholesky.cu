// The inverse of the lower Cholesky factor of each  matrices[b] + diag(diagonals[b]),  of order n <= 64.
//
// `matrices` and `inverses` are (n_matrices, n, n), and `diagonals` is (n_matrices, n). A block owns one
// matrix, in n * n doubles of shared memory, and each of its n threads a column.
//
// It is Gaussian elimination. The upper triangle holds what is left to eliminate, and the lower one gathers
// the same row operations as applied to the identity. Step k reads row k and writes only later rows.
// A matrix that is not positive definite gives entries that are not finite.

#include "launch.cuh"

__global__ void inverse_cholesky(const double* __restrict__ matrices, const double* __restrict__ diagonals,
                                 int n, double* __restrict__ inverses) {
    double* work = reinterpret_cast<double*>(dynamic_shared);
    const int j = threadIdx.x;
    const long long first_row = (long long)blockIdx.x * n;
    for (int i = 0; i < n; ++i) work[i * n + j] = matrices[(first_row + i) * n + j];
    work[j * n + j] += diagonals[first_row + j];

    for (int k = 0; k < n; ++k) {
        __syncthreads();
        const double* row = work + k * n;
        const double entry = j == k ? 1.0 : row[j];
        inverses[(first_row + k) * n + j] = j <= k ? entry / sqrt(row[k]) : 0.0;
        const double share = entry / row[k];
        for (int i = k + 1; i < n; ++i) work[i * n + j] = (j == k ? 0.0 : work[i * n + j]) - row[i] * share;
    }
}
