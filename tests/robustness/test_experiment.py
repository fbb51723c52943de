import csv
import re

import numpy as np
import pytest

from blur3d.cli import main
from blur3d.robustness import experiment, settings
from blur3d.robustness.checkpoint import Checkpoint
from blur3d.robustness.metrics import Scores
from blur3d.robustness.presets import Setup
from blur3d.robustness.report.plots import level_plot
from blur3d.robustness.summary import Summary

SMOKE = ["--preset", "smoke", "--backbone", "test_resnet", "--steps", "1", "--device", "cpu"]
SETS = ["sharp", "L1", "L2", "L3", "kernel-L3", "handheld-L3"]
RECIPES = ["pretrained", "finetuning", "mba", "randmba", "ccmba", "dmba", "ccmba+dmba"]


def blur3d(*arguments):
    return main(list(map(str, arguments)))


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def distinct(table, column):
    return list(dict.fromkeys(row[column] for row in table))


def test_the_segmentation_experiment(streets, gopro, tmp_path, monkeypatch, capsys):
    for kind in ("images", "labels"):
        (streets / kind / "test/4.png").rename(streets / kind / "test/4<i>&.png")
    run = tmp_path / "run"
    command = ["experiment", "segmentation", "--data", streets, "-o", run, "--pairs", gopro, *SMOKE]
    assert blur3d(*command) == 0
    results = rows(run / "results.csv")
    assert list(results[0]) == ["recipe", "test_set", "metric", "value"]
    assert distinct(results, "recipe") == RECIPES
    assert distinct(results, "test_set") == [*SETS, "real"]
    assert len(results) == 7 * 7 * 2
    assert all(0 <= float(row["value"]) <= 100 for row in results)

    miou = {
        (r["recipe"], r["test_set"]): float(r["value"]) for r in results if r["metric"] == "mIoU"
    }
    gaps = rows(run / "differences.csv")
    assert len(gaps) == (6 + 5) * len(SETS)
    for row in gaps:
        expected = miou[row["recipe"], row["test_set"]] - miou[row["versus"], row["test_set"]]
        assert float(row["difference"]) == pytest.approx(expected, abs=2e-5)
        assert float(row["low"]) <= float(row["high"])

    runs = [Checkpoint.open(run / "models" / name).header["run"] for name in RECIPES]
    assert len({(each["start"], each["schedule"]["steps"]) for each in runs}) == 1
    assert runs[1]["schedule"]["rate"] < runs[0]["schedule"]["rate"]

    page = (run / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="(.{5})', page)
    assert sources == ["data:"] * (1 + 3 * (2 + 1 + 7 * 2) + 2 * (2 + 7 * 2))
    assert "4&lt;i&gt;&amp;.png" in page
    assert "labels and a ground plane" in page
    assert f"{miou['dmba', 'L3']:.1f}" in page

    scores = tmp_path / "scores.csv"
    options = ["--data", streets, "--pairs", gopro, "--depth", "prior", "--test-sets", *SETS]
    assert blur3d("evaluate", run / "models/dmba", *options, "-o", scores) == 0
    assert [{"recipe": "dmba"} | row for row in rows(scores)] == [
        row for row in results if row["recipe"] == "dmba"
    ]

    # Run again with a sweep: only the new model is trained and scored.
    written = {path: path.stat().st_mtime_ns for path in run.glob("*/**/*.*")}
    assert blur3d(*command, "--sweep", "0.5", "1") == 0
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert rows(run / "results.csv")[: len(results)] == results
    assert distinct(rows(run / "results.csv"), "recipe") == [*RECIPES, "dmba@0.5"]
    assert "Blur probability" in (run / "report.html").read_text(encoding="utf-8")

    capsys.readouterr()
    assert blur3d(*command, "--seed", "1") == 1
    assert "another seed" in capsys.readouterr().err


def test_the_depth_experiment_takes_a_model_that_train_made(kitti, tmp_path):
    run = tmp_path / "run"
    sharp = run / "models" / "sharp"
    assert blur3d("train", "--data", kitti, "-o", sharp, "--recipe", "pretrained", *SMOKE) == 0
    written = (sharp / "model.safetensors").stat().st_mtime_ns
    assert blur3d("experiment", "depth", "--data", kitti, "-o", run, *SMOKE) == 0
    assert (sharp / "model.safetensors").stat().st_mtime_ns == written
    results = rows(run / "results.csv")
    assert distinct(results, "recipe") == [name for name in RECIPES if "ccmba" not in name]
    assert distinct(results, "metric") == ["abs_rel", "rmse", "delta1"]
    assert len(results) == 5 * len(SETS) * 3
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "A constant depth scores" in page
    assert "Pretrained's Abs Rel differs from that" in page


def test_validation_scores_the_same_models_and_never_reads_the_test_set(streets, tmp_path):
    run = tmp_path / "run"
    for kind in ("images", "labels"):
        (streets / kind / "val").mkdir()
        (streets / kind / "test/4.png").rename(streets / kind / "val/4.png")
    command = ["experiment", "segmentation", "--data", streets, "-o", run, *SMOKE]
    command += ["--recipes", "dmba", "--test-sets", "sharp", "L1"]
    assert blur3d(*command) == 0
    written = {path: path.stat().st_mtime_ns for path in run.rglob("*.*")}
    (streets / "images/test/5.png").write_bytes(b"")
    assert blur3d(*command, "--split", "val") == 0
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert rows(run / "val/results.csv") != rows(run / "results.csv")
    assert "1 validation images" in (run / "val/report.html").read_text(encoding="utf-8")


def test_seeds_are_summed_up_and_only_validation_images_choose(streets, tmp_path, capsys):
    run = tmp_path / "run"
    for kind in ("images", "labels"):
        (streets / kind / "val").mkdir()
        (streets / kind / "test/4.png").rename(streets / kind / "val/4.png")
    sets = ["sharp", "turning-L3", "rolling-L3"]
    command = ["experiment", "segmentation", "--data", streets, "-o", run, *SMOKE]
    command += ["--recipes", "motion", "albumentations", "--test-sets", *sets]
    assert blur3d(*command, "--split", "val") == 0
    written = {path: path.stat().st_mtime_ns for path in run.glob("models/*/model.*")}
    assert blur3d(*command, "--seeds", "2") == 0
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert Checkpoint.open(run / "models/motion-seed1").header["run"]["seed"] == 1
    assert "No validation images have chosen" in (run / "report.html").read_text(encoding="utf-8")
    summary = {(row["recipe"], row["test_set"]): row for row in rows(run / "summary.csv")}
    assert [name for recipe, name in summary if recipe == "motion"] == [*sets, "mean", "worst"]
    for row in rows(run / "results.csv")[::2]:
        both = summary[row["recipe"], row["test_set"]]
        assert row["value"] in (both["lowest"], both["highest"])

    assert blur3d(*command, "--seeds", "2", "--split", "val") == 0
    assert blur3d(*command, "--seeds", "2") == 0
    means = [row for row in rows(run / "val/summary.csv") if row["test_set"] == "mean"]
    title = settings.RECIPES[max(means, key=lambda row: float(row["value"]))["recipe"]]
    assert f"images chose <b>{title}</b>" in (run / "report.html").read_text(encoding="utf-8")
    assert blur3d(*command, "--motion", "car") == 1
    assert "another recipe.motion" in capsys.readouterr().err


def test_the_summary_of_an_error_takes_the_highest_for_the_worst():
    def run(**recipes):
        return {
            recipe: {
                name: Scores("depth", np.full((1, 3), e))
                for name, e in zip("ab", errors, strict=True)
            }
            for recipe, errors in recipes.items()
        }

    summary = Summary.of([run(x=(1, 5), y=(3, 2)), run(x=(1, 7), y=(3, 4))])
    assert summary.values["x"]["mean"].tolist() == [3, 4]
    assert summary.values["y"]["worst"].tolist() == [3, 4]
    assert (summary.best, summary.behind("x"), summary.behind("y")) == ("y", 3, 2)


@pytest.mark.parametrize(
    ("missing", "options", "message"),
    [
        ("labels/test/5.png", [], "test/5"),
        (None, ["--recipes", "dbma"], "not 'dbma'"),
        (None, ["--sweep", "50"], "between 0 and 1"),
        (None, ["--test-sets", "L9"], "not 'L9'"),
        (None, ["--depth", "sensor"], "no measured depth"),
        (None, ["--depth", "nowhere"], "nowhere"),
        (None, ["--near", "-1"], "near"),
        (None, ["--network", "litemono"], "not a network for segmentation"),
        (None, ["--pairs", "."], "no blurred and sharp pairs"),
    ],
)
def test_a_mistake_stops_the_run_before_training(
    streets, tmp_path, monkeypatch, capsys, missing, options, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(experiment, "train", lambda *_: pytest.fail("it trained"))
    if missing:
        (streets / missing).unlink()
    assert (
        blur3d("experiment", "segmentation", "--data", streets, "-o", "run", *SMOKE, *options) == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_no_two_lines_of_the_level_plot_look_alike():
    names = [*settings.RECIPES, "dmba@0.25", "dmba@0.75", "dmba@1"]
    plot = level_plot({name: {"sharp": Scores("depth", np.ones((1, 3)))} for name in names})
    colours = [line.get_color() for line in plot.axes[0].lines]
    assert len(set(colours)) == len(colours) == len(settings.RECIPES)


def test_in_the_paper_preset_only_finetuning_continues_from_a_sharp_model():
    arms = experiment._arms(Setup("paper").resolve("segmentation"), RECIPES, [])
    assert [arm.name for arm in arms if arm.continued] == ["finetuning"]
    assert {arm.job.schedule.steps for arm in arms if not arm.continued} == {30_000}
