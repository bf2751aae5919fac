"""The builders make what the assembler makes of the same kernel as source."""

import re
import struct
import unittest
from pathlib import Path

import gpuasm
from gpuasm import amd, ptx, sass

SASS = """
.target sm_90
.kernel scale
  .param u64 data
  .param u32 n
  .reg64 p
  .reg i, x
  .pred outside
  S2R i, SR_TID.X ;
  ISETP.GE.U32.AND outside, PT, i, n, PT ;
  @!outside BRA work ;
  EXIT ;
work:
  LDC.64 p, data ;
  IMAD.WIDE.U32 p, i, 0x4, p ;
  LDG.E x, [p.64+0x10] ;
  FFMA x, -|x|, 1.5, x ;
  LOP3.LUT x, x, 0x7fc00001, p.hi, 0xc0, !PT ;
  LDC i, c[0x0][i+0x8] ;
  [B012345:R-:W-:-:S09] STG.E [p.64], x ;
  EXIT ;
.end
"""

AMD = """.target gfx942

.kernel double
  .maxntid 256
  .param ptr data
  .ureg base[2]
  .reg at
  .reg x[2]
  s_load_dwordx2 base, kernarg, data
  v_lshlrev_b32 at, 3, workitem_id.x
  s_cbranch_execz .L0
  global_load_dwordx2 x, at, base offset:16 nt
  v_fma_f32 x[0], -|x[1]|, 0.5, x[0] clamp
  v_cmp_lt_f32 vcc, s0, v0
  global_store_dword at, x[0], base
.L0:
  s_endpgm
.end
"""


class Builders(unittest.TestCase):
    def test_sass(self) -> None:
        k = sass.Builder("sm_90", "scale")
        data, n = k.param("data", 8), k.param("n", 4)
        p, i, x = k.register("p", 2), k.register("i"), k.register("x")
        outside, work = k.predicate("outside"), k.label()
        k.emit("S2R", i, "SR_TID.X")
        k.emit("ISETP.GE.U32.AND", outside, "PT", i, n, "PT")
        k.emit("BRA", work, when=~outside)
        k.emit("EXIT")
        k.place(work)
        k.emit("LDC.64", p, data)
        k.emit("IMAD.WIDE.U32", p, i, 4, p)
        k.emit("LDG.E", x, [p.dot("64"), 16])
        k.emit("FFMA", x, -abs(x), 1.5, x)
        with self.assertRaisesRegex(gpuasm.BuildError, "FFMA"):
            k.emit("FFMA", x, x)
        k.emit("LOP3.LUT", x, x, sass.bits(0x7FC00001), p[1], 0xC0, "!PT")
        k.emit("LDC", i, sass.address("c", [i, 8], index=0))
        k.emit("[B012345:R-:W-:-:S09] STG.E", [p.dot("64")], x)
        k.emit("EXIT")
        self.assertEqual(k.to_cubin(), gpuasm.assemble(SASS))

    def test_sass_kernels_link_and_keep_their_bounds(self) -> None:
        kernels = [sass.Builder("sm_80", name, required_threads=(32, 2, 1)) for name in "ab"]
        for kernel in kernels:
            kernel.emit("EXIT")
        listed = gpuasm.info(sass.link(kernels))["modules"][0]["kernels"]
        self.assertEqual([one["required_threads"] for one in listed], 2 * [[32, 2, 1]])
        with self.assertRaises(ValueError):
            sass.link([kernels[0], sass.Builder("sm_90", "c")])

    def test_amd(self) -> None:
        k = amd.Builder("gfx942", "double", max_threads=256)
        data, base, done = k.pointer("data"), k.uniform("base", 2), k.label()
        at, x = k.register("at"), k.register("x", 2)
        k.emit("s_load_dwordx2", base, amd.KERNARG, data)
        k.emit("v_lshlrev_b32", at, 3, amd.WORKITEM_ID[0])
        k.emit("s_cbranch_execz", done)
        k.emit("global_load_dwordx2", x[:], at, base, offset=16, nt=True, sc0=False)
        k.emit("v_fma_f32", x[0], -abs(x[1]), 0.5, x[0], clamp=True)
        k.emit("v_cmp_lt_f32", k.vcc, amd.s(0), amd.v(0))
        with self.assertRaisesRegex(gpuasm.BuildError, "v_add_f32"):
            k.emit("v_addd_f32", at, at, at)
        with self.assertRaises(IndexError):
            x[2]
        k.emit("global_store_dword", at, x[0], base)
        k.place(done)
        k.emit("s_endpgm")
        self.assertEqual(str(k), AMD)
        self.assertEqual(gpuasm.check(k.to_code_object()), [])
        with self.assertWarnsRegex(gpuasm.GpuasmWarning, "s_waitcnt"):
            unwaited = k.to_code_object(insert_waits=False)
        self.assertEqual(unwaited, gpuasm.assemble(AMD, check=False))

    def test_ptx(self) -> None:
        module, k = ptx.Module("8.0", "sm_80"), ptx.Function("copy")
        k.directive(".maxntid 256")
        data, i = k.parameter("u64", "data"), k.compute("mov.u32", "%tid.x")
        at = k.compute("mad.wide.u32", i, 8, data)
        k.emit("ret", when=~k.compute("setp.lt.u32", i, 64))
        x, y = k.register("f32"), k.register("f32")
        k.emit("ld.global.v2.f32", (x, y), [at, 16])
        tile = k.variable(".shared .align 8 .b8 tile[8]")
        k.emit("st.shared.v2.f32", [tile], (k.compute("add.f32", x, "0f7FC00001"), y))
        k.emit("mul.f32", x, x, 0.1)
        module.add(k)
        lines = [line.strip() for line in module.finish().splitlines()]
        for expected in [
            ".maxntid 256",
            "@!%pred_0 ret;",
            "ld.global.v2.f32 {%f32_0, %f32_1}, [%u64_1+16];",
            "add.f32 %f32_2, %f32_0, 0f7FC00001;",
            f"mul.f32 %f32_0, %f32_0, 0d{struct.pack('>d', 0.1).hex().upper()};",
        ]:
            self.assertIn(expected, lines)

    def test_the_examples_of_the_manual(self) -> None:
        page = (Path(__file__).parents[2] / "docs/python.md").read_text()
        examples = re.findall(r"```python\n(from gpuasm import .*?)```", page, re.DOTALL)
        self.assertEqual(len(examples), 3)
        for example in examples:
            names: dict[str, bytes] = {}
            exec(example, names)
            self.assertEqual(gpuasm.check(names["binary"]), [])
            self.assertEqual(
                gpuasm.info(names["binary"])["modules"][0]["kernels"][0]["name"], "double"
            )

    def test_ptx_is_validated(self) -> None:
        module, k = ptx.Module("8.0", "sm_80"), ptx.Function("wrong")
        k.compute("add.s32", k.register("f32"), 1)
        module.add(k)
        with self.assertRaisesRegex(gpuasm.SourceError, "not the `.f32` register"):
            module.finish()
        self.assertIn("add.s32", module.finish(check=False))
        with self.assertRaisesRegex(gpuasm.SourceError, "no modifier"):
            k.emit("add.s33")

    def test_lists_that_hold_themselves_are_refused(self) -> None:
        endless: list[object] = []
        endless.append(endless)
        for k in (ptx.Function("k"), sass.Builder("sm_90", "k"), amd.Builder("gfx942", "k")):
            with self.assertRaises(TypeError):
                k.emit("s_nop" if isinstance(k, amd.Builder) else "exit", endless)
