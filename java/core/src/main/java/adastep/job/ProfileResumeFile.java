package adastep.job;

import adastep.BadInputException;
import adastep.io.AtomicFile;
import adastep.io.FileErrors;
import adastep.schedule.LossProfile;
import adastep.tune.LossProfiler.Sums;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Optional;
import java.util.OptionalInt;

/**
 * Stores the partial sums of an unfinished loss profile in a hidden file next to its output file.
 */
public final class ProfileResumeFile {
  private static final Duration SAVE_INTERVAL = Duration.ofSeconds(1);
  private static final String SUMS_FIELD = "sums";

  private final Path outputFile;
  private final Path resumeFile;
  private final JobManifest manifest;
  private long lastSaveNanos = System.nanoTime();

  public ProfileResumeFile(Path outputFile, JobManifest manifest) {
    this.outputFile = outputFile;
    this.resumeFile = resolveResumeFile(outputFile);
    this.manifest = manifest;
  }

  /** Returns the batch size stored in the resume file of {@code outputFile}, if any. */
  public static OptionalInt findStoredBatchSize(Path outputFile) {
    return JobManifest.read(resolveResumeFile(outputFile)).findBatchSize();
  }

  /** Returns the stored sums, or zeros if there is no resume file. Rejects another job's file. */
  public Sums readSums(int timestepCount) {
    if (!Files.exists(resumeFile)) {
      return Sums.createEmpty(timestepCount);
    }
    JobManifest storedManifest = JobManifest.read(resumeFile);
    Optional<String> difference = manifest.findDifference(storedManifest, resumeFile);
    if (difference.isPresent()) {
      throw createResumeException("is another job's unfinished profile (" + difference.get() + ")");
    }
    return storedManifest
        .findField(SUMS_FIELD, Sums.class)
        .filter(sums -> sums.calls() >= 0 && sums.errors() != null)
        .filter(sums -> sums.errors().size() == timestepCount && !sums.errors().contains(null))
        .orElseThrow(() -> createResumeException("is corrupt"));
  }

  /** Saves {@code sums} if {@code SAVE_INTERVAL} has elapsed and the output is not a stream. */
  public void saveSumsPeriodically(Sums sums) {
    if (System.nanoTime() - lastSaveNanos >= SAVE_INTERVAL.toNanos()
        && !AtomicFile.isStream(outputFile)) {
      saveSums(sums);
    }
  }

  /** Writes {@code profile} to the output file, then deletes the resume file. */
  public void writeProfile(LossProfile profile) {
    LossProfileFile.write(outputFile, profile);
    try {
      Files.deleteIfExists(resumeFile);
    } catch (IOException e) {
      throw FileErrors.wrapWriteFailure(resumeFile, e);
    }
  }

  void saveSums(Sums sums) {
    AtomicFile.write(resumeFile, manifest.copy().withField(SUMS_FIELD, sums)::write);
    lastSaveNanos = System.nanoTime();
  }

  private static Path resolveResumeFile(Path outputFile) {
    return outputFile.resolveSibling("." + outputFile.getFileName() + ".resume");
  }

  private BadInputException createResumeException(String reason) {
    return new BadInputException(
        resumeFile + " " + reason + ": choose another --out, or restart with --overwrite");
  }
}
