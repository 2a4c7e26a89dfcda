// What every kernel shares with the launcher, omicsgpu/device/kernels.py.

// A short array passed by value. As a __grid_constant__ parameter it is read from constant memory.
template <typename T, int Capacity>
struct Values {
    T items[Capacity];
    __device__ T& operator[](int i) { return items[i]; }
    __device__ const T& operator[](int i) const { return items[i]; }
};

// The launch's `shared_bytes`.
extern __shared__ __align__(16) unsigned char dynamic_shared[];
