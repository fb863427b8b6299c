from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from opconform.cases.ids import asked_for, case_id, id_prefixes, names_in

FILES = st.builds(
    lambda folders, name: Path(*folders, name),
    st.lists(st.sampled_from("ab"), max_size=3),
    st.sampled_from(["a.json", "a.jsonc", "x.json"]),
)


def prefixes_under(root, *ranks):
    found = id_prefixes([[root / file for file in rank] for rank in ranks], lambda file: file.stem)
    return {file.relative_to(root): prefix for file, prefix in found.items()}


@given(st.lists(FILES, min_size=1, unique=True))
def test_prefixes_are_unique_wherever_the_folder_lies(files):
    here, there = (prefixes_under(Path(root), files) for root in ("/here", "/over/there"))
    assert here == there and len(set(here.values())) == len(files)


@given(st.lists(FILES, min_size=2, unique=True), st.integers(1, 4))
def test_a_later_rank_changes_no_earlier_prefix(files, cut):
    whole = prefixes_under(Path("/r"), files[:cut], files[cut:])
    assert prefixes_under(Path("/r"), files[:cut]).items() <= whole.items()
    assert len(set(whole.values())) == len(files)


@given(st.lists(FILES, min_size=1, unique=True), st.sampled_from(["0", "a/x", "derived/a/1"]))
def test_any_id_leads_back_to_its_case_when_the_file_runs_alone(files, name):
    for file, prefix in prefixes_under(Path("/r"), files[:3], files[3:]).items():
        full_id = case_id(prefix, name)
        assert name in names_in(full_id, file)
        assert asked_for([full_id], file, file.stem, {name}, alone=True) == {name: full_id}


def test_among_other_files_only_the_whole_id_counts():
    assert asked_for(["old/pad/a", "pad/b"], Path("pad.json"), "pad", {"a", "b"}, alone=False) == {"b": "pad/b"}
