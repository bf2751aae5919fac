//! `.if` in all its kinds.

use crate::{Cursor, Diagnostic, Result, Scope};

/// The `.if`s that are open.
#[derive(Default)]
pub(crate) struct Conditions<'a> {
    open: Vec<Condition<'a>>,
}

struct Condition<'a> {
    opened_at: &'a str,
    /// Whether the statements of the present branch are assembled.
    active: bool,
    /// Whether no later branch may be taken.
    settled: bool,
    in_else: bool,
}

#[rustfmt::skip]
const OPENERS: [&str; 16] = [
    ".if", ".ifne", ".ifeq", ".ifgt", ".ifge", ".iflt", ".ifle", ".ifb", ".ifnb", ".ifc", ".ifnc",
    ".ifeqs", ".ifnes", ".ifdef", ".ifndef", ".ifnotdef",
];

impl<'a> Conditions<'a> {
    #[inline]
    pub fn skipping(&self) -> bool {
        self.open.last().is_some_and(|condition| !condition.active)
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn truncate(&mut self, depth: usize) {
        self.open.truncate(depth);
    }

    /// Requires that every condition has been closed.
    pub fn finish(&mut self) -> Result<()> {
        let Some(condition) = std::mem::take(&mut self.open).pop() else {
            return Ok(());
        };
        Err(Diagnostic::error(
            condition.opened_at,
            "this has no `.endif`",
        ))
    }

    /// Carries out the directive `name`, which is `kind` in lower case, if it is a conditional.
    pub fn directive(
        &mut self,
        kind: &str,
        name: &'a str,
        arguments: &'a str,
        scope: Scope<'_, 'a>,
    ) -> Result<bool> {
        if OPENERS.contains(&kind) {
            let settled = self.skipping();
            let condition = Condition {
                opened_at: name,
                active: false,
                settled,
                in_else: false,
            };
            let condition = self.open.push_mut(condition);
            return condition
                .branch(|| holds(kind, arguments, scope))
                .map(|()| true);
        }
        if !matches!(kind, ".else" | ".elseif" | ".endif") {
            return Ok(false);
        }
        let Some(condition) = self.open.last_mut() else {
            return Err(Diagnostic::error(
                name,
                format!("this `{kind}` has no `.if`"),
            ));
        };
        if kind == ".endif" {
            self.open.pop();
        } else if condition.in_else {
            return Err(
                Diagnostic::error(name, format!("this `{kind}` follows an `.else`"))
                    .with_label(condition.opened_at, "in this condition"),
            );
        } else if kind == ".elseif" {
            return condition
                .branch(|| holds(".if", arguments, scope))
                .map(|()| true);
        } else {
            condition.in_else = true;
            condition.branch(|| Ok(true))?;
        }
        Cursor::new(arguments).end().map(|()| true)
    }
}

impl Condition<'_> {
    fn branch(&mut self, test: impl FnOnce() -> Result<bool>) -> Result<()> {
        self.active = false;
        if !self.settled {
            // After an error in the test no branch is taken, so that it causes no further errors.
            self.settled = true;
            self.active = test()?;
            self.settled = self.active;
        }
        Ok(())
    }
}

fn holds<'a>(kind: &str, arguments: &'a str, scope: Scope<'_, 'a>) -> Result<bool> {
    let mut cursor = Cursor::new(arguments);
    let holds = match kind {
        ".ifb" | ".ifnb" => return Ok(arguments.is_empty() == (kind == ".ifb")),
        ".ifc" | ".ifnc" => {
            let left = cursor.argument();
            cursor.expect(b',')?;
            return Ok((left == cursor.rest()) == (kind == ".ifc"));
        }
        ".ifeqs" | ".ifnes" => {
            let left = cursor.string()?;
            cursor.expect(b',')?;
            (left == cursor.string()?) == (kind == ".ifeqs")
        }
        ".ifdef" | ".ifndef" | ".ifnotdef" => {
            scope.is_defined(cursor.name()?) == (kind == ".ifdef")
        }
        ".ifeq" => cursor.constant(scope)? == 0,
        ".ifgt" => cursor.constant(scope)? > 0,
        ".ifge" => cursor.constant(scope)? >= 0,
        ".iflt" => cursor.constant(scope)? < 0,
        ".ifle" => cursor.constant(scope)? <= 0,
        _ => cursor.constant(scope)? != 0,
    };
    cursor.end().map(|()| holds)
}
