from hypothesis import example, given
from hypothesis import strategies as st

from extauthz.deploy.yaml_text import dumped_by_pyyaml, to_yaml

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
