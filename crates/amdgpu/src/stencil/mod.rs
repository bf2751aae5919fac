//! Printing long runs of code without decoding them.
//!
//! A million instructions have about a thousand shapes, once their registers and offsets are taken
//! out. The first instruction of a shape is decoded, printed and assembled again, and its text
//! becomes a stencil: pieces of text with holes. Any other needs only its holes filled.

mod holes;
mod pieces;
mod shape;

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use self::pieces::{LONGEST_LINE, Pieces};
use self::shape::Shapes;
use crate::{Instruction, Printer, Target};

/// No instruction with a stencil is longer.
const MOST_BYTES: usize = 12;
/// How many bytes of code are looked at, whatever the instruction.
const WINDOW: usize = 16;
/// Stands in for the bits of a window past [`MOST_BYTES`], since the wave size changes the text.
const WAVE64: u128 = 1 << 127;
const RUN_BYTES: usize = 1 << 13;
/// Room that stays unused costs nothing, while a list that grows touches fresh pages twice.
const USUAL_STENCILS: usize = 1 << 11;
/// How many stencils of one shape an instruction is held against.
const MOST_REFINEMENTS: usize = 4;

/// How many sets of stencils a thread keeps for its next files, and the most stencils in one.
const KEPT_SETS: usize = 16;
const KEPT_STENCILS: usize = 1 << 14;

thread_local! {
    static KEPT: RefCell<Vec<Stencils>> = const { RefCell::new(Vec::new()) };
}

/// A stencil's number, which is neither 0 nor [`u16::MAX`].
pub type StencilId = u16;

/// What the instructions of a stencil do with the program counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// Nothing that their bytes tell.
    Plain,
    /// They are a word whose lower half counts dwords from its end, and have no other operand.
    Branch,
    /// They read it, or branch in another way.
    Other,
}

/// The stencil of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    /// Which it is.
    pub id: StencilId,
    /// The bytes of the instruction.
    pub size: u8,
    /// What the instruction does with the program counter.
    pub course: Course,
}

#[derive(Clone, Copy)]
struct Stencil {
    /// The bits that all its instructions share, and their values.
    mask: u128,
    bits: u128,
    found: Found,
    pieces: (u32, u32),
}

impl Stencil {
    #[inline]
    fn fit(&self, bits: u128) -> Option<Found> {
        (bits & self.mask == self.bits).then_some(self.found)
    }
}

/// The number that was last set for a few bits of a hash. It takes a fraction of the time of a map.
struct Guesses(Box<[u16; 1 << Self::BITS]>);

impl Guesses {
    const BITS: u32 = 13;

    #[inline]
    fn get(&self, hash: u64) -> u16 {
        self.0[(hash >> (64 - Self::BITS)) as usize]
    }

    fn set(&mut self, hash: u64, number: u16) {
        self.0[(hash >> (64 - Self::BITS)) as usize] = number;
    }
}

impl Default for Guesses {
    fn default() -> Self {
        Self(Box::new([0; _]))
    }
}

/// The stencils of one processor.
pub struct Stencils {
    target: Target,
    printer: Printer,
    shapes: Shapes,
    /// By the hash of a shape, which is refined for each stencil of it after the first.
    ids: FxHashMap<u64, StencilId>,
    guesses: Guesses,
    /// The one numbered `n` has the index `n - 1`.
    stencils: Vec<Stencil>,
    pieces: Pieces,
    run: Box<[u8; RUN_BYTES + LONGEST_LINE]>,
}

impl Stencils {
    /// Calls `work` with stencils of source, or of llvm-objdump's text. They outlive the call, since
    /// the code objects of a library are much alike.
    pub fn with<T>(target: Target, is_listing: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let is_it = |kept: &Self| {
            kept.target.with_wave_size(target.wave_size()) == Some(target)
                && kept.printer.is_listing == is_listing
        };
        let kept = KEPT.with_borrow_mut(|kept| Some(kept.remove(kept.iter().position(is_it)?)));
        let mut stencils = kept.unwrap_or_else(|| Self {
            target,
            printer: Printer::new(target, is_listing),
            shapes: Shapes::default(),
            ids: FxHashMap::default(),
            guesses: Guesses::default(),
            stencils: Vec::with_capacity(USUAL_STENCILS),
            pieces: Pieces::default(),
            run: Box::new([0; _]),
        });
        stencils.target = target;
        let result = work(&mut stencils);
        if stencils.stencils.len() <= KEPT_STENCILS {
            KEPT.with_borrow_mut(|kept| {
                kept.truncate(KEPT_SETS - 1);
                kept.insert(0, stencils);
            });
        }
        result
    }

    /// Finds stencils for waves of `lanes` from now on, if the processor has them.
    pub fn set_wave_size(&mut self, lanes: u32) {
        self.target = self.target.with_wave_size(lanes).unwrap_or(self.target);
    }

    /// What prints the instructions that have no stencil.
    pub fn printer(&self) -> &Printer {
        &self.printer
    }

    /// The stencil for the start of `code`, if there can be one. Its holes are not looked at, so
    /// the bytes may yet turn out to be no instruction.
    #[inline]
    pub fn find(&mut self, code: &[u8]) -> Option<Found> {
        self.guess(code).or_else(|| self.search(code))
    }

    /// What [`find`](Self::find) gives, if that is quick to tell, as it is for a shape that was found lately.
    #[inline(always)]
    pub fn guess(&self, code: &[u8]) -> Option<Found> {
        let bits = self.window(code)?;
        // This size is known sooner, so the processor can start on the next instruction meanwhile.
        let size = self.shapes.size(bits);
        let id = self.guesses.get(self.shapes.guess(bits)?);
        let found = self.stencil(id)?.fit(bits)?;
        (found.size == size).then_some(Found { size, ..found })
    }

    #[inline]
    fn window(&self, code: &[u8]) -> Option<u128> {
        let wave = WAVE64 * u128::from(self.target.wave_size() == 64);
        Some(u128::from_le_bytes(*code.first_chunk::<WINDOW>()?) & !WAVE64 | wave)
    }

    #[inline]
    fn stencil(&self, id: StencilId) -> Option<&Stencil> {
        self.stencils.get(usize::from(id).wrapping_sub(1))
    }

    #[cold]
    fn search(&mut self, code: &[u8]) -> Option<Found> {
        let bits = self.window(code)?;
        let hash = self.shapes.hash(bits);
        let known = hash.and_then(|hash| Some((hash, self.known(hash, bits).ok()?)));
        let (hash, found) = known.or_else(|| self.find_afresh(code, bits))?;
        self.guesses.set(hash, found.id);
        Some(found)
    }

    /// The stencil for `bits` among those of the shape `hash`, or else the hash for a new one.
    fn known(&self, mut hash: u64, bits: u128) -> Result<Found, u64> {
        for _ in 0..MOST_REFINEMENTS {
            let stencil = self.ids.get(&hash).and_then(|&id| self.stencil(id));
            let stencil = stencil.ok_or(hash)?;
            if let Some(found) = stencil.fit(bits) {
                return Ok(found);
            }
            // Its text has something that the shape leaves out, such as a literal of a double.
            hash = shape::refine(hash, bits & stencil.mask);
        }
        Err(hash)
    }

    /// The hash of the shape of `code`, and its stencil.
    fn find_afresh(&mut self, code: &[u8], bits: u128) -> Option<(u64, Found)> {
        let instruction = self.target.decode(code)?;
        if instruction.bytes().len() > MOST_BYTES || instruction.may_be_prefix() {
            return None;
        }
        let shape = self.shapes.learn(&instruction, bits)?;
        let (hash, holes) = match holes::of(&instruction) {
            Some(holes) => (shape, holes),
            None => {
                let own = bits & (holes::bytes(instruction.size) | WAVE64);
                (shape::refine(!shape, own), Default::default())
            }
        };
        let found = match self.known(hash, bits) {
            Ok(found) => found,
            Err(hash) => self.add(hash, &instruction, bits, &holes)?,
        };
        Some((shape, found))
    }

    fn add(
        &mut self,
        hash: u64,
        instruction: &Instruction,
        bits: u128,
        holes: &[holes::Hole],
    ) -> Option<Found> {
        let id = StencilId::try_from(self.stencils.len() + 1)
            .ok()
            .filter(|&id| id < StencilId::MAX)?;
        let (pieces, free) = self.pieces.cut(&self.printer, instruction, holes)?;
        let course = match (instruction.branch_distance(), instruction.encoding()) {
            (Some(_), "SOPP") => Course::Branch,
            (None, "SOP1") if instruction.mnemonic().contains("pc_") => Course::Other,
            (Some(_), _) => Course::Other,
            (None, _) => Course::Plain,
        };
        let (mask, found) = (
            holes::bytes(instruction.size) & !free | WAVE64,
            Found {
                id,
                size: instruction.size,
                course,
            },
        );
        self.stencils.push(Stencil {
            mask,
            bits: bits & mask,
            found,
            pieces,
        });
        self.ids.insert(hash, id);
        Some(found)
    }

    /// The stencil numbered `id`, if there is one.
    #[inline]
    pub fn get(&self, id: StencilId) -> Option<Found> {
        Some(self.stencil(id)?.found)
    }

    /// Appends the instruction at the start of `code`, for which `id` was found. Returns `false`,
    /// and appends nothing, if a hole has a value that takes more than a stencil.
    #[inline]
    pub fn write(&mut self, id: StencilId, code: &[u8], out: &mut Vec<u8>) -> bool {
        let pieces = self.stencil(id).map(|stencil| stencil.pieces);
        let length = pieces
            .zip(code.first_chunk())
            .zip(self.run.first_chunk_mut());
        let length = length.and_then(|((pieces, code), line)| self.pieces.fill(pieces, code, line));
        out.extend_from_slice(&self.run[..length.unwrap_or(0)]);
        length.is_some()
    }

    /// Appends the text of the branch `id` up to its target.
    #[inline]
    pub fn write_branch(&self, id: StencilId, out: &mut Vec<u8>) {
        if let Some(stencil) = self.stencil(id) {
            self.pieces.write_start(stencil.pieces, out);
        }
    }

    /// Appends indented lines for the instructions of `code` from the offset `start` on, as long as
    /// they are [`Course::Plain`] and end by `end`. `ids` has the stencil that was found for each
    /// dword. Returns the offset that it has reached, which may be short of that.
    pub fn write_lines(
        &mut self,
        code: &[u8],
        ids: &[StencilId],
        (start, end): (usize, usize),
        out: &mut Vec<u8>,
    ) -> usize {
        let (mut offset, mut length) = (start, 0);
        while let Some(stencil) = ids
            .get(offset / 4)
            .and_then(|&id| self.stencil(id))
            .copied()
            && let next = offset + usize::from(stencil.found.size)
            && next <= end
            && stencil.found.course == Course::Plain
            && let Some(window) = code[offset..].first_chunk()
            && let Some(line) = self
                .run
                .get_mut(length + 2..)
                .and_then(<[u8]>::first_chunk_mut)
            && let Some(text) = self.pieces.fill(stencil.pieces, window, line)
        {
            line[text] = b'\n';
            self.run[length..length + 2].fill(b' ');
            (offset, length) = (next, length + text + 3);
        }
        out.extend_from_slice(&self.run[..length]);
        offset
    }
}
