//! Allocation never changes which value an instruction reads.

use std::collections::HashMap;

use fastrand::Rng;
use gpuasm_sass::{File, Named, Names, Target};
use gpuasm_sass_hazards::{Binding, Kernel, NamedRegister, Place, StandIns};

/// `v0` to `v11` are single, `v12` to `v15` are quads, and `v16` to `v18` are predicates.
fn named() -> Vec<NamedRegister> {
    let each = |index| NamedRegister {
        name: format!("v{index}"),
        file: if index < 16 {
            File::General
        } else {
            File::Predicate
        },
        count: if (12..16).contains(&index) { 4 } else { 1 },
    };
    (0..19).map(each).collect()
}

struct Lender<'t>(StandIns<'t>);

impl Names for Lender<'_> {
    fn value(&mut self, expression: &str) -> Result<i64, String> {
        Err(expression.into())
    }

    fn operand(&mut self, name: &str) -> Option<Named> {
        let (index, part) = name.strip_prefix('v')?.split_once('_')?;
        let index: u32 = index.parse().ok()?;
        self.0
            .register(named()[index as usize].file, index, part.parse().ok()?)
            .map(Named::Register)
    }
}

fn parse(target: Target, lines: &[String]) -> (Kernel, Vec<(usize, Binding)>) {
    let (mut code, mut bindings) = (Vec::new(), Vec::new());
    for (at, line) in lines.iter().enumerate() {
        let mut lender = Lender(StandIns::new(line));
        let instruction = target
            .parse(line, target.framing().address(at), &mut lender)
            .unwrap_or_else(|error| panic!("{line}: {error}"))
            .instruction;
        bindings.extend(
            lender
                .0
                .operands(&instruction)
                .iter()
                .map(|operand| (at, operand.0)),
        );
        code.push(instruction);
    }
    (Kernel::new(target, code), bindings)
}

fn random_line(rng: &mut Rng, target: Target, length: usize) -> String {
    let mut single = || match rng.u8(..8) {
        0 => format!("R{}", rng.u8(2..6)),
        1 | 2 => format!("v{}_{}", rng.u8(12..16), rng.u8(..4)),
        _ => format!("v{}_0", rng.u8(..12)),
    };
    let [a, b, c, d] = [single(), single(), single(), single()];
    let (wide, predicate) = (rng.u8(12..16), rng.u8(16..19));
    let guard = if rng.u8(..3) == 0 {
        format!(
            "@{}v{}_0 ",
            if rng.bool() { "!" } else { "" },
            rng.u8(16..19)
        )
    } else {
        String::new()
    };
    match rng.u8(..9) {
        0 => format!("{guard}LDS.128 v{wide}_0, [{a}]"),
        1 => format!("{guard}STS.64 [{a}], v{wide}_2"),
        2 => format!("{guard}FSETP.NE.AND v{predicate}_0, PT, {a}, {b}, PT"),
        3 => format!(
            "@v{predicate}_0 BRA {:#x}",
            target.framing().address(rng.usize(..length))
        ),
        4 | 5 => format!("{guard}MOV {a}, 0x1"),
        _ => format!("{guard}FFMA {a}, {b}, {c}, {d}"),
    }
}

/// Runs the code with a new value for each write, and lists what each read finds. A read of what
/// was never written finds `None`.
fn run(
    kernel: &Kernel,
    bindings: &[(usize, Binding)],
    seed: u64,
    undefined: &[Option<u64>],
) -> Vec<Option<u64>> {
    let (mut rng, mut values, mut reads, mut at) =
        (Rng::with_seed(seed), HashMap::new(), Vec::new(), 0);
    for _ in 0..150 {
        let Some(Some(instruction)) = kernel.code.get(at) else {
            break;
        };
        let cell = |place, register: gpuasm_sass::Register, part: u8| match bindings
            .iter()
            .find(|(own, binding)| (*own, binding.place) == (at, place))
        {
            Some((_, binding)) => (register.file, Some(binding.register), binding.part + part),
            None => (register.file, None, register.index + part),
        };
        // What the first run found undefined may be anything in the second.
        let mut read = |value: Option<u64>| {
            let value = value.filter(|_| undefined.get(reads.len()) != Some(&None));
            reads.push(value);
            value
        };
        let tested = instruction.guard().map(|guard| {
            read(values.get(&cell(Place::Guard, guard.register, 0)).copied())
                .map(|value: u64| value.is_multiple_of(2) != guard.negated)
        });
        // An undefined guard could be both true and false, so the run ends there.
        let Some(runs) = tested.unwrap_or(Some(true)) else {
            break;
        };
        let cells = |written| {
            instruction
                .registers()
                .filter(move |used| used.written == written && runs)
                .flat_map(|used| (0..used.count).map(move |part| (used, part)))
                .map(|(used, part)| cell(Place::Operand(used.position), used.register, part))
        };
        for source in cells(false) {
            read(values.get(&source).copied());
        }
        values.extend(cells(true).map(|result| (result, rng.u64(..))));
        at = instruction
            .branch_target(kernel.address(at))
            .filter(|_| runs)
            .map_or(at + 1, |address| kernel.framing.index(address).unwrap());
    }
    reads
}

#[test]
fn every_read_finds_the_same_value() {
    let mut defined_reads = 0;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let target = ["sm_90", "sm_50", "sm_90", "sm_35", "sm_20"][seed as usize % 5];
        let target: Target = target.parse().unwrap();
        let start = (16..19).map(|index| format!("FSETP.NE.AND v{index}_0, PT, RZ, RZ, PT"));
        let lines: Vec<_> = start
            .chain((0..40).map(|_| random_line(&mut rng, target, 43)))
            .chain(["EXIT".into()])
            .collect();
        let (before, bindings) = parse(target, &lines);
        let (mut after, open) = (before.clone(), vec![true; lines.len()]);
        after.allocate(&named(), &bindings, &open).unwrap();
        for path in 0..4 {
            let expected = run(&before, &bindings, path, &[]);
            assert_eq!(run(&after, &[], path, &expected), expected, "{lines:#?}");
            defined_reads += expected.iter().flatten().count();
        }
        after.schedule(&open);
        assert_eq!(after.check(), [], "{lines:#?}");
    }
    assert!(defined_reads > 10_000);
}

#[test]
fn running_out_points_at_the_peak() {
    let writes = (0..8).map(|index| format!("MOV v{index}_0, RZ"));
    let lines: Vec<_> = writes
        .chain((0..8).map(|index| format!("STS [RZ], v{index}_0")))
        .collect();
    let (kernel, bindings) = parse("sm_90".parse().unwrap(), &lines);
    let allocate = |count| {
        Kernel {
            registers: Some(count),
            ..kernel.clone()
        }
        .allocate(&named(), &bindings, &[true; 16])
    };
    let error = allocate(10).unwrap_err();
    assert_eq!(
        (error.at, &*error.message),
        (7, "out of registers: 8 are live here, and there are 7")
    );
    assert_eq!(allocate(11), Ok(()));
}

#[test]
fn a_binding_to_no_such_register_is_refused() {
    let (mut kernel, bindings) = parse("sm_90".parse().unwrap(), &["LDS.128 v12_0, [RZ]".into()]);
    // One is a predicate, and the other is past the last.
    for register in [16, 19] {
        let binding = Binding {
            register,
            ..bindings[0].1
        };
        let error = kernel.allocate(&named(), &[(0, binding)], &[]).unwrap_err();
        assert_eq!(
            error.message,
            "this is bound to no named register of its file"
        );
    }
}

#[test]
fn a_count_that_may_be_short_says_so() {
    let count = gpuasm_flow::MOST_LIVE + 100;
    let target: Target = "sm_90".parse().unwrap();
    let skip = format!("@P0 BRA {:#x}", target.framing().address(count + 1));
    let line = |text: &str| parse(target, &[text.into()]);
    let [(write, written), (read, source)] = ["MOV v0_0, RZ", "STS [RZ], v0_0"].map(line);
    let branch = target.parse(&skip, target.framing().address(count), &mut ());
    let branch = [Some(branch.unwrap().instruction)];
    let code = [
        &write.code.repeat(count)[..],
        &branch,
        &read.code.repeat(count),
    ];
    let bind = |start: usize, binding: Binding| {
        (0..count).map(move |name| {
            (
                start + name,
                Binding {
                    register: name as u32,
                    ..binding
                },
            )
        })
    };
    let bindings: Vec<_> = bind(0, written[0].1)
        .chain(bind(count + 1, source[0].1))
        .collect();
    let names = vec![named()[0].clone(); count];
    let error = Kernel::new(target, code.concat())
        .allocate(&names, &bindings, &[])
        .unwrap_err();
    assert_eq!(
        error.message,
        "out of registers: at least 2148 are live here, and there are 252"
    );
}
