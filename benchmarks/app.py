"""The app's own costs and its robustness, on simulated studies.

python -m benchmarks.app startup SCRATCH    # --help, an unchanged rerun, 200 participants
python -m benchmarks.app kills SCRATCH      # 20 kills at random moments, against a calm run
python -m benchmarks.app full SCRATCH       # a disk that fills three times, against a calm run
python -m benchmarks.app paper SCRATCH      # one paper-sized participant: time, memory, disk
"""

import argparse
import gzip
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.measure import measure, words

PARTICIPANT = ("participant", "--atlas", "builtin")


def timed(label, *command):
    done, cost = measure(partial(subprocess.run, words(*command), capture_output=True, text=True))
    # A dry run prints its whole plan before it finds that the disk is too small for it.
    assert done.returncode == 0 or "\nDisk:" in done.stdout, done.stderr
    print(f"{label}: {cost.wall_s:.2f} s ({cost.cpu_s:.2f} CPU s)", flush=True)


def simulated(folder, *options):
    if not folder.exists():
        timed("simulating", "voi7t-data", "simulate", folder, *options)
    return folder


def cloned(bids, folder, n_people):
    """sub-01 under many names, by hard links."""
    folder.mkdir()
    shutil.copy(bids / "dataset_description.json", folder)
    for number in range(n_people):
        for path in (bids / "sub-01").rglob("*.*"):
            link = folder / str(path.relative_to(bids)).replace("sub-01", f"sub-{number:03d}")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(path)
    return folder


def startup(scratch):
    bids = simulated(scratch / "tiny", "--size", "tiny", "--participants", 1)
    timed("--help", "voi7t", "--help")
    for label in ("first run", "unchanged rerun"):
        timed(label, "voi7t", bids, scratch / "calm", *PARTICIPANT)
    many = scratch / "many" if (scratch / "many").exists() else cloned(bids, scratch / "many", 200)
    dry = ("voi7t", many, scratch / "dry", *PARTICIPANT, "--dry-run")
    timed("--dry-run, 200 people", *dry)
    timed("--dry-run, one of the 200", *dry, "--participant-label", "007")


def content(path):
    """ISA-L may compress the same bytes differently from one call to the next."""
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def differing(first, second):
    """Outputs that are not the same. Provenance holds paths and keys."""

    def contents(out):
        files = (path for path in out.glob("sub-*/**/*") if path.is_file())
        kept = (path for path in (*files, *out.glob("*.html")) if "provenance" not in path.name)
        return {path.relative_to(out): content(path) for path in kept}

    a, b = contents(first), contents(second)
    return len(a), sorted(str(name) for name in a | b if a.get(name) != b.get(name))


def kills(scratch):
    bids = simulated(scratch / "tiny", "--size", "tiny", "--participants", 1)
    calm, out, rng = scratch / "calm", scratch / "killed", random.Random(0)
    timed("calm run", "voi7t", bids, calm, *PARTICIPANT)
    n_kills = 0
    while n_kills < 20:
        shutil.rmtree(out, ignore_errors=True)
        command = words("voi7t", bids, out, *PARTICIPANT, "--skip-bids-validation")
        while True:
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
            with suppress(subprocess.TimeoutExpired):
                assert process.wait(rng.uniform(1.5, 10) if n_kills < 20 else None) == 0
                break
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            n_kills += 1
        n_files, names = differing(calm, out)
        print(
            f"after {n_kills} kills, {len(names)} of {n_files} files differ", *names[:9], flush=True
        )


def full(scratch):
    """SCRATCH must be a small file system of its own, since it is filled to the last byte."""
    bids = simulated(scratch / "tiny", "--size", "tiny", "--participants", 1)
    calm, out, ballast = scratch / "calm", scratch / "filled", scratch / "ballast"
    if shutil.disk_usage(scratch).total > 4e9:
        sys.exit(full.__doc__)
    timed("calm run", "voi7t", bids, calm, *PARTICIPANT, "--nprocs", 1)
    command = words("voi7t", bids, out, *PARTICIPANT, "--nprocs", 1)
    for moment in ("anatomy", "run-2 registration", "combining runs"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if moment in line)
            with suppress(OSError), ballast.open("wb", buffering=0) as stream:
                while True:
                    stream.write(bytes(1 << 20))
            print(f"full after {moment}:", process.stderr.read()[-300:], "exit", process.wait())
        ballast.unlink()
    timed("resumed", "voi7t", bids, out, *PARTICIPANT, "--nprocs", 1)
    print("files, and those that differ:", *differing(calm, out))


def paper(scratch):
    bids = simulated(scratch / "paper", "--size", "paper", "--participants", 1)
    out = scratch / "out"
    shutil.rmtree(out, ignore_errors=True)

    def peak_disk_gb():
        peak, limits = 0, ("--nprocs", 2, "--mem-gb", 6)
        process = subprocess.Popen(words("voi7t", bids, out, *PARTICIPANT, *limits))
        while process.poll() is None:
            with suppress(FileNotFoundError):
                peak = max(peak, sum(path.stat().st_size for path in out.rglob("*")))
            time.sleep(1)
        assert process.returncode == 0
        return peak / 1e9

    disk_gb, cost = measure(peak_disk_gb)
    results_gb = sum(path.stat().st_size for path in out.glob("sub-*/**/*")) / 1e9
    print(f"{cost}; peak disk {disk_gb:.1f} GB, of which results {results_gb:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=("startup", "kills", "full", "paper"))
    parser.add_argument("scratch", type=Path)
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    {"startup": startup, "kills": kills, "full": full, "paper": paper}[arguments.check](
        arguments.scratch
    )
