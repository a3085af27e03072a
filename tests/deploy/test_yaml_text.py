import itertools
import json
import subprocess

from hypothesis import example, given
from hypothesis import strategies as st

from extauthz.deploy.yaml_text import dumped_by_pyyaml, to_yaml
from tests.support.tools import program

TEXT = (
    st.text("ayn1e:*-./ #'\n\ré", max_size=8)
    | st.text("aZ1:*-./", min_size=5, max_size=9)
    | st.sampled_from(["false", "Null", "1e3", "0o17", "12:30:45", "k" * 130, "some words " * 100])
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(TEXT, VALUES, max_size=3))
@example({"a": [{"b": [{"c": {"d": 1}, "e": ()}, "*.f"], "g": {}}], "h": "hosts:"})
def test_a_document_is_written_exactly_as_pyyaml_writes_it(document):
    assert to_yaml([document]) == dumped_by_pyyaml(document)


def test_text_that_kubernetes_would_give_a_type_is_quoted():
    assert (
        to_yaml([{"a": ["y", "1e3", "0o17", "on"]}, {"b": 1}])
        == "a:\n- 'y'\n- '1e3'\n- '0o17'\n- 'on'\n---\nb: 1\n"
    )


def as_kubectl_reads(texts):
    """Each text ends a document of its own, where a mistake would run into the next."""
    head = {"apiVersion": "v1", "kind": "Text", "metadata": {"name": "a"}}
    command = [program("kubectl"), "label", "--local", "--kubeconfig=/dev/null", "-f", "-", "a=b"]
    printed = subprocess.check_output(
        [*command, "-o", r"jsonpath={.texts}{'\n'}"],
        input=to_yaml(head | {"texts": [text]} for text in texts).encode(),
    )
    return [json.loads(line)[0] for line in printed.splitlines()]


def test_kubectl_reads_every_text_as_it_was_given():
    numbers = map("".join, itertools.product(["", "+", "-"], *[["", *"08._eXb-"]] * 3, "1_"))
    awkward = ["", "a", " ", "\n", "\r", "\t", "\0", "\x1b", "\x85", "\u2028", "---", "...", "#", ": ", "é"]
    lines = map("".join, itertools.product(awkward, repeat=3))
    texts = sorted({*numbers, *lines, "y", "NO", "Off", "null", "~", "-.inf", ".NaN", "<<", "2001-1-2"})
    assert [text for text, read in zip(texts, as_kubectl_reads(texts), strict=True) if read != text] == []
