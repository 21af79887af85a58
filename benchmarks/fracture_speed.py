"""Time `lithoflow fracture areas` on 630 s of synthetic 1080p video, against decoding it."""

import json
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image

from lithoflow.fracture import generated_test
from lithoflow.fracture.data.video_options import DEFAULT_MINERALS
from lithoflow.fracture.data.video_reader import read_frames
from lithoflow.fracture.inference.predictor import FracturePredictor
from lithoflow.fracture.models.joint import JointClassifier
from lithoflow.fracture.models.model import StageModel
from timing import measure_command, time_call

DURATION_S = 630


def write_looped_video(clip_path, output_path):
    """Repeat a short clip, because rendering takes longer than what is being timed."""
    with av.open(output_path, "w") as output:
        for repetition in count():
            with av.open(clip_path) as clip:
                source = clip.streams.video[0]
                if repetition == 0:
                    output.add_stream_from_template(source)
                for packet in clip.demux(source):
                    if not packet.size:
                        continue
                    packet.pts += repetition * source.duration
                    packet.dts += repetition * source.duration
                    if packet.dts * packet.time_base >= DURATION_S:
                        return
                    packet.stream = output.streams[0]
                    output.mux(packet)


def count_decoded_frames(path):
    """Decode every frame on all cores, without converting any."""
    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        return sum(1 for _ in container.decode(video=0))


def measure_stream_latency(clip_path, frame_directory):
    """Time each prediction of ``--follow``. The weights are untrained, which changes no timing."""
    classifier = JointClassifier()
    state = classifier.build_network().state_dict()
    weights = {name: tensor.numpy() for name, tensor in state.items()}
    model = StageModel(classifier, weights, 1, DEFAULT_MINERALS, np.zeros((0, 4)))

    frame_directory.mkdir()
    predictions = FracturePredictor(model).stream(str(frame_directory), {"fps": 1})
    latencies_s = []
    for index, frame in enumerate(read_frames(clip_path)):
        Image.fromarray(frame.grey).save(frame_directory / f"{index}.png")
        latency_s, _ = time_call(lambda: next(predictions))
        latencies_s.append(latency_s)
    return {"follow_first_s": latencies_s[0], "follow_longest_later_s": max(latencies_s[1:])}


def main():
    with TemporaryDirectory() as directory:
        clip_path = generated_test(seconds=24, height=1080, fps=30).write(Path(directory))
        video_path = Path(directory, "long.mov")
        write_looped_video(clip_path, video_path)

        options = ["--size", "50x100mm", "-o", Path(directory, "areas.csv")]
        measure_command("fracture", "areas", clip_path, *options)  # compiles the kernels
        decode_s, frame_count = time_call(lambda: count_decoded_frames(video_path))
        areas_timing = measure_command("fracture", "areas", video_path, *options)

        results = {
            "frames": frame_count,
            "megabytes": video_path.stat().st_size / 1e6,
            "decode_s": decode_s,
            **measure_stream_latency(clip_path, Path(directory, "frames")),
            **areas_timing,
            "ratio": areas_timing["seconds"] / decode_s,
        }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
