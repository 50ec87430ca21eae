"""MLflow. This is the only package that imports it, and only in a process of its own."""
