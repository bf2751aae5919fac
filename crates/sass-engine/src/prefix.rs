//! What the printer puts in front of a statement: its control code or scheduling byte, and a space.

use crate::control::Control;
use crate::framing::Framing;

use crate::schedule::Schedule;

/// Appends the first `length` of `bytes`. A copy of fixed length needs no call.
#[inline(always)]
pub(crate) fn append_start<const N: usize>(bytes: &[u8; N], length: usize, out: &mut Vec<u8>) {
    let end = out.len() + length;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

impl Framing {
    /// Appends that of `word`, if it has any.
    #[inline(always)]
    pub(crate) fn write_prefix(self, word: u128, out: &mut Vec<u8>) {
        if self.has_control_codes() {
            let text: [u8; 24] = bytemuck::cast(Control::chunks(word).map(u64::to_le));
            append_start(&text, Control::LENGTH + 1, out);
        } else if let Some(schedule) = Schedule::of(word) {
            let (text, length) = schedule.text();
            append_start(&text, usize::from(length) + 1, out);
        }
    }

    /// Its bits and its length, if `text` starts with one that is written just as it is printed.
    #[inline(always)]
    pub(crate) fn read_printed_prefix(self, text: &[u8]) -> Option<(u128, usize)> {
        if self.has_control_codes() {
            return Some((Control::read_printed(text)?, Control::LENGTH + 1));
        }
        let (schedule, length) = Schedule::read_printed(text).filter(|_| self.has_schedules())?;
        Some((schedule.apply(0), length + 1))
    }
}
