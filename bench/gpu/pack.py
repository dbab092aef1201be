"""Packs Adastep, its tests, its benchmarks and its peers for a GPU host with no Java and no network.

It requires a JDK with jlink, xz, readelf, pip and nvcc. The result is build/adastep-gpu.tar.xz.
"""

import argparse
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from zipfile import ZipFile, ZipInfo

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
import timed_models  # noqa: E402
import timed_pipelines  # noqa: E402

ROOT = timed_models.ROOT
BUNDLE_DIRECTORY = ROOT / "build/adastep-gpu"
CACHE_DIRECTORY = ROOT / "build/adastep-gpu-cache"
MAX_MEBIBYTES = 40
JAVA_MODULES = (
    "java.desktop,java.logging,java.net.http,jdk.management,jdk.unsupported,jdk.zipfs"
)

# The pure-Python packages that a host with PyTorch, torchvision and huggingface_hub lacks.
PYTHON_PACKAGES = ["diffusers==0.44.0", "pytorch-fid==0.3.0"]

# The host's C++ runtime may be older than the compiler's.
LINKER_FLAGS = (
    "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL -Wl,--gc-sections -s"
)

# Third-party files, which rarely change between builds.
DEPENDENCY_PATTERN = re.compile(r"jre/|python/|lib/(?!adastep|benchmarks)")

# Bindings that Adastep never loads, oneDNN, which is needed only for bfloat16 on a CPU, and
# JTokkit's own vocabularies.
UNUSED_ENTRY_PATTERN = re.compile(
    r"org/bytedeco/(cuda/.*libjni(?!cudart|cublas|cudnn)|dnnl/)|.*\.tiktoken$"
)


def build_modules(architectures: str) -> None:
    # Maven does not remove the jars that earlier builds copied.
    for module in ("java/cli", "java/cuda", "bench"):
        shutil.rmtree(ROOT / module / "target/lib", ignore_errors=True)
    # CMake reads LDFLAGS only when it first configures a directory.
    for cmake_cache_file in ROOT.glob("java/*/target/native/CMakeCache.txt"):
        if LINKER_FLAGS not in cmake_cache_file.read_text():
            option = f"-DCMAKE_SHARED_LINKER_FLAGS={LINKER_FLAGS}"
            subprocess.run(["cmake", option, cmake_cache_file.parent], check=True)
    maven_command = ["./mvnw", "-B", "-q", "package", "-Pgpu-bundle", "-DskipTests"]
    maven_command += ["-pl", "java/cli,bench", "-am"]
    maven_command += [f"-Dadastep.cuda.architectures={architectures}"]
    environment = os.environ | {"LDFLAGS": LINKER_FLAGS}
    subprocess.run(maven_command, cwd=ROOT, env=environment, check=True)


def check_libraries() -> None:
    for backend in ("cpu", "cuda"):
        libraries = list(ROOT.glob(f"java/{backend}/target/classes/**/*.so"))
        if not libraries:
            sys.exit(f"No {backend} library was built. Set CUDACXX to nvcc 13.")
        dynamic_section = subprocess.check_output(
            ["readelf", "-d", *libraries], text=True
        )
        if re.search(r"libstdc\+\+|libgcc_s", dynamic_section):
            sys.exit(f"{libraries[0]} links the C++ runtime dynamically.")


def copy_jars() -> None:
    """Jars are stored without compression, which doubles the compression ratio of xz."""
    (BUNDLE_DIRECTORY / "lib").mkdir(parents=True)
    jars = [ROOT / "java/cli/target/adastep.jar", ROOT / "bench/target/benchmarks.jar"]
    for module in ("java/cli", "java/cuda", "bench"):
        jars += (ROOT / module / "target/lib").glob("*.jar")
    for name, jar in {jar.name: jar for jar in jars}.items():
        directory = (
            BUNDLE_DIRECTORY if name == "adastep.jar" else BUNDLE_DIRECTORY / "lib"
        )
        with ZipFile(jar) as source_jar, ZipFile(directory / name, "w") as target_jar:
            for entry in source_jar.namelist():
                if not UNUSED_ENTRY_PATTERN.match(entry):
                    target_jar.writestr(ZipInfo(entry), source_jar.read(entry))


def copy_peers() -> None:
    """Copies the scripts and their configs to the same relative paths as in a checkout."""
    scripts = [*ROOT.glob("bench/peers/*.py"), *ROOT.glob("bench/gpu/*.py")]
    for file in (*scripts, *timed_models.MNIST_DIRECTORY.glob("*/*.json")):
        destination = BUNDLE_DIRECTORY / file.relative_to(ROOT)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, destination)
    for name in timed_models.ARCHITECTURES:
        timed_models.write_configs(name, BUNDLE_DIRECTORY / "models")
    for name in timed_pipelines.PIPELINES:
        timed_pipelines.write_pipeline(name, BUNDLE_DIRECTORY / "models")
    pip_command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-compile",
    ]
    subprocess.run(
        [*pip_command, "--target", str(BUNDLE_DIRECTORY / "python"), *PYTHON_PACKAGES],
        check=True,
    )


def link_java_runtime() -> None:
    java_home = os.environ.get("JAVA_HOME")
    command = [
        f"{java_home}/bin/jlink" if java_home else "jlink",
        "--add-modules",
        JAVA_MODULES,
    ]
    command += ["--strip-debug", "--no-header-files", "--no-man-pages"]
    subprocess.run([*command, "--output", BUNDLE_DIRECTORY / "jre"], check=True)


def compress_files(files: list[Path], is_last: bool) -> bytes:
    """Returns `files` as one xz stream of tar entries, cached by content.

    Only the last stream has tar's end marker, so the streams concatenate to one archive.
    """
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for file in files:
            entry = tarfile.TarInfo(str(file.relative_to(BUNDLE_DIRECTORY.parent)))
            entry.size, entry.mode = file.stat().st_size, file.stat().st_mode
            tar.addfile(entry, io.BytesIO(file.read_bytes()))
        entries_end_offset = buffer.tell()
    content = buffer.getvalue()[: None if is_last else entries_end_offset]
    cache_file = CACHE_DIRECTORY / f"{hashlib.sha256(content).hexdigest()}.xz"
    if cache_file.exists():
        return cache_file.read_bytes()
    stream = subprocess.check_output(["xz", "-T0", "--x86", "--lzma2"], input=content)
    if not is_last:
        shutil.rmtree(CACHE_DIRECTORY, ignore_errors=True)
        CACHE_DIRECTORY.mkdir()
        cache_file.with_suffix(".part").write_bytes(stream)
        cache_file.with_suffix(".part").replace(cache_file)
    return stream


def write_archive() -> None:
    files = sorted(file for file in BUNDLE_DIRECTORY.rglob("*") if file.is_file())
    dependencies = [
        f
        for f in files
        if DEPENDENCY_PATTERN.match(str(f.relative_to(BUNDLE_DIRECTORY)))
    ]
    content = compress_files(dependencies, is_last=False)
    content += compress_files(sorted({*files} - {*dependencies}), is_last=True)
    mebibytes = len(content) / 2**20
    if mebibytes > MAX_MEBIBYTES:
        sys.exit(f"The bundle is {mebibytes:.1f} MiB; the limit is {MAX_MEBIBYTES}.")
    archive = BUNDLE_DIRECTORY.with_suffix(".tar.xz")
    archive.write_bytes(content)
    print(f"{archive} is {mebibytes:.1f} MiB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--architectures",
        default="",
        help="CUDA architectures, such as 90 or 80,120; by default all that are supported",
    )
    build_modules(parser.parse_args().architectures)
    check_libraries()
    shutil.rmtree(BUNDLE_DIRECTORY, ignore_errors=True)
    copy_jars()
    for device in ("cpu", "cuda"):
        test_classes_directory = ROOT / "java" / device / "target/test-classes"
        shutil.copytree(test_classes_directory, BUNDLE_DIRECTORY / "tests" / device)
    copy_peers()
    link_java_runtime()
    for file in ("bench/gpu/run", "bench/gpu/adastep", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / file, BUNDLE_DIRECTORY)
    (BUNDLE_DIRECTORY / "bin").mkdir()
    shutil.copy(ROOT / "java/cli/src/archive/adastep", BUNDLE_DIRECTORY / "bin")
    write_archive()


if __name__ == "__main__":
    main()
