//! Functions, their directives and their scopes.

use std::mem;

use gpuasm_syntax::Result;

use super::{Checker, Role, Symbol};
use crate::ir::{
    Argument, Declaration, Directive, DirectiveKind, Function, Label, Linkage, Name, Position,
    Signature, Statement, Target, Version,
};
use crate::scopes::Scopes;

impl<'a> Checker<'a> {
    /// Nothing of `body` is kept.
    pub(super) fn function(&mut self, function: &'a Function, body: Option<&[Statement]>) {
        let Function {
            name, signature, ..
        } = function;
        let result = match self.scopes.declare(name, None, Symbol::Function(function)) {
            Some(earlier) => self.redeclaration(function, earlier),
            None if function.body.is_some() && function.linkage == Some(Linkage::Extern) => {
                Err(self.error_at(
                    function.position,
                    "an `.extern` function cannot have a body",
                ))
            }
            None => Ok(()),
        };
        self.report(result);
        let mut inside = Checker {
            errors: mem::take(&mut self.errors),
            scopes: Scopes::new(Some(&self.scopes)),
            mnemonics: mem::take(&mut self.mnemonics),
            files: Default::default(),
            function: Some(function),
            cta_group: None,
            ..*self
        };
        inside.signature(signature, function.is_entry);
        inside.statements(body.unwrap_or_default());
        (self.errors, self.mnemonics) = (inside.errors, inside.mnemonics);
    }

    fn redeclaration(&self, function: &Function, earlier: Symbol) -> Result<()> {
        let Symbol::Function(Function {
            body: None,
            is_entry,
            linkage,
            signature,
            position,
            ..
        }) = earlier
        else {
            return Err(self.declared_twice(&function.name, Symbol::Function(function), earlier));
        };
        let same = |one: &[Declaration], other: &[Declaration]| {
            let layout = |it: &Declaration| {
                (
                    it.space,
                    it.ty,
                    it.alignment(),
                    it.variables.first().map(|v| it.size_of(v)),
                )
            };
            one.iter().map(layout).eq(other.iter().map(layout))
        };
        let difference = if *is_entry != function.is_entry {
            "kind"
        } else if !same(&signature.results, &function.signature.results) {
            "results"
        } else if !same(&signature.parameters, &function.signature.parameters) {
            "parameters"
        } else if linkage.is_none() && function.linkage.is_some() {
            "linkage"
        } else {
            return Ok(());
        };
        let message = format!(
            "`{}` differs from its declaration in its {difference}",
            function.name
        );
        Err(self
            .error_at(function.position, message)
            .with_label(self.token(*position), "declared here"))
    }

    fn signature(&mut self, signature: &'a Signature, is_entry: bool) {
        let role = if is_entry {
            Role::KernelParameter
        } else {
            Role::Parameter
        };
        signature
            .results
            .iter()
            .for_each(|result| self.declaration(result, Role::Result));
        signature
            .parameters
            .iter()
            .for_each(|parameter| self.declaration(parameter, role));
        if is_entry {
            self.report(self.parameter_space(&signature.parameters));
        }
        let kinds: Vec<DirectiveKind> = (DirectiveKind::ALL.iter().copied())
            .filter(|kind| {
                signature
                    .directives
                    .iter()
                    .any(|directive| directive.kind == *kind)
            })
            .collect();
        for directive in &signature.directives {
            self.report(self.directive(directive, &kinds, signature, is_entry));
        }
    }

    /// `kinds` are all the directives of the function.
    fn directive(
        &self,
        directive: &Directive,
        kinds: &[DirectiveKind],
        signature: &Signature,
        is_entry: bool,
    ) -> Result<()> {
        use DirectiveKind::*;
        let Directive {
            kind,
            ref arguments,
            position,
        } = *directive;
        // Whether it is for kernels, how many numbers it takes, and its first version and target.
        let (for_entries, numbers, version, target) = match kind {
            Language => return self.needs(position, "`.language`", (9, 3), Target::Sm10),
            Pragma => return Ok(()),
            Maxnreg | Maxnctapersm => (true, 1..=1, (1, 3), Target::Sm10),
            Maxntid => (true, 1..=3, (1, 3), Target::Sm10),
            Reqntid => (true, 1..=3, (2, 1), Target::Sm10),
            Minnctapersm => (true, 1..=1, (2, 0), Target::Sm10),
            Reqnctapercluster => (true, 1..=3, (7, 8), Target::Sm90),
            Maxclusterrank => (true, 1..=1, (7, 8), Target::Sm90),
            Explicitcluster => (true, 0..=0, (7, 8), Target::Sm90),
            Blocksareclusters => (true, 0..=0, (9, 0), Target::Sm90),
            Minperctamemory => (true, 1..=1, (9, 4), Target::Sm80),
            Noreturn => (false, 0..=0, (6, 4), Target::Sm30),
            AbiPreserve | AbiPreserveControl => (false, 1..=1, (9, 0), Target::Sm80),
        };
        let has = |other| kinds.contains(&other);
        let problem = match kind {
            _ if for_entries && !is_entry => "is only for `.entry`".into(),
            _ if is_entry && !for_entries => "is only for `.func`".into(),
            _ if !numbers.contains(&arguments.len())
                || arguments.iter().any(|it| matches!(it, Argument::Text(_))) =>
            {
                format!(
                    "takes {}",
                    ["no arguments", "one number", "", "one to three numbers"][*numbers.end()]
                )
            }
            Maxntid | Reqntid | Maxnreg | Minnctapersm
                if arguments.contains(&Argument::Number(0)) =>
            {
                "cannot be zero".into()
            }
            Maxnctapersm if self.module.version >= Version::new(2, 1) => {
                "was replaced by `.minnctapersm`".into()
            }
            Reqntid if has(Maxntid) => "cannot be combined with `.maxntid`".into(),
            Maxclusterrank if has(Reqnctapercluster) => {
                "cannot be combined with `.reqnctapercluster`".into()
            }
            Blocksareclusters if !(has(Reqntid) && has(Reqnctapercluster)) => {
                "needs `.reqntid` and `.reqnctapercluster`".into()
            }
            Noreturn if !signature.results.is_empty() => {
                "is only for functions with no result".into()
            }
            _ => return self.needs(position, &format!("`{kind}`"), version, target),
        };
        Err(self.error_at(position, format!("`{kind}` {problem}")))
    }

    pub(super) fn alias(&self, alias: &str, function: &str, position: Position) -> Result<()> {
        self.needs(position, "`.alias`", (6, 3), Target::Sm30)?;
        self.function_named(function, position)?;
        match self.function_named(alias, position)?.body {
            Some(_) => {
                Err(self.error_at(position, format!("the alias `{alias}` cannot have a body")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn function_named(&self, name: &str, position: Position) -> Result<&'a Function> {
        match self.scopes.get(name) {
            Some(Symbol::Function(function)) => Ok(function),
            Some(_) => Err(self.error_at(position, format!("`{name}` is not a function"))),
            None => Err(self.undeclared(self.token(position), name, "function")),
        }
    }

    fn statements(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            if let Statement::Label(Label { name, position }) = statement {
                self.declare(name, None, Symbol::Label(*position));
            }
        }
        for statement in statements {
            match statement {
                Statement::Instruction(instruction) => {
                    let result = self.instruction(instruction);
                    self.report(result);
                }
                Statement::Declaration(declaration) => self.declaration(declaration, Role::Local),
                Statement::Function(function) => self.function(function, None),
                Statement::Block(inner) => {
                    self.scopes.open();
                    self.statements(inner);
                    self.scopes.close();
                }
                Statement::BranchTargets(Label { name, position }, targets) => {
                    self.report(self.branch_targets(targets, *position));
                    self.declare(name, None, Symbol::BranchTargets(*position));
                }
                Statement::CallTargets(Label { name, position }, functions) => {
                    self.report(
                        functions
                            .iter()
                            .try_for_each(|it| self.function_named(it, *position).map(drop)),
                    );
                    self.declare(name, None, Symbol::CallTargets(*position, functions));
                }
                Statement::CallPrototype(Label { name, position }, signature) => {
                    self.scopes.open();
                    self.signature(signature, false);
                    self.scopes.close();
                    self.declare(name, None, Symbol::CallPrototype(*position, signature));
                }
                _ => {}
            }
        }
    }

    fn branch_targets(&self, targets: &[(Name, Option<u32>)], position: Position) -> Result<()> {
        let label = |name: &str| match self.scopes.get(name) {
            Some(Symbol::Label(_)) => Ok(()),
            _ => Err(self.undeclared(self.token(position), name, "label")),
        };
        targets.iter().try_for_each(|(name, count)| match count {
            Some(count) => (0..*count).try_for_each(|index| label(&format!("{name}{index}"))),
            None => label(name),
        })
    }
}
