#include "bindings/common.hpp"
#include "operators/model_sum.hpp"
#include "operators/rank_one.hpp"
#include "operators/sparse_affine.hpp"

namespace extragrad {
namespace {

template <class T, class Int>
std::shared_ptr<SparseRows<T>> sparse_rows(py::object values, Array<Int> columns, Array<Int> starts,
                                           Index dim) {
  require(starts.size() > 1 && dim > 0, "there are no rows");
  return std::make_shared<SparseRows<T>>(borrow<T>(values, columns.size()), columns.data(),
                                         columns.size(), starts.data(), starts.size() - 1, dim);
}

// Returns the operator and each row's norm.
template <class T, class Rows>
py::tuple rank_one(std::shared_ptr<Rows> left, std::shared_ptr<Rows> right, Array<T> targets,
                   double ridge) {
  require(left && right && left->rows() == right->rows() && left->dim() == right->dim() &&
              targets.size() == left->rows(),
          "U, V and y do not match");
  const auto op = std::make_shared<ModelSum<RankOne<T, Rows>>>(
      RankOne<T, Rows>(left, right, targets.data(), ridge));
  const py::object made = borrowing<Operator<T>>(op, py::cast(left), py::cast(right));
  return py::make_tuple(made, Array<double>(op->n(), op->model().norms(), made));
}

template <class T>
std::shared_ptr<Operator<T>> sparse_affine(Index n, Index dim, Array<Index> component,
                                           Array<Index> row, Array<Index> column, Array<T> value,
                                           Array<Index> b_component, Array<Index> b_row,
                                           Array<T> b_value, Array<T> offset, double ridge) {
  const auto count = value.size();
  require(n > 0 && dim > 0 && component.size() == count && row.size() == count &&
              column.size() == count && b_component.size() == b_value.size() &&
              b_row.size() == b_value.size() && (offset.size() == 0 || offset.size() == dim),
          "an array has the wrong size");
  return std::make_shared<ModelSum<SparseAffine<T>>>(SparseAffine<T>(
      n, dim, {as_span(component), as_span(row), as_span(column), as_span(value)},
      {as_span(b_component), as_span(b_row), {}, as_span(b_value)}, as_span(offset), ridge));
}

template <class T>
void define_sparse(py::module_& module) {
  local_class<DenseRows<T>>(module, "DenseRows")
      .def(py::init([](py::object values) {
             const Array<T> matrix = exactly<T>(values);
             require(matrix.ndim() == 2 && matrix.size() > 0, "there are no rows");
             return DenseRows<T>(matrix.data(), matrix.shape(0), matrix.shape(1));
           }),
           py::keep_alive<1, 2>());
  local_class<SparseRows<T>>(module, "SparseRows")
      .def(py::init(&sparse_rows<T, std::int32_t>), py::keep_alive<1, 2>())
      .def(py::init(&sparse_rows<T, std::int64_t>), py::keep_alive<1, 2>())
      .def_property_readonly("columns", [](py::object self) {
        const auto& rows = self.cast<const SparseRows<T>&>();
        py::array view(rows.entries_before(rows.rows()), rows[0].columns, self);
        view.attr("setflags")(py::arg("write") = false);
        return view;
      });
  module.def("rank_one", &rank_one<T, DenseRows<T>>);
  module.def("rank_one", &rank_one<T, SparseRows<T>>);
  module.def("sparse_affine", &sparse_affine<T>);
}

}  // namespace

void bind_sparse(py::module_& float64, py::module_& float32) {
  define_sparse<double>(float64);
  define_sparse<float>(float32);
}

}  // namespace extragrad
