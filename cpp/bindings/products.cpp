// Whole passes over rows of data, in double precision.
#include "bindings/common.hpp"
#include "storage/rows.hpp"

namespace extragrad {
namespace {

// X v, or with `squared` the same for the matrix of squared entries.
template <class Rows>
Array<double> product(const Rows& rows, Array<double> vector, bool squared) {
  require(vector.size() == rows.dim(), "the vector has the wrong size");
  Array<double> result(rows.rows());
  double* const out = result.mutable_data();
  const double* const in = vector.data();
  py::gil_scoped_release unlocked;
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
  return result;
}

// Adds factor(i) times row i, or its squares, to the vector at target(i).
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

Array<double> zeros(std::vector<Index> shape) {
  Array<double> array(shape);
  std::fill_n(array.mutable_data(), array.size(), 0.0);
  return array;
}

// The same as `product` for the transpose. A missing vector stands for ones.
template <class Rows>
Array<double> transposed_product(const Rows& rows, std::optional<Array<double>> vector,
                                 bool squared) {
  require(!vector || vector->size() == rows.rows(), "the vector has the wrong size");
  Array<double> result = zeros({rows.dim()});
  double* const out = result.mutable_data();
  const double* const in = vector ? vector->data() : nullptr;
  py::gil_scoped_release unlocked;
  add_rows(rows, squared, [=](Index i) { return in ? in[i] : 1; }, [=](Index) { return out; });
  return result;
}

// Each group's sum of its rows, with these factors.
template <class Rows>
Array<double> group_sums(const Rows& rows, Array<double> factors, Array<Index> groups,
                         Index count) {
  require(factors.size() == rows.rows() && groups.size() == rows.rows(),
          "every row needs a factor and a group");
  require_indices(as_span(groups), count);
  Array<double> result = zeros({count, rows.dim()});
  double* const out = result.mutable_data();
  add_rows(
      rows, false, [in = factors.data()](Index i) { return in[i]; },
      [=, group = groups.data(), dim = rows.dim()](Index i) { return out + group[i] * dim; });
  return result;
}

// Half of X' diag(weights) X: adding its transpose gives the whole.
template <class T>
Array<double> half_gram(const SparseRows<T>& rows, Array<double> weights) {
  require(weights.size() == rows.rows(), "every row needs a weight");
  Array<double> result = zeros({rows.dim(), rows.dim()});
  double* const out = result.mutable_data();
  const double* const weight = weights.data();
  py::gil_scoped_release unlocked;
  for (Index i = 0; i < rows.rows(); ++i) {
    const auto [values, columns, size] = rows[i];
    for (Index a = 0; a < size; ++a) {
      double* const line = out + columns[a] * rows.dim();
      const double factor = weight[i] * values[a];
      for (Index b = 0; b < a; ++b) line[columns[b]] += factor * values[b];
      line[columns[a]] += factor * values[a] / 2;
    }
  }
  return result;
}

template <class T, class Rows>
void define_products(py::module_& module) {
  if constexpr (Rows::sparse) module.def("half_gram", &half_gram<T>);
  module.def("row_product", &product<Rows>);
  module.def("transposed_row_product", &transposed_product<Rows>);
  module.def("group_sums", &group_sums<Rows>);
}

}  // namespace

void bind_products(py::module_& float64, py::module_& float32) {
  define_products<double, DenseRows<double>>(float64);
  define_products<double, SparseRows<double>>(float64);
  define_products<float, DenseRows<float>>(float32);
  define_products<float, SparseRows<float>>(float32);
}

}  // namespace extragrad
