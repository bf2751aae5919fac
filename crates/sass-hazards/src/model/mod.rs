//! The latency model: classes of instructions, and the cycles between them on each architecture.
//!
//! It is public for the tool that derives it.

mod classes;

use std::fmt;
use std::sync::OnceLock;

use gpuasm_sass::{File, Target};

pub(crate) use classes::{Barrier, CLASSES, Scope, Signal};
pub use classes::{Class, ClassId};

/// The model of each architecture, by the first target that has it.
const ARCHITECTURES: &[(u32, &str)] = &[
    (70, include_str!("../../model/sm_70.txt")),
    (75, include_str!("../../model/sm_75.txt")),
    (80, include_str!("../../model/sm_80.txt")),
    (86, include_str!("../../model/sm_86.txt")),
    (87, include_str!("../../model/sm_87.txt")),
    (89, include_str!("../../model/sm_89.txt")),
    (90, include_str!("../../model/sm_90.txt")),
    (100, include_str!("../../model/sm_100.txt")),
    (101, include_str!("../../model/sm_101.txt")),
    (103, include_str!("../../model/sm_103.txt")),
    (107, include_str!("../../model/sm_107.txt")),
    (110, include_str!("../../model/sm_110.txt")),
    (120, include_str!("../../model/sm_120.txt")),
];

/// No fixed latency is longer than this.
pub const LONGEST_LATENCY: u8 = 48;

/// No register or predicate that is written at a fixed latency can be read sooner than this.
pub const SHORTEST_LATENCY: u8 = 2;

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split('#').next())
        .filter(|line| !line.trim().is_empty())
}

/// The order of two accesses to one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hazard {
    /// A read after a write.
    Raw,
    /// A write after a write.
    Waw,
    /// A write after a read.
    War,
}

impl Hazard {
    /// Every hazard.
    pub const ALL: [Self; 3] = [Self::Raw, Self::Waw, Self::War];

    /// Its name in the model.
    pub fn name(self) -> &'static str {
        ["raw", "waw", "war"][self as usize]
    }

    #[inline]
    pub(crate) fn between(first_writes: bool, second_writes: bool) -> Option<Self> {
        match (first_writes, second_writes) {
            (true, false) => Some(Self::Raw),
            (true, true) => Some(Self::Waw),
            (false, true) => Some(Self::War),
            (false, false) => None,
        }
    }
}

/// The operands of one class whose timing can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// Any other.
    Plain,
    /// The third source, in classes with the trait `addend`.
    Addend,
    /// The upper half of a result or an addend, in classes with the trait `halves`.
    High,
    /// The guard.
    Guard,
}

const ROLES: [&str; 4] = ["", ".addend", ".high", ".guard"];

/// A kind of operand of a class of instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(u16);

impl Port {
    #[inline]
    pub(crate) fn new(class: ClassId, role: Role) -> Self {
        Self((class.index() * ROLES.len() + role as usize) as u16)
    }

    /// The class.
    pub fn class(self) -> ClassId {
        ClassId((usize::from(self.0) / ROLES.len()) as u8)
    }

    /// The kind of operand.
    pub fn role(self) -> Role {
        [Role::Plain, Role::Addend, Role::High, Role::Guard][usize::from(self.0) % ROLES.len()]
    }

    fn named(name: &str) -> Self {
        let (class, role) = name.split_at(name.find('.').unwrap_or(name.len()));
        let class = CLASSES.by_name[class];
        Self(
            Self::new(class, Role::Plain).0
                + ROLES
                    .iter()
                    .position(|&known| known == role)
                    .expect("a role") as u16,
        )
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.class().class().name,
            ROLES[self.role() as usize]
        )
    }
}

/// The cycles from one instruction's issue to another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Latency {
    /// This many are enough. Computed control codes give them.
    pub safe: u8,
    /// Fewer than this are too few, and are reported. 0 where that is not known.
    pub least: u8,
}

/// The latencies from one port to all others.
#[derive(Clone)]
struct Row {
    each: Vec<Latency>,
    longest: Latency,
}

/// How a class behaves on one architecture.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    /// Whether its results need a scoreboard.
    pub variable: bool,
    /// Whether its own queue takes its results after a fixed latency all the same. Such code runs
    /// on chips with a fast unit and on chips with a shared slow one.
    pub forwards: bool,
    /// Whether ptxas gives it scoreboards in some kernels only, and stalls in the others.
    pub optional: bool,
    /// Whether the model has seen that, so that the lack of one is reported.
    pub known: bool,
    /// The least stall that it is given.
    pub stall: u8,
}

/// The latencies of one architecture.
pub struct Model {
    timings: Vec<Timing>,
    /// For each class, the classes that ptxas keeps some cycles away from it.
    gaps: Vec<Vec<(ClassId, u8)>>,
    ports: usize,
    /// An index into `rows` for each hazard, file and first port.
    row_of: Vec<u16>,
    rows: Vec<Row>,
}

impl Model {
    /// The model of `target`. Its text is read when it is first asked for.
    pub fn of(target: Target) -> &'static Self {
        Self::at(Self::index(target.sm()))
    }

    fn at(index: usize) -> &'static Self {
        static MODELS: [OnceLock<Model>; ARCHITECTURES.len()] =
            [const { OnceLock::new() }; ARCHITECTURES.len()];
        MODELS[index].get_or_init(|| Self::parse(ARCHITECTURES[index].1))
    }

    /// Whether code for `target` also runs on a later GPU on which `class` needs scoreboards.
    pub(crate) fn is_variable_later(target: Target, class: ClassId) -> bool {
        let mut later = (Self::index(target.sm()) + 1..ARCHITECTURES.len())
            .take_while(|&index| ARCHITECTURES[index].0 / 10 == target.sm() / 10);
        !target.name().ends_with('a') && later.any(|index| Self::at(index).is_variable(class))
    }

    /// The number of the first target that has the same model as `sm`.
    pub fn architecture(sm: u32) -> u32 {
        ARCHITECTURES[Self::index(sm)].0
    }

    fn index(sm: u32) -> usize {
        ARCHITECTURES
            .partition_point(|&(first, _)| first <= sm)
            .saturating_sub(1)
    }

    /// Reads a model. It panics on text that `cargo xtask latencies` did not write.
    pub fn parse(text: &str) -> Self {
        const UNSEEN_STALL: u8 = 15;
        let ports = CLASSES.all.len() * ROLES.len();
        let unseen = |class: &Class| Timing {
            variable: class.variable,
            forwards: false,
            optional: false,
            known: class.variable && class.name != "unknown",
            stall: UNSEEN_STALL,
        };
        let row = |(safe, least)| Row {
            each: vec![Latency { safe, least }; ports],
            longest: Latency { safe, least },
        };
        let unseen_rows = [
            (0, 0),
            (UNSEEN_STALL, 0),
            (LONGEST_LATENCY, 0),
            (UNSEEN_STALL, SHORTEST_LATENCY),
            (LONGEST_LATENCY, SHORTEST_LATENCY),
        ];
        let mut model = Self {
            timings: CLASSES.all.iter().map(unseen).collect(),
            gaps: vec![Vec::new(); CLASSES.all.len()],
            ports,
            row_of: vec![0; Hazard::ALL.len() * File::ALL.len() * ports],
            rows: unseen_rows.map(row).into(),
        };
        for line in lines(text) {
            let mut words = line.split_ascii_whitespace();
            let mut word = || words.next().expect("a whole line");
            let kind = word();
            if let Some(hazard) = Hazard::ALL.into_iter().find(|hazard| hazard.name() == kind) {
                let file = word();
                let file = File::ALL
                    .into_iter()
                    .find(|known| known.prefix() == file)
                    .expect("a register file");
                let (key, second) = (model.key(hazard, file, Port::named(word())), word());
                let [safe, least] =
                    [word(), word()].map(|cycles| cycles.parse().expect("a number of cycles"));
                let latency = Latency { safe, least };
                if second == "*" {
                    model.row_of[key] = model.rows.len() as u16;
                    model.rows.push(Row {
                        each: vec![latency; ports],
                        longest: latency,
                    });
                } else {
                    let row = &mut model.rows[usize::from(model.row_of[key])];
                    match ROLES
                        .iter()
                        .position(|&role| second.strip_prefix('*') == Some(role))
                    {
                        Some(role) => row
                            .each
                            .iter_mut()
                            .skip(role)
                            .step_by(ROLES.len())
                            .for_each(|each| *each = latency),
                        None => row.each[usize::from(Port::named(second).0)] = latency,
                    }
                    row.longest = Latency {
                        safe: safe.max(row.longest.safe),
                        least: least.max(row.longest.least),
                    };
                }
            } else if kind == "gap" {
                let [first, second] = [word(), word()].map(|name| CLASSES.by_name[name]);
                model.gaps[first.index()]
                    .push((second, word().parse().expect("a number of cycles")));
            } else {
                let class = Port::named(word()).class();
                let stall = word().parse().expect("a stall");
                let has = |flag| words.clone().any(|word| word == flag);
                model.timings[class.index()] = Timing {
                    variable: kind == "variable",
                    forwards: has("forwards"),
                    optional: has("optional"),
                    known: class != ClassId::UNKNOWN,
                    stall,
                };
            }
        }
        // A result of which nothing is known is given all the time that any could take.
        let timed: Vec<_> = (0..ports as u16)
            .map(Port)
            .filter(|port| model.is_timed(port.class()))
            .collect();
        for port in timed {
            for file in File::ALL {
                let [raw, waw, war] = Hazard::ALL.map(|hazard| model.key(hazard, file, port));
                let matrix = port.class().class().matrix && file == File::General;
                let timing = model.timing(port.class());
                let is_vector_result = timing.known
                    && !timing.variable
                    && matches!(file, File::General | File::Predicate);
                if model.row_of[raw] == 0 {
                    model.row_of[raw] = 1 + u16::from(matrix) + 2 * u16::from(is_vector_result);
                }
                if model.row_of[waw] == 0 {
                    model.row_of[waw] = 1 + u16::from(matrix);
                }
                if model.row_of[war] == 0 {
                    model.row_of[war] = u16::from(matrix);
                }
            }
        }
        model
    }

    #[inline]
    fn key(&self, hazard: Hazard, file: File, first: Port) -> usize {
        (hazard as usize * File::ALL.len() + file as usize) * self.ports + usize::from(first.0)
    }

    #[inline]
    fn row(&self, hazard: Hazard, file: File, first: Port) -> &Row {
        &self.rows[usize::from(self.row_of[self.key(hazard, file, first)])]
    }

    /// The cycles between two accesses to a register of `file`.
    #[inline]
    pub fn latency(&self, hazard: Hazard, file: File, first: Port, second: Port) -> Latency {
        self.row(hazard, file, first).each[usize::from(second.0)]
    }

    /// The most cycles after an access that another may have to keep away.
    #[inline]
    pub(crate) fn longest(&self, written: bool, file: File, first: Port) -> Latency {
        let longest = |hazard| self.row(hazard, file, first).longest;
        let (one, other) = if written {
            (longest(Hazard::Raw), longest(Hazard::Waw))
        } else {
            return longest(Hazard::War);
        };
        Latency {
            safe: one.safe.max(other.safe),
            least: one.least.max(other.least),
        }
    }

    #[inline]
    pub(crate) fn timing(&self, class: ClassId) -> Timing {
        self.timings[class.index()]
    }

    #[inline]
    pub(crate) fn gaps(&self, class: ClassId) -> &[(ClassId, u8)] {
        &self.gaps[class.index()]
    }

    /// Whether the results of `class` need stalls.
    pub fn is_timed(&self, class: ClassId) -> bool {
        let timing = self.timing(class);
        !timing.variable || timing.forwards || timing.optional
    }

    /// Whether the results of `class` need a scoreboard.
    pub fn is_variable(&self, class: ClassId) -> bool {
        self.timing(class).variable
    }
}
