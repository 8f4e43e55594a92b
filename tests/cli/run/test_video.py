import os
import resource
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from rknn_sobel.media import video
from tests.cli.run.common import PICTURE, assert_fine, assert_refused, edges, pixels

FRAMES = [np.roll(PICTURE, 3 * step, axis=1) for step in range(12)]
EDGES = np.stack([edges(frame) for frame in FRAMES])


def write_video(name, codec="FFV1"):
    writer = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*codec), 10, (44, 30))
    for frame in FRAMES:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return name


def write_h264(name, rotation=0):
    """As a camera does. An MP4 has its index in front, so it still opens when it is cut."""
    with av.open(name, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", 10, width=44, height=30)
        stream.set_display_rotation(rotation)
        for frame in [*map(av.VideoFrame.from_ndarray, FRAMES), None]:
            container.mux(stream.encode(frame))
    return name


def read_video(name):
    capture = cv2.VideoCapture(name)
    frames = []
    while (read := capture.read())[0]:
        frames.append(read[1][..., 1])
    return np.stack(frames), capture.get(cv2.CAP_PROP_FPS)


@pytest.mark.parametrize(
    ("suffix", "loss"), [("mkv", 0), *((suffix, 15) for suffix in ("mp4", "m4v", "mov", "avi", "webm"))]
)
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


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_video_that_is_cut_between_two_frames_is_refused(run, suffix):
    name = write_video("cut.avi", "MJPG") if suffix == "avi" else write_h264(f"cut.{suffix}")
    with av.open(name) as container:
        packet = list(container.demux())[6]
    os.truncate(name, packet.pos + packet.size)
    for _ in range(2):  # FFmpeg's log leaves out a message that repeats
        assert_refused(run(name, "-o", "out.npy"), name, "shorter than its header says")


def test_a_frame_that_cannot_be_decoded_is_refused(run):
    with av.open(write_video("in.avi", "MJPG")) as container:
        packet = list(container.demux())[6]
    with open("in.avi", "r+b") as file:
        file.seek(packet.pos)
        file.write(bytes(packet.size))
    assert_refused(run("in.avi", "-o", "out.npy"), "in.avi", "frame 7 cannot be decoded")
    assert not Path("out.npy").exists()


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_video_is_turned_upright(tmp_path, rotation):
    with video.Reader(Path(write_h264(str(tmp_path / "in.mp4"), rotation))) as reader:
        frames = np.stack(list(reader))
    assert np.abs(frames - np.rot90(FRAMES, rotation // 90, (1, 2)).astype(int)).mean() < 15


def test_a_name_that_is_not_utf8_is_read_and_written(run):
    os.rename(write_video("in.mkv"), name := os.fsdecode(b"\xff.mkv"))
    assert_fine(run(name, "-o", os.fsdecode(b"\xfe:%d/out.mkv")))


@pytest.mark.parametrize("suffix", ["mkv", "avi", "mp4", "webm"])
@pytest.mark.parametrize("room", [0.1, 0.99])
def test_a_failed_write_is_an_error_and_keeps_the_old_file(run, suffix, room):
    assert_fine(run(write_video("in.mkv"), "-o", out := Path(f"out.{suffix}")))
    old, before, limits = out.read_bytes(), sorted(os.listdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(len(old) * room), limits[1]))
    try:
        ran = run("in.mkv", "-o", out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_refused(ran, out.name, "cannot be written (File too large)")
    assert out.read_bytes() == old and sorted(os.listdir()) == before


def test_a_size_that_the_format_cannot_hold_is_refused(run):
    np.save("wide.npy", np.zeros((1, 4, 9000, 3), np.uint8))
    assert_refused(run("wide.npy", "-o", "out.mp4"), "out.mp4", "cannot hold 8998x2")
