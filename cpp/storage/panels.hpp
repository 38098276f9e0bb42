// The layout of a general affine map x -> Mx + b, and its products.
#pragma once

#include <algorithm>
#include <array>

#include "storage/columns.hpp"
#include "storage/transpose.hpp"

namespace extragrad {

// How one component enters a sum: out = weight * (Mx [+ b]) [+ out].
template <class T>
struct Term {
  const T* packed;
  T weight;
  bool with_offset, accumulate;
};

// `Height` vectors of a panel's rows times `Width` inputs, in registers. The panel's columns lie
// `pitch` apart, b first. Each output is one chain of FMAs in column order however the work is cut
// up, so sweeps, threads and single runs agree bit for bit.
template <class T, int Height, int Width>
struct PanelSums {
  Vec<T> sum[Width][Height];

  // All inputs' sums start from `values`, or unless `given` from zero.
  EIGEN_ALWAYS_INLINE explicit PanelSums(const T* values, bool given = true) {
#pragma GCC unroll 8
    for (int h = 0; h < Height; ++h) {
      const Vec<T> value = given ? load(values + h * lanes<T>) : splat(T(0));
#pragma GCC unroll 8
      for (int c = 0; c < Width; ++c) sum[c][h] = value;
    }
  }

  // Adds the columns from `first` up to `last` to the leading sums, one for each input.
  // With `Fetch` it prefetches the same columns of the panel `ahead`.
  template <bool Fetch = false, class Input, std::size_t Inputs>
  EIGEN_ALWAYS_INLINE void add(const T* panel, Index pitch, Index first, Index last,
                               std::array<Input, Inputs> in, const T* ahead = nullptr) {
    for (Index j = first, at = (first + 1) * pitch; j < last; ++j, at += pitch) {
      for (Index k = 0; Fetch && k < Height * lanes<T>; k += line_size<T>) prefetch(ahead + at + k);
      // The shorter side stays in registers.
#pragma GCC unroll 16
      for (int k = 0; k < Height * int{Inputs}; ++k) {
        const int h = Height < Inputs * 2 ? k % Height : k / int{Inputs};
        const int c = Height < Inputs * 2 ? k / Height : k % int{Inputs};
        const T* const entries = panel + at + h * lanes<T>;
        sum[c][h] =
            mul_add(Inputs > 1 ? load_once(entries) : load(entries), splat(in[c][j]), sum[c][h]);
      }
    }
  }

  // x - step weight sum, for one vector of the first input's sums.
  EIGEN_ALWAYS_INLINE Vec<T> descend(int h, Vec<T> x, T step, T weight) const {
    return mul_add(splat(-step), splat(weight) * sum[0][h], x);
  }

  EIGEN_ALWAYS_INLINE void write(int c, T weight, bool accumulate, T* out) const {
    const bool as_is = weight == 1 && !accumulate;  // shortens a small step's chain
#pragma GCC unroll 8
    for (int h = 0; h < Height; ++h, out += lanes<T>) {
      const Vec<T> value = sum[c][h];
      store(out, accumulate ? mul_add(splat(weight), value, load(out))
                 : as_is    ? value
                            : splat(weight) * value);
    }
  }
};

// A whole term, for the first `Width` inputs.
template <int Height, int Width, bool Fetch = false, class T>
EIGEN_ALWAYS_INLINE void panel_block(const Term<T>& term, Index pitch, Index dim, Columns<T> io,
                                     const T* ahead = nullptr) {
  PanelSums<T, Height, Width> sums(term.packed, term.with_offset);
  std::array<const T*, Width> in;
  for (int c = 0; c < Width; ++c) in[c] = io.in + c * io.stride;
  if (Fetch) prefetch(ahead, pitch);
  sums.template add<Fetch>(term.packed, pitch, 0, dim, in, ahead);
#pragma GCC unroll 8
  for (int c = 0; c < Width; ++c)
    sums.write(c, term.weight, term.accumulate, io.out + c * io.stride);
}

// half = x - step weight (Mx + b), and value = weight (M half + b).
template <class T>
struct Extrapolation {
  const T* packed;
  T weight, step;
  const T* x;
  T *half, *value;
};

// Rows are cut into panels, each stored column by column: a product reads memory front to back
// and needs no sum across lanes.
template <class T>
class Panels {
 public:
  static constexpr int tallest = 6;  // in vectors: enough chains to hide the latency of an FMA
  static constexpr Index panel_rows = tallest * lanes<T>;

  explicit Panels(Index dim) : dim_(dim), rows_(round_up(dim, lanes<T>)) {}

  Index size() const { return rows_ * (dim_ + 1); }
  Index count() const { return ceil_div(rows_, panel_rows); }

  // Writes all size() values, from a row-major matrix to which it adds the ridge.
  void pack(T* packed, const T* matrix, const T* offset, T ridge) const {
    for (Index top = 0; top < dim_; top += panel_rows) {
      const Index pitch = pitch_at(top), height = std::min(panel_rows, dim_ - top);
      T* const panel = packed + top * (dim_ + 1);
      if (height < pitch) std::fill_n(panel, pitch * (dim_ + 1), T(0));
      std::copy_n(offset + top, height, panel);
      transpose(matrix + top * dim_, dim_, height, dim_, panel + pitch, pitch);
      for (Index r = 0; r < height; ++r) panel[(top + r + 1) * pitch + r] += ridge;
    }
  }

  void unpack(const T* packed, T* matrix, T* offset) const {
    for (Index top = 0; top < dim_; top += panel_rows) {
      const Index pitch = pitch_at(top), height = std::min(panel_rows, dim_ - top);
      const T* const panel = packed + top * (dim_ + 1);
      std::copy_n(panel, height, offset + top);
      transpose(panel + pitch, pitch, dim_, height, matrix + top * dim_, dim_);
    }
  }

  // The rows of one panel, for all inputs. A single product prefetches the same rows of the
  // component `ahead`, unless that is null.
  void multiply(Index panel, Term<T> term, Columns<T> io, const T* ahead) const {
    const Index top = panel * panel_rows, pitch = pitch_at(top), height = pitch / lanes<T>;
    term.packed += top * (dim_ + 1);
    io.out += top;
    const Index blocked = io.count / 4 * 4;
    for (Index h = 0; h < height && blocked > 0; h += 3) {
      Term<T> part = term;
      part.packed += h * lanes<T>;
      with_constant<3>(height - h, [&](auto rows) {
        for (Index c = 0; c < blocked; c += 4) {
          Columns<T> four = io.from(c);
          four.out += h * lanes<T>;
          panel_block<rows(), 4>(part, pitch, dim_, four);
        }
      });
    }
    with_constant<tallest>(height, [&](auto rows) {
      if (ahead && io.count == 1)
        return panel_block<rows(), 1, true>(term, pitch, dim_, io, ahead + top * (dim_ + 1));
      for (Index c = blocked; c < io.count; ++c)
        panel_block<rows(), 1>(term, pitch, dim_, io.from(c));
    });
  }

  // Writes a panel's rows of `half`. The first `known` coordinates of `half` are there already, so
  // one reading of those columns serves both products: with panels in order, half of the matrix.
  [[gnu::flatten]] void extrapolate(Index panel, Index known, const Extrapolation<T> task,
                                    const T* ahead) const {
    const Index top = panel * panel_rows, pitch = pitch_at(top), start = top * (dim_ + 1);
    with_constant<tallest>(pitch / lanes<T>, [&](auto height) {
      const T* const entries = task.packed + start;
      PanelSums<T, height(), 2> sums(entries);
      const auto add = [&]<bool Fetch>(const T* next) {
        const T* const half = task.half;
        sums.template add<Fetch>(entries, pitch, 0, known, std::array{task.x, half}, next);
        sums.write(1, 1, false, task.value + top);
        sums.template add<Fetch>(entries, pitch, known, dim_, std::array{task.x}, next);
      };
      ahead ? add.template operator()<true>(ahead + start) : add.template operator()<false>({});
      for (int h = 0; h < height(); ++h) {
        const Index j = top + h * lanes<T>;
        store(task.half + j, sums.descend(h, load(task.x + j), task.step, task.weight));
      }
    });
  }

  // Once all of `half` is there, adds the columns that extrapolate() had to leave out of `value`.
  void complete(Index panel, Index known, const Extrapolation<T> task) const {
    const Index top = panel * panel_rows, pitch = pitch_at(top);
    with_constant<tallest>(pitch / lanes<T>, [&](auto height) {
      PanelSums<T, height(), 1> sums(task.value + top);
      sums.add(task.packed + top * (dim_ + 1), pitch, known, dim_,
               std::array<const T*, 1>{task.half});
      sums.write(0, task.weight, false, task.value + top);
    });
  }

  // out = M^T x
  void multiply_transposed(const T* packed, const T* x, T* out) const {
    std::fill_n(out, dim_, T(0));
    for (Index top = 0; top < dim_; top += panel_rows) {
      const Index pitch = pitch_at(top);
      const T* column = packed + top * (dim_ + 1) + pitch;
      with_constant<tallest>(pitch / lanes<T>, [&](auto height) {
        Vec<T> part[height()];
        for (int h = 0; h < height(); ++h) part[h] = load(x + top + h * lanes<T>);
        for (Index j = 0; j < dim_; ++j, column += pitch) {
          Vec<T> sum = load(column) * part[0];
          for (int h = 1; h < height(); ++h)
            sum = mul_add(load(column + h * lanes<T>), part[h], sum);
          out[j] += lane_sum(sum);
        }
      });
    }
  }

 private:
  Index pitch_at(Index top) const { return std::min(panel_rows, rows_ - top); }

  Index dim_, rows_;
};

}  // namespace extragrad
