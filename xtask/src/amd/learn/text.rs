//! An instruction as LLVM prints it, cut into its parts.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Text<'t> {
    pub mnemonic: &'t str,
    pub operands: Vec<&'t str>,
    pub modifiers: Vec<&'t str>,
}

fn is_export(mnemonic: &str) -> bool {
    matches!(mnemonic, "exp" | "export")
}

impl<'t> Text<'t> {
    pub fn new(line: &'t str) -> Self {
        let (mnemonic, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut text = Self {
            mnemonic,
            operands: Vec::new(),
            modifiers: Vec::new(),
        };
        let (mut start, mut depth, mut operand_start) = (0, 0, 0);
        let mut after_comma = false;
        for (at, byte) in rest.bytes().chain([b' ']).enumerate() {
            depth += i32::from(b"([".contains(&byte)) - i32::from(b")]".contains(&byte));
            if depth > 0 || !b", ".contains(&byte) {
                continue;
            }
            let token = &rest[start..at];
            let first = text.operands.is_empty() && text.modifiers.is_empty();
            if token.is_empty() {
            } else if after_comma || first && (is_export(mnemonic) || !is_modifier(token)) {
                text.operands.push(token);
                operand_start = start;
                after_comma = first && is_export(mnemonic);
            } else if let (false, Some(last)) = (is_modifier(token), text.operands.last_mut()) {
                *last = &rest[operand_start..at];
            } else {
                text.modifiers.push(token);
            }
            after_comma |= byte == b',';
            start = at + 1;
        }
        text
    }

    /// The value of the modifier `name`, which is empty for a flag.
    pub fn modifier(&self, name: &str) -> Option<&'t str> {
        let token = self.modifiers.iter().find(|token| name_of(token) == name)?;
        Some(token.split_once(':').map_or("", |(_, value)| value))
    }

    /// The line with another operand at `index`.
    pub fn with_operand(&self, index: usize, operand: &str) -> String {
        let mut text = self.clone();
        text.operands[index] = operand;
        text.to_string()
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.mnemonic)?;
        for (index, operand) in self.operands.iter().enumerate() {
            let comma = index > usize::from(is_export(self.mnemonic));
            write!(out, "{} {operand}", if comma { "," } else { "" })?;
        }
        self.modifiers
            .iter()
            .try_for_each(|modifier| write!(out, " {modifier}"))
    }
}

fn is_modifier(token: &str) -> bool {
    let name = token.split(':').next().unwrap_or_default();
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !matches!(name, "off" | "null" | "vcc" | "vcc_lo" | "m0")
        && (token == "a16" || Register::new(token).is_none())
}

/// The name under which a description knows a modifier.
pub fn name_of(token: &str) -> &str {
    match token.split(':').next().unwrap_or_default() {
        "mul" | "div" => "omod",
        "quad_perm" | "row_share" | "row_newbcast" => "dpp",
        name => name,
    }
}

/// A plain operand such as `v3.l` or `s[4:7]`, or a list of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Register<'t> {
    pub file: char,
    pub index: u32,
    pub width: u32,
    pub half: &'t str,
}

impl<'t> Register<'t> {
    pub fn new(token: &'t str) -> Option<Self> {
        if let Some(list) = token.strip_prefix('[') {
            let mut parts = list.strip_suffix(']')?.split(", ").map(Self::new);
            let first = parts.next()??;
            return parts.try_fold(first, |all, part| {
                Some(Self {
                    width: all.width + part?.width,
                    ..all
                })
            });
        }
        let file = token.chars().next().filter(|file| "vas".contains(*file))?;
        let (numbers, half) = token[1..].split_at(token.find('.').unwrap_or(token.len()) - 1);
        let range = numbers
            .strip_prefix('[')
            .and_then(|range| range.strip_suffix(']')?.split_once(':'));
        let (first, last) = range.unwrap_or((numbers, numbers));
        let index = first.parse().ok()?;
        Some(Self {
            file,
            index,
            width: last.parse::<u32>().ok()? + 1 - index,
            half,
        })
    }
}

impl fmt::Display for Register<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.width {
            1 => write!(out, "{}{}{}", self.file, self.index, self.half),
            _ => write!(
                out,
                "{}[{}:{}]",
                self.file,
                self.index,
                self.index + self.width - 1
            ),
        }
    }
}
