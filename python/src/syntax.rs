//! Statements of listings. What Python asks of one is worked out when it asks.

use std::sync::OnceLock;

use gpuasm::sass::syntax::{self, ListingError, parse_line};
use gpuasm::tree::{Node, Tree, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyTuple};

use crate::errors::{ReportFields, SourceError, bad_value, exception};

/// One instruction of a listing by cuobjdump or nvdisasm, of any generation.
///
/// ``label`` is any name for it, such as its address. ``str`` of it gives equivalent text.
#[pyclass(module = "gpuasm", frozen, subclass)]
#[derive(Default)]
pub struct Statement {
    /// The label and the text, if it was made from those.
    given: Option<(Option<String>, String)>,
    /// Nothing for an AMD instruction.
    sass: Option<syntax::Statement>,
    tree: OnceLock<Box<Tree>>,
}

fn listing_error(error: ListingError) -> PyErr {
    let (text, line, column) = (error.to_string(), Some(error.line), Some(error.column));
    let report: ReportFields = (text, error.message, None, None, line, column);
    SourceError::new_err((vec![report],))
}

/// Return the statements of a listing by cuobjdump or nvdisasm, labelled by their addresses.
#[pyfunction]
pub fn parse_listing(python: Python, text: &str) -> PyResult<Vec<Statement>> {
    let statement = |sass| Statement {
        sass: Some(sass),
        ..Statement::default()
    };
    let statements = python.detach(|| {
        syntax::statements(text)
            .map(|read| read.map(statement))
            .collect::<Result<_, _>>()
    });
    statements.map_err(listing_error)
}

fn operand<'py>(class: &Bound<'py, PyAny>, node: &Node) -> PyResult<Bound<'py, PyAny>> {
    let python = class.py();
    let value = match &node.value {
        Some(Value::Integer(number)) => number.into_py_any(python)?,
        Some(Value::Text(text)) => text.into_py_any(python)?,
        None => python.None(),
    };
    let base = node.base.as_ref().map(|base| operand(class, base));
    class.call1((
        &node.text,
        node.kind,
        value,
        node.negated,
        node.absolute,
        node.inverted,
        PyTuple::new(python, &node.modifiers)?,
        base.transpose()?,
        operands(class, &node.terms)?,
    ))
}

fn operands<'py>(class: &Bound<'py, PyAny>, nodes: &[Node]) -> PyResult<Bound<'py, PyTuple>> {
    let operands = nodes.iter().map(|node| operand(class, node));
    PyTuple::new(class.py(), operands.collect::<PyResult<Vec<_>>>()?)
}

impl Statement {
    /// The statement of a line of source, which for SASS need not be one of any target.
    pub fn of_line(text: &str, arch: &str) -> PyResult<Self> {
        if arch.starts_with("sm_") {
            return Self::new(None, text.into());
        }
        let tree = gpuasm::edit::tree_of(text, arch).map_err(exception)?;
        Ok(Self {
            given: Some((None, text.into())),
            sass: None,
            tree: Box::new(tree).into(),
        })
    }

    fn tree(&self) -> &Tree {
        let of_sass = || {
            self.sass
                .as_ref()
                .map(Tree::from)
                .unwrap_or_default()
                .into()
        };
        self.tree.get_or_init(of_sass)
    }

    fn on_target(&self, arch: &str) -> PyResult<Tree> {
        match &self.sass {
            Some(statement) => Tree::of_sass(statement, arch),
            None => gpuasm::edit::tree_of(self.text(), arch),
        }
        .map_err(exception)
    }
}

#[pymethods]
impl Statement {
    #[new]
    fn new(label: Option<String>, text: String) -> PyResult<Self> {
        let statements = parse_line(&text).map_err(listing_error)?;
        let [sass] = <[_; 1]>::try_from(statements)
            .map_err(|_| bad_value("the text holds several instructions: use parse_listing"))?;
        Ok(Self {
            given: Some((label, text)),
            sass: Some(sass),
            ..Self::default()
        })
    }

    /// The name that it was given, or else its address in hexadecimal.
    #[getter]
    fn label(&self) -> Option<String> {
        match &self.given {
            Some((label, _)) => label.clone(),
            None => self.address().map(|address| format!("{address:04x}")),
        }
    }

    /// The text that it was given, or else its own.
    #[getter]
    fn text(&self) -> &str {
        self.given
            .as_ref()
            .map_or_else(|| &self.tree().text, |(_, text)| text)
    }

    /// The function that it stands in, if the listing says.
    #[getter]
    fn function(&self) -> Option<&str> {
        self.sass.as_ref()?.function.as_deref()
    }

    /// The labels just before it.
    #[getter]
    fn labels<'py>(&self, python: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(
            python,
            self.sass.as_ref().map_or(&[][..], |sass| &sass.labels),
        )
    }

    /// The offset in the comment before it.
    #[getter]
    fn address(&self) -> Option<u64> {
        self.sass.as_ref()?.address
    }

    /// Its control code, with the brackets.
    #[getter]
    fn control(&self) -> Option<&str> {
        self.tree().control.as_deref()
    }

    /// ``"first"`` or ``"second"`` in a pair that issues together.
    #[getter]
    fn paired(&self) -> Option<&str> {
        self.tree().paired
    }

    /// Whether it has a guard.
    #[getter]
    fn predicated(&self) -> bool {
        self.predicate().is_some()
    }

    /// Whether it runs where its guard is false.
    #[getter]
    fn inverted(&self) -> bool {
        let guard = self.sass.as_ref().and_then(|sass| sass.guard);
        guard.is_some_and(|guard| guard.negated)
    }

    /// The name of its guard's predicate.
    #[getter(predReg)]
    fn predicate(&self) -> Option<String> {
        Some(self.sass.as_ref()?.guard?.register.to_string())
    }

    /// Its opcode, modifiers and operands.
    #[getter]
    fn instruction<'py>(&self, python: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (classes, tree) = (python.import("gpuasm._syntax")?, self.tree());
        classes.getattr("Operation")?.call1((
            &tree.opcode,
            PyTuple::new(python, &tree.modifiers)?,
            operands(&classes.getattr("Operand")?, &tree.operands)?,
            self.predicated(),
        ))
    }

    /// Return the registers and predicates that its guard and operands read on a target.
    fn reads<'py>(&self, python: Python<'py>, arch: &str) -> PyResult<Bound<'py, PyFrozenSet>> {
        PyFrozenSet::new(python, self.on_target(arch)?.reads)
    }

    /// Return the registers and predicates that its operands write on a target.
    fn writes<'py>(&self, python: Python<'py>, arch: &str) -> PyResult<Bound<'py, PyFrozenSet>> {
        PyFrozenSet::new(python, self.on_target(arch)?.writes)
    }

    fn __str__(&self) -> &str {
        &self.tree().text
    }

    fn __repr__(&self, python: Python) -> PyResult<String> {
        let arguments = (self.label(), self.text()).into_pyobject(python)?.repr()?;
        Ok(format!("Statement{arguments}"))
    }

    fn __reduce__<'py>(&self, python: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let restore = python.get_type::<Self>().getattr("_restore")?;
        let arch = self.sass.is_none().then(|| &self.tree().arch);
        let place = (self.function(), self.labels(python)?, self.address());
        (restore, (self.label(), self.text(), arch, place)).into_pyobject(python)
    }

    #[staticmethod]
    fn _restore(
        label: Option<String>,
        text: String,
        arch: Option<&str>,
        place: (Option<String>, Vec<String>, Option<u64>),
    ) -> PyResult<Self> {
        let mut statement = match arch {
            Some(arch) => Self::of_line(&text, arch)?,
            None => Self::new(label, text)?,
        };
        if let Some(sass) = &mut statement.sass {
            (sass.function, sass.labels, sass.address) = place;
        }
        Ok(statement)
    }
}
