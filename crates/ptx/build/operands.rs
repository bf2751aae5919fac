//! Reads the operands of a form.

use crate::{Result, Tables, names};

/// The words that may stand before an operand's type. Each is a constant of `Traits`.
const TRAITS: &[&str] = &[
    "out", "wide", "sink", "pair", "paired", "special", "symbol", "register", "loose", "negate",
    "part", "halves", "bytes", "unified", "long", "braced",
];

/// Operands with commas between them.
pub fn list(text: &str, tables: &mut Tables) -> Result<String> {
    let mut operands = Vec::new();
    for text in split_outside_brackets(text, ", ") {
        let (text, condition) = match split_outside_brackets(text, " if ")[..] {
            [text, set] => (text, format!("Presence::If({})", tables.set(set))),
            _ => match split_outside_brackets(text, " unless ")[..] {
                [text, set] => (text, format!("Presence::Unless({})", tables.set(set))),
                _ => (text, "Presence::Always".into()),
            },
        };
        let mut shapes = Vec::new();
        for text in split_outside_brackets(text.trim_end_matches('?'), " or ") {
            shapes.push(shape(text, tables)?);
        }
        let (shapes, optional) = (tables.slice("Shape", &shapes), text.ends_with('?'));
        let fields = format!("shapes: {shapes}, optional: {optional}, presence: {condition}");
        operands.push(tables.constant("OperandForm", format!("OperandForm {{ {fields} }}")));
    }
    Ok(tables.slice("OperandForm", &operands))
}

fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (index, c) in text.char_indices() {
        depth += i32::from(c == '[') - i32::from(c == ']');
        if depth == 0 && text[index..].starts_with(separator) {
            parts.push(text[start..index].trim());
            start = index + separator.len();
        }
    }
    parts.push(text[start..].trim());
    parts.retain(|part| !part.is_empty());
    parts
}

fn shape(mut text: &str, tables: &mut Tables) -> Result<String> {
    let mut traits = String::from("Traits::NONE");
    while let Some((word, rest)) = text
        .split_once(' ')
        .filter(|(word, _)| TRAITS.contains(word))
    {
        traits += &format!(".and(Traits::{})", word.to_uppercase());
        text = rest;
    }
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let shape = if let Some(inside) = inside('[', ']') {
        let address = |space| format!("Address(Space::{space}, {traits})");
        match inside {
            "S0" => address("Written(0)"),
            "S1" => address("Written(1)"),
            "generic" => address("Generic"),
            "global" => address("Global"),
            "shared" => address("Shared"),
            "tensor" => address("Tensor"),
            _ => format!("Tuple({})", list(inside, tables)?),
        }
    } else if let Some(inside) = inside('{', '}') {
        let (element, count) = inside.split_once(" x ").ok_or("expected {TYPE x LENGTH}")?;
        format!("Vector({}, {})", value(element, &traits)?, length(count)?)
    } else {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("vec", element) => format!("Vectorized({})", value(element, &traits)?),
            ("pack", whole) => format!("Pack({})", value(whole, &traits)?),
            ("_", _) => "Sink".into(),
            ("label", _) => "Label".into(),
            ("table", _) => "BranchTable".into(),
            ("call", _) => "Call".into(),
            ("texture", _) => "Handle(Type::Texref)".into(),
            ("sampler", _) => "Handle(Type::Samplerref)".into(),
            ("surface", _) => "Handle(Type::Surfref)".into(),
            _ => format!("Scalar({})", value(text, &traits)?),
        }
    };
    Ok(format!("Shape::{shape}"))
}

/// A type, with the constants it allows in parentheses: `u32(0..15)`, `imm(4|8)`, `u32(16*)`.
fn value(text: &str, traits: &str) -> Result<String> {
    let (ty, constants) = text
        .trim_end_matches(')')
        .split_once('(')
        .unwrap_or((text, ""));
    let ty = match ty.split_at_checked(1).ok_or("expected a type")? {
        ("T", index) => format!("Written({index})"),
        ("W", index) => format!("Doubled({index})"),
        ("P", index) => format!("Fragment({index})"),
        _ if ty == "imm" => "Constant".into(),
        _ => format!("Fixed(Type::{})", names::variant(ty)),
    };
    let (mut ranges, mut step) = (Vec::new(), "1");
    for word in constants.split([' ', '|']).filter(|word| !word.is_empty()) {
        match word.strip_suffix('*') {
            Some(multiple) => step = multiple,
            None => {
                let (first, last) = word.split_once("..").unwrap_or((word, word));
                ranges.push(format!("({first}, {last})"));
            }
        }
    }
    let ranges = ranges.join(", ");
    Ok(format!(
        "Value {{ ty: TypeOf::{ty}, traits: {traits}, ranges: &[{ranges}], step: {step} }}"
    ))
}

/// A vector's length: factors, then perhaps a divisor, then perhaps a number to subtract.
fn length(text: &str) -> Result<String> {
    let (text, less) = text.split_once('-').unwrap_or((text, "0"));
    let (product, divisor) = text.split_once('/').unwrap_or((text, "1"));
    let factor = |text: &str| match text.as_bytes() {
        [b'T', index] => Ok(format!("Factor::Bits({})", index - b'0')),
        [b'a'..=b'z'] => Ok(format!("Factor::Quantity('{text}')")),
        [b'0'..=b'9', ..] => Ok(format!("Factor::Number({text})")),
        _ => Err(format!("`{text}` is not a number, a letter or a type")),
    };
    let factors = product
        .split('*')
        .map(factor)
        .collect::<Result<Vec<_>>>()?
        .join(", ");
    let divisor = factor(divisor)?;
    Ok(format!(
        "Length {{ factors: &[{factors}], divisor: {divisor}, less: {less} }}"
    ))
}
