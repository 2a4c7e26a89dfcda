// The forward wavelet transform. With `lead` from lead_of, and the signal x extended by `mode`:
//
//   approximation[m] = sum over k < taps of  dec_lo[taps - 1 - k] x[2 m - lead + k],  and detail with dec_hi.

#include "wavelet.cuh"

// A run whose window starts at `start` of a signal in global memory. Only runs at an end fold.
template <int Taps, int Run, typename T, typename Index>
__device__ __forceinline__ Values<Pair<T>, Run>
decompose_run(const Values<T, BANK_SIZE>& bank, int taps, Strip<const T, Index> x, Index start, int mode) {
    if (x.holds(start, 2 * Run + taps - 2)) {
        const auto window = x.from(start);
        const auto inside = [&](int k) { return Pair<T>{window[2 * k], window[2 * k + 1]}; };
        return filter_run<Taps, Run>(bank, taps, inside);
    }
    return filter_run<Taps, Run>(bank, taps, [&](int k) {
        return Pair<T>{x.extended(start + 2 * k, mode), x.extended(start + 2 * k + 1, mode)};
    });
}

// One level, of any length. A thread owns one run, and uses no shared memory.
template <typename T, int Taps, int Run, bool Rows>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS<T>)
decompose_level(const __grid_constant__ Values<T, BANK_SIZE> bank, int taps, int mode, long long n_signals,
                long long inner, unsigned signal_blocks, long long length, long long band_length,
                const T* signal, T* approximation, T* detail) {
    const LevelThread<Run> thread(signal_blocks, n_signals, Rows ? 1 : inner);
    if (thread.first >= band_length) return;
    const auto out = decompose_run<Taps, Run>(bank, taps, thread.signal.in(signal, length),
                                              2 * thread.first - lead_of(taps, mode), mode);
    const auto low = thread.signal.in(approximation, band_length);
    const auto high = thread.signal.in(detail, band_length);
    low.template put<Run>(thread.first, [&](int k) { return out[k].first; });
    high.template put<Run>(thread.first, [&](int k) { return out[k].second; });
}

// All levels. A block owns blockDim.x signals; global memory is read once and written once.
//
// lengths[j] is the length of level j, and details[j] the detail of level j + 1. In a signal's line, even
// levels lie at 0 and odd levels at `odd_at`. Without Rows, a warp's runs are coalesced as they are, so the
// signal and the details bypass shared memory. With Rows both are staged, the details at `detail_at`.
template <typename T, int Taps, int Run, bool Rows>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS<T>)
decompose_tile(const __grid_constant__ Values<T, BANK_SIZE> bank, int taps, int mode, long long n_signals,
               long long inner, int pitch, int odd_at, int detail_at, int levels,
               const __grid_constant__ Values<int, TILE_BANDS> lengths, const T* signal, T* approximation,
               const __grid_constant__ Values<T*, TILE_BANDS> details) {
    const TileThread<T, Rows> thread(n_signals, inner, pitch);
    const auto input = thread.signal.in(signal, lengths[0]);
    const int lead = lead_of(taps, mode), trail = lead + 1;
    if (Rows) {
        thread.load(lead, input, input.length);
        thread.extend(lead, input, input.length, lead, trail, mode);
        __syncthreads();
    }
    for (int level = 0; level < levels; ++level) {
        const int source_at = level % 2 ? odd_at : 0, target_at = odd_at - source_at + lead;
        const int length = lengths[level + 1];
        const auto detail = thread.signal.in(details[level], length);
        for (int first = threadIdx.y * Run; first < length; first += blockDim.y * Run) {
            const auto* window = reinterpret_cast<const Pair<T>*>(thread.line + source_at) + first;
            const auto out = Rows || level > 0
                                 ? filter_run<Taps, Run>(bank, taps, [&](int k) { return window[k]; })
                                 : decompose_run<Taps, Run>(bank, taps, input, 2 * first - lead, mode);
#pragma unroll
            for (int k = 0; k < Run; ++k) {
                thread.line[target_at + first + k] = out[k].first;
                if (Rows) thread.line[detail_at + first + k] = out[k].second;
            }
            if (!Rows) detail.template put<Run>(first, [&](int k) { return out[k].second; });
        }
        __syncthreads();
        if (Rows) thread.store(detail, detail_at);
        if (level == levels - 1) {
            thread.store(thread.signal.in(approximation, length), target_at);
        } else {
            thread.extend(target_at, thread.held(target_at, length), length, lead, trail, mode);
            __syncthreads();
        }
    }
}
