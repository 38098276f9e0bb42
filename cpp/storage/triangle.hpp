// The layout of x -> Mx + b where M is symmetric once its rows from `split` on change sign.
// That covers symmetric matrices and the Jacobians of zero-sum games, in half the bytes.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "storage/columns.hpp"

namespace extragrad {

// b comes first. Then the lower triangle of the symmetric matrix S, in stripes of eight rows whose
// vectors are interleaved. Each loaded vector serves both S's rows and its columns, so the diagonal
// is stored halved.
template <class T>
class Triangle {
 public:
  static constexpr Index stripe_rows = padded(1);

  // Memory to prefetch during a product: a whole component, or with `halved` half of one.
  struct Ahead {
    const T* first = nullptr;
    bool halved = false;
  };

  Triangle(Index dim, Index split) : dim_(dim), length_(padded(dim)), split_(split) {
    for (Index row = 0; row < length_; ++row) signs_.push_back(row < split ? T(1) : T(-1));
    // Shards of equal area. Their number depends on the size alone, never on the threads.
    const Index bytes = size() * static_cast<Index>(sizeof(T));
    const auto wanted = static_cast<std::uint64_t>(std::sqrt(static_cast<double>(bytes) / 32768));
    const Index shards = std::clamp<Index>(std::bit_floor(wanted), 1, 32);
    for (Index k = 0; k <= shards; ++k) {
      const double share = std::sqrt(static_cast<double>(k) / static_cast<double>(shards));
      cuts_.push_back(stripe_rows * std::lround(double(length_ / stripe_rows) * share));
    }
  }

  Index size() const { return stripe_start(length_); }
  Index shards() const { return std::ssize(cuts_) - 1; }
  Index split() const { return split_; }
  T sign(Index row) const { return signs_[row]; }

  // Calls visit(place, row, column) for every entry on or below the diagonal.
  template <class Visit>
  void for_each_entry(Visit visit) const {
    for (Index i = 0; i < dim_; ++i) {
      const Index row = stripe_start(i - i % stripe_rows) + i % stripe_rows * lanes<T>;
      for (Index j = 0; j <= i; ++j)
        visit(row + (j - j % lanes<T>)*stripe_rows + j % lanes<T>, i, j);
    }
  }

  // Writes all size() values. lower_rows(first, last, lines, pitch) writes those rows of M, each at
  // least as far as the diagonal and no farther than column `last`.
  template <class LowerRows>
  void pack(T* packed, const T* offset, LowerRows lower_rows) const {
    std::fill(std::copy_n(offset, dim_, packed), packed + length_, T(0));
    std::vector<T> lines(stripe_rows * length_);
    T* out = packed + length_;
    for (Index top = 0; top < dim_; top += stripe_rows) {
      const Index width = top + stripe_rows;
      lower_rows(top, std::min(width, dim_), lines.data(), length_);
      Vec<T> signs[stripe_rows];
      for (Index r = 0, row = top; r < stripe_rows; ++r, ++row) {
        T* const line = lines.data() + r * length_;
        line[row] /= 2;
        std::fill(line + (row < dim_ ? row + 1 : 0), line + width, T(0));
        signs[r] = splat(sign(row));
      }
      for (Index j = 0; j < width; j += lanes<T>) {
        for (Index r = 0; r < stripe_rows; ++r, out += lanes<T>)
          store(out, signs[r] * load(lines.data() + r * length_ + j));
      }
    }
  }

  // Adds weight * Sx over one shard's stripes: the rows' share to io.out, where shards do not
  // overlap, and the columns' share to `mirrored`, which belongs to the shard.
  void multiply(Index shard, const T* packed, T weight, Columns<T> io, T* mirrored,
                Ahead ahead) const {
    if (!ahead.first || io.count > 1) return multiply<0>(shard, packed, weight, io, mirrored, {});
    if (ahead.halved) return multiply<1>(shard, packed, weight, io, mirrored, ahead.first);
    multiply<2>(shard, packed, weight, io, mirrored, ahead.first);
  }

  // Turns the rows' share in `out` into Mx. The shards' mirrored sums lie `pitch` apart.
  void collect(const T* mirrored, Index pitch, T* out) const {
    const T* const signs = signs_.data();
    for (Index j = 0, length = length_, end = shards() * pitch; j < length; j += lanes<T>) {
      Vec<T> sum = load(out + j);
      for (Index at = j; at < end; at += pitch) sum += load(mirrored + at);
      store(out + j, sum * load(signs + j));
    }
  }

 private:
  Index stripe_start(Index top) const { return length_ + top * (top + stripe_rows) / 2; }

  // It prefetches `Halves` halves as much as it reads.
  template <int Halves>
  void multiply(Index shard, const T* packed, T weight, Columns<T> io, T* mirrored,
                const T* ahead) const {
    if (Halves > 0 && shard == 0) prefetch(ahead, length_ * Halves / 2);
    for (Index top = cuts_[shard], end = cuts_[shard + 1]; top < end; top += stripe_rows) {
      const Index start = stripe_start(top);
      for (Index c = 0, at = 0; c < (Halves > 0 ? 1 : io.count); ++c, at += io.stride) {
        multiply_stripe<Halves>(packed + start, top, weight, io.in + at, io.out + at, mirrored + at,
                                ahead + start * Halves / 2);
      }
    }
  }

  template <int Halves>
  static EIGEN_ALWAYS_INLINE void multiply_stripe(const T* entries, Index top, T weight, const T* x,
                                                  T* out, T* mirrored, const T* ahead) {
    Vec<T> own[stripe_rows], dot[stripe_rows];
#pragma GCC unroll 8
    for (Index r = 0; r < stripe_rows; ++r) {
      own[r] = splat(weight) * splat(x[top + r]);
      dot[r] = splat(T(0));
    }
#pragma GCC unroll 1
    for (Index j = 0; j < top + stripe_rows; j += lanes<T>) {
      for (Index line = 0; line < Halves * stripe_rows * Index{sizeof(Vec<T>)} / 128; ++line) {
        prefetch(ahead);
        ahead += line_size<T>;
      }
      const Vec<T> across = load(x + j);
      Vec<T> sum[2] = {load(mirrored + j)};  // two chains, to hide the latency of an FMA
#pragma GCC unroll 8
      for (Index r = 0; r < stripe_rows; ++r, entries += lanes<T>) {
        const Vec<T> entry = load_once(entries);
        dot[r] = mul_add(entry, across, dot[r]);
        sum[r % 2] = r == 1 ? entry * own[r] : mul_add(entry, own[r], sum[r % 2]);
      }
      store(mirrored + j, sum[0] + sum[1]);
    }
#pragma GCC unroll 4
    for (Index r = 0; r < stripe_rows; r += lanes<T>)
      store(out + top + r, mul_add(splat(weight), lane_sums<T>(dot + r), load(out + top + r)));
  }

  Index dim_, length_, split_;
  std::vector<Index> cuts_;  // rows
  std::vector<T> signs_;
};

}  // namespace extragrad
