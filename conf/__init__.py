"""The YAML configs, shipped as the package sentilab.conf."""
