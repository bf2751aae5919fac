//! Choosing banks for the names that VOPD pairs use, whose halves must not meet in one.

use gpuasm_amdgpu::Tuple;

pub const BANKS: u16 = 4;
/// Choices that are tried for each name before the search gives up.
const PATIENCE: usize = 256;

type Rule = ([Tuple; 2], u16);

/// The bank of the first register of each name that `rules` mention, or a name that has none.
/// `alignments` are those of all names.
pub fn choose(rules: &[Rule], alignments: &[usize]) -> Result<Vec<Option<u16>>, usize> {
    let mut own = vec![Vec::new(); alignments.len()];
    for rule in rules {
        names(rule).for_each(|name| own[name].push(rule));
    }
    // With neighbours in a row, a wrong choice shows soon.
    let (mut order, mut is_listed) = (Vec::new(), vec![false; own.len()]);
    let mut next = 0;
    for root in (0..own.len()).filter(|&name| !own[name].is_empty()) {
        order.extend((!std::mem::replace(&mut is_listed[root], true)).then_some(root));
        while let Some(&name) = order.get(next) {
            let neighbours = own[name].iter().flat_map(|rule| names(rule));
            order.extend(neighbours.filter(|&name| !std::mem::replace(&mut is_listed[name], true)));
            next += 1;
        }
    }

    let (mut banks, mut tried) = (vec![None; own.len()], vec![0; order.len()]);
    let (mut depth, mut deepest) = (0, 0);
    for _ in 0..=PATIENCE * order.len() {
        let Some(&name) = order.get(depth) else {
            return Ok(banks);
        };
        deepest = deepest.max(depth);
        if tried[depth] == BANKS {
            (banks[name], tried[depth]) = (None, 0);
            depth = depth.checked_sub(1).ok_or(order[deepest])?;
            continue;
        }
        // Each starts with another bank, so that all banks fill alike.
        let bank = (tried[depth] + depth as u16 % BANKS) % BANKS;
        (banks[name], tried[depth]) = (Some(bank), tried[depth] + 1);
        if usize::from(bank) % alignments[name] == 0
            && own[name].iter().all(|rule| holds(rule, &banks))
        {
            depth += 1;
        }
    }
    Err(order[deepest])
}

fn names(rule: &Rule) -> impl Iterator<Item = usize> + use<> {
    rule.0
        .into_iter()
        .filter_map(|tuple| Some(tuple.name? as usize))
}

fn holds((tuples, count): &Rule, banks: &[Option<u16>]) -> bool {
    let [x, y] = tuples.map(|tuple| {
        let first = tuple.name.map_or(Some(0), |name| banks[name as usize]);
        let parts = first
            .into_iter()
            .flat_map(|first| (0..tuple.count.into()).map(move |part| first + tuple.index + part));
        parts.fold(0, |used, register| used | 1 << (register % count))
    });
    x & y == 0
}
