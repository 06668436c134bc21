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


def run(*command: str | Path, stdout: int = subprocess.PIPE) -> Outcome:
    hidden_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=hidden_gpu, timeout=60, check=False
    )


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

    def test_help_states_the_settings_and_the_limits(self) -> None:
        self.expect(bench("--help"), 0, "[between]", "\n  sustained  ", "1048576 bytes", "500000000 cells")

    def test_several_settings_and_no_workspace_are_accepted(self) -> None:
        expected = bench(*PROBLEM, "--dry-run").stdout
        for flags in ("--setting between chain cold sustained", "--setting Chain,cold,chain", "--no-workspace"):
            with self.subTest(flags):
                self.assertEqual(self.expect(bench(*flags.split(), *PROBLEM, "--dry-run"), 0).stdout, expected)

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
            ((*PROBLEM, "--mode", "gather"), "the mode gather needs a number of groups"),
            ((*PROBLEM, "--groups", "8"), "groups is 8, but the mode is none"),
        ]:
            with self.subTest(flags):
                self.expect(bench(*flags), 2, phrase)

    def test_one_problem_prints_its_config(self) -> None:
        outcome = bench(*PROBLEM, "--input", "s8xu8", "--dry-run")
        self.expect(outcome, 0, "64x48x32,s8xu8,s32,TNT,64,48,32,1,none,", "constexpr auto config = gemm::Config{")

    def test_a_survey_follows_from_its_seed(self) -> None:
        def sizes(*flags: str) -> list[str]:
            return column(bench("--survey", "90", "--dry-run", *flags), "name")

        self.assertEqual(sizes(), sizes("--seed", "1"))
        self.assertNotEqual(sizes(), sizes("--seed", "2"))
        self.assertEqual(len({name[:3] for name in sizes()}), 8)  # every order
        self.expect(bench("--survey", "9", "--input", "f32"), 2, "excludes")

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


class Output(Case):
    def expect_failure(self, outcome: Outcome, cause: str) -> None:
        message = f"gemm-bench: cannot write to the standard output: {cause}\n"
        self.assertEqual((outcome.returncode, outcome.stderr), (2, message))

    def expect_every_command_to_fail(self, stdout: int, cause: str) -> None:
        self.addCleanup(os.close, stdout)
        for flags in (["--help"], ["--list"], ["--explain"], ["--dry-run", *PROBLEM]):
            with self.subTest(flags):
                self.expect_failure(run(os.environ["GEMM_BENCH"], *flags, stdout=stdout), cause)

    def test_a_full_disk(self) -> None:
        self.expect_every_command_to_fail(os.open("/dev/full", os.O_WRONLY), "No space left on device")

    def test_a_closed_pipe(self) -> None:
        reader, writer = os.pipe()
        os.close(reader)
        self.expect_every_command_to_fail(writer, "Broken pipe")

    def test_no_standard_output(self) -> None:
        self.expect_failure(run("sh", "-c", '"$GEMM_BENCH" --list >&-'), "Bad file descriptor")

    def test_a_failure_part_of_the_way_ends_the_run(self) -> None:
        shapes = self.save(CLEAN + CLEAN.removeprefix(HEADER) * 50)
        script = 'ulimit -f 1 && "$GEMM_BENCH" --dry-run --shapes "$0" >"$1"'
        self.expect_failure(run("sh", "-c", script, shapes, self.folder / "out.csv"), "File too large")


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

    def test_too_many_cells_are_refused(self) -> None:
        rows = CLEAN.removeprefix(HEADER) * 5_000
        self.expect(self.read(HEADER + "," * 500_000 + rows), 2, "500009 columns", "limit of 500000000 cells")

    def test_large_files_within_the_limits_open(self) -> None:
        expected = self.read(CLEAN).stdout
        for label, text in {
            "empty columns": CLEAN.replace("batch", "batch" + "," * 500_000),
            "named columns": CLEAN.replace("batch", "batch" + ",x" * 500_000),
            "spaces and quotes": " " * 500_000 + "x" + '"' * 500_000 + "\n" + CLEAN,
            "empty lines": CLEAN.replace("batch", "batch" + "," * 500_000 + "\n" * 500_000),
        }.items():
            with self.subTest(label):
                outcome = self.expect(self.read(text), 0)
                self.assertEqual(outcome.stdout, expected)
                self.assertLess(len(outcome.stderr.splitlines()), 30)

    def test_further_columns(self) -> None:
        text = CLEAN.replace("batch", "batch,notes,mode").replace("100,1", "100,1,slow,swiglu")
        outcome = self.expect(self.read(text), 0, "ignoring the column 'notes'")
        self.assertEqual(column(outcome, "mode"), ["swiglu", "none"])
        self.assertEqual(self.read(text.replace("mode", "epilogue")).stdout, outcome.stdout)

    def test_groups(self) -> None:
        text = f"{HEADER},mode,groups\n"
        text += "".join(f"a,b,f16,f16,TNT,300,200,96,1,{mode},8\n" for mode in ("groups_m", "gather", "groups_k"))
        outcome = self.expect(self.read(text + "a,b,f16,f16,TNT,300,200,96,5,pointer_array,\n"), 0)
        self.assertEqual(column(outcome, "groups"), ["8", "8", "8", ""])
        for kernel, ending in zip(column(outcome, "kernel"), ("groups_m|gather", "gather", "groups_k"), strict=False):
            self.assertRegex(kernel, f"-({ending})$")

    def test_names_stay_text(self) -> None:
        outcome = self.read(CLEAN.replace("one", "=1+1").replace("two", '"a ""b"", c"'))
        self.assertEqual(column(outcome, "name"), ["'=1+1", 'a "b", c'])

    def test_selection(self) -> None:
        self.assertEqual(column(self.read(CLEAN, "--group", "Small"), "name"), ["two"])
        self.assertEqual(column(self.read(CLEAN, "--name", "two", "--name", "one"), "name"), ["one", "two"])

    @unittest.skipUnless(os.environ.get("GEMM_ARCH") == "90", "the files use formats that only the sm90 build has")
    def test_every_committed_row_has_a_kernel(self) -> None:
        for path in (HERE / "shapes.csv", HERE / "other-shapes.csv", HERE / "expert-shapes.csv"):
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
            us = float(line.split(",")[-2]) * (parallel_factor if ",parallel," in line else 1)
            rows.append(f"{line},{us},1,0,132,3352,")
        return "\n".join(rows) + "\n"

    def fit(self, timings: str, *flags: str | Path) -> Outcome:
        return run(os.environ["GEMM_FIT_COSTS"], self.save(timings, "timings.csv"), *flags)

    def test_it_estimates_as_the_library_does(self) -> None:
        self.expect(self.fit(self.timings()), 0, "2 problems: the choice loses 0.0%, and estimates scatter by 0.0%")

    @unittest.skipUnless(os.environ.get("GEMM_ARCH") == "90", "the timings are of Hopper's kernels")
    def test_the_choices_are_close_to_the_fastest_recorded_candidates(self) -> None:
        outcome = self.expect(run(os.environ["GEMM_FIT_COSTS"], HERE / "results/timings.csv"), 0)
        score = re.search(r"timed for (\d+) of (\d+) problems, and loses ([\d.]+)%", outcome.stdout)
        assert score is not None
        self.assertGreater(int(score[1]), 0.9 * int(score[2]))
        self.assertGreater(int(score[2]), 300)
        self.assertLess(float(score[3]), 2)

    def test_the_compact_form_scores_the_same(self) -> None:
        compact = self.folder / "compact.csv"
        full = self.expect(self.fit(self.timings(1.3), "--compact", compact), 0)
        self.expect(run(os.environ["GEMM_FIT_COSTS"], compact), 0, full.stdout)
        self.assertEqual(compact.read_text().count("3352"), 2)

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

    SETTINGS = (
        "group,name,ratio,ok,setting\n"
        "a,one,4.0,1,chain\na,one,0.5,1,between\na,two,1.0,1,chain\na,two,2.0,1,between\nb,three,,0,chain\n"
    )

    def plot(self, text: str, *flags: str | Path) -> Outcome:
        return run(sys.executable, HERE / "plot.py", self.save(text), *flags)

    def test_the_table_leaves_failed_rows_out_of_the_means(self) -> None:
        rows = (r"| a\|b | 3 (1 failed) | 1.000 | 0.500 | 1 | 0.500 |", "| c | 1 (1 refused by cuBLASLt) |")
        self.expect(self.plot(self.RESULTS, "--table"), 0, *rows)

    def test_the_table_has_a_mean_for_each_setting(self) -> None:
        sustained = self.save("group,name,ratio,ok,setting\na,one,1.5,1,sustained\n", "more.csv")
        head = "| Group | Rows | between | chain | sustained | Minimum in between |"
        rows = ("| a | 2 | 1.000 | 2.000 | 1.500 | 0.500 | 1 |", "| b | 0 (1 failed in chain) |")
        self.expect(self.plot(self.SETTINGS, sustained, "--table"), 0, head, *rows)
        self.expect(self.plot(self.SETTINGS, "--table", "--setting", "chain"), 0, "| a | 2 | 1.000 | 2.000 | 1.000 |")

    def test_one_setting_is_drawn(self) -> None:
        path = self.folder / "plot.svg"
        for flags, drawn, left_out in (((), "0.500", "4.000"), (("--setting", "chain"), "4.000", "0.500")):
            self.expect(self.plot(self.SETTINGS, "--svg", path, *flags), 0)
            self.assertIn(f">{drawn}<", path.read_text())
            self.assertNotIn(f">{left_out}<", path.read_text())

    def test_a_setting_that_is_not_there_is_named(self) -> None:
        self.expect(self.plot(self.SETTINGS, "--table", "--setting", "cold"), 1, "cold", "have between, chain")
        self.expect(self.plot(self.RESULTS, "--table", "--setting", "between"), 1, "have chain")
        self.expect(self.plot(self.SETTINGS.replace("chain", "warm"), "--table"), 1, "line 2: setting is 'warm'")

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
