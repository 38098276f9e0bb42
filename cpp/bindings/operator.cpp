#include "bindings/common.hpp"
#include "operators/callback.hpp"

namespace extragrad {
namespace {

// F_xi(x), or with `linear` F_xi(x) - F_xi(0), which an affine operator computes without its offset
// and so without cancellation.
template <class T>
Array<T> evaluate(const Operator<T>& op, const Array<T>& x, const Draw& draw, int threads,
                  bool linear = false) {
  require(x.size() == op.dim(), "x has the wrong size");
  const Index length = padded(op.dim());
  Buffer<T> in(length), out(length), zero(linear * length), spare(linear * length);
  std::copy_n(x.data(), op.dim(), in.data());
  {
    py::gil_scoped_release unlocked;
    Workspace<T> space;
    space.scratch = Buffer<T>::unset(op.scratch_size(1));
    space.team.lead(op.worth_a_team(draw.whole(), double(draw.size)) ? threads : 1, [&] {
      const Columns<T> io{in.data(), out.data()};
      linear ? op.change(draw, io, zero.data(), spare.data(), space) : op.evaluate(draw, io, space);
    });
  }
  return Array<T>(op.dim(), out.data());
}

// The caller keeps `function` alive. It gets copies, and returns an array of the right type.
template <class T>
typename Callback<T>::Function python_function(py::handle function, Index dim) {
  return [=](const T* x, const Draw& draw, T* out) {
    py::gil_scoped_acquire locked;
    const py::object value = function(Array<T>(dim, x), Array<Index>(draw.size, draw.index),
                                      Array<double>(draw.size, draw.weight));
    std::copy_n(borrow<T>(value, dim), dim, out);
  };
}

template <class T, class Signature>
std::shared_ptr<Operator<T>> compiled(Index n, Index dim, std::uintptr_t address) {
  return std::make_shared<Callback<T>>(
      n, dim, Callback<T>::adapt(reinterpret_cast<Signature>(address), dim));
}

template <class T>
void define_operator(py::module_& module) {
  local_class<Operator<T>>(module, "Operator")
      .def("mean",
           [](const Operator<T>& op, Array<T> x, int threads) {
             return evaluate(op, x, {&whole_sum, &unit_weight, 1}, threads);
           })
      .def("linear",
           [](const Operator<T>& op, Array<T> x, int threads) {
             return evaluate(op, x, {&whole_sum, &unit_weight, 1}, threads, true);
           })
      .def("evaluate",
           [](const Operator<T>& op, Array<T> x, Array<Index> indices, Array<double> weights) {
             require(indices.size() == weights.size(), "every index needs a weight");
             // A callback's indices may be seeds, and it is the callback that reads them.
             if (!dynamic_cast<const Callback<T>*>(&op)) require_indices(as_span(indices), op.n());
             return evaluate(op, x, {indices.data(), weights.data(), indices.size()}, 1);
           });

  module.def("python_sum", [](Index n, Index dim, py::handle function) {
    return borrowing<Operator<T>>(
        std::make_shared<Callback<T>>(n, dim, python_function<T>(function, dim)), function);
  });
  module.def("compiled_sum", &compiled<T, typename Callback<T>::CompiledSum>);
  module.def("compiled_samples", &compiled<T, typename Callback<T>::CompiledSample>);
}

}  // namespace

void bind_operator(py::module_& float64, py::module_& float32) {
  define_operator<double>(float64);
  define_operator<float>(float32);
}

}  // namespace extragrad
