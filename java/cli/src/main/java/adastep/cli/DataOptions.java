package adastep.cli;

import adastep.BadInputException;
import adastep.data.PixelRange;
import adastep.data.SampleSource;
import adastep.model.ScoreModel;
import adastep.quality.StatisticsFile;
import java.nio.file.Path;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** The flags that name a data set. */
final class DataOptions {
  @Option(
      names = "--data",
      paramLabel = "D",
      description =
          "Pictures, .npy, .npz, IDX or CIFAR batches: a file, folder, zip or tar. Default: the model's own samples.")
  private @Nullable Path path;

  @Option(
      names = "--data-labels",
      paramLabel = "FILE",
      description = "The data's classes, as a table, .npy or IDX. Default: its folders' names.")
  private @Nullable Path labels;

  @Mixin private final RangeOption range = new RangeOption();

  @Nullable Path path() {
    return path;
  }

  /** Returns whether the data is the statistics that {@code adastep fid --save} writes. */
  boolean isStatistics() {
    return path != null && StatisticsFile.matches(path);
  }

  @Nullable PixelRange range() {
    return range.value();
  }

  /** Throws if a flag would be ignored because the data gives features alone, and no loss. */
  void checkForFeaturesAlone() {
    requireDataToDescribe();
    if (labels != null) {
      throw new BadInputException(
          "--data-labels is for measuring a loss, and here --data gives only features: leave it out");
    }
    if (range() != null && isStatistics()) {
      throw new BadInputException("--data-range is for images, but " + path + " holds statistics");
    }
  }

  /** Opens the data, if any was named. {@code --label} takes the place of its classes. */
  Optional<SampleSource> open(ScoreModel model, NetworkOptions modelOptions) {
    requireDataToDescribe();
    if (path == null) {
      return Optional.empty();
    }
    boolean wantsLabels = model.classCount() > 0 && modelOptions.label().isEmpty();
    if (labels != null && !wantsLabels) {
      throw new BadInputException("--data-labels is for a model with classes, without --label");
    }
    SampleSource source = SampleSource.open(path, model.spec().shape(), range(), labels);
    if (wantsLabels && source.labels().isEmpty()) {
      throw new BadInputException(
          "the model has classes, but %s has no labels: give it a folder for each class, --data-labels or --label"
              .formatted(path));
    }
    return Optional.of(wantsLabels ? source : source.withoutLabels());
  }

  private void requireDataToDescribe() {
    if (path == null && (labels != null || range() != null)) {
      throw new BadInputException("--data-labels and --data-range describe --data: give it too");
    }
  }
}
