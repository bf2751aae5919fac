//! The kernels of a binary. `gpuasm/_editing.py` gives them the manners of lists.

use gpuasm::Selection;
use gpuasm::edit::{self, Kernel};
use pyo3::prelude::*;

use crate::commands::Data;
use crate::errors::{ReportFields, detached, exception, fields, warn};
use crate::syntax::Statement;

/// Its methods take the number of a kernel, which the Python half keeps in range.
#[pyclass(module = "gpuasm._native")]
pub struct Binary(edit::Binary);

#[pyfunction]
pub fn statement(text: &str, arch: &str) -> PyResult<Statement> {
    Statement::of_line(text, arch)
}

#[pyfunction]
pub fn control(text: &str) -> &str {
    edit::split_control(text).map_or("", |(control, _)| control)
}

impl Binary {
    fn kernel(&self, kernel: usize) -> &Kernel {
        &self.0.kernels()[kernel]
    }

    fn edit<T>(
        &mut self,
        kernel: usize,
        edit: impl FnOnce(&mut Kernel) -> gpuasm::Result<T>,
    ) -> PyResult<T> {
        edit(&mut self.0.kernels_mut()[kernel]).map_err(exception)
    }
}

#[pymethods]
impl Binary {
    #[new]
    fn new(
        python: Python,
        data: Data,
        arch: Option<String>,
        kernels: Vec<String>,
    ) -> PyResult<Self> {
        let load = || edit::Binary::load(&data.open()?, &Selection { arch, kernels });
        let (binary, warnings) = detached(python, load)?;
        warn(python, &warnings).map(|()| Self(binary))
    }

    fn kernels(&self) -> Vec<(&str, &str)> {
        let kernels = self.0.kernels().iter();
        kernels
            .map(|kernel| (kernel.name(), kernel.arch()))
            .collect()
    }

    fn source(&self, kernel: Option<usize>) -> String {
        kernel.map_or_else(
            || self.0.to_string(),
            |kernel| self.kernel(kernel).to_string(),
        )
    }

    fn length(&self, kernel: usize) -> usize {
        self.kernel(kernel).lines().len()
    }

    fn line(&self, kernel: usize, index: usize) -> &str {
        &self.kernel(kernel).lines()[index]
    }

    fn mnemonics(&self, kernel: usize) -> Vec<&str> {
        self.kernel(kernel).mnemonics().collect()
    }

    fn has_label(&self, kernel: usize, index: usize) -> bool {
        self.kernel(kernel).has_label(index)
    }

    fn can_swap(&self, kernel: usize, index: usize) -> PyResult<bool> {
        self.kernel(kernel).can_swap(index).map_err(exception)
    }

    fn replace(&mut self, kernel: usize, index: usize, line: String) -> PyResult<()> {
        self.edit(kernel, |kernel| kernel.replace(index, line))
    }

    fn insert(&mut self, kernel: usize, index: usize, line: String) -> PyResult<()> {
        self.edit(kernel, |kernel| kernel.insert(index, line))
    }

    fn remove(&mut self, kernel: usize, index: usize) -> PyResult<String> {
        self.edit(kernel, |kernel| kernel.remove(index))
    }

    fn swap(&mut self, kernel: usize, first: usize, second: usize) -> PyResult<()> {
        self.edit(kernel, |kernel| kernel.swap(first, second))
    }

    fn clear_control_codes(&mut self, kernel: usize) {
        self.0.kernels_mut()[kernel].clear_control_codes();
    }

    fn assemble(&self, python: Python, check: bool) -> PyResult<(Vec<u8>, Vec<ReportFields>)> {
        let output = detached(python, || self.0.assemble(check))?;
        Ok((output.bytes, fields(&output.warnings)))
    }
}
