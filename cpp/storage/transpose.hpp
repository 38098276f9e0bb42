// Transposed copies of row-major blocks.
#pragma once

#include "support/simd.hpp"

namespace extragrad {

// to[c * to_pitch + r] = from[r * pitch + c], for r < rows and c < columns.
template <class T>
void transpose(const T* from, Index pitch, Index rows, Index columns, T* to, Index to_pitch) {
  constexpr Index side = lanes<T>;
  if (rows < side || columns < side) {
    for (Index r = 0; r < rows; ++r) {
      for (Index c = 0; c < columns; ++c) to[c * to_pitch + r] = from[r * pitch + c];
    }
    return;
  }
  // At a ragged edge the last tile overlaps the one before.
  for (Index top = 0; top < rows; top += side) {
    // Callers go on with the strip to the right, which the hardware cannot foresee.
    for (Index k = 0; k < side; ++k) prefetch(from + (top + k) * pitch + 2 * columns - 1);
    for (Index left = 0; left < columns; left += side) {
      const Index r = std::min(top, rows - side), c = std::min(left, columns - side);
      Eigen::internal::PacketBlock<Vec<T>, side> tile;
      for (Index k = 0; k < side; ++k) tile.packet[k] = load(from + (r + k) * pitch + c);
      Eigen::internal::ptranspose(tile);
      for (Index k = 0; k < side; ++k) store(to + (c + k) * to_pitch + r, tile.packet[k]);
    }
  }
}

}  // namespace extragrad
