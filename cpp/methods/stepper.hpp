// What carries out a recipe on an operator.
#pragma once

#include <algorithm>

#include "methods/recipe.hpp"
#include "methods/state.hpp"
#include "sampling/sampler.hpp"
#include "support/buffer.hpp"
#include "support/team.hpp"

namespace extragrad {

struct StepSize {
  double extrapolation, update;
};

// Steps that a group of runs takes with nothing in between. The group has `bundles` independent
// streams of draws, each shared by `width` neighbouring runs that differ in their step sizes.
template <class T>
struct Segment {
  Run<T> runs;
  Index bundles, bundle_stride, width;
  const Draws* draws;  // one a bundle
  Index first_draw, draws_per_step;
  Index first_step, steps;
  const StepSize* sizes;  // `width` of them for each step
  Index size_stride;      // zero for constant steps

  Run<T> bundle(Index b) const { return runs[b * bundle_stride]; }
  const StepSize* sizes_at(Index k) const { return sizes + k * size_stride; }
  Draw lookahead_draw(Index b, Index k) const { return draws[b][first_draw + k * draws_per_step]; }
  Draw update_draw(Index b, Index k) const {
    return draws[b][first_draw + (k + 1) * draws_per_step - 1];
  }

  // Step k of one run, alone.
  Segment single(Index b, Index c, Index k) const {
    return {bundle(b)[c],
            1,
            0,
            1,
            draws + b,
            first_draw + k * draws_per_step,
            draws_per_step,
            first_step + k,
            1,
            sizes_at(k) + c,
            0};
  }
};

// One thread's scratch space for evaluating an operator.
template <class T>
struct Workspace {
  Team team;
  Buffer<T> scratch;  // its contents last for one evaluation, or from one merge to the next
  std::vector<std::atomic<Index>> progress;  // for the team's tasks to tell each other
};

// Belongs to one thread, and keeps nothing of a run between calls.
template <class T>
class Stepper {
 public:
  virtual ~Stepper() = default;

  // Skips runs that have stopped. A run about to pass its limit stops, and keeps its iterate.
  virtual void advance(const Segment<T>& segment) = 0;

  // Writes the plain iterate, and the plain sum if there is one, leaving the run as it is.
  virtual void expand(const Run<T>& run, T* iterate, T* sum) const {
    std::copy_n(run.iterate, run.stride, iterate);
    if (run.sum) std::copy_n(run.sum, run.stride, sum);
  }

  // Makes the run's own vectors plain. It changes rounding, so only step numbers may decide when.
  virtual void settle(const Run<T>&) const {}

  // The length of each run's `memory`.
  virtual Index memory_size() const { return 0; }

  // How many bundles it likes to advance side by side.
  virtual Index preferred_bundles() const { return 1; }
};

}  // namespace extragrad
