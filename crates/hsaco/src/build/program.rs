//! Built and decoded functions, and the source that they print as.

use std::fmt;

use gpuasm_amdgpu::{NamedRegister, Names, Target, is_plain_name};
use gpuasm_syntax::{Sources, write_name};

use super::{BuildError, Param, directive};
use crate::assemble::entry_names;
use crate::frame::{Frame, Passing};
use crate::{AssembleOptions, Assembled, CodeObject, Error, Output};

/// A place in a function, to branch to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(u32);

/// One instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line(pub(super) Box<str>);

impl Line {
    /// As it is written.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Its first word.
    pub fn mnemonic(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }
}

/// One line of a function's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// An instruction.
    Line(Line),
    /// The place of a label.
    Label(Label),
    /// Any other source, such as the labels and the data of decoded code.
    Source(String),
}

/// What a decoded function has in place of declarations.
#[derive(Clone, Debug)]
pub(super) struct Decoded {
    /// Its place among the functions of its file, which keeps its labels apart from theirs.
    number: usize,
    /// The source between the body before it and its own.
    before: String,
}

/// A kernel, or a function of a decoded file. It displays as its source.
///
/// The settings are those of a built kernel. A decoded one keeps its descriptor.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its instructions and labels.
    pub body: Vec<Item>,
    /// The most work-items of a work-group: `.maxntid`.
    pub max_work_items: Option<u32>,
    /// The only size of work-group: `.reqntid`.
    pub required_size: Option<[u32; 3]>,
    /// The most vector registers: `.maxnreg`.
    pub max_registers: Option<u16>,
    /// Directives of its descriptor, without `.amdhsa_`.
    pub settings: Vec<(String, u32)>,
    name: String,
    pub(super) target: Target,
    pub(super) frame: Frame,
    pub(super) names: Names,
    /// The name of each of `names`.
    spellings: Vec<Box<str>>,
    declarations: Vec<String>,
    labels: u32,
    /// The first declaration that could not be made.
    pub(super) refused: Option<BuildError>,
    pub(super) decoded: Option<Decoded>,
}

impl Function {
    /// A kernel with no instructions.
    pub fn kernel(target: Target, name: &str) -> Self {
        let mut function = Self::new(target, name.into(), None);
        for (name, register) in entry_names(target) {
            function.spellings.extend(
                function
                    .names
                    .declare(target, name, register)
                    .map(|_| name.into()),
            );
        }
        function
    }

    fn new(target: Target, name: String, decoded: Option<Decoded>) -> Self {
        Self {
            body: Vec::new(),
            max_work_items: None,
            required_size: None,
            max_registers: None,
            settings: Vec::new(),
            name,
            target,
            frame: Frame::default(),
            names: Names::default(),
            spellings: Vec::new(),
            declarations: Vec::new(),
            labels: 0,
            refused: None,
            decoded,
        }
    }

    /// The name of its symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its target, with its wave size.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Adds a declaration, or keeps why it is refused. Returns whether it stands.
    pub(super) fn declare(&mut self, line: String, outcome: Result<(), String>) -> bool {
        let outcome = match self.decoded {
            Some(_) => Err("decoded code keeps its descriptor, and has no names".into()),
            None => outcome,
        };
        match outcome {
            Ok(()) => self.declarations.push(line),
            Err(ref message) => drop(self.refused.get_or_insert(BuildError::new(&line, message))),
        }
        outcome.is_ok()
    }

    /// `wanted`, or a name like it that can be declared.
    fn free_name(&self, wanted: &str) -> String {
        let mut name = wanted.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        // These would be read as modifiers, functions, other declarations or the start of a range.
        let is_word = super::Modifier::named(&name).is_some()
            || name.starts_with("hidden")
            || name
                .get(..2)
                .is_some_and(|no| no.eq_ignore_ascii_case("no"))
                && super::Modifier::named(&name[2..]).is_some()
            || matches!(&*name, "v" | "s" | "ttmp" | "workgroup_id" | "workitem_id");
        if is_word || !is_plain_name(&name) {
            name.insert(0, '_');
        }
        while self.names.refusal(self.target, &name).is_some() {
            name = format!("{name}_{}", self.declarations.len());
        }
        name
    }

    pub(super) fn add_register(&mut self, wanted: &str, register: NamedRegister) -> u32 {
        let name = self.free_name(wanted);
        let number = self.names.declare(self.target, &name, register);
        let line = match register.elements {
            Some(count) => format!("{} {name}[{count}]", directive(register.file)),
            None => format!("{} {name}", directive(register.file)),
        };
        self.spellings.extend(number.is_ok().then(|| name.into()));
        self.declare(line, number.clone().map(drop));
        number.unwrap_or(u32::MAX)
    }

    pub(super) fn register(&self, number: u32) -> Option<(&str, NamedRegister)> {
        let spelling = self.spellings.get(number as usize)?;
        Some((spelling, self.names.registers()[number as usize]))
    }

    pub(super) fn has_array(&self, name: &str) -> bool {
        self.names
            .get(name)
            .is_some_and(|named| named.elements.is_some())
    }

    pub(super) fn add_parameter(
        &mut self,
        wanted: &str,
        size: u32,
        align: u32,
        passing: Passing,
    ) -> Param {
        let (name, index) = (self.free_name(wanted), self.frame.parameters.len());
        let line = match size {
            _ if passing == Passing::Pointer => format!(".param ptr {name}"),
            1 | 2 | 4 | 8 | 16 if align == size => format!(".param b{} {name}", 8 * size),
            _ => format!(".param b8 {name}[{size}], align={align}"),
        };
        let added = self
            .frame
            .add_parameter(self.target, &name, size, align, passing);
        self.names.reserve(&name);
        self.declare(line, added.map(drop));
        Param { index, offset: 0 }
    }

    pub(super) fn implicit_parameter(&mut self, name: &str) -> Option<Param> {
        if !self.frame.has_implicit_parameters() {
            let added = self.frame.add_implicit_parameters().map(drop);
            self.declare(".implicit_params".into(), added);
        }
        let is_it =
            |own: &crate::frame::Parameter| own.passing == Passing::Implicit && own.name == name;
        let index = self.frame.parameters.iter().position(is_it)?;
        Some(Param { index, offset: 0 })
    }

    pub(super) fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub(super) fn label_name(&self, label: Label) -> impl fmt::Display + use<> {
        let number = self.decoded.as_ref().map(|decoded| decoded.number);
        fmt::from_fn(move |out| match number {
            Some(number) => write!(out, ".Lnew{number}_{}", label.0),
            None => write!(out, ".L{}", label.0),
        })
    }

    fn write_heading(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, ".kernel {}", quoted(&self.name))?;
        if let Some(count) = self.max_work_items {
            writeln!(out, "  .maxntid {count}")?;
        }
        if let Some([x, y, z]) = self.required_size {
            writeln!(out, "  .reqntid {x}, {y}, {z}")?;
        }
        if let Some(count) = self.max_registers {
            writeln!(out, "  .maxnreg {count}")?;
        }
        for (name, value) in &self.settings {
            writeln!(out, "  .amdhsa_{} {value}", quoted(name))?;
        }
        self.declarations
            .iter()
            .try_for_each(|line| writeln!(out, "  {line}"))
    }
}

/// `name`, in quotes if it needs them.
fn quoted(name: &str) -> String {
    let mut text = Vec::new();
    write_name(name.as_bytes(), &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

impl fmt::Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.decoded.is_none() {
            self.write_heading(out)?;
        }
        for item in &self.body {
            match item {
                Item::Line(line) => ["  ", line.text(), "\n"]
                    .into_iter()
                    .try_for_each(|text| out.write_str(text)),
                Item::Label(label) => writeln!(out, "{}:", self.label_name(*label)),
                Item::Source(text) => writeln!(out, "{text}"),
            }?;
        }
        out.write_str(if self.decoded.is_none() { ".end\n" } else { "" })
    }
}

/// The functions of one code object. It displays as the source that [`assemble`](Self::assemble) reads.
#[derive(Clone, Debug)]
pub struct Program {
    /// What it is for.
    pub target: Target,
    /// Its functions. Those of a decoded file must all stay, in their order.
    pub functions: Vec<Function>,
    /// Source after the decoded functions and before the built ones, such as variables.
    pub source: String,
    /// Whether the waits and NOPs that the code lacks are added. On from gfx8 on, unless the
    /// program was decoded.
    pub insert_waits: bool,
    is_decoded: bool,
}

impl Program {
    /// A program with no functions.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            functions: Vec::new(),
            source: String::new(),
            insert_waits: target.generation() >= 8,
            is_decoded: false,
        }
    }

    /// A loadable code object, or the kind of file that the program was decoded from.
    pub fn to_code_object(&self) -> Result<Vec<u8>, gpuasm_syntax::Error> {
        self.encode(Output::Loadable, false)
            .map(|assembled| assembled.bytes)
    }

    /// Any kind of output, with warnings of hazards. Their places are lines of the program as it displays.
    pub fn assemble(&self, output: Output) -> Result<Assembled, gpuasm_syntax::Error> {
        self.encode(output, true)
    }

    fn encode(&self, output: Output, check: bool) -> Result<Assembled, gpuasm_syntax::Error> {
        if let Some(refused) = self
            .functions
            .iter()
            .find_map(|function| function.refused.as_ref())
        {
            return Err(gpuasm_syntax::Error::message(refused.to_string()));
        }
        let sources = Sources::new();
        let text = sources.add("program", self.to_string().into_bytes())?;
        let mut assembled = crate::assemble(
            &sources,
            text,
            &AssembleOptions {
                output,
                check,
                insert_waits: self.insert_waits && self.target.generation() >= 8,
                ..AssembleOptions::default()
            },
        )?;
        assembled.warnings = assembled.take_reports();
        Ok(assembled)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.is_decoded {
            writeln!(out, ".target {}", self.target)?;
        }
        for function in &self.functions {
            if let Some(decoded) = &function.decoded {
                write!(out, "{}{function}", decoded.before)?;
            }
        }
        out.write_str(&self.source)?;
        let mut lanes = (!self.is_decoded).then_some(self.target.wave_size());
        for function in self
            .functions
            .iter()
            .filter(|function| function.decoded.is_none())
        {
            let own = function.target.wave_size();
            if lanes.replace(own) != Some(own) {
                write!(out, "\n.wavefront_size {own}")?;
            }
            write!(out, "\n{function}")?;
        }
        Ok(())
    }
}

impl CodeObject<'_> {
    /// Its functions, with every code address a label. Unchanged, they give the same file.
    pub fn to_program(&self) -> Result<Program, Error> {
        let outline = self.outline()?;
        let (mut functions, mut end) = (Vec::new(), 0);
        for (number, part) in outline.functions.iter().enumerate() {
            let decoded = Decoded {
                number,
                before: outline.text[end..part.body.start].into(),
            };
            let mut function = Function::new(
                part.target,
                String::from_utf8_lossy(&part.name).into(),
                Some(decoded),
            );
            function
                .body
                .extend(outline.text[part.body.clone()].lines().map(|line| {
                    match line.strip_prefix("  ") {
                        Some(instruction) if !instruction.starts_with('.') => {
                            Item::Line(Line(instruction.into()))
                        }
                        _ => Item::Source(line.into()),
                    }
                }));
            functions.push(function);
            end = part.body.end;
        }
        let source = outline.text[end..].into();
        Ok(Program {
            target: self.target(),
            functions,
            source,
            insert_waits: false,
            is_decoded: true,
        })
    }
}
