//! Reads the text of a description.

use std::collections::HashMap;

use super::parts::Parts;
use super::{
    Choice, Count, Description, Form, Item, NumberField, RegisterField, Rule, Spelling, Style,
};
use crate::bits::{Field, Pattern, unsigned};
use crate::control;
use crate::framing::Framing;
use crate::operand::File;
use crate::token::key;

/// The description called `name`, with all that it inherits. `load` gives the text of a description.
pub fn read(
    name: &str,
    load: &dyn Fn(&str) -> Result<String, String>,
) -> Result<Description, String> {
    let mut reader = Reader::default();
    reader.file(name, load)?;
    reader
        .description
        .opcodes
        .retain(|_, forms| !forms.is_empty());
    Ok(reader.description)
}

#[derive(Default)]
struct Reader {
    description: Description,
    tables: HashMap<String, String>,
    parts: Parts,
    opcode: Option<u64>,
    files: Vec<String>,
}

impl Reader {
    fn file(
        &mut self,
        name: &str,
        load: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<(), String> {
        if self.files.iter().any(|file| file == name) {
            return Err(format!("{name} inherits from itself"));
        }
        self.files.push(name.into());
        for (index, line) in load(name)?.lines().enumerate() {
            let line = line.trim();
            let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
            match keyword {
                "" | "#" => Ok(()),
                "parent" => self.file(rest, load),
                _ => self.line(keyword, rest, line),
            }
            .map_err(|fault| format!("{name}:{}: {fault}", index + 1))?;
        }
        self.opcode = None;
        Ok(())
    }

    fn line(&mut self, keyword: &str, rest: &str, line: &str) -> Result<(), String> {
        match keyword {
            "opcode-bits" => self.description.layout.opcode = rest.parse()?,
            "dispatch-bits" => self.description.layout.dispatch = rest.parse()?,
            "control" => {
                let named = Framing::ALL.into_iter().find(|(_, name)| *name == rest);
                self.description.layout.framing = named.ok_or("unknown kind of control word")?.0;
            }
            "guard-bits" => self.description.layout.guard = rest.parse()?,
            "table" => {
                let (name, entries) = rest
                    .strip_suffix('>')
                    .and_then(|rest| rest.split_once(" <"))
                    .ok_or("expected `table NAME <ENTRIES>`")?;
                self.tables.insert(name.into(), entries.into());
            }
            "part" => self.parts.define(rest)?,
            "opcode" | "extend" => {
                let opcode = match self.description.layout.opcode.width() {
                    0 => key(rest),
                    width => unsigned(rest)
                        .filter(|opcode| opcode >> width == 0)
                        .ok_or("expected an opcode")?,
                };
                if keyword == "opcode" {
                    self.description.opcodes.insert(opcode, Vec::new());
                }
                self.opcode = Some(opcode);
            }
            _ => {
                let opcode = self.opcode.ok_or("a form stands before the first opcode")?;
                for line in self.parts.expand(line)? {
                    let form = self.form(&line)?;
                    self.description
                        .opcodes
                        .entry(opcode)
                        .or_default()
                        .push(form);
                }
            }
        }
        Ok(())
    }

    fn form(&self, line: &str) -> Result<Form, String> {
        let mut parts = line.split(" ; ");
        let items = self.items(parts.next().unwrap_or_default())?;
        let mut form = Form {
            items,
            guard: Some(File::Predicate),
            ..Form::default()
        };
        for part in parts {
            let (keyword, rest) = part.split_once(' ').unwrap_or((part, ""));
            match keyword {
                "fixed" => {
                    let more: Pattern = rest.parse()?;
                    if more.mask & form.fixed.mask != 0 {
                        return Err(format!("`{rest}` fixes a bit for the second time"));
                    }
                    form.fixed =
                        Pattern::of(more.force(form.fixed.value), more.mask | form.fixed.mask);
                }
                "default" => form.default |= rest.parse::<Pattern>()?.value,
                "descriptor" => form.descriptor = Some(rest.parse()?),
                "guard" if rest == "none" => form.guard = None,
                "guard" => form.guard = Some(file(rest).ok_or("expected `P`, `UP` or `none`")?),
                "only" | "never" => {
                    let patterns = rest.split(' ').map(str::parse).collect::<Result<_, _>>()?;
                    form.rules.push(Rule {
                        required: keyword == "only",
                        patterns,
                    });
                }
                "signals" if rest == "read" => form.scoreboards |= control::READ.mask(),
                "signals" if rest == "write" => form.scoreboards |= control::WRITE.mask(),
                "signals" if rest == "both" => {
                    form.scoreboards = control::READ.mask() | control::WRITE.mask()
                }
                "seen" => form.seen = true,
                "unlisted" => form.unlisted = true,
                "alias" => {
                    form.alias = true;
                    form.marks.extend(rest.split_whitespace().map(String::from));
                }
                _ => return Err(format!("unknown property `{keyword}`")),
            }
        }
        Ok(form)
    }

    fn items(&self, mut text: &str) -> Result<Vec<Item>, String> {
        let mut items = Vec::new();
        while !text.is_empty() {
            if let Some(rest) = text.strip_prefix('<') {
                let (inner, rest) = rest.split_once('>').ok_or("a `<` is not closed")?;
                items.push(self.field_item(inner)?);
                text = rest;
            } else if let Some(rest) = text.strip_prefix('(') {
                let (inner, rest) = rest.split_once(')').ok_or("a `(` is not closed")?;
                let (inner, omitted) = inner
                    .rsplit_once(" unless ")
                    .ok_or("expected `(ITEMS unless PATTERN)`")?;
                let inner = self.items(inner)?;
                items.push(Item::Optional {
                    length: inner.len(),
                    omitted: omitted.parse()?,
                });
                items.extend(inner);
                text = rest;
            } else {
                let (literal, rest) = text.split_at(text.find(['<', '(']).unwrap_or(text.len()));
                items.push(Item::Text(literal.into()));
                text = rest;
            }
        }
        Ok(items)
    }

    /// The entries of `=A/B` or `$table`.
    fn entries<'a>(&'a self, text: &'a str) -> Result<impl Iterator<Item = &'a str>, String> {
        let entries = match text.strip_prefix('$') {
            Some(name) => self
                .tables
                .get(name)
                .ok_or_else(|| format!("unknown table `{name}`"))?,
            None => text
                .strip_prefix('=')
                .ok_or_else(|| format!("expected entries, found `{text}`"))?,
        };
        Ok(entries.split('/'))
    }

    fn field_item(&self, text: &str) -> Result<Item, String> {
        let (field, rest) = text
            .split_once(' ')
            .ok_or_else(|| format!("expected `<BITS KIND>`, found `<{text}>`"))?;
        let field: Field = field.parse()?;
        if rest.starts_with(['=', '$']) {
            let spelling = |text: &str| {
                (text != "?").then(|| Spelling {
                    text: text.trim_start_matches('*').into(),
                    secondary: text.starts_with('*'),
                })
            };
            return Ok(Item::Choice(Choice {
                field,
                spellings: self.entries(rest)?.map(spelling).collect(),
            }));
        }
        let mut words = rest.split(' ');
        let kind = words.next().unwrap_or_default();
        let (mut shift, mut bias, mut access, mut count) = (0, 0, "", Count::always(1));
        let (mut inverted, mut quiet, mut short_hex) = (false, false, false);
        while let Some(word) = words.next() {
            let bad = |_| format!("`{word}` is not understood");
            match word.split_at_checked(1).unwrap_or_default() {
                ("*", scale) => shift = scale.parse::<u64>().map_err(bad)?.trailing_zeros() as u8,
                ("+" | "-", _) => bias = word.parse().map_err(bad)?,
                ("r" | "w", _) => access = word,
                _ if word == "inverted" => inverted = true,
                _ if word == "quiet" => quiet = true,
                _ if word == "short-hex" => short_hex = true,
                ("x", "") => {
                    let (field, values) = words
                        .next()
                        .zip(words.next())
                        .ok_or("expected `x BITS COUNTS`")?;
                    count = Count {
                        field: field.parse()?,
                        values: self
                            .entries(values)?
                            .map(str::parse)
                            .collect::<Result<_, _>>()
                            .map_err(bad)?,
                    };
                }
                ("x", fixed) => count = Count::always(fixed.parse().map_err(bad)?),
                _ => return Err(format!("`{word}` is not understood")),
            }
        }
        if let Some(file) = file(kind) {
            let bias = u8::try_from(bias).map_err(|_| "a register's bias is out of range")?;
            return Ok(Item::Register(RegisterField {
                field,
                file,
                shift,
                bias,
                inverted,
                read: access.contains('r'),
                written: access.contains('w'),
                count,
            }));
        }
        let &(style, _) = Style::ALL
            .iter()
            .find(|(_, name)| *name == kind)
            .ok_or_else(|| format!("unknown kind `{kind}`"))?;
        if let Style::Float(format) = style {
            shift = format.width().saturating_sub(field.width()) as u8;
        }
        Ok(Item::Number(NumberField {
            field,
            style,
            shift,
            bias,
            quiet,
            short_hex,
        }))
    }
}

fn file(prefix: &str) -> Option<File> {
    File::ALL.into_iter().find(|file| file.prefix() == prefix)
}
