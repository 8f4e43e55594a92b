import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.cli.run.common import PICTURE, assert_fine, assert_refused, edges, pixels

FRAMES = [np.roll(PICTURE, 3 * step, axis=1) for step in range(12)]
EDGES = np.stack([edges(frame) for frame in FRAMES])


def write_video(name, codec="FFV1"):
    writer = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*codec), 10, (44, 30))
    for frame in FRAMES:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return name


def read_video(name):
    capture = cv2.VideoCapture(name)
    frames = []
    while (read := capture.read())[0]:
        frames.append(read[1][..., 1])
    return np.stack(frames), capture.get(cv2.CAP_PROP_FPS)


@pytest.mark.parametrize(("suffix", "loss"), [("mkv", 0), ("mp4", 15), ("avi", 15)])
def test_video_keeps_its_frames_and_rate(run, suffix, loss):
    os.rename(write_video("in.mkv"), "视频 a:%d.mkv")
    assert_fine(run("视频 a:%d.mkv", "-o", f"out.{suffix}"))
    frames, rate = read_video(f"out.{suffix}")
    assert rate == 10 and frames.shape == EDGES.shape
    assert np.abs(frames.astype(int) - EDGES).mean() <= loss


def test_video_becomes_an_array_or_numbered_pictures(run):
    assert_fine(run(write_video("in.mkv"), "-o", "out.npy"))
    np.testing.assert_array_equal(np.load("out.npy"), EDGES[:, None], strict=True)
    assert_fine(run("in.mkv", "-o", "frames"))
    assert np.array_equal([pixels(path) for path in sorted(Path("frames").iterdir())], EDGES)
    assert_refused(run("in.mkv", "-o", "out.png"), "out.png", "video")


def test_an_odd_size_is_padded_and_not_cut(run):
    np.save("x.npy", np.stack(FRAMES)[:, 1:, 1:])
    assert "repeated" in run("x.npy", "-o", "out.mkv").out
    assert np.array_equal(read_video("out.mkv")[0][:, :-1, :-1], EDGES[:, 1:, 1:])


def test_a_still_input_joins_every_frame(run):
    assert_fine(
        run(write_video("in.mkv"), "in.png", "--op", "ops.py:Both", "--backend", "numpy", "-o", "out.npz")
    )
    assert np.array_equal(np.load("out.npz")["low"], np.minimum(FRAMES, PICTURE))


@pytest.mark.parametrize(("name", "codec"), [("cut.mkv", "FFV1"), ("cut.avi", "MJPG"), ("cut.mp4", "mp4v")])
def test_a_truncated_video_is_refused(run, name, codec):
    os.truncate(name := write_video(name, codec), int(os.path.getsize(name) * 0.8))
    before = sorted(os.listdir())
    assert_refused(run(name, "-o", "out.mp4"), name, "truncated")
    assert sorted(os.listdir()) == before


def test_a_file_that_is_no_video_is_refused_in_one_line(run):
    Path("text.mp4").write_text("not a video")
    assert_refused(run("text.mp4", "-o", "out.mp4"), "text.mp4", "not a video")
