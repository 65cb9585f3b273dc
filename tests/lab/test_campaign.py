"""A short fault campaign, and proof that its scoring catches each kind of mistake."""

import json
import os
import subprocess
import sys
from random import Random

import pytest
from harness import REPOSITORY

CAMPAIGN = REPOSITORY / "tests/campaign"
sys.path.append(str(CAMPAIGN))

import control  # noqa: E402
import growth  # noqa: E402
import plan  # noqa: E402
import score  # noqa: E402
import side_effects  # noqa: E402
from events import FAULTS, HARMLESS  # noqa: E402
from pod_log import Life, PodLog  # noqa: E402

SHIM = {"reason": "ShimUnresponsive", "severity": "critical", "pod": "default/web", "pid": 42}
DAEMON = {"reason": "RuntimeUnresponsive", "severity": "critical", "unit": "containerd.service", "pid": 7}
FROZEN_SHIM = score.Truth(SHIM)
FROZEN_DAEMON = score.Truth(DAEMON, daemon="containerd", repair="restart")


def campaign(*arguments):
    return subprocess.run([sys.executable, CAMPAIGN / "campaign.py", *arguments], stdout=subprocess.PIPE, text=True)


@pytest.mark.takes(0)  # It takes minutes, but starts last, when the other nodes no longer load the machine.
def test_a_short_campaign(binary, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("the lab needs root: run ./dev test")
    kubernetes = subprocess.run([REPOSITORY / "tests/lab/node", "kubernetes"], stderr=subprocess.PIPE, text=True)
    if kubernetes.returncode == 69:
        pytest.skip(kubernetes.stderr.strip())
    faults, harmless = ["frozen-containerd", "frozen-docker-shim", "busy-secret"], ["kubelet-restart", "paused-container"]
    log = tmp_path / "log.jsonl"
    result = campaign(binary, *"--seed 1 --quick --nodes 1 --faults 3 --harmless 2 --peer-events 0 --no-control".split(),
                      "--log", log, "--only", *faults, *harmless)

    records = {line["event"]: line for line in map(json.loads, log.read_text().splitlines()) if "event" in line}
    assert sorted(records) == sorted(faults + harmless) and "| Faults detected | 3 of 3 |" in result.stdout
    assert all(records[name]["named_after"] for name in faults)
    assert records["frozen-containerd"]["recovered_after"] and records["busy-secret"]["recovered_after"]
    for record in records.values():
        assert (record["error"], record["lost_containers"]) == ("", [])
        assert (record["needless_repairs"], record["wrong_claims"]) == ([], [])
    assert result.returncode == 0


@pytest.mark.takes(1)
def test_only_a_measured_overload_explains_a_wait_for_cpu_and_only_as_a_warning():
    for reason in ("DaemonStarved", "ExecTimeout"):
        warning = {"reason": reason, "severity": "warning"}
        assert score.is_wrong(warning, [FROZEN_DAEMON]) and not score.is_wrong(warning, side_effects.OF_OVERLOAD)
        assert score.is_wrong(warning | {"severity": "critical"}, side_effects.OF_OVERLOAD)


@pytest.mark.takes(1)
def test_a_wrong_culprit_is_caught():
    assert FROZEN_SHIM.is_named_by(SHIM) and not score.is_wrong(SHIM, [FROZEN_SHIM])
    for claim in (SHIM | {"pid": 43}, SHIM | {"pod": "default/other"}, DAEMON, {"daemon": "containerd"}):
        assert not FROZEN_SHIM.is_named_by(claim) and score.is_wrong(claim, [FROZEN_SHIM])
    assert not score.is_wrong(DAEMON, [FROZEN_SHIM, FROZEN_DAEMON])
    restarting = DAEMON | {"pid": None}
    assert not score.is_wrong(restarting, [FROZEN_DAEMON]) and not FROZEN_DAEMON.is_named_by(restarting)

    stuck = {"reason": "PodStuckTerminating", "severity": "critical", "pod": "default/churn-1"}
    assert not score.is_wrong(stuck | {"cause_reason": "RuntimeUnresponsive"}, [FROZEN_DAEMON])
    assert score.is_wrong(stuck | {"cause_reason": "MountBusy"}, [FROZEN_DAEMON])


@pytest.mark.takes(1)
def test_pods_cannot_start_needs_a_gap_in_the_starts_the_error_and_a_true_cause():
    log = PodLog(None)
    log.pods = {"stuck": Life(1000, 1200), "other": Life(1050, 1060)}
    assert log.longest_without_start(since=0) == 60 and log.slow_to_start(200) == ["stuck"]
    del log.pods["other"]
    assert log.longest_without_start(since=0) == 200 and log.longest_without_start(since=1201) == 0

    claim = {"reason": "PodsCannotStart", "severity": "critical"}
    truth = score.Truth(claim, quote="errno 524")
    assert truth.is_named_by(claim | {"cause": "errno 524"}) and not truth.is_named_by(claim)
    assert score.is_wrong(claim, [FROZEN_DAEMON])
    assert not score.is_wrong(claim | {"cause_reason": "RuntimeUnresponsive"}, [truth, FROZEN_DAEMON])
    assert score.is_wrong(claim | {"cause_reason": "CniHung"}, [truth, FROZEN_DAEMON])


@pytest.mark.takes(1)
def test_what_is_worse_than_the_control_is_caught():
    ended = {"facts": {"exit code": 0, "restarts": 0}, "ended_after": 80, "undone": False, "lost_containers": []}
    lasted = ended | {"ended_after": None, "undone": True}
    killed = {"facts": {"exit code": 137, "restarts": 0}}
    assert not control.differences(ended | {"ended_after": 89}, ended) and not control.differences(ended | killed, lasted)
    for mistake in killed, {"ended_after": 91}, {"lost_containers": ["web"]}, lasted:
        assert len(control.differences(ended | mistake, ended)) == 1
    assert control.differences(lasted | killed, lasted) == ["exit code 137, not 0"]


@pytest.mark.takes(1)
def test_the_slope_leaves_out_the_warm_up_and_a_passing_worker():
    samples = [{"pid": 7, "seconds": second, "kib": 2 * min(second, 600) + second / 10 + 900 * (second % 200 == 0)}
               for second in range(0, 2400, 20)]
    assert growth.per_hour(growth.warm(samples), "kib") == pytest.approx(360)
    assert growth.warm(samples[:30]) == []


@pytest.mark.takes(1)
def test_a_needless_repair_is_caught_whether_or_not_it_is_owned_up_to():
    restart, kill = DAEMON | {"action": "restart"}, SHIM | {"action": "kill"}
    assert score.needless_repairs([restart], {"containerd"}, [FROZEN_DAEMON]) == []
    assert score.needless_repairs([restart, restart], {"containerd"}, [FROZEN_DAEMON]) == [restart]
    assert score.needless_repairs([restart], {"containerd"}, [FROZEN_SHIM]) == [restart]
    assert score.needless_repairs([kill], set(), [FROZEN_SHIM]) == [kill]
    assert score.needless_repairs([], {"containerd", "docker"}, [FROZEN_DAEMON]) == [{"action": "restart", "daemon": "docker"}]
    assert score.needless_repairs([], {"docker"}, [score.Truth(own_restarts={"docker"})]) == []


@pytest.mark.takes(1)
def test_a_lost_container_is_caught_even_if_its_pid_is_in_use_again():
    before = {"kept": "10@100", "gone": "11@100", "replaced": "12@100"}
    assert score.lost_containers(before, {"kept": "10@100", "replaced": "12@900"}) == ["gone", "replaced"]


@pytest.mark.takes(1)
@pytest.mark.parametrize("mistake, code", [
    ({}, 0), ({"named_after": None}, 1), ({"wrong_claims": [DAEMON]}, 1), ({"needless_repairs": [DAEMON]}, 1),
    ({"lost_containers": ["web"]}, 1), ({"error": "the fault is not there"}, 2),
])
def test_a_mistake_in_the_log_decides_the_exit_code(tmp_path, mistake, code):
    record = {
        "contender": "runtime-watchdog", "profile": "legacy", "event": "frozen-shim", "with": None, "fault": True, "repairable": False,
        "named_after": 30, "recovered_after": None, "cleared": True, "wrong_claims": [], "needless_repairs": [],
        "lost_containers": [], "error": "",
    }
    (tmp_path / "log").write_text(json.dumps(record | mistake))
    result = campaign("none", "--score", "--log", tmp_path / "log")
    assert result.returncode == code and "| Needless repairs |" in result.stdout


@pytest.mark.takes(1)
def test_a_seed_gives_one_plan_with_every_event_in_it():
    rounds, again, other = (plan.make_rounds(Random(seed), FAULTS, HARMLESS, (100, 100)) for seed in (1, 1, 2))
    events = [kind for each in rounds for kind in each]
    assert rounds == again != other
    assert set(events) == {*FAULTS, *HARMLESS} and sum(kind.is_fault for kind in events) == len(events) / 2 == 100
    assert any(len(each) == 2 and all(kind.is_fault for kind in each) for each in rounds)
