// Projections that couple a block of coordinates.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "prox/prox.hpp"

namespace extragrad {

template <class T>
bool is_uneven(const T* metric, Index size) {
  return metric && (as_array(metric, size) != metric[0]).any();
}

template <class T>
class Ball final : public BlockProx<T> {
 public:
  explicit Ball(double radius) : radius_(radius) {}

  void apply(T* x, Index size, T, const T* metric, T*) const override {
    const auto point = as_array(x, size).template cast<double>().matrix();
    double norm = point.norm();
    if (radius_ > 0 && norm > radius_ && std::isfinite(norm) && is_uneven(metric, size)) {
      shrink_unevenly(x, size, metric);
      norm = point.norm();
    }
    if (std::isinf(norm)) norm = point.hypotNorm();
    if (norm > radius_) as_array(x, size) *= static_cast<T>(radius_ / norm);
  }

 private:
  // The nearest point in the metric's norm is x / (1 + pull * metric), for the pull that gives it
  // the radius. Its inverse norm is concave in the pull, so Newton's method never overshoots.
  void shrink_unevenly(T* x, Index size, const T* metric) const {
    const auto factors = as_array(metric, size).template cast<double>();
    const auto point = as_array(x, size).template cast<double>();
    double pull = 0;
    for (int iteration = 0; iteration < 100; ++iteration) {
      double norm_sq = 0, slope = 0;
      for (Index j = 0; j < size; ++j) {
        const double kept = 1 / (1 + pull * factors[j]), entry = point[j] * kept;
        norm_sq += entry * entry;
        slope += entry * entry * factors[j] * kept;
      }
      const double excess = std::sqrt(norm_sq) / radius_ - 1, move = excess * (norm_sq / slope);
      if (!(excess > 1e-15 && std::isfinite(pull + move))) break;
      pull += move;
    }
    as_array(x, size) = (point / (1 + pull * factors)).template cast<T>();
  }

  double radius_;
};

// Onto {x >= 0, sum x = 1}: subtracts the one threshold that leaves a positive part of sum 1.
template <class T>
class Simplex final : public BlockProx<T> {
 public:
  void apply(T* x, Index size, T, const T* metric, T* scratch) const override {
    if (is_uneven(metric, size)) return project_unevenly(x, size, metric);
    auto values = as_array(x, size);
    // Working relative to the largest entry keeps the sum exact however far the point has moved.
    const T top = values.maxCoeff();
    Index count = 0;
    for (Index j = 0; j < size; ++j) {
      scratch[count] = x[j] - top;
      count += scratch[count] > T(-1);
    }
    const T level = static_cast<T>(threshold(scratch, count));
    values = ((values - top) - level).max(T(0));
  }

 private:
  // In the metric's norm the threshold is level * metric.
  static void project_unevenly(T* x, Index size, const T* metric) {
    const auto factors = as_array(metric, size).template cast<double>();
    const auto point = as_array(x, size).template cast<double>();
    // Lowering the largest entry to exactly 1 first leaves no large numbers to cancel later.
    Index top;
    const double first_level = ((point - 1) / factors).maxCoeff(&top);
    as_array(x, size) = (point - first_level * factors).min(1.0).template cast<T>();
    x[top] = 1;
    // Newton's method climbs to the remaining level without overshooting.
    double level = 0;
    for (;;) {
      double surplus = -1, slope = 0;
      for (Index j = 0; j < size; ++j) {
        const double part = point[j] - level * factors[j];
        surplus += std::max(part, 0.0);
        slope += (part > 0) * factors[j];
      }
      if (!(surplus > 1e-15 && level + surplus / slope > level)) break;
      level += surplus / slope;
    }
    as_array(x, size) = (point - level * factors).max(0.0).template cast<T>();
  }

  // Michelot's passes drop candidates below a lower bound. When a pass drops few, a split at the
  // median settles half of them, which makes the expected time linear.
  static double threshold(T* candidates, Index count) {
    double surplus = -1;  // the sum of the entries known to stay positive, less 1
    Index known = 0;
    const auto level_with = [&](Index more) {
      const double sum = as_array(candidates, more).template cast<double>().sum();
      return (surplus + sum) / static_cast<double>(known + more);
    };
    while (count > 0) {
      const double level = level_with(count);
      Index left = 0;
      for (Index j = 0; j < count; ++j) {
        candidates[left] = candidates[j];
        left += candidates[j] > level;
      }
      if (left == count) return level;
      if (left > 64 && 4 * left > 3 * count) {
        const Index upper = left / 2;
        std::nth_element(candidates, candidates + upper - 1, candidates + left, std::greater<T>());
        if (candidates[upper - 1] > level_with(upper)) {
          surplus = std::accumulate(candidates, candidates + upper, surplus);
          known += upper;
          candidates += upper;
          left -= upper;
        } else {
          left = upper - 1;
        }
      }
      count = left;
    }
    return level_with(0);
  }
};

}  // namespace extragrad
