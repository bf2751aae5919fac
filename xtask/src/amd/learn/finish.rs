//! Completing a draft with what the assembler takes and refuses.

use gpuasm_amdgpu_description::chips::{ALIGNED_TUPLES, Chip};
use gpuasm_amdgpu_description::learned::{LISTING, Signature};
use gpuasm_amdgpu_description::{
    Accepts, Field, Kind, Modifier, Number, Operand, SUFFIXES, Style, split_suffix,
};

use super::draft::Draft;
use super::text::{Register, Text, name_of};
use super::word_of;
use crate::amd::llvm::{Answer, Assembler};

/// Modifiers that are always printed, and whose default is not zero.
const DEFAULTED: [&str; 6] = [
    "dst_sel",
    "dst_unused",
    "src0_sel",
    "src1_sel",
    "row_mask",
    "bank_mask",
];

/// Errors about operands taken together, each of which is then fine on its own.
const COMBINATIONS: [&str; 4] = [
    "constant bus",
    "VGPR banks",
    "dst register",
    "unique literal",
];

struct Examiner<'a, 'e> {
    draft: &'a Draft<'e>,
    chip: &'a Chip,
    assembler: &'a mut Assembler,
}

/// The signature of `draft`. It is final once `assembler` has nothing left to ask.
pub fn finish(draft: &Draft, chip: &Chip, assembler: &mut Assembler) -> Signature {
    let mut examiner = Examiner {
        draft,
        chip,
        assembler,
    };
    let mut signature = draft.signature.clone();
    let mut word = draft.word;
    match examiner.valid_sample() {
        Some((text, assembled)) => {
            word = assembled;
            let text = Text::new(&text);
            for (index, operand) in signature.operands.iter_mut().enumerate() {
                examiner.operand(&text, index, operand);
            }
            signature
                .modifiers
                .iter_mut()
                .for_each(|modifier| examiner.modifier(&text, modifier));
            if let [_] = signature.address_widths[..] {
                examiner.address_widths(&text, &mut signature.address_widths);
            }
        }
        None => {
            signature.modes |= LISTING;
            let registers = signature
                .operands
                .iter_mut()
                .filter(|operand| operand.half.is_none() && operand.accepts != Accepts::default());
            registers.for_each(|operand| operand.accepts.0 |= Accepts::HIGH.0);
        }
    }
    let encoding = draft.encoding;
    let declared = encoding
        .modifiers
        .iter()
        .filter(|modifier| modifier.style != Style::Dpp8Fi);
    let declared =
        declared.fold(0, |mask, modifier| mask | modifier.field.mask()) & draft.modifier_bits();
    let dim = signature
        .modifiers
        .iter()
        .find(|modifier| modifier.style == Style::Dim);
    let elsewhere = encoding.fixed.mask | encoding.opcode.mask() | encoding.other_half.mask;
    let values = draft.operand_bits() | declared | dim.map_or(0, |dim| dim.field.mask());
    let formats = signature
        .operands
        .iter()
        .fold(0, |mask, operand| mask | operand.sized_by.mask());
    signature.default = word & encoding.size_mask() & !(elsewhere | values | formats);
    signature
}

fn without_defaulted(text: &str, kept: &str) -> String {
    let mut text = Text::new(text);
    text.modifiers
        .retain(|token| name_of(token) == kept || !DEFAULTED.contains(&name_of(token)));
    text.to_string()
}

impl Examiner<'_, '_> {
    /// The text that LLVM prints for `text` and its bytes, if it is of this form. `Err(true)` is
    /// an error about a combination.
    fn assemble(&mut self, text: &str) -> Result<(String, Vec<u8>), bool> {
        // LLVM prints some mnemonics without the suffix that selects their encoding, and a few it
        // does not even take with it.
        let (mnemonic, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
        let suffixed = format!(
            "{}{}",
            split_suffix(mnemonic).0,
            SUFFIXES[self.draft.encoding.suffix]
        );
        let is_refused = |answer: Answer| answer.is_err_and(|message| message.contains("variant"));
        let text = match suffixed == mnemonic
            || self.assembler.ask(&suffixed).ok_or(false).map(is_refused)?
        {
            true => text.to_owned(),
            false => suffixed + rest,
        };
        let other = &self.draft.other_half;
        let line = match self.draft.encoding.is_second_half() {
            _ if other.is_empty() => text,
            true => format!("{other} :: {text}"),
            false => format!("{text} :: {other}"),
        };
        match self.assembler.ask(&line) {
            Some(Ok(answer)) if self.draft.covers(word_of(&answer.1)) => Ok(answer),
            Some(Err(message)) => Err(COMBINATIONS.iter().any(|cause| message.contains(cause))),
            _ => Err(false),
        }
    }

    fn takes(&mut self, text: &str) -> bool {
        !matches!(self.assemble(text), Err(false))
    }

    /// A text of this form that assembles, and its word.
    fn valid_sample(&mut self) -> Option<(String, u128)> {
        let bare = without_defaulted(&self.draft.text, "");
        let parts = Text::new(&bare);
        let scalars = self.draft.signature.operands.iter().enumerate().rev();
        let scalars = scalars
            .filter(|(_, operand)| operand.accepts == Accepts::SGPR || operand.kind == Kind::Hex);
        let others = scalars
            .flat_map(|(index, _)| ["1", "null"].map(|operand| parts.with_operand(index, operand)));
        std::iter::once(bare.clone())
            .chain(others)
            .find_map(|text| {
                let (_, bytes) = self.assemble(&text).ok()?;
                Some((text, word_of(&bytes)))
            })
    }

    fn operand(&mut self, text: &Text, index: usize, operand: &mut Operand) {
        let sample = Text::new(&self.draft.text).operands[index];
        let mut accepts = operand.accepts;
        let mut probe = |examiner: &mut Self, flag: Accepts, token: &str| {
            if examiner.takes(&text.with_operand(index, token)) {
                accepts.0 |= flag.0;
            }
        };
        match (operand.kind, Register::new(sample)) {
            (Kind::Vcc, _) => {
                let mut text = text.clone();
                text.operands.retain(|token| !token.starts_with("vcc"));
                if self.takes(&text.to_string()) {
                    accepts = Accepts::OMITTED;
                }
            }
            (
                Kind::Off | Kind::Null | Kind::Attribute | Kind::Parameter | Kind::ExportTarget,
                _,
            ) => {}
            (Kind::Literal, _) => {
                let printed = self.assemble(&text.with_operand(index, "1"));
                if printed.is_ok_and(|(printed, _)| printed.ends_with(", 1")) {
                    accepts = Accepts::INLINE;
                }
                operand.number = self.literal_type(text, index).unwrap_or_default();
            }
            (_, None) => {
                probe(self, Accepts::NEGATIVE, "-1");
                if operand.name == "offset" && index + 1 == text.operands.len() {
                    probe(self, Accepts::OMITTED, "");
                }
                probe(
                    self,
                    Accepts::HIGH,
                    &(1u32 << (operand.field.width() - 1)).to_string(),
                );
            }
            (_, Some(register)) => {
                if operand.kind == Kind::Coded || operand.scalar.is_some() {
                    accepts = self.scalar_sources(text, index, operand, register);
                }
                if register.file != 's' {
                    accepts.0 |= self.vector_registers(text, index, operand, register).0;
                }
            }
        }
        operand.accepts = accepts;
        if operand.kind != Kind::Literal
            && accepts.has(Accepts(Accepts::INLINE.0 | Accepts::LITERAL.0))
        {
            operand.number = self.constant_type(text, index, operand);
        }
    }

    fn vector_registers(
        &mut self,
        text: &Text,
        index: usize,
        operand: &Operand,
        register: Register,
    ) -> Accepts {
        let mut accepts = operand.accepts.0;
        if operand
            .acc
            .and_then(|bit| self.draft.flips.get(&bit))
            .is_some_and(|flipped| self.takes(flipped))
        {
            accepts |= Accepts::AGPR.0;
        }
        // An odd register in one half of a pair is refused for what the other half uses.
        let is_free = !self.draft.other_half.is_empty() && register.width == 1;
        let chip = self.chip;
        let mut takes = |new| {
            self.takes(
                &text.with_operand(
                    index,
                    &Register {
                        index: new,
                        ..register
                    }
                    .to_string(),
                ),
            )
        };
        let is_image = matches!(operand.kind, Kind::ImageData | Kind::ImageAddress);
        if chip.generation < 11 || is_image || takes(register.index + 128) {
            accepts |= Accepts::HIGH.0;
        }
        if !chip.has(ALIGNED_TUPLES) || is_free || !is_image && takes(register.index + 1) {
            accepts |= Accepts::ODD.0;
        }
        Accepts(accepts)
    }

    fn scalar_sources(
        &mut self,
        text: &Text,
        index: usize,
        operand: &Operand,
        register: Register,
    ) -> Accepts {
        let scalar = Register {
            file: 's',
            index: 16,
            half: "",
            ..register
        }
        .to_string();
        let mut probes = vec![(Accepts::SGPR, scalar.as_str()), (Accepts::NULL, "null")];
        match register.width {
            1 => probes.extend([
                (Accepts::M0, "m0"),
                (Accepts::EXEC, "exec_lo"),
                (Accepts::EXEC_HI, "exec_hi"),
            ]),
            2 => probes.push((Accepts::EXEC, "exec")),
            _ => {}
        }
        // The offset of an SMRD that is a number is another form.
        let holds_constants = operand.field.width() >= 8 && operand.name != "offset";
        if holds_constants {
            probes.extend([(Accepts::STATE, "src_scc"), (Accepts::LITERAL, "0x1234")]);
        }
        if holds_constants && self.chip.generation < 11 && self.draft.text.starts_with("v_") {
            probes.push((Accepts::LDS, "src_lds_direct"));
        }
        probes.retain(|(_, token)| self.takes(&text.with_operand(index, token)));
        let mut accepts = probes.iter().fold(0, |accepts, (flag, _)| accepts | flag.0);
        if holds_constants && self.code(text, index, operand, "1") == Some(129) {
            accepts |= Accepts::INLINE.0;
        }
        Accepts(accepts)
    }

    /// The source code that `token` is encoded as.
    fn code(&mut self, text: &Text, index: usize, operand: &Operand, token: &str) -> Option<u32> {
        let (_, bytes) = self.assemble(&text.with_operand(index, token)).ok()?;
        Some(operand.field.get(word_of(&bytes)))
    }

    /// The type in which a literal 1.5 is encoded.
    fn literal_type(&mut self, text: &Text, index: usize) -> Option<Number> {
        let (_, bytes) = self.assemble(&text.with_operand(index, "1.5")).ok()?;
        Some(match u32::from_le_bytes(*bytes.last_chunk()?) {
            0x3e00 => Number::F16,
            0x3fc0 => Number::Bf16,
            0x3ff8_0000 => Number::F64,
            _ => Number::B32,
        })
    }

    fn constant_type(&mut self, text: &Text, index: usize, operand: &Operand) -> Number {
        const ONE: Option<u32> = Some(242);
        let mut code = |token| self.code(text, index, operand, token);
        if operand.number == Number::I16 || code("0x3f800000") == ONE {
            return operand.number;
        }
        let is_packed = code("0xffff") != Some(193);
        match [
            code("0x3c00"),
            code("0x3f80"),
            code("0x3c003c00"),
            code("0x3ff0000000000000"),
        ] {
            [ONE, ..] if is_packed => Number::PackedF16,
            [ONE, ..] => Number::F16,
            [_, ONE, ..] if is_packed => Number::PackedBf16,
            [_, ONE, ..] => Number::Bf16,
            [_, _, ONE, _] => Number::SplatF16,
            [.., ONE] if self.takes(&text.with_operand(index, "1.5")) => Number::F64,
            [.., ONE] => Number::I64,
            _ => match self.literal_type(text, index) {
                Some(Number::F16) => Number::PackedF16,
                other => other.unwrap_or_default(),
            },
        }
    }

    fn modifier(&mut self, text: &Text, modifier: &mut Modifier) {
        if modifier.style == Style::Dpp {
            let mut text = text.clone();
            text.modifiers
                .iter_mut()
                .filter(|token| name_of(token) == "dpp")
                .for_each(|token| *token = "row_shl:1");
            if !self.takes(&text.to_string()) {
                modifier.style = Style::DppShare;
            }
            return;
        }
        let draft = self.draft;
        let flips = modifier
            .field
            .positions()
            .enumerate()
            .filter_map(|(place, bit)| {
                let is_free = bit != Field::HOLE && draft.signature.held >> bit & 1 == 0;
                Some((place, draft.flips.get(&bit).filter(|_| is_free)?))
            });
        let flips: Vec<_> = flips.collect();
        let has_sign = matches!(
            modifier.style,
            Style::Decimal | Style::Signed | Style::Hex | Style::SignedHex
        );
        for (order, &(place, flipped)) in flips.iter().enumerate() {
            let is_list = modifier.style == Style::List;
            if !(is_list || order == 0 || has_sign && order + 1 == flips.len()) {
                continue;
            }
            // The sample may have needed other operands than the draft's to assemble.
            let flipped = without_defaulted(flipped, modifier.name);
            let mut flipped = Text::new(&flipped);
            if flipped.operands == Text::new(&draft.text).operands {
                flipped.operands.clone_from(&text.operands);
            }
            if !self.takes(&flipped.to_string()) {
                let all = (1 << modifier.field.width()) - 1;
                modifier.refuses |= if order == 0 && !is_list {
                    all
                } else {
                    1 << place
                };
            }
        }
    }

    fn address_widths(&mut self, text: &Text, widths: &mut Vec<u8>) {
        for width in (1..=12).chain([16]) {
            let address = Register {
                file: 'v',
                index: 48,
                width: width.into(),
                half: "",
            };
            if width != widths[0] && self.takes(&text.with_operand(1, &address.to_string())) {
                widths.push(width);
            }
        }
    }
}
