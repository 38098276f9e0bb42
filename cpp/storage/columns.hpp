// What one product reads, writes and prefetches.
#pragma once

#include "support/simd.hpp"

namespace extragrad {

// `count` inputs and as many outputs, each `stride` apart and padded with zeros.
template <class T>
struct Columns {
  const T* in;
  T* out;
  Index count = 1, stride = 0;

  Columns from(Index c) const { return {in + c * stride, out + c * stride, count - c, stride}; }
};

// How one component enters a sum: out = weight * (Mx [+ b]) [+ out].
template <class T>
struct Term {
  const T* packed;
  T weight;
  bool with_offset, accumulate;
};

// Memory to prefetch during a product: as much as a component, or with `halved` half as much.
template <class T>
struct Ahead {
  const T* first = nullptr;
  bool halved = false;
};

}  // namespace extragrad
