"""Every page's code runs, in a scratch folder with the files and names that the page takes as given."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import distributed
import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

from skconn import AffinityConnectivity
from skconn.benchmark import make_model
from skconn.cli import main
from skconn.datasets import make_cohort

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
#: The blocks that are only compiled, by their page and a name in them. One needs SLURM, and one a download.
COMPILED_ONLY = {"docs/clusters.md": "SLURMCluster", "docs/images.md": "fetch_atlas_aal"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("skconn ")]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A cohort, which also lies in the working folder as XCP-D would write it."""
    monkeypatch.chdir(tmp_path)
    cohort = make_cohort(48, 8, 110, n_sites=3, random_state=0)
    people = pd.DataFrame(scan.covariates for scan in cohort.scans).rename(columns={"motion": "mean_fd"})
    people = people.assign(
        participant_id=cohort.groups,
        diagnosis=np.array(["control", "autism"])[cohort.labels],
        site=people["site"].map({"site_0": "NYU", "site_1": "UCLA", "site_2": "PITT"}),
        sex=["F", "M"] * 24,
        iq=np.random.default_rng(0).normal(100, 15, 48),
    )
    for folder, scans in {"derivatives/xcp_d": cohort.scans, "new-scans": cohort.scans[:4]}.items():
        for scan in scans:
            path = Path(folder, scan.subject, "func", f"{scan.subject}_task-rest_seg-Gordon_stat-mean_timeseries.tsv")
            path.parent.mkdir(parents=True)
            pd.DataFrame(scan.signals, columns=cohort.region_names).to_csv(path, sep="\t", index=False)
    regions = pd.DataFrame(cohort.positions, columns=list("xyz")).assign(
        name=cohort.region_names, network=["Visual", "Default"] * 4
    )
    for path, table in {
        "participants.tsv": people,
        "derivatives/participants.tsv": people,
        "atlas.tsv": regions,
    }.items():
        table.to_csv(path, sep="\t", index=False)
    yield Bunch(scans=cohort.scans, labels=cohort.labels, participants=people)
    plt.close("all")


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "memory_limit": 0}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster.scheduler_address


def images(study):
    rng, grid = np.random.default_rng(0), (16, 19, 16)
    affine = nibabel.affines.from_matvec(10 * np.eye(3), [-75, -108, -68])
    paths = [f"sub-{index}_task-rest_bold.nii" for index in range(3)]
    for path in paths:
        nibabel.save(nibabel.Nifti1Image(rng.standard_normal((*grid, 60), np.float32), affine), path)
    slabs = np.indices(grid, np.int16)[0] // 6
    pretrained = AffinityConnectivity(random_state=0).fit(study.scans[:8])
    return {"paths": paths, "atlas_image": nibabel.Nifti1Image(slabs, affine), "pretrained": pretrained}


def second_cohort(study):
    old, new = slice(32), slice(32, None)
    fitted = [make_model(name, 0).fit(study.scans[old], study.labels[old]) for name in ("tangent", "tbds")]
    return {"new_scans": study.scans[new], "new_labels": study.labels[new], "baseline": fitted[0], "model": fitted[1]}


def ages(study):
    age = study.participants["age"]
    controls = {"control_scans": study.scans[:32], "control_ages": age[:32]}
    return controls | {"new_scans": study.scans[32:], "new_ages": age[32:], "is_control": study.labels[32:] == 0}


#: What a page takes as given, beside the `scans`, `labels` and `participants` of `study`.
GIVEN = {
    "docs/evaluation.md": second_cohort,
    "docs/images.md": images,
    "docs/methods/affinity.md": lambda study: {"unlabelled_scans": study.scans[:8]},
    "docs/sharing.md": second_cohort,
    "docs/study.md": ages,
}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_pages_code_runs(page, study, request, capsys):
    names = {**study, **(GIVEN[page](study) if page in GIVEN else {})}
    for block in blocks(page, "python"):
        code = compile(re.sub(r'tcp://[^"]+', lambda _: request.getfixturevalue("scheduler"), block), page, "exec")
        if page not in COMPILED_ONLY or COMPILED_ONLY[page] not in block:
            exec(code, names)
    assert "nan" not in capsys.readouterr().out
    if "results" in names:  # A benchmark outlasts a model that fails.
        assert names["results"]["error"].isna().all()


@pytest.mark.parametrize("page", ["docs/command-line.md", "docs/study.md"])
def test_a_pages_commands_run(page, study, capsys):
    assert commands(page)
    for words in commands(page):
        assert main(words) == 0, capsys.readouterr().err


def test_the_options_file_runs(study):
    Path("study.toml").write_text(*blocks("docs/command-line.md", "toml"), encoding="utf-8")
    assert main(["benchmark", "--config", "study.toml"]) == 0
    assert pd.read_csv("results.tsv", sep="\t")["auroc"].mean() > 0.6


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import skconn", {"numba", "torch", "nilearn", "matplotlib"}),
        ("import numpy, skconn; skconn.SVARDagConnectivity().fit_transform(numpy.random.rand(3, 30, 4))", {"torch"}),
    ],
)
def test_heavy_libraries_load_only_where_needed(program, unwanted):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "skconn" in loaded
    assert not unwanted & set(loaded)
