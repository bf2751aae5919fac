//! Changes to an instruction that may or may not leave it valid.

use gpuasm_ptx::ir::{
    Guard, Instruction, Modifier, Opcode, Operand, SpecialRegister, Type, TypeKind,
};

use super::generate::{Generator, register, symbol};

/// The modifiers in any form of `opcode`.
pub fn vocabulary(opcode: Opcode) -> Vec<Modifier> {
    let has = |modifier: &Modifier| {
        opcode
            .forms()
            .iter()
            .flat_map(|form| form.slots)
            .any(|slot| slot.choices.contains(modifier))
    };
    Modifier::ALL.iter().copied().filter(has).collect()
}

/// Operands of every kind, to put in the place of another.
pub fn probes() -> Vec<Operand> {
    let declared = Type::ALL
        .iter()
        .filter(|ty| !matches!(ty.kind(), TypeKind::Packed | TypeKind::Opaque));
    let mut probes: Vec<Operand> = declared.map(|&ty| register(ty, 200)).collect();
    probes.extend(
        [
            -1,
            0,
            1,
            2,
            3,
            4,
            5,
            8,
            15,
            16,
            24,
            32,
            96,
            128,
            256,
            1024,
            1 << 20,
        ]
        .map(Operand::from),
    );
    probes.extend([
        1.5_f32.into(),
        1.5_f64.into(),
        SpecialRegister::Tid.x(),
        SpecialRegister::Clock64.into(),
    ]);
    probes.extend(
        [
            "global",
            "shared",
            "local",
            "const",
            "here",
            "undeclared",
            "%v2",
            "%v4",
        ]
        .map(symbol),
    );
    probes.push(Operand::Sink);
    probes.push(Operand::Not(Box::new(register(Type::Pred, 200))));
    probes.push(Operand::address(register(Type::U64, 200), 0));
    probes.push(Operand::vector([register(Type::B32, 200)]));
    probes
}

/// The paths to operands and their parts. Of a vector, only the ends are taken.
pub fn places(operands: &[Operand], in_vector: bool) -> Vec<Vec<usize>> {
    let mut paths = Vec::new();
    for (index, operand) in operands.iter().enumerate() {
        if in_vector && index != 0 && index + 1 != operands.len() {
            continue;
        }
        paths.push(vec![index]);
        if !matches!(operand, Operand::Component(..)) {
            let inner = places(operand.parts(), matches!(operand, Operand::Vector(_)));
            paths.extend(inner.into_iter().map(|path| [vec![index], path].concat()));
        }
    }
    paths
}

pub fn place_mut<'a>(operands: &'a mut [Operand], path: &[usize]) -> &'a mut Operand {
    let operand = &mut operands[path[0]];
    match operand {
        _ if path.len() == 1 => operand,
        Operand::Address(inner, _) => inner,
        Operand::Pair(parts) => place_mut(&mut parts[..], &path[1..]),
        Operand::Vector(parts) | Operand::Tuple(parts) | Operand::List(parts) => {
            place_mut(parts, &path[1..])
        }
        _ => unreachable!("generated operands have no other parts"),
    }
}

/// Makes one random change, of a kind that an emitter or a person makes by mistake.
pub fn mutate(generator: &mut Generator, instruction: &mut Instruction, probes: &[Operand]) {
    let Instruction {
        opcode,
        modifiers,
        operands,
        guard,
        ..
    } = instruction;
    let own = vocabulary(*opcode);
    let at = generator.rng.usize(..modifiers.len().max(1));
    let paths = places(operands, false);
    match generator.rng.u8(..14) {
        0 if !modifiers.is_empty() => drop(modifiers.remove(at)),
        1 if !own.is_empty() => modifiers.insert(at, *generator.pick(&own)),
        2 if !modifiers.is_empty() => modifiers[at] = *generator.pick(&own),
        3 if !modifiers.is_empty() => {
            let other = generator.rng.usize(..modifiers.len());
            modifiers.swap(at, other);
        }
        4 | 5 if modifiers.iter().any(|it| it.as_type().is_some()) => {
            let mut types: Vec<&mut Modifier> = modifiers
                .iter_mut()
                .filter(|it| it.as_type().is_some())
                .collect();
            let at = generator.rng.usize(..types.len());
            let common = [
                Type::B16,
                Type::B32,
                Type::B64,
                Type::U8,
                Type::U16,
                Type::U32,
                Type::U64,
                Type::S32,
                Type::S64,
                Type::F16,
                Type::Bf16,
                Type::F32,
                Type::F64,
            ];
            let choices = if generator.rng.bool() {
                &common
            } else {
                Type::ALL
            };
            *types[at] = (*generator.pick(choices)).into();
        }
        6..=8 if !paths.is_empty() => {
            *place_mut(operands, generator.pick::<Vec<usize>>(&paths)) =
                generator.pick(probes).clone()
        }
        9 if !operands.is_empty() => drop(operands.remove(generator.rng.usize(..operands.len()))),
        10 => operands.push(generator.pick(probes).clone()),
        11 if !paths.is_empty() => {
            match place_mut(operands, generator.pick::<Vec<usize>>(&paths)) {
                Operand::Vector(elements) if elements.len() > 1 && generator.rng.bool() => {
                    drop(elements.pop())
                }
                Operand::Vector(elements) => elements.push(elements[0].clone()),
                other => *other = generator.pick(&probes[..18]).clone(),
            }
        }
        12 => {
            let ty = *generator.pick(&[Type::Pred, Type::Pred, Type::B32]);
            *guard = register(ty, 201).name().map(|name| Guard {
                predicate: name.clone(),
                negated: generator.rng.bool(),
            });
        }
        // A modifier of some other instruction, each instruction being as likely as the next.
        _ => {
            let foreign = vocabulary(*generator.pick(Opcode::ALL));
            modifiers.insert(
                at,
                *generator.pick(if foreign.is_empty() {
                    Modifier::ALL
                } else {
                    &foreign
                }),
            );
        }
    }
}
