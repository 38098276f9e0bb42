// F_i(x) = A_i x + b_i with dense matrices, packed for their products.
#pragma once

#include <optional>

#include "operators/operator.hpp"
#include "storage/game_blocks.hpp"
#include "storage/panels.hpp"
#include "storage/triangle.hpp"

namespace extragrad {

template <class T>
class DenseAffine final : public Operator<T> {
  using Operator<T>::n_;
  using Operator<T>::dim_;

 public:
  // Up to this size a component is one panel, and its product runs in registers.
  static constexpr Index small_dim = Panels<T>::panel_rows;

  // `split` is what SymmetryScan finds. Pack every component, in order, before any other call.
  DenseAffine(Index n, Index dim, std::optional<Index> split) : Operator<T>(n, dim), panels_(dim) {
    if (split && dim > small_dim) triangle_.emplace(dim, *split);
    size_ = triangle_ ? triangle_->size() : panels_.size();
    pitch_ = n > 1 ? size_ : 0;  // A lone component is its own mean.
    packed_ = Buffer<T>::unset(size_ + n * pitch_);
    if (n > 1 && !std::is_same_v<T, double>) totals_ = Buffer<double>::unset(size_);
    const Index bytes = size_ * Index{sizeof(T)};
    // The hardware's prefetcher is the faster one, once it has had a long enough run-up.
    fetches_ = bytes <= 48 << 10 && n * bytes > 8 << 20;
  }

  Index unpacked() const { return n_ - packed_count_; }

  void pack(const T* matrix, const T* offset, T ridge) {
    if (warm_vacancy()) warm(matrix, dim_ * dim_);
    if (triangle_) {
      triangle_->pack(vacancy(), offset, [&](Index first, Index last, T* line, Index pitch) {
        for (Index row = first; row < last; ++row, line += pitch) {
          std::copy_n(matrix + row * dim_, row + 1, line);
          line[row] += ridge;
        }
      });
    } else {
      panels_.pack(vacancy(), matrix, offset, ridge);
    }
    add_to_mean();
  }

  // The operator's split must be the game's.
  void pack(const GameBlocks<T>& game, const T* offset) {
    if (triangle_) {
      if (warm_vacancy()) game.warm_up();
      triangle_->pack(vacancy(), offset, [&](auto... rows) { game.lower_rows(rows...); });
      return add_to_mean();
    }
    std::vector<T> matrix(dim_ * dim_);
    game.lower_rows(0, dim_, matrix.data(), dim_);
    for (Index row = 0; row < game.p; ++row)
      std::copy_n(game.mixed + row * game.q, game.q, matrix.data() + row * dim_ + game.p);
    pack(matrix.data(), offset, 0);
  }

  void unpack(Index i, T* matrix, T* offset) const {
    const T* const in = component(i);
    if (triangle_) {
      std::copy_n(in, dim_, offset);
      triangle_->for_each_entry([&](Index place, Index row, Index column) {
        const T entry = in[place] * (row == column ? 2 : 1);
        matrix[row * dim_ + column] = entry * triangle_->sign(row);
        matrix[column * dim_ + row] = entry * triangle_->sign(column);
      });
    } else {
      panels_.unpack(in, matrix, offset);
    }
  }

  // NaN and infinity in any component show in the mean.
  bool finite() const {
    return std::isfinite((as_array(component(whole_sum), size_) * T(0)).sum());
  }
  bool structured() const { return triangle_.has_value(); }
  Index packed_size() const { return size_; }

  // Component -1 is the mean.
  const T* component(Index i) const { return packed_.data() + (i + 1) * pitch_; }
  const T* component(Index i, const Workspace<T>& space) const {
    return i == blend ? space.scratch.data() : component(i);
  }

  void evaluate(const Draw& draw, Columns<T> io, Workspace<T>& space) const override {
    multiply(draw, true, io, space);
  }

  void change(const Draw& draw, Columns<T> io, const T* anchor, T* spare,
              Workspace<T>& space) const override {
    const Index size = io.count * padded(dim_);
    as_array(spare, size) = as_array(io.in, size) - as_array(anchor, size);
    multiply(draw, false, {spare, io.out, io.count, io.stride}, space);
  }

  bool extrapolate(const Draw& draw, const T* x, T step, T* half, T* value,
                   Workspace<T>& space) const override {
    if (draw.size != 1) return false;
    const bool cached = size_ * Index{sizeof(T)} <= cached_bytes;
    if (!triangle_) {
      // Telling each other their progress would cost threads more than a cached reading does.
      if (cached && space.team.size() > 1) return false;
      const T* const packed = component(draw.index[0], space);
      extrapolate_panels({packed, static_cast<T>(draw.weight[0]), step, x, half, value},
                         ahead(draw, 0), space);
      return true;
    }
    if (!cached || draw.next == whole_sum) return false;
    const T* const next = component(draw.next);
    // Each product fetches half of the next component, so memory never idles.
    multiply_triangles(draw, true, {x, value}, space, next);
    for (Index j = 0; j < padded(dim_); j += lanes<T>)
      store(half + j, mul_add(splat(-step), load(value + j), load(x + j)));
    multiply_triangles(draw, true, {half, value}, space, next + size_ / 2);
    return true;
  }

  // Adding the matrices up first reads each of them once for both half-steps.
  Draw merge(const Draw& draw, Workspace<T>& space) const override {
    if (draw.size < smallest_blend) return draw;
    constexpr Index slice = 8192 / sizeof(T);
    space.team.share(ceil_div(size_, slice), [&](Index part) {
      add_up(draw, part * slice, std::min(size_, (part + 1) * slice), space.scratch.data());
    });
    return {&blend, &unit_weight, 1};
  }

  // out = A_i x
  void multiply(Index i, const T* x, T* out, Workspace<T>& space) const {
    multiply({&i, &unit_weight, 1}, false, {x, out}, space);
  }

  // out = A_i^T x. It overwrites x.
  void multiply_transposed(Index i, T* x, T* out, Workspace<T>& space) const {
    if (!triangle_) return panels_.multiply_transposed(component(i), x, out);
    flip_second_player(x);
    multiply(i, x, out, space);
    flip_second_player(out);
  }

  // A blend, and then each shard's mirrored sums.
  Index scratch_size(Index width) const override {
    return size_ + (triangle_ ? triangle_->shards() * width * padded(dim_) : 0);
  }

  bool worth_a_team(bool, double batch) const override {
    return dim_ > 2 * small_dim && batch * static_cast<double>(size_ * sizeof(T)) >= 192e3;
  }

  // Defined in small_affine.hpp.
  std::unique_ptr<Stepper<T>> stepper(const Plan<T>& plan, Workspace<T>& space) const override;

  static constexpr Index smallest_blend = 4;

 private:
  static constexpr Index blend = -2;

  T* vacancy() { return packed_.data() + (packed_count_ + 1) * pitch_; }

  // Packing jumps about, which is slow on memory that is not yet in cache. Returns whether a
  // component is small enough to be brought there first.
  bool warm_vacancy() {
    const bool fits = size_ * Index{sizeof(T)} <= 4 * cached_bytes;
    if (fits) std::fill_n(vacancy(), size_, T(0));
    return fits;
  }

  // Both layouts are linear in the entries, so the mean of the packed arrays is the packed mean.
  void add_to_mean() {
    const auto entries = as_array(vacancy(), size_).template cast<double>();
    ++packed_count_;
    if (n_ == 1) return;
    double* totals = totals_.data();
    if constexpr (std::is_same_v<T, double>) totals = packed_.data();
    auto total = as_array(totals, size_);
    if (packed_count_ == 1) {
      total = entries;
    } else if (packed_count_ < n_) {
      total += entries;
    } else {
      as_array(packed_.data(), size_) = ((total + entries) / double(n_)).template cast<T>();
      totals_ = {};
    }
  }

  // The component that follows entry j of a draw, if it is worth prefetching.
  const T* ahead(const Draw& draw, Index j) const {
    const Index i = j + 1 < draw.size ? draw.index[j + 1] : draw.next;
    return fetches_ && i != whole_sum ? component(i) : nullptr;
  }

  void extrapolate_panels(const Extrapolation<T>& task, const T* next, Workspace<T>& space) const {
    // Zero until a panel's rows of `half` are written; then one more than the panels known before.
    auto& progress = space.progress;
    if (std::ssize(progress) < panels_.count())
      progress = std::vector<std::atomic<Index>>(panels_.count());
    space.team.deal(panels_.count(), Team::Order::forwards, [&](Index panel) {
      Index known = 0;
      while (known < panel && progress[known].load(std::memory_order_acquire)) ++known;
      panels_.extrapolate(panel, known * panels_.panel_rows, task, next);
      progress[panel].store(known + 1, std::memory_order_release);
    });
    space.team.deal(panels_.count(), Team::Order::backwards, [&](Index panel) {
      const Index known = progress[panel].load(std::memory_order_relaxed) - 1;
      progress[panel].store(0, std::memory_order_relaxed);
      panels_.complete(panel, known * panels_.panel_rows, task);
    });
  }

  void add_up(const Draw& draw, Index first, Index last, T* out) const {
    for (Index j = 0; j < draw.size; j += 4) {
      with_constant<4>(draw.size - j, [&](auto count) {
        const T* in[count()];
        Vec<T> weight[count()];
        for (int c = 0; c < count(); ++c) {
          in[c] = component(draw.index[j + c]);
          weight[c] = splat(static_cast<T>(draw.weight[j + c]));
        }
        for (Index at = first; at < last; at += lanes<T>) {
          Vec<T> sum = j > 0 ? load(out + at) : splat(T(0));
          for (int c = 0; c < count(); ++c) sum = mul_add(weight[c], load(in[c] + at), sum);
          store(out + at, sum);
        }
      });
    }
  }

  void multiply(const Draw& draw, bool with_offset, Columns<T> io, Workspace<T>& space) const {
    if (triangle_) return multiply_triangles(draw, with_offset, io, space);
    if (draw.size == 0) std::fill_n(io.out, io.count * padded(dim_), T(0));
    space.team.share(panels_.count(), [&](Index panel) {
      for (Index j = 0; j < draw.size; ++j) {
        const T weight = static_cast<T>(draw.weight[j]);
        panels_.multiply(panel, {component(draw.index[j], space), weight, with_offset, j > 0}, io,
                         ahead(draw, j));
      }
    });
  }

  // Given `half_ahead`, it prefetches half a component from there instead of the next ones.
  void multiply_triangles(const Draw& draw, bool with_offset, Columns<T> io, Workspace<T>& space,
                          const T* half_ahead = nullptr) const {
    const Index length = padded(dim_), block = io.count * length;
    T* const mirrored = space.scratch.data() + size_;
    std::fill_n(io.out, block, T(0));
    space.team.share(triangle_->shards(), [&](Index shard) {
      std::fill_n(mirrored + shard * block, block, T(0));
      for (Index j = 0; j < draw.size; ++j) {
        const T* const packed = component(draw.index[j], space);
        triangle_->multiply(shard, packed, static_cast<T>(draw.weight[j]), io,
                            mirrored + shard * block,
                            {half_ahead ? half_ahead : ahead(draw, j), half_ahead != nullptr});
      }
    });
    for (Index at = 0; at < block; at += length) {
      T* const out = io.out + at;
      triangle_->collect(mirrored + at, block, out);
      for (Index j = 0; with_offset && j < draw.size; ++j) {
        as_array(out, length) +=
            static_cast<T>(draw.weight[j]) * as_array(component(draw.index[j], space), length);
      }
    }
  }

  void flip_second_player(T* x) const {
    as_array(x + triangle_->split(), dim_ - triangle_->split()) *= T(-1);
  }

  Panels<T> panels_;
  std::optional<Triangle<T>> triangle_;
  Index size_, pitch_, packed_count_ = 0;
  bool fetches_;
  Buffer<T> packed_;
  Buffer<double> totals_;  // while packing in single precision; otherwise the mean's place serves
};

}  // namespace extragrad
