"""This package ships the YAML configs, and is installed as sentilab.conf."""
