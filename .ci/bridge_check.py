"""Tests adastep_bridge.py and the exported stepper. Requires only NumPy."""

import json
import runpy
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LAUNCHER = str(Path(__file__).resolve().parents[1] / "adastep")
DATA_STD = 0.5

# A model of Gaussian data: each exact sample is its initial noise times DATA_STD.
MODEL_TEMPLATE = """
import ctypes, os, subprocess, time
print("before the import", end="")
import numpy as np
from adastep_bridge import serve
subprocess.Popen(["sh", "-c", "while sleep 0.1; do echo a worker; done"])
betas, sigmas = np.linspace(1e-4, 0.02, 1000), np.geomspace(0.002, 80, 500)
alpha_bars = np.cumprod(1 - betas)

def predict(x, t, indices):
    print("Python's output")
    ctypes.CDLL(None).puts(b"C's output")
    assert x.shape == (len(indices), 16, 7) and indices[0] >= 10
    alpha, sigma = {level}
    gain = alpha * {data_std}**2
    {predict_body}

serve(predict, shape=(16, 7), prediction="sample", {scale})
"""
EXACT_PREDICTION = (
    "return np.asfortranarray(x * gain / (alpha * gain + sigma**2), np.float64)"
)
FLOW_SCALE = "scale='flow'"
LEVELS_BY_SCALE = {
    FLOW_SCALE: "1 - t, t",
    "scale='flow', sigmas=np.linspace(0, 1, 1001)": "1 - t / 1000, t / 1000",
    "scale='sigmas', span=(0.002, 80)": "1, t",
    "scale='sigmas', sigmas=sigmas": "1, sigmas[t]",
    "scale='betas', betas=betas": "alpha_bars[t] ** 0.5, (1 - alpha_bars[t]) ** 0.5",
    "scale='betas', span=(10, 10)": "np.exp(-5 * t), (1 - np.exp(-10 * t)) ** 0.5",
}
MESSAGES_BY_FAILING_BODY = {
    "raise KeyError('no such goal')": "KeyError: 'no such goal'",
    "ctypes.string_at(0)": "Segmentation fault",
    "return x[:, 0]": "returned shape (8, 7) for an input of shape (8, 16, 7)",
    "return None": "returned shape ()",
    "return x * np.inf": "not finite for sample 10",
}
DECODED_MODEL = """
import numpy as np
from adastep_bridge import serve
serve(
    lambda x, time, _: np.tanh(x * time), shape=(16, 7), scale="flow", prediction="velocity",
    decode=lambda x: x[:, None], captions=lambda indices: [f"<goal {i}>" for i in indices],
)
"""


def start_sampling(
    directory: Path, scale: str, predict_body: str
) -> subprocess.Popen[str]:
    script = directory / "serve.py"
    level_expression = LEVELS_BY_SCALE[scale]
    script.write_text(
        MODEL_TEMPLATE.format(
            level=level_expression,
            predict_body=predict_body,
            scale=scale,
            data_std=DATA_STD,
        )
    )
    flags = "--noise z.npy --first 10 --steps 60 --spacing logsnr --solver unipc"
    model_name = "exec:" + shlex.join([sys.executable, str(script)])
    return subprocess.Popen(
        [LAUNCHER, "sample", "--model", model_name, *flags.split(), "--out", "x.npy"],
        cwd=directory,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def check_exported_stepper(directory: Path, z: np.ndarray) -> None:
    """Compares `export --to python` with `sample`, and reads the report of a decoded model."""
    times = [0.9, 0.6, 0.3]
    schedule = {
        "format_version": 1,
        "timesteps": times,
        "solver": "fitted",
        "eta": 0,
        "clip": 1.5,
        "weights": [[0.9, 0.2], [0.8, 0.5, -0.1], [0.1, 1.1, -0.2, 0.3]],
        "alphas": [1 - time for time in times],
        "sigmas": times,
        "model_fingerprint": "",
    }
    (directory / "s.json").write_text(json.dumps(schedule))
    (directory / "serve.py").write_text(DECODED_MODEL)
    model_flag = "--model=exec:" + shlex.join([sys.executable, "serve.py"])
    for arguments in (
        "export s.json --to python --out tuned.py".split(),
        [*"sample --schedule s.json --noise z.npy --out x.npy".split(), model_flag],
        [*"compare --schedules s.json --count 2".split(), model_flag],
    ):
        subprocess.run(
            [LAUNCHER, *arguments], cwd=directory, check=True, capture_output=True
        )
    generate_samples = runpy.run_path(str(directory / "tuned.py"))["generate_samples"]
    actual = generate_samples(lambda x, time: np.tanh(x * time), z, "velocity")
    np.testing.assert_allclose(actual, np.load(directory / "x.npy"), atol=1e-5)
    page = (directory / "comparison/index.html").read_text()
    assert "<span>&lt;goal 1&gt;</span>" in page and ".png" in page, page


def is_process_running(pid: str) -> bool:
    try:
        return ") Z " not in Path("/proc", pid, "stat").read_text()
    except OSError:
        return False


def check_signal_stops_model(directory: Path, stop_signal: signal.Signals) -> None:
    pid_link = directory / stop_signal.name
    blocking_body = f"os.symlink(str(os.getpid()), {str(pid_link)!r}); time.sleep(600)"
    process = start_sampling(directory, FLOW_SCALE, blocking_body)
    while not pid_link.is_symlink():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    process.send_signal(stop_signal)
    output = process.communicate(timeout=60)[0]
    assert "adastep:" not in output and "Exception" not in output, output
    deadline = time.monotonic() + 30
    while is_process_running(str(pid_link.readlink())):
        assert time.monotonic() < deadline, (
            f"the model is still running 30 s after {stop_signal.name}"
        )
        time.sleep(0.05)


def main(directory: Path) -> None:
    # A background job ignores SIGINT, and the command would inherit that disposition.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    subprocess.run(
        [LAUNCHER, "bridge", "--out", directory / "adastep_bridge.py"], check=True
    )
    z = np.random.default_rng(0).standard_normal((8, 16, 7), np.float32)
    np.save(directory / "z.npy", z)
    for scale in LEVELS_BY_SCALE:
        process = start_sampling(directory, scale, EXACT_PREDICTION)
        output = process.communicate()[0]
        assert process.returncode == 0 and "output" not in output, output
        max_error = np.abs(np.load(directory / "x.npy") - DATA_STD * z).max()
        assert max_error < 0.02, (scale, max_error)
    for predict_body, expected_message in MESSAGES_BY_FAILING_BODY.items():
        process = start_sampling(directory, FLOW_SCALE, predict_body)
        output = process.communicate()[0]
        assert process.returncode == 1, output
        assert expected_message in output and "C's output" in output, output
    check_exported_stepper(directory, z)
    check_signal_stops_model(directory, signal.SIGINT)
    check_signal_stops_model(directory, signal.SIGKILL)
    print("All bridge checks passed.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
