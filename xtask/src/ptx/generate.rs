//! Random instructions made from the descriptions, with the names that `verdicts` declares.

use fastrand::Rng;
use gpuasm_ptx::description::{
    Factor, Form, OperandForm, Shape, Slot, Space, Traits, TypeOf, Value,
};
use gpuasm_ptx::ir::{
    Instruction, Modifier, Opcode, Operand, StateSpace, Target, Type, TypeKind, Version,
};

use super::verdicts::REGISTERS;

pub fn register(ty: Type, index: usize) -> Operand {
    Operand::Register(format!("%{}_{}", ty.register_type().name(), index % REGISTERS).into())
}

pub fn symbol(name: &str) -> Operand {
    Operand::Symbol(name.into())
}

fn is_lawful(form: &Form, modifiers: &[Modifier]) -> bool {
    form.broken_rule(modifiers, Version::LATEST, Target::Sm60)
        .is_none()
}

pub struct Generator {
    pub rng: Rng,
    /// Whether to use constants, variables and untyped registers too. They can have needs of their own.
    varied: bool,
    registers: usize,
}

impl Generator {
    pub fn new(seed: u64, varied: bool) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            varied,
            registers: 0,
        }
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.rng.usize(..items.len())]
    }

    fn sometimes(&mut self) -> bool {
        self.varied && self.rng.u8(..4) == 0
    }

    /// An instruction of this form that breaks no rule, unless `lawless`.
    pub fn instruction(&mut self, opcode: Opcode, form: &Form, lawless: bool) -> Instruction {
        loop {
            // Both bare and crowded instructions are wanted.
            let density = self.rng.f32() * 0.8;
            let modifiers = self.modifiers(form, density, &[]);
            if lawless || is_lawful(form, &modifiers) {
                return self.with_modifiers(opcode, form, &modifiers);
            }
        }
    }

    /// An instruction that has the modifiers `wanted`, by slot, and as few others as the rules allow.
    pub fn least_with(
        &mut self,
        opcode: Opcode,
        form: &Form,
        wanted: [(usize, Modifier); 2],
    ) -> Option<Instruction> {
        let modifiers = (0..40_u8).find_map(|attempt| {
            let modifiers = self.modifiers(form, f32::from(attempt) / 80.0, &wanted);
            is_lawful(form, &modifiers).then_some(modifiers)
        })?;
        Some(self.with_modifiers(opcode, form, &modifiers))
    }

    /// Fills the slots that must be filled, and a share `density` of the others.
    fn modifiers(
        &mut self,
        form: &Form,
        density: f32,
        wanted: &[(usize, Modifier)],
    ) -> Vec<Modifier> {
        let fill = |(index, slot): (usize, &Slot)| match wanted.iter().find(|(at, _)| *at == index)
        {
            Some(&(_, modifier)) => Some(modifier),
            None => (!slot.optional || self.rng.f32() < density).then(|| *self.pick(slot.choices)),
        };
        form.slots.iter().enumerate().filter_map(fill).collect()
    }

    /// An instruction with the operands that `form` would have under `modifiers`.
    pub fn with_modifiers(
        &mut self,
        opcode: Opcode,
        form: &Form,
        modifiers: &[Modifier],
    ) -> Instruction {
        self.registers = 0;
        let operands = match opcode {
            Opcode::Call => {
                let list = |index| Operand::List(vec![register(Type::B32, index)]);
                vec![list(0), symbol("function"), list(1)]
            }
            _ => self.operands(form.operands, modifiers),
        };
        Instruction::new(opcode, modifiers.iter().copied(), operands)
    }

    fn operands(&mut self, forms: &[OperandForm], modifiers: &[Modifier]) -> Vec<Operand> {
        let mut operands = Vec::new();
        for form in forms.iter().filter(|form| form.exists(modifiers)) {
            // No sampler is declared: that needs another texturing mode.
            let is_sampler = matches!(form.shapes, [Shape::Handle(Type::Samplerref)]);
            if !form.optional || self.rng.bool() && !is_sampler {
                // The first shape is the documented one.
                let shape = if self.sometimes() {
                    self.pick(form.shapes)
                } else {
                    &form.shapes[0]
                };
                let shape = if matches!(shape, Shape::Sink) {
                    &form.shapes[0]
                } else {
                    shape
                };
                operands.push(self.operand(shape, modifiers));
            }
        }
        operands
    }

    fn operand(&mut self, shape: &Shape, modifiers: &[Modifier]) -> Operand {
        match shape {
            Shape::Scalar(value) => {
                let is_sink = value.traits.has(Traits::SINK) && self.rng.u8(..4) == 0;
                let operand = if is_sink {
                    Operand::Sink
                } else {
                    self.scalar(value, modifiers)
                };
                self.paired(value, operand)
            }
            Shape::Vector(value, length) => {
                self.vector(value.ty.resolve(modifiers), length.resolve(modifiers))
            }
            Shape::Vectorized(value) => {
                let operand = match Factor::VECTOR.resolve(modifiers) {
                    1 => self.scalar(value, modifiers),
                    length => self.vector(value.ty.resolve(modifiers), length),
                };
                self.paired(value, operand)
            }
            Shape::Pack(whole) => {
                self.vector(Type::untyped(whole.ty.resolve(modifiers).bits() / 2), 2)
            }
            Shape::Address(space, _) => self.address(*space, modifiers),
            Shape::Tuple(forms) => Operand::Tuple(self.operands(forms, modifiers)),
            Shape::Handle(ty) if *ty != Type::Samplerref && self.sometimes() => symbol(ty.name()),
            Shape::Handle(_) => self.register(Type::U64),
            Shape::Sink => Operand::Sink,
            Shape::Label => symbol("here"),
            Shape::BranchTable | Shape::Call => symbol("table"),
        }
    }

    fn paired(&mut self, value: &Value, first: Operand) -> Operand {
        match value.traits.has(Traits::PAIRED) || value.traits.has(Traits::PAIR) && self.rng.bool()
        {
            true => Operand::pair(first, self.register(Type::Pred)),
            false => first,
        }
    }

    fn register_type(&mut self, ty: Type) -> Type {
        match ty == Type::F16x2 && !self.varied || ty != Type::Pred && self.sometimes() {
            true => Type::untyped(ty.bits()),
            false => ty,
        }
    }

    fn register(&mut self, ty: Type) -> Operand {
        self.registers += 1;
        register(self.register_type(ty), self.registers)
    }

    fn vector(&mut self, ty: Type, length: usize) -> Operand {
        let (ty, first) = (self.register_type(ty), self.registers + 1);
        self.registers += length;
        Operand::vector((first..first + length).map(|index| register(ty, index)))
    }

    fn scalar(&mut self, value: &Value, modifiers: &[Modifier]) -> Operand {
        let (ty, traits) = (value.ty.resolve(modifiers), value.traits);
        let is_constant = value.ty == TypeOf::Constant
            || !traits.has(Traits::OUT.and(Traits::REGISTER)) && self.sometimes();
        match ty {
            Type::F32 if is_constant => return 0.5_f32.into(),
            Type::F64 if is_constant => return 0.5_f64.into(),
            _ if is_constant && (ty.is_integer() || ty.kind() == TypeKind::Bits) => {
                let &(first, last) = self.pick(if value.ranges.is_empty() {
                    &[(1, 4)]
                } else {
                    value.ranges
                });
                let number = if self.varied {
                    self.rng.i64(first..=last)
                } else {
                    first
                };
                return (number.div_euclid(value.step).max(first.min(1)) * value.step).into();
            }
            _ => {}
        }
        let register = self.register(ty);
        let selectors: &[&str] = match () {
            () if traits.has(Traits::PART) => &["b0", "b3", "h1"],
            () if traits.has(Traits::HALVES) => &["h10"],
            () if traits.has(Traits::BYTES) => &["b3210"],
            () => return register,
        };
        match self.sometimes() {
            true => register.component(self.pick::<&str>(selectors)),
            false => register,
        }
    }

    fn address(&mut self, space: Space, modifiers: &[Modifier]) -> Operand {
        let base = match space.resolve(modifiers) {
            Some(StateSpace::Param) => symbol("param"),
            Some(space) if self.sometimes() => symbol(space.name()),
            Some(StateSpace::Shared)
                if Space::Written(0).resolve(modifiers).is_some() && self.sometimes() =>
            {
                self.register(Type::U32)
            }
            _ if space == Space::Tensor => self.register(Type::B32),
            _ => self.register(Type::U64),
        };
        Operand::address(base, if self.sometimes() { 16 } else { 0 })
    }
}
