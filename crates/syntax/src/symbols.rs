//! Labels and assigned symbols, with their history.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::cursor::name_length;
use crate::{Cursor, Diagnostic, Result, Span, Term, Value};

/// A point in the stream of statements. An expression that is evaluated later still sees each
/// symbol as it was at its own moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u32);

/// One label, named or local. Labels are numbered from 0 in the order of their definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LabelId(u32);

impl LabelId {
    /// The label's number, to index a table with.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An address: a section, numbered as the assembler likes, and an offset in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    /// The section.
    pub section: u32,
    /// Bytes from its start.
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Definition<'a> {
    Number(i64),
    Label(LabelId),
    /// An expression that had no value yet when it was assigned.
    Deferred {
        text: &'a str,
        moment: Moment,
        dot: Option<Place>,
    },
}

/// A symbol's definitions, oldest first. Most have only one.
struct History<'a> {
    earlier: Vec<(Moment, Definition<'a>)>,
    latest: (Moment, Definition<'a>),
}

/// The labels and numbers that are seen only between two moments.
struct LabelScope<'a> {
    during: std::ops::Range<Moment>,
    names: FxHashMap<&'a str, Scoped>,
}

/// What a label scope can define. Compiled code has so many labels that their size matters.
#[derive(Clone, Copy)]
enum Scoped {
    Number(i64),
    Label(LabelId),
}

impl From<Scoped> for Definition<'_> {
    fn from(scoped: Scoped) -> Self {
        match scoped {
            Scoped::Number(number) => Definition::Number(number),
            Scoped::Label(id) => Definition::Label(id),
        }
    }
}

const NEVER: Moment = Moment(u32::MAX);

type Functions = dyn Fn(&str, &[i64]) -> Option<i64> + Send + Sync;

/// All symbols of one assembly.
#[derive(Default)]
pub struct Symbols<'a> {
    named: FxHashMap<&'a str, History<'a>>,
    local: FxHashMap<&'a str, Vec<(Moment, LabelId)>>,
    labels: Vec<(&'a str, Option<Place>)>,
    scopes: Vec<LabelScope<'a>>,
    functions: Option<Box<Functions>>,
    now: Moment,
    assignments: u32,
}

impl<'a> Symbols<'a> {
    /// The moment after the latest definition.
    #[inline]
    pub fn moment(&self) -> Moment {
        self.now
    }

    /// The symbols as they were at `moment`. One that had no value then has its first.
    #[inline]
    pub fn at(&self, moment: Moment) -> Scope<'_, 'a> {
        Scope {
            symbols: self,
            moment,
            dot: None,
            folds: true,
        }
    }

    /// The label of that name: of the open label scope, or else of the file.
    pub fn label(&self, name: &str) -> Option<LabelId> {
        match self.at(self.now).definition(name)? {
            Definition::Label(id) => Some(id),
            _ => None,
        }
    }

    /// All labels, in the order of their definitions.
    pub fn labels(&self) -> impl Iterator<Item = LabelId> + use<> {
        (0..self.labels.len() as u32).map(LabelId)
    }

    /// A label's name where it was defined. A local label's is its digits.
    pub fn label_name(&self, id: LabelId) -> &'a str {
        self.labels[id.index()].0
    }

    /// Gives a label its address, or a new one.
    pub fn place(&mut self, id: LabelId, section: u32, offset: u64) {
        self.labels[id.index()].1 = Some(Place { section, offset });
    }

    /// A label's address, once it has one.
    pub fn place_of(&self, id: LabelId) -> Option<Place> {
        self.labels[id.index()].1
    }

    /// Whether a label or an assignment has defined `name`.
    pub fn is_defined(&self, name: &str) -> bool {
        self.at(self.now).is_defined(name)
    }

    /// Gives `name` a value from now on.
    pub fn set(&mut self, name: &'a str, number: i64) {
        self.define(name, Definition::Number(number));
    }

    /// Adds functions to expressions. `functions` gets a name and arguments, and returns `None`
    /// if it knows no such function.
    pub fn set_functions(
        &mut self,
        functions: impl Fn(&str, &[i64]) -> Option<i64> + Send + Sync + 'static,
    ) {
        self.functions = Some(Box::new(functions));
    }

    pub(crate) fn call(&self, name: &str, arguments: &[i64]) -> Option<i64> {
        self.functions.as_ref()?(name, arguments)
    }

    pub(crate) fn define(&mut self, name: &'a str, definition: Definition<'a>) {
        self.now.0 += 1;
        self.assignments += u32::from(!matches!(definition, Definition::Label(_)));
        let latest = (self.now, definition);
        self.named
            .entry(name)
            .and_modify(|history| {
                history
                    .earlier
                    .push(std::mem::replace(&mut history.latest, latest))
            })
            .or_insert(History {
                earlier: Vec::new(),
                latest,
            });
    }

    pub(crate) fn open_scope(&mut self) {
        self.close_scope();
        self.scopes.push(LabelScope {
            during: self.now..NEVER,
            names: FxHashMap::default(),
        });
    }

    pub(crate) fn close_scope(&mut self) {
        self.now.0 += 1;
        // The scope's numbers are gone.
        self.assignments += 1;
        if let Some(scope) = self.scopes.last_mut() {
            scope.during.end = scope.during.end.min(self.now);
        }
    }

    /// Defines a label in the open scope, or else in the file.
    pub(crate) fn define_scoped_label(&mut self, name: &'a str) -> Result<LabelId> {
        let id = LabelId(self.labels.len() as u32);
        self.define_in_scope(name, Scoped::Label(id))?;
        Ok(self.new_label(name))
    }

    /// Gives `name` a value in the open label scope, or else in the file.
    pub fn define_scoped_number(&mut self, name: &'a str, number: i64) -> Result<()> {
        self.define_in_scope(name, Scoped::Number(number))
    }

    fn define_in_scope(&mut self, name: &'a str, definition: Scoped) -> Result<()> {
        let Some(scope) = self
            .scopes
            .last_mut()
            .filter(|scope| scope.during.end == NEVER)
        else {
            self.require_new(name)?;
            self.define(name, definition.into());
            return Ok(());
        };
        match scope.names.entry(name) {
            Entry::Occupied(first) => return Err(defined_twice(name, first.key())),
            Entry::Vacant(place) => place.insert(definition),
        };
        self.assignments += u32::from(!matches!(definition, Scoped::Label(_)));
        Ok(())
    }

    fn scope_at(&self, moment: Moment) -> Option<&LabelScope<'a>> {
        let index = self
            .scopes
            .partition_point(|scope| scope.during.end <= moment);
        self.scopes
            .get(index)
            .filter(|scope| scope.during.contains(&moment))
    }

    /// Defines a label that the whole file sees, even while a label scope is open.
    pub fn define_label(&mut self, name: &'a str) -> Result<LabelId> {
        self.require_new(name)?;
        let id = self.new_label(name);
        self.define(name, Definition::Label(id));
        Ok(id)
    }

    pub(crate) fn define_local_label(&mut self, digits: &'a str) -> LabelId {
        let id = self.new_label(digits);
        self.now.0 += 1;
        self.local.entry(digits).or_default().push((self.now, id));
        id
    }

    fn new_label(&mut self, name: &'a str) -> LabelId {
        self.labels.push((name, None));
        LabelId(self.labels.len() as u32 - 1)
    }

    pub(crate) fn require_new(&self, name: &str) -> Result<()> {
        self.named
            .get_key_value(name)
            .map_or(Ok(()), |(first, _)| Err(defined_twice(name, first)))
    }
}

fn defined_twice(name: &str, first: &str) -> Diagnostic {
    Diagnostic::error(name, format!("`{name}` is already defined"))
        .with_label(first, "first defined here")
}

/// The symbols as one statement sees them.
#[derive(Clone, Copy)]
pub struct Scope<'s, 'a> {
    pub(crate) symbols: &'s Symbols<'a>,
    pub(crate) moment: Moment,
    pub(crate) dot: Option<Place>,
    /// Whether the distance between two placed labels is a number.
    pub(crate) folds: bool,
}

impl<'a> Scope<'_, 'a> {
    /// The same scope, in which `.` stands for `place`.
    pub fn with_dot(self, place: Place) -> Self {
        Self {
            dot: Some(place),
            ..self
        }
    }

    /// The same scope, in which the distance between two labels is not yet a number. The size of
    /// an instruction then does not depend on where its labels are.
    pub fn without_distances(self) -> Self {
        Self {
            folds: false,
            ..self
        }
    }

    /// How often any symbol has been assigned so far. While this stays the same, so do all numbers.
    #[inline]
    pub fn assignments(self) -> u32 {
        self.symbols.assignments
    }

    /// The moment of this scope.
    pub fn moment(self) -> Moment {
        self.moment
    }

    /// Whether a label or an assignment defines `name`.
    pub fn is_defined(self, name: &str) -> bool {
        self.definition(name).is_some()
    }

    /// The label that `name` is, with its address. It saves reading an expression that is only that.
    #[inline]
    pub fn placed_label(self, name: &str) -> Option<(LabelId, Place)> {
        // A name in quotes may look like an expression.
        match self
            .definition(name)
            .filter(|_| name_length(name) == name.len())?
        {
            Definition::Label(id) => Some((id, self.symbols.place_of(id)?)),
            _ => None,
        }
    }

    /// The value of `text`, which must be one expression.
    pub fn evaluate(self, text: &'a str) -> Result<Value<'a>> {
        let mut cursor = Cursor::new(text);
        let value = cursor.value(self)?;
        cursor.end().map(|()| value)
    }

    /// The value of `text`, which must be a number by now.
    pub fn constant(self, text: &'a str) -> Result<i64> {
        let value = self.evaluate(text)?;
        value
            .constant()
            .ok_or_else(|| self.not_constant(value, text))
    }

    /// The value of `text`: a number, or a section and an offset in it.
    pub fn address(self, text: &'a str) -> Result<(Option<u32>, i64)> {
        let value = self.evaluate(text)?;
        match (
            value.symbol.map(|term| self.place(term)),
            value.minus,
            value.modifier,
        ) {
            (None, None, None) => Ok((None, value.number)),
            (Some(Some(place)), None, None) => Ok((
                Some(place.section),
                value.number.wrapping_add(place.offset as i64),
            )),
            _ => Err(self.not_constant(value, text)),
        }
    }

    /// The address of `term`, if it has one yet.
    pub fn place(self, term: Term) -> Option<Place> {
        match term {
            Term::Label(id) => self.symbols.place_of(id),
            Term::Here(place) => Some(place),
            Term::Undefined(_) => None,
        }
    }

    /// Says why `value`, which was written as `text`, is not a number.
    #[cold]
    pub fn not_constant(self, value: Value, text: impl Into<Span>) -> Diagnostic {
        for term in [value.symbol, value.minus] {
            if let Some(Term::Undefined(name)) = term {
                let scoped = self
                    .symbols
                    .scope_at(self.moment)
                    .into_iter()
                    .flat_map(|scope| scope.names.keys());
                return Diagnostic::error(name, format!("`{name}` is not defined"))
                    .with_nearest(name, self.symbols.named.keys().chain(scoped));
            }
        }
        Diagnostic::error(text, "this depends on an address that is not known here")
            .with_help("only the distance between two labels of one section is a number")
    }

    pub(crate) fn definition(self, name: &str) -> Option<Definition<'a>> {
        if let Some(&definition) = self
            .symbols
            .scope_at(self.moment)
            .and_then(|scope| scope.names.get(name))
        {
            return Some(definition.into());
        }
        let History { earlier, latest } = self.symbols.named.get(name)?;
        if latest.0 <= self.moment {
            return Some(latest.1);
        }
        let after = earlier.partition_point(|(moment, _)| *moment <= self.moment);
        Some(earlier.get(after.saturating_sub(1)).unwrap_or(latest).1)
    }

    pub(crate) fn local_label(self, digits: &str, forward: bool) -> Option<LabelId> {
        let labels = self.symbols.local.get(digits)?;
        let next = labels.partition_point(|(moment, _)| *moment <= self.moment);
        Some(
            labels
                .get(if forward { next } else { next.checked_sub(1)? })?
                .1,
        )
    }
}
