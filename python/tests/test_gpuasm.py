"""Tests of the installed package, on files that NVIDIA's tools made."""

import json
import pickle
import runpy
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
AMD_FIXTURES = ROOT / "crates/hsaco/tests/fixtures"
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

    def test_amd_waits_are_reported_or_inserted(self) -> None:
        load, use = "global_load_dword v1, v0, s[0:1]\n", "v_mov_b32 v2, v1\n"
        with self.assertWarnsRegex(gpuasm.GpuasmWarning, "`v1` is read before"):
            gpuasm.assemble(load + use, arch="gfx942", raw=True)
        self.assertEqual(
            gpuasm.assemble(load + use, arch="gfx942", raw=True, insert_waits=True),
            gpuasm.assemble(load + "s_waitcnt vmcnt(0)\n" + use, arch="gfx942", raw=True),
        )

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

    def test_control_codes_are_computed_after_a_swap(self) -> None:
        module = gpuasm.load(FATBIN, arch="sm_90a")
        kernel = module["saxpy"]
        before = kernel.mnemonics()
        self.assertFalse(kernel.can_swap(before.index("FFMA")), "the store reads its result")
        at = next(at for at in range(len(kernel)) if kernel.can_swap(at))
        kernel.swap(at, at + 1)
        kernel.clear_control_codes()
        self.assertEqual({one.control for one in kernel}, {""})
        binary, reports = module.build()
        self.assertEqual([report.code for report in reports], [None], "a warning of the PTX")
        before[at : at + 2] = before[at + 1], before[at]
        self.assertEqual(gpuasm.load(binary, arch="sm_90a")["saxpy"].mnemonics(), before)
        self.assertEqual(gpuasm.check(binary), [])
        self.assertEqual(gpuasm.extract(binary)["data.1.sm_80.cubin"], CUBIN)

    def test_an_error_in_an_edit_names_its_line_of_the_module(self) -> None:
        module = gpuasm.load(FATBIN)
        module.kernels[-1][3] = "FROB R1 ;"
        with self.assertRaises(gpuasm.SourceError) as caught:
            module.to_bytes()
        self.assertEqual(str(module).splitlines()[caught.exception.line - 1], "  FROB R1 ;")

    def test_amd_kernels_are_read_and_edited(self) -> None:
        for name, arch in [
            ("scale.o", None),
            ("kernels.gfx1201.co", None),
            ("kernels.hipfb", "gfx1201"),
        ]:
            module = gpuasm.load(AMD_FIXTURES / name, arch=arch)
            kernel = module.kernels[0]
            before = [one.mnemonic for one in kernel]
            kernel.insert(1, "v_add_f32 v1, s2, v3")
            self.assertEqual(
                (kernel[1].reads - {"exec_lo", "exec_hi"}, kernel[1].writes), ({"s2", "v3"}, {"v1"})
            )
            edited = gpuasm.load(module.to_bytes(check=False), arch=arch)[kernel.name]
            self.assertEqual(edited.mnemonics(), [before[0], "v_add_f32_e32", *before[1:]])

    def test_json_has_the_trees_of_the_listing(self) -> None:
        trees = [json.loads(line) for line in gpuasm.disassemble(CUBIN, json=True).splitlines()]
        statements = gpuasm.parse_listing(gpuasm.disassemble(CUBIN, listing=True))
        self.assertEqual(
            [(tree["address"], tree["opcode"], len(tree["operands"])) for tree in trees],
            [
                (one.address, one.instruction.opcode, len(one.instruction.arguments))
                for one in statements
            ],
        )

    def test_statements_are_pickled_with_their_place(self) -> None:
        listing = "Function : f\n/*0008*/ { MOV R1, R2 ;\n/*0010*/ @P0 S2R R0, SR_TID.X }"
        second = pickle.loads(pickle.dumps(gpuasm.parse_listing(listing)))[1]
        self.assertEqual((second.label, second.function, second.paired), ("0010", "f", "second"))
        self.assertEqual(repr(second), "Statement('0010', '@P0 S2R R0, SR_TID.X }')")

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

    def test_the_search_example(self) -> None:
        cubin = ROOT / "crates/cubin/tests/fixtures/addresses.sm_80.cubin"
        search = runpy.run_path(str(ROOT / "python/examples/search.py"))["search"]
        module, seen = gpuasm.load(cubin), []

        def ever_faster(candidate: bytes) -> float:
            seen.append(candidate)
            return -len(seen)

        best = search(module, module.kernels[0].name, ever_faster, 20)
        self.assertEqual((len(seen), best), (22, seen[-1]))
        self.assertGreater(len(set(seen)), 10)
        self.assertEqual(gpuasm.check(best), [])
