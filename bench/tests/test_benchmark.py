"""That the benchmark runs and reports truly. What it measures here means nothing."""

import shutil
from xml.etree import ElementTree

import pytest

from bench import world
from bench.contenders import HOME, Extauthz
from bench.load import Load, NotAllowed
from bench.results.report import CHART, report, write_docs
from bench.results.targets import verdicts
from bench.run import SCENARIOS, Plan, run
from tests.support.processes import free_port
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def results():
    *_, last = run(Plan(("compare", "sessions"), rows=("warm",), rounds=1, seconds=1, sessions=30))
    return last


def test_both_contenders_are_measured_after_a_login(results):
    assert list(results["compare"]) == ["warm", "proxy-redis"]
    for figures in results["compare"].values():
        assert figures["rounds"][0]["requests"] > 0
        assert figures["cpu"] > 0 and figures["envoy_cpu"] > 0


def test_stored_sessions_are_accepted_and_revoked(results):
    stored = results["sessions"]
    assert stored["touching"]["requests"] >= 30
    assert stored["revocation"]["calls"]["del"] >= 1


@pytest.mark.parametrize(("cpu", "word"), [(45, "pass"), (46, "FAIL")])
def test_a_target_is_judged_by_its_ratio(results, cpu, word):
    rows = {row: each | {"cpu": cpu if row == "warm" else 100} for row, each in results["compare"].items()}
    changed = results | {"compare": rows}
    assert next(verdicts(changed)).passed == (word == "pass")
    [line] = [line for line in report(changed).splitlines() if "Redis: warm session" in line]
    assert word in line


def test_the_figures_replace_those_in_the_docs(results, tmp_path):
    page = tmp_path / "performance.md"
    shutil.copy(ROOT / "docs/performance.md", page)
    (tmp_path / "images").mkdir()
    write_docs(results, tmp_path)
    text = page.read_text()
    assert text.count("CPU, rates and latencies are medians") == 1
    assert "30 sessions" in text and "## Method" in text
    assert "extauthz, warm session" in "".join(ElementTree.parse(tmp_path / CHART).getroot().itertext())


def test_onboarding_is_skipped_with_a_word_where_there_is_no_istiod(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert SCENARIOS["onboarding"](Plan(), tmp_path) is None
    assert "skipped: onboarding needs Istio's pilot-discovery" in capsys.readouterr().err


def test_refusals_are_not_taken_for_checks(tmp_path):
    with Extauthz("stranger", tmp_path, f"http://127.0.0.1:{free_port()}") as service:
        load = Load(service, [(world.host_of(HOME), {})])
        with pytest.raises(NotAllowed, match="401 login_required"):
            load.warm_up()
