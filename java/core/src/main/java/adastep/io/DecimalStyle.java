package adastep.io;

import adastep.io.CsvTable.Row;
import java.util.regex.Pattern;

/** The number formats 1,234.5 and 1.234,5. All cells of a table must use the same one. */
enum DecimalStyle {
  POINT('.', ','),
  COMMA(',', '.');

  private static final int MAX_CELL_LENGTH = 400;

  private final char decimalMark;
  private final Pattern groupingPattern;
  private final Pattern numberPattern;

  DecimalStyle(char decimalMark, char groupSeparator) {
    this.decimalMark = decimalMark;
    String separatorRegex = "[" + groupSeparator + " '\u2019]";
    String integerRegex = "(?:\\d+|[1-9]\\d{0,2}(?:" + separatorRegex + "\\d{3})+)";
    groupingPattern = Pattern.compile(separatorRegex);
    numberPattern =
        Pattern.compile(
            "[-+]?(?:%s(?:[%s]\\d*)?|[%s]\\d+)(?:[eE][-+]?\\d+)?"
                .formatted(integerRegex, decimalMark, decimalMark));
  }

  static boolean isNumber(String cell) {
    return POINT.matchesCell(cell) || COMMA.matchesCell(cell);
  }

  /**
   * Parses every cell of {@code table}.
   *
   * @param pointExpected whether 1.234 is a fraction if no other cell determines the format
   */
  static double[][] parse(CsvTable table, boolean pointExpected) {
    DecimalStyle style = detectStyle(table);
    double[][] numbers =
        table.getRows().stream().map(row -> style.parseRow(table, row)).toArray(double[][]::new);
    if (style == POINT) {
      rejectAmbiguousCells(table, pointExpected);
    }
    return numbers;
  }

  private double[] parseRow(CsvTable table, Row row) {
    for (String cell : row.cells()) {
      if (!matchesCell(cell)) {
        String reason = isNumber(cell) ? "has an inconsistent decimal mark" : "is not a number";
        throw table.createException(row, quoteCell(cell) + " " + reason);
      }
    }
    return row.cells().stream().mapToDouble(this::parseCell).toArray();
  }

  private static DecimalStyle detectStyle(CsvTable table) {
    for (Row row : table.getRows()) {
      for (String cell : row.cells()) {
        if (POINT.matchesCell(cell) != COMMA.matchesCell(cell)) {
          return POINT.matchesCell(cell) ? POINT : COMMA;
        }
      }
    }
    return POINT;
  }

  private static void rejectAmbiguousCells(CsvTable table, boolean pointExpected) {
    if (table.getRows().stream()
        .allMatch(row -> row.cells().stream().allMatch(COMMA::matchesCell))) {
      for (Row row : table.getRows()) {
        for (String cell : row.cells()) {
          if (cell.contains(",") || (cell.contains(".") && !pointExpected)) {
            throw table.createException(
                row,
                quoteCell(cell)
                    + " may be a fraction or thousands: remove the separator, or add a decimal digit");
          }
        }
      }
    }
  }

  private static String quoteCell(String cell) {
    return "'" + (cell.length() > 40 ? cell.substring(0, 40) + "..." : cell) + "'";
  }

  private boolean matchesCell(String cell) {
    return cell.length() <= MAX_CELL_LENGTH && numberPattern.matcher(cell).matches();
  }

  private double parseCell(String cell) {
    return Double.parseDouble(
        groupingPattern.matcher(cell).replaceAll("").replace(decimalMark, '.'));
  }
}
