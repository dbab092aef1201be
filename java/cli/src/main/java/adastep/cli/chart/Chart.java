package adastep.cli.chart;

import com.google.gson.Gson;
import com.google.gson.reflect.TypeToken;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import org.jetbrains.letsPlot.commons.encoding.UnsupportedRGBEncoder;
import org.jetbrains.letsPlot.core.util.PlotSvgExportCommon;

/**
 * Builds a Lets-Plot chart. Series with equal names share a color, a marker and a legend entry.
 * Values outside an axis's domain, such as 0 on a log axis, are omitted.
 */
public final class Chart {
  /** Seven colors from Okabe and Ito, four from Tol, and black. */
  private static final List<String> COLORS =
      List.of(
          "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255",
          "#999933", "#332288", "#ee3377", "#000000");

  /**
   * Lets-Plot's codes of a circle, a triangle, a square, a diamond and a cross. Their count is
   * coprime to that of {@code COLORS}, so 60 series have distinct pairs.
   */
  private static final List<Integer> MARKERS = List.of(16, 17, 15, 18, 4);

  /** In pixels; two charts fit the page width. {@code OutputKind.ROOFLINE} matches this value. */
  private static final int CHART_WIDTH = 540;

  /** A chart with more series is taller, which separates its lines. */
  private static final int MANY_SERIES_COUNT = 6;

  private static final int ROW_HEIGHT = 40;
  private static final int LEGEND_ROW_HEIGHT = 24;
  private static final int MAX_LEGEND_COLUMN_COUNT = 3;

  /** The width of a legend entry is at most these pixels plus those of its characters. */
  private static final int LEGEND_KEY_WIDTH = 45;

  private static final int CHARACTER_WIDTH = 8;
  private static final int MAX_LEGEND_LABEL_LENGTH = 52;

  private final String title;
  private final List<Map<String, Object>> layers = new ArrayList<>();
  private final Set<String> seriesNames = new LinkedHashSet<>();
  private final List<String> rowLabels = new ArrayList<>();
  private final Axis xAxis = new Axis("x");
  private final Axis yAxis = new Axis("y");

  public Chart(String title) {
    this.title = title;
  }

  public Chart xLabel(String label) {
    xAxis.label = label;
    return this;
  }

  public Chart yLabel(String label) {
    yAxis.label = label;
    return this;
  }

  public Chart logX() {
    xAxis.logarithmic = true;
    return this;
  }

  /** Restricts the x axis ticks to {@code tickValues}. */
  public Chart xTicks(List<Integer> tickValues) {
    xAxis.tickValues = tickValues;
    return this;
  }

  public Chart logY() {
    yAxis.logarithmic = true;
    return this;
  }

  public Chart addLine(String seriesName, double[] x, double[] y) {
    return addLayer("line", 0.9, seriesName, Map.of("x", x, "y", y));
  }

  public Chart addPoints(String seriesName, double[] x, double[] y) {
    return addLayer("point", 3.5, seriesName, Map.of("x", x, "y", y));
  }

  /** Adds points, each with a bar from {@code y - errors} to {@code y + errors}. */
  public Chart addErrorBars(String seriesName, double[] x, double[] y, double[] errors) {
    double[] lowerBounds =
        IntStream.range(0, y.length).mapToDouble(i -> y[i] - errors[i]).toArray();
    double[] upperBounds =
        IntStream.range(0, y.length).mapToDouble(i -> y[i] + errors[i]).toArray();
    addLayer(
        "linerange", 0.6, seriesName, Map.of("x", x, "ymin", lowerBounds, "ymax", upperBounds));
    return addPoints(seriesName, x, y);
  }

  /** Appends a labelled row of points, such as a schedule. Do not mix rows with other series. */
  public Chart addRow(String seriesName, double[] x) {
    return addPoints(seriesName, x, appendRowLabel(seriesName, x.length));
  }

  /** Adds a labelled row with one value, and a bar from {@code x - error} to {@code x + error}. */
  public Chart addRow(String seriesName, double x, double error) {
    double[] barEndpoints = {x - error, x + error};
    double[] y = appendRowLabel(seriesName, barEndpoints.length);
    addLine(seriesName, barEndpoints, y);
    return addPoints(seriesName, new double[] {x}, new double[] {y[0]});
  }

  /** Returns an SVG element, in which all text is escaped. */
  public String toSvg() {
    // Lets-Plot mutates the specification, so pass a mutable copy.
    Gson gson = new Gson();
    Map<String, Object> spec =
        gson.fromJson(gson.toJsonTree(buildSpec()), new TypeToken<Map<String, Object>>() {});
    String svg =
        PlotSvgExportCommon.INSTANCE.buildSvgImageFromRawSpecs(
            spec, null, new UnsupportedRGBEncoder(), false);
    // The viewBox attribute makes the chart scale with the page width.
    return svg.replaceFirst(
        "<svg ", "<svg viewBox=\"0 0 " + CHART_WIDTH + " " + computeHeight() + "\" ");
  }

  private double[] appendRowLabel(String seriesName, int pointCount) {
    rowLabels.add(seriesName);
    double[] y = new double[pointCount];
    Arrays.fill(y, -rowLabels.size());
    return y;
  }

  private Chart addLayer(
      String geometry, double markSize, String seriesName, Map<String, double[]> columns) {
    int pointCount = columns.values().iterator().next().length;
    if (columns.values().stream().anyMatch(column -> column.length != pointCount)) {
      throw new IllegalArgumentException(
          "all columns of series " + seriesName + " must have length " + pointCount);
    }
    int[] finiteIndices =
        IntStream.range(0, pointCount)
            .filter(i -> columns.values().stream().allMatch(column -> Double.isFinite(column[i])))
            .toArray();
    Map<String, Object> data =
        new HashMap<>(Map.of("color", Collections.nCopies(finiteIndices.length, seriesName)));
    columns.forEach((key, column) ->
        data.put(key, Arrays.stream(finiteIndices).mapToDouble(i -> column[i]).toArray()));
    columns.forEach((key, column) -> (key.equals("x") ? xAxis : yAxis).dataColumns.add(column));
    Map<String, String> mapping = new HashMap<>();
    data.keySet().forEach(key -> mapping.put(key, key));
    if (geometry.equals("point")) {
      mapping.put("shape", "color");
    }
    layers.add(
        Map.of(
            "geom",
            geometry,
            "size",
            markSize,
            "data",
            data,
            "mapping",
            mapping,
            "show_legend",
            !geometry.equals("linerange"),
            "sampling",
            "none"));
    seriesNames.add(seriesName);
    return this;
  }

  private Map<String, Object> buildSpec() {
    List<Map<String, Object>> allLayers = new ArrayList<>(layers);
    Map<String, Object> yScale = yAxis.buildScale();
    Map<String, Object> theme =
        new HashMap<>(Map.of("legend_position", countLegendRows() == 0 ? "none" : "bottom"));
    if (!rowLabels.isEmpty()) {
      allLayers.add(buildRowLabelLayer());
      yScale.put("breaks", IntStream.rangeClosed(1, rowLabels.size()).map(row -> -row).toArray());
      yScale.put("limits", List.of(-rowLabels.size() - 0.2, -0.4));
      theme.put("axis_text_y", "blank");
    }
    Map<String, Object> legend = Map.of("name", "legend", "ncol", countLegendColumns());
    List<Map<String, Object>> scales =
        List.of(
            xAxis.buildScale(),
            yScale,
            buildSeriesScale("color", COLORS),
            buildSeriesScale("shape", rowLabels.isEmpty() ? MARKERS : MARKERS.subList(0, 1)));
    return Map.of(
        "kind",
        "plot",
        "ggtitle",
        Map.of("text", title),
        "ggsize",
        Map.of("width", CHART_WIDTH, "height", computeHeight()),
        "layers",
        allLayers,
        "scales",
        scales,
        "guides",
        Map.of("color", legend, "shape", legend),
        "theme",
        theme);
  }

  /** Assigns {@code values} cyclically to the series. Equal scales share one legend. */
  private Map<String, Object> buildSeriesScale(String aesthetic, List<?> values) {
    return Map.of(
        "aesthetic",
        aesthetic,
        "name",
        "",
        "limits",
        seriesNames,
        "breaks",
        seriesNames,
        "labels",
        seriesNames.stream().map(Chart::abbreviateLabel).toList(),
        "values",
        IntStream.range(0, Math.max(1, seriesNames.size()))
            .mapToObj(i -> values.get(i % values.size()))
            .toList());
  }

  /** Retains the end of a long label, which for a path is the file's name. */
  private static String abbreviateLabel(String label) {
    return label.length() <= MAX_LEGEND_LABEL_LENGTH
        ? label
        : "..." + label.substring(label.length() - MAX_LEGEND_LABEL_LENGTH + 3);
  }

  private int countLegendColumns() {
    int maxLabelLength = seriesNames.stream().mapToInt(String::length).max().orElse(0);
    return Math.clamp(
        Math.min(
            seriesNames.size(),
            CHART_WIDTH / (LEGEND_KEY_WIDTH + CHARACTER_WIDTH * maxLabelLength)),
        1,
        MAX_LEGEND_COLUMN_COUNT);
  }

  /** Draws labels above their rows, because axis labels are truncated to 20 characters. */
  private Map<String, Object> buildRowLabelLayer() {
    double[] y = IntStream.rangeClosed(1, rowLabels.size()).mapToDouble(row -> 0.4 - row).toArray();
    return Map.of(
        "geom",
        "text",
        "hjust",
        "left",
        "size",
        6.5,
        "x",
        xAxis.streamVisibleValues().min().orElse(1),
        "data",
        Map.of("y", y, "label", rowLabels),
        "mapping",
        Map.of("y", "y", "label", "label"));
  }

  private int countLegendRows() {
    return rowLabels.isEmpty() && seriesNames.size() > 1
        ? Math.ceilDiv(seriesNames.size(), countLegendColumns())
        : 0;
  }

  private int computeHeight() {
    return rowLabels.isEmpty()
        ? (seriesNames.size() > MANY_SERIES_COUNT ? 420 : 330)
            + LEGEND_ROW_HEIGHT * countLegendRows()
        : 110 + ROW_HEIGHT * rowLabels.size();
  }

  private static final class Axis {
    private final String aesthetic;
    private final List<double[]> dataColumns = new ArrayList<>();
    private String label = "";
    private boolean logarithmic;
    private List<Integer> tickValues = List.of();

    Axis(String aesthetic) {
      this.aesthetic = aesthetic;
    }

    DoubleStream streamVisibleValues() {
      return dataColumns.stream()
          .flatMapToDouble(Arrays::stream)
          .filter(value -> Double.isFinite(value) && (value > 0 || !logarithmic));
    }

    Map<String, Object> buildScale() {
      Map<String, Object> scale = new HashMap<>(Map.of("aesthetic", aesthetic, "name", label));
      if (logarithmic) {
        // Lets-Plot adds no margin to a log axis, which would clip the outermost points.
        double min = streamVisibleValues().min().orElse(1);
        double max = streamVisibleValues().max().orElse(1);
        double margin = Math.pow(max / min, 0.05) * 1.01;
        scale.putAll(Map.of("trans", "log10", "limits", List.of(min / margin, max * margin)));
      }
      if (!tickValues.isEmpty()) {
        scale.putAll(Map.of("breaks", tickValues, "format", "d"));
      }
      return scale;
    }
  }
}
