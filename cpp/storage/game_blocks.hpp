// The Jacobian [[A, B], [-B', C]] of a quadratic game, read from its row-major blocks.
#pragma once

#include "storage/transpose.hpp"

namespace extragrad {

// Only the symmetric parts of A and C count.
template <class T>
struct GameBlocks {
  const T *own, *mixed, *other;
  Index p, q;

  void warm_up() const {
    warm(own, p * p);
    warm(mixed, p * q);
    warm(other, q * q);
  }

  // Writes the rows from `first` up to `last`, `pitch` apart, each at least as far as the diagonal
  // and no farther than column `last`.
  void lower_rows(Index first, Index last, T* out, Index pitch) const {
    if (first < p) symmetric_rows(own, p, first, std::min(last, p), out, pitch);
    if (last <= p) return;
    const Index top = std::max(first, p), count = last - top;
    out += (top - first) * pitch;
    transpose(mixed + top - p, q, p, count, out, pitch);
    for (Index r = 0; r < count; ++r) as_array(out + r * pitch, p) *= T(-1);
    symmetric_rows(other, q, top - p, last - p, out + p, pitch);
  }

 private:
  static void symmetric_rows(const T* block, Index size, Index first, Index last, T* out,
                             Index pitch) {
    transpose(block + first, size, last, last - first, out, pitch);
    for (Index row = first; row < last; ++row, out += pitch)
      as_array(out, last) = (as_array(out, last) + as_array(block + row * size, last)) * T(0.5);
  }
};

}  // namespace extragrad
