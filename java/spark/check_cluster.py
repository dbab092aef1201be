#!/usr/bin/env python3
"""Checks Adastep on a standalone Spark cluster of two one-core workers on 127.0.0.1.

    pip install pyspark==4.3.0 pyarrow
    ./mvnw package -DskipTests -pl java/spark -am
    java/spark/check_cluster.py kill gpu speed

kill   kills an executor in the middle of each kind of job, and compares with a single process
gpu    advertises nonexistent GPUs, and checks that a task requests its assigned GPU
speed  times a long job and a single process with two threads; the machine must be idle

It needs Linux. SPARK_HOME overrides pip's Spark, and JAVA_HOME selects the JDK.
"""

import argparse
import io
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import pyarrow.parquet

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
JAR_FILE = REPOSITORY_ROOT / "java/spark/target/adastep-spark-all.jar"
HOST = "127.0.0.1"
TIMEOUT_SECONDS = 300
MIN_THROUGHPUT_RATIO = 0.85
LOCAL_IMAGE_COUNT = 4096


def assert_true(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {message}")


def wait_until(predicate: Callable[[], object], description: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert_true(
            time.monotonic() < deadline,
            f"timed out after {TIMEOUT_SECONDS} s waiting for {description}",
        )
        time.sleep(0.1)


def find_spark_tool(tool_name: str) -> str:
    if "SPARK_HOME" not in os.environ:
        package_spec = find_spec("pyspark")
        assert_true(package_spec, "pip install pyspark, or set SPARK_HOME")
        os.environ["SPARK_HOME"] = str(
            Path(str(package_spec and package_spec.origin)).parent
        )
    return f"{os.environ['SPARK_HOME']}/bin/{tool_name}"


class Process:
    """A subprocess with a log file. Its process group is killed when `stack` closes."""

    def __init__(
        self,
        stack: ExitStack,
        log_file: Path,
        command: list[str],
        java_options: str = "",
    ) -> None:
        self.log_file = log_file
        environment = {"SPARK_LOCAL_IP": HOST, "SPARK_DAEMON_JAVA_OPTS": java_options}
        with log_file.open("w") as log_stream:
            self.popen = subprocess.Popen(
                command,
                stdout=log_stream,
                stderr=log_stream,
                env=os.environ | environment,
                start_new_session=True,
            )
        stack.callback(self.kill_process_group)

    def find_in_log(self, pattern: str) -> list[str]:
        return re.findall(pattern, self.log_file.read_text())

    def wait_for_log(self, pattern: str, min_count: int = 1) -> None:
        wait_until(
            lambda: (
                len(self.find_in_log(pattern)) >= min_count
                or self.popen.poll() is not None
            ),
            pattern,
        )
        assert_true(
            len(self.find_in_log(pattern)) >= min_count,
            self.log_file.read_text()[-3000:],
        )

    def wait_for_exit(self, exit_code: int = 0) -> None:
        assert_true(self.popen.wait() == exit_code, self.log_file.read_text()[-3000:])

    def kill_executor(self) -> None:
        for children_file in Path(f"/proc/{self.popen.pid}/task").glob("*/children"):
            for pid in children_file.read_text().split():
                if b"ExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(int(pid), signal.SIGKILL)

    def kill_process_group(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Cluster:
    def __init__(self, stack: ExitStack, directory: Path) -> None:
        self.stack = stack
        self.directory = directory
        os.environ["SPARK_LOCAL_DIRS"] = str(directory)
        with socket.create_server((HOST, 0)) as probe_socket:
            port = probe_socket.getsockname()[1]
        self.url = f"spark://{HOST}:{port}"
        master = self.start_daemon("master.Master", "master", "--port", str(port))
        master.wait_for_log("elected leader")
        self.workers = [self.start_worker(address) for address in ("3", "5")]
        master.wait_for_log("Registering worker", 2)

    def start_daemon(
        self, class_name: str, name: str, *flags: str, java_options: str = ""
    ) -> Process:
        command = [
            find_spark_tool("spark-class"),
            f"org.apache.spark.deploy.{class_name}",
        ]
        command += ["--host", HOST, "--webui-port", "0", *flags]
        java_options += " -Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1"
        return Process(
            self.stack, self.directory / f"{name}.log", command, java_options
        )

    def start_worker(self, gpu_address: str) -> Process:
        resources_file = self.directory / f"gpu{gpu_address}.json"
        resource_id = {"componentName": "spark.worker", "resourceName": "gpu"}
        resources_file.write_text(
            json.dumps([{"id": resource_id, "addresses": [gpu_address]}])
        )
        flags = [
            "--cores",
            "1",
            "--memory",
            "1g",
            "--work-dir",
            f"{self.directory}/work{gpu_address}",
        ]
        java_options = f"-Dspark.worker.resource.gpu.amount=1 -Dspark.worker.resourcesFile={resources_file}"
        return self.start_daemon(
            "worker.Worker",
            f"worker{gpu_address}",
            *flags,
            self.url,
            java_options=java_options,
        )

    def submit_job(
        self, job_arguments: str, output_path: Path, *settings: str
    ) -> Process:
        command = [find_spark_tool("spark-submit"), "--master", self.url]
        for setting in (
            "spark.ui.enabled=false",
            f"spark.driver.host={HOST}",
            *settings,
        ):
            command += ["--conf", setting]
        command += [str(JAR_FILE), *job_arguments.split(), "--out", str(output_path)]
        return Process(self.stack, self.directory / f"{output_path.name}.log", command)

    def submit_job_and_kill_executor(
        self, job_arguments: str, output_path: Path
    ) -> None:
        """Kills an executor after it has finished one task and started the next."""
        driver = self.submit_job(job_arguments, output_path)
        # Stage 0 only loads the model, and stage 1 probes the batch size.
        driver.wait_for_log(r"Finished task \S+ in stage 2\.0 .*\(executor 0\)")
        driver.wait_for_log(r"Finished task \S+ in stage 2\.0 .*\(executor 1\)")
        time.sleep(0.2)
        self.workers[0].kill_executor()
        driver.wait_for_exit()
        assert_true(
            driver.find_in_log(r"Lost task .* stage 2\.0 .*ExecutorLost"),
            "no task was lost when the executor was killed",
        )


def run_local_job(job_arguments: str, output_path: Path) -> None:
    command = [
        str(REPOSITORY_ROOT / "adastep"),
        *job_arguments.split(),
        "--device",
        "cpu",
        "--threads",
        "2",
    ]
    subprocess.run(
        [*command, "--out", str(output_path)], check=True, capture_output=True
    )


def strip_npy_header(npy_bytes: bytes) -> bytes:
    return npy_bytes[10 + struct.unpack_from("<H", npy_bytes, 8)[0] :]


def read_shards(directory: Path) -> list[tuple[int, bytes]]:
    """Returns the index and bytes of each image in `directory`, in file order."""
    assert_true((directory / "_SUCCESS").exists(), f"{directory} has no _SUCCESS")
    images = []
    for shard in sorted(directory.glob("part-*")):
        if shard.suffix == ".tar":
            with tarfile.open(shard) as tar:
                for member in tar:
                    content = (tar.extractfile(member) or io.BytesIO()).read()
                    index, extension = member.name.split(".")
                    images.append(
                        (
                            int(index),
                            strip_npy_header(content)
                            if extension == "npy"
                            else content,
                        )
                    )
        else:
            for row in pyarrow.parquet.read_table(shard).to_pylist():
                values = row.get("values", [])
                content = row.get("png") or struct.pack(f"<{len(values)}f", *values)
                images.append((row["index"], content))
    return images


def check_executor_kill(cluster: Cluster) -> None:
    first_index, image_count = 1000, 400
    job_arguments = (
        f"sample --solver ddpm --seed 7 --first {first_index} --count {image_count}"
    )
    run_local_job(job_arguments, cluster.directory / "single.npy")
    expected = strip_npy_header((cluster.directory / "single.npy").read_bytes())
    for output_format in ("parquet", "tar"):
        output_path = cluster.directory / output_format
        cluster.submit_job_and_kill_executor(
            f"{job_arguments} --format {output_format} --encoding float32 --shard 50",
            output_path,
        )
        images = read_shards(output_path)
        indices = [index for index, _ in images]
        assert_true(
            indices == list(range(first_index, first_index + image_count)),
            f"{output_format}: missing or duplicate image indices",
        )
        assert_true(
            b"".join(content for _, content in images) == expected,
            f"{output_format}: images differ from the single-process run",
        )
        print(
            f"kill: {output_format} has each of the {image_count} images once, bit-identical",
            flush=True,
        )

    job_arguments = (
        f"profile --data {cluster.directory}/single.npy --count 192 --batch 8"
    )
    profile_files = [cluster.directory / "single.csv", cluster.directory / "spark.csv"]
    run_local_job(job_arguments, profile_files[0])
    cluster.submit_job_and_kill_executor(job_arguments, profile_files[1])
    assert_true(
        profile_files[0].read_bytes() == profile_files[1].read_bytes(),
        "the profile differs from the single-process run",
    )
    print("kill: the profile is byte-identical", flush=True)


def check_gpu_assignment(cluster: Cluster) -> None:
    gpu_settings = [
        f"spark.{scope}.resource.gpu.amount=1" for scope in ("executor", "task")
    ]
    driver = cluster.submit_job(
        "sample --count 1", cluster.directory / "gpu", *gpu_settings
    )
    driver.wait_for_exit(exit_code=2)
    matches = driver.find_in_log(
        r"adastep: executor \d+ cannot run mnist on cuda:[35]: .*"
    )
    assert_true(matches, "no task requested its assigned GPU")
    print(f"gpu: {matches[0]}", flush=True)


def check_throughput(cluster: Cluster, image_count: int) -> None:
    """Compares the cluster's throughput on `image_count` images with a single process.

    A single process starts in 0.5 s, so it samples at most LOCAL_IMAGE_COUNT images.
    """
    png_directory, shard_directory = (
        cluster.directory / "images",
        cluster.directory / "shards",
    )
    local_image_count = min(image_count, LOCAL_IMAGE_COUNT)
    start_time = time.time()
    run_local_job(f"sample --count {local_image_count}", png_directory)
    local_rate = local_image_count / (time.time() - start_time)
    print(f"speed: one process samples {local_rate:.1f} images/s", flush=True)

    start_time = time.time()
    cluster.submit_job(f"sample --count {image_count}", shard_directory).wait_for_exit()
    elapsed_seconds = time.time() - start_time
    # The manifest is written once the executors have loaded the model.
    startup_seconds = (
        shard_directory / "_adastep-job.json"
    ).stat().st_mtime - start_time
    for name, duration in (
        ("with", elapsed_seconds),
        ("without", elapsed_seconds - startup_seconds),
    ):
        rate = image_count / duration
        print(
            f"speed: {name} start-up, {duration:.1f} s, {rate:.1f} images/s, {rate / local_rate:.1%}"
        )

    images = read_shards(shard_directory)
    expected = [
        (int(file.stem), file.read_bytes())
        for file in sorted(png_directory.glob("*.png"))
    ]
    assert_true(
        [index for index, _ in images] == list(range(image_count)),
        "missing or duplicate image indices",
    )
    assert_true(
        images[:local_image_count] == expected,
        "images differ from the single-process run",
    )
    assert_true(
        image_count / elapsed_seconds >= MIN_THROUGHPUT_RATIO * local_rate,
        f"throughput with start-up is below {MIN_THROUGHPUT_RATIO:.0%} of a single process",
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checks", nargs="+", choices=["kill", "gpu", "speed"])
    parser.add_argument(
        "--count", type=int, default=24576, help="the image count of the speed check"
    )
    arguments = parser.parse_args()
    assert_true(JAR_FILE.exists(), f"{JAR_FILE} is not built")
    # SystemExit unwinds the ExitStack, which stops the cluster.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    # Triggers any rebuild by the launcher before the timings.
    subprocess.run([REPOSITORY_ROOT / "adastep", "--version"], check=True)
    directory = Path(tempfile.mkdtemp(prefix="adastep-cluster"))
    print(f"Logs are in {directory}, which is retained if a check fails", flush=True)
    with ExitStack() as stack:
        cluster = Cluster(stack, directory)
        if "kill" in arguments.checks:
            check_executor_kill(cluster)
        if "gpu" in arguments.checks:
            check_gpu_assignment(cluster)
        if "speed" in arguments.checks:
            check_throughput(cluster, arguments.count)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
