//! Adding what the analyses find missing, one kind after the other.

use gpuasm_amdgpu::Instruction;
use gpuasm_flow::{Graph, Transfer, TransferKind};
use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, Special};
use crate::code::{Code, Purpose, View};
use crate::{counters, forwarding, pairs, scalars, spans};

/// A cure can be half of another pair, and so need one itself.
const MOST_ROUNDS: usize = 4;

/// A change at one instruction. A branch to that instruction must lead to the inserted ones.
#[derive(Clone, Debug)]
pub struct Edit {
    /// Its position.
    pub at: usize,
    /// Its offset in bytes.
    pub offset: usize,
    /// What goes before it.
    pub inserted: Vec<Instruction>,
    /// Whether it goes away. Only an `s_delay_alu` or an `s_clause` does.
    pub removes: bool,
}

/// Where an instruction of the mended code comes from.
#[derive(Clone, Copy)]
struct Origin {
    /// The given instruction that it is, or that it stands before.
    at: u32,
    /// Its index among the made instructions, if it is one.
    made: Option<u32>,
}

/// What happens before a position: a statement is inserted, or else the instruction there is removed.
type Change = (usize, Option<String>);

struct Mender<'m> {
    catalog: &'m mut Catalog,
    code: Code,
    origins: Vec<Origin>,
    /// Each distinct statement that has been inserted, and its operation.
    made: Vec<(Instruction, u32)>,
    indices: FxHashMap<String, Option<u32>>,
}

pub fn mend(catalog: &mut Catalog, given: &Code, offsets: &[u32]) -> Vec<Edit> {
    let origins = (0..given.ops.len() as u32)
        .map(|at| Origin { at, made: None })
        .collect();
    let mut mender = Mender {
        catalog,
        code: given.clone(),
        origins,
        made: Vec::new(),
        indices: FxHashMap::default(),
    };
    // Waits come first, since they count as wait states.
    mender.insert(|view| {
        let gaps = counters::find(view, Purpose::Mend).into_iter();
        gaps.map(|gap| (gap.at, gap.waits.statements(view.catalog.target)))
            .collect()
    });
    mender.insert(|view| {
        scalars::find(view, Purpose::Mend)
            .iter()
            .map(|gap| (gap.at, vec![gap.statement()]))
            .collect()
    });
    mender.insert(|view| {
        Vec::from_iter(
            forwarding::find(view)
                .into_iter()
                .map(|at| (at, vec![forwarding::CURE.to_owned()])),
        )
    });
    for _ in 0..MOST_ROUNDS {
        let has_changed = mender.insert(|view| {
            let kinds = || (0..view.code.ops.len()).map(|at| view.kind(at));
            let (firsts, seconds) = kinds().fold(
                (view.catalog.model.pairs.led, 0),
                |(firsts, seconds), kind| (firsts | kind.first, seconds | kind.second),
            );
            // Where `s_set_vgpr_msb` is in play, the same name may be two registers in one move.
            let renames = kinds().any(|kind| kind.special == Special::HighBits);
            let gaps = pairs::find(view, firsts & seconds)
                .into_iter()
                .map(|gap| (gap.at, gap.statements(view)));
            let is_safe = |statement: &String| !renames || !statement.starts_with("v_mov");
            gaps.filter(|(_, statements)| statements.iter().all(is_safe))
                .collect()
        });
        if !has_changed {
            break;
        }
    }
    // A new `s_clause` moves what a delay counts.
    for special in [Special::Clause, Special::Delay] {
        let (view, mut changes) = (mender.view(), Vec::new());
        for at in (0..view.code.ops.len()).filter(|&at| view.kind(at).special == special) {
            if let Some(statements) = spans::renewal(view, at) {
                changes.push((at, None));
                changes.extend(
                    statements
                        .into_iter()
                        .map(|(at, statement)| (at, Some(statement))),
                );
            }
        }
        mender.apply(changes);
    }
    mender.edits(offsets)
}

impl Mender<'_> {
    fn view(&self) -> View<'_> {
        View {
            catalog: self.catalog,
            code: &self.code,
        }
    }

    /// Inserts the statements that `find` asks for before each position. Tells whether there were any.
    fn insert(&mut self, find: impl Fn(View) -> Vec<(usize, Vec<String>)>) -> bool {
        let (view, mut changes) = (self.view(), Vec::new());
        for (mut at, statements) in find(view) {
            // An `s_clause` or an `s_delay_alu` stays right before its instruction.
            let start = view.code.graph.range(view.code.graph.block_at(at)).start;
            while at > start
                && matches!(view.kind(at - 1).special, Special::Clause | Special::Delay)
            {
                at -= 1;
            }
            changes.extend(
                statements
                    .into_iter()
                    .map(|statement| (at, Some(statement))),
            );
        }
        let has_changes = !changes.is_empty();
        self.apply(changes);
        has_changes
    }

    /// The index of the made instruction for `statement`.
    fn make(&mut self, statement: String) -> Option<u32> {
        *self
            .indices
            .entry(statement)
            .or_insert_with_key(|statement| {
                let target = self.catalog.target;
                let instruction = target.decode(target.assemble(statement).ok()?.bytes())?;
                self.made
                    .push((instruction, self.catalog.read(instruction.bytes(), 0)));
                Some(self.made.len() as u32 - 1)
            })
    }

    fn apply(&mut self, mut changes: Vec<Change>) {
        if changes.is_empty() {
            return;
        }
        changes.sort_by_key(|change| change.0);
        let length = self.code.ops.len();
        let (mut ops, mut origins) = (
            Vec::with_capacity(length + changes.len()),
            Vec::with_capacity(length + changes.len()),
        );
        // For each old position: where a jump to it leads, and where it is now.
        let mut moved = Vec::with_capacity(length);
        let mut changes = changes.into_iter().peekable();
        for at in 0..length {
            let (start, origin, mut stays) = (ops.len(), self.origins[at], true);
            while let Some((_, statement)) = changes.next_if(|change| change.0 == at) {
                stays &= statement.is_some();
                if let Some(made) = statement.and_then(|statement| self.make(statement)) {
                    ops.push(self.made[made as usize].1);
                    origins.push(Origin {
                        made: Some(made),
                        ..origin
                    });
                }
            }
            moved.push((start, ops.len()));
            if stays {
                ops.push(self.code.ops[at]);
                origins.push(origin);
            }
        }
        for Transfer { at, kind, .. } in &mut self.code.transfers {
            *at = moved[*at].1;
            match kind {
                TransferKind::Jump(targets) => targets
                    .iter_mut()
                    .for_each(|target| *target = moved[*target].0),
                TransferKind::Call(target) => *target = moved[*target].0,
                TransferKind::Return | TransferKind::Stop => {}
            }
        }
        self.code.exits = self
            .code
            .exits
            .iter()
            .map(|(&at, &exit)| (moved[at].1, exit))
            .collect();
        self.code.graph = Graph::new(ops.len(), &self.code.transfers);
        (self.code.ops, self.origins) = (ops, origins);
    }

    fn edits(&self, offsets: &[u32]) -> Vec<Edit> {
        let (mut edits, mut origins) = (Vec::new(), self.origins.iter().peekable());
        for (at, &offset) in offsets.iter().enumerate() {
            let mut edit = Edit {
                at,
                offset: offset as usize,
                inserted: Vec::new(),
                removes: true,
            };
            while let Some(origin) = origins.next_if(|origin| origin.at as usize == at) {
                match origin.made {
                    Some(made) => edit.inserted.push(self.made[made as usize].0),
                    None => edit.removes = false,
                }
            }
            if edit.removes || !edit.inserted.is_empty() {
                edits.push(edit);
            }
        }
        edits
    }
}
