//! Compiled code with its waits and NOPs taken out, and put back by `--insert-waits`.
//!
//! What is unfinished at a barrier is counted here, with none of the checker's rules.

use anyhow::Result;
use gpuasm_amdgpu::{Flow, Instruction};
use gpuasm_hsaco::{CodeObject, Function};

use crate::source::{Source, build, is_wait, mnemonic};

/// For loads, LDS and stores: a count.
type Counts = [u8; 3];
const ANY: u8 = 63;

/// Pairs are the compiler's number and ours.
#[derive(Default)]
pub struct Tally {
    pub waits: [usize; 2],
    pub barriers: usize,
    pub weaker: usize,
    /// The wait states of `s_nop`.
    pub states: [usize; 2],
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.waits = [0, 1].map(|side| self.waits[side] + other.waits[side]);
        self.states = [0, 1].map(|side| self.states[side] + other.states[side]);
        self.barriers += other.barriers;
        self.weaker += other.weaker;
    }
}

/// The tally, and what is wrong.
pub fn run(source: &Source) -> Result<(Tally, Vec<String>)> {
    let mut is_gone = vec![false; source.lines.len()];
    for at in source.functions.iter().flat_map(|(lines, _)| lines.clone()) {
        let mnemonic = mnemonic(&source.lines[at]);
        is_gone[at] = is_wait(mnemonic) || mnemonic == "s_nop";
    }
    let lines = || source.lines.iter().map(String::as_str);
    let theirs = build(lines(), false)?;
    let ours = build(
        lines()
            .zip(is_gone)
            .filter(|(_, is_gone)| !is_gone)
            .map(|(line, _)| line),
        true,
    )?;
    let mut wrong: Vec<_> = ours
        .hazards
        .iter()
        .map(|hazard| format!("with waits inserted: {}", hazard.report))
        .collect();

    let objects = [
        CodeObject::parse(&theirs.bytes)?,
        CodeObject::parse(&ours.bytes)?,
    ];
    let mut tally = Tally::default();
    for (theirs, ours) in objects[0].functions()?.iter().zip(&objects[1].functions()?) {
        let codes = [decode(theirs), decode(ours)];
        for (side, code) in codes.iter().enumerate() {
            let is_nop = |(_, instruction): &&(i64, Instruction)| instruction.mnemonic() == "s_nop";
            let end = code.len() - code.iter().rev().take_while(is_nop).count();
            tally.waits[side] += code
                .iter()
                .filter(|(_, instruction)| is_wait(instruction.mnemonic()))
                .count();
            tally.states[side] += code[..end]
                .iter()
                .filter(is_nop)
                .map(|(_, nop)| nop.immediate().unwrap_or(0) as usize + 1)
                .sum::<usize>();
        }
        let unfinished = unfinished(&codes[1]);
        for (their, our) in barriers(&codes[0]).zip(barriers(&codes[1])) {
            let before = codes[0][..their]
                .iter()
                .rev()
                .map(|(_, instruction)| instruction);
            let before =
                before.take_while(|instruction| instruction.mnemonic().starts_with("s_wait"));
            let waited = before.fold([ANY; 3], |counts, wait| least(counts, waited(wait)));
            tally.barriers += 1;
            if least(unfinished[our], waited) != unfinished[our] {
                tally.weaker += 1;
                wrong.push(format!(
                    "{}+{:#x}: the compiler waits for {waited:?} loads, LDS operations and stores, and {:?} may be left",
                    theirs.name.escape_ascii(), codes[0][their].0, unfinished[our]
                ));
            }
        }
    }
    Ok((tally, wrong))
}

fn decode(function: &Function) -> Vec<(i64, Instruction)> {
    let (mut code, mut offset) = (Vec::new(), 0);
    while let Some(instruction) = function.target.decode(&function.code[offset..]) {
        code.push((offset as i64, instruction));
        offset += instruction.bytes().len();
    }
    code
}

fn barriers(code: &[(i64, Instruction)]) -> impl Iterator<Item = usize> {
    (0..code.len()).filter(|&at| matches!(code[at].1.mnemonic(), "s_barrier" | "s_barrier_signal"))
}

fn least(first: Counts, second: Counts) -> Counts {
    [0, 1, 2].map(|counter| first[counter].min(second[counter]))
}

fn waited(instruction: &Instruction) -> Counts {
    let [high, low] = (instruction.immediate().unwrap_or(0) as u16).to_be_bytes();
    match instruction.mnemonic() {
        "s_waitcnt" => {
            let text = instruction.to_string();
            let count = |name| {
                text.split_once(name)
                    .and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok())
            };
            [count("vmcnt("), count("lgkmcnt("), None].map(|count| count.unwrap_or(ANY))
        }
        "s_wait_loadcnt" => [low, ANY, ANY],
        "s_wait_dscnt" => [ANY, low, ANY],
        "s_waitcnt_vscnt" | "s_wait_storecnt" => [ANY, ANY, low],
        "s_wait_loadcnt_dscnt" => [high, low, ANY],
        "s_wait_storecnt_dscnt" => [ANY, low, high],
        _ => [ANY; 3],
    }
}

/// What an instruction adds to each count.
fn issued(instruction: &Instruction) -> Counts {
    let (name, generation) = (instruction.mnemonic(), instruction.target().generation());
    let is_vector = matches!(
        instruction.encoding(),
        "FLAT" | "MUBUF" | "MTBUF" | "MIMG" | "VBUFFER" | "VIMAGE"
    );
    let is_access = is_vector && !name.contains("inv") && !name.contains("_wb");
    let returns = || {
        instruction
            .registers()
            .iter()
            .any(|used| used.role != gpuasm_amdgpu::Role::Read)
    };
    let is_store = is_access && generation >= 10 && !name.contains("_load") && !returns();
    // gfx8 reaches global memory by flat instructions, which then leave LDS alone.
    let is_lds = name.starts_with("ds_") || name.starts_with("flat_") && generation > 8;
    [
        is_access && !is_store,
        is_lds || instruction.encoding() == "SMEM" && generation < 12,
        is_store,
    ]
    .map(u8::from)
}

/// For each instruction, the most operations that can be unfinished before it.
fn unfinished(code: &[(i64, Instruction)]) -> Vec<Counts> {
    let mut before = vec![None::<Counts>; code.len()];
    let mut work = vec![(0, [0; 3]); usize::from(barriers(code).next().is_some())];
    while let Some((at, counts)) = work.pop() {
        let Some(known) = before.get_mut(at) else {
            continue;
        };
        let counts =
            [0, 1, 2].map(|counter| counts[counter].max(known.unwrap_or_default()[counter]));
        if known.replace(counts) == Some(counts) {
            continue;
        }
        let (offset, instruction) = &code[at];
        // A count that grows in a loop is simply many.
        let add = |count: u8, more: u8| {
            if more > 0 && count >= 8 {
                ANY
            } else {
                count + more
            }
        };
        let (left, more) = (least(counts, waited(instruction)), issued(instruction));
        let after = [0, 1, 2].map(|counter| add(left[counter], more[counter]));
        match instruction.flow() {
            Flow::Next => work.push((at + 1, after)),
            Flow::Call { .. } => work.push((at + 1, [0, 0, after[2]])),
            Flow::Jump {
                distance,
                conditional,
            } => {
                work.extend(
                    code.binary_search_by_key(&(offset + distance), |placed| placed.0)
                        .map(|to| (to, after)),
                );
                work.extend(conditional.then_some((at + 1, after)));
            }
            Flow::Indirect { .. } | Flow::Stop => {}
        }
    }
    before.into_iter().map(Option::unwrap_or_default).collect()
}
