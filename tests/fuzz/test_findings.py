"""Inputs that the fuzzer found, with what they should give."""

import pytest

from extauthz.authenticators.certificate_subjects import forwarded_certificate
from extauthz.common.limits import URL_BYTES
from extauthz.config.reading.credential_files import parse_credentials
from extauthz.policy.http.paths import read_path
from extauthz.policy.reasons import Refusal


def test_a_long_path_may_have_only_a_few_readings():
    assert len(read_path("/a%2fb;c//".ljust(URL_BYTES, "d")).readings) > 4
    ambiguous = "/;b/a c%5c/%25c/%2541%2f"
    assert len(read_path(ambiguous).readings) > 8
    with pytest.raises(Refusal, match="limit of 64 KiB"):
        read_path(ambiguous + "/%25c" * 1600)


@pytest.mark.parametrize("delimiter", ";\t|")
def test_commas_in_every_row_do_not_make_the_comma_the_delimiter(delimiter):
    row = delimiter.join(["hush", "ci", "1", "dev,ops,qa", "", "tenantA"])
    table, problems = parse_credentials(row, "token", same_users=False)
    caller = table.find("hush")
    assert (caller.tenant, caller.name, caller.groups, problems) == (
        "tenanta",
        "ci",
        {"dev", "ops", "qa"},
        [],
    )


def test_semicolons_between_tabs_do_not_make_the_semicolon_the_delimiter():
    table, _ = parse_credentials("h;u;sh\tci\t1\tops;;\t\ttenantA", "token", same_users=False)
    assert (table.find("h;u;sh").name, table.find("h")) == ("ci", None)


def test_a_forwarded_certificate_with_endless_pairs_is_not_read_to_its_end():
    assert forwarded_certificate('Cert="x"' + ";DNS=a.test" * 500) == "x"
    assert forwarded_certificate('Cert="x"' + ";r=" * 50_000) is None
