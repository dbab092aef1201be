package adastep.export;

import java.util.List;

/**
 * An exported schedule.
 *
 * @param chunks the text in consecutive parts, which may be formatted only as they are iterated
 * @param remarks usage notes and required settings that the format cannot represent
 */
public record ExportResult(Iterable<String> chunks, List<String> remarks) {
  public ExportResult(String text, List<String> remarks) {
    this(List.of(text), remarks);
  }
}
