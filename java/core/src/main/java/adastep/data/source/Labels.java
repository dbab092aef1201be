package adastep.data.source;

import adastep.BadInputException;
import adastep.io.ArrayHeader;
import adastep.io.CsvTable;
import adastep.io.CsvTable.Column;
import adastep.io.CsvTable.Row;
import adastep.io.FileTree;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Reads class indices from names, from an array or from a table. */
public final class Labels {
  /** The maximum label count. ImageNet-21k has 14 million images. */
  private static final long MAX_LABELS = Math.min(1 << 26, Runtime.getRuntime().maxMemory() / 32);

  private static final int CHUNK_SIZE = 4096;
  private static final Pattern DIGIT_RUN = Pattern.compile("0*(\\d+)");
  private static final Column FILE_COLUMN =
      new Column("file name", "file(name|path)?|image|path|name");
  private static final Column LABEL_COLUMN = new Column("label", "labels?|class|target");

  private static final String INVALID_LABEL_MESSAGE =
      "a label must be an integer in [0, 2^24); got ";
  private static final int MAX_LISTED_CLASSES = 20;

  /** The most recently read class names, by class index. */
  private volatile List<String> classNames = List.of();

  /** Describes the mapping from class indices to names, if the labels were names. */
  Optional<String> describeMapping() {
    List<String> names = classNames;
    String mapping =
        IntStream.range(0, Math.min(MAX_LISTED_CLASSES, names.size()))
            .mapToObj(i -> i + " = " + names.get(i))
            .collect(Collectors.joining(", "));
    String suffix =
        names.size() > MAX_LISTED_CLASSES
            ? ", and so on in sorted order up to " + (names.size() - 1)
            : "";
    return names.isEmpty() ? Optional.empty() : Optional.of("classes: " + mapping + suffix);
  }

  static boolean isNumeric(String name) {
    return name.matches("\\d{1,6}");
  }

  static boolean isVector(ArrayHeader header) {
    List<Long> dimensions = header.dimensions();
    return dimensions.size() == 1 || (dimensions.size() == 2 && dimensions.get(1) == 1);
  }

  /**
   * Parses {@code names} if all are numeric. Otherwise returns each name's index in sorted order,
   * as torchvision does.
   */
  int[] mapNamesToClasses(List<String> names) {
    List<String> distinctNames = names.stream().distinct().sorted().toList();
    if (distinctNames.stream().allMatch(Labels::isNumeric)) {
      return names.stream().mapToInt(Integer::parseInt).toArray();
    }
    requireConsistentSpelling(distinctNames);
    classNames = distinctNames;
    return names.stream().mapToInt(name -> Collections.binarySearch(distinctNames, name)).toArray();
  }

  /**
   * Rejects {@code distinctNames} that differ only in case or a final period. Single characters are
   * exempt, since data sets of letters have both {@code A} and {@code a}.
   */
  private static void requireConsistentSpelling(List<String> distinctNames) {
    Map<String, String> namesByNormalForm = new HashMap<>();
    for (String name : distinctNames) {
      String conflictingName =
          namesByNormalForm.put(name.toLowerCase(Locale.ROOT).replaceFirst("\\.$", ""), name);
      if (conflictingName != null && Math.max(name.length(), conflictingName.length()) > 1) {
        throw new BadInputException(
            "the class names '%s' and '%s' differ only in case or a final period, which would renumber the classes: use one spelling, or numeric labels"
                .formatted(conflictingName, name));
      }
    }
  }

  /**
   * Reads a label file: an array or a column in sample order, or a table keyed by file name.
   *
   * @param imagePaths supplies the paths of the data set's images in sample order
   */
  public int[] readFile(Path file, Supplier<List<String>> imagePaths) {
    List<String> paths = imagePaths.get();
    if (!file.toString().matches("(?is).*\\.(csv|tsv|txt)")) {
      requireUnambiguousOrder(file, paths);
      return readArrays(file, _ -> true);
    }
    CsvTable table = CsvTable.read(file, FILE_COLUMN, LABEL_COLUMN);
    if (paths.isEmpty() || table.getRows().stream().allMatch(row -> row.cells().size() == 1)) {
      table = CsvTable.read(file, LABEL_COLUMN);
      requireCellCount(table, 1);
      requireUnambiguousOrder(file, paths);
      return parseColumn(table);
    }
    requireCellCount(table, 2);
    int[] classIndices = parseColumn(table.selectColumn(1));
    Map<String, Integer> labelsByName = new HashMap<>();
    for (int i = 0; i < classIndices.length; i++) {
      Row row = table.getRows().get(i);
      String name = row.cells().getFirst().replace('\\', '/').replaceFirst("^\\./", "");
      Integer previousLabel = labelsByName.put(name, classIndices[i]);
      if (previousLabel != null && previousLabel != classIndices[i]) {
        throw table.createException(row, name + " already has a different label");
      }
    }
    return paths.stream()
        .mapToInt(path -> findLabel(labelsByName, CsvTable.normalizeCell(path), file))
        .toArray();
  }

  /**
   * Rejects the positional labels in {@code file} if the lexicographic and numeric orders of {@code
   * paths} differ, as for 10.png and 2.png.
   */
  static void requireUnambiguousOrder(Path file, List<String> paths) {
    for (int i = 1; i < paths.size(); i++) {
      String previousPath = paths.get(i - 1);
      String path = paths.get(i);
      if (previousPath.compareTo(path) < 0
          && toNumericSortKey(previousPath).compareTo(toNumericSortKey(path)) > 0) {
        throw new BadInputException(
            "%s lists labels in sample order, where %s comes before %s: zero-pad the numbers in the file names or, for images, use a table with the columns file_name and label"
                .formatted(file, previousPath, path));
      }
    }
  }

  /**
   * Prefixes each number in {@code path} with its digit count, so that lexicographic order equals
   * numeric order.
   */
  private static String toNumericSortKey(String path) {
    return DIGIT_RUN
        .matcher(path)
        .replaceAll(number -> (100_000 + number.group(1).length()) + "$1");
  }

  /**
   * Reads and concatenates the integer vectors under {@code root} that match {@code pathFilter}.
   */
  static int[] readArrays(Path root, Predicate<String> pathFilter) {
    IntStream.Builder labels = IntStream.builder();
    FileTree.walk(
        root,
        entry -> {
          if (pathFilter.test(entry.path())) {
            try (BufferedInputStream in = entry.open()) {
              readVector(in, labels);
            }
          }
        });
    return labels.build().toArray();
  }

  private static void readVector(BufferedInputStream in, IntStream.Builder labels)
      throws IOException {
    ArrayHeader header =
        ArrayIndex.readHeader(in)
            .orElseThrow(
                () -> new IOException("a label file must be .npy, IDX, .csv, .tsv or .txt"));
    if (!isVector(header) || header.getElementCount() > MAX_LABELS) {
      throw new IOException(
          "labels must be a vector of at most " + MAX_LABELS + " elements; got shape " + header);
    }
    for (long remainingCount = header.getElementCount();
        remainingCount > 0;
        remainingCount -= CHUNK_SIZE) {
      float[] values = new float[(int) Math.min(CHUNK_SIZE, remainingCount)];
      header.readElements(in, values);
      for (float value : values) {
        if (!isClassIndex(value)) {
          throw new IOException(INVALID_LABEL_MESSAGE + value);
        }
        labels.add((int) value);
      }
    }
  }

  private int[] parseColumn(CsvTable column) {
    if (!column.hasNumbers()) {
      return mapNamesToClasses(
          column.getRows().stream().map(row -> row.cells().getFirst()).toList());
    }
    double[][] numbers = column.parseNumbers();
    int[] labels = new int[numbers.length];
    for (int i = 0; i < labels.length; i++) {
      if (!isClassIndex(numbers[i][0])) {
        throw column.createException(
            column.getRows().get(i), INVALID_LABEL_MESSAGE + numbers[i][0]);
      }
      labels[i] = (int) numbers[i][0];
    }
    return labels;
  }

  private static boolean isClassIndex(double value) {
    return value >= 0 && value < 1 << 24 && value == Math.rint(value);
  }

  private static void requireCellCount(CsvTable table, int cellCount) {
    for (Row row : table.getRows()) {
      if (row.cells().size() != cellCount) {
        throw table.createException(
            row, "a row must contain a label, or an image's file name and a label");
      }
    }
  }

  /**
   * Returns the label of the longest suffix of {@code path} that is a key of {@code labelsByName}.
   */
  private static int findLabel(Map<String, Integer> labelsByName, String path, Path file) {
    for (String suffix = path; ; suffix = suffix.substring(suffix.indexOf('/') + 1)) {
      Integer label = labelsByName.get(suffix);
      if (label != null) {
        return label;
      } else if (!suffix.contains("/")) {
        throw new BadInputException(file + " has no label for " + path);
      }
    }
  }
}
