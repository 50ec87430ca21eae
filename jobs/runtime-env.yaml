# For a cluster that has Ray but not raysgl's other dependencies. From the repository's root:
#   ray job submit --runtime-env jobs/runtime-env.yaml -- python -m raysgl ...
working_dir: .
excludes: [docs, tests, benchmarks]
config:
  setup_timeout_seconds: 3600  # torch with CUDA is some gigabytes, and Ray would give up after 600
pip:
  - click>=8.2
  - faiss-cpu>=1.10
  - fastapi>=0.115
  - filelock>=3.24.2
  - fsspec>=2025.3
  - huggingface-hub>=1.3
  - imagecodecs>=2024.9.22
  - inflate64>=1.0.1
  - jinja2>=3.1
  - joblib>=1.4
  - matplotlib>=3.9
  - ml-dtypes>=0.5.4,!=0.7.0
  - mlflow>=3.18,<4
  - numba>=0.62
  - numpy>=2.0
  - onnx>=1.18
  - onnxruntime>=1.22
  - onnxscript>=0.7.2
  - opencv-python-headless>=4.10.0.84
  - paho-mqtt>=2
  - pandas>=2.2.2
  - pi-heif>=1.0
  - pillow>=11.3
  - platformdirs>=4.4
  - prometheus-client>=0.20
  - psutil>=6
  - pyarrow>=23
  - pycocotools>=2.0.8
  - pydantic>=2.11
  - pymoo>=0.6.2,<0.7
  - python-multipart>=0.0.18
  - pyyaml>=6
  - requests>=2.32.2
  - s3fs>=2025.3
  - ruamel.yaml>=0.18
  - safetensors>=0.5
  - scikit-learn>=1.7
  - scipy>=1.14
  - sentencepiece>=0.2
  - tenacity>=9
  - threadpoolctl>=3.5
  - tifffile>=2024.9.20
  - timm>=1.0.26
  - torch>=2.9.1
  - torchvision>=0.24.1
  - tqdm>=4.66
  - transformers>=5
  - urllib3>=2.6.3
  - uvicorn>=0.30
