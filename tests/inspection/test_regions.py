import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity, Scan
from skconn.connectivity.affinity_prior import AlignedPrior
from skconn.data.graphs import Graphs
from skconn.inspection import compare_groups, edge_importance, name_regions, read_regions, to_networkx
from skconn.priors import aal_prior

TABLE = pd.DataFrame(
    {"code": [30, 10, 20], "name": ["c", "NA", "b"], "x": [3, 1, 2], "y": 0, "z": 0, "network": ["V", None, "V"]}
)


def scan_with(headers):
    return Scan(np.eye(len(headers or "abc")), headers)


@pytest.mark.parametrize(
    ("headers", "names"),
    [
        (["10", "20", "30"], ["NA", "b", "c"]),
        (["#20", "Mean_10"], ["b", "NA"]),
        (["b", "c", "NA"], ["b", "c", "NA"]),
        (["0", "1", "2"], ["c", "NA", "b"]),
        (None, ["c", "NA", "b"]),
    ],
)
def test_columns_find_their_rows_by_code_name_or_order(tmp_path, headers, names):
    TABLE.to_csv(tmp_path / "atlas.csv", index=False)
    [scan] = name_regions([scan_with(headers)], tmp_path / "atlas.csv")
    rows = TABLE.set_index("name").loc[names]
    assert scan.region_names == tuple(names)
    assert scan.networks == tuple(rows["network"].fillna("Other"))
    assert_array_equal(scan.positions, rows[["x", "y", "z"]])


@pytest.mark.parametrize(
    ("headers", "table", "message"),
    [
        (["10", "20", "40"], TABLE, "'40', which the table lacks"),
        (["b", "c", "d"], TABLE, "'d', which the table lacks"),
        (["1", "2"], TABLE.assign(code=[1, 2, 3]), "2 regions, and the table 3"),
        (None, TABLE.assign(name="a"), "Several regions have the name 'a'"),
        (None, TABLE.assign(y=[0, "left", 0]), "Row 2 of the regions has 'left' as its y"),
        (None, TABLE.drop(columns="z"), "all of x, y and z"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(headers, table, message):
    with pytest.raises(ValueError, match=message):
        name_regions([scan_with(headers)], table)


def test_an_image_gives_centres_and_takes_names_from_the_table_beside_it(tmp_path):
    volume = np.zeros((6, 2, 2), np.int16)
    volume[:2], volume[3:] = 7, 2
    image = nibabel.Nifti1Image(volume, nibabel.affines.from_matvec(np.diag([-2.0, 2, 2]), [10, 0, 0]))
    image.to_filename(tmp_path / "atlas.nii.gz")
    (tmp_path / "atlas.tsv").write_text("index\tlabel\n0\tBackground\n7\tright\n2\tleft\n")
    table = read_regions(tmp_path / "atlas.nii.gz")
    assert table.to_numpy().tolist() == [[2, "left", 2, 1, 1], [7, "right", 9, 1, 1]]
    pd.testing.assert_frame_equal(read_regions(image, {7: "right", 2: "left"}), table)
    with pytest.raises(ValueError, match="no code or index 7"):
        read_regions(image, {2: "left"})


def test_one_table_names_tests_importances_and_exports():
    scans, y = name_regions(np.random.default_rng(0).normal(size=(20, 30, 3)), TABLE), np.arange(20) % 2
    graphs = FunctionalConnectivity().fit_transform(scans)
    model = make_pipeline(FunctionalConnectivity(output="vector"), LogisticRegression())
    for table in (compare_groups(graphs[:, 0], y, n_permutations=9), edge_importance(model, scans, y, cv=2)):
        row = table.query("source_index == 0 and target_index == 1").iloc[0]
        assert row[["source", "target", "source_network", "target_network"]].tolist() == ["c", "NA", "V", "Other"]
    graph = to_networkx(graphs)[3]
    assert not graph.is_directed()
    assert graph.nodes["b"] == {"x": 2, "y": 0, "z": 0, "network": "V"}
    assert_allclose(graph["c"]["b"]["weight"], np.corrcoef(scans[3].signals.T)[0, 2], atol=1e-6)


def test_an_exported_arrow_runs_from_row_to_column_and_a_dead_region_is_no_node():
    [graph] = to_networkx(Graphs.from_array(np.eye(3, k=-1)[np.newaxis], live=np.array([[True, True, False]])))
    assert (list(graph.nodes), list(graph.edges)) == ([0, 1], [(1, 0)])


def test_numeric_headers_find_their_regions_in_the_aal_prior():
    names = ["Vermis_10", "Postcentral_R", "Precentral_R", "Calcarine_L"]
    aligned = AlignedPrior(clone(aal_prior(), safe=False), [scan_with(["9170", "6002", "2002", "5001"])])
    assert_array_equal(aligned[0], aal_prior().loc[names, names])


def test_a_real_abide_file_finds_its_regions(shared):
    from skconn.io import read_scan

    scan = read_scan(shared / "formats" / "CMU_a_0050642_rois_cc200.1D")
    [named] = name_regions([scan], shared / "atlas" / "cc200.csv")
    assert named.region_names[:2] == ("Visual 1", "Default 2")
    table = read_regions(shared / "atlas" / "aal_3mm.nii.gz", shared / "atlas" / "aal116.csv")
    assert dict(zip(table["name"], table["code"], strict=True)) == aal_prior().attrs["codes"]
