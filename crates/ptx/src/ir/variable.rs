//! Declarations of registers, parameters and memory.

use super::{Immediate, Name, Position, StateSpace, Type};
use crate::names::names;

/// A declaration of one or more variables of one type.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// How other modules see them.
    pub linkage: Option<Linkage>,
    /// Where they live.
    pub space: StateSpace,
    /// What `.attribute(...)` lists.
    pub attributes: Vec<Attribute>,
    /// `.align`, in bytes.
    pub align: Option<u64>,
    /// The N of `.v2` or `.v4`.
    pub vector: Option<u8>,
    /// The type of each element.
    pub ty: Type,
    /// What a kernel's parameter points to.
    pub pointer: Option<Pointer>,
    /// The variables. A parameter's declaration has exactly one.
    pub variables: Vec<Variable>,
    /// Where the declaration starts.
    pub position: Position,
}

impl Declaration {
    /// Declares one scalar.
    pub fn new(space: StateSpace, ty: Type, name: impl Into<Name>) -> Self {
        Self {
            linkage: None,
            space,
            attributes: Vec::new(),
            align: None,
            vector: None,
            ty,
            pointer: None,
            variables: vec![Variable::new(name)],
            position: Position::default(),
        }
    }

    /// Sets the linkage.
    #[must_use]
    pub fn linkage(mut self, linkage: Linkage) -> Self {
        self.linkage = Some(linkage);
        self
    }

    /// Sets the alignment in bytes.
    #[must_use]
    pub fn align(mut self, bytes: u64) -> Self {
        self.align = Some(bytes);
        self
    }

    /// Gives the last variable one more dimension; `None` leaves its length open.
    #[must_use]
    pub fn array(mut self, length: impl Into<Option<u64>>) -> Self {
        if let Some(variable) = self.variables.last_mut() {
            variable.dimensions.push(length.into());
        }
        self
    }

    /// Gives the last variable a value.
    #[must_use]
    pub fn initialize(mut self, initializer: impl Into<Initializer>) -> Self {
        if let Some(variable) = self.variables.last_mut() {
            variable.initializer = Some(initializer.into());
        }
        self
    }

    /// The bytes of one element.
    pub fn element_size(&self) -> u64 {
        u64::from(self.ty.bits().div_ceil(8)) * u64::from(self.vector.unwrap_or(1))
    }

    /// The alignment in bytes, written or natural.
    pub fn alignment(&self) -> u64 {
        self.align.unwrap_or(self.element_size())
    }

    /// The bytes of one of the variables. An open dimension takes its length from the initializer.
    pub fn size_of(&self, variable: &Variable) -> u64 {
        let open = match &variable.initializer {
            Some(Initializer::List(items)) => items.len() as u64,
            _ => 0,
        };
        let lengths = variable
            .dimensions
            .iter()
            .map(|length| length.unwrap_or(open));
        lengths.fold(self.element_size(), u64::saturating_mul)
    }
}

/// One name in a [`Declaration`].
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// The name; `_` in a call prototype.
    pub name: Name,
    /// The N of `name<N>`, which declares `name0` and on.
    pub count: Option<u32>,
    /// An array's dimensions, outermost first; `None` for `[]`.
    pub dimensions: Vec<Option<u64>>,
    /// The first value.
    pub initializer: Option<Initializer>,
    /// Where the name stands.
    pub position: Position,
}

impl Variable {
    /// A scalar with no initializer.
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            count: None,
            dimensions: Vec::new(),
            initializer: None,
            position: Position::default(),
        }
    }
}

names! {
    "How other modules see a variable or function." Linkage "."
    Common = "common", Extern = "extern", Visible = "visible", Weak = "weak",
}

/// One item of `.attribute(...)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// `.managed`
    Managed,
    /// `.unified(high, low)`, with the halves of its identifier.
    Unified(u64, u64),
}

/// `.ptr` on a kernel's parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointer {
    /// The state space pointed into; generic if `None`.
    pub space: Option<StateSpace>,
    /// The opaque type that the parameter is a handle of.
    pub handle: Option<Type>,
    /// The alignment of what it points to.
    pub align: Option<u64>,
}

/// The first value of a variable.
#[derive(Clone, Debug, PartialEq)]
pub enum Initializer {
    /// A constant.
    Value(Immediate),
    /// The address of a variable or function.
    Address(Box<SymbolAddress>),
    /// `0xff00(value)`: one byte of a value.
    Masked(u64, Box<Initializer>),
    /// The elements of an array or vector.
    List(Vec<Initializer>),
    /// The named fields of a texture, sampler or surface. A word such as `wrap` is an address.
    Fields(Vec<(Name, Initializer)>),
}

impl<T: Into<Immediate>> From<T> for Initializer {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

impl<T: Into<Initializer>> FromIterator<T> for Initializer {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// `name+offset` or `generic(name)+offset`.
#[derive(Clone, Debug, PartialEq)]
pub struct SymbolAddress {
    /// The variable or function.
    pub name: Name,
    /// Whether the address is generic, and not an offset in the variable's state space.
    pub generic: bool,
    /// Bytes added.
    pub offset: i64,
}
