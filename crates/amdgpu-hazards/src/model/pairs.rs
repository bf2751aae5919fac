//! `rules/pairs.txt`.

use gpuasm_amdgpu::Target;

use super::classes::{Classes, Expression};
use super::{Line, mask_of, read_lines};
use crate::facts::Tags;

/// What distances are counted in.
const UNITS: [&str; 3] = ["states", "valu", "trans"];
/// No rule asks for a distance as long as this.
const FARTHEST: usize = 32;

/// The operands that have some tags and lack others.
#[derive(Clone, Copy, Default)]
pub struct Selector {
    pub wanted: Tags,
    unwanted: Tags,
}

impl Selector {
    /// Whether all that it selects is in a footprint, as hardware registers and the mask of the lanes are not.
    fn is_marked(self) -> bool {
        let marked = [
            Tags::VECTOR,
            Tags::VGPR,
            Tags::AGPR,
            Tags::SCALAR,
            Tags::ACCUMULATOR,
            Tags::WRITTEN,
            Tags::DATA,
        ];
        !self.wanted.has(Tags::SETTING) && marked.into_iter().any(|tag| self.wanted.has(tag))
    }

    #[inline]
    pub fn selects(self, tags: Tags) -> bool {
        tags.0 & (self.wanted.0 | self.unwanted.0) == self.wanted.0
    }
}

/// One of the two instructions of a rule.
pub struct Side {
    pub is: Expression,
    pub operands: Option<Selector>,
}

/// How the two operands lie to each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Overlapping,
    Same,
    Partly,
}

/// Two instructions that must be kept apart.
pub struct Pair {
    pub source: &'static str,
    pub first: Side,
    /// The classes that the first must be in besides.
    pub first_classes: u128,
    pub second: Side,
    /// In each of [`UNITS`], the distance that is enough.
    pub distance: [Option<u8>; 3],
    pub relation: Relation,
    pub other_opcode: bool,
    pub apart: bool,
    pub until: Expression,
    pub cure: Option<&'static str>,
    pub leads: bool,
    pub doubted: bool,
}

/// The pairs of one target.
pub struct Pairs {
    pub pairs: Vec<Pair>,
    /// For each unit and distance: the pairs for which it is not enough.
    too_near: [[u128; FARTHEST]; 3],
    /// Those whose first instruction is found by the pair before.
    pub led: u128,
    pub doubted: u128,
    /// Those that can hold for instructions whose footprints lie apart.
    pub unmarked: u128,
}

impl Pairs {
    pub fn new(target: Target, classes: &mut Classes) -> Self {
        let mut pairs = Vec::new();
        read_lines(include_str!("../../rules/pairs.txt"), target, |line| {
            let distances = line.fields().nth(2)?;
            if !distances.contains('=') {
                pairs.push(read_pair(line, read_distance(distances)?, 0, classes)?);
            }
            for (class, states) in distances.split(' ').filter_map(|case| case.split_once('=')) {
                let class = Some(classes.named(class)).filter(|&class| class != 0)?;
                pairs.push(read_pair(
                    line,
                    [Some(states.parse().ok()?), None, None],
                    class,
                    classes,
                )?);
            }
            (pairs.len() <= 128).then_some(())
        });
        let too_near = |unit: usize, distance: usize| {
            mask_of(&pairs, |pair| {
                pair.distance[unit].is_none_or(|enough| distance < enough.into())
            })
        };
        Self {
            too_near: [0, 1, 2]
                .map(|unit| std::array::from_fn(|distance| too_near(unit, distance))),
            led: mask_of(&pairs, |pair| pair.leads) << 1,
            doubted: mask_of(&pairs, |pair| pair.doubted),
            unmarked: mask_of(&pairs, |pair| {
                let is_marked = |side: &Side| side.operands.is_some_and(Selector::is_marked);
                !is_marked(&pair.first) || !is_marked(&pair.second)
            }),
            pairs,
        }
    }

    /// The pairs for which these distances are not enough.
    #[inline]
    pub fn too_near(&self, distances: [u8; 3]) -> u128 {
        let of = |unit: usize| self.too_near[unit][usize::from(distances[unit]).min(FARTHEST - 1)];
        of(0) & of(1) & of(2)
    }
}

fn read_distance(text: &str) -> Option<[Option<u8>; 3]> {
    let mut distance = [None; 3];
    for part in text.split(", ").filter(|part| *part != "always") {
        let (count, unit) = part.split_once(' ')?;
        distance[UNITS.iter().position(|known| *known == unit)?] = Some(count.parse().ok()?);
    }
    Some(distance)
}

fn read_side(text: &'static str, classes: &mut Classes) -> Option<Side> {
    let (is, tags) = text.split_once(':').unwrap_or((text, ""));
    let mut operands = None::<Selector>;
    for tag in tags.split_whitespace() {
        let selector = operands.get_or_insert_default();
        match tag.strip_prefix('!') {
            Some(tag) => selector.unwanted |= Tags::named(tag)?,
            None => selector.wanted |= Tags::named(tag)?,
        }
    }
    Some(Side {
        is: classes.expression(is)?,
        operands,
    })
}

fn read_pair(
    line: Line,
    distance: [Option<u8>; 3],
    first_classes: u128,
    classes: &mut Classes,
) -> Option<Pair> {
    let mut fields = line.fields();
    let mut pair = Pair {
        source: line.source,
        first: read_side(fields.next()?, classes)?,
        first_classes,
        second: read_side(fields.next()?, classes)?,
        distance,
        relation: Relation::Overlapping,
        other_opcode: false,
        apart: false,
        until: Expression::default(),
        cure: None,
        leads: false,
        doubted: false,
    };
    for option in fields.skip(1) {
        match option.split_once(' ').unwrap_or((option, "")) {
            ("same", "") => pair.relation = Relation::Same,
            ("partly", "") => pair.relation = Relation::Partly,
            ("other-opcode", "") => pair.other_opcode = true,
            ("apart", "") => pair.apart = true,
            ("leads", "") => pair.leads = true,
            ("doubted", "") => pair.doubted = true,
            ("until", ends) => pair.until = classes.expression(ends)?,
            ("cure", text) => pair.cure = Some(text),
            _ => return None,
        }
    }
    let can_end = pair.cure.is_some() || pair.leads || distance[0].or(distance[1]).is_some();
    (can_end && !line.source.is_empty()).then_some(pair)
}
