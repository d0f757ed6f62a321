// The adapter is one translation unit, as PyTorch's headers take most of the time to compile.
#include <pybind11/chrono.h>
#include <pybind11/stl.h>

#include "backend.hpp"
#include "termination.hpp"

PYBIND11_MODULE(_adapter, module)
{
    namespace py = pybind11;
    using allmesh::Backend;
    using Unlocked = py::call_guard<py::gil_scoped_release>;

    py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
        .def_property_readonly("options", &Backend::getBackendOptions)
        .def("_set_default_timeout", &Backend::setTimeout)
        .def("switch_layer", &Backend::switch_layer)
        // PyTorch calls this on the ranks that a new group leaves out. They have nothing to do.
        .def("perform_nocolor_split", [](Backend &, const py::object &) {});
    module.def(
        "join",
        [](const c10::intrusive_ptr<c10d::Store> &store, int rank, int size,
           std::chrono::milliseconds timeout, std::string name, std::string interface,
           bool passes_nan, bool has_timeout_setting, bool reconfigurable, const Backend *parent,
           std::vector<int> ranks, std::string description) {
            allmesh::Lineage lineage = {parent ? parent->current_group() : nullptr,
                                        std::move(ranks), std::move(description)};
            allmesh::Traits traits = {std::move(name), std::move(interface), passes_nan,
                                      has_timeout_setting};
            return c10::make_intrusive<Backend>(store, rank, size, timeout, traits, lineage,
                                                reconfigurable);
        },
        Unlocked());
    module.def("watch_termination", &allmesh::Termination::watch);
    module.def("close_all", &allmesh::Group::close_all, Unlocked());
}
