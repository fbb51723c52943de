from types import SimpleNamespace

import numpy as np

from blur3d.deblur.rig.detect.figures import FigureLinker, side_by_side


def standing(*columns):
    mask = np.zeros((60, 100), bool)
    for column in columns:
        mask[10:50, column - 6 : column + 6] = True
    return mask


def test_people_who_hold_hands_are_parted_and_one_who_reaches_out_is_not():
    pair, one = standing(30, 60), standing(30)
    pair[20:24, 30:60] = one[20:24, 30:60] = True
    left, right = side_by_side(pair)
    assert (left >= standing(30)).all()
    assert (right >= standing(60)).all()
    assert (left ^ right == pair).all()
    assert len(side_by_side(one)) == 1


def test_figures_end_where_they_meet_and_new_ones_start_where_they_part():
    linker = FigureLinker()
    for frame, gap in enumerate([20, 16, 12, 8, 6, 6, 6, 8, 12, 16]):
        own = [standing(50 - gap), standing(50 + gap)]
        linker.add(frame, own if gap > 6 else [own[0] | own[1]])
    frames = [figure.track.frames.tolist() for figure in linker.figures(0, SimpleNamespace())]
    assert frames == [[0, 1, 2, 3]] * 2 + [[4, 5, 6]] + [[7, 8, 9]] * 2
