// Runs unmodified CUDA kernels on the CPU: one block at a time, one fiber per thread.
//
// A fiber runs until it reaches a barrier or a warp operation, and a warp runs as far as it can before the
// next one starts. A missing barrier therefore gives stale values in at least one order of the threads.
// There is no concurrency, so a missing atomic goes unseen.

#include <math.h>
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
// Static within a function, and still legal after `extern`.
#define __shared__ thread_local
#define __syncthreads() emulator::block_barrier(__LINE__)

struct dim3 {
    unsigned x, y, z;
};
static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

constexpr int SHARED_CAPACITY = 232 * 1024;
alignas(16) thread_local unsigned char dynamic_shared[SHARED_CAPACITY];

namespace emulator {

enum Order { FORWARD, REVERSE, SHUFFLED };
enum State { READY, AT_BLOCK_BARRIER, AT_WARP_BARRIER, DONE };
using Word = unsigned long long;

// All ones is NaN in every floating type.
constexpr unsigned char POISON = 0xff;
constexpr int GUARD_BYTES = 4096, STACK_BYTES = 64 * 1024, MAX_THREADS = 1024;

struct Fiber {
    ucontext_t context;
    State state;
    unsigned waits_on;  // a barrier's line, or a warp operation's mask
    unsigned published_to;  // the mask of the last warp operation, which outlasts `waits_on`
    Word offered, published;
};

static Fiber fibers[MAX_THREADS];
static ucontext_t scheduler;
static int current, n_threads;
static const char* fault;
static void (*body)(void**);
static void** arguments;
static Word random_state;

static void suspend(State state, unsigned waits_on) {
    fibers[current].state = state;
    fibers[current].waits_on = waits_on;
    swapcontext(&fibers[current].context, &scheduler);
}

static void block_barrier(unsigned line) { suspend(AT_BLOCK_BARRIER, line); }
static int lane() { return current % warpSize; }

// Wait for the lanes of `mask`. Afterwards each one's value can be read with `published`.
template <typename T>
static void publish(unsigned mask, T value) {
    if (!(mask >> lane() & 1)) fault = "a lane is missing from its own mask";
    memcpy(&fibers[current].offered, &value, sizeof value);
    suspend(AT_WARP_BARRIER, mask);
}

static bool takes_part(unsigned mask, int other) {
    const int thread = current - lane() + other;
    return (mask >> other & 1) && thread < n_threads && fibers[thread].published_to == mask;
}

template <typename T>
static T published(unsigned mask, int other) {
    T value;
    memset(&value, POISON, sizeof value);
    if (takes_part(mask, other)) memcpy(&value, &fibers[current - lane() + other].published, sizeof value);
    return value;
}

template <typename T>
static T shuffle(unsigned mask, T value, int source, bool in_range) {
    publish(mask, value);
    return in_range ? published<T>(mask, source) : value;
}

static void arrange(int* items, int count, Order order) {
    for (int i = 0; i < count; ++i) items[i] = order == REVERSE ? count - 1 - i : i;
    for (int i = count - 1; order == SHUFFLED && i > 0; --i) {
        random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
        std::swap(items[i], items[(random_state >> 33) % (i + 1)]);
    }
}

static bool release_lanes(Fiber* warp, int n_lanes) {
    bool released = false;
    for (int first = 0; first < n_lanes; ++first) {
        if (warp[first].state != AT_WARP_BARRIER) continue;
        const unsigned mask = warp[first].waits_on;
        bool complete = true;
        for (int i = 0; i < n_lanes; ++i)
            if ((mask >> i & 1) && warp[i].state != DONE)
                complete &= warp[i].state == AT_WARP_BARRIER && warp[i].waits_on == mask;
        for (int i = 0; complete && i < n_lanes; ++i) {
            if (!(mask >> i & 1)) continue;
            if (warp[i].state == DONE) {
                warp[i].published_to = 0;
            } else {
                warp[i].state = READY;
                warp[i].published = warp[i].offered;
                warp[i].published_to = mask;
                released = true;
            }
        }
    }
    return released;
}

static void run_warp(int first, Order order) {
    const int n_lanes = n_threads - first < warpSize ? n_threads - first : warpSize;
    int lanes[warpSize];
    do {
        arrange(lanes, n_lanes, order);
        for (int i = 0; i < n_lanes; ++i) {
            current = first + lanes[i];
            if (fibers[current].state != READY) continue;
            const unsigned row = current / blockDim.x;
            threadIdx = {current % blockDim.x, row % blockDim.y, row / blockDim.y};
            swapcontext(&scheduler, &fibers[current].context);
        }
    } while (!fault && release_lanes(fibers + first, n_lanes));
}

static void run_thread() {
    body(arguments);
    fibers[current].state = DONE;
}

static void run_block(Order order) {
    static char* stacks = (char*)mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (int i = 0; i < n_threads; ++i) {
        getcontext(&fibers[i].context);
        fibers[i].context.uc_stack = {stacks + i * STACK_BYTES, 0, STACK_BYTES};
        fibers[i].context.uc_link = &scheduler;
        makecontext(&fibers[i].context, run_thread, 0);
        // ASan wipes the shadow of a context's stack at every switch, which is slow.
        fibers[i].context.uc_stack = {};
        fibers[i].state = READY;
    }
    const int n_warps = (n_threads + warpSize - 1) / warpSize;
    int warps[MAX_THREADS / warpSize];
    do {
        arrange(warps, n_warps, order);
        for (int i = 0; i < n_warps; ++i) run_warp(warps[i] * warpSize, order);
        const State state = fibers[0].state;
        for (int i = 0; i < n_threads && !fault; ++i) {
            if (fibers[i].state == AT_WARP_BARRIER)
                fault = "a warp operation waits for a lane that never comes";
            else if (fibers[i].state != state || (state != DONE && fibers[i].waits_on != fibers[0].waits_on))
                fault = "the threads of a block do not all reach the same barrier";
        }
        if (state == DONE) return;
        for (int i = 0; i < n_threads; ++i) fibers[i].state = READY;
    } while (!fault);
}

// Returns what went wrong, or null.
static const char* launch(void (*kernel)(void**), void** values, const unsigned* extents, int shared_bytes,
                          int order) {
    gridDim = {extents[0], extents[1], extents[2]};
    blockDim = {extents[3], extents[4], extents[5]};
    n_threads = blockDim.x * blockDim.y * blockDim.z;
    body = kernel, arguments = values, fault = nullptr, random_state = 1;
    unsigned char* guard = dynamic_shared + shared_bytes;
    const Word n_blocks = Word(gridDim.x) * gridDim.y * gridDim.z;
    for (Word i = 0; i < n_blocks && !fault; ++i) {
        const Word block = order == FORWARD ? i : n_blocks - 1 - i;
        blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x % gridDim.y),
                    unsigned(block / gridDim.x / gridDim.y)};
        memset(dynamic_shared, POISON, shared_bytes + GUARD_BYTES);
        ASAN_POISON_MEMORY_REGION(guard, SHARED_CAPACITY - shared_bytes);
        run_block(Order(order));
        ASAN_UNPOISON_MEMORY_REGION(guard, SHARED_CAPACITY - shared_bytes);
        for (int k = 0; k < GUARD_BYTES; ++k)
            if (guard[k] != POISON) fault = "a write past the end of shared memory";
    }
    return fault;
}

template <typename... Parameter, size_t... I>
static void call_with(void (*kernel)(Parameter...), void** values, std::index_sequence<I...>) {
    kernel(*static_cast<Parameter*>(values[I])...);
}

template <typename... Parameter>
static void call(void (*kernel)(Parameter...), void** values) {
    call_with(kernel, values, std::index_sequence_for<Parameter...>());
}

// Three numbers a parameter: whether it is a pointer, then NumPy's kind and the size of the value.
template <typename Parameter>
static int* describe_one(int* out) {
    using T = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
    *out++ = std::is_pointer_v<Parameter>;
    *out++ = std::is_same_v<T, bool>       ? 'b'
             : std::is_floating_point_v<T> ? 'f'
             : std::is_signed_v<T>         ? 'i'
             : std::is_unsigned_v<T>       ? 'u'
                                           : 'V';
    *out++ = sizeof(T);
    return out;
}

template <typename... Parameter>
static int describe(void (*)(Parameter...), int* out) {
    ((out = describe_one<Parameter>(out)), ...);
    return sizeof...(Parameter);
}

}  // namespace emulator

inline void __syncwarp(unsigned mask = ~0u) { emulator::publish(mask, 0); }

inline unsigned __ballot_sync(unsigned mask, bool predicate) {
    emulator::publish(mask, predicate);
    unsigned votes = 0;
    for (int i = 0; i < warpSize; ++i)
        if (emulator::takes_part(mask, i)) votes |= unsigned(emulator::published<bool>(mask, i)) << i;
    return votes;
}
inline bool __any_sync(unsigned mask, bool predicate) { return __ballot_sync(mask, predicate); }
inline bool __all_sync(unsigned mask, bool predicate) { return !__ballot_sync(mask, !predicate); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
    return emulator::shuffle(mask, value, emulator::lane() / width * width + (source & (width - 1)), true);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, int delta, int width = warpSize) {
    return emulator::shuffle(mask, value, emulator::lane() - delta, emulator::lane() % width >= delta);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, int delta, int width = warpSize) {
    return emulator::shuffle(mask, value, emulator::lane() + delta, emulator::lane() % width + delta < width);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
    const int source = emulator::lane() ^ flip;
    return emulator::shuffle(mask, value, source, source / width <= emulator::lane() / width);
}

template <typename T>
T atomicAdd(T* address, std::common_type_t<T> value) {
    return std::exchange(*address, *address + value);
}
template <typename T>
T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
    return std::exchange(*address, *address == expected ? value : *address);
}
template <typename T>
T __ldg(const T* address) {
    return *address;
}
template <typename A, typename B>
std::common_type_t<A, B> min(A a, B b) {
    return b < a || a != a ? b : a;
}
template <typename A, typename B>
std::common_type_t<A, B> max(A a, B b) {
    return b > a || a != a ? b : a;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

// exp(x * x) erfc(x). The range of long double takes it to x = 100, and the asymptotic series beyond.
inline double erfcx(double x) {
    const long double square = (long double)x * x;
    if (x < 100) return expl(square) * erfcl(x);
    return (1 - (0.5 - (0.75 - 1.875 / square) / square) / square) / (x * sqrt(M_PI));
}
