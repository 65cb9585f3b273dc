"""Workers are forked, and must keep nothing of the supervisor's."""


def test_a_new_worker_has_its_own_name_and_none_of_the_supervisors_files(node):
    node.watchdog.start()
    node.watchdog.wait_until_healthy()
    supervisor = node.watchdog.pid()

    def host_worker():
        return int(node.sh(f"pgrep -P {supervisor} -x rw-host", check=False).partition("\n")[0] or 0)

    def files(pid):
        return node.sh(f"readlink /proc/{pid}/fd/*", check=False).split()

    first = host_worker()
    node.signal(first, "KILL")
    node.wait_until(lambda: host_worker() not in (0, first), what="a new worker")
    worker = host_worker()
    node.wait_until(lambda: node.sh(f"tr -d '\\0' </proc/{worker}/cmdline") == "rw-host", what="its command line")

    assert "/run/runtime-watchdog/lock" in files(supervisor)
    # Every epoll has the same name, so the worker's own is known by watching nothing but its socket.
    watched = f"cat /proc/{worker}/fdinfo/* 2>/dev/null | awk '/^tfd:/ {{print $2}}'"
    node.wait_until(lambda: node.sh(watched, check=False) == "3", what="an epoll of its own")
    others = files(worker)
    others.remove("anon_inode:[eventpoll]")
    assert set(others) & set(files(supervisor)) <= {"/dev/null"}
    assert node.sh(f"readlink /proc/{worker}/fd/[012]").split() == ["/dev/null"] * 3
    node.wait_until(lambda: node.ok(f"grep -E '^SigBlk:\\s0+$' /proc/{worker}/status"), what="no blocked signal")
