"""kill_mid_write.py PID: has the watchdog save its state, and kills it and its workers as they open the draft.

Prints "cut short" if the draft had not replaced the state file by then.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from fcntl import DN_CREATE, F_NOTIFY, fcntl

STATE = "/var/lib/runtime-watchdog"


def kill_mid_write(watchdog: int) -> bool:
    assert watchdog > 1
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
    # This starts the worker that writes, if there is none.
    subprocess.run(["runtime-watchdog", "pause"], check=True, stdout=subprocess.DEVNULL)
    workers = subprocess.run(["pgrep", "-P", str(watchdog)], check=True, capture_output=True).stdout.split()
    fcntl(os.open(STATE, os.O_RDONLY), F_NOTIFY, DN_CREATE)
    with subprocess.Popen(["runtime-watchdog", "resume"], stdout=subprocess.DEVNULL):
        signal.sigtimedwait([signal.SIGIO], 60)
        for pid in [*map(int, workers), watchdog]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return os.path.exists(f"{STATE}/state.json.new")


if __name__ == "__main__":
    print("cut short" if kill_mid_write(int(sys.argv[1])) else "too late")
