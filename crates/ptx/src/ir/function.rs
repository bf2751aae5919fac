//! Kernels, functions and their statements.

use super::{Attribute, Declaration, Instruction, Linkage, Name, Position, SymbolAddress};
use crate::names::names;

/// A kernel or device function, defined or only declared.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// How other modules see it.
    pub linkage: Option<Linkage>,
    /// Whether it is a kernel (`.entry`) and not a device function (`.func`).
    pub is_entry: bool,
    /// What `.attribute(...)` lists.
    pub attributes: Vec<Attribute>,
    /// Its name.
    pub name: Name,
    /// What it takes and gives.
    pub signature: Signature,
    /// Its statements; `None` in a declaration.
    pub body: Option<Vec<Statement>>,
    /// Where its name stands.
    pub position: Position,
}

/// The results, parameters and directives of a function or call prototype.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    /// The return parameters.
    pub results: Vec<Declaration>,
    /// The input parameters.
    pub parameters: Vec<Declaration>,
    /// What stands between the parameters and the body.
    pub directives: Vec<Directive>,
    /// The comments among all these, each with how many parameters and directives come before it.
    pub comments: Vec<(usize, Comment)>,
}

/// A directive between a function's parameters and its body, such as `.maxntid 256, 1, 1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Directive {
    /// Which one it is.
    pub kind: DirectiveKind,
    /// What follows its name.
    pub arguments: Vec<Argument>,
    /// Where it starts.
    pub position: Position,
}

names! {
    "The name of a [`Directive`]." DirectiveKind "."
    AbiPreserve = "abi_preserve", AbiPreserveControl = "abi_preserve_control",
    Blocksareclusters = "blocksareclusters", Explicitcluster = "explicitcluster",
    Language = "language", Maxclusterrank = "maxclusterrank", Maxnctapersm = "maxnctapersm",
    Maxnreg = "maxnreg", Maxntid = "maxntid", Minnctapersm = "minnctapersm",
    Minperctamemory = "minperctamemory", Noreturn = "noreturn", Pragma = "pragma",
    Reqnctapercluster = "reqnctapercluster", Reqntid = "reqntid",
}

/// An argument of a [`Directive`].
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// A number.
    Number(u64),
    /// A string, without its quotes.
    Text(Name),
}

/// One statement of a function's body.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// An instruction.
    Instruction(Instruction),
    /// A label.
    Label(Label),
    /// Registers or memory.
    Declaration(Box<Declaration>),
    /// The declaration of a function.
    Function(Box<Function>),
    /// A nested scope in braces.
    Block(Vec<Statement>),
    /// `name: .branchtargets a, b<4>;`, each label with its count.
    BranchTargets(Label, Vec<(Name, Option<u32>)>),
    /// `name: .calltargets f, g;`
    CallTargets(Label, Vec<Name>),
    /// `name: .callprototype (results) _ (parameters);`
    CallPrototype(Label, Box<Signature>),
    /// `.pragma`, with its strings.
    Pragma(Vec<Name>),
    /// `.loc`, with where it was inlined, if it was.
    Loc(Location, Option<Box<Inlining>>),
    /// `.loc_intermediate`
    LocIntermediate(Location),
    /// A comment.
    Comment(Comment),
    /// An empty line.
    Blank,
}

/// The definition of a label.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// Its name.
    pub name: Name,
    /// Where it stands.
    pub position: Position,
}

/// A place in a source file that `.file` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The number of the file.
    pub file: u32,
    /// The line.
    pub line: u32,
    /// The column.
    pub column: u32,
}

/// The inlined call that a `.loc` lies in.
#[derive(Clone, Debug, PartialEq)]
pub struct Inlining {
    /// Where the function's name stands in `.debug_str`.
    pub function_name: SymbolAddress,
    /// The place of the call.
    pub at: Location,
}

/// A comment, or a line marker left by the C preprocessor.
#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    /// All of it, with its `//`, `/* */` or `#`.
    pub text: Name,
    /// Whether it follows something else on its line.
    pub trailing: bool,
}

impl Comment {
    /// A comment of one line that says `text`. Line breaks and anything outside ASCII, which some
    /// drivers refuse, are written as escapes.
    pub fn new(text: &str) -> Self {
        let mut line = Name::from("// ");
        for c in text.chars() {
            match c {
                ' '..='~' => line.push(c),
                _ => line.extend(c.escape_default()),
            }
        }
        Self {
            text: line.trim_end().into(),
            trailing: false,
        }
    }
}
