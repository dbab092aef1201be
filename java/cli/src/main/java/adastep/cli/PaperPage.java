package adastep.cli;

import adastep.analytic.Gaussian;
import adastep.cli.chart.Chart;
import adastep.cli.chart.Page;
import adastep.data.Pictures;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.paper.GaussianFigures;
import adastep.paper.GaussianFigures.OptimizationTrace;
import adastep.paper.GaussianFigures.ReportedValue;
import adastep.paper.GaussianFigures.Run;
import adastep.paper.GaussianTask;
import adastep.paper.ImageFigure;
import adastep.paper.ImageFigure.Panel;
import adastep.schedule.internal.Timesteps;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Renders the paper's figures with {@code paper.mustache}. */
record PaperPage(ScoreModel model, String modelName, String dataName, int imageCount) {
  private static final int SIMULATED_PATH_COUNT = 100_000;
  private static final int CURVE_POINT_COUNT = 600;
  private static final int GRID_COLUMN_COUNT = 7;

  String toHtml(List<ReportedValue> publishedValues, ImageFigure.Result imageResult) {
    double[] curveTimes = GaussianTask.createUniformTimes(3, CURVE_POINT_COUNT);
    double[] gridTimes = GaussianTask.createUniformTimes(1, GaussianTask.GRID_INTERVALS);
    return Page.renderPage(
        "paper",
        "Adaptive Time-Stepping Schedules for Diffusion Models, redrawn",
        Map.of(
            "printed",
                publishedValues.stream()
                    .map(publishedValue ->
                        createRow(
                            publishedValue.what(),
                            List.of(
                                String.valueOf(publishedValue.paper()),
                                formatDecimal(publishedValue.ours()))))
                    .toList(),
            "figure1", buildFigure1(),
            "figure2Top",
                buildOptimizationFigure(
                    "Strongly oscillating error", GaussianFigures.computeFigure2Top(), curveTimes),
            "figure2Bottom",
                buildOptimizationFigure(
                    "Weakly oscillating error", GaussianFigures.computeFigure2Bottom(), curveTimes),
            "figure3",
                buildOptimizationFigure(
                    "Irregular error on a grid", GaussianFigures.computeFigure3(), gridTimes),
            "figure5", buildFigure5(imageResult)));
  }

  private Map<String, Object> buildFigure1() {
    List<Run> runs = GaussianFigures.computeFigure1();
    Chart levelChart = new Chart("The fixed schedules").xLabel("step").yLabel("alpha bar");
    for (Run run : runs.subList(0, runs.size() - 1)) {
      levelChart.addLine(
          run.name(),
          createIndices(run.getTimes().length),
          mapValues(run.getTimes(), t -> Math.exp(-2 * t)));
    }
    Chart densityChart = new Chart("The generated distributions").xLabel("x").yLabel("density");
    double[] x =
        mapValues(GaussianTask.createUniformTimes(12, CURVE_POINT_COUNT), value -> value + 7);
    runs.forEach(run ->
        densityChart.addLine(
            run.name(), x, mapValues(x, run.computeSampleDistribution()::computeDensity)));
    densityChart.addLine("target", x, mapValues(x, GaussianTask.TARGET::computeDensity));
    return Map.of(
        "charts", List.of(levelChart.toSvg(), densityChart.toSvg()),
        "paths", String.format(Locale.ROOT, "%,d", SIMULATED_PATH_COUNT),
        "rows", runs.stream().map(this::createSimulationRow).toList());
  }

  private Map<String, Object> createSimulationRow(Run run) {
    Gaussian exactDistribution = run.computeSampleDistribution();
    Gaussian simulatedDistribution = run.simulatePaths(model.backend(), SIMULATED_PATH_COUNT);
    return createRow(
        run.name(),
        exactDistribution.getMean(0),
        simulatedDistribution.getMean(0),
        exactDistribution.getVariance(),
        simulatedDistribution.getVariance(),
        run.computeKl());
  }

  private static Map<String, Object> buildOptimizationFigure(
      String title, OptimizationTrace trace, double[] curveTimes) {
    DoubleUnaryOperator scoreError = trace.getInitialRun().task().scoreError();
    Chart errorChart =
        new Chart(title)
            .xLabel("time")
            .yLabel("score error")
            .addLine("error", curveTimes, mapValues(curveTimes, scoreError));
    for (Run run : List.of(trace.getInitialRun(), trace.getFinalRun())) {
      errorChart.addPoints(run.name(), run.getTimes(), mapValues(run.getTimes(), scoreError));
    }
    double[] iterations = createIndices(trace.iterates().size());
    Chart convergenceChart =
        new Chart("The bound and the true error")
            .xLabel("iteration")
            .logY()
            .addLine(
                "EB",
                iterations,
                trace.iterates().stream().mapToDouble(Run::computeBound).toArray())
            .addLine(
                "KL", iterations, trace.iterates().stream().mapToDouble(Run::computeKl).toArray());
    Stream<Run> runs =
        Stream.concat(
            Stream.of(trace.getInitialRun(), trace.getFinalRun()), trace.alternatives().stream());
    return Map.of(
        "charts", List.of(errorChart.toSvg(), convergenceChart.toSvg()),
        "rows",
            runs.map(run ->
                    createRow(
                        run.name(),
                        run.computeBound(),
                        run.computeSampleDistribution().getMean(0),
                        run.computeSampleDistribution().getVariance(),
                        run.computeKl()))
                .toList());
  }

  private Map<String, Object> buildFigure5(ImageFigure.Result imageResult) {
    Chart lossChart =
        new Chart("The measured loss")
            .xLabel("timestep")
            .yLabel("DAE loss")
            .logY()
            .addPoints(
                "loss", imageResult.profile().getTimesteps(), imageResult.profile().getLosses());
    Chart scheduleChart = new Chart("The schedules").xLabel("timestep");
    imageResult
        .panels()
        .forEach(panel -> scheduleChart.addRow(panel.name(), panel.schedule().timesteps()));
    return Map.of(
        "model",
        modelName,
        "data",
        dataName,
        "count",
        imageCount,
        "charts",
        List.of(lossChart.toSvg(), scheduleChart.toSvg()),
        "panels",
        imageResult.panels().stream().map(this::buildPanel).toList(),
        "reference",
        buildPanel(imageResult.reference()));
  }

  private Map<String, Object> buildPanel(Panel panel) {
    Shape shape = model.spec().shape();
    float[] gridSamples =
        new float[Math.min(imageCount, GRID_COLUMN_COUNT * GRID_COLUMN_COUNT) * shape.elements()];
    panel.samples().get(0, gridSamples);
    return Map.of(
        "name", panel.name(),
        "timesteps", Timesteps.formatList(panel.schedule().timesteps()),
        "error", formatDecimal(panel.error()),
        "imageUri",
            Page.toDataUri(
                Pictures.png(
                    Pictures.toGrid(shape, gridSamples, Math.min(imageCount, GRID_COLUMN_COUNT)))));
  }

  private static Map<String, Object> createRow(String name, double... cellValues) {
    return createRow(name, Arrays.stream(cellValues).mapToObj(PaperPage::formatDecimal).toList());
  }

  private static Map<String, Object> createRow(String name, List<String> cells) {
    return Map.of("name", name, "cells", cells);
  }

  private static String formatDecimal(double value) {
    return String.format(Locale.ROOT, "%.3f", value);
  }

  private static double[] createIndices(int indexCount) {
    return IntStream.range(0, indexCount).asDoubleStream().toArray();
  }

  private static double[] mapValues(double[] values, DoubleUnaryOperator function) {
    return Arrays.stream(values).map(function).toArray();
  }
}
