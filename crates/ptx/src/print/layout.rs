//! The nodes that take several lines: modules, functions and blocks, with their comments.

use std::cell::Cell;
use std::fmt::{self, Display, Formatter, Write};

use super::variable::Attributes;
use super::{Commas, Quoted};
use crate::ir::{
    Argument, Comment, Directive, DirectiveKind, Function, Item, Label, Module, Name, SectionLine,
    Signature, Statement,
};

/// Writes each line's break before the next line, so that a comment can still join the last.
struct Lines<'a, 'f> {
    f: &'a mut Formatter<'f>,
    depth: usize,
    is_first: bool,
    /// Whether the last line has something on it, and that is not a comment to its end.
    is_open: bool,
}

impl<'a, 'f> Lines<'a, 'f> {
    fn new(f: &'a mut Formatter<'f>) -> Self {
        Self {
            f,
            depth: 0,
            is_first: true,
            is_open: false,
        }
    }

    fn line_at(&mut self, depth: usize, text: impl Display) -> fmt::Result {
        if !std::mem::take(&mut self.is_first) {
            self.f.write_str("\n")?;
        }
        (0..depth).try_for_each(|_| self.f.write_str("\t"))?;
        self.is_open = true;
        text.fmt(self.f)
    }

    fn line(&mut self, text: impl Display) -> fmt::Result {
        self.line_at(self.depth, text)
    }

    /// Adds `text` to the last line, or starts one if a comment has closed that.
    fn append(&mut self, text: &str) -> fmt::Result {
        if self.is_open {
            self.f.write_str(text)
        } else {
            self.line(text)
        }
    }

    fn blank(&mut self) -> fmt::Result {
        self.line_at(0, "")?;
        self.is_open = false;
        Ok(())
    }

    fn comment(&mut self, comment: &Comment) -> fmt::Result {
        match comment.trailing && self.is_open {
            true => write!(self.f, " {comment}")?,
            false if comment.text.starts_with('#') => self.line_at(0, comment)?,
            false => self.line(comment)?,
        }
        self.is_open = comment.trailing && comment.text.starts_with("/*");
        Ok(())
    }

    /// Writes those of `comments` that come after at most `count` things, and drops them from it.
    fn comments_after(&mut self, count: usize, comments: &mut &[(usize, Comment)]) -> fmt::Result {
        while let [(after, comment), rest @ ..] = *comments
            && *after <= count
        {
            self.comment(comment)?;
            *comments = rest;
        }
        Ok(())
    }

    /// Writes `open`, then each item one level deeper, then `}`.
    fn braces<T>(
        &mut self,
        open: impl Display,
        items: &[T],
        mut write: impl FnMut(&mut Self, &T) -> fmt::Result,
    ) -> fmt::Result {
        self.line(open)?;
        self.depth += 1;
        items.iter().try_for_each(|item| write(self, item))?;
        self.depth -= 1;
        self.line("}")
    }

    fn pragma(&mut self, strings: &[Name]) -> fmt::Result {
        let strings: Vec<Quoted> = strings.iter().map(|string| Quoted(string)).collect();
        self.line(format_args!(".pragma {};", Commas(&strings)))
    }

    fn module(&mut self, module: &Module) -> fmt::Result {
        self.header(module)?;
        module.items.iter().try_for_each(|item| self.item(item))?;
        self.f.write_str("\n")
    }

    fn header(&mut self, module: &Module) -> fmt::Result {
        let mut comments = &module.comments[..];
        self.comments_after(0, &mut comments)?;
        self.line(format_args!(".version {}", module.version))?;
        self.comments_after(1, &mut comments)?;
        self.line(format_args!(".target {}", module.target))?;
        module
            .options
            .iter()
            .try_for_each(|option| write!(self.f, ", {option}"))?;
        self.comments_after(usize::MAX, &mut comments)?;
        if let Some(bits) = module.address_size {
            self.line(format_args!(".address_size {bits}"))?;
        }
        Ok(())
    }

    fn item(&mut self, item: &Item) -> fmt::Result {
        match item {
            Item::Declaration(declaration) => self.line(format_args!("{declaration};")),
            Item::Function(function) => self.function(function),
            Item::Alias {
                alias, function, ..
            } => self.line(format_args!(".alias {alias}, {function};")),
            Item::Pragma(strings) => self.pragma(strings),
            Item::File(file) => self.line(file),
            Item::Section(name, lines) => self.braces(
                format_args!(".section {name} {{"),
                lines,
                |this, line| match line {
                    SectionLine::Comment(comment) => this.comment(comment),
                    SectionLine::Label(_) => this.line_at(0, line),
                    SectionLine::Data(..) => this.line(line),
                },
            ),
            Item::Metadata(lines) => {
                self.braces(".metadata_section {", lines, |this, line| this.line(line))
            }
            Item::IntermediateSource(blocks) => self.braces(
                ".nv_intermediate_source_section {",
                blocks,
                |this, block| this.line(block),
            ),
            Item::Comment(comment) => self.comment(comment),
            Item::Blank => self.blank(),
        }
    }

    fn function(&mut self, function: &Function) -> fmt::Result {
        let Signature {
            results,
            parameters,
            directives,
            comments,
        } = &function.signature;
        let mut comments = &comments[..];
        let linkage = function
            .linkage
            .map(|linkage| format!("{linkage} "))
            .unwrap_or_default();
        let kind = if function.is_entry { ".entry" } else { ".func" };
        self.line(format_args!(
            "{linkage}{kind} {}",
            Attributes(&function.attributes)
        ))?;
        if !results.is_empty() {
            write!(self.f, "({}) ", Commas(results))?;
        }
        write!(self.f, "{}(", function.name)?;
        self.depth += 1;
        for (index, parameter) in parameters.iter().enumerate() {
            self.comments_after(index, &mut comments)?;
            let comma = if index + 1 < parameters.len() {
                ","
            } else {
                ""
            };
            self.line(format_args!("{parameter}{comma}"))?;
        }
        if !parameters.is_empty() {
            self.comments_after(parameters.len(), &mut comments)?;
            self.is_open = false;
        }
        self.depth -= 1;
        self.append(")")?;
        for (index, directive) in directives.iter().enumerate() {
            self.comments_after(parameters.len() + index, &mut comments)?;
            self.line(directive)?;
        }
        self.comments_after(usize::MAX, &mut comments)?;
        match &function.body {
            Some(body) => self.braces("{", body, Self::statement),
            None => self.append(";"),
        }
    }

    fn statement(&mut self, statement: &Statement) -> fmt::Result {
        match statement {
            Statement::Instruction(instruction) => self.line(instruction),
            Statement::Label(label) => self.line_at(self.depth.saturating_sub(1), label),
            Statement::Declaration(declaration) => self.line(format_args!("{declaration};")),
            Statement::Function(function) => self.function(function),
            Statement::Block(statements) => self.braces("{", statements, Self::statement),
            Statement::BranchTargets(label, targets) => {
                let target = |(name, count): &(Name, Option<u32>)| match count {
                    Some(count) => format!("{name}<{count}>"),
                    None => name.to_string(),
                };
                let targets: Vec<String> = targets.iter().map(target).collect();
                self.line(format_args!("{label} .branchtargets {};", Commas(&targets)))
            }
            Statement::CallTargets(label, names) => {
                self.line(format_args!("{label} .calltargets {};", Commas(names)))
            }
            Statement::CallPrototype(label, signature) => {
                self.line(format_args!("{label} .callprototype {signature};"))
            }
            Statement::Pragma(strings) => self.pragma(strings),
            Statement::Loc(location, None) => self.line(format_args!(".loc {location}")),
            Statement::Loc(location, Some(inlining)) => {
                self.line(format_args!(".loc {location}, {inlining}"))
            }
            Statement::LocIntermediate(location) => {
                self.line(format_args!(".loc_intermediate {location}"))
            }
            Statement::Comment(comment) => self.comment(comment),
            Statement::Blank => self.blank(),
        }
    }
}

/// Prints a module whose items come one at a time.
#[derive(Default)]
pub(crate) struct ItemPrinter {
    text: String,
    /// That of the [`Lines`] so far.
    is_open: Cell<bool>,
}

impl ItemPrinter {
    pub fn item(&mut self, header: &Module, item: &Item) {
        if self.text.is_empty() {
            self.print(|lines| lines.header(header));
        }
        self.print(|lines| lines.item(item));
    }

    pub fn finish(self, header: &Module) -> String {
        match self.text.is_empty() {
            true => header.to_string(),
            false => self.text + "\n",
        }
    }

    fn print(&mut self, print: impl Fn(&mut Lines) -> fmt::Result) {
        let is_first = self.text.is_empty();
        let more = fmt::from_fn(|f| {
            let mut lines = Lines::new(f);
            (lines.is_first, lines.is_open) = (is_first, self.is_open.get());
            print(&mut lines).map(|()| self.is_open.set(lines.is_open))
        });
        // Writing to a string cannot fail.
        let _ = write!(self.text, "{more}");
    }
}

macro_rules! display_in_lines {
    ($($ty:ty => $method:ident),*) => {$(
        impl Display for $ty {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                Lines::new(f).$method(self)
            }
        }
    )*};
}

display_in_lines!(Module => module, Item => item, Function => function, Statement => statement);

/// On one line, as a call prototype has it.
impl Display for Signature {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.results.is_empty() {
            write!(f, "({}) ", Commas(&self.results))?;
        }
        write!(f, "_ ({})", Commas(&self.parameters))?;
        self.directives
            .iter()
            .try_for_each(|directive| write!(f, " {directive}"))
    }
}

impl Display for Directive {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let space = if self.arguments.is_empty() { "" } else { " " };
        let end = if self.kind == DirectiveKind::Pragma {
            ";"
        } else {
            ""
        };
        write!(f, "{}{space}{}{end}", self.kind, Commas(&self.arguments))
    }
}

impl Display for Argument {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => Quoted(text).fmt(f),
        }
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.name)
    }
}

impl Display for Comment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
