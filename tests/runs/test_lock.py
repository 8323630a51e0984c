import errno
import socket
from pathlib import Path
from unittest import mock

import pytest

from sentilab.errors import UserError
from sentilab.runs import lock
from sentilab.runs.folder import RunFolder

fcntl = pytest.importorskip("fcntl")


@pytest.mark.slow
def test_without_flock_a_live_run_stays_locked_and_a_killed_one_does_not(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=OSError(errno.ENOSYS, "No flock")))
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2.0)
    run, lease = RunFolder(Path("run")), Path("run/.lease")
    with run.hold_lock():
        claim = lease.read_text()
        with pytest.raises(UserError, match="Another process"), run.hold_lock():
            pass
    assert socket.gethostname() in claim
    lease.write_text(claim.replace(socket.gethostname(), "another-node"))  # It was killed there.
    with run.hold_lock():
        assert "another-node" not in lease.read_text()
