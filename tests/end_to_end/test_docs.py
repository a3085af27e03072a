"""The docs' examples work, their links lead somewhere, and their references are complete."""

import re
import shlex
import tomllib

import click
import pytest
import yaml
from click.testing import CliRunner

from extauthz.cli.main import main
from extauthz.config.compiling.inheritance import merge
from extauthz.config.schema.json_schema import config_schema
from extauthz.config.sources.loading import load
from extauthz.policy.reasons import Reason
from tests.support.tools import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
SCHEMA = config_schema()
BASE = {
    "version": 1,
    "domain": "example.com",
    "authUrl": "https://auth.example.com",
    "keys": [{"env": "KEY"}],
    "defaults": {"oidc": {"issuer": "https://sso.example.com", "clientId": "c", "clientSecret": "s"}},
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def is_configuration(text):
    """Other YAML is a resource, a list of cases, or says what it is on its first line."""
    if text.startswith("# not extauthz configuration"):
        return False
    value = next(yaml.safe_load_all(text))
    return isinstance(value, dict) and "apiVersion" not in value


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "yaml"))
        if is_configuration(text)
    ],
)
def test_a_configuration_example_is_valid(tmp_path, text):
    example = yaml.safe_load(text)
    (tmp_path / "tenants").mkdir()
    path = tmp_path / "extauthz.yaml"
    path.write_text(text if "version" in example else yaml.safe_dump(merge(BASE, example)))
    assert load(path).settings.version == 1


def commands(page):
    for block in blocks(page, "(?:sh|console)"):
        for line in block.replace("\\\n", " ").splitlines():
            if re.match(r"(\$ )?extauthz ", line):
                words = shlex.split(line.removeprefix("$ "), comments=True)[1:]
                yield words[: next((n for n, word in enumerate(words) if word[:1] in ("|", ">", "&")), None)]


@pytest.mark.parametrize("page", [page for page in PAGES if list(commands(page))])
def test_commands_and_their_options_exist(page):
    for words in commands(page):
        command = main
        while isinstance(command, click.Group):
            command, words = command.get_command(None, words[0]), words[1:]
        known = {
            option for parameter in command.params for option in parameter.opts + parameter.secondary_opts
        }
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known


def test_the_readme_runs_up_to_serve(tmp_path):
    path = tmp_path / "extauthz.yaml"
    path.write_text(blocks("README.md", "yaml")[0])
    *offline, last = commands("README.md")
    assert last == ["serve"]
    for words in offline:
        result = CliRunner().invoke(main, words, env={"EXTAUTHZ_CONFIG": str(path)})
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_and_tests_that_a_page_names_exist(page):
    """A path may start at the top of the repository, in the package, or in the tests."""
    bases = [ROOT, ROOT / "extauthz", ROOT / "tests"]
    files = re.findall(r"`((?:[\w.-]+/)+[\w-]+\.py)\b", PAGES[page])
    modules = re.findall(r"python -m (tests[\w.]+)", PAGES[page])
    folders = re.findall(r"`((?:extauthz|tests|bench|proto|istio)/[\w./-]*)`", PAGES[page])
    if page == "docs/architecture.md":
        folders += re.findall(r"`(\w[\w/]*/)`", PAGES[page])
    paths = [*files, *folders, *(name.replace(".", "/") + ".py" for name in modules)]
    assert [path for path in paths if not any((base / path).exists() for base in bases)] == []


def test_the_pages_that_the_code_and_the_chart_name_exist():
    sources = [ROOT / "Makefile"]
    for pattern in ("extauthz/**/*.py", "bench/**/*.py", "istio/**/*.*"):
        sources += ROOT.glob(pattern)
    named = {page for path in sources for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named
    assert named - set(PAGES) == set()


def test_the_architecture_lists_the_folders_in_the_order_of_their_imports():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    rows = re.findall(r"^\| (`\w+/`[^|]*)\|", PAGES["docs/architecture.md"], re.MULTILINE)
    listed = [set(re.findall(r"\w+", row)) for row in rows]
    assert listed == [set(re.findall(r"\w+", layer)) for layer in contracts[0]["layers"]]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"({page})" not in PAGES["README.md"]] == []


def test_every_configuration_key_is_documented():
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", "\n".join(PAGES.values()), re.DOTALL))
    keys = {key for model in [SCHEMA, *SCHEMA["$defs"].values()] for key in model.get("properties", ())}
    assert keys - set(re.findall(r"\w+", code)) == set()


def test_every_command_and_reason_is_in_the_interface():
    names = [*Reason, *(f"extauthz {name}" for name in main.list_commands(None))]
    assert [name for name in names if f"`{name}`" not in PAGES["docs/interface.md"]] == []
