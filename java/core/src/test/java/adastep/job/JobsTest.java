package adastep.job;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.model.Shape;
import adastep.schedule.LossProfile;
import adastep.tune.LossProfiler.Sums;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class JobsTest {
  private static final Shape SHAPE = Shape.of(1, 2, 2);

  @TempDir Path directory;

  @Test
  void resamplesOnlyBatchesWithMissingImages() throws IOException {
    assertThat(runJob(1, 14, false)).containsExactly("5+14");
    for (String fileName : List.of("000009.png", "000011.png", "000018.png")) {
      Files.delete(directory.resolve(fileName));
    }
    Files.writeString(directory.resolve("000010.png"), "existing");
    Files.writeString(directory.resolve(".adastep-1f.part"), "incomplete");
    assertThat(runJob(1, 14, false)).containsExactly("8+6", "17+2");
    assertThat(directory.resolve("000010.png")).hasContent("existing");
    assertThat(directory.toFile().list()).hasSize(15).contains(PngDirectoryJob.MANIFEST_NAME);
    assertThat(runJob(1, 14, false)).isEmpty();
    assertThat(runJob(1, 20, false)).containsExactly("17+8");
  }

  @Test
  void replacesImagesOfAnotherJobOnlyWithOverwrite() throws IOException {
    runJob(1L << 60, 9, false);
    Files.writeString(directory.resolve("notes.txt"), "unrelated");
    assertThatThrownBy(() -> runJob((1L << 60) + 1, 2, false))
        .hasMessageContainingAll("field \"seed\"", "--overwrite");
    assertThat(directory.toFile().list()).hasSize(11);
    runJob(2, 2, true);
    assertThat(directory.toFile().list())
        .containsOnly(PngDirectoryJob.MANIFEST_NAME, "notes.txt", "000005.png", "000006.png");
    assertThat(runJob(2, 2, false)).isEmpty();
  }

  @Test
  void rejectsDirectoryWithImagesButNoManifest() throws IOException {
    Files.writeString(directory.resolve("unrelated.png"), "unrelated");
    assertThatThrownBy(() -> runJob(1, 1, false))
        .hasMessageContaining(".adastep-job.json is missing");
    assertThat(directory.toFile().list()).containsOnly("unrelated.png");
  }

  @Test
  void rejectsConcurrentJobInSameDirectory() {
    try (PngDirectoryJob job = PngDirectoryJob.open(directory, SHAPE, createManifest(1), false)) {
      assertThat(job.countExistingImages(0, 9)).isZero();
      assertThatThrownBy(() -> runJob(1, 1, true)).hasMessageContaining("another job is writing");
    }
  }

  @Test
  void resumesProfileOnlyWithMatchingManifest() {
    Path outputFile = directory.resolve("loss.csv");
    Sums sums = new Sums(6, List.of(0.1 + 0.2, 1e-300));
    assertThat(new ProfileResumeFile(outputFile, createManifest(1)).readSums(2))
        .isEqualTo(Sums.createEmpty(2));
    new ProfileResumeFile(outputFile, createManifest(1)).saveSums(sums);
    assertThatThrownBy(() -> new ProfileResumeFile(outputFile, createManifest(2)).readSums(2))
        .hasMessageContaining("field \"seed\"");
    assertThat(ProfileResumeFile.findStoredBatchSize(outputFile)).hasValue(3);
    ProfileResumeFile resumeFile = new ProfileResumeFile(outputFile, createManifest(1));
    assertThat(resumeFile.readSums(2)).isEqualTo(sums);
    assertThatThrownBy(() -> resumeFile.readSums(3)).hasMessageContaining("corrupt");
    resumeFile.writeProfile(LossProfile.of(new double[] {0}, new double[] {1}));
    assertThat(directory.toFile().list()).containsOnly("loss.csv");
  }

  @Test
  void writesLongsAsTextUnlessAddedAsNumbers() throws IOException {
    var out = new ByteArrayOutputStream();
    new JobManifest()
        .withField("version", null)
        .withField("seed", 7L)
        .withNumber("count", 8)
        .write(out);
    assertThat(out.toString(UTF_8))
        .isEqualToIgnoringWhitespace("{\"version\": null, \"seed\": \"7\", \"count\": 8}");
  }

  private static JobManifest createManifest(long seed) {
    return new JobManifest().withField("seed", seed).withField("batch", 3);
  }

  /** Samples the missing images in [5, 5 + imageCount), and returns the sampled index ranges. */
  private List<String> runJob(long seed, int imageCount, boolean overwrite) {
    List<String> sampledRanges = new ArrayList<>();
    try (PngDirectoryJob job =
        PngDirectoryJob.open(directory, SHAPE, createManifest(seed), overwrite)) {
      job.sampleMissingImages(
          5,
          imageCount,
          3,
          (firstIndex, rangeLength, sink) -> {
            sampledRanges.add(firstIndex + "+" + rangeLength);
            sink.beginOutput(SHAPE, firstIndex, rangeLength);
            sink.accept(firstIndex, (int) rangeLength, FloatBuffer.allocate(4 * (int) rangeLength));
            sink.finishOutput();
          });
    }
    return sampledRanges;
  }
}
