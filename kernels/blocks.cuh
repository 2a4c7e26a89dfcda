// The shape of a launch, for the kernels whose threads share nothing but their warp.

constexpr int WARP = 32;
constexpr int BLOCK = 128;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ __forceinline__ long long grid_thread() { return (long long)blockIdx.x * BLOCK + threadIdx.x; }
