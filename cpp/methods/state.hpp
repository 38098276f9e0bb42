// The state of a set of runs. Python owns the arrays, so that runs can be saved and resumed.
#pragma once

#include <limits>

#include "support/simd.hpp"

namespace extragrad {

// Counts are doubles too, exact up to 2^53, so that Python sees one plain record type.
struct Ledger {
  double stopped_at;    // the step that diverged, or infinity
  double limit;         // a run whose norm would pass this has diverged
  double oracle_calls;  // evaluations of single components
  double averaged;      // the total weight of the points in `sum`
  // A lazy stepper holds the vectors in a form of its own; `age` counts its steps since they were
  // last plain, and the rest means nothing while that is zero.
  double age, scale, shift, sum_scale, sum_shift;
  double step;  // an adaptive method's next step size, or zero before its first
  // What restarts remember of their reviews.
  double restarted_at, restart_score, last_score, iterate_leads;

  bool running() const { return stopped_at == std::numeric_limits<double>::infinity(); }
};

// One run, and through operator[] those that follow it. Vectors that the recipe does not need are
// null.
template <class T>
struct Run {
  T *iterate, *anchor, *anchor_value, *past, *sum;
  double* memory;  // the stepper's own, zero at the start
  Ledger* ledger;
  Index stride, memory_stride;

  Run operator[](Index r) const {
    const auto at = [&](T* first) { return first ? first + r * stride : nullptr; };
    return {at(iterate), at(anchor), at(anchor_value),
            at(past),    at(sum),    memory + r * memory_stride,
            ledger + r,  stride,     memory_stride};
  }
};

}  // namespace extragrad
