import sys
from glob import glob

from setuptools import find_packages, setup

PACKAGE = "gpu_cloud_node"
# Listed here, because Ubuntu 22.04's setuptools does not expand ** in package_data.
KERNELS = [
    path for end in ("cu", "cuh") for path in glob(f"**/*.{end}", root_dir=PACKAGE, recursive=True)
]
# colcon installs the commands in lib/ itself (setup.cfg). A wheel needs these stand-ins there.
LIBEXEC = glob("resource/libexec/*") if {"bdist_wheel", "sdist"} & set(sys.argv) else []

setup(
    name=PACKAGE,
    version="0.3.0",
    description="Filter, transform and downsample point clouds for ROS 2, on CUDA or NumPy",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["py.typed", *KERNELS]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.py")),
        (f"share/{PACKAGE}/config", glob("config/*")),
        (f"lib/{PACKAGE}", LIBEXEC),
    ],
    install_requires=["numpy>=1.21", "PyYAML"],
    extras_require={
        "test": ["pytest", "hypothesis"],
        "tools": [
            "laspy[lazrs]>=2.5",
            "matplotlib",
            "mcap>=1.4.0",  # older ones skip chunks that have no message index
            "pypcd4>=1.5.1",
            "rosbags>=0.11,<0.12",  # its minor versions change the API
            "ruamel.yaml>=0.17.21",
            "scipy",
            "tqdm",
            "zstandard",
        ],
    },
    entry_points={
        "console_scripts": [
            f"cloud_node = {PACKAGE}.node.main:main",
            f"gpu_cloud = {PACKAGE}.tools.cli:main",
        ]
    },
    zip_safe=False,
)
