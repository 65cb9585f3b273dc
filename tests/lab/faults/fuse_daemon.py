"""fuse_daemon.py FOLDER [late]: serves an empty FUSE file system there.

With `late` it mounts, and starts to serve only on SIGHUP, as a sidecar does. After SIGUSR2, statfs takes 8 s.

After SIGUSR1 it still takes requests but answers none, which leaves each caller in a sleep that not even
SIGKILL ends. Under SIGSTOP, callers wait too but can be killed.
"""

import ctypes
import os
import signal
import struct
import sys
import time
from errno import ENOENT, ENOSYS

LOOKUP, FORGET, GETATTR, STATFS, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 17, 26, 36, 42
REPLIES = {
    INIT: struct.pack("<4I2HI", 7, 22, 0, 0, 0, 0, 4096),
    GETATTR: bytes(16) + struct.pack("<6Q10I", 1, 0, 0, 0, 0, 0, 0, 0, 0, 0o40755, 2, 0, 0, 0, 0, 0),
    STATFS: bytes(80),
}
answering = True
statfs_seconds = 0


def slow_down(*_: object) -> None:
    global statfs_seconds
    statfs_seconds = 8


def stop_answering(*_: object) -> None:
    global answering
    answering = False


def serve(folder: str, late: bool) -> None:
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    if ctypes.CDLL(None, use_errno=True).mount(b"lab", os.fsencode(folder), b"fuse.lab", 0, options) != 0:
        raise OSError(ctypes.get_errno(), "mount")
    if late:
        signal.sigwait([signal.SIGHUP])
    while True:
        opcode, unique = struct.unpack_from("<4xIQ", os.read(device, 1 << 20))
        if answering and opcode not in (FORGET, INTERRUPT, BATCH_FORGET):
            time.sleep(statfs_seconds if opcode == STATFS else 0)
            body = REPLIES.get(opcode, b"")
            error = 0 if body else ENOENT if opcode == LOOKUP else ENOSYS
            os.write(device, struct.pack("<IiQ", 16 + len(body), -error, unique) + body)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, stop_answering)
    signal.signal(signal.SIGUSR2, slow_down)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    serve(sys.argv[1], late=sys.argv[2:] == ["late"])
