//! Makes the dataclasses of `serin/records.py`.

/// `record!(py, Finding { label: value, ... })` calls that class with those keywords, and gives a `PyResult`.
///
/// It uses `?` on the way, so the function around it must return a result too.
macro_rules! record {
    ($py:expr, $class:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        static CLASS: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        let fields = pyo3::types::PyDict::new($py);
        $(fields.set_item(pyo3::intern!($py, stringify!($field)), $value)?;)*
        let class = CLASS.import($py, "serin.records", stringify!($class))?;
        $crate::python::Callable::apply_with(class, pyo3::types::PyTuple::empty($py), Some(&fields))
    }};
}

pub(crate) use record;
