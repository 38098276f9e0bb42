// Finds out whether a stack of matrices fits the triangle layout.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

#include "storage/transpose.hpp"

namespace extragrad {

// Entries (i, j) and (j, i), j < i, that are equal put both coordinates on one side of the split;
// opposite ones put the split between them. Differences at the level of rounding are ignored.
// A NaN or infinity above the diagonal, which the layout would drop, allows no split.
template <class T>
class SymmetryScan {
 public:
  explicit SymmetryScan(Index dim)
      : dim_(dim), latest_(dim), first_equal_(dim), roots_(dim), columns_(stripe * dim) {
    std::iota(first_equal_.begin(), first_equal_.end(), Index{0});
  }

  Index dim() const { return dim_; }

  // Takes one row-major matrix. Returns false once no split is possible.
  bool add(const T* matrix) {
    for (Index i = 0; i < dim_; ++i) roots_[i] = std::sqrt(std::abs(matrix[i * dim_ + i]));
    for (Index i = 0; i < dim_ && earliest_ <= latest_; ++i) {
      if (i % stripe == 0) {
        const Index count = std::min(stripe, dim_ - i);
        transpose(matrix + i, dim_, i + count, count, columns_.data(), dim_);
      }
      const T *const row = matrix + i * dim_, *const column = columns_.data() + i % stripe * dim_;
      if (!agrees(i, row, column)) learn(i, row, column);
    }
    return earliest_ <= latest_;
  }

  // The first row of the second player; dim for symmetric matrices.
  std::optional<Index> split() const {
    for (Index split = dim_, tied_to = dim_; split >= earliest_; --split) {
      if (split < dim_) tied_to = std::min(tied_to, first_equal_[split]);
      if (split <= latest_ && tied_to >= split) return split;
    }
    return std::nullopt;
  }

 private:
  static constexpr Index stripe = 8;
  static constexpr T rounding = 8 * std::numeric_limits<T>::epsilon();

  // Whether row i says nothing new, having the pattern that earlier matrices showed.
  bool agrees(Index i, const T* row, const T* column) const {
    const Index equal = first_equal_[i], opposite = i >= latest_ ? earliest_ : 0;
    const auto fits = [&](Index first, Index last, T sign) {
      const auto below = as_array(row + first, last - first),
                 above = as_array(column + first, last - first);
      const auto slack =
          rounding * (roots_[i] * as_array(roots_.data() + first, last - first) + below.abs());
      const auto excess = (below - sign * above).abs() - slack;
      return (excess + excess.abs()).sum() == 0;
    };
    return opposite <= equal && fits(0, equal, -1) && fits(opposite, i, 1);
  }

  void learn(Index i, const T* row, const T* column) {
    for (Index j = 0; j < i; ++j) {
      const T slack = rounding * (roots_[i] * roots_[j] + std::abs(row[j]));
      const bool equal = std::abs(row[j] - column[j]) <= slack;
      const bool opposite = std::abs(row[j] + column[j]) <= slack;
      if (!equal && !opposite) latest_ = -1;
      if (equal && !opposite) first_equal_[i] = std::min(first_equal_[i], j);
      if (opposite && !equal) {
        earliest_ = std::max(earliest_, j + 1);
        latest_ = std::min(latest_, i);
      }
    }
  }

  Index dim_, earliest_ = 1, latest_;
  std::vector<Index> first_equal_;
  std::vector<T> roots_, columns_;
};

}  // namespace extragrad
