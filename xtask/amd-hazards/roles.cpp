// Asks LLVM's library what instructions read and write. Its argument is a processor, and each line
// of its input is the bytes of one instruction in hexadecimal. For each it prints `?` if LLVM
// decodes no such instruction, or else each register as `r:NAME` or `w:NAME`.

#include <iostream>

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

int main(int, char **arguments) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  Triple triple("amdgcn-amd-amdhsa");
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  auto *registers = target->createMCRegInfo(triple);
  auto *subtarget = target->createMCSubtargetInfo(triple, arguments[1], "");
  auto *descriptions = target->createMCInstrInfo();
  MCContext context(triple, target->createMCAsmInfo(*registers, triple, {}), registers, subtarget);
  auto *decoder = target->createMCDisassembler(*subtarget, context);

  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    std::string bytes = fromHex(line);
    MCInst instruction;
    uint64_t size;
    if (!decoder->getInstruction(instruction, size, arrayRefFromStringRef(bytes), 0, nulls()) || size != bytes.size()) {
      std::cout << '?';
      continue;
    }
    auto show = [&](char role, MCRegister name) { std::cout << role << ':' << registers->getName(name) << ' '; };
    const MCInstrDesc &description = descriptions->get(instruction.getOpcode());
    for (unsigned index = 0; index < instruction.size(); ++index) {
      const MCOperand &operand = instruction.getOperand(index);
      if (operand.isReg() && operand.getReg())
        show(index < description.getNumDefs() ? 'w' : 'r', operand.getReg());
    }
    for (MCRegister name : description.implicit_uses())
      show('r', name);
    for (MCRegister name : description.implicit_defs())
      show('w', name);
  }
}
