#include "bindings/common.hpp"
#include "operators/small_affine.hpp"
#include "operators/spectra.hpp"
#include "storage/symmetry_scan.hpp"

namespace extragrad {
namespace {

void require_stack(const py::array& matrices, Index dim) {
  require(matrices.ndim() == 3 && matrices.shape(1) == dim && matrices.shape(2) == dim,
          "the matrices have the wrong shape");
}

// One number for each component from `first` up to `last`.
template <class T, double (Spectra<T>::*Measure)(Index)>
Array<double> measure(const DenseAffine<T>& op, Index first, Index last, int threads) {
  require(whole_sum <= first && first <= last && last <= op.n() && threads > 0, "bad range");
  Array<double> values(last - first);
  double* const out = values.mutable_data();
  py::gil_scoped_release unlocked;
  std::vector<std::optional<Spectra<T>>> spectra(threads);
  parallel_for(last - first, threads, [&](Index k, int rank) {
    if (!spectra[rank]) spectra[rank].emplace(op);
    out[k] = (*spectra[rank].*Measure)(first + k);
  });
  return values;
}

template <class T>
void define_dense(py::module_& module) {
  local_class<SymmetryScan<T>>(module, "SymmetryScan")
      .def(py::init<Index>())
      .def("split", &SymmetryScan<T>::split)
      .def("add", [](SymmetryScan<T>& scan, Array<T> matrices) {
        require_stack(matrices, scan.dim());
        for (Index i = 0; i < matrices.shape(0); ++i) {
          if (!scan.add(matrices.data(i))) return false;
        }
        return true;
      });

  using Dense = DenseAffine<T>;
  local_class<Dense, Operator<T>>(module, "DenseAffine")
      .def(py::init([](Index n, Index dim, std::optional<Index> split) {
        require(n > 0 && dim > 0 && split.value_or(0) >= 0 && split.value_or(0) <= dim,
                "bad sizes");
        return std::make_shared<Dense>(n, dim, split);
      }))
      .def_readonly_static("small_dim", &Dense::small_dim)
      .def_property_readonly("structured", &Dense::structured)
      .def_property_readonly("packed_size", &Dense::packed_size)
      .def("pack",
           [](Dense& op, Array<T> matrices, Array<T> offsets, T ridge) {
             require_stack(matrices, op.dim());
             const Index count = matrices.shape(0);
             require(count <= op.unpacked() && offsets.size() == count * op.dim(),
                     "the components do not fit");
             for (Index k = 0; k < count; ++k)
               op.pack(matrices.data(k), offsets.data() + k * op.dim(), ridge);
           })
      .def("pack",
           [](Dense& op, Array<T> own, Array<T> mixed, Array<T> other, Array<T> offsets) {
             require(mixed.ndim() == 3, "the matrices have the wrong shape");
             const Index count = mixed.shape(0), p = mixed.shape(1), q = mixed.shape(2);
             require(p + q == op.dim() && own.size() == count * p * p &&
                         other.size() == count * q * q && count <= op.unpacked() &&
                         offsets.size() == count * op.dim(),
                     "the components do not fit");
             for (Index k = 0; k < count; ++k) {
               const GameBlocks<T> game{own.data() + k * p * p, mixed.data(k),
                                        other.data() + k * q * q, p, q};
               op.pack(game, offsets.data() + k * op.dim());
             }
           })
      .def("finite", &Dense::finite)
      .def("unpack",
           [](const Dense& op, Index i) {
             require(i >= whole_sum && i < op.n(), "an index is out of range");
             Array<T> matrix({op.dim(), op.dim()}), offset(op.dim());
             op.unpack(i, matrix.mutable_data(), offset.mutable_data());
             return py::make_tuple(matrix, offset);
           })
      .def("norms", &measure<T, &Spectra<T>::norm>)
      .def("rough_norms_sq", &measure<T, &Spectra<T>::rough_norm_sq>)
      .def("monotonicities", &measure<T, &Spectra<T>::monotonicity>)
      .def("gram", [](const Dense& op, Array<double> x, Array<double> weights) {
        require(x.size() == op.dim() && weights.size() == op.n(), "an array has the wrong size");
        Spectra<T> spectra(op);
        Eigen::ArrayXd term(op.dim()), total = Eigen::ArrayXd::Zero(op.dim());
        for (Index i = 0; i < op.n(); ++i) {
          spectra.gram(i, x.data(), term.data());
          total += weights.data()[i] * term;
        }
        return Array<double>(op.dim(), total.data());
      });
}

}  // namespace

void bind_dense(py::module_& float64, py::module_& float32) {
  define_dense<double>(float64);
  define_dense<float>(float32);
}

}  // namespace extragrad
