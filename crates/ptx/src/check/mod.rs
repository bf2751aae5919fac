//! The validator. Its rules follow what ptxas 13.5 does, which is laxer than the manual in places.

mod addresses;
mod calls;
mod declarations;
mod functions;
mod instructions;
mod modifiers;
mod operands;
mod values;

use std::cell::OnceCell;
use std::mem;
use std::rc::Rc;

use gpuasm_syntax::Diagnostic;
use gpuasm_syntax::limits::{MAX_ERRORS, MAX_PTX_ERRORS};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::description::TargetSet;
use crate::ir::{
    Declaration, Function, Item, Modifier, Modifiers, Module, Name, Opcode, Position, SectionLine,
    SectionValue, Signature, SpecialRegister, Target, TargetOption, Type, Variable, Version,
};
use crate::parse::{self, Cursor};
use crate::scopes::{Scopes, split_number};

/// Reads a module as [`parse::module`] does, and checks each item as it comes. Unless the module
/// `is_wanted`, the body of each function is left empty.
pub(crate) fn module(text: &str, is_wanted: bool) -> (Option<Module>, Vec<Diagnostic>) {
    // The checker borrows from all items so far.
    let (first_header, items) = (OnceCell::new(), boxcar::Vec::new());
    let start = |header: &Module| Checker::new(text, first_header.get_or_init(|| header.clone()));
    let mut checker = None;
    let (module, mut errors) = parse::module(text, &mut |header, mut item| {
        let taken = match &mut item {
            Item::Function(function) if !is_wanted => function.body.as_mut().map(mem::take),
            _ => None,
        };
        let checker = checker.get_or_insert_with(|| start(header));
        match &items[items.push(item)] {
            Item::Function(function) => {
                checker.function(function, taken.as_deref().or(function.body.as_deref()))
            }
            item => checker.item(item),
        }
    });
    let Some(mut module) = module else {
        return (None, errors);
    };
    let found = checker.unwrap_or_else(|| start(&module)).errors;
    errors.extend(
        found
            .into_iter()
            .take(MAX_PTX_ERRORS.saturating_sub(errors.len())),
    );
    module.items.extend(items);
    (Some(module), errors)
}

/// What a name stands for.
#[derive(Clone, Copy)]
enum Symbol<'a> {
    Variable(&'a Declaration, &'a Variable, Role),
    Function(&'a Function),
    Label(Position),
    BranchTargets(Position),
    CallTargets(Position, &'a [Name]),
    CallPrototype(Position, &'a Signature),
}

/// Where a variable is declared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Module,
    Local,
    KernelParameter,
    Parameter,
    Result,
}

impl Symbol<'_> {
    fn position(self) -> Position {
        match self {
            Self::Variable(_, variable, _) => variable.position,
            Self::Function(function) => function.position,
            Self::Label(at)
            | Self::BranchTargets(at)
            | Self::CallTargets(at, _)
            | Self::CallPrototype(at, _) => at,
        }
    }
}

struct Checker<'a> {
    text: &'a str,
    /// Its header alone.
    module: &'a Module,
    errors: Vec<Diagnostic>,
    scopes: Scopes<'a, Symbol<'a>>,
    /// What is known of each valid spelling met so far.
    mnemonics: FxHashMap<(Opcode, Modifiers), Rc<instructions::Candidates>>,
    /// The numbers that `.file` has given.
    files: FxHashSet<u32>,
    /// The function being checked, and the first `.cta_group` that it has used.
    function: Option<&'a Function>,
    cta_group: Option<Modifier>,
}

impl<'a> Checker<'a> {
    /// Starts with a check of the header.
    fn new(text: &'a str, module: &'a Module) -> Self {
        let mut checker = Checker {
            text,
            module,
            errors: Vec::new(),
            scopes: Scopes::new(None),
            mnemonics: FxHashMap::default(),
            files: FxHashSet::default(),
            function: None,
            cta_group: None,
        };
        checker.header();
        checker
    }

    fn token(&self, position: Position) -> &'a str {
        Cursor::new(self.text, position.0 as usize).token()
    }

    fn error_at(&self, position: Position, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.token(position), message)
    }

    fn report(&mut self, result: Result<(), Diagnostic>) {
        if self.errors.len() < MAX_PTX_ERRORS {
            self.errors.extend(result.err());
        }
    }

    fn header(&mut self) {
        let Module {
            version,
            target,
            position,
            ref options,
            ..
        } = *self.module;
        let error = |message: String| Err(self.error_at(position, message));
        let result = if !Version::all().any(|known| known == version) {
            error(format!(
                "there is no PTX version {version}; the newest is {}",
                Version::LATEST
            ))
        } else if version < target.first_version() {
            let first = target.first_version();
            error(format!(
                "`.target {target}` needs `.version {first}` or later, but this is {version}"
            ))
        } else if options.contains(&TargetOption::MapF64ToF32) && target.sm() >= 13 {
            error("`map_f64_to_f32` is only for targets before sm_13".into())
        } else {
            match self.module.address_size {
                None => Ok(()),
                Some(64) => self.needs(position, "`.address_size`", (2, 3), Target::Sm10),
                Some(bits) => error(format!("`.address_size` must be 64, not {bits}")),
            }
        };
        self.report(result);
    }

    /// Checks an item other than a function.
    fn item(&mut self, item: &'a Item) {
        let result = match item {
            Item::Declaration(declaration) => return self.declaration(declaration, Role::Module),
            Item::Alias {
                alias,
                function,
                position,
            } => self.alias(alias, function, *position),
            Item::File(file) if !self.files.insert(file.index) => {
                Err(self.error_at(file.position, format!("file {} is named twice", file.index)))
            }
            Item::File(file) if !file.path.is_ascii() => {
                Err(self.error_at(file.position, "ptxas takes only ASCII in a file's path"))
            }
            Item::Section(name, lines) => self.section(name, lines),
            Item::Metadata(_) => self.needs(
                self.module.position,
                "`.metadata_section`",
                (9, 5),
                Target::Sm107,
            ),
            Item::IntermediateSource(_) => self.needs(
                self.module.position,
                "`.nv_intermediate_source_section`",
                (9, 4),
                Target::Sm10,
            ),
            _ => Ok(()),
        };
        self.report(result);
    }

    fn section(&self, name: &str, lines: &[SectionLine]) -> Result<(), Diagnostic> {
        for line in lines {
            let SectionLine::Data(ty @ (Type::B8 | Type::B16 | Type::B32), values) = line else {
                continue;
            };
            for value in values {
                if let SectionValue::Number(number) = value
                    && !number
                        .integer()
                        .is_some_and(|n| (-1 << (ty.bits() - 1)..1 << ty.bits()).contains(&n))
                {
                    let message = format!("{number} in section `{name}` does not fit in `{ty}`");
                    return Err(self.error_at(self.module.position, message));
                }
            }
        }
        Ok(())
    }

    /// Checks that the module has at least this version and target, which `what` needs.
    fn needs(
        &self,
        at: Position,
        what: &str,
        (major, minor): (u8, u8),
        least: Target,
    ) -> Result<(), Diagnostic> {
        let targets = TargetSet::starting_at(least);
        let version = targets
            .contains(self.module.target)
            .then_some(Version::new(major, minor));
        match self.unavailable(what, version, targets) {
            Some(message) => Err(self.error_at(at, message)),
            None => Ok(()),
        }
    }

    /// Why the module cannot have `what`, which its target has from `first` on, or only `targets` have.
    fn unavailable(
        &self,
        what: &str,
        first: Option<Version>,
        targets: TargetSet,
    ) -> Option<String> {
        let Module {
            version, target, ..
        } = self.module;
        match first {
            None => Some(format!(
                "{what} needs {targets}, but the target is {target}"
            )),
            Some(first) if first > *version => Some(format!(
                "{what} needs `.version {first}` or later, but this is {version}"
            )),
            Some(_) => None,
        }
    }

    /// Declares a name in the innermost scope, where it must be new.
    fn declare(&mut self, name: &'a str, count: Option<u32>, symbol: Symbol<'a>) {
        if let Some(earlier) = self.scopes.declare(name, count, symbol) {
            self.report(Err(self.declared_twice(name, symbol, earlier)));
        }
    }

    fn declared_twice(&self, name: &str, one: Symbol, other: Symbol) -> Diagnostic {
        // Labels are declared ahead of the statements before them.
        let (first, second) = (
            one.position().0.min(other.position().0),
            one.position().0.max(other.position().0),
        );
        self.error_at(Position(second), format!("`{name}` is declared twice"))
            .with_label(self.token(Position(first)), "first declared here")
    }

    /// The error for a name that is not in scope, with the likely cause.
    fn undeclared(&self, at: &str, name: &str, kind: &str) -> Diagnostic {
        let error = Diagnostic::error(at, format!("{kind} `{name}` is not declared"));
        let range = split_number(name).and_then(|(stem, _)| Some((stem, self.scopes.range(stem)?)));
        match (range, name.to_ascii_lowercase().as_str()) {
            (Some((stem, (count, symbol))), _) => {
                let label = format!("`{stem}<{count}>` ends before `{stem}{count}`");
                error.with_label(self.token(symbol.position()), label)
            }
            (_, "inf" | "infinity" | "nan") => {
                error.with_help("write floats as bits: 0f7F800000 is infinity and 0f7FFFFFFF a NaN")
            }
            // Searching every name for each of very many errors would take too long.
            _ if self.errors.len() >= MAX_ERRORS => error,
            _ => {
                let specials = SpecialRegister::ALL.iter().map(|register| register.name());
                error.with_nearest(name, self.scopes.names().into_iter().chain(specials))
            }
        }
    }
}
