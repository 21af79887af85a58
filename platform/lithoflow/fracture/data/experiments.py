"""Reading a directory of experiments: each video, and the tables whose names start with its own."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from lithoflow.errors import InputError, prefix_errors
from lithoflow.fracture.data.load_curve import LoadCurveOptions, read_curve
from lithoflow.fracture.data.picks import read_picks
from lithoflow.fracture.data.stages import read_stage_times
from lithoflow.fracture.data.video_options import VideoOptions
from lithoflow.fracture.data.video_reader import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from lithoflow.fracture.processing.curve_stages import BoundaryOptions, divide
from lithoflow.io.paths import get_natural_sort_key
from lithoflow.io.tables.reader import ENCODINGS, read_table, read_tables
from lithoflow.settings import Settings, suggest_name


class _TableType(StrEnum):
    PICKS = "picks"
    STAGE_TIMES = "stage times"
    SETTINGS = "settings"
    LOAD_CURVE = "load curve"


_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_TABLE_TYPE_BY_COLUMN = {
    "component": _TableType.PICKS,
    "stage": _TableType.STAGE_TIMES,
    "video": _TableType.SETTINGS,
}
# A longer table with a column "stage" is a machine log that records the loading stage.
_MAX_STAGE_TABLE_ROWS = 20
_NUMERIC_SETTINGS = ("offset_s", "fps")


class ExperimentOptions(VideoOptions, LoadCurveOptions, BoundaryOptions):
    """All settings of one experiment."""

    def select_settings(self, options_class: type[Settings]) -> dict[str, Any]:
        """Return the values of the keys that ``options_class`` declares."""
        return self.model_dump(include=set(options_class.model_fields))


class Experiment(NamedTuple):
    """A recorded compression test.

    Attributes:
        video_path: The video file, or a directory of frames.
        table_paths: Its picks, stage times and load curve, where present.
        video_settings: The keys of ``VideoOptions``.
        boundaries_s: The start times of stages II, III and IV on the video's clock.
        notes: Warnings from dividing the load curve.
    """

    video_path: Path
    table_paths: list[Path]
    video_settings: dict[str, Any]
    boundaries_s: list[float]
    notes: list[str]


def read_experiments(directory: Path, default_settings: Mapping[str, Any]) -> list[Experiment]:
    """Match each video ``a.mov``, or directory of frames ``a``, with tables such as ``a.csv``.

    Args:
        directory: The directory of videos and tables.
        default_settings: Keys of ``ExperimentOptions`` for all videos. A table with a column
            ``video`` overrides them for the videos that it lists.

    Raises:
        InputError: If there is no video, a video has no stages, or a table is ambiguous.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory. Expected one with videos and tables.")

    paths = [path for path in directory.iterdir() if not path.name.startswith((".", "~"))]
    paths.sort(key=get_natural_sort_key)
    videos = _find_videos(paths)

    tables: dict[str, dict[_TableType, Path]] = {name: {} for name in videos}
    overrides: dict[str, dict[str, Any]] = {}
    for path in paths:
        if path.suffix.lower() not in _TABLE_SUFFIXES:
            continue
        table_type = _detect_table_type(path)
        if table_type is _TableType.SETTINGS:
            overrides |= _read_settings_table(path, videos)
            continue

        name = _match_video_name(path, videos)
        if name is None:
            continue
        if table_type in tables[name]:
            raise InputError(
                f"{path} and {tables[name][table_type].name} both contain the {table_type} of "
                f"{name}. Keep one."
            )
        tables[name][table_type] = path

    if not videos:
        raise InputError(
            f"{directory}: contains no videos ({', '.join(VIDEO_SUFFIXES)}) or directories of "
            "frames."
        )

    experiments = []
    for name, video_path in videos.items():
        with prefix_errors(video_path.name):
            options = ExperimentOptions.parse({**default_settings, **overrides.get(name, {})})
            experiments.append(_build_experiment(video_path, tables[name], options))
    return experiments


def _find_videos(paths: Sequence[Path]) -> dict[str, Path]:
    """Return the video files and frame directories, by case-folded name without suffix."""
    videos: dict[str, Path] = {}
    for path in paths:
        if _is_frame_directory(path):
            name = path.name.casefold()
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            name = path.stem.casefold()
        else:
            continue

        if name in videos:
            raise InputError(f"{videos[name]} and {path.name} have the same name. Keep one.")
        videos[name] = path
    return videos


def _is_frame_directory(path: Path) -> bool:
    return path.is_dir() and any(file.suffix.lower() in IMAGE_SUFFIXES for file in path.iterdir())


def _match_video_name(table_path: Path, videos: Mapping[str, Path]) -> str | None:
    """Return the longest video name that starts the table's name and ends at a word boundary."""
    stem = table_path.stem.casefold()
    names = [name for name in videos if re.match(rf"{re.escape(name)}(?![^\W_]|\.\d)", stem)]
    return max(names, key=len, default=None)


def _detect_table_type(path: Path) -> _TableType:
    """Classify a table by its header. One without an identifying column is a load curve."""

    def count_identifying_columns(columns: list[str]) -> int:
        return len(_TABLE_TYPE_BY_COLUMN.keys() & columns)

    with prefix_errors(path):
        tables = read_tables(path, count_identifying_columns, ENCODINGS, only_best=True)
    if not tables:
        return _TableType.LOAD_CURVE

    table = tables[0]
    column = next(column for column in _TABLE_TYPE_BY_COLUMN if column in table.keys)
    table_type = _TABLE_TYPE_BY_COLUMN[column]
    if table_type is _TableType.STAGE_TIMES and len(table.row_numbers) > _MAX_STAGE_TABLE_ROWS:
        return _TableType.LOAD_CURVE
    return table_type


def _read_settings_table(path: Path, videos: Mapping[str, Path]) -> dict[str, dict[str, Any]]:
    """Return the non-empty settings in each row, by video name."""
    table = read_table(path, ["video"])
    overrides: dict[str, dict[str, Any]] = {}
    with prefix_errors(path):
        columns: dict[str, list[Any]] = {key: table.get_text(key) for key in table.keys}
        for key in _NUMERIC_SETTINGS:
            if key in columns:
                columns[key] = table.parse_numbers(key).tolist()

        for row_index, cell in enumerate(columns.pop("video")):
            name = cell.casefold() if cell.casefold() in videos else Path(cell).stem.casefold()
            if name not in videos or name in overrides:
                raise InputError(
                    f"row {table.row_numbers[row_index]} has video={cell}, which is not in this "
                    "directory or is listed twice."
                )
            row = {key: cells[row_index] for key, cells in columns.items()}
            overrides[name] = {
                key: value for key, value in row.items() if str(value) not in ("", "nan")
            }

        for key in columns:
            if key not in ExperimentOptions.model_fields:
                hint = suggest_name(key, list(ExperimentOptions.model_fields))
                raise InputError(f"the column {key} is not a setting; remove or rename it. {hint}")
    return overrides


def _build_experiment(
    video_path: Path, tables: Mapping[_TableType, Path], options: ExperimentOptions
) -> Experiment:
    video_settings = options.select_settings(VideoOptions)
    if _TableType.PICKS in tables:
        read_picks(tables[_TableType.PICKS])  # reports a bad table before any video is decoded
        video_settings["picks"] = str(tables[_TableType.PICKS])

    notes = []
    if _TableType.STAGE_TIMES in tables:
        boundaries_s = read_stage_times(tables[_TableType.STAGE_TIMES])
    elif _TableType.LOAD_CURVE in tables:
        curve_settings = options.select_settings(LoadCurveOptions)
        curve = read_curve(tables[_TableType.LOAD_CURVE], **curve_settings)
        division = divide(curve, **options.select_settings(BoundaryOptions))
        boundaries_s = division.get_boundaries_s()
        curve_notes = [f"Rule for the start of stage III: {division.rule}.", *division.notes]
        notes = [f"{video_path.name}: {note}" for note in curve_notes]
    else:
        raise InputError(f"has no load curve or stage times. Add them as {video_path.stem}.csv.")
    return Experiment(video_path, list(tables.values()), video_settings, boundaries_s, notes)
