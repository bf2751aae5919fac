"""Tests of the installed package, on files that NVIDIA's tools made."""

import pickle
import subprocess
import sys
import sysconfig
import tempfile
import unittest
from pathlib import Path

import gpuasm

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "crates/fatbin/tests/fixtures"
FATBIN = FIXTURES / "zstd.fatbin"
CUBIN = (FIXTURES / "sm_80.cubin").read_bytes()


class Package(unittest.TestCase):
    def test_a_cubin_and_a_fatbin_are_rebuilt(self) -> None:
        self.assertEqual(gpuasm.assemble(gpuasm.disassemble(bytearray(CUBIN))), CUBIN)
        self.assertEqual(gpuasm.assemble(gpuasm.disassemble(str(FATBIN))), FATBIN.read_bytes())

    def test_bare_code_is_what_cuobjdump_shows(self) -> None:
        word = (0x000FC00000000000_0000000000007918).to_bytes(16, "little")
        source = ".rept N\n[B------:R-:W-:Y:S00] NOP ;\n.endr"
        self.assertEqual(
            gpuasm.assemble(source, arch="sm_90", raw=True, symbols={"N": 2}), 2 * word
        )
        self.assertIn("NOP", gpuasm.disassemble(word, arch="sm_90", raw=True))

    def test_info_and_extract(self) -> None:
        module = gpuasm.info(FATBIN, arch="sm_90a", kernel="saxpy")["modules"][0]
        self.assertEqual(
            [slot["size"] for slot in module["kernels"][0]["parameters"]], [4, 4, 8, 8]
        )
        self.assertEqual(gpuasm.extract(FATBIN)["zstd.1.sm_80.cubin"], CUBIN)

    def test_a_patch_takes_effect_and_warns_of_ptx(self) -> None:
        source = gpuasm.disassemble(FATBIN, arch="sm_80", kernel=["saxpy"])
        with self.assertWarnsRegex(gpuasm.GpuasmWarning, "unpatched PTX"):
            patched = gpuasm.patch(FATBIN, source.replace(" FFMA ", " FFMA.FTZ "))
        self.assertEqual(gpuasm.disassemble(patched, listing=True).count("FFMA.FTZ"), 1)

    def test_errors_carry_their_place(self) -> None:
        with self.assertRaises(gpuasm.SourceError) as caught:
            gpuasm.assemble("NOP ;\n  FROB R1 ;", arch="sm_90", raw=True)
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((error.line, error.column), (2, 3))
        self.assertIn("FROB R1", str(error))
        with self.assertRaisesRegex(gpuasm.InputError, "truncated"):
            gpuasm.disassemble(CUBIN[:1000])
        with self.assertRaises(ValueError):
            gpuasm.disassemble(CUBIN, raw=True)

    def test_kernels_are_read_and_edited(self) -> None:
        module = gpuasm.load(FIXTURES / "sm_80.cubin")
        self.assertEqual(module.to_bytes(), CUBIN)
        kernel = module["saxpy"]
        index = [one.mnemonic for one in kernel].index("STG")
        store, length = kernel[index], len(kernel)
        self.assertEqual((store.modifiers, store.writes), (("E",), frozenset()))
        self.assertLessEqual(kernel[index - 1].writes, store.reads)

        kernel.insert(index, "[B------:R-:W-:-:S07] NOP ;")
        kernel.insert(index, "[B------:R-:W-:-:S09] NOP ;")
        kernel.swap(index, index + 1)
        edited = gpuasm.load(module.to_bytes())["saxpy"]
        self.assertEqual([one.control[-3:] for one in edited[index : index + 2]], ["S07", "S09"])
        del kernel[index : index + 2]
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "saved.cubin")
            module.save(saved)
            self.assertEqual((len(kernel), saved.read_bytes()), (length, CUBIN))

    def test_a_statement_is_a_tree(self) -> None:
        statement = gpuasm.Statement("0048", "@!P0 IADD R2.CC, -R0, c[0x0][0x140] ;")
        self.assertEqual(
            (statement.predicated, statement.inverted, statement.predReg), (True, True, "P0")
        )
        result, left, right = statement.instruction.arguments
        self.assertEqual((result.value, result.modifiers, left.negated), ("R2", ("CC",), True))
        self.assertEqual(
            (right.kind, right.terms[0].value, str(right)), ("constant", 0x140, "c[0x0][0x140]")
        )
        load = gpuasm.Statement(None, "@P1 LDG.E.64 R4, desc[UR8][R2.64] ;")
        self.assertEqual(load.reads("sm_90"), {"P1", "UR8", "UR9", "R2", "R3"})
        self.assertEqual(load.writes("sm_90"), {"R4", "R5"})
        with self.assertRaises(gpuasm.SourceError):
            gpuasm.Statement(None, "MOV R1, [ ;")

    def test_a_listing_and_every_line_of_a_source_parse(self) -> None:
        statements = gpuasm.parse_listing(gpuasm.disassemble(CUBIN, listing=True))
        self.assertEqual((statements[1].label, statements[1].function), ("0010", "saxpy"))
        opcodes = [statement.instruction.opcode for statement in statements]
        self.assertEqual(opcodes, [one.mnemonic for one in gpuasm.load(CUBIN)["saxpy"]])

    def test_a_missing_wait_is_found(self) -> None:
        self.assertEqual(gpuasm.check(CUBIN), [])
        source = gpuasm.disassemble(CUBIN).replace("[B--2---", "[B------")
        lines = source.splitlines()
        self.assertTrue(any("FFMA" in lines[(one.line or 0) - 1] for one in gpuasm.check(source)))

    def test_ptx_is_formatted(self) -> None:
        self.assertIn("fma.rn.f32", gpuasm.format_ptx(FIXTURES / "sm_80.ptx"))

    def test_the_command_is_installed(self) -> None:
        command = Path(sysconfig.get_path("scripts")) / "gpuasm"
        text = subprocess.check_output([command, "dis", "-"], input=CUBIN)
        self.assertEqual(text.decode(), gpuasm.disassemble(CUBIN))

    def test_the_histogram_example(self) -> None:
        example = ROOT / "python/examples/histogram.py"
        lines = subprocess.check_output([sys.executable, example, FATBIN, "sm_80"], text=True)
        self.assertIn(["1", "FFMA"], [line.split() for line in lines.splitlines()])
