import pytest

from blur3d.robustness.datasets import open_dataset
from blur3d.robustness.datasets.survey import survey
from blur3d.robustness.presets import Setup
from blur3d.robustness.recipes import Recipe
from blur3d.robustness.settings import paper_recipes
from blur3d.robustness.training.examples import Examples


@pytest.mark.parametrize("seed", [0, 1])
def test_every_recipe_of_a_smoke_run_blurs(streets, seed):
    data = survey(open_dataset(streets), "train", show=False)
    preset = Setup("smoke", seed=seed).resolve("segmentation")

    def seen(recipe):
        job = preset.job(recipe, continued=True)
        examples = Examples(data, job, Recipe(job, data.dataset, None), continued=True)
        count = job.schedule.steps * job.schedule.batch
        return b"".join(examples[index]["input"].numpy().tobytes() for index in range(count))

    recipes = paper_recipes("segmentation")
    assert len({seen(recipe) for recipe in recipes}) == len(recipes)


def test_the_other_presets_blur_half_unless_told():
    setups = Setup("cpu"), Setup("paper"), Setup("smoke", probability=0)
    assert [setup.resolve("depth").probability for setup in setups] == [0.5, 0.5, 0]
