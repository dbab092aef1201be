"""Runs the commands and snippets of the README and docs/, or of the pages given as arguments.

CONTRIBUTING.md describes how pages are parsed. adastep_wrapper.py reduces the workloads.
"""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from xml.etree import ElementTree

from markdown_blocks import ROOT, Block, generate_java_class, read_blocks

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
# Builds and benchmarks take minutes, and the rest of CI runs the builds.
MAINTAINER_COMMAND = re.compile(r"\./mvnw |(?<![\w/])(bench|\.ci)/")
SCRIPT_PATH_PATTERN = re.compile(r"(?<![\w/])(?:bench|\.ci)/(?!target)[\w/.-]+")
PROGRAMS = ("adastep", "adastep-spark-all.jar")
SPARK_PACKAGES = ("adastep.spark", "org.apache.spark.sql")
FILE_NAME_COMMENT = re.compile(r"(?://|#) ([\w/-]+\.\w+)\n")


@dataclass
class Manual:
    work_directory: Path
    spark_class_path: str
    pages: dict[Path, list[Block]]

    def get_blocks(self, language: str) -> list[Block]:
        return [
            block
            for page in self.pages.values()
            for block in page
            if block.language == language
        ]


def run_command(
    description: str, directory: Path, *command: str | Path, stdin: str = ""
) -> None:
    # `python` resolves to this interpreter, which has NumPy, and `adastep` to the wrapper.
    search_path = os.pathsep.join(
        [str(directory), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    # The manual's C example needs no optimized kernels, which take minutes to compile.
    overrides = {"PATH": search_path, "HF_HUB_OFFLINE": "1", "CMAKE_BUILD_TYPE": "None"}
    start_time = time.monotonic()
    process = subprocess.run(
        command,
        cwd=directory,
        env=os.environ | overrides,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if process.returncode:
        sys.exit(
            f"{process.stdout}\n{description} failed. CONTRIBUTING.md explains how to mark a block that cannot run."
        )
    print(f"{time.monotonic() - start_time:5.1f} s  {description}", flush=True)


def split_commands(block: Block) -> list[str]:
    return block.text.replace("\\\n", " ").splitlines()


def find_invocations(line: str) -> list[list[str]]:
    """Returns the program name and arguments of each invocation of PROGRAMS in `line`."""
    lexer = shlex.shlex(re.sub(r" \d>", " >", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    tokens = list(lexer)
    invocations = [
        [name, *takewhile(lambda token: token.strip("();<>|&"), tokens[i + 1 :])]
        for i, token in enumerate(tokens)
        if (name := token.rpartition("/")[2]) in PROGRAMS
    ]
    return [invocation for invocation in invocations if len(invocation) > 1]


def check_syntax(manual: Manual) -> None:
    for block in manual.get_blocks("python"):
        ast.parse(block.text, block.location)
    for block in manual.get_blocks("xml"):
        ElementTree.fromstring(f"<all>{block.text}</all>")
    for block in manual.get_blocks("sh"):
        if subprocess.run(["bash", "-n"], input=block.text, text=True).returncode:
            sys.exit(f"{block.location} is not valid shell")
        for script in SCRIPT_PATH_PATTERN.findall(block.text):
            if not (ROOT / script).exists():
                sys.exit(f"{block.location} names {script}, which does not exist")


def build_spark_module() -> str:
    """Compiles the Spark module, and returns its class path."""
    goals = "test-compile dependency:build-classpath -Dmdep.outputFile=target/classpath"
    run_command(
        "building the Spark module",
        ROOT,
        "./mvnw",
        *f"-B -q -Dmaven.test.skip -pl java/spark -am {goals}".split(),
    )
    target_directory = ROOT / "java/spark/target"
    return f"{target_directory}/classes{os.pathsep}{(target_directory / 'classpath').read_text()}"


def create_inputs(input_directory: Path) -> None:
    """Creates the input files of the pages in `input_directory`. All model names link to the built-in model."""
    model_directory = ROOT / "java/core/src/main/resources/adastep/checkpoint/mnist"
    (input_directory / "google").mkdir(parents=True)
    for name in ("my-model", "google/ddpm-cifar10-32"):
        (input_directory / name).symlink_to(model_directory)
    for name in ("CMakeLists.txt", "LICENSE", "native"):
        (input_directory / name).symlink_to(ROOT / name)
    (input_directory / "adastep").symlink_to(SCRIPT_DIRECTORY / "adastep_wrapper.py")
    run_command(
        "creating the inputs",
        input_directory,
        "bash",
        "-eu",
        SCRIPT_DIRECTORY / "create_inputs.sh",
    )


def create_page_directory(manual: Manual, name: str) -> Path:
    return shutil.copytree(
        manual.work_directory / "inputs", manual.work_directory / name, symlinks=True
    )


def run_shell_blocks(manual: Manual, page: Path) -> None:
    directory = create_page_directory(manual, page.stem)
    for block in manual.pages[page]:
        if file_comment := FILE_NAME_COMMENT.match(block.text):
            (directory / file_comment[1]).parent.mkdir(exist_ok=True)
            (directory / file_comment[1]).write_text(block.text)
        elif block.language == "sh" and block.is_runnable:
            script_lines = [
                line
                for line in split_commands(block)
                if "# needs " not in line and not MAINTAINER_COMMAND.search(line)
            ]
            # Without the `|| exit`, a failure before an && would be ignored.
            checked_script = "\n".join(
                f"{{ :\n{line}\n}} || exit" for line in script_lines
            )
            if script_lines:
                run_command(
                    block.location,
                    directory,
                    "bash",
                    "-xuo",
                    "pipefail",
                    "-c",
                    checked_script,
                )


def run_java_blocks(manual: Manual) -> None:
    """Compiles all snippets, runs the runnable ones, and parses every command with picocli."""
    directory = create_page_directory(manual, "java")
    sources = [
        SCRIPT_DIRECTORY / "SnippetContext.java",
        SCRIPT_DIRECTORY / "CommandParser.java",
    ]
    runnable_classes = []
    for block in manual.get_blocks("java"):
        class_name = "Snippet_" + re.sub(r"\W", "_", block.location)
        sources.append(directory / f"{class_name}.java")
        sources[-1].write_text(
            generate_java_class(
                f"{class_name} extends SnippetContext", block.text, *SPARK_PACKAGES
            )
        )
        runnable_classes += [class_name] * block.is_runnable
    class_path = os.pathsep.join(
        ["classes", f"{ROOT}/java/cli/target/adastep.jar", manual.spark_class_path]
    )
    run_command(
        "compiling the Java snippets",
        directory,
        "javac",
        "-proc:none",
        "-cp",
        class_path,
        "-d",
        "classes",
        *sources,
    )
    java_command = ["java", "--enable-native-access=ALL-UNNAMED", "-cp", class_path]
    run_command(
        f"{len(runnable_classes)} Java snippets",
        directory,
        *java_command,
        "SnippetContext",
        *runnable_classes,
    )

    invocations = [
        "\t".join([block.location, *invocation])
        for block in manual.get_blocks("sh")
        for line in split_commands(block)
        for invocation in find_invocations(line)
    ]
    run_command(
        f"parsing {len(invocations)} commands",
        directory,
        *java_command,
        "adastep.cli.CommandParser",
        stdin="\n".join(invocations),
    )


def main() -> None:
    selected_pages = [Path(name).resolve() for name in sys.argv[1:]]
    pages = selected_pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    with tempfile.TemporaryDirectory() as work_directory, ThreadPoolExecutor(2) as pool:
        manual = Manual(
            Path(work_directory),
            build_spark_module(),
            {page: read_blocks(page) for page in pages},
        )
        check_syntax(manual)
        create_inputs(manual.work_directory / "inputs")
        futures = [pool.submit(run_java_blocks, manual)]
        futures += [pool.submit(run_shell_blocks, manual, page) for page in pages]
        failures = [
            str(failure) for future in futures if (failure := future.exception())
        ]
    sys.exit("\n\n".join(failures) or None)


if __name__ == "__main__":
    main()
