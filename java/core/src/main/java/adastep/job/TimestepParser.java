package adastep.job;

import adastep.BadInputException;
import adastep.io.CsvTable;
import adastep.io.CsvTable.Column;
import adastep.io.FileErrors;
import java.io.File;
import java.nio.file.Path;
import java.util.Arrays;

/** Parses timesteps from an inline list or a CSV file. */
public final class TimestepParser {
  static final Column TIMESTEP_COLUMN = new Column("timestep", "t|timesteps?");

  private TimestepParser() {}

  /** Parses {@code listOrFile}: a list such as {@code 800,450,5}, or a file path. */
  public static double[] parseTimesteps(String listOrFile) {

    boolean isList =
        listOrFile.matches("[-+\\d.,;\\s\\[\\]eE]*")
            || (listOrFile.contains(",") && !new File(listOrFile).exists());
    return isList ? parseList(listOrFile) : readTimesteps(FileErrors.parsePath(listOrFile));
  }

  /** Reads the column {@code timestep} of {@code file}, or a single row or column of numbers. */
  public static double[] readTimesteps(Path file) {
    CsvTable table = CsvTable.read(file, TIMESTEP_COLUMN);
    double[][] rows = table.parseNumbers();
    if (rows.length == 0) {
      throw new BadInputException(file + " contains no timesteps");
    }
    for (int i = 0; i < rows.length; i++) {
      if (rows.length > 1 && rows[i].length > 1) {
        throw table.createException(
            table.getRows().get(i),
            "the table has several columns; one must have the header 'timestep'");
      }
    }
    return Arrays.stream(rows).flatMapToDouble(Arrays::stream).toArray();
  }

  private static double[] parseList(String list) {
    String separatorRegex = list.contains(";") ? "[;\\s\\[\\]]+" : "[,\\s\\[\\]]+";
    double[] timesteps =
        Arrays.stream(list.split(separatorRegex, -1))
            .filter(entry -> !entry.isEmpty())
            .mapToDouble(entry -> parseNumber(entry, list))
            .toArray();
    if (timesteps.length == 0) {
      throw new BadInputException("the list of timesteps is empty");
    }
    return timesteps;
  }

  private static double parseNumber(String entry, String list) {
    if (!entry.matches("[-+]?(\\d+([.,]\\d*)?|[.,]\\d+)([eE][-+]?\\d+)?")) {
      throw new BadInputException("timesteps must be numbers; got '" + entry + "' in " + list);
    }
    return Double.parseDouble(entry.replace(',', '.'));
  }
}
