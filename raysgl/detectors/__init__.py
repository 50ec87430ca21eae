"""The numerics, as scikit-learn outlier detectors. Nothing here imports Ray, MLflow or pymoo."""
