"""This package holds the stages that recipes share, such as training members and ensembling."""
