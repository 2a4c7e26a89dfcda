// The parts common to the forward and inverse wavelet transforms.
//
// Both are one filter on pairs:  out[m] = sum over j < taps / 2 of  M[j] in[m + j],  M[j] a 2 x 2 matrix.
// Forward, `in` is two neighbouring values and `out` is (approximation, detail); inverse, the other way.
// The host lays out the matrices, row by row, as the `bank`.
//
// Arrays are outer x length x inner, so there are outer * inner signals. In a block, threadIdx.x picks a
// signal and threadIdx.y a run of `Run` consecutive outputs. A run reads Run + taps / 2 - 1 pairs for
// 2 * Run * taps multiply-adds: 14 reads for 224 with db8.
//
// Template arguments of the kernels:
//   Taps  the filter's length, for unrolled code whose taps are constant operands; 0 to loop over `taps`.
//   Run   odd, so that the runs of a warp fall in different banks of shared memory.
//   Rows  inner is 1, so a signal is contiguous. Otherwise neighbouring signals are.

#include "launch.cuh"

constexpr int MAX_THREADS = 512;
template <typename T>
constexpr int MIN_BLOCKS = sizeof(T) == 4 ? 2 : 1;  // 64 registers a thread for float, 128 for double
constexpr int BANK_SIZE = 256;
constexpr int TILE_BANDS = 16;

// The first four are in the order of the host's MODES. WRAP is PERIODIZATION without padding to even.
enum Mode { PERIODIZATION, SYMMETRIC, REFLECT, ZERO, WRAP };

template <typename T>
struct alignas(2 * sizeof(T)) Pair {
    T first, second;
};

// The position in [0, length) whose value the extended signal has at i, or -1 where that is zero.
template <typename Index>
__device__ __forceinline__ Index fold(Index i, Index length, int mode) {
    if (i >= 0 && i < length) return i;
    if (mode == ZERO || length == 0) return -1;
    const Index period = mode == SYMMETRIC ? 2 * length
                         : mode == REFLECT ? 2 * length - 2
                         : mode == WRAP    ? length
                                           : length + (length & 1);
    // Loops, because one turn is enough unless the signal is shorter than the filter.
#pragma unroll 1
    while (i < 0) i += period;
#pragma unroll 1
    while (i >= period) i -= period;
    if (i < length) return i;
    return mode == PERIODIZATION ? length - 1 : period - i - (mode == SYMMETRIC);
}

// How far before position 2 m the window of forward output m starts.
__device__ __forceinline__ int lead_of(int taps, int mode) {
    return mode == PERIODIZATION ? taps / 2 - 1 : taps - 2;
}

// One signal of one array. With length 0 it reads as zeros and ignores writes.
template <typename T, typename Index>
struct Strip {
    T* origin;
    long long stride;
    Index length;

    __device__ T& operator[](Index i) const { return origin[i * stride]; }
    __device__ bool holds(Index start, int count) const { return start >= 0 && start + count <= length; }
    __device__ Strip from(Index start) const { return {origin + start * stride, stride, length - start}; }
    __device__ auto extended(Index i, int mode) const {
        i = fold(i, length, mode);
        return i < 0 ? T(0) : (*this)[i];
    }

    // Write value(0) to value(Count - 1) from `start` on, dropping what falls outside.
    template <int Count, typename Value>
    __device__ __forceinline__ void put(Index start, Value value) const {
        const Strip rest = from(start);
        const int skipped = start < 0 ? -start : 0, room = rest.length < Count ? rest.length : Count;
#pragma unroll
        for (int k = 0; k < Count; ++k)
            if (k >= skipped && k < room) rest[k] = value(k);
    }
};

// Which signal a thread works on, in arrays of any length. A null array is a band of zeros.
struct Signal {
    long long outer, column, inner;
    bool exists;

    __device__ Signal(long long index, long long n_signals, long long inner)
        : outer(index / inner), column(index % inner), inner(inner), exists(index < n_signals) {}

    template <typename T, typename Index>
    __device__ Strip<T, Index> in(T* array, Index length) const {
        // With a branch here the compiler loses track of the address space, and emits generic loads.
        return {array + (outer * inner * length + column), inner, exists && array ? length : 0};
    }
};

// `Run` outputs from the pairs read(0), read(1), ..., each of which is read once and kept in registers.
template <int Taps, int Run, typename T, typename Read>
__device__ __forceinline__ Values<Pair<T>, Run> filter_run(const Values<T, BANK_SIZE>& bank, int taps,
                                                           Read read) {
    constexpr int Step = Taps ? Taps / 2 : 1;
    Values<Pair<T>, Run> out = {};
    Pair<T> window[Run - 1 + Step];
#pragma unroll
    for (int k = 0; k < Run - 1; ++k) window[k] = read(k);
#pragma unroll 1
    for (int done = 0; done < (Taps ? Taps : taps) / 2; done += Step) {
#pragma unroll
        for (int k = Run - 1; k < Run - 1 + Step; ++k) window[k] = read(done + k);
#pragma unroll
        for (int j = 0; j < Step; ++j) {
            const T* matrix = &bank[Taps ? 4 * j : 4 * done];
#pragma unroll
            for (int k = 0; k < Run; ++k) {
                const Pair<T> in = window[k + j];
                out[k].first = out[k].first + matrix[0] * in.first + matrix[1] * in.second;
                out[k].second = out[k].second + matrix[2] * in.first + matrix[3] * in.second;
            }
        }
#pragma unroll
        for (int k = 0; k < Run - 1; ++k) window[k] = window[k + Step];
    }
    return out;
}

// A thread of a one-level kernel. Consecutive blocks take neighbouring signals.
template <int Run>
struct LevelThread {
    Signal signal;
    long long first;

    __device__ LevelThread(unsigned signal_blocks, long long n_signals, long long inner)
        : signal((long long)(blockIdx.x % signal_blocks) * blockDim.x + threadIdx.x, n_signals, inner),
          first(((long long)(blockIdx.x / signal_blocks) * blockDim.y + threadIdx.y) * Run) {}
};

// A thread of a tile kernel. Each of the block's signals has a line of `pitch` values in shared memory.
//
// To filter, a thread takes the line `line`. To move values to or from global memory it takes `moved`,
// from position `lane` on in steps of blockDim.y. With Rows the two differ, so that a warp moves
// consecutive values of one signal.
template <typename T, bool Rows>
struct TileThread {
    int slot, lane;
    Signal signal;
    T *line, *moved;

    __device__ TileThread(long long n_signals, long long inner, int pitch)
        : slot(Rows ? (threadIdx.y * blockDim.x + threadIdx.x) / blockDim.y : threadIdx.x),
          lane(Rows ? (threadIdx.y * blockDim.x + threadIdx.x) % blockDim.y : threadIdx.y),
          signal((long long)blockIdx.x * blockDim.x + slot, n_signals, Rows ? 1 : inner),
          line(reinterpret_cast<T*>(dynamic_shared) + threadIdx.x * pitch),
          moved(reinterpret_cast<T*>(dynamic_shared) + slot * pitch) {}

    __device__ Strip<const T, int> held(int at, int length) const { return {moved + at, 1, length}; }

    // A batch of loads is in flight before the first is used.
    __device__ __forceinline__ void load(int at, Strip<const T, int> source, int length) const {
        constexpr int Batch = Rows ? 8 : 2;
        const int step = blockDim.y;
#pragma unroll 1
        for (int i = lane; i < length; i += Batch * step) {
            const auto rest = source.from(i);
            T batch[Batch];
#pragma unroll
            for (int k = 0; k < Batch; ++k) batch[k] = k * step < rest.length ? rest[k * step] : 0;
#pragma unroll
            for (int k = 0; k < Batch; ++k)
                if (k * step < length - i) moved[at + i + k * step] = batch[k];
        }
    }

    __device__ __forceinline__ void store(Strip<T, int> target, int at) const {
#pragma unroll 1
        for (int i = lane; i < target.length; i += blockDim.y) target[i] = moved[at + i];
    }

    // Write the extension around a signal held from `at` on, so that no window over it needs folding.
    __device__ __forceinline__ void extend(int at, Strip<const T, int> source, int length, int before,
                                           int after, int mode) const {
#pragma unroll 1
        for (int k = lane - before; k < after; k += blockDim.y) {
            const int i = k < 0 ? k : length + k;
            moved[at + i] = source.extended(i, mode);
        }
    }
};
