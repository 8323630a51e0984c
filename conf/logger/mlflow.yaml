# This sends each run to MLflow. docs/tracking.md lists the other logger.* keys.
tracker: mlflow
