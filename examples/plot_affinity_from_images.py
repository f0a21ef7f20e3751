"""
Affinity from images, with transfer
===================================

Pretrain on unlabelled 4-D images, then classify another cohort that has other regions and another scan length.
"""

import matplotlib.pyplot as plt
import nibabel
import numpy as np
from nilearn.plotting import plot_markers
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skconn import AffinityConnectivity, RandomPatches, SignedGCNClassifier
from skconn.datasets import make_cohort
from skconn.plotting import ReconstructionDisplay

# %%
# To have images, give each voxel of a coarse MNI grid the signal of the nearest simulated region, and noise.
# With your own data, pass a list of paths.
SHAPE = (16, 19, 16)
AFFINE = nibabel.affines.from_matvec(10 * np.eye(3), [-75, -108, -68])
rng = np.random.default_rng(0)


def as_image(scan):
    voxels = nibabel.affines.apply_affine(AFFINE, np.argwhere(np.ones(SHAPE)))
    signals = scan.signals.T[pairwise_distances_argmin(voxels, scan.positions)]
    noisy = rng.normal(signals, 1).astype(np.float32)
    return nibabel.Nifti1Image(noisy.reshape(*SHAPE, -1), AFFINE)


unlabelled = [as_image(scan) for scan in make_cohort(20, n_regions=30, n_frames=120, kind="bold", random_state=0).scans]
cohort = make_cohort(60, n_regions=12, n_frames=160, kind="bold", effect_size=3, random_state=1)
images = [as_image(scan) for scan in cohort.scans]

# %%
# Pretraining needs no labels, and gets new patches for each image. On 3 mm images, keep the default 256 patches of
# 9 voxels a side.
patches = RandomPatches(n_patches=64, patch_size=3, shared=False, random_state=0)
pretrained = AffinityConnectivity(random_state=0).fit(patches.fit_transform(unlabelled))

# %%
# Classification needs the same patches in every scan.
scans = RandomPatches(n_patches=40, patch_size=3, random_state=0).fit_transform(images)
plot_markers(np.zeros(40), scans[0].positions, node_cmap="winter", node_vmin=0, node_vmax=1, colorbar=False)
plt.show()

# %%
# The pretrained network stays frozen in every fold.
affinity = AffinityConnectivity(pretrained=pretrained)
model = make_pipeline(affinity, SignedGCNClassifier(random_state=0))
print(f"AUROC: {cross_val_score(model, scans, cohort.labels, scoring='roc_auc', cv=3).mean():.2f}")

# %%
# It also rebuilds each region of a new scan from the others.
ReconstructionDisplay.from_estimator(affinity.fit(scans[1:]), scans[0])
plt.show()
