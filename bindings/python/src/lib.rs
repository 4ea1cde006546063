//! The module `serin._native`. `serin/_native.pyi` gives its types, and `docs/python.md` is the guide.
//!
//! Doc comments on classes and methods are their Python docstrings.

mod arrays;
mod callbacks;
mod calls;
mod errors;
mod info;
mod interpreter;
mod interrupt;
mod keras;
mod language;
mod load;
mod loan;
mod logging;
mod model;
mod operators;
mod options;
mod pipeline;
mod python;
mod records;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        calls::CancelToken,
        info::TensorInfo,
        interpreter::Interpreter,
        keras::KerasLayer,
        language::{Conversation, LanguageModel, Reply},
        load::Request,
        model::Model,
        operators::Node,
        pipeline::{Pipeline, Stage},
    };

    #[pymodule_init]
    fn start(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::logging::start();
        module.add("__version__", engine::VERSION)
    }
}
