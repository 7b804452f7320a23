# What the kernels need of the operating system and the compiler.

cdef extern from "runtime/platform.h" nogil:
    # A clock that never goes back.
    double monotonic_seconds "fastreg_seconds"()
    # Let another thread have this core.
    void give_way "fastreg_give_way"()
    # Sleep for at least this long.
    void nap "fastreg_nap"(int microseconds)
    # lgamma, less its write to the global `signgam`, on which threads would race.
    double log_gamma "fastreg_log_gamma"(double)
    # A hint, for a block of several megabytes. It does nothing where the system has no such thing.
    void ask_for_huge_pages "fastreg_ask_for_huge_pages"(void* block, size_t size)

cdef extern from * nogil:
    # Start to bring an address into the caches: all of them if `locality` is 3, and all but the nearest if it is 2.
    void prefetch "__builtin_prefetch"(const void*, int write, int locality) noexcept
    # The position of the lowest bit that is set, of which there must be one.
    int lowest_bit "__builtin_ctzll"(unsigned long long) noexcept
    int count_bits "__builtin_popcountll"(unsigned long long) noexcept
