// A logit fit with its robust covariance, from C++.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "fastreg.h"

namespace py = pybind11;
using Array = py::array_t<double, py::array::c_style | py::array::forcecast>;

static py::tuple logit(const Array &X, const Array &y) {
    if (X.ndim() != 2 || y.ndim() != 1 || X.shape(0) != y.shape(0))
        throw std::invalid_argument("X must be a matrix with a row for each value of y");
    const ptrdiff_t ncols = X.shape(1), k = ncols + 1;
    Array params(k), cov({k, k});
    std::vector<char> work(fastreg_workspace_size(ncols));

    const fastreg_data data{X.shape(0), ncols, X.data(), ncols, 1, y.data(), 1, nullptr, 0};
    fastreg_options options{};
    options.vcov = FASTREG_HC1;
    fastreg_result result{};
    result.params = params.mutable_data();
    result.cov = cov.mutable_data();
    int status;
    {
        py::gil_scoped_release released;
        status = fastreg_logit(&data, &options, &result, work.data(), work.size());
    }
    if (status > FASTREG_COLLINEAR) throw std::domain_error("the fit failed with status " + std::to_string(status));
    return py::make_tuple(params, cov);
}

PYBIND11_MODULE(cpp_pybind11, module) {
    if (fastreg_import() < 0) throw py::error_already_set();
    module.def("logit", &logit);
}
