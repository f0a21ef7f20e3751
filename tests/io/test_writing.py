import numpy as np
import pandas as pd
import pytest

from skconn.io import atomic_write, write_table


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_midway():
        with atomic_write(tmp_path / "result", overwrite=True) as draft:
            draft.write_text("new")
            raise KeyboardInterrupt

    (tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_draft_and_its_folder_have_ordinary_permissions(tmp_path):
    """On Windows a file keeps the permissions of the folder that it was made in."""
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with atomic_write(tmp_path / "result") as draft:
        draft.touch()
        assert draft.parent.stat().st_mode == (tmp_path / "folder").stat().st_mode
    assert (tmp_path / "result").stat().st_mode == (tmp_path / "file").stat().st_mode


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), atomic_write(tmp_path / "result"):
        (tmp_path / "result").write_text("other")
    assert (tmp_path / "result").read_text() == "other"


def test_overwriting_needs_the_flag(tmp_path):
    path = tmp_path / "new" / "table.tsv"
    write_table(pd.DataFrame({"a": [1]}), path)
    with pytest.raises(FileExistsError, match=r"table\.tsv"):
        write_table(pd.DataFrame({"a": [2]}), path)
    write_table(pd.DataFrame({"a": [3], "b": np.nan}), path, overwrite=True)
    assert path.read_text() == "a\tb\n3\tn/a\n"


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(("name", "sep"), [("table.csv", ","), ("table.tsv", "\t")])
def test_formulas_become_text_and_the_rest_is_unchanged(tmp_path, name, sep, dtype):
    formulas, plain = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"], ["-1", "a-b", "a,\t=1", "a\n=1", "Zürich"]
    frame = pd.DataFrame({"=name": pd.Series(formulas + plain, dtype=dtype), "weight": -0.1, "lag": 1})
    write_table(frame, tmp_path / name)
    written = pd.read_csv(tmp_path / name, sep=sep)
    assert written["'=name"].tolist() == [f"'{formula}" for formula in formulas] + plain
    pd.testing.assert_frame_equal(written[["weight", "lag"]], frame[["weight", "lag"]])
    assert frame.iloc[0, 0] == "=1+1"


def test_a_carriage_return_starts_no_row(tmp_path):
    write_table(pd.DataFrame({"name": ["a\r=1"]}), tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv")["name"].tolist() == ["a\n=1"]


def test_a_workbook_keeps_all_text_as_it_is(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    names = ["=1+1", "007", "1-2", "1e5", "#N/A", "Zürich"]
    write_table(pd.DataFrame({"=name": names, "weight": -0.5}), tmp_path / "table.XLSX")
    text, weights = openpyxl.load_workbook(tmp_path / "table.XLSX").active.columns
    assert [(cell.value, cell.data_type) for cell in text] == [(name, "s") for name in ["=name", *names]]
    assert [cell.value for cell in weights[1:]] == [-0.5] * len(names)
