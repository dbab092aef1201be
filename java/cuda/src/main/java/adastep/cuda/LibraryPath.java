package adastep.cuda;

import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/** The directories to search for NVIDIA's libraries, in descending priority. */
record LibraryPath(List<File> directories) {
  static final List<String> REQUIRED_LIBRARIES =
      List.of("libcudnn.so.9", "libcublas.so.13", "libcudart.so.13");
  static final String INSTALL_INSTRUCTIONS =
      "run `pip install nvidia-cudnn-cu13 nvidia-cublas nvidia-cuda-runtime` in a new, "
          + "activated virtual environment (it can break a PyTorch for CUDA 12), "
          + "or put their directories on LD_LIBRARY_PATH";

  static LibraryPath ofHost() {
    return of(System.getenv(), System.getProperty("user.home"));
  }

  static LibraryPath of(Map<String, String> environment, String homeDirectory) {
    List<File> directories = new ArrayList<>(parsePathList(environment, "LD_LIBRARY_PATH"));
    List<File> prefixes = new ArrayList<>();
    for (String name : List.of("CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX")) {
      prefixes.addAll(parsePathList(environment, name));
    }
    // PATH also identifies Python environments that are not activated.
    parsePathList(environment, "PATH")
        .forEach(binDirectory -> prefixes.add(new File(binDirectory, "..")));
    prefixes.add(new File(homeDirectory, ".local"));
    prefixes.add(new File("/usr/local/cuda"));
    for (File prefix : prefixes) {
      Stream.of("lib64", "lib", "lib/x86_64-linux-gnu")
          .forEach(name -> directories.add(new File(prefix, name)));
      listChildren(new File(prefix, "lib"), "python3")
          .flatMap(pythonDirectory ->
              listChildren(pythonDirectory, "")
                  .filter(file -> file.getName().endsWith("-packages")))
          .flatMap(packageDirectory -> listChildren(new File(packageDirectory, "nvidia"), ""))
          .forEach(wheelDirectory -> directories.add(new File(wheelDirectory, "lib")));
    }
    return new LibraryPath(directories);
  }

  /** Returns the first directory that contains {@code libraryName}. */
  Optional<String> findDirectory(String libraryName) {
    return directories.stream()
        .filter(directory -> new File(directory, libraryName).isFile())
        .map(File::getPath)
        .findFirst();
  }

  String describeStatus() {
    List<String> missingLibraries =
        REQUIRED_LIBRARIES.stream().filter(name -> findDirectory(name).isEmpty()).toList();
    return missingLibraries.isEmpty()
        ? "cuDNN is in " + findDirectory(REQUIRED_LIBRARIES.getFirst()).orElseThrow()
        : "networks on a GPU need "
            + String.join(", ", missingLibraries)
            + ": "
            + INSTALL_INSTRUCTIONS;
  }

  private static List<File> parsePathList(Map<String, String> environment, String variableName) {
    return Arrays.stream(environment.getOrDefault(variableName, "").split(File.pathSeparator))
        .map(File::new)
        .filter(File::isAbsolute)
        .toList();
  }

  private static Stream<File> listChildren(File directory, String namePrefix) {
    File[] files = directory.listFiles((parent, name) -> name.startsWith(namePrefix));
    return files == null ? Stream.empty() : Arrays.stream(files).sorted();
  }
}
