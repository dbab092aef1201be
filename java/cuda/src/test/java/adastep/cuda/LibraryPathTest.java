package adastep.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LibraryPathTest {
  @TempDir Path rootDirectory;

  @Test
  void prefersLdLibraryPathThenCondaThenPip() throws IOException {
    Files.createDirectories(rootDirectory.resolve("venv/bin"));
    createFiles("venv/lib/python3.12/site-packages/nvidia/cudnn/lib", "a", "b", "c");
    createFiles("conda/lib", "b", "c");
    createFiles("explicit", "c");
    LibraryPath libraryPath =
        LibraryPath.of(
            Map.of(
                "PATH", "/nonexistent::" + rootDirectory.resolve("venv/bin"),
                "CONDA_PREFIX", rootDirectory.resolve("conda").toString(),
                "LD_LIBRARY_PATH", rootDirectory.resolve("explicit").toString()),
            rootDirectory.toString());

    assertThat(libraryPath.findDirectory("a").orElseThrow()).endsWith("nvidia/cudnn/lib");
    assertThat(libraryPath.findDirectory("b").orElseThrow()).endsWith("conda/lib");
    assertThat(libraryPath.findDirectory("c").orElseThrow()).endsWith("explicit");
    assertThat(libraryPath.findDirectory("d")).isEmpty();
  }

  @Test
  void reportsOnlyMissingLibraries() throws IOException {
    createFiles("lib", "libcublas.so.13", "libcudart.so.13");
    List<File> directories = List.of(rootDirectory.resolve("lib").toFile());
    assertThat(new LibraryPath(directories).describeStatus())
        .contains("need libcudnn.so.9: run `pip install", "virtual environment");
  }

  private void createFiles(String directory, String... fileNames) throws IOException {
    Files.createDirectories(rootDirectory.resolve(directory));
    for (String fileName : fileNames) {
      Files.createFile(rootDirectory.resolve(directory).resolve(fileName));
    }
  }
}
