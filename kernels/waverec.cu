// The inverse wavelet transform. With `lead` from lead_of, and i + lead = 2 m + e for e of 0 or 1:
//
//   x[i] = sum over j < taps / 2 of  rec_lo[2 j + e] approximation[m - j] + rec_hi[2 j + e] detail[m - j].
//
// Only periodization reads past the bands' ends.

#include "wavelet.cuh"

// Output pair p is x[2 p - shift] and the next value. Its window starts at p - before in the bands,
// which therefore need `before` values of extension at each end.
struct Alignment {
    int shift, before, extension;

    __device__ Alignment(int taps, int mode)
        : shift(lead_of(taps, mode) % 2),
          before(taps / 2 - 1 - lead_of(taps, mode) / 2),
          extension(mode == PERIODIZATION ? WRAP : ZERO) {}
};

// Write a run of pairs as consecutive values.
template <int Run, typename T, typename Index>
__device__ __forceinline__ void put_pairs(Strip<T, Index> x, Index start, const Values<Pair<T>, Run>& out) {
    x.template put<2 * Run>(start, [&](int k) { return k % 2 ? out[k / 2].second : out[k / 2].first; });
}

// One level, of any length. A thread owns one run, and uses no shared memory.
template <typename T, int Taps, int Run, bool Rows>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS<T>)
reconstruct_level(const __grid_constant__ Values<T, BANK_SIZE> bank, int taps, int mode, long long n_signals,
                  long long inner, unsigned signal_blocks, long long length, long long band_length,
                  T* signal, const T* approximation, const T* detail) {
    const LevelThread<Run> thread(signal_blocks, n_signals, Rows ? 1 : inner);
    const Alignment align(taps, mode);
    if (2 * thread.first - align.shift >= length) return;
    const auto low = thread.signal.in(approximation, band_length);
    const auto high = thread.signal.in(detail, band_length);
    const long long start = thread.first - align.before;
    const auto inside = [&](int k) { return Pair<T>{low.from(start)[k], high.from(start)[k]}; };
    const auto folded = [&](int k) {
        return Pair<T>{low.extended(start + k, align.extension), high.extended(start + k, align.extension)};
    };
    const int span = Run + taps / 2 - 1;
    put_pairs(thread.signal.in(signal, length), 2 * thread.first - align.shift,
              low.holds(start, span) && high.holds(start, span) ? filter_run<Taps, Run>(bank, taps, inside)
                                                                : filter_run<Taps, Run>(bank, taps, folded));
}

// All levels: decompose_tile backwards, with the same arguments and the same use of shared memory.
template <typename T, int Taps, int Run, bool Rows>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS<T>)
reconstruct_tile(const __grid_constant__ Values<T, BANK_SIZE> bank, int taps, int mode, long long n_signals,
                 long long inner, int pitch, int odd_at, int detail_at, int levels,
                 const __grid_constant__ Values<int, TILE_BANDS> lengths, T* signal, const T* approximation,
                 const __grid_constant__ Values<const T*, TILE_BANDS> details) {
    const TileThread<T, Rows> thread(n_signals, inner, pitch);
    const Alignment align(taps, mode);
    const auto output = thread.signal.in(signal, lengths[0]);
    // Room for the extension, with each output pair aligned.
    const int margin = taps + align.shift;
    const auto extend = [&](int at, Strip<const T, int> band, int length) {
        thread.extend(at, band, length, align.before, align.before, align.extension);
    };
    thread.load((levels % 2 ? odd_at : 0) + margin, thread.signal.in(approximation, lengths[levels]),
                lengths[levels]);
    for (int level = levels; level > 0; --level) {
        const int source_at = (level % 2 ? odd_at : 0) + margin, target_at = level % 2 ? taps : odd_at + taps;
        const int length = lengths[level];
        const auto detail = thread.signal.in(details[level - 1], length);
        __syncthreads();
        extend(source_at, thread.held(source_at, length), length);
        if (Rows) {
            thread.load(detail_at + margin, detail, length);
            extend(detail_at + margin, detail, length);
        }
        __syncthreads();
        for (int first = threadIdx.y * Run; 2 * first - align.shift < lengths[level - 1];
             first += blockDim.y * Run) {
            const int start = first - align.before;
            const T* low = thread.line + source_at + start;
            const T* high = Rows ? thread.line + detail_at + margin + start : nullptr;
            const auto inside = [&](int k) {
                return Pair<T>{low[k], Rows ? high[k] : detail.from(start)[k]};
            };
            const auto folded = [&](int k) {
                return Pair<T>{low[k], detail.extended(start + k, align.extension)};
            };
            const auto out = Rows || detail.holds(start, Run + taps / 2 - 1)
                                 ? filter_run<Taps, Run>(bank, taps, inside)
                                 : filter_run<Taps, Run>(bank, taps, folded);
            if (Rows || level > 1) {
                Pair<T>* target = reinterpret_cast<Pair<T>*>(thread.line + target_at) + first;
#pragma unroll
                for (int k = 0; k < Run; ++k) target[k] = out[k];
            } else {
                put_pairs(output, 2 * first - align.shift, out);
            }
        }
    }
    if (Rows) {
        __syncthreads();
        thread.store(output, margin);
    }
}
