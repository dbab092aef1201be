package adastep.cli;

import adastep.BadInputException;
import adastep.api.Model;
import adastep.backend.Backend;
import adastep.cli.benchmark.BenchmarkKernel;
import adastep.cli.benchmark.CacheState;
import adastep.cli.benchmark.DecoderTime;
import adastep.cli.benchmark.KernelSweep;
import adastep.cli.benchmark.MedianTimer;
import adastep.cli.benchmark.NetworkTime;
import adastep.cli.benchmark.PeakRates;
import adastep.cli.benchmark.SamplingTime;
import adastep.cli.benchmark.SkippedBenchmark;
import adastep.io.AtomicFile;
import adastep.solver.Schedule;
import com.google.gson.GsonBuilder;
import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

@Command(
    description = {
      "Benchmarks the kernels, a network's operations, the decoder and end-to-end sampling, and plots a roofline.",
      "--model seeded:DIRECTORY benchmarks a directory of configs with random weights."
    })
final class BenchCommand implements Runnable {
  /** Bounds the default sweep on a CPU, where the largest path kernel takes about 15 s. */
  private static final double DEFAULT_MAX_CALL_SECONDS = 1;

  private static final List<Part> MODEL_PARTS =
      List.of(Part.NETWORK, Part.DECODER, Part.SAMPLING, Part.ROOFLINE);

  private enum Part {
    KERNELS,
    NETWORK,
    DECODER,
    SAMPLING,
    ROOFLINE
  }

  @Option(
      names = "--parts",
      split = ",",
      paramLabel = "PART",
      description =
          "kernels, network, decoder, sampling or roofline. Default: all that the model has.")
  private List<Part> parts = new ArrayList<>();

  @Option(
      names = "--kernels",
      split = ",",
      paramLabel = "K",
      description = "${COMPLETION-CANDIDATES}. Default: all. A copy is always timed.")
  private List<BenchmarkKernel> kernels = new ArrayList<>();

  @Option(
      names = "--sizes",
      split = ",",
      paramLabel = "N",
      description = "Element counts for the kernels. Default: six sizes from 1000 to 2^28.")
  private List<Long> elementCounts = new ArrayList<>();

  @Option(
      names = "--cache",
      split = ",",
      paramLabel = "C",
      description = "cold or warm. Default: both.")
  private List<CacheState> cacheStates = new ArrayList<>();

  @Option(
      names = "--batch",
      split = ",",
      paramLabel = "B",
      description = "Batch sizes. Default: 1, and the suggested size for the model and device.")
  private List<Integer> batchSizes = new ArrayList<>();

  @Option(
      names = "--seconds",
      paramLabel = "S",
      description = "Duration of each measurement, after a warm-up. Default: 0.2.")
  private double durationSeconds = 0.2;

  @Option(names = "--no-operations", description = "Time only the network's whole call.")
  private boolean skipsOperations;

  @Option(names = "--plot", paramLabel = "FILE", description = "Default: roofline.svg.")
  private Path plotFile = Path.of("roofline.svg");

  @Option(names = "--out", paramLabel = "FILE", description = "Also write the JSON to this file.")
  private @Nullable Path outputFile;

  @Spec private CommandSpec commandSpec;

  @Mixin private final ModelOptions modelOptions = new ModelOptions();
  @Mixin private final ScheduleOptions scheduleOptions = new ScheduleOptions();
  @Mixin private final Console console = new Console();

  private final Map<String, Object> jsonFields = new LinkedHashMap<>();
  private final List<String> outputSections = new ArrayList<>();
  private final List<SkippedBenchmark> skippedBenchmarks = new ArrayList<>();
  private final Roofline roofline = new Roofline();

  @Override
  public void run() {
    rejectUnusedFlags();
    KernelSweep sweep = createSweep();
    if (batchSizes.stream().anyMatch(batchSize -> batchSize < 1)) {
      throw new BadInputException("each --batch must be at least 1; got " + batchSizes);
    }
    if (isSelected(Part.ROOFLINE)) {
      AtomicFile.checkWritable(plotFile);
      OutputKind.ROOFLINE.checkDefaultPath(commandSpec, "--plot", plotFile);
    }
    if (outputFile != null) {
      AtomicFile.checkWritable(outputFile);
      if (isSelected(Part.ROOFLINE)
          && outputFile
              .toAbsolutePath()
              .normalize()
              .equals(plotFile.toAbsolutePath().normalize())) {
        throw new BadInputException("--out and --plot must differ; both are " + outputFile);
      }
    }
    try (console;
        modelOptions) {
      // The kernel benchmarks load no model, so they do not require cuDNN.
      boolean needsModel = MODEL_PARTS.stream().anyMatch(this::isSelected);
      Model model = needsModel ? openModel() : null;
      Schedule schedule =
          model == null
              ? null
              : modelOptions.adaptSchedule(scheduleOptions.resolveSchedule(model), model);
      Backend backend = model == null ? modelOptions.openDevice().backend() : model.backend();
      MedianTimer timer = new MedianTimer(backend, durationSeconds);
      modelOptions.printSelectedDevice(console);
      addHeader(backend, model);
      if (isSelected(Part.KERNELS)) {
        List<KernelSweep.Timing> timings =
            sweep.measureKernels(
                timer, getMaxAllocationBytes(backend), skippedBenchmarks::add, console);
        addSection("kernels", timings, BenchTables.formatKernels(timings));
        roofline.addKernels(timings);
      }
      if (model != null && schedule != null) {
        benchmarkModel(timer, model, schedule);
      }
      addSection("skipped", skippedBenchmarks, BenchTables.formatSkipped(skippedBenchmarks));
      if (outputFile != null) {
        AtomicFile.write(
            outputFile, new GsonBuilder().setPrettyPrinting().create().toJson(jsonFields) + "\n");
      }
      console.printResult(String.join("\n\n", outputSections), jsonFields);
    }
  }

  private Model openModel() {
    // The prompt must differ from the empty negative prompt: a CPU computes equal rows only once.
    modelOptions.setDefaultPrompts(List.of("a photograph"));
    modelOptions.checkStrength(scheduleOptions);
    Model model = modelOptions.openModel(console);
    if (parts.contains(Part.DECODER) && model.getAutoencoder().isEmpty()) {
      throw new BadInputException(
          "--parts decoder requires a latent model; got " + modelOptions.getModelName());
    }
    model.releaseTextEncoder();
    return model;
  }

  private void rejectUnusedFlags() {
    requirePart(List.of(Part.KERNELS), "--kernels", "--sizes", "--cache");
    requirePart(List.of(Part.ROOFLINE), "--plot");
    requirePart(List.of(Part.NETWORK, Part.DECODER, Part.SAMPLING), "--batch");
    requirePart(List.of(Part.NETWORK), "--no-operations");
    requirePart(
        List.of(Part.SAMPLING),
        "--schedule",
        "--timesteps",
        "--steps",
        "--spacing",
        "--solver",
        "--eta",
        "--clip");
    requirePart(MODEL_PARTS, "--model", "--precision", "--label", "--timeout");
    Stream.of(CheckpointOptions.FLAGS, PromptOptions.FLAGS, ImageOptions.FLAGS)
        .forEach(flags -> requirePart(MODEL_PARTS, flags));
  }

  /** Rejects {@code flags} unless one of {@code requiredParts} is selected. */
  private void requirePart(List<Part> requiredParts, String... flags) {
    if (requiredParts.stream().noneMatch(this::isSelected)) {
      String selectedPartNames = parts.stream().map(Part::name).collect(Collectors.joining(","));
      UnusedFlags.rejectFlags(
          commandSpec, "with --parts " + selectedPartNames.toLowerCase(Locale.ROOT), flags);
    }
  }

  private KernelSweep createSweep() {
    return new KernelSweep(
        kernels.isEmpty() ? List.of(BenchmarkKernel.values()) : kernels,
        cacheStates.isEmpty() ? List.of(CacheState.values()) : cacheStates,
        elementCounts.isEmpty() ? KernelSweep.DEFAULT_ELEMENT_COUNTS : elementCounts,
        elementCounts.isEmpty() ? DEFAULT_MAX_CALL_SECONDS : Double.POSITIVE_INFINITY);
  }

  /** Returns the allocation limit of {@code backend}. Only a host, which overcommits, needs one. */
  private static long getMaxAllocationBytes(Backend backend) {
    return switch (backend.getName()) {
      case "cpu" ->
          ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize() / 2;
      case "java" -> Runtime.getRuntime().maxMemory() / 2;
      default -> Long.MAX_VALUE;
    };
  }

  private void addHeader(Backend backend, @Nullable Model model) {
    String heading = backend.getName() + ": " + backend.getDescription();
    jsonFields.put("version", Main.getVersionNumber());
    jsonFields.put("device", backend.getName());
    jsonFields.put("description", backend.getDescription());
    if (model != null) {
      heading += "\n" + modelOptions.getModelName() + " in " + model.getPrecision();
      jsonFields.put("model", modelOptions.getModelName());
      jsonFields.put("precision", model.getPrecision().toString());
      jsonFields.put("shape", model.getImageShape().dimensions());
      jsonFields.put("guidance", model.getGuidance());
    }
    outputSections.add(heading);
  }

  private void benchmarkModel(MedianTimer timer, Model model, Schedule schedule) {
    if (isSelected(Part.NETWORK)) {
      List<NetworkTime> timings =
          measureBatchSizes(
              "the network",
              model,
              batchSize -> NetworkTime.measureNetwork(timer, model, batchSize, !skipsOperations));
      addSection("network", timings, BenchTables.formatNetworks(timings));
      roofline.addLargestBatch(timings);
    }
    if (isSelected(Part.DECODER) && model.getAutoencoder().isPresent()) {
      List<DecoderTime> timings =
          measureBatchSizes(
              "the decoder",
              model,
              batchSize -> DecoderTime.measureDecoder(timer, model, batchSize));
      addSection("decoder", timings, BenchTables.formatDecoder(timings));
    }
    if (isSelected(Part.SAMPLING)) {
      List<SamplingTime> timings =
          measureBatchSizes(
              "sampling",
              model,
              batchSize -> SamplingTime.measureSampling(timer, model, schedule, batchSize));
      addSection("sampling", timings, BenchTables.formatSampling(timings));
    }
    if (isSelected(Part.ROOFLINE)) {
      try {
        PeakRates peakRates = PeakRates.measureRates(timer, model.getPrecision());
        addSection("ceilings", peakRates, BenchTables.formatPeakRates(peakRates));
        AtomicFile.write(plotFile, roofline.toSvg(model.backend().getDescription(), peakRates));
        addSection("plot", plotFile.toString(), "Wrote " + plotFile);
      } catch (BadInputException e) {
        skippedBenchmarks.add(new SkippedBenchmark("the roofline", String.valueOf(e.getMessage())));
      }
    }
  }

  private <T> List<T> measureBatchSizes(
      String benchmarkName, Model model, IntFunction<T> benchmark) {
    List<Integer> selectedBatchSizes =
        batchSizes.isEmpty()
            ? Stream.of(1, model.suggestBatchSize()).distinct().toList()
            : batchSizes;
    List<T> timings = new ArrayList<>();
    for (int i = 0; i < selectedBatchSizes.size(); i++) {
      console.reportProgress("Timing " + benchmarkName, i, selectedBatchSizes.size());
      try {
        timings.add(benchmark.apply(selectedBatchSizes.get(i)));
      } catch (BadInputException e) {
        skippedBenchmarks.add(
            new SkippedBenchmark(
                benchmarkName + " at batch " + selectedBatchSizes.get(i),
                String.valueOf(e.getMessage())));
      }
    }
    return timings;
  }

  private boolean isSelected(Part part) {
    return parts.isEmpty() || parts.contains(part);
  }

  private void addSection(String jsonKey, Object jsonValue, String text) {
    jsonFields.put(jsonKey, jsonValue);
    if (!text.isEmpty()) {
      outputSections.add(text);
    }
  }
}
