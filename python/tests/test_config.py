"""What a Config does with no GPU."""

import dataclasses
import subprocess
import sys

import pytest

import gemm


def test_a_valid_config_is_planned():
    config = gemm.Config(arch="sm90", tile=(128, 256, 64), cluster=(2, 1), stages=4)
    assert config.check() and config.check().message == "ok"
    plan = config.plan()
    assert (plan.math, plan.loader, plan.schedule, plan.tile) == ("wgmma", "tma", "cooperative", (128, 256, 64))
    assert (plan.a.type, plan.b.order, plan.d.alignment, plan.gather) == ("f16", "column_major", 8, False)
    assert plan.shared.stage_bytes == (128 + 256) * 64 * 2
    assert ["tile", "128x256x64"] in [line.split() for line in str(plan).splitlines()]


def test_an_invalid_config_has_the_message_of_cpp():
    config = gemm.Config(arch="sm90", stages=9)
    message = (
        "shared_memory: 9 stages need 459776 bytes of shared memory, but the limit on sm90 is 232448; "
        "4 stages would fit"
    )
    assert not config.check()
    assert config.check() == ("shared_memory", message)
    for action in (config.plan, config.compile):
        with pytest.raises(ValueError, match=message):
            action()


def test_open_operands_follow_a():
    plan = gemm.Config(a="s8").plan()
    assert (plan.b.type, plan.d.type, plan.accumulator) == ("s8", "s32", "s32")
    assert gemm.Config(a=gemm.Operand("bf16", alignment=1)).plan().math == "simt"


def test_a_config_prints_as_python():
    config = gemm.Config(a=gemm.Operand("bf16", "column_major"), d="f32", tile=[64, 64], gather=False)
    assert eval(repr(config)) == config
    assert len({config, eval(str(config))}) == 1


def test_the_fields_are_the_librarys():
    fields = [field.name for field in dataclasses.fields(gemm.Config)]
    assert list(vars(gemm.Config().plan()))[: len(fields) + 1] == [*fields, "loader"]


@pytest.mark.parametrize(
    ("fields", "kind", "words"),
    [
        ({"schedule": "ping"}, ValueError, "must be one of automatic, cooperative, pingpong"),
        ({"a": "half"}, ValueError, 'a.type is "half"'),
        ({"tile": (1, 2, 3, 4)}, ValueError, "as in 128x256x64"),
        ({"stages": 2**40}, ValueError, "a whole number"),
        ({"gather": 2}, ValueError, "true or false"),
        ({"stages": 2.5}, TypeError, "stages is 2.5"),
        ({"math": "mma stages=3"}, TypeError, "math is"),
    ],
)
def test_a_value_that_a_field_cannot_hold_is_named(fields, kind, words):
    with pytest.raises(kind, match=words):
        gemm.Config(**fields).check()


@pytest.mark.slow
def test_only_compiling_loads_nvrtc(real_package, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMM_CACHE_DIR", str(tmp_path))
    program = """
import pathlib, gemm
loaded = lambda: "libnvrtc" in pathlib.Path("/proc/self/maps").read_text()
config = gemm.Config(a="s8", math="simt", tile=(32, 16, 4))
config.plan()
assert not loaded()
config.compile()
assert loaded()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(list(tmp_path.iterdir())) == 2  # one kernel multiplies, and one reduces
