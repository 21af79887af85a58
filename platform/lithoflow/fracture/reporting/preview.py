"""The sample input for the web page."""

from pathlib import Path

from lithoflow.fracture.synthetic.experiment import FACE_SIZE, generated_test

_SAMPLE_INDEX = 50  # beyond the videos that the shipped recipes train on


def write_sample_video(directory: Path) -> tuple[Path, dict[str, str]]:
    """Write a synthetic video into ``directory``. Return its path and its prediction settings."""
    video_path = generated_test(_SAMPLE_INDEX, seconds=80, height=360, fps=1).write(directory)
    return video_path.rename(directory / "generated-test.mp4"), {"size": FACE_SIZE}
