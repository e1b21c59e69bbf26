"""Installs the Python API and `eye-detect` without ROS. A ROS workspace builds with CMakeLists.txt."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

PACKAGE = "eye_detection_ros"
manifest = ElementTree.parse(Path(__file__).with_name("package.xml"))

train = ["torch>=2.2", "onnx", "scikit-learn"]
dask = ["distributed"]
demo = ["scikit-image"]
test = ["pytest>=8", "pytest-xdist", "hypothesis", "setuptools>=70.1", "psutil", "scikit-learn", *dask, *demo]
lint = ["ruff>=0.17,<0.18", "mypy>=2.5,<2.6", "import-linter", "types-PyYAML", "types-psutil", "types-tqdm"]

setup(
    name=PACKAGE,
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    python_requires=">=3.10",
    packages=[*find_packages(include=[PACKAGE, f"{PACKAGE}.*"]), f"{PACKAGE}.definitions"],
    # In a checkout, `definitions` is a link to msg/. Bags written without ROS carry these texts.
    package_dir={PACKAGE: PACKAGE, f"{PACKAGE}.definitions": "msg"},
    package_data={
        PACKAGE: ["py.typed", "models/*", "**/*.html", "**/*.css", "**/*.csv"],
        f"{PACKAGE}.definitions": ["*.msg"],
    },
    # The lower bounds are ROS 2 Humble's versions. From OpenCV 5, only the contrib wheel has Haar cascades.
    install_requires=[
        "av",
        "jinja2",
        "lz4",
        "mcap>=1.7",
        "numpy>=1.21",
        # Optional: without it, OpenCV runs the networks. It has no wheels for Python 3.15 or 32-bit systems.
        "onnxruntime; python_version < '3.15' and platform_machine in 'x86_64 AMD64 aarch64 arm64'",
        "opencv-contrib-python-headless>=4.5.4",
        "pillow>=9",
        "PyYAML",
        "rosbags>=0.11.9",
        "tqdm",
        "zstandard",
    ],
    extras_require={
        "train": train,
        "dask": dask,
        "demo": demo,
        "test": test,
        # The teachers of training, which are also the peers of the accuracy benchmark.
        "peers": ["mediapipe>=1.5", "openvino", *demo],
        # Face Mesh is the speed baseline, and later MediaPipe releases lack it.
        "benchmark": ["mediapipe==0.10.21", "psutil", "scikit-learn", *dask, *demo],
        "dev": [*train, *test, *lint, "matplotlib", "playwright"],
    },
    entry_points={"console_scripts": [f"eye-detect = {PACKAGE}.cli.main:main"]},
)
