// The stepper for many repeats on large components. Runs that drew the same one share its reading,
// as a matrix product.
#pragma once

#include "methods/eager.hpp"
#include "methods/itinerary.hpp"

namespace extragrad {

// It copies such runs side by side, where they step as a sweep does, and so with their usual bits.
// Draws must be singles.
template <class T, bool Plain>
class Pooled final : public Eager<T, VirtualKernel<T>, Plain> {
  using Base = Eager<T, VirtualKernel<T>, Plain>;
  using Visit = typename Itinerary<T>::Visit;

 public:
  Pooled(const Operator<T>& op, const Plan<T>& plan, Workspace<T>& space)
      : Base({op}, plan, space, plan.widest_product()),
        lookahead_(plan.recipe.lookahead),
        stride_(padded(op.dim())),
        seats_(plan.widest_product()),
        bundles_(std::min(plan.repeats, most_runs / plan.width)),
        vectors_(5 * seats_ * stride_),
        halves_(lookahead_ == Lookahead::fresh ? bundles_ * plan.width * stride_ : 0),
        ledgers_(seats_),
        sizes_(seats_) {}

  void advance(const Segment<T>& segment) override {
    if (segment.bundles == 1) return Base::advance(segment);
    itinerary_.begin(segment);
    for (bool more = itinerary_.next(coming_); more;) {
      std::swap(visit_, coming_);
      more = itinerary_.next(coming_);
      if (more) visit_.draw.next = coming_.draw.index[0];
      const Index columns = std::ssize(visit_.guests) * segment.width;
      for (Index first = 0; first < columns; first += seats_)
        take(segment, first, std::min(seats_, columns - first));
    }
  }

  Index preferred_bundles() const override { return bundles_; }

 private:
  static constexpr Index most_runs = 256;

  // The visit's part of a step, for `count` of its runs.
  void take(const Segment<T>& segment, Index first, Index count) {
    const Run<T> seats = seats_like(segment.runs);
    const auto temporaries = this->temporaries();
    const auto for_each_run = [&](auto body) {
      for (Index seat = 0; seat < count; ++seat) {
        const auto [b, k] = visit_.guests[(first + seat) / segment.width];
        const Index c = (first + seat) % segment.width;
        body(seat, segment.bundle(b)[c], k, c, (b * segment.width + c) * stride_);
      }
    };
    const bool in_parts = lookahead_ == Lookahead::fresh;
    for_each_run([&](Index seat, const Run<T>& run, Index k, Index c, Index kept) {
      copy_run(run, seats[seat], true);
      sizes_[seat] = segment.sizes_at(k)[c];
      if (visit_.part > 0) this->copy(halves_.data() + kept, temporaries.half + seat * stride_);
    });
    if (in_parts && visit_.part == 0) {
      this->look_ahead(seats, 0, count, visit_.draw, sizes_.data(), temporaries);
      return for_each_run([&](Index seat, const Run<T>&, Index, Index, Index kept) {
        this->copy(temporaries.half + seat * stride_, halves_.data() + kept);
      });
    }
    // The runs stand at different steps, so all call theirs step 0.
    if (in_parts) {
      this->finish(seats, 0, count, visit_.draw, sizes_.data(), 0, temporaries);
    } else {
      this->step(seats, 0, count, visit_.draw, visit_.draw, sizes_.data(), 0, temporaries);
    }
    for_each_run([&](Index seat, const Run<T>& run, Index k, Index, Index) {
      if (!run.ledger->running()) return;
      copy_run(seats[seat], run, false);
      if (!run.ledger->running())
        run.ledger->stopped_at = static_cast<double>(segment.first_step + k);
    });
  }

  Run<T> seats_like(const Run<T>& run) {
    const auto block = [&](const T* needed, Index k) {
      return needed ? vectors_.data() + k * seats_ * stride_ : nullptr;
    };
    return {block(run.iterate, 0),
            block(run.anchor, 1),
            block(run.anchor_value, 2),
            block(run.past, 3),
            block(run.sum, 4),
            nullptr,
            ledgers_.data(),
            stride_,
            0};
  }

  void copy_run(const Run<T>& from, const Run<T>& to, bool with_anchor) const {
    *to.ledger = *from.ledger;
    this->copy(from.iterate, to.iterate);
    if (from.past) this->copy(from.past, to.past);
    if (from.sum) this->copy(from.sum, to.sum);
    if (!from.anchor || !with_anchor) return;
    this->copy(from.anchor, to.anchor);
    this->copy(from.anchor_value, to.anchor_value);
  }

  Lookahead lookahead_;
  Index stride_, seats_, bundles_;
  Itinerary<T> itinerary_;
  Visit visit_, coming_;
  Buffer<T> vectors_, halves_;  // the seats', and each run's between the two parts of a step
  std::vector<Ledger> ledgers_;
  std::vector<StepSize> sizes_;
};

}  // namespace extragrad
