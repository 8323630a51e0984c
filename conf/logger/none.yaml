# This stops the tracking of a run that began with another logger.
tracker: none
