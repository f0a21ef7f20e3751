"""Sphinx settings. The build runs the gallery and needs no network."""

from sphinx_gallery.sorting import ExplicitOrder

import skconn

project = "skconn"
author = copyright = "The skconn developers"
release = skconn.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]
# The files in figures/ are fragments of benchmarks.md.
exclude_patterns = ["_build", "_templates", "figures"]
templates_path = ["_templates"]
default_role = "py:obj"
suppress_warnings = ["ref.ref"]  # Inherited docstrings refer to labels in scikit-learn's guide.

html_theme = "furo"
html_title = f"skconn {release}"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autosummary_ignore_module_all = False
autosummary_imported_members = True
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": ExplicitOrder(
        [
            "plot_pipeline.py",
            "plot_known_graph.py",
            "plot_benchmark.py",
            "plot_affinity_from_images.py",
            "*",
            "abide.py",
            "language_model_prior.py",
        ]
    ),
    "download_all_examples": False,
    "write_computation_times": False,
}
