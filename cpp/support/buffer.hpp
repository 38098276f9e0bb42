// Storage on cache-line boundaries.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "support/simd.hpp"

namespace extragrad {

template <class T>
class Buffer {
 public:
  Buffer() = default;

  // Zeroed. calloc leaves large blocks untouched, so a buffer that is never used costs nothing.
  explicit Buffer(Index size) : Buffer(size, true) {}

  // For a caller that writes every value before it reads any.
  static Buffer unset(Index size) { return Buffer(size, false); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  T& operator[](Index i) { return data_[i]; }
  const T& operator[](Index i) const { return data_[i]; }

 private:
  Buffer(Index size, bool zeroed) {
    const std::size_t bytes = static_cast<std::size_t>(size) * sizeof(T);
    const std::size_t alignment = bytes >= huge_page ? huge_page : cache_line;
    std::size_t space = bytes + alignment + cache_line;
    void* start = zeroed ? std::calloc(space, 1) : std::malloc(space);
    if (!start) throw std::bad_alloc();
    block_.reset(start);
    data_ = static_cast<T*>(std::align(alignment, bytes, start, space));
#ifdef MADV_HUGEPAGE
    // Draws jump all over the data; small pages would miss the TLB at each one.
    if (alignment == huge_page) madvise(data_, bytes, MADV_HUGEPAGE);
#endif
  }

  static constexpr std::size_t cache_line = 64, huge_page = std::size_t{2} << 20;
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  std::unique_ptr<void, Free> block_;
  T* data_ = nullptr;
};

}  // namespace extragrad
