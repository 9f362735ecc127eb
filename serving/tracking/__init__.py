"""Records runs and versions in MLflow. Only the process of `sender` imports that."""
