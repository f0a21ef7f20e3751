import pickle
import tracemalloc

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from nibabel.affines import apply_affine, from_matvec
from nilearn.datasets import load_mni152_gm_template
from nilearn.image import resample_img
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity, RandomPatches

SHAPE = (31, 37, 31)
AFFINE = from_matvec(6 * np.eye(3), [-90, -126, -72])
MILLIMETRES = apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))


@pytest.fixture(scope="module")
def grey():
    return resample_img(load_mni152_gm_template(), AFFINE, SHAPE, interpolation="nearest").get_fdata() > 0.5


def noise(seed=0, n_frames=10):
    return np.random.default_rng(seed).normal(100, 1, (*SHAPE, n_frames)).astype(np.float32)


def image(values, affine=AFFINE):
    return nibabel.Nifti1Image(values, affine)


def cube(centre, size):
    return np.abs(MILLIMETRES - centre).max(axis=-1) < 3 * size


def extract(source, **parameters):
    return RandomPatches(random_state=0, **parameters).fit_transform([source])[0]


def test_default_patches_are_256_distinct_points_of_grey_matter(grey):
    positions = extract(image(noise())).positions
    assert len(np.unique(positions, axis=0)) == 256
    assert grey[*apply_affine(np.linalg.inv(AFFINE), positions).round().astype(int).T].all()


@given(size=st.sampled_from([1, 3, 9]), shared=st.booleans())
def test_signals_are_means_over_the_grey_matter_in_each_cube(grey, size, shared):
    values = noise()
    scan = extract(image(values), n_patches=8, patch_size=size, shared=shared)
    expected = [values[cube(centre, size) & grey].mean(axis=0, dtype=float) for centre in scan.positions]
    np.testing.assert_allclose(scan.signals.T, expected)


def test_atlas_regions_are_those_of_largest_overlap(grey):
    codes = np.digitize(MILLIMETRES[..., 1], [-50, -20, 20]).astype(np.int16) * 10
    names = {"10": "back", "20": "middle", "30": "front"}
    scan = extract(image(noise()), n_patches=60, patch_size=5, atlas=image(codes), atlas_names=names)
    overlaps = [[(codes[cube(centre, 5) & grey] == code).sum() for code in (10, 20, 30)] for centre in scan.positions]
    expected = tuple(list(names.values())[np.argmax(counts)] if any(counts) else "" for counts in overlaps)
    assert scan.covariates["atlas_regions"] == expected
    assert len(set(expected)) == 4


@pytest.mark.parametrize("shared", [True, False])
def test_a_scan_depends_on_neither_its_batch_nor_its_storage(tmp_path, shared):
    images = [image(noise(seed)) for seed in range(2)]
    patches = RandomPatches(20, shared=shared, random_state=0).fit(images)
    first, second = patches.transform(images)
    assert np.array_equal(first.positions, second.positions) == shared
    images[1].to_filename(tmp_path / "run.nii.gz")
    (alone,) = pickle.loads(pickle.dumps(patches)).transform([tmp_path / "run.nii.gz"])
    with parallel_config("threading"):
        threaded = clone(patches).set_params(n_jobs=2).fit_transform(images)[1]
    for scan in (alone, threaded):
        np.testing.assert_array_equal(scan.signals, second.signals)


def test_shared_patches_stay_in_place_on_other_grids():
    original = image(noise())
    patches = RandomPatches(random_state=0).fit([original])
    flipped = original.as_reoriented([[1, -1], [0, 1], [2, -1]])
    padded = image(np.pad(noise(), [(2, 0), (0, 0), (0, 0), (0, 0)]), AFFINE @ from_matvec(np.eye(3), [-2, 0, 0]))
    expected, *others = patches.transform([original, flipped, padded])
    for scan in others:
        np.testing.assert_allclose(scan.signals, expected.signals)


def test_patches_avoid_what_the_cohort_did_not_scan():
    values = noise()
    values[MILLIMETRES[..., 2] < -20] = 0
    patches = RandomPatches(random_state=0).fit([image(noise()), image(values), image(values)])
    assert patches.positions_[:, 2].min() >= -20


def test_nan_voxels_are_left_out_and_nan_frames_stay_censored(grey):
    values, front = noise(), MILLIMETRES[..., 1] > 0
    patches = RandomPatches(40, 5, random_state=0).fit([image(values)])
    values[front, 5] = values[..., 2] = np.nan
    (scan,) = patches.transform([image(values)])
    for centre, signal in zip(scan.positions, scan.signals.T, strict=True):
        voxels = values[cube(centre, 5) & grey & ~front]
        np.testing.assert_allclose(signal, voxels.mean(axis=0, dtype=float) if len(voxels) else np.nan)


@pytest.mark.parametrize(("step", "unit", "tr"), [(0.72, "sec", 0.72), (2000, "msec", 2), (1, "unknown", None)])
def test_tr_and_subject_come_from_the_file(tmp_path, step, unit, tr):
    run = image(noise())
    run.header.set_zooms((6, 6, 6, step))
    run.header.set_xyzt_units("mm", unit)
    run.to_filename(tmp_path / "sub-07_task-rest_bold.nii")
    scan = extract(tmp_path / "sub-07_task-rest_bold.nii")
    assert (scan.tr, scan.subject, scan.region_names) == (tr, "sub-07", None)


def test_memory_holds_one_image(tmp_path):
    values = noise(n_frames=60)
    image(values).to_filename(tmp_path / "run.nii.gz")
    runs = [nibabel.load(tmp_path / "run.nii.gz") for _ in range(8)]
    patches = RandomPatches(20).fit(runs)
    tracemalloc.start()
    patches.transform(runs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * values.nbytes


def test_a_pipeline_from_images_finds_a_planted_network():
    labels = np.arange(12) % 2
    images = []
    for seed, label in enumerate(labels):
        values = noise(seed, n_frames=30)
        values[MILLIMETRES[..., 0] > 0] += label * np.random.default_rng(seed).normal(size=30)
        images.append(image(values))
    model = make_pipeline(
        RandomPatches(12, 3, random_state=0), FunctionalConnectivity(output="vector"), LogisticRegression()
    ).set_output(transform="pandas")
    assert cross_val_score(model, images, labels, cv=2).mean() == 1


@pytest.mark.parametrize(
    ("affine", "reason"),
    [
        (np.eye(4), "covers"),
        (from_matvec(6 * np.eye(3)), "covers"),
        (from_matvec(6 * np.eye(3), [-20, -126, -72]), "covers"),
        (from_matvec(nibabel.eulerangles.euler2mat(x=0.2)) @ AFFINE, "tilted by 11.5 degrees"),
    ],
)
def test_an_image_in_another_space_is_refused_unless_it_brings_a_mask(grey, affine, reason):
    good, stray = image(noise()), image(noise(), affine)
    for call in (RandomPatches().fit, RandomPatches().fit([good]).transform):
        with pytest.raises(ValueError, match=f"Image 1 is not in the mask's space.*{reason}"):
            call([good, stray])
    own = extract(stray, mask=image(grey.astype(np.uint8), affine))
    np.testing.assert_allclose(own.signals, extract(good).signals)


@pytest.mark.parametrize("name", ["run.nii", "run.nii.gz"])
@pytest.mark.parametrize("kept", [0, 100, 5000, -1000])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    image(noise()).to_filename(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"Image 0 .*{name}.* is truncated"):
        extract(path)


@pytest.mark.parametrize(
    ("X", "parameters", "message"),
    [
        ([image(noise()[..., 0])], {}, "Pass a 4-D image"),
        ([image(noise(n_frames=1))], {}, "Pass a 4-D image"),
        ([image(np.broadcast_to(np.float32(0), (500, 500, 500, 500)))], {}, "Downsample"),
        (image(noise()), {}, r"pass \[X\]"),
        ([np.zeros((10, 5))], {}, "Image 0 must be a NIfTI image"),
        ([], {}, "no images"),
        ([image(noise())], {"patch_size": 4}, "must be odd"),
        ([image(noise())], {"mask": image(np.zeros(SHAPE))}, "no voxel above"),
        ([image(noise())], {"mask": image(np.ones((2, 2, 2)), AFFINE)}, "8 grey-matter voxels"),
        ([image(noise())], {"atlas": image(noise()[..., 0])}, "whole numbers"),
        ([image(noise())], {"atlas": image(np.ones(SHAPE)), "atlas_names": {2: "b"}}, r"labels \[1\]"),
    ],
)
def test_bad_input_gets_a_clear_error(X, parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        RandomPatches(**parameters).fit_transform(X)


def test_a_real_slice_gives_live_named_patches(shared):
    scan = extract(shared / "formats" / "Pitt_0050048_one_slice.nii.gz", atlas=shared / "atlas" / "aal_3mm.nii.gz")
    assert scan.shape == (193, 256)
    assert (scan.positions[:, 0] == 0).all()
    assert scan.signals.std(axis=0).all()
    assert len(set(scan.covariates["atlas_regions"])) > 10


def test_a_real_native_image_is_refused(shared):
    with pytest.raises(ValueError, match="not in the mask's space"):
        extract(shared / "formats" / "native_space_crop.nii.gz")
