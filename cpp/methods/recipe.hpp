// Every method is one step with different ingredients:
//
//   base = x + mix (w - x)                  w is the anchor
//   half = prox(base - gamma1 G1)           G1 is named by the lookahead
//   x    = prox(base - gamma2 G2)           G2 = F_xi(half), or F(w) + F_xi(half) - F_xi(w)
#pragma once

#include "prox/prox.hpp"

namespace extragrad {

enum class Lookahead {
  none,    // half = x
  same,    // G1 = F_xi(x) on the update's own draw
  fresh,   // G1 = F_xi(x) on a draw of its own, which comes first
  anchor,  // G1 = F(w)
  past,    // G1 is the previous step's G2
};

struct Recipe {
  Lookahead lookahead = Lookahead::same;
  Index anchor_every = 0;  // steps between moves of the anchor; 0 for no variance reduction
  double mix = 0;
  bool averaged = false;   // report the mean of the points `half`
  bool adaptive = false;   // full extragradient steps that choose their own size
  Index review_every = 0;  // steps between reviews that may restart the average; 0 for none

  bool anchored() const { return anchor_every > 0; }
  bool samples_lookahead() const {
    return lookahead == Lookahead::same || lookahead == Lookahead::fresh;
  }
  Index draws_per_step() const { return lookahead == Lookahead::fresh ? 2 : 1; }
  Index calls_per_index() const { return lookahead == Lookahead::same || anchored() ? 2 : 1; }
};

// All that a stepper is built from.
template <class T>
struct Plan {
  Recipe recipe;
  Prox<T> prox;
  const T* metric = nullptr;  // padded factors on each coordinate's step, or null
  bool whole = false;         // every draw is the full operator
  double batch = 1;           // the mean size of a draw
  Index width = 1;            // the most runs that share their draws
  Index repeats = 1;          // the most streams of draws
  bool singles = false;       // every draw has one entry
  bool unweighted = false;    // every weight is 1

  // The most runs whose vectors enter one product.
  Index widest_product() const { return std::max(width, std::min<Index>(width * repeats, 32)); }

  // No anchor, memory, average, prox or metric.
  bool plain() const {
    return !recipe.anchored() && recipe.lookahead != Lookahead::past && !recipe.averaged &&
           !prox.active() && !metric;
  }

  // out = x - step value, in the metric.
  void forward(const T* x, const T* value, Index dim, T step, T* out) const {
    if (metric) {
      as_array(out, dim) = as_array(x, dim) - step * as_array(metric, dim) * as_array(value, dim);
    } else {
      as_array(out, dim) = as_array(x, dim) - step * as_array(value, dim);
    }
  }

  // The same, followed by the prox. `out` is padded, and may be `value`.
  void descend(const T* x, const T* value, Index dim, T step, T* out, T* scratch) const {
    forward(x, value, dim, step, out);
    prox.apply(out, step, metric, scratch);
  }

  // In the norm for which the metric's steps are gradient steps.
  double distance_sq(const T* x, const T* y, Index dim) const {
    const auto squares = (as_array(x, dim) - as_array(y, dim)).template cast<double>().square();
    return metric ? (squares / as_array(metric, dim).template cast<double>()).sum() : squares.sum();
  }
};

}  // namespace extragrad
