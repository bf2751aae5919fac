//! Turns the text of a latency model into flat tables. The build script uses this file too.

use std::collections::HashMap;

/// No fixed latency is longer than this.
pub const LONGEST_LATENCY: u8 = 48;
/// No register or predicate that is written at a fixed latency can be read sooner than this.
pub const SHORTEST_LATENCY: u8 = 2;
/// The stall and the latency of what the model has not seen.
const UNSEEN_STALL: u8 = 15;

/// The names of hazards, register files and roles, in the order of their enums.
pub const HAZARDS: [&str; 3] = ["raw", "waw", "war"];
pub const FILES: [&str; 5] = ["R", "UR", "P", "UP", "B"];
pub const ROLES: [&str; 5] = ["", ".addend", ".high", ".guard", ".cc"];

/// The flags of a class in [`Tables::timings`].
pub const VARIABLE: u8 = 1;
pub const FORWARDS: u8 = 2;
pub const OPTIONAL: u8 = 4;
pub const KNOWN: u8 = 8;

/// Two bytes: what each table says, or else a little-endian index.
pub type Pair = [u8; 2];

/// What a model needs to know of a class.
pub struct Outline<'a> {
    pub name: &'a str,
    pub variable: bool,
    pub matrix: bool,
}

/// One model. A port is a class and a role, and a latency is its safe and its least cycles.
#[derive(Debug)]
pub struct Tables<T> {
    /// The flags and the least stall of each class.
    pub timings: T,
    /// Where the `gaps` of each class start, and where the last ones end.
    pub gap_starts: T,
    /// A class, and the cycles that it is kept away.
    pub gaps: T,
    /// The classes that issue together, sorted.
    pub pairs: T,
    /// For each hazard, file and first port, where its latencies start in `cells`.
    pub rows: T,
    /// For each second port, its place in a row. Most ports share one.
    pub columns: T,
    pub cells: T,
    /// For a read and then a write, each file and each first port, its longest latencies.
    pub longest: T,
}

impl<T> Tables<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Tables<U> {
        Tables {
            timings: change(self.timings),
            gap_starts: change(self.gap_starts),
            gaps: change(self.gaps),
            pairs: change(self.pairs),
            rows: change(self.rows),
            columns: change(self.columns),
            cells: change(self.cells),
            longest: change(self.longest),
        }
    }
}

/// The lines of `text` that hold more than a comment.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split('#').next())
        .filter(|line| !line.trim().is_empty())
}

/// A model while it is read.
struct Draft<'c> {
    classes: &'c [Outline<'c>],
    timings: Vec<Pair>,
    gaps: Vec<Vec<Pair>>,
    pairs: Vec<Pair>,
    /// For each hazard, file and first port, the latency to each second port.
    rows: Vec<Option<Vec<Pair>>>,
}

impl Draft<'_> {
    fn ports(&self) -> usize {
        self.classes.len() * ROLES.len()
    }

    fn class(&self, name: &str) -> Option<usize> {
        self.classes.iter().position(|class| class.name == name)
    }

    fn port(&self, name: &str) -> Option<usize> {
        let (class, role) = name.split_at(name.find('.').unwrap_or(name.len()));
        Some(self.class(class)? * ROLES.len() + index(&ROLES, role)?)
    }

    fn read(&mut self, words: &[&str]) -> Option<()> {
        match *words {
            ["gap", first, second, cycles] => {
                let (first, second) = (self.class(first)?, self.class(second)?);
                self.gaps[first].push([second as u8, cycles.parse().ok()?]);
            }
            ["pair", first, second] => self
                .pairs
                .push([self.class(first)? as u8, self.class(second)? as u8]),
            [kind @ ("fixed" | "variable"), class, stall, ref flags @ ..] => {
                let class = self.class(class)?;
                let flags = [
                    (kind == "variable", VARIABLE),
                    (flags.contains(&"forwards"), FORWARDS),
                    (flags.contains(&"optional"), OPTIONAL),
                    (class != 0, KNOWN),
                ];
                let flags = flags.iter().filter(|flag| flag.0).map(|flag| flag.1);
                self.timings[class] = [flags.sum(), stall.parse().ok()?];
            }
            [hazard, file, first, second, safe, least] => {
                let kind = index(&HAZARDS, hazard)? * FILES.len() + index(&FILES, file)?;
                let (key, ports) = (kind * self.ports() + self.port(first)?, self.ports());
                let latency = [safe.parse().ok()?, least.parse().ok()?];
                let (start, step) = match second.strip_prefix('*') {
                    Some("") => (0, 1),
                    Some(role) => (index(&ROLES, role)?, ROLES.len()),
                    None => (self.port(second)?, ports),
                };
                let row = self.rows[key].get_or_insert_with(|| vec![[0; 2]; ports]);
                for cell in row.iter_mut().skip(start).step_by(step) {
                    *cell = latency;
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// The latency of a row that no line gives: a result of which nothing is known is given all the
    /// time that any could take.
    fn unseen(&self, key: usize) -> Pair {
        let (kind, class) = (key / self.ports(), key % self.ports() / ROLES.len());
        let (hazard, file) = (HAZARDS[kind / FILES.len()], FILES[kind % FILES.len()]);
        let flags = self.timings[class][0];
        let is_matrix = self.classes[class].matrix && file == "R";
        let is_vector_result = flags & (KNOWN | VARIABLE) == KNOWN && matches!(file, "R" | "P");
        let longest = if is_matrix {
            LONGEST_LATENCY
        } else {
            UNSEEN_STALL
        };
        match hazard {
            _ if flags & (VARIABLE | FORWARDS | OPTIONAL) == VARIABLE => [0, 0],
            "raw" if is_vector_result => [longest, SHORTEST_LATENCY],
            "war" if is_matrix => [UNSEEN_STALL, 0],
            "war" => [0, 0],
            _ => [longest, 0],
        }
    }
}

fn index(names: &[&str], name: &str) -> Option<usize> {
    names.iter().position(|&known| known == name)
}

fn pair(index: usize) -> Result<Pair, String> {
    let index = u16::try_from(index).map_err(|_| "the model is too large for its tables")?;
    Ok(index.to_le_bytes())
}

fn longer(one: Pair, other: Pair) -> Pair {
    [one[0].max(other[0]), one[1].max(other[1])]
}

/// The distinct ones among `all`, and which of those each is.
fn distinct<T: Clone + Eq + std::hash::Hash>(all: impl Iterator<Item = T>) -> (Vec<T>, Vec<usize>) {
    let (mut kinds, mut known) = (Vec::new(), HashMap::new());
    let each = all.map(|item| {
        *known.entry(item).or_insert_with_key(|item| {
            kinds.push(item.clone());
            kinds.len() - 1
        })
    });
    let each = each.collect();
    (kinds, each)
}

impl Tables<Vec<Pair>> {
    /// The tables of the model in `text`. The first of `classes` is that of unknown instructions.
    pub fn compile(text: &str, classes: &[Outline]) -> Result<Self, String> {
        let unseen = |(index, class): (usize, &Outline)| match class.variable {
            true if index == 0 => [VARIABLE, UNSEEN_STALL],
            true => [VARIABLE | KNOWN, UNSEEN_STALL],
            false => [0, UNSEEN_STALL],
        };
        let ports = classes.len() * ROLES.len();
        let mut draft = Draft {
            classes,
            timings: classes.iter().enumerate().map(unseen).collect(),
            gaps: vec![Vec::new(); classes.len()],
            pairs: Vec::new(),
            rows: vec![None; HAZARDS.len() * FILES.len() * ports],
        };
        for line in lines(text) {
            let words: Vec<_> = line.split_ascii_whitespace().collect();
            draft
                .read(&words)
                .ok_or_else(|| format!("`{line}` is no line of a model"))?;
        }

        draft.pairs.sort_unstable();

        // A row that is the same throughout is kept as its one cell.
        let (rows, row_of) = distinct((0..draft.rows.len()).map(|key| {
            draft.rows[key]
                .take()
                .unwrap_or_else(|| vec![draft.unseen(key)])
        }));
        let column = |port: usize| rows.iter().map(|row| row[port % row.len()]).collect();
        let (columns, column_of): (Vec<Vec<Pair>>, _) = distinct((0..ports).map(column));
        let longest: Vec<_> = rows
            .iter()
            .map(|row| row.iter().copied().fold([0, 0], longer))
            .collect();
        let longest =
            |hazard: usize, key: usize| longest[row_of[hazard * FILES.len() * ports + key]];
        let keys = 0..FILES.len() * ports;
        let after_reads = keys.clone().map(|key| longest(2, key));
        let after_writes = keys.map(|key| longer(longest(0, key), longest(1, key)));
        let gap_starts =
            (0..=classes.len()).map(|class| draft.gaps[..class].iter().map(Vec::len).sum());
        let starts = row_of.iter().map(|row| row * columns.len());
        Ok(Self {
            timings: draft.timings,
            gap_starts: gap_starts.map(pair).collect::<Result<_, _>>()?,
            gaps: draft.gaps.concat(),
            pairs: draft.pairs,
            rows: starts.map(pair).collect::<Result<_, _>>()?,
            columns: column_of.into_iter().map(pair).collect::<Result<_, _>>()?,
            cells: (0..rows.len())
                .flat_map(|row| columns.iter().map(move |column| column[row]))
                .collect(),
            longest: after_reads.chain(after_writes).collect(),
        })
    }
}
