"""The RUN folder: its files, its older formats, and its copy in MLflow."""
