"""The TFX graph as a pipeline for open-source Kubeflow Pipelines."""
