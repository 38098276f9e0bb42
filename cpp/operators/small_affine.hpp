// Steppers for dense components so small that a call would cost as much as the product.
#pragma once

#include "methods/pooled.hpp"
#include "operators/dense_affine.hpp"

namespace extragrad {

// A component is `Height` vectors tall. `Dim` is its size, or 0 if that is known only at run time.
template <class T, int Height, int Dim = 0>
struct SmallKernel {
  static constexpr Index fixed_size = Height * lanes<T>;
  const DenseAffine<T>& op;
  bool cached = op.all_cached();

  // Fetches the start of later draws' components; the hardware follows a long one from there.
  EIGEN_ALWAYS_INLINE void foresee(const Draws& draws, const Draw& draw) const {
    if (cached) return;
    for (Index j = 0; j < draw.size; ++j) {
      const T* const first = op.component(draws.index_after(draw.index + j, 12));
      prefetch(first, std::min<Index>(op.packed_size(), 1024 / sizeof(T)));
    }
  }

  EIGEN_ALWAYS_INLINE Draw merge(const Draw& draw, Workspace<T>& space) const {
    return draw.size < op.smallest_blend ? draw : op.merge(draw, space);
  }

  EIGEN_ALWAYS_INLINE void evaluate(const Draw& draw, Columns<T> io, Workspace<T>& space) const {
    multiply(draw, true, io, space);
  }

  EIGEN_ALWAYS_INLINE void change(const Draw& draw, Columns<T> io, const T* anchor, T* spare,
                                  Workspace<T>& space) const {
    for (Index j = 0; j < fixed_size; j += lanes<T>)
      store(spare + j, load(io.in + j) - load(anchor + j));
    multiply(draw, false, {spare, io.out}, space);
  }

 private:
  EIGEN_ALWAYS_INLINE void multiply(const Draw& draw, bool with_offset, Columns<T> io,
                                    Workspace<T>& space) const {
    if (draw.size <= 0) std::fill_n(io.out, fixed_size, T(0));
    for (Index j = 0; j < draw.size; ++j) {
      const Term<T> term{op.component(draw.index[j], space), static_cast<T>(draw.weight[j]),
                         with_offset, j > 0};
      panel_block<Height, 1>(term, fixed_size, Dim > 0 ? Dim : op.dim(), io);
    }
  }
};

// Plain steps on single draws, with the iterates in registers and no test for divergence. Runs that
// may have come near their limits are done again by the careful loop, whose arithmetic is the same.
template <class T, int Dim>
class Unrolled final : public Eager<T, SmallKernel<T, ceil_div(Dim, lanes<T>), Dim>, true> {
  static constexpr int height = ceil_div(Dim, lanes<T>), side_by_side = 4;
  using Kernel = SmallKernel<T, height, Dim>;
  using Careful = Eager<T, Kernel, true>;

 public:
  Unrolled(const DenseAffine<T>& op, const Plan<T>& plan, Workspace<T>& space)
      : Careful(Kernel{op}, plan, space),
        kernel_{op},
        extrapolates_(plan.recipe.samples_lookahead()),
        unweighted_(plan.unweighted) {}

  void advance(const Segment<T>& segment) override {
    Segment<T> part = segment;
    part.width = 1;
    for (Index c = 0; c < segment.width; ++c) {
      for (Index b = 0; b < segment.bundles; b += part.bundles) {
        part.runs = segment.bundle(b)[c];
        part.bundles = segment.bundles - b >= side_by_side ? side_by_side : 1;
        part.draws = segment.draws + b;
        part.sizes = segment.sizes + c;
        if (!(unweighted_ ? rush<false>(part) : rush<true>(part))) Careful::advance(part);
      }
    }
  }

 private:
  struct Point {
    Vec<T> part[height];
    T operator[](Index j) const { return part[j / lanes<T>][j % lanes<T>]; }
  };

  template <bool Weighted>
  bool rush(const Segment<T>& segment) const {
    return segment.bundles > 1 ? rush<Weighted, side_by_side>(segment) : rush<Weighted, 1>(segment);
  }

  // Returns false, with the runs as they were, unless they all stayed well within their limits.
  template <bool Weighted, int Runs>
  [[gnu::flatten]] bool rush(const Segment<T>& segment) const {
    constexpr Index length = Kernel::fixed_size;
    const T* const components = kernel_.op.component(0);
    const Index pitch = components - kernel_.op.component(whole_sum);
    Point x[Runs];
    double limit = std::numeric_limits<double>::infinity();
    for (int r = 0; r < Runs; ++r) {
      const Run<T> run = segment.bundle(r);
      if (!run.ledger->running()) return false;
      limit = std::min(limit, run.ledger->limit);
      for (int h = 0; h < height; ++h) x[r].part[h] = load(run.iterate + h * lanes<T>);
    }
    const auto descend = [&](int r, Index draw, const Point& at, double step) {
      const Draw one = segment.draws[r].single(draw);
      const T* const packed = components + *one.index * pitch;
      PanelSums<T, height, 1> sums(packed);
#pragma GCC unroll 8
      for (int j = 0; j < Dim; ++j) sums.add(packed, length, j, j + 1, std::array{at});
      Point moved;
      for (int h = 0; h < height; ++h)
        moved.part[h] = sums.descend(h, x[r].part[h], T(step), Weighted ? T(*one.weight) : 1);
      return moved;
    };
    Vec<T> squares[Runs] = {};  // of all iterates along the way
    for (Index k = 0, draw = segment.first_draw; k < segment.steps; ++k) {
      const StepSize size = *segment.sizes_at(k);
      Point half[Runs];
#pragma GCC unroll 4
      for (int r = 0; r < Runs; ++r)
        half[r] = extrapolates_ ? descend(r, draw, x[r], size.extrapolation) : x[r];
      draw += segment.draws_per_step;
#pragma GCC unroll 4
      for (int r = 0; r < Runs; ++r) {
        x[r] = descend(r, draw - 1, half[r], size.update);
        for (const Vec<T> part : x[r].part) squares[r] = mul_add(part, part, squares[r]);
      }
    }
    for (int r = 0; r < Runs; ++r) {
      if (!(lane_sum(squares[r]) < limit * limit / 2)) return false;
    }
    for (int r = 0; r < Runs; ++r) {
      for (int h = 0; h < height; ++h)
        store(segment.bundle(r).iterate + h * lanes<T>, x[r].part[h]);
    }
    return true;
  }

  Kernel kernel_;
  bool extrapolates_, unweighted_;
};

template <class T>
std::unique_ptr<Stepper<T>> DenseAffine<T>::stepper(const Plan<T>& plan,
                                                    Workspace<T>& space) const {
  constexpr int largest_unrolled = 8;
  const bool matrix_products = plan.width >= 4 && dim_ > 2 * lanes<T>;
  // Runs must often draw alike, and finding those that did must cost little beside a product.
  const bool pools = plan.singles && plan.repeats > std::max<Index>(1, n_ / 4) && plan.width < 16 &&
                     size_ * Index{sizeof(T)} >= 24 << 10;
  if (pools) {
    if (plan.plain()) return std::make_unique<Pooled<T, true>>(*this, plan, space);
    return std::make_unique<Pooled<T, false>>(*this, plan, space);
  }
  if (dim_ > small_dim || matrix_products) return eager_stepper(*this, plan, space);
  const auto make = [&]<class Kernel, bool Plain>() -> std::unique_ptr<Stepper<T>> {
    return std::make_unique<Eager<T, Kernel, Plain>>(Kernel{*this}, plan, space);
  };
  if (plan.plain() && plan.singles && dim_ <= largest_unrolled && (plan.whole || all_cached())) {
    return with_constant<largest_unrolled>(dim_, [&](auto dim) -> std::unique_ptr<Stepper<T>> {
      return std::make_unique<Unrolled<T, dim()>>(*this, plan, space);
    });
  }
  return with_constant<Panels<T>::tallest>(ceil_div(dim_, lanes<T>), [&](auto height) {
    using Kernel = SmallKernel<T, height()>;
    return plan.plain() ? make.template operator()<Kernel, true>()
                        : make.template operator()<Kernel, false>();
  });
}

}  // namespace extragrad
