//! Floating-point immediates, spelled as nvdisasm spells them.

use std::cell::RefCell;
use std::fmt::Write;

use arrayvec::ArrayString;
use half::{bf16, f16};

const REMEMBERED_BITS: u32 = 9;

/// How an immediate holds a floating-point number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// IEEE half precision.
    F16,
    /// The upper half of a single.
    Bf16,
    /// IEEE single precision.
    F32,
    /// The upper half of a double.
    F64High,
    /// IEEE double precision.
    F64,
}

/// Why a written number has no bits in a format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unfit {
    /// It is no number.
    Malformed,
    /// It would round to infinity or to zero.
    OutOfRange,
    /// It needs lower bits than are stored. These are the bits of the nearest that does not.
    Inexact(u64),
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 5] = [Self::F16, Self::Bf16, Self::F32, Self::F64High, Self::F64];

    /// The number of bits.
    pub fn width(self) -> u32 {
        match self {
            Self::F16 | Self::Bf16 => 16,
            Self::F32 | Self::F64High => 32,
            Self::F64 => 64,
        }
    }

    fn fraction_width(self) -> u32 {
        match self {
            Self::F16 => 10,
            Self::Bf16 => 7,
            Self::F32 => 23,
            Self::F64High => 20,
            Self::F64 => 52,
        }
    }

    fn sign(self) -> u64 {
        1 << (self.width() - 1)
    }

    fn quiet(self) -> u64 {
        1 << (self.fraction_width() - 1)
    }

    fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_width())
    }

    fn value(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f64(),
            Self::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64High => f64::from_bits(bits << 32),
            Self::F64 => f64::from_bits(bits),
        }
    }

    /// `bits`, with the quiet bit set if it is a NaN.
    pub(crate) fn quieted(self, bits: u64) -> u64 {
        if bits & !self.sign() > self.infinity() {
            bits | self.quiet()
        } else {
            bits
        }
    }

    /// Whether `bits` is a NaN whose name does not lead back to its payload.
    #[inline]
    pub(crate) fn hides_payload(self, bits: u64) -> bool {
        bits & !self.sign() > self.infinity() && self.parse(self.spell(bits).trim_end()) != Ok(bits)
    }

    /// The text of `bits`. Negative zero, infinities and NaNs end in a space, as in nvdisasm.
    pub fn spell(self, bits: u64) -> ArrayString<32> {
        let (negative, magnitude) = (bits & self.sign() != 0, bits & !self.sign());
        let mut text = ArrayString::new();
        if negative {
            text.push('-');
        }
        if magnitude >= self.infinity() {
            if !negative {
                text.push('+');
            }
            text.push_str(match magnitude {
                _ if magnitude == self.infinity() => "INF ",
                _ if magnitude & self.quiet() != 0 => "QNAN ",
                _ => "SNAN ",
            });
        } else if magnitude == 0 {
            text.push_str(if negative { "0.0 " } else { "0" });
        } else {
            decimal(self.value(magnitude), &mut text)
                .expect("a number takes at most 28 characters");
        }
        text
    }

    /// The same as [`Self::spell`], from memory if it can be. Exact digits are slow to find, and code has few constants.
    pub(crate) fn spell_again(self, bits: u64) -> ArrayString<32> {
        type Spelled = Option<(Format, u64, ArrayString<32>)>;
        thread_local! { static SPELLED: RefCell<Vec<Spelled>> = RefCell::new(vec![None; 1 << REMEMBERED_BITS]); }
        SPELLED.with_borrow_mut(|spelled| {
            let place = &mut spelled
                [(bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - REMEMBERED_BITS)) as usize];
            place.take_if(|(format, known, _)| (*format, *known) != (self, bits));
            place
                .get_or_insert_with(|| (self, bits, self.spell(bits)))
                .2
        })
    }

    /// The bits of a written number, rounded to nearest where the format is a whole IEEE one.
    pub fn parse(self, text: &str) -> Result<u64, Unfit> {
        let sign = if text.starts_with('-') {
            self.sign()
        } else {
            0
        };
        let text = text.strip_prefix(['-', '+']).unwrap_or(text).trim_start();
        let is = |name: &str| text.eq_ignore_ascii_case(name);
        if is("INF") {
            return Ok(sign | self.infinity());
        } else if is("QNAN") {
            // The GPU's own NaN has a payload of all ones. The usual negative one has none.
            return Ok(if sign == 0 {
                self.sign() - 1
            } else {
                sign | self.infinity() | self.quiet()
            });
        } else if is("SNAN") {
            return Ok(sign | self.infinity() | 1);
        }
        // A single is rounded in one step, not by way of a double.
        let magnitude = if self == Self::F32 {
            text.parse::<f32>().map(f64::from)
        } else {
            text.parse()
        }
        .map_err(|_| Unfit::Malformed)?;
        let is_zero = || {
            text.bytes()
                .take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'))
                .all(|byte| matches!(byte, b'0' | b'.'))
        };
        if !magnitude.is_finite() || (magnitude == 0.0 && !is_zero()) {
            return Err(Unfit::OutOfRange);
        }
        self.round(if sign == 0 { magnitude } else { -magnitude })
    }

    /// The bits nearest to `value`. A NaN has none, as its payload could not be kept.
    pub fn round(self, value: f64) -> Result<u64, Unfit> {
        let sign = if value.is_sign_negative() {
            self.sign()
        } else {
            0
        };
        let magnitude = match self {
            _ if value.is_nan() => return Err(Unfit::Malformed),
            Self::F32 => (value.abs() as f32).to_bits().into(),
            Self::F64 => value.abs().to_bits(),
            Self::F16 | Self::Bf16 => self.nearest(value.abs()),
            Self::F64High => match value.abs().to_bits() {
                bits if bits as u32 == 0 => bits >> 32,
                bits => return Err(Unfit::Inexact(sign | ((bits + (1 << 31)) >> 32))),
            },
        };
        if (magnitude >= self.infinity() && value.is_finite()) || (magnitude == 0 && value != 0.0) {
            return Err(Unfit::OutOfRange);
        }
        Ok(sign | magnitude)
    }

    /// `bits` without its `dropped` lowest, which must be zero. A named NaN stays one of its kind.
    #[inline]
    pub fn upper(self, bits: u64, dropped: u8) -> Result<u64, Unfit> {
        let (kept, magnitude) = (bits >> dropped, bits & !self.sign());
        if kept << dropped == bits {
            Ok(kept)
        } else if magnitude > self.infinity() {
            Ok(kept | 1)
        } else {
            let nearest = (magnitude + (1 << (dropped - 1))).min(self.infinity() - 1);
            Err(Unfit::Inexact(
                bits & self.sign() | nearest >> dropped << dropped,
            ))
        }
    }

    /// Rounds to a 16-bit format in one step. `half` drops low bits first, which can turn a near tie into a tie.
    fn nearest(self, value: f64) -> u64 {
        let rough = u64::from(match self {
            Self::F16 => f16::from_f64(value).to_bits(),
            _ => bf16::from_f64(value).to_bits(),
        });
        let error = |bits: u64| (self.value(bits) - value).abs();
        let neighbours = [rough.saturating_sub(1), rough + 1];
        let closer = |&bits: &u64| bits.max(rough) < self.infinity() && error(bits) < error(rough);
        neighbours.into_iter().find(closer).unwrap_or(rough)
    }
}

/// C's `%.20e` from 10^9 up, and `%.20g` below.
fn decimal(value: f64, text: &mut ArrayString<32>) -> std::fmt::Result {
    if value < 1e9 && f64::from(value as u32) == value {
        return write!(text, "{}", value as u32);
    }
    let large = value >= 1e9;
    let mut scientific = ArrayString::<32>::new();
    write!(scientific, "{value:.*e}", if large { 20 } else { 19 })?;
    let (digits, exponent) = scientific.split_once('e').ok_or(std::fmt::Error)?;
    let exponent: i32 = exponent.parse().map_err(|_| std::fmt::Error)?;
    let (first, rest) = (
        &digits[..1],
        if large {
            &digits[2..]
        } else {
            digits[2..].trim_end_matches('0')
        },
    );
    match exponent {
        -4..0 => write!(
            text,
            "0.{}{first}{rest}",
            &"000"[..(-exponent - 1) as usize]
        ),
        0..9 => {
            let (whole, fraction) = rest
                .split_at_checked(exponent as usize)
                .ok_or(std::fmt::Error)?;
            write!(text, "{first}{whole}.{fraction}")
        }
        _ => write!(
            text,
            "{first}{}{rest}e{exponent:+03}",
            if rest.is_empty() { "" } else { "." }
        ),
    }
}
