import re
import shlex
from pathlib import Path

import pytest
import typer

import generate_reference
from lithoflow_jobs.cli.main import app
from lithoflow_jobs.recipes import list_builtin_recipes, load_recipe

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def list_python_examples():
    examples = []
    for page in PAGES:
        # The example of MLflow's loader needs the model that python.md registers.
        setup = ""
        if page == "docs/guides/models.md":
            setup = list_code_blocks("docs/guides/python.md", "python")[0]
        for index, code in enumerate(list_code_blocks(page, "python")):
            examples.append(pytest.param(setup + code, id=f"{page}-{index}"))
    return examples


def list_anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize("example", list_python_examples())
def test_python_example_runs_and_prints_number(example, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LITHOFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # So that MLflow's change to it is undone.
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    exec(example, {})
    assert re.search(r"\d\.\d", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_recipes_accept_their_keys(page):
    for line in "".join(list_code_blocks(page, "bash")).splitlines():
        if not line.startswith("lithoflow "):
            continue
        arguments = shlex.split(line.partition(" > ")[0], comments=True)[1:]
        command = typer.main.get_command(app)
        while arguments and arguments[0] in getattr(command, "commands", ()):
            command = command.commands[arguments.pop(0)]
        defaults = {"address": "http://127.0.0.1:8265"}
        parameters = command.make_context(line, arguments, default_map=defaults).params
        if parameters.get("recipe") in list_builtin_recipes():
            assert load_recipe(parameters["recipe"], parameters["settings"] or ()).field in line


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve_to_file_and_heading(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            assert anchor in list_anchors(target)


@pytest.mark.parametrize("file_name", generate_reference.PAGES)
def test_generated_reference_is_current_and_complete(file_name):
    text = generate_reference.PAGES[file_name]()
    assert PAGES[f"docs/reference/{file_name}"] == text, "run `make docs`"
    assert re.findall(r"(?m)^.*\|  \|$", text) == [], "these rows have no description"
