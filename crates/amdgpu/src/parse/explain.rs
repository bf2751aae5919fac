//! Saying why a line was refused. Most refusals are never shown, because a later form fits, so
//! they hold no text until then.

use gpuasm_amdgpu_description::chips::CHIPS;
use gpuasm_amdgpu_description::{Accepts, Kind, Modifier, Operand, SUFFIXES, Style, split_suffix};
use gpuasm_syntax::Diagnostic;

use crate::Target;
use crate::tables::{Choice, Form, mnemonics};

pub enum Why {
    Said(&'static str),
    Diagnosed(Diagnostic),
    Expected(&'static Operand),
    Missing(&'static Modifier),
    NoSuchModifier,
    NoLiteral,
    Count(usize),
    Width(u8),
    Bits(u32),
    Range(i64, i64),
    Bus(usize),
    /// The dwords that an image address must have, and its parts.
    Address(u8, Vec<u8>),
}

pub struct Refusal<'a> {
    pub form: Form,
    pub at: &'a str,
    pub why: Why,
    /// How much of the line fitted. The form that got furthest is the one that was meant.
    pub progress: u32,
}

impl Refusal<'_> {
    #[cold]
    pub fn explain(self, target: Target) -> Diagnostic {
        let (mnemonic, chip) = (self.form.mnemonic(), target.chip().name);
        let message = match self.why {
            Why::Diagnosed(diagnostic) => return diagnostic,
            Why::Said(message) => return Diagnostic::error(self.at, message),
            Why::Expected(operand) => format!("expected {}", accepted(target, operand)),
            Why::Missing(Modifier {
                style: Style::Dpp | Style::DppShare,
                ..
            }) => "a DPP control, such as `row_shl:1`, is missing".to_owned(),
            Why::Missing(modifier) => format!("`{}` is missing", modifier.name),
            Why::NoSuchModifier => format!("on {chip}, `{mnemonic}` has no such modifier"),
            Why::NoLiteral => format!(
                "this is not an inline constant, and on {chip} this operand takes no literal"
            ),
            Why::Count(count) => format!("`{mnemonic}` takes {count} operands"),
            Why::Width(1) => "this operand is one register".to_owned(),
            Why::Width(width) => format!("this operand is a tuple of {width} registers"),
            Why::Bits(bits) => format!("this does not fit in {bits} bits"),
            Why::Range(least, most) => format!("this must be from {least} to {most}"),
            Why::Bus(limit) => {
                let message = format!(
                    "the constant bus is full: on {chip}, `{mnemonic}` can read {limit} of the scalar registers and literals"
                );
                return Diagnostic::error(self.at, message)
                    .with_help("move one of them to a vector register first");
            }
            Why::Address(width, _) if target.generation() < 10 => {
                format!("this address has at least {width} registers, and may not be this wide")
            }
            Why::Address(width, parts) => {
                format!(
                    "with this `dim` and `a16` the address has {width} registers, or in brackets, parts of {parts:?}"
                )
            }
        };
        Diagnostic::error(self.at, message)
            .with_help(format!("the nearest form is `{}`", usage(self.form)))
    }
}

fn usage(form: Form) -> String {
    let signature = form.signature();
    let operands = signature.operands().map(|operand| {
        if operand.name == "implied" {
            operand.kind.name()
        } else {
            operand.name
        }
    });
    let usable = signature.modifiers().filter(|modifier| {
        modifier.required || modifier.field.get(u128::MAX) & !modifier.refuses != 0
    });
    let modifiers = usable.map(|modifier| {
        if modifier.required {
            format!(" {}", modifier.name)
        } else {
            format!(" [{}]", modifier.name)
        }
    });
    format!(
        "{} {}{}",
        form.mnemonic(),
        operands.collect::<Vec<_>>().join(", "),
        modifiers.collect::<String>()
    )
}

fn accepted(target: Target, operand: &Operand) -> String {
    let classes = [
        (Accepts::VGPR, "a vector register"),
        (Accepts::AGPR, "an accumulation register"),
        (Accepts::SGPR, "a scalar register"),
        (Accepts::M0, "`m0`"),
        (Accepts::EXEC, "`exec`"),
        (Accepts::NULL, "`null`"),
        (Accepts::INLINE, "an inline constant"),
        (Accepts::LITERAL, "a literal"),
    ];
    let classes: Vec<_> = classes
        .iter()
        .filter(|class| operand.accepts.has(class.0))
        .map(|class| class.1)
        .collect();
    match (operand.kind, classes.split_last()) {
        (Kind::Vcc, _) if target.generation() < 10 => "`vcc`".to_owned(),
        (Kind::Vcc, _) if target.wave_size() == 64 => "`vcc`, as the wave size is 64".to_owned(),
        (Kind::Vcc, _) => "`vcc_lo`, as the wave size is 32".to_owned(),
        (Kind::Off | Kind::Null, _) => format!("`{}`", operand.kind.name()),
        (Kind::Literal, _) | (_, None) => "a number".to_owned(),
        (_, Some((last, []))) => (*last).to_owned(),
        (_, Some((last, others))) => format!("{} or {last}", others.join(", ")),
    }
}

impl Target {
    /// The error for a `word` that is none of this target's mnemonics.
    #[cold]
    pub fn unknown_mnemonic(self, word: &str) -> Diagnostic {
        let lower = word.to_ascii_lowercase();
        let (name, suffix) = split_suffix(&lower);
        let chip = self.chip().name;
        let mut own = Choice::all(name).filter(|choice| choice.sets() & self.set != 0);
        if own
            .clone()
            .any(|choice| choice.form().signature().modes & self.other_wave() == 0)
        {
            return Diagnostic::error(
                word,
                format!("on {chip}, `{name}` has no `{}` encoding", SUFFIXES[suffix]),
            );
        }
        if own.next().is_some() {
            return Diagnostic::error(
                word,
                format!(
                    "`{name}` does not exist with a wave size of {}",
                    self.wave_size()
                ),
            );
        }
        let sets = Choice::all(name).fold(0, |sets, choice| sets | choice.sets());
        if sets == 0 {
            return Diagnostic::error(word, format!("unknown instruction `{word}`"))
                .with_nearest(name, mnemonics(self.set));
        }
        let having: Vec<_> = CHIPS
            .iter()
            .filter(|chip| chip.set_mask() & sets != 0)
            .map(|chip| chip.name)
            .collect();
        Diagnostic::error(word, format!("{chip} has no instruction `{name}`"))
            .with_help(format!("it exists on {}", having.join(", ")))
    }
}
