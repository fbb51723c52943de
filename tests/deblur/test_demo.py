from blur3d.deblur import Scene, demo, score
from blur3d.deblur.scoring import psnr, read_truth
from blur3d.deblur.synthetic import Stage
from blur3d.io.images import read_image
from blur3d.io.video import probe_video, read_video


def test_a_small_demo_is_sharper_than_its_video(tmp_path):
    picture = demo.run(tmp_path, Stage(cameras=6, frames=8, width=96, height=72), effort=0.1)
    (blurred,) = read_video(tmp_path / "capture/cam00.mp4", [3])
    sharp, moving = read_truth(tmp_path / "capture").frame(3)
    scores = score(Scene.load(tmp_path / "scene"), tmp_path / "capture")
    assert scores.images["dynamic"].psnr > psnr(blurred[moving], sharp[moving]) + 2
    assert scores.motion[0].relative_path_error < 0.03
    assert probe_video(tmp_path / "slow-motion.mp4").frame_count == 57
    assert read_image(picture).pixels.std() > 20
