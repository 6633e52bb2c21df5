"""Two processes on loopback."""

import os
import socket
import subprocess
import sys

import numpy as np
from helpers import noisy

import cdeeponet as cd

LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "OMP_NUM_THREADS": "1",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments, cwd):
    meeting = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *meeting]
    done = subprocess.run(
        [*command, *arguments],
        cwd=cwd,
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_train_and_calibrate_as_one_does_and_one_writes(tmp_path):
    data = noisy(900, points=8)
    np.savez(tmp_path / "runs.npz", f=data.inputs, u=data.outputs)
    (tmp_path / "job.py").write_text("""
import cdeeponet as cd
from cdeeponet.cli.main import main
cd.Operator.block_size = 400
with cd.together() as group:
    train, cal, _ = cd.read("runs.npz").split(0.6, 0.2, 0.2)
    cd.calibrate(cd.fit(train, "deeponet", "point", steps=4), cal).save(f"{group.rank}.zarr.zip")
    main(["run", "runs.npz", "--split=540,180,180", "--steps=20", "--out=o"], standalone_mode=False)
""")
    assert torchrun("job.py", cwd=tmp_path).count("Saved: ") == 1
    assert [path.name for path in tmp_path.glob("*.zip")] == ["0.zarr.zip"]
    train, cal, _ = cd.read(tmp_path / "runs.npz").split(0.6, 0.2, 0.2)
    for path in ("0.zarr.zip", "o/model.zarr.zip"):
        shared = cd.load(tmp_path / path)
        shared.operator.block_size = 400
        alone = cd.calibrate(shared.operator, cal)
        np.testing.assert_allclose(
            *(own.rule.scores[None].readings[0].values for own in (alone, shared)), rtol=1e-12
        )
    two, one = (
        cd.load(tmp_path / "0.zarr.zip").operator,
        cd.fit(train, "deeponet", "point", steps=4),
    )
    np.testing.assert_allclose(two.origin.curves[0][1], one.origin.curves[0][1], rtol=0.01)


def test_a_dead_worker_ends_the_job_with_a_message(tmp_path):
    code = """
import os, itertools
from cdeeponet.cli.main import main
from cdeeponet.training.learner import Learner
step, count = Learner.step, itertools.count()
if os.environ["RANK"] == "1":
    Learner.step = lambda *arguments: step(*arguments) if next(count) < 3 else os._exit(9)
main(["run", "pendulum", "--model", "deeponet", "--out", "o"])"""
    meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", code],
            cwd=tmp_path,
            env=os.environ | LOOPBACK | meeting | {"RANK": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    messages = [worker.communicate(timeout=120)[1] for worker in workers]
    assert [worker.returncode for worker in workers] == [1, 9]
    assert "Error: Process 0 of 2 lost another worker" in messages[0]
    assert not list((tmp_path / "o").glob("[!.]*"))


def test_the_others_outwait_a_main_process_that_works_alone_for_long(tmp_path):
    (tmp_path / "job.py").write_text("""
import datetime, time, torch.distributed, cdeeponet as cd
torch.distributed.init_process_group("gloo")
torch.distributed.barrier()
torch.distributed.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=0.3))
with cd.together() as group:
    if group.rank == 0:
        time.sleep(1.5)
torch.distributed.destroy_process_group()  # or its threads may abort the exit
print("finished")
""")
    assert torchrun("job.py", cwd=tmp_path).count("finished") == 2
