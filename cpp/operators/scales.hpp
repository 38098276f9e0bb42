// Compares the sizes of an affine operator's components.
#pragma once

#include <algorithm>
#include <vector>

#include "operators/operator.hpp"

namespace extragrad {

// Whether no A_i, and no b_i, is far larger than the median one. A_i is measured on one random
// vector.
template <class T>
bool evenly_scaled(const Operator<T>& op, Workspace<T>& space) {
  constexpr double most_ratio = 32;
  const Index length = padded(op.dim());
  Buffer<T> zero(length), probe(length), value(length), spare(length);
  Words words(0);
  for (Index j = 0; j < op.dim(); ++j) probe[j] = static_cast<T>(to_unit(words.next()) - 0.5);

  const auto even = [&](auto evaluate) {
    std::vector<T> sizes;
    for (Index i = 0; i < op.n(); ++i) {
      evaluate(Draw{&i, &unit_weight, 1});
      if (!as_array(value.data(), length).allFinite()) return false;
      sizes.push_back(as_array(value.data(), length).abs().maxCoeff());
    }
    std::ranges::sort(sizes);
    return sizes.back() <= most_ratio * sizes[sizes.size() / 2];
  };
  return even([&](Draw one) { op.evaluate(one, {zero.data(), value.data()}, space); }) &&
         even([&](Draw one) {
           op.change(one, {probe.data(), value.data()}, zero.data(), spare.data(), space);
         });
}

}  // namespace extragrad
