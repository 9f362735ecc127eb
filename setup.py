"""Maps the top-level folders into the one import namespace `histoline`."""

from pathlib import Path

from setuptools import find_packages, setup

FOLDERS = [marker.parent.name for marker in Path(__file__).parent.glob("*/py.typed")]
BUCKETS = ["fsspec", "gcsfs", "s3fs"]

setup(
    name="histoline",
    version="0.1.0",
    description="From histopathology images to an evaluated, explainable model in TF Serving",
    python_requires=">=3.13",
    package_dir={f"histoline.{folder}": folder for folder in FOLDERS},
    packages=[
        f"histoline.{package}"
        for package in find_packages(include=[f"{folder}*" for folder in FOLDERS])
    ],
    package_data={"": ["py.typed", "templates/*", "static/*", "presets/*.yaml", "files/*.yaml"]},
    entry_points={"console_scripts": ["histoline = histoline.cli:main"]},
    # Beam, Keras, TensorFlow and TFX are capped, since the private_*.py modules reach inside them.
    install_requires=[
        "cykooz.resizer>=4",
        "defusedxml",
        "fastapi",
        "filelock",
        "google-crc32c",
        "grpcio",
        "grpcio-health-checking",
        "h5py",
        "imagecodecs",
        "jinja2",
        "loky",
        "matplotlib",
        "numpy<2.6",  # TensorFlow 2.22 fails to import under 2.6.
        "openpyxl",
        "openslide-bin",
        "openslide-python",
        "pillow",
        "prometheus-client",
        "pydantic>=2",
        "pydicom",
        "pyyaml",
        "rich",
        "scikit-image",
        "scipy",
        "shapely>=2.1",
        "tenacity",
        "tensorflow>=2.21,<2.23",
        "tensorflow-serving-api",
        "tifffile[codecs]",
        "typer",
        "uvicorn",
    ],
    extras_require={
        "pipeline": [
            *BUCKETS,
            "apache-beam==2.79.*",
            "huggingface-hub",
            "keras==3.16.*",
            "kfp>=2.17",
            "kfp-kubernetes",
            "lightgbm",
            "ml-dtypes",
            "pandas",
            "requests",
            "safetensors",
            "scikit-learn",
            "tensorboard",
            "tfx==1.21.*",
            "urllib3",
        ],
        "buckets": BUCKETS,
        # Later cuDNNs have no kernels for a V100 or a P100.
        "cuda": ["nvidia-cudnn-cu12<9.11", "tensorflow[and-cuda]"],
        "dask": ["dask[distributed]>=2027.1"],
        "mlflow": ["mlflow-skinny>=3"],
        "onnx": ["onnx", "onnxruntime", "tf2onnx"],
        "dev": [
            "deno",
            "gcp-storage-emulator",
            "hypothesis",
            "import-linter",
            "mlflow",
            "mypy",
            "openvino",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools",
            "types-pyyaml",
            "types-requests",
        ],
    },
)
