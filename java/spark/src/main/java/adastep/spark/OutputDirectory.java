package adastep.spark;

import adastep.AdastepException;
import adastep.BadInputException;
import adastep.job.JobManifest;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.System.Logger.Level;
import java.util.function.Consumer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.function.Function;

/** The directory for one job's shards, on any Hadoop file system. */
final class OutputDirectory {
  /** Spark's readers ignore file names that start with an underscore. */
  static final String MANIFEST_NAME = "_adastep-job.json";

  private static final String SUCCESS_MARKER = "_SUCCESS";
  private static final String SHARD_PATTERN = "part-.*\\.(parquet|tar)";
  private static final String SPARK_OUTPUT_PATTERN =
      SHARD_PATTERN + "|" + SUCCESS_MARKER + "|_temporary";

  private final String location;
  private final Configuration configuration;
  private final boolean overwrite;
  private final FileSystem fileSystem;
  private final Path path;

  /** Validates that {@code location} contains only replaceable files, without modifying it. */
  OutputDirectory(String location, Configuration configuration, boolean overwrite) {
    this.location = location;
    this.configuration = configuration;
    this.overwrite = overwrite;
    try {
      this.fileSystem = new Path(location).getFileSystem(configuration);
      this.path = fileSystem.makeQualified(new Path(location));
    } catch (IOException | RuntimeException e) {
      throw createWriteException(e);
    }
    try {
      listReplaceableEntries();
    } catch (IOException e) {
      throw createWriteException(e);
    }
  }

  Configuration getConfiguration() {
    return configuration;
  }

  /**
   * Locks the directory by creating the {@code manifest} file, calls {@code shardWriter} with the
   * directory's URI, and verifies {@code shardCount}.
   */
  void writeShards(JobManifest manifest, int shardCount, Consumer<String> shardWriter) {
    try {
      deleteEntries(listReplaceableEntries());
      try (OutputStream out =
          fileSystem.create(new Path(path, MANIFEST_NAME), /* overwrite= */ false)) {
        manifest.write(out);
      }
    } catch (IOException e) {
      throw createWriteException(e);
    }
    try {
      ExecutorSummary.runJob(() -> {
        shardWriter.accept(path.toString());
        return path;
      });
    } catch (RuntimeException e) {
      deleteOrphanedManifest();
      throw e;
    }
    verifyShardCount(shardCount);
  }

  /**
   * Returns an identity function for tasks that throws if the executor cannot access the directory.
   * Spark would otherwise write the shards to the executor's local disk and report success.
   */
  Function<Integer, Integer> createAccessCheck() {
    if (!path.toUri().getScheme().equals("file")) {
      return taskIndex -> taskIndex;
    }
    File manifestFile = new File(path.toUri().getPath(), MANIFEST_NAME);
    return taskIndex -> {
      if (!manifestFile.exists()) {
        throw new BadInputException(
            "executor %s cannot access the driver's directory %s: write to storage that all hosts share"
                .formatted(SparkEnv.get().executorId(), manifestFile.getParent()));
      }
      return taskIndex;
    };
  }

  /**
   * Throws unless the directory has {@code expectedCount} shards. Spark's commit detects neither
   * missing shards nor shards from another writer.
   */
  private void verifyShardCount(int expectedCount) {
    try {
      int actualCount =
          fileSystem.listStatus(path, file -> file.getName().matches(SHARD_PATTERN)).length;
      if (actualCount != expectedCount) {
        fileSystem.delete(new Path(path, SUCCESS_MARKER), false);
        throw new AdastepException(
            "%s has %s shards, expected %s: another job wrote to it, or not all hosts share it"
                .formatted(location, actualCount, expectedCount));
      }
    } catch (IOException e) {
      throw createWriteException(e);
    }
  }

  /** Returns the directory's entries. Throws if any must not be deleted. */
  private FileStatus[] listReplaceableEntries() throws IOException {
    if (!fileSystem.exists(path)) {
      // `adastep sample` interprets these extensions as a single output file.
      if (path.getName().matches("(?i).*\\.(npy|png)")) {
        throw new BadInputException(
            location + " names a file, but the output must be a directory of shards");
      }
      return new FileStatus[0];
    } else if (!fileSystem.getFileStatus(path).isDirectory()) {
      throw new BadInputException(
          location + " is a file, but the output must be a directory of shards");
    }
    FileStatus[] entries = fileSystem.listStatus(path);
    boolean hasManifest = fileSystem.exists(new Path(path, MANIFEST_NAME));
    for (FileStatus entry : entries) {
      String entryName = entry.getPath().getName();
      if (!entryName.equals(MANIFEST_NAME)
          && !(hasManifest && entryName.matches(SPARK_OUTPUT_PATTERN))) {
        throw new BadInputException(
            "%s contains %s, which is not from an Adastep job: choose a new or empty directory"
                .formatted(location, entryName));
      }
    }
    if (hasManifest && !overwrite) {
      throw new BadInputException(
          location
              + " contains another job's output: choose another directory, or replace it with --overwrite");
    }
    return entries;
  }

  /**
   * Deletes {@code entries}: {@code _SUCCESS} first and the manifest last, so an interrupted
   * deletion is detected as an incomplete job.
   */
  private void deleteEntries(FileStatus[] entries) throws IOException {
    if (entries.length == 0) {
      return;
    }
    fileSystem.delete(new Path(path, SUCCESS_MARKER), false);
    for (FileStatus entry : entries) {
      if (!entry.getPath().getName().equals(MANIFEST_NAME)) {
        fileSystem.delete(entry.getPath(), true);
      }
    }
    fileSystem.delete(new Path(path, MANIFEST_NAME), false);
  }

  /** Deletes the manifest of a failed job that wrote nothing else, so that it can be rerun. */
  private void deleteOrphanedManifest() {
    try {
      if (fileSystem.listStatus(path).length == 1) {
        fileSystem.delete(new Path(path, MANIFEST_NAME), false);
      }
    } catch (IOException e) {
      System.getLogger(OutputDirectory.class.getName())
          .log(Level.DEBUG, "cannot delete " + MANIFEST_NAME + " in " + location, e);
    }
  }

  private BadInputException createWriteException(Exception cause) {
    return new BadInputException(
        "cannot write to '" + location + "': " + cause.getMessage(), cause);
  }
}
