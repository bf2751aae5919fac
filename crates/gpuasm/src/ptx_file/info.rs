//! Lists what a PTX module holds.

use std::fmt;

use gpuasm_ptx::ir::{Declaration, Function, Item, Statement, Target};
use gpuasm_syntax::demangle::selects;
use serde::Serialize;

use super::text;
use crate::{Contents, Info, Input, Module, Result, Selection};

/// What a PTX module holds.
#[derive(Debug, Clone, Serialize)]
pub struct PtxInfo {
    /// The version of PTX, such as `8.7`.
    pub version: String,
    /// The kernels and device functions that it defines.
    pub kernels: Vec<PtxKernel>,
    /// The variables at module scope, as declared but without their values.
    pub variables: Vec<String>,
}

/// A kernel or device function in PTX.
#[derive(Debug, Clone, Serialize)]
pub struct PtxKernel {
    /// Its name.
    pub name: String,
    /// Whether it is a kernel.
    pub is_entry: bool,
    /// How many instructions it has.
    pub instructions: usize,
    /// Its parameters.
    pub parameters: Vec<PtxParameter>,
    /// Its directives, such as `.maxntid 256, 1, 1`.
    pub directives: Vec<String>,
}

/// A parameter in PTX.
#[derive(Debug, Clone, Serialize)]
pub struct PtxParameter {
    /// Its name.
    pub name: String,
    /// Its type, such as `u64` or `b8[24]`.
    #[serde(rename = "type")]
    pub ty: String,
    /// Its size in bytes.
    pub size: u64,
}

impl PtxInfo {
    /// Lists the functions that `selectors` name, or all. Returns the module's target too.
    pub(crate) fn read(name: &str, bytes: &[u8], selectors: &[String]) -> Result<(Self, Target)> {
        let is_chosen = |function: &Function| {
            let name = function.name.as_bytes();
            selectors.is_empty() || selectors.iter().any(|selector| selects(selector, name))
        };
        let (mut kernels, mut variables) = (Vec::new(), Vec::new());
        let header = gpuasm_ptx::parse_each(name, text(bytes), |item| match item {
            Item::Function(function) if is_chosen(&function) => {
                kernels.extend(PtxKernel::new(&function))
            }
            Item::Declaration(mut declaration) => {
                for variable in &mut declaration.variables {
                    variable.initializer = None;
                }
                variables.push(declaration.to_string());
            }
            _ => {}
        })?;
        let info = Self {
            version: header.version.to_string(),
            kernels,
            variables,
        };
        Ok((info, header.target))
    }
}

impl PtxKernel {
    fn new(function: &Function) -> Option<Self> {
        let parameter = |declaration: &Declaration| {
            let variable = declaration.variables.first()?;
            let name = variable.name.to_string();
            let ty = format!(
                "{}{}",
                declaration.ty.name(),
                &variable.to_string()[name.len()..]
            );
            Some(PtxParameter {
                name,
                ty,
                size: declaration.size_of(variable),
            })
        };
        Some(Self {
            name: function.name.to_string(),
            is_entry: function.is_entry,
            instructions: instructions(function.body.as_ref()?),
            parameters: function
                .signature
                .parameters
                .iter()
                .filter_map(parameter)
                .collect(),
            directives: function
                .signature
                .directives
                .iter()
                .map(ToString::to_string)
                .collect(),
        })
    }
}

fn instructions(statements: &[Statement]) -> usize {
    let count = |statement: &Statement| match statement {
        Statement::Instruction(_) => 1,
        Statement::Block(inner) => instructions(inner),
        _ => 0,
    };
    statements.iter().map(count).sum()
}

impl fmt::Display for PtxInfo {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "  version {}", self.version)?;
        for kernel in &self.kernels {
            let kind = if kernel.is_entry {
                "kernel"
            } else {
                "function"
            };
            writeln!(
                out,
                "  {kind} {}\n    code        {} instructions",
                kernel.name, kernel.instructions
            )?;
            if !kernel.parameters.is_empty() {
                let types: Vec<&str> = kernel
                    .parameters
                    .iter()
                    .map(|parameter| &*parameter.ty)
                    .collect();
                writeln!(out, "    parameters  {}", types.join(", "))?;
            }
            for directive in &kernel.directives {
                writeln!(
                    out,
                    "    directive   {}",
                    directive.replace(char::is_control, " ")
                )?;
            }
        }
        self.variables
            .iter()
            .try_for_each(|variable| writeln!(out, "  variable {variable}"))
    }
}

pub(crate) fn info(input: &Input, selection: &Selection) -> Result<Info> {
    let (contents, target) = PtxInfo::read(input.name(), input.bytes(), &selection.kernels)?;
    let target = target.to_string();
    if let Some(arch) = &selection.arch
        && !arch.eq_ignore_ascii_case(&target)
    {
        return Err(input.no_code_for(arch, [target]));
    }
    let names = || contents.kernels.iter().map(|kernel| kernel.name.as_bytes());
    let is_held = |selector: &&String| names().any(|name| selects(selector, name));
    if let Some(missing) = selection.kernels.iter().find(|name| !is_held(name)) {
        let (all, _) = PtxInfo::read(input.name(), input.bytes(), &[])?;
        let names = all.kernels.iter().map(|kernel| kernel.name.as_bytes());
        return Err(input.no_such_kernel(missing, names));
    }
    let module = Module {
        name: format!("{}.1.{target}.ptx", input.stem()),
        kind: "ptx",
        target,
        size: input.bytes().len() as u64,
        compression: None,
        member: None,
        contents: Some(Contents::Ptx(contents)),
    };
    Ok(Info::new("ptx", vec![module]))
}
