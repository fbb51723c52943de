import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from blur3d import Blur3dError, MotionBlur
from blur3d.robustness.tolerance.photos import Album
from blur3d.robustness.tolerance.settings import Question
from blur3d.robustness.tolerance.sweep import Condition, Sweep

ENDS = ["1/2000", "1/30"]


def test_the_answer_and_its_files(measure, detector, scattered, table, tmp_path):
    (scattered / "00.png").rename(scattered / "<img src=x>.png")
    (tmp_path / "names.txt").write_text("<script>$a_b^$\n")
    answer = measure(
        detector,
        images=scattered,
        classes=tmp_path / "names.txt",
        versus=lambda image: detector(image | 63),
    )
    assert answer.sentence == (
        "At 1 rad/s, stay at 1/120 s or faster to keep 80% of detections; "
        "objects under 10 px go first."
    )
    assert "agreement with its own sharp predictions" in answer.basis
    rows = table()
    assert ",".join(rows[0]) == "exposure,turn,speed,streak,metric,value,low,high"
    for row in rows:
        assert float(row["streak"]) == pytest.approx(500 * float(row["exposure"]), rel=0.05)
        assert float(row["low"]) <= float(row["value"]) <= float(row["high"])
        assert row["metric"] == "agreement"
    assert float(rows[0]["value"]) == 1 > float(rows[0]["low"])
    assert len(table("versus.csv")) == len(rows)
    motion = MotionBlur(motion=tmp_path / "out/motion.json").source
    assert (motion.exposure[1], motion.turn, round(motion.fov)) == (1 / 120, 1, 18)

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert answer.sentence in page
    assert "&lt;script&gt;" in page
    assert "&lt;lambda&gt;" in page
    assert not re.search(f"<script|<img src=x|{tmp_path}", page)
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [
        *("losses.csv", "motion.json", "report.html", "tolerance.csv", "versus.csv")
    ]


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (lambda image: image[..., 0] > 185, "differs"),
        (lambda image: image[..., 0] + 0.5, "near"),
        (lambda image: "spot" if image[:30].max() > 185 else "bare", "px: bare"),
    ],
)
def test_the_worst_cases_of_the_other_tasks(measure, tmp_path, model, key):
    assert measure(model, steps=["1/2000", "1/15"], limit=2, keep=0.97).failing == 1
    assert key in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("no_report")
class TestSweeps:
    @pytest.mark.parametrize("task", ["detection", "segmentation", "depth"])
    def test_what_a_rolling_shutter_moves_is_not_lost(self, measure, detector, monkeypatch, task):
        model = {
            "detection": detector,
            "segmentation": lambda image: image[..., 0] > 150,
            "depth": lambda image: (image[..., 0] > 150) + 1.5,
        }[task]
        options = {"readout": 0.04, "steps": ["1/4000"]}
        (moved,) = measure(model, **options).kept
        monkeypatch.setattr(MotionBlur, "warp", lambda *_: None)
        assert 1 - moved < (1 - measure(model, **options).kept[0]) / 3

    def test_one_exposure_sweeps_the_turn_rate(self, measure, detector, scattered, table):
        answer = measure(detector, images=scattered, limit=20, turn="0..4", exposure="1/250")
        assert answer.sentence.startswith("At 1/250 s, stay at 2 rad/s or slower")
        assert [float(row["turn"]) for row in table()] == [0, 0.1, 0.25, 0.5, 1, 2, 4]
        assert {row["exposure"] for row in table()} == {"0.004"}

    def test_noise_puts_the_best_exposure_inside_the_sweep(self, measure, scattered):
        options = {"noise": (0.002, 0.004), "steps": ["1/8000", "1/250", "1/8"]}
        answer = measure(lambda image: image[..., 0] > 110, images=scattered, **options)
        assert answer.best == answer.limit == 1 / 250
        assert "the best exposure is 1/250 s" in answer.sentence
        short, _, long = answer.losses
        assert short["noise"].value > 0.3 > 0.03 > short["blur"].value
        assert long["blur"].value > 0.3 > 0.03 > long["noise"].value

    def test_it_says_when_the_limit_is_outside_the_sweep(self, measure, detector, scattered):
        answer = measure(detector, images=scattered, steps=ENDS[:1])
        assert "even 1/2000 s, the most that" in answer.sentence
        answer = measure(detector, images=scattered, steps=ENDS[1:])
        assert "no exposure that was tried keeps 80%" in answer.sentence
        assert answer.limit is answer.images_needed is None

    def test_three_images_give_no_limit_and_the_number_that_would(
        self, measure, detector, scattered
    ):
        answer = measure(detector, images=scattered, steps=ENDS, limit=3)
        assert (answer.kept[0], answer.limit, answer.images_needed) == (1, None, 17)
        assert "3 images are too few" in answer.sentence
        assert "about 17 or more are needed" in answer.sentence
        assert measure(detector, images=scattered, steps=ENDS, limit=17).limit == 1 / 2000
        assert "lower --keep" in measure(detector, steps=ENDS[:1], keep=1).sentence

    def test_a_videos_frames_count_as_its_scenes(self, measure, detector, scattered, tmp_path):
        (video := tmp_path / "video").mkdir()
        for n in range(30):
            scene = np.asarray(Image.open(scattered / f"{n // 10:02}.png"))
            Image.fromarray(np.roll(scene, n % 10 // 3, 1)).save(video / f"{n:02}.png")
        answer = measure(detector, images=video, steps=ENDS[:1])
        assert (answer.kept[0], answer.limit) == (1, None)
        assert 2 <= answer.verdict.count <= 4

    def test_the_loss_is_split_by_cause(self, measure, scattered, table):
        def model(image):
            """A tenth of the images mind skew, a fifth noise, and half of the rest mind blur."""
            number, plane = round(image[40:56, 60:100, 2].mean() / 12), image[..., 0].astype(int)
            top, bottom = (np.argwhere(half > 120).mean(axis=0) for half in np.split(plane, 2))
            upset = {
                range(2): abs(top - bottom).max() > 1,
                range(2, 6): image[40:56, 60:100, 0].std() > 0.5,
                range(6, 13): np.mean((plane > 80) & (plane < 170)) > 0.008,
            }
            return "upset" if any(number in r and is_so for r, is_so in upset.items()) else number

        for file in scattered.iterdir():
            file.unlink()
        for n in range(20):
            image = np.full((96, 160, 3), (20, 20, 12 * n), np.uint8)
            image[16:28, 74:86, 0] = image[64:76, 74:86, 0] = 200
            Image.fromarray(image).save(scattered / f"{n:02}.png")
        options = {"readout": 0.02, "noise": (2e-4, 1e-3), "steps": ["1/1000", "1/60"]}
        answer = measure(model, images=scattered, keep=0.3, **options)
        expected = {"kept": 0.35, "unsteadiness": 0, "skew": 0.1, "noise": 0.2, "blur": 0.35}
        rows = table("losses.csv")[5:]
        assert {row["part"]: float(row["value"]) for row in rows} == pytest.approx(expected)
        assert [control.value for control in answer.controls] == pytest.approx([0.7, 0.7])
        assert "skew costs 10 points, noise 20 and blur none." in answer.sentence

    def test_a_model_that_changes_its_mind_is_not_blamed_on_blur(self, measure, scattered):
        rng = np.random.default_rng(0)
        answer = measure(lambda _: rng.integers(5), images=scattered, steps=ENDS[:1])
        (losses,) = answer.losses
        assert losses["unsteadiness"].low > 0.4
        assert losses["blur"].low < 0
        assert "the model's own unsteadiness costs" in answer.sentence

    def test_an_assumed_lens_is_part_of_the_claim(self, measure, detector):
        sentence = measure(detector, fov=None, steps=ENDS, limit=2).sentence
        assert sentence.startswith("At 1 rad/s, if the view is 65°, ")

    def test_travel_streaks_by_the_depth(self, measure, detector, tmp_path):
        np.save(tmp_path / "wall.npy", np.full((96, 160), 5.0))
        (tmp_path / "side.json").write_text('{"speed": 2, "heading": [1, 0, 0]}')
        options = {"motion": tmp_path / "side.json", "turn": None, "steps": [0.01], "limit": 1}
        answer = measure(detector, depth=tmp_path / "wall.npy", **options)
        assert answer.strengths[1] == pytest.approx((0.01, 0, 2, 500 * 2 * 0.01 / 5))

    def test_it_resumes_unless_the_function_has_changed(self, measure, detector, table):
        calls = []

        def model(image, stop=None, shift=0):
            calls.append(1)
            if len(calls) == stop:
                raise KeyboardInterrupt
            return detector(np.roll(image, shift, 0))

        def count(**options):
            calls.clear()
            measure(lambda image: model(image, **options), steps=ENDS, task="detection")
            return len(calls)

        assert count() == 24
        whole = table()
        for options, expected in ({}, 4 + 8), ({"shift": 1}, 4 + 24):
            with pytest.raises(KeyboardInterrupt):
                count(stop=18)
            assert count(**options) == expected
            assert table() == whole

    def test_the_command_keeps_its_trials_and_guards_its_files(
        self, command, squares, tmp_path, monkeypatch
    ):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setitem(sys.modules, "my_model", None)
        del sys.modules["my_model"]
        Path("my_model.py").write_text(
            "calls = []\ndef f(image):\n    calls.append(1)\n    return image[..., 0] > 150\n"
        )
        line = ["tolerance", "my_model:f", "images", "-o", "out", "--steps", *ENDS]
        assert command(*line) == (0, "")
        calls = sys.modules["my_model"].calls
        first = Path("out/tolerance.csv").read_text()
        assert "--overwrite" in command(*line, "--keep", "0.5")[1]
        sorted(Path("out").rglob("*.npz"))[0].write_bytes(b"PK\3\4")
        calls.clear()
        assert command(*line, "--keep", "0.5", "--overwrite") == (0, "")
        assert len(calls) == 1 + 4 + 4  # To tell the task, to check the function, and the damage.
        assert Path("out/tolerance.csv").read_text() == first
        assert "is an input" in command(*line, "--motion", "out/motion.json", "--overwrite")[1]

    @pytest.mark.parametrize(
        ("output", "task", "message"),
        [
            (None, None, "returned None"),
            ({"depth": 1}, None, "returned a dict"),
            ([0.1, np.nan], None, "NaN"),
            (np.ones((1, 6)), None, "give --task"),
            ([], None, "finds nothing"),
            ({"boxes": [[0.1, 0.1, 0.5, 0.5]]}, None, "give pixels"),
            ({"boxes": [[50, 50, 10, 10]]}, None, "end before they start"),
            ({"boxes": [[500, 50, 600, 60]]}, None, "wholly outside"),
            ({"boxes": [[1, 1, 9, 9]], "scores": [7]}, None, "probabilities"),
            ({"boxes": [[1, 1, 9, 9]], "labels": [1, 2]}, None, "2 labels"),
            (np.ones((96, 160, 3)), None, "classes×rows×columns"),
            (np.full((9, 9), 255), None, "from 0 to 254"),
            (np.full((9, 9), -1.5), "depth", "--inverse-depth"),
            (np.full((9, 9), -1.5), None, "logits.*give --task"),
            (np.full((9, 9), 0.3), None, "probability.*give --task"),
            (np.tile([0, 0, 0, 1.5, 3, 3, 3], (9, 1)), None, "mostly whole.*give --task"),
            (np.tile([0, 0, 0, 1.5, 3, 3, 3], (9, 1)), "segmentation", "nearest pixel"),
            (np.tile([0, 0, 0, 100, 200, 200, 200], (9, 1)), None, "gradually.*give --task"),
            (np.ones((48, 80, 21)), None, "classes×rows×columns"),
            (np.linspace(0.2, 5, 96)[:, None] + np.zeros(160), None, "--inverse-depth or --metric"),
            (np.ones((9, 9)), "classification", "a score a class"),
            (-1, None, "the class -1"),
        ],
    )
    def test_nonsense_is_refused_in_words(self, measure, tmp_path, output, task, message):
        with pytest.raises(Blur3dError, match=message):
            measure(lambda _: output, task=task, steps=ENDS, limit=1)
        assert not (tmp_path / "out/tolerance.csv").exists()

    def test_a_constant_model_is_refused(self, measure, tmp_path):
        with pytest.raises(Blur3dError, match="the same output for every picture"):
            measure(lambda _: "cat", steps=ENDS)
        assert not (tmp_path / "out/tolerance.csv").exists()

    def test_a_model_that_raises_is_named_with_the_image(self, measure, detector):
        def fragile(image):
            return detector(image) if len(np.unique(image)) == 2 else 1 / 0

        with pytest.raises(Blur3dError, match=r"0.png at 1/30 s, the model fragile raised Zero"):
            measure(fragile, steps=ENDS[1:])

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"keep": 80}, "as 0.8"),
            ({"inverse_depth": True, "metric_depth": True}, "opposites"),
            ({"speed": 3}, "--depth"),
            ({"steps": ["120"]}, "exposure is in seconds"),
            ({"noise_at": "1/60"}, "give --noise"),
            ({"trun": 1}, "no option 'trun'"),
            ({"images": "nowhere"}, "does not exist"),
            ({"versus": lambda image: "cat"}, "of one task"),
            ({"versus": "missing.onnx"}, "does not exist"),
            ({"versus": "missing.py:f"}, "cannot load missing.py:f"),
        ],
    )
    def test_mistakes(self, measure, detector, monkeypatch, options, message):
        monkeypatch.setattr(sys, "path", list(sys.path))
        with pytest.raises(Blur3dError, match=message):
            measure(detector, **options)


def test_the_stated_streak_is_the_one_in_the_picture(tmp_path):
    dot = np.zeros((200, 200), np.uint8)
    dot[99:102, 99:102] = 240
    Image.fromarray(dot).save(tmp_path / "dot.png")
    question = Question(turn="1", readout="0.02", fov=20)
    photo = Album(tmp_path, question, sweep := Sweep.of(question)).read("dot.png")
    trail = np.argwhere(photo.blurred(sweep, 1 / 30)[0][..., 0] > 40)
    length = np.hypot(*np.ptp(trail, axis=0))
    assert photo.strength(sweep, 1 / 30).streak == pytest.approx(length - 1, abs=2)


@pytest.mark.parametrize("swept", [{"turn": "2"}, {"exposure": "1/8000", "turn": "0.5..2"}])
def test_a_control_is_its_steps_picture_without_the_blur(tmp_path, swept):
    cells = np.random.default_rng(0).integers(40, 200, (12, 20, 3), np.uint8)
    Image.fromarray(cells).resize((160, 96)).save(tmp_path / "a.png")
    steps = ("1/16000", "1/8000") if len(swept) == 1 else ()
    question = Question(readout="0.03", noise=(2e-4, 1e-3), steps=steps, **swept)
    photo = Album(tmp_path, question, sweep := Sweep.of(question)).read("a.png")
    stages = sweep.stages(sweep.steps[-1])
    again, skewed, noisy, blurred = (photo.at(sweep, stage)[0].astype(int) for stage in stages)
    assert np.array_equal(again, photo.image)
    assert (
        abs(noisy - blurred).mean()
        < 1
        < 5
        < min(abs(noisy - skewed).mean(), abs(skewed - again).mean())
    )
    assert set(stages) < set(sweep.pictures)
    assert sweep.pictures.count(Condition("unsteadiness", sweep.steps[0])) == 1


def test_a_model_sees_linear_light_as_a_camera_would_encode_it(tmp_path):
    Image.fromarray(np.full((16, 16), 0.216, np.float32)).save(tmp_path / "grey.tif")
    question = Question()
    assert (Album(tmp_path, question, Sweep.of(question)).read("grey.tif").image == 128).all()
