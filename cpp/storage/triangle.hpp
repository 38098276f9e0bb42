// The layout of x -> Mx + b where M is symmetric once its rows from `split` on change sign.
// That covers symmetric matrices and the Jacobians of zero-sum games, in half the bytes.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "storage/columns.hpp"

namespace extragrad {

// With those signs changed, b comes first, and then the lower triangle of the symmetric matrix S,
// in stripes of eight rows whose vectors are interleaved. Each loaded vector serves both S's rows
// and its columns, so the diagonal is stored halved.
//
// Neighbouring stripes form a shard. It is stored and read in blocks of columns, whose parts of x
// and of the sums stay in the first-level cache.
template <class T>
class Triangle {
 public:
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

  Index size() const { return length_ + area(length_, length_); }
  Index shards() const { return std::ssize(cuts_) - 1; }
  Index split() const { return split_; }

  // Writes all size() values. lower_rows(first, last, lines, pitch) writes those rows of M, each at
  // least as far as the diagonal and no farther than column `last`.
  template <class LowerRows>
  void pack(T* packed, const T* offset, LowerRows lower_rows) const {
    for (Index j = 0; j < length_; ++j) packed[j] = j < dim_ ? signs_[j] * offset[j] : 0;
    std::vector<T> lines(stripe_rows * length_);
    Vec<T> signs[stripe_rows];
    const auto read_stripe = [&](Index top) {
      lower_rows(top, std::min(top + stripe_rows, dim_), lines.data(), length_);
      for (Index r = 0, row = top; r < stripe_rows; ++r, ++row) {
        T* const line = lines.data() + r * length_;
        line[row] /= 2;
        std::fill(line + (row < dim_ ? row + 1 : 0), line + top + stripe_rows, T(0));
        signs[r] = splat(signs_[row]);
      }
    };
    for_each_piece([&](Index top, Index left, Index right, Index place) {
      if (left == 0) read_stripe(top);
      T* out = packed + place;
      for (Index j = left; j < right; j += lanes<T>) {
        for (Index r = 0; r < stripe_rows; ++r, out += lanes<T>)
          store(out, signs[r] * load(lines.data() + r * length_ + j));
      }
    });
  }

  void unpack(const T* packed, T* matrix, T* offset) const {
    for (Index j = 0; j < dim_; ++j) offset[j] = signs_[j] * packed[j];
    for_each_piece([&](Index top, Index left, Index right, Index place) {
      for (Index i = top; i < std::min(top + stripe_rows, dim_); ++i, place += lanes<T>) {
        for (Index j = left; j < std::min(right, i + 1); ++j) {
          const Index lane = j % lanes<T>;
          const T entry = packed[place + (j - left - lane) * stripe_rows + lane] * (i == j ? 2 : 1);
          matrix[i * dim_ + j] = entry * signs_[i];
          matrix[j * dim_ + i] = entry * signs_[j];
        }
      }
    });
  }

  // One shard's part of a term, with the signs still changed: the rows' share goes to io.out, where
  // shards do not overlap, and the columns' share to `mirrored`, which belongs to the shard.
  void multiply(Index shard, Term<T> term, Columns<T> io, T* mirrored, Ahead<T> ahead) const {
    if (!ahead.first) return multiply<0>(shard, term, io, mirrored, {});
    if (ahead.halved) return multiply<1>(shard, term, io, mirrored, ahead.first);
    multiply<2>(shard, term, io, mirrored, ahead.first);
  }

  // Turns the rows' share in `out` into the result. The shards' mirrored sums lie `pitch` apart.
  void collect(const T* mirrored, Index pitch, T* out) const {
    const T* const signs = signs_.data();
    for (Index shard = 0, j = 0, end = shards() * pitch; shard < shards(); ++shard) {
      for (const Index last = cuts_[shard + 1]; j < last; j += lanes<T>) {
        Vec<T> sum = load(out + j);
        for (Index at = shard * pitch + j; at < end; at += pitch) sum += load(mirrored + at);
        store(out + j, sum * load(signs + j));
      }
    }
  }

 private:
  static constexpr Index stripe_rows = padded(1), block_columns = 2048 / sizeof(T);

  // The values stored for that many leading rows and columns.
  static Index area(Index rows, Index columns) {
    const Index side = std::min(rows, columns);
    return side * (side + stripe_rows) / 2 + (rows - side) * side;
  }

  // Calls visit(top, left, right, place) for the part of each stripe in each block, row by row.
  template <class Visit>
  void for_each_piece(Visit visit) const {
    for (Index shard = 0; shard < shards(); ++shard) {
      const Index first = cuts_[shard], last = cuts_[shard + 1];
      for (Index top = first; top < last; top += stripe_rows) {
        for (Index left = 0, right = block_columns; left <= top;
             left = right, right += block_columns) {
          const Index before = area(first, first) + area(last, left) - area(top, left) +
                               area(top, right) - area(first, right);
          visit(top, left, std::min(right, top + stripe_rows), length_ + before);
        }
      }
    }
  }

  // It prefetches `Halves` halves as much as it reads.
  template <int Halves>
  void multiply(Index shard, Term<T> term, Columns<T> io, T* mirrored, const T* ahead) const {
    const Index first = cuts_[shard], last = cuts_[shard + 1];
    if (Halves > 0 && shard == 0) prefetch(ahead, length_ * Halves / 2);
    for (Index c = 0, at = 0; c < io.count; ++c, at += io.stride)
      start_sums(first, last, term, io.out + at, mirrored + at);
    Index start = length_ + area(first, first);
    for (Index left = 0; left < last; left += block_columns) {
      for (Index top = std::max(first, left); top < last; top += stripe_rows) {
        const Piece piece{term.packed + start, top, left,
                          std::min(left + block_columns, top + stripe_rows)};
        multiply_piece<Halves>(piece, term.weight, io.in, io.out, mirrored,
                               ahead + start * Halves / 2);
        for (Index c = 1, at = io.stride; c < io.count; ++c, at += io.stride)
          multiply_piece<0>(piece, term.weight, io.in + at, io.out + at, mirrored + at, nullptr);
        start += (piece.right - left) * stripe_rows;
      }
    }
  }

  static EIGEN_ALWAYS_INLINE void start_sums(Index first, Index last, Term<T> term, T* out,
                                             T* mirrored) {
    if (!term.accumulate) std::fill_n(mirrored, last, T(0));
    for (Index j = first; j < last; j += lanes<T>) {
      const Vec<T> sum = term.accumulate ? load(out + j) : splat(T(0));
      store(out + j,
            term.with_offset ? mul_add(splat(term.weight), load(term.packed + j), sum) : sum);
    }
  }

  struct Piece {
    const T* entries;
    Index top, left, right;
  };

  template <int Halves>
  static EIGEN_ALWAYS_INLINE void multiply_piece(Piece piece, T weight, const T* x, T* out,
                                                 T* mirrored, const T* ahead) {
    auto [entries, top, left, right] = piece;
    Vec<T> own[stripe_rows], dot[stripe_rows];
#pragma GCC unroll 8
    for (Index r = 0; r < stripe_rows; ++r) {
      own[r] = splat(weight) * splat(x[top + r]);
      dot[r] = splat(T(0));
    }
#pragma GCC unroll 1
    for (Index j = left; j < right; j += lanes<T>) {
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
