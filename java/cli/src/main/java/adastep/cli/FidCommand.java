package adastep.cli;

import adastep.BadInputException;
import adastep.backend.Precision;
import adastep.data.PixelRange;
import adastep.features.FeatureKind;
import adastep.features.FeatureNetwork;
import adastep.features.FeatureSpace;
import adastep.io.AtomicFile;
import adastep.io.FileErrors;
import adastep.quality.FeatureFile;
import adastep.quality.FeatureStatistics;
import adastep.quality.Measurement;
import adastep.quality.StatisticsAccumulator;
import adastep.quality.StatisticsFile;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    description = "Measures FID and KID between two sets of images, or saves one set's statistics.")
final class FidCommand implements Runnable {
  @Parameters(
      arity = "1..2",
      paramLabel = "A B",
      hideParamSyntax = true,
      description =
          "Each is a data set in any --data format, an .npz of statistics, or an array of features.")
  private List<Path> inputPaths = List.of();

  @Option(
      names = "--save",
      paramLabel = "FILE",
      description = "Write A's statistics as an .npz, which pytorch-fid reads too.")
  private @Nullable Path outputFile;

  @Option(
      names = "--count",
      paramLabel = "N",
      description = "Maximum number of images per set, selected at random. Default: all.")
  private long maxImageCount = Long.MAX_VALUE;

  @Option(
      names = "--precision",
      paramLabel = "P",
      description = "The feature network's precision. Default: float32 on a CPU, float16 on a GPU.")
  private @Nullable Precision precision;

  @Mixin private final RangeOption rangeOption = new RangeOption();

  @Mixin private final FeatureOptions featureOptions = new FeatureOptions();

  @Mixin private final DeviceOptions deviceOptions = new DeviceOptions();

  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    validateFlags();
    try (console) {
      Map<Path, FeatureStatistics> statisticsByPath = new HashMap<>();
      for (Path path : inputPaths) {
        if (StatisticsFile.isStatisticsFile(path)) {
          statisticsByPath.put(path, StatisticsFile.read(path));
        } else {
          FeatureFile.readStatistics(path)
              .ifPresent(statistics -> statisticsByPath.put(path, statistics));
        }
      }
      Optional<FeatureSpace> savedSpace = findFeatureSpace(List.copyOf(statisticsByPath.values()));
      savedSpace.ifPresent(featureOptions::requireCompatible);
      if (!statisticsByPath.keySet().containsAll(inputPaths)) {
        computeStatistics(statisticsByPath, savedSpace.orElse(null));
      } else if (maxImageCount != Long.MAX_VALUE || rangeOption.parseRange() != null) {
        throw new BadInputException(
            "--count and --data-range apply to images; got only statistics");
      }
      List<FeatureStatistics> datasetStatistics =
          inputPaths.stream().map(statisticsByPath::get).toList();
      if (outputFile != null) {
        StatisticsFile.write(outputFile, datasetStatistics.get(0));
      }
      printResult(datasetStatistics);
    }
  }

  private void validateFlags() {
    if (inputPaths.size() == 1 && outputFile == null) {
      throw new BadInputException(
          "pass a second set to compare with, or --save to write the statistics of "
              + inputPaths.get(0));
    }
    StatisticsAccumulator.requireMinimumCount(maxImageCount, "--count");
    for (Path path : inputPaths) {
      if (!Files.exists(path)) {
        throw FileErrors.wrapReadFailure(path, new NoSuchFileException(path.toString()));
      }
    }
    Optional.ofNullable(outputFile).ifPresent(AtomicFile::checkWritable);
  }

  private void computeStatistics(
      Map<Path, FeatureStatistics> statisticsByPath, @Nullable FeatureSpace savedSpace) {
    PixelRange pixelRange = rangeOption.parseRange();
    try (deviceOptions;
        FeatureNetwork network =
            featureOptions.loadNetwork(
                deviceOptions.openDevice().backend(),
                precision,
                FeatureKind.INCEPTION,
                savedSpace,
                console)) {
      statisticsByPath
          .values()
          .forEach(statistics ->
              statistics.requireComparable(network.getSpace(), network.getFeatureCount()));
      Map<Path, Supplier<FeatureStatistics>> computations = new LinkedHashMap<>();
      inputPaths.stream()
          .distinct()
          .filter(path -> !statisticsByPath.containsKey(path))
          .forEach(path ->
              computations.put(
                  path,
                  DataStatistics.prepareComputation(
                      path, pixelRange, maxImageCount, network, console)));
      deviceOptions.printSelectedDevice(console);
      computations.forEach((path, computation) -> statisticsByPath.put(path, computation.get()));
    }
  }

  private void printResult(List<FeatureStatistics> datasetStatistics) {
    List<String> lines = new ArrayList<>();
    Map<String, Object> fields = new LinkedHashMap<>();
    if (datasetStatistics.size() == 2) {
      double fid = datasetStatistics.get(0).computeFid(datasetStatistics.get(1));
      Optional<Measurement> kid = datasetStatistics.get(0).computeKid(datasetStatistics.get(1));
      fields.put("fid", fid);
      kid.ifPresent(measurement -> fields.put("kid", measurement.mean()));
      kid.map(Measurement::error).ifPresent(error -> fields.put("kidError", error));
      lines.add(String.format(Locale.ROOT, "FID %.4f", fid));
      lines.add(
          kid.map(measurement ->
                  "KID %s, on %s and %s images"
                      .formatted(
                          CompareReport.formatMeasurement(measurement, 5),
                          datasetStatistics.get(0).getKidSampleCount(),
                          datasetStatistics.get(1).getKidSampleCount()))
              .orElse(
                  "No KID: it requires feature vectors, which only Adastep's statistics files store"));
    }
    List<Map<String, Object>> descriptions = new ArrayList<>();
    for (int i = 0; i < datasetStatistics.size(); i++) {
      FeatureStatistics statistics = datasetStatistics.get(i);
      Map<String, Object> description =
          new LinkedHashMap<>(Map.of("path", inputPaths.get(i).toString()));
      statistics.getImageCount().ifPresent(imageCount -> description.put("count", imageCount));
      statistics.getSpace().ifPresent(space -> description.put("features", space));
      descriptions.add(description);
      lines.add(inputPaths.get(i) + ": " + DataStatistics.describeStatistics(statistics));
    }
    fields.put("sets", descriptions);
    if (outputFile != null) {
      fields.put("saved", outputFile.toString());
      lines.add("Wrote the statistics of " + inputPaths.get(0) + " to " + outputFile);
    }
    datasetStatistics.stream()
        .flatMapToLong(statistics -> statistics.getImageCount().stream())
        .min()
        .ifPresent(imageCount ->
            DataStatistics.createBiasWarning(imageCount, datasetStatistics.get(0).getWidth())
                .ifPresent(console::printMessage));
    console.printResult(String.join("\n", lines), fields);
  }

  private static Optional<FeatureSpace> findFeatureSpace(
      List<FeatureStatistics> datasetStatistics) {
    return datasetStatistics.stream()
        .flatMap(statistics -> statistics.getSpace().stream())
        .findFirst();
  }
}
