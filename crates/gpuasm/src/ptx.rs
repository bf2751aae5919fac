//! PTX files: checking, printing, listing, and compiling with ptxas.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

use gpuasm_ptx::ir::{Declaration, Function, Item, Module, Statement};
use serde::Serialize;

use crate::{
    AssembleOptions, Contents, Error, Info, Input, Output, Report, Result, Selection, vendor,
};

/// Whether this is a file of PTX: its name says so, or its first directive is `.version`.
pub(crate) fn recognises(input: &Input) -> bool {
    let ending = Path::new(input.name()).extension();
    let is_named_so = ending.is_some_and(|ending| ending.eq_ignore_ascii_case("ptx"));
    let first_directive = || vendor::directives(input.bytes()).next();
    vendor::is_text(text(input.bytes())) && (is_named_so || first_directive() == Some(b".version"))
}

/// A fatbin or a C string ends its PTX with zeros.
fn text(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)]
}

pub(crate) fn format(input: &Input, out: &mut dyn Write) -> Result<()> {
    Ok(write!(
        out,
        "{}",
        gpuasm_ptx::parse(input.name(), text(input.bytes()))?
    )?)
}

/// What ptxas would refuse in the module.
pub(crate) fn check(input: &Input) -> Vec<Report> {
    gpuasm_ptx::check(input.name(), text(input.bytes()))
        .err()
        .map_or(Vec::new(), |error| error.reports)
}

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
    /// What a module inside a binary holds; `None` if it is PTX that cannot be read.
    pub(crate) fn of_embedded(bytes: &[u8], kernels: &[String]) -> Option<Self> {
        gpuasm_ptx::parse("", text(bytes))
            .ok()
            .map(|module| Self::new(module, kernels))
    }

    /// Lists the functions that `kernels` name, or all.
    fn new(module: Module, kernels: &[String]) -> Self {
        let is_chosen = |function: &&Function| {
            kernels.is_empty()
                || kernels
                    .iter()
                    .any(|name| gpuasm_cubin::selects(name, function.name.as_bytes()))
        };
        let kernels = module
            .functions()
            .filter(is_chosen)
            .filter_map(PtxKernel::new)
            .collect();
        let variable = |item| match item {
            Item::Declaration(mut declaration) => {
                declaration
                    .variables
                    .iter_mut()
                    .for_each(|variable| variable.initializer = None);
                Some(declaration.to_string())
            }
            _ => None,
        };
        let version = module.version.to_string();
        Self {
            version,
            kernels,
            variables: module.items.into_iter().filter_map(variable).collect(),
        }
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
    let module = gpuasm_ptx::parse(input.name(), text(input.bytes()))?;
    let target = module.target.to_string();
    if let Some(arch) = selection
        .arch
        .as_ref()
        .filter(|arch| !arch.eq_ignore_ascii_case(&target))
    {
        return Err(input.error(format_args!(
            "there is no code for {arch}, only for {target}"
        )));
    }
    let contents = PtxInfo::new(module, &selection.kernels);
    let is_held = |name: &&String| {
        contents
            .kernels
            .iter()
            .any(|kernel| gpuasm_cubin::selects(name, kernel.name.as_bytes()))
    };
    if let Some(missing) = selection.kernels.iter().find(|name| !is_held(name)) {
        return Err(input.error(format_args!("there is no kernel `{missing}`")));
    }
    let module = crate::Module {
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

/// Has ptxas make a cubin. If it fails, our own errors are given in place of its.
pub(crate) fn compile(input: &Input, options: &AssembleOptions) -> Result<Output> {
    let text = text(input.bytes());
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let arch = match &options.archs[..] {
        [] => target_of(input)?,
        [arch] => arch.to_ascii_lowercase(),
        _ => return Err(Error::usage("ptxas compiles for one target at a time")),
    };
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join(SCRATCH_NAME), text)?;
    let mut ptxas = Command::new(ptxas());
    ptxas.args([
        &format!("--gpu-name={arch}"),
        SCRATCH_NAME,
        "-o",
        "out.cubin",
    ]);
    ptxas.args(options.relocatable.then_some("--compile-only"));
    let ran = match ptxas.current_dir(&scratch).stdin(Stdio::null()).output() {
        Ok(ran) => ran,
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return Err(input.error(HOW_TO_GET_PTXAS));
        }
        Err(cause) => {
            return Err(input.error(format_args!(
                "cannot run {}: {cause}",
                ptxas.get_program().display()
            )));
        }
    };
    let said = String::from_utf8_lossy(&ran.stderr).replace(SCRATCH_NAME, input.name());
    if !ran.status.success() {
        gpuasm_ptx::check(input.name(), text)?;
        return Err(input.error(format_args!(
            "ptxas failed ({})\n{}",
            ran.status,
            said.trim_end()
        )));
    }
    let warnings = said.lines().map(|line| input.warning(line)).collect();
    Ok(Output {
        bytes: fs::read(scratch.path().join("out.cubin"))?,
        warnings,
    })
}

const SCRATCH_NAME: &str = "gpuasm-input.ptx";

const HOW_TO_GET_PTXAS: &str = "\
PTX is compiled by NVIDIA's ptxas, and none was found. It comes with the CUDA toolkit, and by itself with
  pip install nvidia-cuda-nvcc
which puts it in nvidia/cu13/bin under site-packages. Add its folder to PATH, or set PTXAS to its path.
With `-o OUT.fatbin` the PTX is stored as it is, for the driver to compile.";

/// The architecture after `.target`, found without parsing: ptxas may know PTX that we do not.
fn target_of(input: &Input) -> Result<String> {
    let text = String::from_utf8_lossy(input.bytes());
    let after = text
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(".target"));
    let mut words = after
        .into_iter()
        .flat_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    match words.find(|word| word.starts_with("sm_")) {
        Some(arch) => Ok(arch.into()),
        None => Ok(gpuasm_ptx::parse(input.name(), input.bytes())?
            .target
            .to_string()),
    }
}

/// `$PTXAS`, or else the first ptxas on `PATH` or in the CUDA toolkit.
fn ptxas() -> PathBuf {
    let name = format!("ptxas{}", env::consts::EXE_SUFFIX);
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkits = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .chain(["/usr/local/cuda".into()]);
    let folders =
        env::split_paths(&path).chain(toolkits.map(|toolkit| Path::new(&toolkit).join("bin")));
    let installed = || {
        folders
            .map(|folder| folder.join(&name))
            .find(|file| file.is_file())
    };
    // It is run in another folder.
    let found = env::var_os("PTXAS").map(PathBuf::from).or_else(installed);
    found
        .and_then(|file| std::path::absolute(file).ok())
        .unwrap_or(name.into())
}
