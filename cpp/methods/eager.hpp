// The stepper on plain vectors. It suits any operator and prox, at O(dim) a step.
#pragma once

#include <utility>

#include "operators/operator.hpp"
#include "sampling/shortener.hpp"

namespace extragrad {

// Reaches any operator through virtual calls. A kernel with fixed_size > 0 is inlined instead,
// and then takes one run at a time with its temporaries on the stack.
template <class T>
struct VirtualKernel {
  static constexpr Index fixed_size = 0;
  const Operator<T>& op;

  void foresee(const Draws& draws, Draw& draw) const {
    if (draw.size > 0) draw.next = draws.index_after(draw.index + draw.size - 1, 1);
  }
  Draw merge(const Draw& draw, Workspace<T>& space) const { return op.merge(draw, space); }
  void evaluate(const Draw& draw, Columns<T> io, Workspace<T>& space) const {
    op.evaluate(draw, io, space);
  }
  void change(const Draw& draw, Columns<T> io, const T* anchor, T* spare,
              Workspace<T>& space) const {
    op.change(draw, io, anchor, spare, space);
  }
};

// `Plain` promises plan.plain(), which removes most branches from the loop.
template <class T, class Kernel = VirtualKernel<T>, bool Plain = false>
class Eager : public Stepper<T> {
 public:
  Eager(Kernel kernel, const Plan<T>& plan, Workspace<T>& space)
      : Eager(kernel, plan, space, plan.width) {}

  void advance(const Segment<T>& shared) override {
    const Segment<T> segment = shared;  // a copy, which stores through T* cannot alias
    if constexpr (Plain && Kernel::fixed_size > 0) {
      if (plan_.singles) return advance_singles(segment);
    }
    for (Index k = 0; k < segment.steps; ++k) {
      for (Index b = 0; b < segment.bundles; ++b) step(segment, b, k);
    }
  }

  // A small step is one chain of dependent operations; the processor overlaps several runs' chains.
  Index preferred_bundles() const override { return Kernel::fixed_size > 0 ? 4 : 1; }

 protected:
  struct Temporaries {
    T *half, *value, *spare;
  };

  Eager(Kernel kernel, const Plan<T>& plan, Workspace<T>& space, Index columns)
      : kernel_(kernel),
        plan_(plan),
        space_(space),
        stride_(padded(kernel.op.dim())),
        block_(columns * stride_),
        temporaries_(3 * block_) {}

  Temporaries temporaries() {
    T* const half = temporaries_.data();
    return {half, half + block_, half + 2 * block_};
  }

  // One step of `width` runs from `row` on, which share their draws.
  EIGEN_ALWAYS_INLINE void step(const Run<T>& runs, Index row, Index width, Draw first, Draw update,
                                const StepSize* sizes, double now, Temporaries temp) {
    if constexpr (Kernel::fixed_size == 0) {
      if (plan_.recipe.lookahead == Lookahead::same) {
        if (width == 1 && plain_extrapolation_ &&
            kernel_.op.extrapolate(update, runs[row].iterate, static_cast<T>(sizes->extrapolation),
                                   temp.half, temp.value, space_))
          return move(runs, row, width, sizes, now, temp);
        first.use = Draw::first_of_two;
        update.use = Draw::second_of_two;
      }
    }
    look_ahead(runs, row, width, first, sizes, temp);
    finish(runs, row, width, update, sizes, now, temp);
  }

  // The first part of a step, which writes temp.half.
  EIGEN_ALWAYS_INLINE void look_ahead(const Run<T>& runs, Index row, Index width, const Draw& first,
                                      const StepSize* sizes, Temporaries temp) {
    const Recipe& recipe = plan_.recipe;
    const Index stride = stride_, start = row * stride;
    const T *const x = runs.iterate + start, *const anchor = anchor_of(runs, row);
    if (recipe.lookahead == Lookahead::none) {
      for (Index c = 0; c < width; ++c) copy(x + c * stride, temp.half + c * stride);
      return;
    }
    const T* direction = temp.value;
    if (Plain || recipe.samples_lookahead()) {
      kernel_.evaluate(first, {x, temp.value, width, stride}, space_);
    } else {
      direction = (anchor ? runs.anchor_value : runs.past) + start;
    }
    for (Index c = 0, at = 0; c < width; ++c, at += stride) {
      descend(x + at, anchor ? anchor + at : nullptr, direction + at, nullptr,
              static_cast<T>(sizes[c].extrapolation), temp.half + at);
    }
  }

  // The rest of a step.
  EIGEN_ALWAYS_INLINE void finish(const Run<T>& runs, Index row, Index width, const Draw& update,
                                  const StepSize* sizes, double now, Temporaries temp) {
    const Columns<T> io{temp.half, temp.value, width, stride_};
    if (const T* const anchor = anchor_of(runs, row)) {
      kernel_.change(update, io, anchor, temp.spare, space_);
    } else {
      kernel_.evaluate(update, io, space_);
    }
    move(runs, row, width, sizes, now, temp);
  }

  EIGEN_ALWAYS_INLINE void copy(const T* from, T* to) const {
    for (Index j = 0, end = length(); j < end; j += lanes<T>) store(to + j, load(from + j));
  }

 private:
  EIGEN_ALWAYS_INLINE void step(const Segment<T>& segment, Index b, Index k) {
    const Recipe& recipe = plan_.recipe;
    const auto prepare = [&](Draw draw, Shortener& shortener) __attribute__((always_inline)) {
      kernel_.foresee(segment.draws[b], draw);
      return may_shorten && draw.size > longest_kept_ ? shortener(draw, kernel_.op.n()) : draw;
    };
    Draw update = prepare(segment.update_draw(b, k), shorteners_[0]);
    if (recipe.lookahead == Lookahead::same) update = kernel_.merge(update, space_);
    const bool fresh = recipe.lookahead == Lookahead::fresh;
    const Draw first = fresh ? prepare(segment.lookahead_draw(b, k), shorteners_[1]) : update;
    const Index row = b * segment.bundle_stride;
    const auto now = static_cast<double>(segment.first_step + k);
    if constexpr (Kernel::fixed_size > 0) {
      for (Index c = 0; c < segment.width; ++c)
        step_alone(segment.runs, row + c, first, update, segment.sizes_at(k)[c], now);
    } else {
      step(segment.runs, row, segment.width, first, update, segment.sizes_at(k), now,
           temporaries());
    }
  }

  // The same steps as the general loop, at a third of its bookkeeping.
  EIGEN_ALWAYS_INLINE void advance_singles(const Segment<T>& segment) {
    for (Index c = 0; c < segment.width; ++c) {
      for (Index k = 0, at = segment.first_draw; k < segment.steps; ++k) {
        const StepSize size = segment.sizes_at(k)[c];
        const Index first = std::exchange(at, at + segment.draws_per_step);
        for (Index b = 0; b < segment.bundles; ++b) {
          const Draws& draws = segment.draws[b];
          for (Index j = first; j < at && !kernel_.cached; ++j)
            kernel_.foresee(draws, draws.single(j));
          step_alone(segment.runs, b * segment.bundle_stride + c, draws.single(first),
                     draws.single(at - 1), size, static_cast<double>(segment.first_step + k));
        }
      }
    }
  }

  EIGEN_ALWAYS_INLINE void step_alone(const Run<T>& runs, Index row, const Draw& first,
                                      const Draw& update, StepSize size, double now) {
    T half[Kernel::fixed_size], value[Kernel::fixed_size], spare[Kernel::fixed_size];
    step(runs, row, 1, first, update, &size, now, {half, value, spare});
  }

  EIGEN_ALWAYS_INLINE Index length() const {
    return Kernel::fixed_size > 0 ? Kernel::fixed_size : stride_;
  }

  EIGEN_ALWAYS_INLINE const T* anchor_of(const Run<T>& runs, Index row) const {
    return !Plain && plan_.recipe.anchored() ? runs.anchor + row * stride_ : nullptr;
  }

  // Moves the runs against temp.value.
  EIGEN_ALWAYS_INLINE void move(const Run<T>& runs, Index row, Index width, const StepSize* sizes,
                                double now, Temporaries temp) {
    const Index stride = stride_, start = row * stride;
    T* const x = runs.iterate + start;
    const T* const anchor = anchor_of(runs, row);
    for (Index c = 0, at = 0; c < width; ++c, at += stride) {
      Ledger& ledger = runs.ledger[row + c];
      if (!ledger.running()) continue;
      const T norm_sq = descend(x + at, anchor ? anchor + at : nullptr, temp.value + at,
                                anchor ? runs.anchor_value + start + at : nullptr,
                                static_cast<T>(sizes[c].update), temp.spare);
      if (!(norm_sq <= ledger.limit * ledger.limit)) {
        ledger.stopped_at = now;
        continue;
      }
      copy(temp.spare, x + at);
      if (Plain) continue;
      if (runs.past) copy(temp.value + at, runs.past + start + at);
      if (runs.sum) {
        T* sum = runs.sum + start + at;
        for (Index j = 0, end = length(); j < end; j += lanes<T>)
          store(sum + j, load(sum + j) + load(temp.half + at + j));
        ledger.averaged += 1;
      }
    }
  }

  // out = prox(base - step (direction + extra)). Returns the squared norm of out.
  EIGEN_ALWAYS_INLINE T descend(const T* x, const T* anchor, const T* direction, const T* extra,
                                T step, T* out) {
    const T* const metric = Plain ? nullptr : plan_.metric;
    const Vec<T> mix = splat(static_cast<T>(plan_.recipe.mix));
    Vec<T> norm_sq = splat(T(0));
    for (Index j = 0, end = length(); j < end; j += lanes<T>) {
      Vec<T> point = load(x + j), slope = load(direction + j);
      if (anchor) point = mul_add(mix, load(anchor + j) - point, point);
      if (extra) slope += load(extra + j);
      const Vec<T> steps = metric ? splat(step) * load(metric + j) : splat(step);
      point = mul_add(-steps, slope, point);
      if (!Plain) point = plan_.prox.separable_vector(point, j, steps);
      norm_sq = mul_add(point, point, norm_sq);
      store(out + j, point);
    }
    if (Plain || plan_.prox.blocks.empty()) return lane_sum(norm_sq);
    plan_.prox.apply_blocks(out, step, metric, prox_scratch_.data());
    // A projection can hide a NaN that came in, and the user's map can bring one of its own.
    return lane_sum(norm_sq) * 0 + as_array(out, length()).square().sum();
  }

  // Below this size a product costs less than looking through a draw.
  static constexpr Index least_shortened_dim = 9;
  static constexpr bool may_shorten =
      Kernel::fixed_size == 0 || Kernel::fixed_size >= least_shortened_dim;

  // Draws with more entries than this are shortened.
  Index longest_kept() const {
    const Operator<T>& op = kernel_.op;
    const Index half = op.n() / 2 + 1;
    const bool pays = op.dim() >= least_shortened_dim && plan_.batch > double(half);
    return pays && op.subtracts_well(space_) ? half : std::numeric_limits<Index>::max();
  }

  Kernel kernel_;
  Plan<T> plan_;
  Workspace<T>& space_;
  Index stride_, block_;
  bool plain_extrapolation_ = !plan_.prox.active() && !plan_.metric;
  Index longest_kept_ = longest_kept();
  Shortener shorteners_[2];
  Buffer<T> temporaries_, prox_scratch_{stride_};
};

template <class T>
std::unique_ptr<Stepper<T>> eager_stepper(const Operator<T>& op, const Plan<T>& plan,
                                          Workspace<T>& space) {
  if (plan.plain())
    return std::make_unique<Eager<T, VirtualKernel<T>, true>>(VirtualKernel<T>{op}, plan, space);
  return std::make_unique<Eager<T>>(VirtualKernel<T>{op}, plan, space);
}

}  // namespace extragrad
