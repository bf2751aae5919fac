//! Random kernels must compute the same with their names as with the registers that they are given.

mod common;

use std::collections::HashMap;
use std::fmt::Write;

const LANES: usize = 4;

/// Writes structured code that reads only what every active lane has written.
struct Generator {
    seed: u64,
    text: String,
    names: usize,
}

impl Generator {
    fn below(&mut self, count: usize) -> usize {
        self.seed = self
            .seed
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.seed >> 33) as usize % count
    }

    fn declare(&mut self, directive: &str) -> String {
        self.names += 1;
        self.line(format!("{directive} n_{}", self.names));
        format!("n_{}", self.names)
    }

    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn pick(&mut self, known: &[String]) -> String {
        known[known.len() - 1 - self.below(known.len().min(5))].clone()
    }

    fn assign(&mut self, result: &str, known: &[String]) {
        let (first, second, constant) = (self.pick(known), self.pick(known), self.below(60));
        self.line(format!(
            "v_add3_u32 {result}, {first}, {second}, {constant}"
        ));
    }

    fn block(&mut self, depth: usize, known: &[String]) {
        let mut known = known.to_vec();
        for _ in 0..[30, 5, 3][depth] {
            let (value, limit) = (self.pick(&known), self.below(64));
            match self.below(if depth < 2 { 8 } else { 5 }) {
                0 => self.line(format!("ds_write_b32 {value}, {value}")),
                1 => self.assign(&value, &known),
                2..5 => {
                    let result = self.declare(".reg");
                    self.assign(&result, &known);
                    known.push(result);
                }
                5 => {
                    let count = self.declare(".ureg");
                    self.line(format!("s_mov_b32 {count}, 2\nagain_{count}:"));
                    self.block(depth + 1, &known);
                    self.line(format!(
                        "s_sub_u32 {count}, {count}, 1\ns_cmp_lg_u32 {count}, 0"
                    ));
                    self.line(format!("s_cbranch_scc1 again_{count}"));
                }
                _ => {
                    // Each side writes `result` in its own lanes, with no branch between them.
                    let [taken, saved] = [".pred"; 2].map(|directive| self.declare(directive));
                    let (low, result) = (self.declare(".reg"), self.declare(".reg"));
                    self.line(format!(
                        "v_and_b32 {low}, 63, {value}\nv_cmp_gt_u32 {taken}, {limit}, {low}"
                    ));
                    self.line(format!("s_and_saveexec_b64 {saved}, {taken}"));
                    for operation in ["s_xor_b64", "s_or_b64"] {
                        self.assign(&result, &known);
                        self.block(depth + 1, &known);
                        self.line(format!("{operation} exec, exec, {saved}"));
                    }
                    known.push(result);
                }
            }
        }
        let last = self.pick(&known);
        self.line(format!("ds_write_b32 {last}, {last}"));
    }
}

/// What `lines` write to LDS. A scalar has its value in every lane, and a mask its bit in each.
fn run(lines: &[String]) -> Vec<u32> {
    let ids = [3, 17, 40, 58];
    let mut registers = HashMap::from([("exec", [1; LANES]), ("v0", ids), ("workitem_id.x", ids)]);
    let (mut next, mut stored, mut is_set) = (0, Vec::new(), false);
    let highs: Vec<_> = (0..106).map(|index| format!("s{index}")).collect();
    // A pair is known by its first register, and spoils its second.
    let parts = |word: &'_ str| {
        Some(
            word.strip_prefix("s[")?
                .split(':')
                .next()?
                .parse::<usize>()
                .unwrap(),
        )
    };
    while let Some(line) = lines.get(next) {
        next += 1;
        let words: Vec<_> = line
            .split([' ', ','])
            .filter(|word| !word.is_empty())
            .collect();
        let read = |index: usize| match (words[index].parse(), parts(words[index])) {
            (Ok(number), _) => [number; LANES],
            (_, Some(first)) => {
                assert_eq!(registers[&*highs[first + 1]], [u32::MAX; LANES], "{line}");
                registers[&*highs[first]]
            }
            _ => registers[words[index]],
        };
        let each = |operation: fn(u32, u32) -> u32, [x, y]: [[u32; LANES]; 2]| {
            std::array::from_fn(|lane| operation(x[lane], y[lane]))
        };
        let active = registers["exec"];
        let value: [u32; LANES] = match words[0].trim_end_matches("_e32").trim_end_matches("_e64") {
            "v_add3_u32" => each(
                u32::wrapping_add,
                [each(u32::wrapping_add, [read(2), read(3)]), read(4)],
            ),
            "v_and_b32" => each(|x, y| x & y, [read(2), read(3)]),
            "v_cmp_gt_u32" => each(
                |x, y| x & y,
                [each(|x, y| (x > y).into(), [read(2), read(3)]), active],
            ),
            "s_mov_b32" => read(2),
            "s_sub_u32" => each(u32::wrapping_sub, [read(2), read(3)]),
            "s_xor_b64" => each(|x, y| x ^ y, [read(2), read(3)]),
            "s_or_b64" => each(|x, y| x | y, [read(2), read(3)]),
            "s_and_saveexec_b64" => {
                registers.insert("exec", each(|x, y| x & y, [read(2), active]));
                active
            }
            other => {
                match other {
                    "ds_write_b32" => stored.extend(each(|x, y| x * y, [read(2), active])),
                    "s_cmp_lg_u32" => is_set = read(1) != read(2),
                    "s_cbranch_scc1" if is_set => {
                        next = lines
                            .iter()
                            .position(|line| line.strip_suffix(':') == Some(words[1]))
                            .unwrap()
                    }
                    _ => {}
                }
                continue;
            }
        };
        let is_masked = words[0].starts_with("v_a");
        let result = parts(words[1]).map_or(words[1], |first| {
            registers.insert(&highs[first + 1], [u32::MAX; LANES]);
            &highs[first]
        });
        let old = registers.entry(result).or_default();
        (0..LANES)
            .filter(|&lane| !is_masked || active[lane] == 1)
            .for_each(|lane| old[lane] = value[lane]);
    }
    stored
}

#[test]
fn shared_registers_keep_every_lane_of_every_name() {
    let mut shared = 0;
    for seed in 0..24 {
        let mut generator = Generator {
            seed,
            text: String::new(),
            names: 0,
        };
        generator.block(0, &["workitem_id.x".into()]);
        let object = common::load(&format!(
            ".target gfx906\n.kernel k\n{}s_endpgm\n.end",
            generator.text
        ));
        let named: Vec<_> = generator.text.lines().map(String::from).collect();
        assert_eq!(
            run(&common::lines_of(&object, "k")),
            run(&named),
            "seed {seed}"
        );
        let info = gpuasm_hsaco::CodeObject::parse(&object)
            .unwrap()
            .info()
            .unwrap();
        shared +=
            usize::from(2 * info.kernels[0].vgprs < generator.text.matches(".reg").count() as u64);
    }
    assert!(
        shared > 20,
        "only {shared} kernels have half as many registers as names"
    );
}
