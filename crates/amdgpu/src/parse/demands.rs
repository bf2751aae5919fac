//! What a line that fits a form asks of the places of its named registers.

use gpuasm_amdgpu_description::Accepts;

use super::line::{Line, Value};
use super::rules::paired_registers;
use crate::tables::Form;
use crate::{Demands, File, Mention, Target};

impl Demands {
    /// `halves` are one instruction or the two of a pair.
    pub(super) fn set(&mut self, target: Target, halves: &[(Form, &Line)]) {
        self.mentions.clear();
        self.apart.clear();
        for (form, line) in halves {
            let signature = form.signature();
            let operands = signature.operands();
            let given = operands.filter(|operand| !line.omits(signature, operand));
            for (operand, argument) in given.zip(&line.arguments) {
                let registers = match &argument.value {
                    Value::Register(register) => std::slice::from_ref(register),
                    Value::Address => &line.address,
                    _ => continue,
                };
                self.mentions
                    .extend(registers.iter().map(|&register| Mention {
                        tuple: register.into(),
                        operand: operand.name,
                        role: operand.role,
                        alignment: match register.file {
                            File::Scalar => register.width.next_power_of_two().min(4),
                            _ if operand.accepts.has(Accepts::ODD) || register.index % 2 == 1 => 1,
                            _ => 2,
                        },
                    }));
            }
        }
        if let [(x, first), (y, second)] = *halves {
            let signatures = [x.signature(), y.signature()];
            let is_long = signatures[0].layout().size == 12;
            let paired = paired_registers(target, signatures, [first, second]);
            self.apart.extend(
                paired
                    .filter(|(position, [x, y], ..)| {
                        x.name != y.name && (*position > 0 || !is_long)
                    })
                    .map(|(_, registers, banks, _)| (registers.map(Into::into), banks)),
            );
        }
    }
}
