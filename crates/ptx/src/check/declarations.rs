//! Variables, parameters and their initializers.

use gpuasm_syntax::{Diagnostic, Result};

use super::{Checker, Role, Symbol};
use crate::ir::{
    Attribute, Declaration, Initializer, Linkage, SpecialRegister, StateSpace, SymbolAddress,
    Target, TargetOption, Type, TypeKind, Variable, Version,
};

impl<'a> Checker<'a> {
    /// Checks a declaration and brings its names into scope.
    pub(super) fn declaration(&mut self, declaration: &'a Declaration, role: Role) {
        self.report(self.declared_type(declaration, role));
        for variable in &declaration.variables {
            let symbol = Symbol::Variable(declaration, variable, role);
            let earlier = self.scopes.declare(&variable.name, variable.count, symbol);
            let result = match earlier {
                _ if variable.name == "_" => Ok(()),
                Some(Symbol::Variable(other, ..))
                    if completes(declaration, other) || completes(other, declaration) =>
                {
                    Ok(())
                }
                Some(earlier) => Err(self.declared_twice(&variable.name, symbol, earlier)),
                None => Ok(()),
            };
            let shape = self.variable(declaration, variable, role);
            self.report(
                result.and(shape.map_err(|message| self.error_at(variable.position, message))),
            );
        }
    }

    fn declared_type(&self, declaration: &Declaration, role: Role) -> Result<()> {
        let Declaration {
            space,
            ty,
            position,
            ..
        } = *declaration;
        if ty.kind() == TypeKind::Packed {
            let error = self.error_at(
                position,
                format!("`{ty}` is a type of instructions, not of variables"),
            );
            return Err(error.with_help(format!("declare it as `{}`", ty.register_type())));
        }
        if let Some(message) = self.misplaced(declaration, role) {
            return Err(self.error_at(position, message));
        }
        match ty {
            Type::F16x2 => self.needs(position, "`.f16x2`", (4, 2), Target::Sm53)?,
            Type::B128 => self.needs(position, "`.b128`", (8, 3), Target::Sm70)?,
            _ => {}
        }
        declaration
            .attributes
            .iter()
            .try_for_each(|attribute| match attribute {
                _ if space != StateSpace::Global => {
                    Err(self.error_at(position, "only `.global` variables have attributes"))
                }
                Attribute::Managed => self.needs(position, "`.managed`", (4, 0), Target::Sm30),
                Attribute::Unified(..) => self.needs(position, "`.unified`", (8, 0), Target::Sm90),
            })
    }

    /// Why this combination of state space, type and place is not allowed.
    fn misplaced(&self, declaration: &Declaration, role: Role) -> Option<&'static str> {
        use StateSpace::{Global, Local, Param, Reg};
        let Declaration {
            space,
            ty,
            vector,
            pointer,
            ..
        } = *declaration;
        let mut alignments = declaration
            .align
            .into_iter()
            .chain(pointer.and_then(|pointer| pointer.align));
        let has_abi = self.module.version >= Version::new(3, 0);
        let independent = self
            .module
            .options
            .contains(&TargetOption::TexmodeIndependent);
        Some(match (role, space) {
            (Role::Module, Param) => "`.param` variables belong inside a function",
            (Role::Module, Reg | Local) if has_abi => {
                "`.reg` and `.local` variables belong inside a function"
            }
            (Role::KernelParameter, _) if space != Param => {
                "a kernel's parameters must be `.param`"
            }
            (Role::Parameter | Role::Result, _) if !matches!(space, Param | Reg) => {
                "a function's parameters must be `.param` or `.reg`"
            }
            _ if pointer.is_some() && role != Role::KernelParameter => {
                "only a kernel's parameters take `.ptr`, or `.align` after the type"
            }
            _ if pointer.is_some_and(|pointer| matches!(pointer.space, Some(Param | Reg))) => {
                "`.ptr` points to `.global`, `.shared`, `.local` or `.const`"
            }
            _ if alignments.any(|bytes| !bytes.is_power_of_two()) => {
                "an alignment must be a power of two"
            }
            _ if ty == Type::Pred && (space != Reg || vector.is_some()) => {
                "a `.pred` must be a scalar `.reg`"
            }
            _ if vector.is_some() && declaration.element_size() > 16 => {
                "a vector holds at most 128 bits"
            }
            _ if declaration.linkage == Some(Linkage::Common) && space != Global => {
                "only `.global` variables can be `.common`"
            }
            _ if ty == Type::Samplerref && !independent => {
                "`.samplerref` needs `texmode_independent` in `.target`"
            }
            (Role::Module, Global) | (Role::KernelParameter, Param)
                if ty.kind() == TypeKind::Opaque =>
            {
                return None;
            }
            _ if ty.kind() == TypeKind::Opaque => {
                "textures, samplers and surfaces are `.global` at module scope, or a kernel's parameters"
            }
            _ => return None,
        })
    }

    fn variable(
        &self,
        declaration: &Declaration,
        variable: &Variable,
        role: Role,
    ) -> Result<(), String> {
        let Variable {
            name, dimensions, ..
        } = variable;
        let is_extern = declaration.linkage == Some(Linkage::Extern);
        if role == Role::Module && SpecialRegister::from_name(name).is_some() {
            return Err(format!("`{name}` is a special register"));
        }
        match declaration.space {
            StateSpace::Reg if !dimensions.is_empty() => {
                return Err(format!(
                    "registers cannot be arrays; `{name}<N>` declares N of them"
                ));
            }
            StateSpace::Param if declaration.vector.is_some() && dimensions.is_empty() => {
                return Err("a `.param` cannot be a vector; use an array of `.b8`".into());
            }
            _ => {}
        }
        let Some(initializer) = &variable.initializer else {
            let is_open = matches!(dimensions.first(), Some(None | Some(0)));
            return match is_open && !is_extern && role != Role::Parameter {
                true => Err(format!("`{name}` needs a length, as it is not `.extern`")),
                false => Ok(()),
            };
        };
        if is_extern || !matches!(declaration.space, StateSpace::Global | StateSpace::Const) {
            return Err(
                "only `.global` and `.const` variables defined here take an initializer".into(),
            );
        }
        self.initializer(declaration, dimensions, declaration.vector, initializer)
    }

    fn initializer(
        &self,
        declaration: &Declaration,
        dimensions: &[Option<u64>],
        vector: Option<u8>,
        initializer: &Initializer,
    ) -> Result<(), String> {
        let (items, inner, vector) = match (initializer, dimensions, vector) {
            (Initializer::List(items), [length, inner @ ..], _) => match *length {
                Some(length) if length > 0 && items.len() as u64 > length => {
                    return Err(format!(
                        "{} values are given for {length} elements",
                        items.len()
                    ));
                }
                _ => (items, inner, vector),
            },
            (Initializer::List(items), [], Some(length)) if items.len() == usize::from(length) => {
                (items, dimensions, None)
            }
            (_, [], Some(length)) => {
                return Err(format!("a `.v{length}` takes {length} values in braces"));
            }
            (_, [_, ..], _) => {
                return Err("an array takes values in braces, one pair for each dimension".into());
            }
            (_, [], None) => return self.initial_value(declaration.ty, initializer),
        };
        items
            .iter()
            .try_for_each(|item| self.initializer(declaration, inner, vector, item))
    }

    fn initial_value(&self, ty: Type, initializer: &Initializer) -> Result<(), String> {
        let holds_integers = ty.is_integer() || ty.kind() == TypeKind::Bits;
        match initializer {
            Initializer::Fields(_) if ty.kind() == TypeKind::Opaque => Ok(()),
            Initializer::Fields(_) | Initializer::List(_) => {
                Err(format!("a `{ty}` takes one value, without braces"))
            }
            _ if matches!(ty, Type::F16 | Type::F16x2) => Err(format!(
                "a `{ty}` takes no initializer; declare it `{}` and give its bits",
                Type::untyped(ty.bits())
            )),
            Initializer::Value(value) => match (value.integer(), ty.kind()) {
                (Some(_), _) if holds_integers => Ok(()),
                (None, TypeKind::Float | TypeKind::Bits) => Ok(()),
                (Some(integer), TypeKind::Float) => {
                    Err(format!("a `{ty}` takes a float: write {integer}.0"))
                }
                _ => Err(format!("a `{ty}` cannot hold {value}")),
            },
            Initializer::Address(address) if holds_integers && ty.bits() >= 32 => {
                self.initial_address(address)
            }
            Initializer::Address(_) => Err(format!("a `{ty}` cannot hold an address")),
            Initializer::Masked(mask, _) if !(0..8).any(|byte| *mask == 0xff << (8 * byte)) => {
                Err(format!("the mask {mask:#x} does not select one whole byte"))
            }
            Initializer::Masked(_, value) => self.initial_value(Type::U64, value),
        }
    }

    fn initial_address(&self, SymbolAddress { name, .. }: &SymbolAddress) -> Result<(), String> {
        match self.scopes.get(name) {
            Some(Symbol::Variable(
                Declaration {
                    space: StateSpace::Global | StateSpace::Const,
                    ..
                },
                ..,
            ))
            | Some(Symbol::Function(_)) => Ok(()),
            Some(_) => Err(format!(
                "`{name}` is not a function or a `.global` or `.const` variable"
            )),
            None => Err(format!("`{name}` is not declared before this initializer")),
        }
    }
}

/// Whether `definition` may stand beside `declaration`, as the variable that it announces.
fn completes(definition: &Declaration, declaration: &Declaration) -> bool {
    declaration.linkage == Some(Linkage::Extern)
        && definition.linkage.is_some()
        && definition.space == declaration.space
}

impl Checker<'_> {
    /// Checks that a kernel's parameters fit in the space there is for them.
    pub(super) fn parameter_space(&self, parameters: &[Declaration]) -> Result<(), Diagnostic> {
        let mut end = 0_u64;
        for parameter in parameters {
            let start = end
                .checked_next_multiple_of(parameter.alignment())
                .unwrap_or(end);
            end = start.saturating_add(
                parameter
                    .variables
                    .iter()
                    .map(|it| parameter.size_of(it))
                    .sum(),
            );
            if end > 32764 {
                return Err(self.error_at(
                    parameter.position,
                    "a kernel's parameters take at most 32764 bytes",
                ));
            }
            if end > 4352 {
                self.needs(
                    parameter.position,
                    "having over 4352 bytes of parameters",
                    (8, 1),
                    Target::Sm70,
                )?;
            }
        }
        Ok(())
    }
}
