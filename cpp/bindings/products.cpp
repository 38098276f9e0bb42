#include "bindings/common.hpp"
#include "storage/row_products.hpp"

namespace extragrad {
namespace {

// An array of zeros, which fill(its data) has then worked on with the GIL released.
Array<double> filled(std::vector<Index> shape, auto fill) {
  Array<double> array(shape);
  double* const out = array.mutable_data();
  std::fill_n(out, array.size(), 0.0);
  {
    py::gil_scoped_release unlocked;
    fill(out);
  }
  return array;
}

template <class Rows>
Array<double> product(const Rows& rows, Array<double> vector, bool squared) {
  require(vector.size() == rows.dim(), "the vector has the wrong size");
  return filled({rows.rows()},
                [&](double* out) { multiply_rows(rows, vector.data(), squared, out); });
}

// A missing vector stands for ones.
template <class Rows>
Array<double> transposed_product(const Rows& rows, std::optional<Array<double>> vector,
                                 bool squared) {
  require(!vector || vector->size() == rows.rows(), "the vector has the wrong size");
  const double* const in = vector ? vector->data() : nullptr;
  return filled({rows.dim()}, [&](double* out) {
    add_rows(rows, squared, [=](Index i) { return in ? in[i] : 1; }, [=](Index) { return out; });
  });
}

// Each group's sum of its rows, with these factors.
template <class Rows>
Array<double> group_sums(const Rows& rows, Array<double> factors, Array<Index> groups,
                         Index count) {
  require(factors.size() == rows.rows() && groups.size() == rows.rows(),
          "every row needs a factor and a group");
  require_indices(as_span(groups), count);
  const double* const in = factors.data();
  const Index *const group = groups.data(), dim = rows.dim();
  return filled({count, dim}, [&](double* out) {
    add_rows(
        rows, false, [=](Index i) { return in[i]; }, [=](Index i) { return out + group[i] * dim; });
  });
}

template <class T>
Array<double> half_gram(const SparseRows<T>& rows, Array<double> weights) {
  require(weights.size() == rows.rows(), "every row needs a weight");
  return filled({rows.dim(), rows.dim()},
                [&](double* out) { add_half_gram(rows, weights.data(), out); });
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
