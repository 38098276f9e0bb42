// Whole passes over rows of data, in double precision.
#pragma once

#include "storage/rows.hpp"

namespace extragrad {

// out = X in, or with `squared` the same for the matrix of squared entries.
template <class Rows>
void multiply_rows(const Rows& rows, const double* in, bool squared, double* out) {
  for (Index i = 0; i < rows.rows(); ++i) {
    const auto* value = rows[i].values;
    if constexpr (std::is_same_v<decltype(value), const double*>) {
      if (!squared) {
        out[i] = rows[i].dot(in);
        continue;
      }
    }
    double sum = 0;
    rows[i].for_each_column([&](Index j) {
      const double entry = *value++;
      sum += (squared ? entry * entry : entry) * in[j];
    });
    out[i] = sum;
  }
}

// Adds factor(i) times row i, or times its squares, to the vector at target(i).
template <class Rows>
void add_rows(const Rows& rows, bool squared, auto factor, auto target) {
  for (Index i = 0; i < rows.rows(); ++i) {
    const double weight = factor(i);
    if (weight == 0) continue;
    double* const out = target(i);
    const auto* value = rows[i].values;
    if (squared) {
      rows[i].for_each_column([&](Index j) {
        const double entry = *value++;
        out[j] += weight * (entry * entry);
      });
    } else {
      rows[i].for_each_column([&](Index j) { out[j] += weight * *value++; });
    }
  }
}

// Adds half of X' diag(weights) X to a square matrix: adding its transpose gives the whole.
template <class T>
void add_half_gram(const SparseRows<T>& rows, const double* weights, double* out) {
  for (Index i = 0; i < rows.rows(); ++i) {
    const auto [values, columns, size] = rows[i];
    for (Index a = 0; a < size; ++a) {
      double* const line = out + columns[a] * rows.dim();
      const double factor = weights[i] * values[a];
      for (Index b = 0; b < a; ++b) line[columns[b]] += factor * values[b];
      line[columns[a]] += factor * values[a] / 2;
    }
  }
}

}  // namespace extragrad
