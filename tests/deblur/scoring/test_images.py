import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from blur3d.deblur.capture import load_capture
from blur3d.deblur.scoring import LpipsUnavailable, load_lpips, read_truth, score_images
from blur3d.errors import Blur3dError

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random((32, 48, 3))
NOISY = (TRUTH + RANDOM.normal(0, 0.1, TRUTH.shape)).clip(0, 1)


def test_scores_equal_scikit_images():
    inner = np.pad(np.ones((22, 38), bool), 5)
    scores = score_images([(NOISY, TRUTH, inner)])
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    ssim = structural_similarity(NOISY, TRUTH, data_range=1, **options)
    assert scores["whole"].psnr == pytest.approx(peak_signal_noise_ratio(TRUTH, NOISY))
    assert scores["dynamic"].ssim == pytest.approx(ssim)


def test_regions_pool_their_pixels_over_frames():
    black, small, large = np.zeros((20, 20, 3)), *np.zeros((2, 20, 20), bool)
    small[:1], large[:3] = True, True
    scores = score_images([(black + 0.2 * small[..., None], black, small), (black, black, large)])
    assert scores["dynamic"].psnr == pytest.approx(20)
    assert (scores["dynamic"].pixels, scores["static"].psnr) == (80, np.inf)


def test_another_size_is_refused():
    with pytest.raises(Blur3dError, match="48×32"):
        score_images([(NOISY[:20], TRUTH, None)])


def test_the_blurred_video_of_slide_scores_its_known_figure(data):
    truth, view = (
        read_truth(data / "captures/slide"),
        load_capture(data / "captures/slide").views[0],
    )
    scores = score_images((frame, *truth.frame(n)) for n, frame in enumerate(view.frames()))
    assert scores["dynamic"].psnr == pytest.approx(15.4, abs=0.05)


def test_lpips_equals_torchmetrics_on_the_same_weights(tmp_path):
    import torch
    from safetensors.torch import save_file
    from torchmetrics.functional.image.lpips import _LPIPS

    torch.manual_seed(0)
    reference = _LPIPS(net="vgg", pnet_rand=True, spatial=True)
    weights = {
        "features." + name.partition(".")[2]: tensor
        for name, tensor in reference.net.state_dict().items()
    }
    save_file(weights, tmp_path / "vgg.safetensors")
    pair = (torch.tensor(image).float().permute(2, 0, 1)[None] for image in (NOISY, TRUTH))
    expected = reference(*pair, normalize=True)[0, 0].detach()
    distance = load_lpips(tmp_path / "vgg.safetensors")(NOISY, TRUTH)
    np.testing.assert_allclose(distance, expected, rtol=1e-3)
    with pytest.raises(LpipsUnavailable, match="does not hold VGG-16"):
        load_lpips(tmp_path / "absent.safetensors")
