"""This package turns a user's overrides into jobs, and runs them locally or on a cluster.

An *override* is a KEY=VALUE word on the command line, and a key is *typed* if the user gave an
override for it. A *job* is the request for one training run. A *sweep* has a job for each
combination of several values. A *search* chooses the values itself. A *parent* is the earlier run
or published model that `init_from` names.
"""
