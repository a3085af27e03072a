"""`extauthz explain` and `extauthz test`."""

import asyncio
import json
import logging
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from extauthz.admin.directory import Directory
from extauthz.check.authorizer import OutsideAuthorizers
from extauthz.cli.authorizers import no_authorizer_option, with_authorizers
from extauthz.cli.common import config_option, json_option, print_json
from extauthz.common.limits import CONFIG_BYTES
from extauthz.common.text import printable
from extauthz.config.problems import InvalidConfig, Problem, validated
from extauthz.config.reading.documents import located
from extauthz.config.reading.files import Unreadable, decode_text, read_text
from extauthz.config.snapshot import Snapshot
from extauthz.config.sources.loading import load
from extauthz.explain.advice import changes
from extauthz.explain.asking import Answer, Live, Unanswerable, ask
from extauthz.explain.cases import ALLOW, Case, Question, read_cases
from extauthz.telemetry.logs import configure_logging

if TYPE_CHECKING:
    from extauthz.runtime.wiring import Ports


def _read_claims(_context: object, _option: object, given: str | None) -> dict[str, Any] | None:
    if given is None:
        return None
    try:
        if given == "@-":
            given = decode_text(sys.stdin.buffer.read(CONFIG_BYTES))
        elif given.startswith("@"):
            given = read_text(Path(given[1:]).expanduser())
        claims = json.loads(given)
    except Unreadable as error:
        raise click.BadParameter(f"{given[1:]} {error}") from None
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"is not JSON ({error}); for a file, write @FILE") from None
    if not isinstance(claims, dict):
        raise click.BadParameter('must be a JSON object, as in {"name": "alice"}')
    return claims


def _split(_context: object, _option: object, given: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for each in given for name in each.split(",") if name.strip()] if given else None


@click.command()
@config_option
@click.argument("url")
@click.option("--method", default="GET", show_default=True)
@click.option("--claims", metavar="JSON|@FILE", callback=_read_claims, help="The caller's claims.")
@click.option("--user", help="A user id or email address: take the claims last seen, grants and blocks.")
@click.option("--from-tenant", metavar="TENANT", help="The caller's home tenant. Default: the host's.")
@click.option(
    "--roles", metavar="A,B", multiple=True, callback=_split, help="In place of Keystone's outcome."
)
@click.option("--machine", metavar="KIND/NAME", help="A caller such as token/ci, or bearer with --claims.")
@click.option("--groups", metavar="A,B", multiple=True, callback=_split, help="The groups of --machine.")
@click.option("--origin", metavar="URL", help="The Origin header. For a WebSocket, write the URL as wss://.")
@click.option("--at", metavar="TIME", help="An RFC 3339 time, for rules with until. Default: now.")
@no_authorizer_option
@json_option
def explain(config_path: Path, user: str | None, no_authorizer: bool, as_json: bool, **asked: Any) -> None:
    """Show how a request is decided, stage by stage. Exits with 0 only for an allow.

    Without --user, it reads no secret, and contacts nothing but an outside authorizer.
    """
    if user is not None and (asked["claims"] is not None or asked["machine"]):
        raise click.UsageError("--user goes with neither --claims nor --machine")
    question = _question(asked if user is None else asked | {"claims": {}})
    authorized = partial(with_authorizers, config_path, no_authorizer)
    try:
        if user is None:
            answer = asyncio.run(authorized(partial(ask, load(config_path), question, None)))
        else:
            from extauthz.cli.online import run_online

            work = partial(_ask_about, user, question)
            answer = run_online(config_path, lambda *opened: authorized(partial(work, *opened)))
    except Unanswerable as error:
        raise click.UsageError(str(error)) from None
    if as_json:
        stages = [{"stage": name, "saw": saw} for name, saw in answer.trace.steps]
        print_json(_summary(answer) | {"stages": stages})
    else:
        _narrate(answer)
    sys.exit(1 if answer.decision.refusal else 0)


def _question(asked: dict[str, Any]) -> Question:
    problems: list[Problem] = []
    fields = {Question.model_fields[name].alias: value for name, value in asked.items() if value is not None}
    if question := validated(Question, fields, problems):
        return question
    key = re.sub("([A-Z])", r"-\1", problems[0].key).lower()
    raise click.UsageError({"": "", "url": "URL: "}.get(key, f"--{key}: ") + problems[0].message)


async def _ask_about(
    user: str, question: Question, snapshot: Snapshot, ports: "Ports", authorizers: OutsideAuthorizers | None
) -> Answer:
    from extauthz.cli.online import shared_engine

    configure_logging(logging.ERROR)
    anonymous = await ask(snapshot, question.model_copy(update={"claims": None}))
    if not (site := anonymous.visit.site) or not anonymous.trace.needs_caller:
        return anonymous
    engine = shared_engine(snapshot, ports)
    places = [((question.from_tenant or site.tenant).lower(), user)]
    # As a guest stands in X-User-Id and in the log.
    prefix, _, name = user.partition(":")
    if name and prefix.lower() in snapshot.tenants:
        places.append((prefix.lower(), name))
    for home, name in places:
        if latest := await Directory(engine.people, snapshot, snapshot.tenants[home]).latest_claims(name):
            question = question.model_copy(update={"claims": latest.claims, "from_tenant": home})
            live = Live(engine.people, latest.omitted, latest.subject_at_login)
            return await ask(snapshot, question, live, authorizers)
    raise click.ClickException(
        f"{printable(user)} has no session, record or recently refused login in {places[-1][0]}; "
        "for a guest add --from-tenant, or describe the user with --claims"
    )


def _summary(answer: Answer) -> dict[str, Any]:
    return {
        "decision": answer.outcome,
        "reason": answer.decision.reason,
        "rule": answer.decision.rule,
        "headers": answer.headers,
        "detail": str(answer.decision.refusal) if answer.decision.refusal else None,
        "location": answer.decision.location,
        "dryRuns": [refusal.rule for refusal in answer.decision.dry_runs],
        "changes": list(changes(answer)),
    }


def _narrate(answer: Answer, indent: str = "") -> None:
    outcome = answer.outcome
    if refusal := answer.decision.refusal:
        outcome += f": {refusal.reason.status} {refusal.reason}"
    if answer.decision.rule:
        outcome += f", by {answer.decision.rule}"
    lines = [*answer.trace.steps, ("decision", outcome)]
    if refusal:
        lines.append(("decision", str(refusal)))
    elif answer.decision.location:
        lines.append(("decision", f"redirected to {answer.decision.location}"))
    lines += (("to change", change) for change in changes(answer))
    previous = None
    for name, text in lines:
        click.echo(f"{indent}{'' if name == previous else name:<12}{printable(text)}")
        previous = name


@click.command()
@config_option
@click.argument("cases_path", metavar="CASES", type=click.Path(path_type=Path))
@no_authorizer_option
@json_option
def test(config_path: Path, cases_path: Path, no_authorizer: bool, as_json: bool) -> None:
    """Check a YAML list of requests against their expected answers. Reads no secret.

    Each is {url, method, claims, fromTenant, roles, expect}; expect is allow or a reason.
    """
    snapshot, cases = load(config_path), read_cases(cases_path)
    answers = asyncio.run(with_authorizers(config_path, no_authorizer, partial(_ask_all, snapshot, cases)))
    results, failures = [], []
    for (place, case), answer in zip(cases, answers, strict=True):
        got = answer.decision.reason if answer.decision.refusal else ALLOW
        asked = {"name": case.name, "method": case.method, "url": case.url, "expect": case.expect}
        results.append(asked | {"got": got, "passed": got == case.expect} | _summary(answer))
        if got != case.expect:
            title = f"{case.name}: " * bool(case.name) + f"{case.method} {case.url}"
            failures.append((replace(place, message=f"{title}: expected {case.expect}, got {got}"), answer))
    passed = len(cases) - len(failures)
    if as_json:
        print_json({"passed": passed, "failed": len(failures), "cases": results})
    else:
        placed = {(each.position, each.path): each for each in located(place for place, _ in failures)}
        for place, answer in failures:
            click.echo(f"FAIL {printable(placed.get((place.position, place.path), place))}")
            _narrate(answer, "    ")
        click.echo(f"{passed} passed, {len(failures)} failed")
    sys.exit(1 if failures else 0)


async def _ask_all(
    snapshot: Snapshot, cases: list[tuple[Problem, Case]], authorizers: OutsideAuthorizers | None
) -> list[Answer]:
    answers, problems = [], []
    for place, case in cases:
        try:
            answers.append(await ask(snapshot, case, None, authorizers))
        except Unanswerable as error:
            problems.append(replace(place, message=str(error)))
    if problems:
        raise InvalidConfig(located(problems))
    return answers
