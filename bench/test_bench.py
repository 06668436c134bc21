"""Tests of the benchmark's programs, as a user runs them, with no GPU. ctest sets the GEMM_ variables."""

import csv
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
HEADER = "group,name,input,output,layouts,m,n,k,batch"
CLEAN = f"{HEADER}\nlarge,one,f16,f32,TNN,300,200,100,1\nsmall,two,s8,s32,NTT,3,2,1,7\n"
PROBLEM = ("--m", "64", "--n", "48", "--k", "32")

Outcome = subprocess.CompletedProcess[str]


def run(*command: str | Path) -> Outcome:
    hidden_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, capture_output=True, text=True, env=hidden_gpu, timeout=60, check=False)


def bench(*flags: str | Path) -> Outcome:
    return run(os.environ["GEMM_BENCH"], *flags)


def column(outcome: Outcome, title: str) -> list[str]:
    return [row[title] for row in csv.DictReader(outcome.stdout.splitlines())]


class Case(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def save(self, text: str, name: str = "in.csv", encoding: str = "utf-8") -> Path:
        path = self.folder / name
        path.write_bytes(text.encode(encoding))
        return path

    def expect(self, outcome: Outcome, status: int, *phrases: str) -> Outcome:
        self.assertEqual(outcome.returncode, status, outcome.stdout + outcome.stderr)
        for phrase in phrases:
            self.assertIn(phrase, outcome.stdout + outcome.stderr)
        return outcome


class Flags(Case):
    def test_help_has_examples(self) -> None:
        self.expect(bench("--help"), 0, "\n  gemm-bench --shapes bench/shapes.csv --csv results.csv\n")

    def test_mistakes_are_named(self) -> None:
        for flags, phrase in [
            ((), "nothing to measure"),
            (("--m", "4"), "--m requires"),
            (("--tile", "128x128x64"), "--tile requires --explain"),
            ((*PROBLEM, "--batch", "0"), "batch is '0'"),
            ((*PROBLEM, "--rounds", "0"), "--rounds"),
            ((*PROBLEM, "--setting", "chain", "warm"), "--setting is 'warm', but it must be one of between, chain"),
            ((*PROBLEM, "--kernel", "fastest"), "no built-in kernel is called 'fastest'"),
            ((*PROBLEM, "--csv", "/no/such/folder/out.csv"), "folder does not exist"),
            (("--m", "1", "--n", "3", "--k", "1", "--mode", "swiglu"), "swiglu needs it even"),
        ]:
            with self.subTest(flags):
                self.expect(bench(*flags), 2, phrase)

    def test_one_problem_prints_its_config(self) -> None:
        outcome = bench(*PROBLEM, "--input", "s8xu8", "--dry-run")
        self.expect(outcome, 0, "64x48x32,s8xu8,s32,TNT,64,48,32,1,none,", "constexpr auto config = gemm::Config{")

    def test_the_choice_is_a_listed_kernel(self) -> None:
        listed = [line.split()[0] for line in self.expect(bench("--list"), 0).stdout.splitlines()[1:]]
        chosen = column(bench(*PROBLEM, "--dry-run"), "kernel")[0]
        self.assertIn(chosen, listed)
        self.expect(bench("--explain", "--kernel", chosen), 0, "threads")

    def test_a_problem_that_cannot_run_says_why(self) -> None:
        self.expect(bench(*PROBLEM, "--output", "s32", "--dry-run"), 1, "cannot run", "D is s32")

    def test_a_run_that_cannot_start_keeps_old_results(self) -> None:
        results = self.save("old", "out.csv")
        shapes = self.save(CLEAN)
        self.expect(bench("--shapes", shapes, "--csv", results), 2, "GPU")
        self.expect(bench("--shapes", shapes, "--group", "huge", "--csv", results), 2, "no row has the group 'huge'")
        self.expect(bench("--shapes", self.save(f"{CLEAN}bad", "bad.csv"), "--csv", results), 2, "line 4")
        self.expect(bench("--shapes", shapes, "--csv", shapes), 2, "another flag names that file")
        self.assertEqual((results.read_text(), shapes.read_text()), ("old", CLEAN))


class Explain(Case):
    def explain(self, flags: str) -> Outcome:
        return bench("--explain", "--arch", "sm90", *flags.split())

    def test_a_plan(self) -> None:
        outcome = self.explain("--tile 128x256x64 --cluster 2x1 --stages 4")
        self.expect(outcome, 0, "wgmma cooperative, loader tma", "cluster 2x1", "4 of 49152 bytes", "registers")

    def test_operands(self) -> None:
        outcome = self.explain("--input bf16 --output f32 --layouts ttn --alignments 4,4,1")
        self.expect(outcome, 0, "loader cp_async", ".d = {gemm::Type::f32, gemm::Order::column_major, 1}")

    def test_a_broken_rule(self) -> None:
        self.expect(self.explain("--tile 128x256x64 --stages 9"), 1, "shared_memory", "4 stages would fit")

    def test_a_mistyped_flag(self) -> None:
        self.expect(self.explain("--tile 128x256"), 2, "--tile is '128x256'", "3 numbers")
        self.expect(self.explain("--math tensor"), 2, "--math is 'tensor'", "wgmma")


class ShapesFile(Case):
    def read(self, text: str, *flags: str, encoding: str = "utf-8") -> Outcome:
        return bench("--shapes", self.save(text, encoding=encoding), "--dry-run", *flags)

    def test_a_clean_file(self) -> None:
        rows = ("\nlarge,one,f16,f32,TNN,300,200,100,1,none,", "\nsmall,two,s8,s32,NTT,3,2,1,7,none,")
        self.expect(self.read(CLEAN), 0, *rows)

    def test_the_ways_of_saving_it(self) -> None:
        expected = self.read(CLEAN).stdout
        lines = CLEAN.splitlines()
        for label, text in {
            "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
            "old Mac": CLEAN.replace("\n", "\r"),
            "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
            "tabs": CLEAN.replace(",", "\t"),
            "spaces": CLEAN.replace(",", " , "),
            "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in lines),
            "a title and empty rows": "My shapes,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
            "empty columns": "\n".join(f",{line},," for line in lines),
            "another order": "\n".join(",".join(reversed(line.split(","))) for line in lines),
            "letter case": CLEAN.replace(HEADER, HEADER.title()).replace("f16", "F16").replace("TNN", "tnn"),
            "decimals": CLEAN.replace("300", "300.0"),
            "no modes": CLEAN.replace("batch", "batch,mode"),
        }.items():
            with self.subTest(label):
                self.assertEqual(self.expect(self.read(text), 0).stdout, expected)

    def test_faults_have_a_line_and_a_cause(self) -> None:
        for old, new, phrase in [
            ("300", "4.096", "line 2: m is '4.096'"),
            ("300", "4.000", "line 2: m is '4.000'"),
            ("300", '"4,096"', "line 2: m is '4,096'"),
            ("300", "4,096", "line 2: cell 10 is '1'"),
            ("300", "-3", "line 2: m is '-3'"),
            ("300", "9" * 30, "line 2: m is '999"),
            ("300,200", "1000000,1000000", "line 2: an operand has more than the limit"),
            (",7", "", "line 3: batch is empty"),
            ("s8", "int8", "line 3: input is 'int8', but it must be one of f16"),
            ("NTT", "NT", "line 3: layouts is 'NT'"),
            ("two", '"two', "line 3: a quote is not closed"),
            (",k,", ",", "line 1: the column 'k' is missing"),
            (",k,", ",k,k,", "line 1: the column 'k' appears 2 times"),
            (HEADER, "", "has no header"),
            (CLEAN, HEADER, "has no rows"),
            (CLEAN, CLEAN * 20_000, "over the limit"),
        ]:
            with self.subTest(phrase):
                self.expect(self.read(CLEAN.replace(old, new)), 2, phrase)
        self.expect(self.read(CLEAN, encoding="utf-16"), 2, "save it as CSV in UTF-8")

    def test_further_columns(self) -> None:
        text = CLEAN.replace("batch", "batch,notes,mode").replace("100,1", "100,1,slow,swiglu")
        outcome = self.expect(self.read(text), 0, "ignoring the column 'notes'")
        self.assertEqual(column(outcome, "mode"), ["swiglu", "none"])
        self.assertEqual(self.read(text.replace("mode", "epilogue")).stdout, outcome.stdout)

    def test_names_stay_text(self) -> None:
        outcome = self.read(CLEAN.replace("one", "=1+1").replace("two", '"a ""b"", c"'))
        self.assertEqual(column(outcome, "name"), ["'=1+1", 'a "b", c'])

    def test_selection(self) -> None:
        self.assertEqual(column(self.read(CLEAN, "--group", "Small"), "name"), ["two"])
        self.assertEqual(column(self.read(CLEAN, "--name", "two", "--name", "one"), "name"), ["one", "two"])

    @unittest.skipUnless(os.environ.get("GEMM_ARCH") == "90", "the files use formats that only the sm90 build has")
    def test_every_committed_row_has_a_kernel(self) -> None:
        for path in (HERE / "shapes.csv", HERE / "other-shapes.csv"):
            outcome = self.expect(bench("--shapes", path, "--dry-run"), 0)
            self.assertEqual(len(outcome.stdout.splitlines()), len(path.read_text().splitlines()))


class FitCosts(Case):
    CONSTANTS = HERE.parent / "runtime/chooser/cost_constants.hpp"

    def timings(self, parallel_factor: float = 1) -> str:
        """The chooser's own estimates, as if they were times."""
        shapes = f"{HEADER}\na,thin,f16,f16,TNT,8,4608,4096,1\na,deep,bf16,f32,TNN,200,136,9000,1\n"
        if os.environ["GEMM_ARCH"] == "75":
            shapes = shapes.replace("bf16", "f16")
        head, *lines = bench("--dry-run", "--all-kernels", "--shapes", self.save(shapes)).stdout.splitlines()
        rows = [f"{head},us,ok,repacked,sms,memory_gb_per_s,sms_in_clusters"]
        for line in lines:
            us = float(line.split(",")[-1]) * (parallel_factor if ",parallel," in line else 1)
            rows.append(f"{line},{us},1,0,132,3352,")
        return "\n".join(rows) + "\n"

    def fit(self, timings: str, *flags: str | Path) -> Outcome:
        return run(os.environ["GEMM_FIT_COSTS"], self.save(timings, "timings.csv"), *flags)

    def test_it_estimates_as_the_library_does(self) -> None:
        self.expect(self.fit(self.timings()), 0, "2 problems: the choice loses 0.0%, and estimates scatter by 0.0%")

    def test_a_fit_changes_only_values_and_learns_from_the_timings(self) -> None:
        old = self.CONSTANTS.read_text()
        header = self.save(old, "constants.hpp")
        outcome = self.expect(self.fit(self.timings(1.3), "--rewrite", header), 0, "Fitted")
        before, after = (float(figure) for figure in re.findall(r"scatter by ([\d.]+)%", outcome.stdout))
        self.assertLess(after, before / 2)
        self.assertNotEqual(header.read_text(), old)
        self.assertEqual(re.sub(r"= \S+;", "", header.read_text()), re.sub(r"= \S+;", "", old))

    def test_mistakes_are_named_and_nothing_is_written(self) -> None:
        other = self.save("int other = 1;", "other.hpp")
        timings = self.timings()
        self.expect(self.fit(timings, "--rewrite", other), 2, "does not hold the")
        self.expect(self.fit(timings.replace(",", ";"), "--rewrite", other), 2, "line 1", "commas")
        self.expect(self.fit(timings.replace(",us,", ",time,")), 2, "no column 'us'")
        self.expect(self.fit(timings.replace(",3352,", ",fast,")), 2, "memory_gb_per_s is 'fast'")
        self.assertEqual(other.read_text(), "int other = 1;")


class Plot(Case):
    RESULTS = "group,name,ratio,ok,ratio_best\na|b,<win>,2.0,1,1.0\na|b,loss,0.5,1,0.25\na|b,wrong,9.0,0,\nc,odd,,1,\n"

    def plot(self, text: str, *flags: str | Path) -> Outcome:
        return run(sys.executable, HERE / "plot.py", self.save(text), *flags)

    def test_the_table_leaves_failed_rows_out_of_the_means(self) -> None:
        rows = (r"| a\|b | 3 (1 failed) | 1.000 | 0.500 | 1 | 0.500 |", "| c | 1 (1 refused by cuBLASLt) |")
        self.expect(self.plot(self.RESULTS, "--table"), 0, *rows)

    def test_a_loss_is_drawn_as_large_as_a_win(self) -> None:
        path = self.folder / "plot.svg"
        self.expect(self.plot(self.RESULTS, "--svg", path), 0)
        picture = ElementTree.parse(path).getroot()
        widths = {bar.get("class"): bar.get("width") for bar in picture.iterfind(".//{*}rect")}
        self.assertEqual(widths["loss"], widths["win"])
        self.assertIn("<win>", list(picture.itertext()))

    def test_bad_results_keep_the_old_picture(self) -> None:
        path = self.save("old", "plot.svg")
        self.expect(self.plot(self.RESULTS.replace("0.5,", "half,"), "--svg", path), 1, "line 3: ratio is 'half'")
        self.expect(self.plot(CLEAN, "--svg", path), 1, "line 1: the columns")
        self.assertEqual(path.read_text(), "old")


if __name__ == "__main__":
    unittest.main()
