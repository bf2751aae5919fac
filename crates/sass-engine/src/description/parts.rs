//! Named pieces of a form's line, by which a hand-kept description says each thing once.

use std::collections::HashMap;

/// Far more than any line uses, so only a part that names itself gets here.
const MOST_USES: usize = 64;

/// The alternatives of each part.
#[derive(Default)]
pub(super) struct Parts(HashMap<String, Vec<Line>>);

/// The text of a form or of a part, and its properties.
#[derive(Clone)]
struct Line {
    text: String,
    properties: Vec<String>,
    /// The kinds of the alternatives that went into it.
    kinds: Vec<String>,
}

impl Line {
    fn new(line: &str, kind: Option<&str>) -> Self {
        let mut pieces = line.split(" ; ").map(String::from);
        Self {
            text: pieces.next().unwrap_or_default(),
            properties: pieces.collect(),
            kinds: kind.into_iter().map(String::from).collect(),
        }
    }

    /// The line of a form. `seen KINDS` holds for a form that is no alias and has none but those kinds.
    fn finish(self) -> String {
        let is_alias = self.properties.iter().any(|own| own.starts_with("alias"));
        let properties = self.properties.iter().filter_map(|property| {
            let Some(listed) = property.strip_prefix("seen") else {
                return Some(property.as_str());
            };
            let is_listed = |kind: &String| listed.split(' ').any(|listed| listed == kind);
            (!is_alias && self.kinds.iter().all(is_listed)).then_some("seen")
        });
        let pieces: Vec<&str> = [self.text.as_str()].into_iter().chain(properties).collect();
        pieces.join(" ; ")
    }
}

impl Parts {
    /// Reads `NAME TEXT` or `NAME.KIND TEXT` as one more alternative of the part.
    pub fn define(&mut self, definition: &str) -> Result<(), String> {
        let (name, line) = definition
            .split_once(' ')
            .ok_or("expected `part NAME TEXT`")?;
        let (name, kind) = name
            .split_once('.')
            .map_or((name, None), |(name, kind)| (name, Some(kind)));
        let alternatives = self.0.entry(name.into()).or_default();
        alternatives.push(Line::new(line, kind));
        Ok(())
    }

    /// One line for each way to replace every `%name` in `line` by an alternative.
    pub fn expand(&self, line: &str) -> Result<Vec<String>, String> {
        if !line.contains('%') {
            return Ok(vec![line.into()]);
        }
        let mut lines = Vec::new();
        self.replace(Line::new(line, None), 0, &mut lines)?;
        Ok(lines)
    }

    fn replace(&self, line: Line, uses: usize, lines: &mut Vec<String>) -> Result<(), String> {
        let Some((before, rest)) = line.text.split_once('%') else {
            lines.push(line.finish());
            return Ok(());
        };
        let after = rest.trim_start_matches(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '_'));
        let name = &rest[..rest.len() - after.len()];
        if uses == MOST_USES {
            return Err(format!("the part `{name}` holds itself"));
        }
        let alternatives = self
            .0
            .get(name)
            .ok_or_else(|| format!("unknown part `{name}`"))?;
        alternatives.iter().try_for_each(|part| {
            let line = Line {
                text: format!("{before}{}{after}", part.text),
                properties: [&line.properties[..], &part.properties].concat(),
                kinds: [&line.kinds[..], &part.kinds].concat(),
            };
            self.replace(line, uses + 1, lines)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Parts;

    fn parts(definitions: &[&str]) -> Parts {
        let mut parts = Parts::default();
        for definition in definitions {
            parts.define(definition).unwrap();
        }
        parts
    }

    #[test]
    fn each_alternative_gives_a_form_and_only_listed_kinds_are_seen() {
        let parts = parts(&[
            "b.r R ; fixed 1=0",
            "b.i N ; fixed 1=1",
            "b M ; alias",
            "negated -%b",
        ]);
        assert_eq!(
            parts.expand("OP %negated, X ; seen r").unwrap(),
            [
                "OP -R, X ; seen ; fixed 1=0",
                "OP -N, X ; fixed 1=1",
                "OP -M, X ; alias"
            ]
        );
    }

    #[test]
    fn unknown_and_endless_parts_are_refused() {
        let parts = parts(&["again A%again"]);
        assert_eq!(parts.expand("OP %x").unwrap_err(), "unknown part `x`");
        assert!(parts.expand("%again").unwrap_err().contains("holds itself"));
    }
}
